"""The errors that the report's questions remove, the latency of a correction, and the size of a report."""

import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import propter
from benchmarks.page import Rows, mark_if_missed
from benchmarks.public import discover_set, list_sets, read_metadata
from propter.discovery.questions import select_questions
from propter.graph.answers import Answer, AnswerRules, Statement, merge_answer
from propter.graph.traversal import has_path

ROUNDS = (3, 3, 4)  # Questions between refits. The app refits after each, which would take three times as long here.
RANDOM_DRAWS = 2


def add_true_answers(questions: list[tuple[str, tuple[str, ...]]], truth: propter.Graph) -> propter.Knowledge:
    """Return the true answers to `questions`, each a kind and its columns, except those that would require a cycle."""
    knowledge, arcs = propter.Knowledge(), {edge[:2] for edge in truth.edges}

    def is_ancestor(a: str, b: str) -> bool:
        return has_path(lambda node: (target for source, target in arcs if source == node), a, b)

    for kind, (a, *others) in questions:
        if kind == "role":
            roles = [role for role, end in (("fixed", 1), ("final", 0)) if all(arc[end] != a for arc in arcs)]
            statements = [Statement(role, (a,)) for role in roles]
        elif kind == "order":  # Only ancestry gives an order.
            pairs = [pair for b in others for pair in ((a, b), (b, a))]
            statements = [Statement("forbidden", (y, x)) for x, y in pairs if is_ancestor(x, y) > is_ancestor(y, x)]
        else:
            required = [Statement("required", arc) for arc in ((a, *others), (*others, a)) if arc in arcs]
            statements = required[:1] or [Statement("non_adjacent", (a, *others))]
        with suppress(propter.InputError):
            knowledge = merge_answer(knowledge, Answer(statements), AnswerRules(allows_cycles=False))
    return knowledge


def count_removed_errors(directory: Path) -> dict[str, float]:
    truth, rng = propter.Graph.read(directory / "truth.csv"), np.random.default_rng(0)
    initial = result = discover_set(directory)
    asked: list[tuple[str, tuple[str, ...]]] = []
    for count in ROUNDS:
        proposed = [question[:2] for question in select_questions(result, len(asked) + count)]
        asked += [question for question in proposed if question not in asked][:count]
        result = discover_set(directory, knowledge=add_true_answers(asked, truth))
    edges, random_shds = [("edge", edge[:2]) for edge in initial.graph.edges], []
    for _ in range(RANDOM_DRAWS):
        knowledge = add_true_answers([edges[k] for k in rng.permutation(len(edges))[: sum(ROUNDS)]], truth)
        random_shds.append(discover_set(directory, knowledge=knowledge).compare(truth).shd)
    scores = initial.compare(truth)
    return {
        "empty": scores.empty_shd,
        "errors": scores.shd,
        "proposed": scores.shd - result.compare(truth).shd,
        "random": scores.shd - np.mean(random_shds),
    }


def compare_with_random_questions() -> Rows:
    yield (
        "family",
        "empty graph's errors",
        "errors",
        "removed by ten proposed questions",
        "by ten random edges",
        "ratio",
    )
    directories = [directory for directory in list_sets("iid") if (directory / "truth.csv").exists()]
    sets = pd.DataFrame(
        [{"family": read_metadata(directory)["family"], **count_removed_errors(directory)} for directory in directories]
    )
    families = sets.groupby("family").mean()
    # Where a new search is worse whatever the answers, a ratio of the totals would flatter the questions.
    helped = families[(families.proposed > 0) & (families.random > 0)]
    means = {"mean over families": families.mean(), "over those in which both help": helped.mean()}
    for name, row in (*families.iterrows(), *means.items()):
        ratio = row.proposed / row.random if row.random > 0 else np.nan
        yield name, *row, mark_if_missed(ratio, not ratio < 2)


def measure_correction_latency() -> Rows:
    """Time from the request to the new page's markup: the median of five corrections."""
    from propter.app.session import Session

    yield "columns", "rows", "seconds for a correction", "seconds to save", "report, in MB"
    for columns, rows in ((30, 2000), (150, 2000)):
        simulation, seconds = propter.simulate(columns, rows, degree=4, noise="mixed"), []
        with TemporaryDirectory() as directory:
            session = Session(Path(directory))
            simulation.data.to_csv(path := session.create_upload_path("data.csv"), index=False)
            session.open_file(path)
            session.start_search()
            session.wait_for_search()
            for edge in simulation.truth.edges[: 5 if columns < 100 else 1]:
                start = time.perf_counter()
                session.apply_answer(Answer([Statement("required", edge[:2])]))
                analysis = session.wait_for_search().analysis
                seconds.append(time.perf_counter() - start)
            start = time.perf_counter()
            saved = analysis.result.save(Path(directory, "out"))
            save_seconds, size = time.perf_counter() - start, (saved / "report.html").stat().st_size / 1e6
        median = float(np.median(seconds))
        yield (
            columns,
            rows,
            mark_if_missed(median, columns > 30 or median < 1),
            save_seconds,
            mark_if_missed(size, size < 3),
        )


TABLES = {"worth": compare_with_random_questions, "correction": measure_correction_latency}
