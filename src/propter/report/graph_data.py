"""The graph and its explanations, in the form that the page's script reads. Columns are referred to by index."""

from base64 import b64encode
from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np

from propter.core.arrays import Floats
from propter.core.delimited import format_frame_csv
from propter.core.formatting import format_number
from propter.discovery.edge_trends import EdgeTrend, EdgeTrends
from propter.discovery.explanation import explain_edges, explain_missing_edge, get_column_name, list_column_names
from propter.discovery.questions import build_answer_rules
from propter.discovery.record import Discovery
from propter.graph.edges import Edge
from propter.graph.nodes import Node
from propter.report.layout import compute_layout, measure_label
from propter.report.picture import group_edges_by_line
from propter.report.verdict import GRADE_LABELS, grade_edge
from propter.stats.correlation import compute_correlation

_MAX_NONADJACENT_PAIRS = 250
_MAX_CORRELATION_COLUMNS = 700  # Each pair takes one byte.
_MISSING_CORRELATION = -128

type Explanations = dict[tuple[int, int], list[list[str]]]


def serialize_graph(
    result: Discovery, edges: list[Edge], trends: EdgeTrends | None, truth_labels: dict[Edge, str]
) -> dict[str, Any]:
    """Return the columns, edges and lines with their layout. A series is drawn as its summary graph.

    Args:
        edges: those to draw, in descending order of probability.
        trends: None if the data is unavailable.
        truth_labels: each edge's comparison with a true graph, if one was given.
    """
    names = list_column_names(result)
    column_index = {name: index for index, name in enumerate(names)}
    edge_index = {edge: index for index, edge in enumerate(edges)}
    columns: list[dict[str, Any]] = [
        {"name": name, "type": result.source.kinds.get(name)} | measure_label(name) for name in names
    ]
    lines: list[dict[str, Any]] = [
        {"from": column_index[source], "to": column_index[target], "edges": [edge_index[edge] for edge in members]}
        | {"grade": grade_edge(result, members[0])}
        for (source, target, _), members in group_edges_by_line(result, edges).items()
    ]
    rules = build_answer_rules(result)
    for cause, effect in sorted(rules.impossible_edges):
        columns[column_index[effect]].setdefault("impossibleCauses", []).append(column_index[cause])
    layout = compute_layout(
        [column["width"] for column in columns],
        [(line["from"], line["to"]) for line in lines],
        has_edge_labels=bool(result.source.design.lags),
    )
    for index, position in layout.positions.items():
        columns[index]["position"] = position
    for line, route in zip(lines, layout.routes, strict=False):
        line["route"] = route
    return {
        "columns": columns,
        "edges": [
            _serialize_edge(result, edge, column_index, (trends or {}).get(edge)) | {"truth": truth_labels.get(edge)}
            for edge in edges
        ],
        "lines": lines,
        "usesDots": layout.uses_dots,
        "undirectedIsCycle": result.output.is_undirected_edge_feedback,
        "allowsCycles": rules.allows_cycles,
        "gradeLabels": [*GRADE_LABELS.items()],
        "knowledge": asdict(result.knowledge),
        "csv": format_frame_csv(result.edges),
    }


def explain_pairs(result: Discovery, trends: EdgeTrends) -> Explanations:
    """Explain every adjacent pair and the most correlated nonadjacent ones, for a page that has no server to ask.

    Returns:
        For the column indices of each edge, and of each nonadjacent pair in ascending order, the sentences by lag.
    """
    names = list_column_names(result)
    column_index = {name: index for index, name in enumerate(names)}
    edges_by_nodes = defaultdict(list)
    for edge in result.graph.edges:
        edges_by_nodes[frozenset(edge[:2])].append(edge)
    explanations: Explanations = defaultdict(list)
    adjacent_pairs = set()
    for edges in edges_by_nodes.values():
        for rotated in (edges[index:] + edges[:index] for index in range(len(edges))):
            first, second = (column_index[get_column_name(result, node)] for node in rotated[0][:2])
            adjacent_pairs.add((min(first, second), max(first, second)))
            if rotated[0] in trends and (rotated == edges or rotated[0].source != edges[0].source):
                explanations[first, second].append(explain_edges(result, rotated, trends[rotated[0]]))
    correlated_pairs = _find_most_correlated_pairs(result, names, len(adjacent_pairs) + _MAX_NONADJACENT_PAIRS)
    for first, second in [pair for pair in correlated_pairs if pair not in adjacent_pairs][:_MAX_NONADJACENT_PAIRS]:
        explanations[first, second].append(explain_missing_edge(result, names[first], names[second]))
    return explanations


def encode_correlations(result: Discovery) -> str | None:
    """Return the lower triangle of the correlation matrix in hundredths, as base64 of signed bytes.

    It serves the pairs that `explain_pairs` omits. A table of too many columns gives None.
    """
    names = list_column_names(result)
    if len(names) > _MAX_CORRELATION_COLUMNS:
        return None
    ordered = [
        index
        for index, name in enumerate(names)
        if result.with_data.is_observed(name) and result.source.kinds.get(name) != "category"
    ]
    hundredths = np.full((len(names),) * 2, _MISSING_CORRELATION, np.int8)
    hundredths[np.ix_(ordered, ordered)] = (100 * _compute_correlations(result, [names[j] for j in ordered])).round()
    return b64encode(hundredths[np.tril_indices(len(names), -1)].tobytes()).decode()


def _serialize_edge(
    result: Discovery, edge: Edge, column_index: dict[str, int], trend: EdgeTrend | None
) -> dict[str, Any]:
    index = result.edge_indices[edge]
    probability, weight = result.edge_probabilities[index], result.weights[index]
    has_weight = np.isfinite(weight) and (trend is None or trend.sign != 0)
    return {
        "from": column_index[get_column_name(result, edge.source)],
        "to": column_index[get_column_name(result, edge.target)],
        "source": edge.source,
        "kind": edge.kind,
        "lag": Node.parse(edge.source).lag if result.source.design.lags else None,
        "probability": None if np.isnan(probability) else round(probability, 2),
        "sign": trend.sign if trend else 0,
        "shape": trend.shape if trend else "",
        "weight": [float(f"{weight:.4g}"), format_number(weight)] if has_weight else None,
    }


def _find_most_correlated_pairs(result: Discovery, names: list[str], max_pairs: int) -> list[tuple[int, int]]:
    observed = np.array([index for index, name in enumerate(names) if result.with_data.is_observed(name)], int)
    # The offset of 1 ranks an uncorrelated pair above the zeroed lower triangle.
    scores = np.triu(np.abs(_compute_correlations(result, [names[index] for index in observed])) + 1, 1)
    cells = np.argsort(-scores, axis=None, kind="stable")[: min(max_pairs, np.count_nonzero(scores))]
    return [*map(tuple, observed[np.transpose(np.unravel_index(cells, scores.shape))].tolist())]


def _compute_correlations(result: Discovery, names: list[str]) -> Floats:
    indices = np.array([*map(result.with_data.get_index, names)], int)
    return np.nan_to_num(compute_correlation(result.with_data.table.covariance[np.ix_(indices, indices)]))
