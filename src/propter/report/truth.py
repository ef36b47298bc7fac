"""Edge-by-edge comparison with a true graph."""

from collections import Counter
from typing import Any

from propter.discovery.explanation import get_column_name
from propter.discovery.record import Discovery
from propter.graph.edges import SYMMETRIC_KINDS, Edge
from propter.graph.graph import Graph
from propter.report.terminal import list_metrics

_CORRECT, _UNORIENTED, _REVERSED, _EXTRA = "right", "link right", "backwards", "not in the truth"


def classify_edges(result: Discovery, truth: Graph) -> dict[Edge, str]:
    """Label each edge as correct, unoriented, reversed or extra.

    A `truth` with no lagged node is a summary graph, against which autoregressive edges get no label.
    """
    true_arcs = {edge[:2] for edge in truth.edges if edge.kind == "directed"}
    true_kinds = {(frozenset(edge[:2]), edge.kind) for edge in truth.edges}
    true_adjacencies, labels = {pair for pair, _ in true_kinds}, {}
    for edge in result.graph.edges:
        source, target = _get_endpoints(result, truth, edge)
        if edge.kind == "circle-tail":
            source, target = target, source
        if source == target:
            continue
        if (pair := frozenset((source, target))) not in true_adjacencies:
            labels[edge] = _EXTRA
        elif edge.kind in SYMMETRIC_KINDS:
            labels[edge] = _CORRECT if (pair, edge.kind) in true_kinds else _UNORIENTED
        elif (source, target) in true_arcs:
            labels[edge] = _CORRECT
        else:
            labels[edge] = _REVERSED if (target, source) in true_arcs else _UNORIENTED
    return labels


def summarize_errors(result: Discovery, truth: Graph, labels: dict[Edge, str]) -> dict[str, Any]:
    """Return the values of `parts/truth.html`, given the `labels` of `classify_edges`."""
    adjacencies = {frozenset(_get_endpoints(result, truth, edge)) for edge in result.graph.edges}
    counts, evaluation = Counter(labels.values()), result.compare(truth)
    return {
        "counts": {label: counts[label] for label in (_CORRECT, _UNORIENTED, _REVERSED, _EXTRA)},
        "missed": [edge for edge in truth.edges if frozenset(edge[:2]) not in adjacencies],
        "shd": evaluation.shd,
        "empty_shd": evaluation.empty_shd,
        "metrics": list_metrics(evaluation),
    }


def _get_endpoints(result: Discovery, truth: Graph, edge: Edge) -> tuple[str, str]:
    """Return the edge's nodes; or their columns, if `truth` is the summary graph of a series."""
    if result.source.design.lags and all(get_column_name(result, node) == node for node in truth.nodes):
        return get_column_name(result, edge.source), get_column_name(result, edge.target)
    return edge.source, edge.target
