"""The summary that opens a report: the main claims, their reliability, and the most useful next steps."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from propter.core.errors import InputError
from propter.core.formatting import format_count
from propter.discovery.checks import select_best_experiment
from propter.discovery.claims import LIKELY, format_headline, get_edge_probability, hedge_verb, is_assumed
from propter.discovery.edge_trends import EdgeTrends
from propter.discovery.explanation import get_column_name, list_column_names
from propter.discovery.graph_with_data import USER_GRAPH_METHOD
from propter.discovery.questions import KnowledgeQuestion
from propter.discovery.record import Discovery
from propter.effects.estimand import Estimand
from propter.effects.estimation import estimate_effect
from propter.graph.edges import Edge
from propter.report.picture import group_edges_by_line

_MAX_CLAIMS = 4
_MIN_RELIABLE_ROWS = 100
_MAX_REJECTIONS_PER_EDGE = 2 / 3
GRADE_LABELS = {
    "stated": "given, not found",
    "firm": "likely, with a direction",
    "directed": "with a direction",
    "unoriented": "no sure direction",
    "confounded": "a hidden cause",
    "doubtful": "doubtful",
}


@dataclass(frozen=True)
class Verdict:
    """`grades` has the key, the label and the edge count of each grade of confidence that occurs."""

    summary: str
    claims: list[str]
    reliability: str
    grades: list[tuple[str, str, int]]
    caveats: list[str]
    advice: list[str]


def build_verdict(
    result: Discovery,
    trends: EdgeTrends | None,
    rejections: pd.DataFrame | None,
    questions: list[KnowledgeQuestion],
    translate_hint: Callable[[str], str] = str,
) -> Verdict:
    """Return the verdict. `rejections` are the implied independences that the data rejects."""
    # In a series, the most probable lag represents each pair of columns.
    by_probability = sorted(result.graph.edges, key=lambda edge: -np.nan_to_num(get_edge_probability(result, edge)))
    edges = [by_lag[0] for by_lag in group_edges_by_line(result, by_probability).values()]
    grades = Counter(grade_edge(result, edge) for edge in edges)
    rejections_per_edge = 0.0 if rejections is None else len(rejections) / max(len(edges), 1)
    trial_claims = [] if trends is None else _describe_randomized_effects(result)
    reliability = _rate_reliability(result, grades, rejections_per_edge)
    return Verdict(
        summary=_summarize_graph(result, edges),
        claims=trial_claims or _describe_top_edges(result, edges, trends),
        reliability="Trust the trial more than the graph" if trial_claims else reliability,
        grades=[(key, label, grades[key]) for key, label in GRADE_LABELS.items() if grades[key]],
        caveats=_list_caveats(result, edges, rejections),
        advice=_list_advice(result, questions, trends is not None, translate_hint),
    )


def _describe_randomized_effects(result: Discovery) -> list[str]:
    """Describe the effects of randomized columns, which do not depend on the graph and may be too small for an edge."""
    if (outcome := result.knowledge.outcome) is None:
        return []
    sentences = []
    for cause in result.knowledge.randomized[:_MAX_CLAIMS]:
        try:
            effect = estimate_effect(result, Estimand(cause, outcome))
        except InputError:  # There is no scalar estimate, as for a categorical outcome.
            continue
        if effect.estimate is not None and effect.low is not None and effect.high is not None:
            sentences.append(replace(effect, population="").headline)
            if effect.low <= 0 <= effect.high:
                sentences[-1] += " That could be no effect at all."
    if sentences:
        sentences.append("This comes from random assignment, so it holds whether or not the graph draws the edge.")
    return sentences


def grade_edge(result: Discovery, edge: Edge) -> str:
    """Return a key of `GRADE_LABELS`. The trust bar counts the grades, and the picture draws each in its own stroke."""
    if is_assumed(result, edge):
        return "stated"
    probability = get_edge_probability(result, edge)
    if edge.kind == "bidirected" and not probability < LIKELY:  # NaN counts as firm.
        return "confounded"
    if result.probabilities is None:
        return "directed" if edge.kind == "directed" else "unoriented"
    adjacency_probability = probability
    if edge.kind == "directed":
        if probability >= LIKELY:
            return "firm"
        adjacency_probability += result.probabilities.at[edge.target, edge.source]
    return "unoriented" if adjacency_probability >= LIKELY else "doubtful"


def _summarize_graph(result: Discovery, edges: list[Edge]) -> str:
    columns = format_count(len(list_column_names(result)), "column")
    if result.method == USER_GRAPH_METHOD:
        return f"Your graph has {format_count(len(edges), 'edge')} among {columns}."
    if not edges:
        return f"No link was found among the {columns}."
    degrees = Counter(get_column_name(result, node) for edge in edges for node in edge[:2])
    (hub, max_degree), (_, second_degree) = degrees.most_common(2)
    hub_sentence = f" {hub!r} has the most, with {max_degree}." if max_degree > max(second_degree, 2) else ""
    links = f"{format_count(len(edges), 'link')} {'joins' if len(edges) == 1 else 'join'}"
    quantifier = "" if len(degrees) == len(list_column_names(result)) else f"{len(degrees):,} of "
    return f"{links} {quantifier}the {columns}.{hub_sentence}"


def _describe_top_edges(result: Discovery, edges: list[Edge], trends: EdgeTrends | None) -> list[str]:
    """Describe the top edges: likely causes of the outcome, then directed edges, by probability and correlation."""
    table = None if trends is None else result.with_data.table

    def compute_sort_key(edge: Edge) -> tuple[bool, bool, float, float]:
        strength = 0.0
        if (
            table is not None
            and result.with_data.is_observed(edge.source)
            and result.with_data.is_observed(edge.target)
        ):
            strength = abs(
                table.covariance[result.with_data.get_index(edge.source), result.with_data.get_index(edge.target)]
            )
        probability = np.nan_to_num(get_edge_probability(result, edge), nan=1)
        causes_outcome = edge.target == result.knowledge.outcome and probability >= LIKELY
        return bool(causes_outcome), edge.kind == "directed", round(float(probability), 1), strength

    candidates = [edge for edge in edges if result.method == USER_GRAPH_METHOD or not is_assumed(result, edge)]
    top_edges = sorted(candidates, key=compute_sort_key, reverse=True)[:_MAX_CLAIMS]
    return [_describe_edge(result, edge, trends) for edge in top_edges]


def _describe_edge(result: Discovery, edge: Edge, trends: EdgeTrends | None) -> str:
    if edge.kind == "bidirected":
        return f"{edge.source!r} and {edge.target!r} {hedge_verb(result, edge, 'share', True)} a hidden cause."
    if edge.kind != "directed":
        verb = "may be" if get_edge_probability(result, edge) < LIKELY else "are"
        return f"{edge.source!r} and {edge.target!r} {verb} linked, with no sure direction."
    if trends and edge in trends:
        return f"{format_headline(result, edge, trends[edge])}."
    return f"{edge.source!r} {hedge_verb(result, edge, 'affect')} {edge.target!r}."


def _rate_reliability(result: Discovery, grades: Counter[str], rejections_per_edge: float) -> str:
    if result.method == USER_GRAPH_METHOD:
        return "The data disputes your graph" if rejections_per_edge else "As far as you trust your graph"
    if result.method == "pearson":
        return "Correlations only, not causes"
    if not grades:
        return "No evidence is not proof of no effect"
    discovered_count = grades.total() - grades["stated"]
    has_few_rows = result.source.row_count < max(_MIN_RELIABLE_ROWS, len(result.graph.nodes))
    if has_few_rows or rejections_per_edge > _MAX_REJECTIONS_PER_EDGE or grades["doubtful"] > discovered_count / 2:
        return "A rough sketch: check before acting"
    if grades["firm"] + grades["directed"] < discovered_count / 2:
        return "Trust its links more than its arrows"
    return "Good leads, not yet proof"


def _list_caveats(result: Discovery, edges: list[Edge], rejections: pd.DataFrame | None) -> list[str]:
    caveats = []
    if not edges and result.method != USER_GRAPH_METHOD:
        caveats.append(
            f"An effect too small to show in {format_count(result.source.row_count, 'row')} may still exist."
        )
    if any(edge.kind == "directed" and not is_assumed(result, edge) for edge in edges):
        caveats.append(
            "Links are more dependable than directions: on real data, even a likely arrow sometimes points backwards."
        )
    if rejections is not None and (test_count := rejections.attrs["tested"]):
        pairs, rejection_count = f"{format_count(test_count, 'unlinked pair')} tested", len(rejections)
        caveats.append(
            f"Of {pairs}, {rejection_count:,} still {'move' if rejection_count > 1 else 'moves'} together, so a link "
            "or a hidden cause may be missing."
            if rejection_count
            else f"The data agrees with the graph on {'all' if test_count > 1 else 'the'} {pairs}."
        )
    return caveats


def _list_advice(
    result: Discovery, questions: list[KnowledgeQuestion], has_data: bool, translate_hint: Callable[[str], str]
) -> list[str]:
    advice = []
    if questions:
        advice.append(f"Say what you already know, starting with: {questions[0].text}")
    if has_data and result.method != "pearson" and (experiment := select_best_experiment(result)):
        links = format_count(experiment.open_edges, "link").removeprefix("1 ") + " drawn without an arrow"
        quantifier = "" if experiment.settles >= experiment.open_edges else f"about {experiment.settles:.0f} of "
        advice.append(f"An experiment that sets {experiment.column!r} at random should direct {quantifier}the {links}.")
    if result.probabilities is None and result.method not in (USER_GRAPH_METHOD, "pearson"):
        advice += filter(None, [translate_hint("To learn how sure each link is, run again with resamples=100.")])
    return advice or ["An experiment, or more rows, would put these findings to the test."]
