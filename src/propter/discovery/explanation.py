"""Explanations of why a pair of nodes has an edge, or has none."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.discovery.claims import describe_edges, describe_effect_size, get_edge_probability, is_stated
from propter.discovery.edge_trends import EdgeTrend, estimate_edge_trend
from propter.discovery.graph_with_data import USER_GRAPH_METHOD
from propter.discovery.orientation_reasons import explain_orientation
from propter.discovery.record import Discovery
from propter.graph.constraints import Constraints
from propter.graph.edges import Edge
from propter.graph.nodes import Node

_DEPENDENCE_ALPHA = 0.01
_WEAK_DEPENDENCE_ALPHA = 0.05
_NONLINEARITY_ALPHA = 0.001
_RESAMPLING_HINT = "To see how stable this is, run again with resamples=100."


def explain_pair(result: Discovery, first: str, second: str) -> str:
    return "\n".join(map(" ".join, build_explanations(result, first, second)))


def build_explanations(result: Discovery, first: str, second: str) -> list[list[str]]:
    """Return the sentences about a pair: one list, or in a time series one for each lag that joins the columns.

    If edges run both ways, those from `first` come first.
    """
    if first == second:
        raise InputError(f"An explanation needs two different columns, but both are {first!r}.")
    edges_by_pair = defaultdict(list)
    for edge in sorted(result.graph.edges, key=lambda edge: get_column_name(result, edge.source) != first):
        if {first, second} in ({*edge[:2]}, {get_column_name(result, node) for node in edge[:2]}):
            edges_by_pair[frozenset(edge[:2])].append(edge)
    if not edges_by_pair:
        return [explain_missing_edge(result, first, second)]
    return [explain_edges(result, edges, estimate_edge_trend(result, edges[0])) for edges in edges_by_pair.values()]


def get_column_name(result: Discovery, node: str) -> str:
    """Return the column of `node`, which in a time series is its name without the lag."""
    return Node.parse(node).variable if result.source.design.lags else node


def list_column_names(result: Discovery) -> list[str]:
    return list(dict.fromkeys(get_column_name(result, node) for node in result.graph.nodes))


def explain_edges(result: Discovery, edges: list[Edge], trend: EdgeTrend) -> list[str]:
    """Explain the one or two edges between a pair of nodes, starting with the claim. `trend` is of `edges[0]`."""
    edge = edges[0]
    if edge[:2] in result.implied.required:
        return [f"{edge.target!r} depends on {edge.source!r} by definition."]
    dependence: list[str] = []
    if is_testable := result.with_data.is_observed(edge.source) and result.with_data.is_observed(edge.target):
        dependence += filter(None, [describe_effect_size(result, edge, trend), _describe_dependence(result, edge)])
    if result.method == USER_GRAPH_METHOD:
        return [f"Your graph says that {describe_edges(result, edges)}.", *dependence]
    if is_stated(result, edge):
        return [f"By your knowledge, {describe_edges(result, edges)}.", *dependence]
    direction = [explain_orientation(result, edge)] if is_testable else []
    probabilities = _describe_probabilities(result, edge.source, edge.target, edge)
    return [f"{describe_edges(result, edges)}.", *dependence, *direction, *probabilities]


def explain_missing_edge(result: Discovery, first: str, second: str) -> list[str]:
    """Explain why a pair is not adjacent."""
    a, b = result.with_data.get_index(first), result.with_data.get_index(second)
    is_series = bool(result.source.design.lags) and not (Node.parse(first).lag or Node.parse(second).lag)
    sentences = [f"There is no edge between {first!r} and {second!r}{', at any lag' if is_series else ''}."]
    if Constraints(result.knowledge, [first, second]).excluded_pairs.any():
        return [*sentences, "Your knowledge rules one out.", _describe_separation(result, a, b, is_series)]
    outcome = result.knowledge.outcome
    parts = sorted(part for part, column in result.implied.required if column == outcome)
    if parts and {(first, second), (second, first)} & {*result.implied.non_adjacent} and outcome in (first, second):
        return [*sentences, f"{outcome!r} is computed from {format_names(parts)}."]
    sentences.append(_describe_separation(result, a, b, is_series))
    return [*sentences, *_describe_probabilities(result, first, second)]


def _format_p_value(value: float) -> str:
    return "p < 0.0001" if value < 1e-4 else f"p = {value:.2g}"


def _list_parents(result: Discovery, *children: int, exclude: tuple[int, int]) -> list[int]:
    return [j for j in result.with_data.layers.find_parents(*children) if j not in exclude]


def _describe_dependence(result: Discovery, edge: Edge) -> str:
    with_data = result.with_data
    a, b = with_data.get_index(edge.source), with_data.get_index(edge.target)
    covariates = _list_parents(result, b, exclude=(a, b))
    linear_p_value, *nonlinear_p_values = with_data.compute_p_values(a, b, covariates)
    adjustment = f" with {with_data.table.format_names(covariates)} held fixed" if covariates else ""
    if nonlinear_p_values and nonlinear_p_values[0] < _NONLINEARITY_ALPHA < linear_p_value:
        p_value = _format_p_value(nonlinear_p_values[0])
        return f"They are dependent{adjustment}, though not along a straight line ({p_value})."
    verdict = "dependent" if linear_p_value < _WEAK_DEPENDENCE_ALPHA else "at most weakly dependent"
    return f"They are {verdict}{adjustment} ({_format_p_value(linear_p_value)})."


def _iterate_candidate_separating_sets(result: Discovery, a: int, b: int) -> Iterator[list[int]]:
    """Yield the sets that might d-separate a pair: the recorded one, then the empty set, parents and neighbours."""
    with_data = result.with_data
    if recorded := result.evidence.separating_set(with_data.table.names[a], with_data.table.names[b]):
        yield [*map(with_data.get_index, recorded)]
    yield []
    yield from (_list_parents(result, *ends, exclude=(a, b)) for ends in ((a,), (b,), (a, b)))
    yield from (
        [j for j in np.flatnonzero(with_data.layers.adjacent[end]).tolist() if j not in (a, b)] for end in (a, b)
    )


def _describe_separation(result: Discovery, a: int, b: int, is_series: bool) -> str:
    with_data, p_values = result.with_data, dict[tuple[int, ...], float]()
    for given in map(tuple, _iterate_candidate_separating_sets(result, a, b)):
        if given not in p_values:
            p_values[given] = max(with_data.compute_p_values(*pair, [*given])[-1] for pair in ((a, b), (b, a)))
        if p_values[given] > _DEPENDENCE_ALPHA:
            break
    given = max(p_values, key=p_values.__getitem__)
    p_value, verb = p_values[given], "is" if len(given) == 1 else "are"
    adjustment = f" once {with_data.table.format_names(given)} {verb} held fixed" if given else ""
    if p_value > _DEPENDENCE_ALPHA:
        verdict = "look independent" if p_value > _WEAK_DEPENDENCE_ALPHA else "show only a faint sign of dependence"
        return f"{'Within a step they' if is_series else 'They'} {verdict}{adjustment} ({_format_p_value(p_value)})."
    verdict = (
        "so your graph may lack an edge"
        if result.method == USER_GRAPH_METHOD
        else "so an edge or a hidden cause may be missing"
    )
    return f"Some dependence remains{adjustment} ({_format_p_value(p_value)}), {verdict}."


def _describe_probabilities(result: Discovery, a: str, b: str, edge: Edge | None = None) -> list[str]:
    if result.method == USER_GRAPH_METHOD:
        return []
    if result.probabilities is None:
        return [_RESAMPLING_HINT]
    forward, reverse = (round(result.probabilities.at[pair], 2) for pair in ((a, b), (b, a)))
    if (
        edge
        and edge.kind == "bidirected"
        and not result.output.is_ancestral
        and (confounding := get_edge_probability(result, edge))
    ):
        return [
            f"The probability is {confounding:.2f} for a hidden cause, "
            f"and {forward + reverse:.2f} for an effect either way."
        ]
    return [
        f"The probability is {forward:.2f} for {a!r} -> {b!r}, {reverse:.2f} for the reverse, "
        f"and {max(1 - forward - reverse, 0):.2f} for neither."
    ]
