"""Repair of a graph with the edges that an incident reveals."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats
from propter.effects.root_causes.anomaly_scores import compute_divergence
from propter.effects.root_causes.incident import CRITICAL_Z, Incident
from propter.graph.separation import DirectedGraph
from propter.stats.least_squares import compute_residuals, fit_least_squares

_MAX_SUSPECTS = 8
_MAX_UNEXPLAINED_FRACTION = 1 / 3  # An added parent explains an anomaly if it leaves at most this fraction of it.
_MAX_ROWS = 5000


def repair_graph(incident: Incident, adjacency: Bools) -> Bools:
    """Add or reverse each edge that explains an anomaly, which would otherwise look like a second root cause."""
    graph, min_score = DirectedGraph(adjacency), CRITICAL_Z / np.sqrt(incident.values.shape[1])
    scores = {j: incident.score_node(j, graph.parents[j]) for j in incident.candidates}
    thresholds = {j: max(min_score, _MAX_UNEXPLAINED_FRACTION**2 * incident.marginal_scores[j].total) for j in scores}
    suspects = sorted((j for j in scores if scores[j] > thresholds[j]), key=lambda j: -scores[j])[:_MAX_SUSPECTS]
    proposals = []
    for node in suspects:
        affected = graph.copy_without_edges([node]).find_descendants(set(suspects) - {node})
        others = incident.model.sort_by_name(affected.intersection(incident.nodes) - {node, *graph.parents[node]})
        others = [other for other in others if not incident.precedes(node, incident.present_nodes[other])]
        if others and not incident.get_scorer(node).is_discrete:
            parents = [j for j in graph.parents[node] if j in incident.marginal_scores]
            fractions = _compute_unexplained_fractions(incident, node, parents, others)
            proposals.append((fractions.min(), node, others[fractions.argmin()]))
    adjacency, added_edges = adjacency.copy(), set[tuple[int, int]]()
    for fraction, node, parent in sorted(proposals):
        # A reversed edge must also leave far less unexplained than the present direction does.
        is_improvement = not adjacency[node, parent] or (
            (node, parent) not in added_edges
            and fraction * scores[node] <= _MAX_UNEXPLAINED_FRACTION * scores.get(parent, 0)
            and _is_reversible(incident, graph, node, parent)
        )
        descendants = DirectedGraph(adjacency).copy_without_edges([node], [parent]).find_descendants([node])
        if fraction <= _MAX_UNEXPLAINED_FRACTION and is_improvement and parent not in descendants:
            adjacency[node, parent], adjacency[parent, node] = False, True
            added_edges.add((parent, node))
    return adjacency


def _is_reversible(incident: Incident, graph: DirectedGraph, source: int, target: int) -> bool:
    """Return whether the user did not state this direction, or normal operation clearly fits the reverse better.

    The incident cannot decide: one fault under the reversed edge has the same means as two faults under this one.
    """
    structure = incident.model.structure
    if not (structure.is_user_graph and structure.layers.directed[source, target]):
        return True
    nodes = [source, target, *graph.parents[source], *graph.parents[target]]
    values = dict(zip(nodes, _centre_values(incident, nodes)[0], strict=True))

    def compute_deviance(node: int, parents: Iterable[int]) -> float:
        residuals = compute_residuals(values[node], np.array([values[j] for j in parents]))
        return float(len(residuals) * np.log(residuals.var() + 1e-100))

    present = compute_deviance(source, graph.parents[source]) + compute_deviance(target, graph.parents[target])
    reverse = compute_deviance(source, [*graph.parents[source], target])
    return present - reverse - compute_deviance(target, {*graph.parents[target]} - {source}) > CRITICAL_Z**2


def _centre_values(incident: Incident, nodes: list[int]) -> tuple[Floats, Floats]:
    """Return the values of `nodes` in a sample of the table and in the incident, centred, with 0 if missing."""
    usual = incident.table.values[nodes, :: math.ceil(incident.table.row_count / _MAX_ROWS)]
    means = np.nan_to_num(pd.DataFrame(usual.T).mean().to_numpy())[:, None]
    return np.nan_to_num(usual - means), np.nan_to_num(incident.values[nodes] - means)


def _compute_unexplained_fractions(incident: Incident, node: int, parents: list[int], others: list[int]) -> Floats:
    """Return the fraction of the node's score that remains with each of `others` as a further linear parent."""
    (usual, new), target_count = _centre_values(incident, [node, *others, *parents]), len(others) + 1
    slopes = fit_least_squares(usual[:target_count], usual[target_count:])
    usual, new = (values[:target_count] - slopes @ values[target_count:] for values in (usual, new))
    scales = np.maximum(usual.std(axis=1, keepdims=True), 1e-100)
    usual, new = usual / scales, new / scales
    correlations = (usual[1:] @ usual[0] / usual.shape[1]).clip(-0.999, 0.999)
    fractions, total = np.ones(len(others)), max(compute_divergence(new[0]), 1e-100)
    for k in np.flatnonzero(np.abs(correlations) * np.sqrt(usual.shape[1]) > CRITICAL_Z):
        residuals = (new[0] - correlations[k] * new[k + 1]) / np.sqrt(1 - correlations[k] ** 2)
        fractions[k] = compute_divergence(residuals) / total
    return fractions
