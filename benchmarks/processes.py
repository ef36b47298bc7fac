"""Service processes: the quality of recommended changes, the cost of a large log, and a real survey."""

import math
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import propter
from benchmarks.external import call_external
from benchmarks.measure import measure_command
from benchmarks.page import Rows, mark_if_missed
from benchmarks.simulated_processes import Claims, Orders
from benchmarks.tables import get_public_directory
from propter.io.logs.options import LogOptions
from propter.processes.analysis import Process
from propter.processes.columns import DURATION
from propter.processes.summary import build_process_edges, decompose_duration

CASE_COUNT, LONG_RUN_FACTOR = 2500, 10
SIMULATORS = {
    "help desk": lambda cases, seed: propter.simulate_process(cases, seed=seed),
    "claims, with shared staff": Claims,
    "orders, with parallel branches": Orders,
}


def estimate_gains(log):
    findings = Process.from_log(log, LogOptions(), DURATION, []).summarize(DURATION, "", []).findings
    return {(finding.kind, finding.subject): finding.estimate_gain() for finding in findings}


def check_coverage(gains, truth):
    """A change that the simulator does not have saves nothing."""
    return [abs(gain.value - truth.get(change, 0)) <= gain.margin for change, gain in gains.items()]


def score_recommended_changes(run_count: int = 20) -> Rows:
    yield "process", "runs with the best three", "their share of the best gain", "findings", "covered", "not real"
    for name, simulate in SIMULATORS.items():
        top_three_hits, gain_fractions, is_covered, spurious_count = 0, [], [], 0
        for seed in range(100, 100 + run_count):
            simulation = simulate(CASE_COUNT, seed)
            gains, truth = estimate_gains(simulation.log), simulation.savings()
            estimated, best = list(gains)[:3], sorted(truth, key=truth.get)[-3:]
            top_three_hits, spurious_count = (
                top_three_hits + (set(estimated) == set(best)),
                spurious_count + len(gains.keys() - truth),
            )
            gain_fractions.append(sum(truth.get(change, 0) for change in estimated) / sum(map(truth.get, best)))
            is_covered += check_coverage(gains, truth)
        coverage = mark_if_missed(np.mean(is_covered), np.mean(is_covered) >= 0.9)
        yield (
            name,
            mark_if_missed(f"{top_three_hits} of {run_count}", top_three_hits >= 0.9 * run_count),
            np.mean(gain_fractions),
            len(is_covered),
            coverage,
            spurious_count,
        )


def measure_long_run_coverage(run_count: int = 6) -> Rows:
    yield "process", "findings", "covered"
    for name, simulate in SIMULATORS.items():
        is_covered = []
        for seed in range(100, 100 + run_count):
            is_covered += check_coverage(
                estimate_gains(simulate(CASE_COUNT, seed).log), simulate(LONG_RUN_FACTOR * CASE_COUNT, seed).savings()
            )
        yield name, len(is_covered), mark_if_missed(np.mean(is_covered), np.mean(is_covered) >= 0.9)


def score_graph(run_count: int = 10) -> Rows:
    yield "F1", "SHD", "empty graph", "runs in which the irrelevant attribute has no edge"
    rows = []
    for seed in range(100, 100 + run_count):
        log, truth = propter.simulate_process(CASE_COUNT, seed=seed)
        result = propter.process(log, "satisfaction")
        scores = propter.evaluate(result, truth)
        rows.append([scores.f1, scores.shd, scores.empty_shd, not any("region" in edge for edge in result.graph.edges)])
    yield np.mean(rows, axis=0)


def compare_with_pm4py() -> Rows:
    """Compare unweighted means. An arrow is comparable if no parallel branch, routine or timer changes its events."""
    yield "log", "hours a case", "pm4py's", "steps with work", "equal", "arrows", "comparable", "equal"
    paths = sorted(path for path in get_public_directory("logs").glob("*.csv*") if "running" not in path.name)
    for path, peer in zip(paths, call_external("measure_logs_with_pm4py", [*map(str, paths)]), strict=True):
        flow = Process.from_log(path, LogOptions(), DURATION, []).flow
        names, weights = flow.steps.names, np.ones(flow.case_count)
        work = {names[k]: flow.work[flow.step == k].mean() for k in flow.steps.named if flow.has_work_times}
        previous = np.where(np.diff(flow.case, prepend=-1) == 0, np.arange(len(flow.case)) - 1, -1)
        is_reordered = (flow.enablers[:, 0] != previous) | (flow.enablers[:, 1] >= 0) | flow.incidental
        is_reordered |= (previous >= 0) & (flow.end == flow.end[previous])  # pm4py orders ties as the file does.
        reordered = {
            (names[flow.step[source]], names[flow.step[event]])
            for event in np.flatnonzero(is_reordered)
            for source in (previous[event], *flow.enablers[event])
            if source >= 0
        }
        waits = {link[:2]: link.wait for link in build_process_edges(flow, weights) if link[:2] in peer["waits"]}
        comparable = waits.keys() - reordered
        yield (
            path.name.partition(".")[0],
            f"{sum(step.hours for step in decompose_duration(flow, weights)):,.2f}",
            f"{peer['duration']:,.2f}",
            len(work),
            sum(math.isclose(hours, peer["work"][step], rel_tol=1e-6) for step, hours in work.items()),
            len(waits),
            len(comparable),
            sum(math.isclose(waits[pair], peer["waits"][pair], rel_tol=1e-6) for pair in comparable),
        )


def measure_speed() -> Rows:
    yield "command", "events", "seconds", "megabytes"
    with tempfile.TemporaryDirectory() as directory:
        for cases in (2500, 201_000):
            (log := propter.simulate_process(cases).log).to_csv(Path(directory, "log.csv"), index=False)
            for arguments in (["process"], ["process", "--out", f"out{cases}"], ["what-changed"]):
                seconds, megabytes = measure_command(Path(directory), "propter", *arguments, "log.csv")
                yield (
                    f"`{' '.join(arguments[:2])}`",
                    f"{len(log):,}",
                    mark_if_missed(seconds, seconds < 10),
                    mark_if_missed(megabytes, megabytes < 1024),
                )


def score_ecsi(directory, seed):
    """Return SHDs from the shuffled items, and the adjusted Rand index of the grouping, with and without names."""
    from sklearn.metrics import adjusted_rand_score

    data = pd.read_csv(directory / "data.csv").sample(frac=1, axis=1, random_state=seed)
    true_constructs = pd.read_csv(directory / "items.csv").set_index("item").construct[data.columns]
    truth, result = propter.Graph.read(directory / "truth_constructs.csv"), propter.survey(data, resamples=0)
    anonymized = data.set_axis([f"Q{k}" for k in range(data.shape[1])], axis=1)

    def compute_rand_index(answers, constructs):
        construct_by_item = {item: name for name, items in constructs.items() for item in items}
        return adjusted_rand_score(true_constructs, [construct_by_item.get(item, item) for item in answers])

    true_names = {node: true_constructs[result.constructs.get(node, [node])[0]] for node in result.graph.nodes}
    estimated = propter.Graph([(true_names[a], true_names[b], kind) for a, b, kind in result.graph.edges])
    return {
        "grouping": compute_rand_index(data, result.constructs),
        "grouping without the items' names": compute_rand_index(
            anonymized, propter.survey(anonymized, resamples=0).constructs
        ),
        "survey": propter.evaluate(estimated, truth).shd,
        "pc": propter.evaluate(propter.discover(data.T.groupby(true_constructs).mean().T, "pc"), truth).shd,
        "empty": len(truth.edges),
    }


def score_survey(run_count: int = 5) -> Rows:
    directory = get_public_directory("sets") / "survey_ecsi_mobile"
    scores = pd.DataFrame(score_ecsi(directory, seed) for seed in range(run_count))
    yield list(scores)
    yield scores.mean().tolist()


TABLES = {
    "changes": score_recommended_changes,
    "lasting": measure_long_run_coverage,
    "graph": score_graph,
    "pm4py": compare_with_pm4py,
    "survey": score_survey,
    "speed": measure_speed,
}
