"""Stationary graphs of time series: only lag-0 nodes have parents, and knowledge of a column applies at every lag."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from propter.graph.knowledge import Knowledge
from propter.graph.nodes import Node
from propter.graph.traversal import find_reachable
from propter.methods.base import Fit
from propter.preprocessing.series.lag_embedding import get_column_lags
from propter.preprocessing.view import SearchView
from propter.stats.least_squares import invert_ridge


def build_temporal_knowledge(table: SearchView) -> Knowledge:
    """Return the knowledge that lagged nodes, and the group-level columns of a panel, have no parents."""
    nodes = {} if table.timeline is None else table.timeline.nodes
    lagged_nodes = [name for name, node in nodes.items() if node.lag]
    group_level_columns = sorted(table.groups.group_level_names) if lagged_nodes and table.groups is not None else []
    return Knowledge(fixed=lagged_nodes + group_level_columns)


def expand_knowledge_to_lags(knowledge: Knowledge, table: SearchView) -> Knowledge:
    """Restate knowledge of columns for their lagged nodes. A fixed or final column may still be autoregressive."""
    if table.timeline is None or not knowledge.parts:
        return knowledge
    nodes_by_column: dict[str, list[str]] = {}
    for name, node in table.timeline.nodes.items():
        nodes_by_column.setdefault(node.variable, []).append(name)

    def expand_pairs(pairs: Iterator[tuple[str, ...]]) -> list[tuple[str, str]]:
        return [(node, b) for a, b in pairs if a != b for node in nodes_by_column.get(a, [a]) if node != b]

    def iterate_forbidden_pairs() -> Iterator[tuple[str, ...]]:
        yield from map(tuple, knowledge.forbidden)
        yield from (tuple(pair[::step]) for pair in knowledge.confounded for step in (1, -1))
        yield from ((a, b) for b in knowledge.fixed for a in nodes_by_column)
        yield from ((a, b) for a in knowledge.final for b in nodes_by_column)
        for k, tier in enumerate(knowledge.tiers):
            yield from ((a, b) for later_tier in knowledge.tiers[k + 1 :] for a in later_tier for b in tier)

    forbidden = expand_pairs(iterate_forbidden_pairs())
    non_adjacent = expand_pairs(tuple(pair[::step]) for pair in knowledge.non_adjacent for step in (1, -1))
    excluded, required = {*forbidden, *non_adjacent}, list[tuple[str, str]]()
    for a, b in knowledge.required:
        # One edge of a required cycle must be lagged.
        descendants = find_reachable(lambda node: (effect for cause, effect in required if cause == node), [b])
        nodes = nodes_by_column.get(a, [a])
        if candidates := [node for node in nodes if (node, b) not in excluded and node not in descendants]:
            required.append((_select_strongest_lag(table, candidates, b, nodes_by_column.get(b, [])), b))
    return replace(knowledge, required=required, forbidden=forbidden, non_adjacent=non_adjacent, fixed=(), final=())


def _select_strongest_lag(table: SearchView, candidates: list[str], effect: str, effect_lags: list[str]) -> str:
    """Return the candidate of highest squared partial correlation with `effect`, given the rest and `effect_lags`."""
    indices = [table.names.index(name) for name in dict.fromkeys([effect, *candidates, *effect_lags])]
    precision = invert_ridge(table.covariance[np.ix_(indices, indices)], 1e-9)
    return candidates[int(np.argmax((precision[0] ** 2 / np.diag(precision))[1 : len(candidates) + 1]))]


def remove_edges_between_lags(fit: Fit, table: SearchView) -> None:
    """Remove the edges between lagged nodes, which reflect only common causes outside the window of lags."""
    lagged_nodes = np.flatnonzero(get_column_lags(table)[0])
    for matrix in (fit.marks, fit.rules, fit.probabilities):
        if matrix is not None and len(lagged_nodes):
            matrix[np.ix_(lagged_nodes, lagged_nodes)] = 0


def get_edge_lag(source: str, target: str) -> int:
    return abs(Node.parse(source).lag - Node.parse(target).lag)
