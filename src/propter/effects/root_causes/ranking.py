"""The ranking of an incident's columns by their anomaly given their parents, its relevance and its onset."""

import numpy as np
import pandas as pd

from propter.core.arrays import Floats
from propter.core.errors import InputError
from propter.core.run import limit_blas_threads
from propter.effects.root_causes.incident import MAX_NORMAL_SCORE, MIN_ROWS, Incident
from propter.effects.root_causes.repair import repair_graph
from propter.graph.separation import DirectedGraph
from propter.names.order import ColumnText, compute_order_log_odds

_FULL_RELEVANCE_FRACTION = 0.25  # An anomaly counts in full if it can account for this fraction of the outcome's.
_MIN_RELEVANCE = 0.1


def rank_root_causes(incident: Incident, outcome: str | None) -> pd.DataFrame:
    with limit_blas_threads(1):
        graph = DirectedGraph(repair_graph(incident, incident.model.structure.dag_extensions[0]))
        extrapolations = _compute_extrapolations(incident, graph)
        scores = {j: incident.score_node(j, graph.parents[j], extrapolations[j]) for j in incident.candidates}
        if outcome is not None:
            outcome_node = incident.table.get_column_index(incident.table.roles.resolve_name(outcome))
            scores = _weight_by_relevance(incident, scores, graph, outcome_node)
        scores = _discount_later_onsets(incident, scores, graph)
        precedence = _compute_name_precedence(incident)
        records = [
            (
                incident.table.names[j],
                scores[j],
                incident.marginal_scores[j].total,
                *incident.summarise_node(j, graph.parents[j]),
            )
            for j in sorted(scores, key=lambda j: (-round(scores[j], 6), -precedence[j]))
        ]
    return pd.DataFrame(records, columns=["column", "score", "deviation", "observed", "expected", "usual"])


def _compute_name_precedence(incident: Incident) -> dict[int, float]:
    """Return how early in a causal order each candidate's name puts it, to break a tie of an alarm with its cause."""
    texts = [incident.column_texts.get(incident.table.names[j], ColumnText("")) for j in incident.candidates]
    return dict(zip(incident.candidates, compute_order_log_odds(texts).sum(axis=1), strict=True))


def _compute_extrapolations(incident: Incident, graph: DirectedGraph) -> Floats:
    """Return, for each node and row, its parents' largest excess score. A missing parent passes on its own.

    This applies only to a user's graph, whose edges may be far stronger than they appear in normal operation.
    """
    extrapolations = np.zeros((len(graph.parents), incident.values.shape[1]))
    if not incident.model.structure.is_user_graph:
        return extrapolations
    excess_scores = np.full_like(extrapolations, np.nan)
    for node, score in incident.marginal_scores.items():
        excess_scores[node] = np.maximum(np.abs(score.by_row) - MAX_NORMAL_SCORE, 0)
    for _ in graph.parents:
        previous, outgoing = extrapolations, np.where(np.isnan(excess_scores), extrapolations, excess_scores)
        extrapolations = np.array([outgoing[parents].max(axis=0, initial=0) for parents in graph.parents])
        if (previous == extrapolations).all():
            break
    return extrapolations


def _weight_by_relevance(
    incident: Incident, scores: dict[int, float], graph: DirectedGraph, outcome: int
) -> dict[int, float]:
    """Discount each score by the fraction of the outcome's anomaly that the node can account for.

    The correlation of a node's noise with the outcome measures its total effect. The score of a node that is not an
    ancestor is bounded by the outcome's own, which is what the graph leaves unexplained.
    """
    if outcome not in scores:
        raise InputError(f"The incident or the table has too few values of {incident.table.names[outcome]!r}.")
    weighted = {j: _bound_score(score, scores[outcome]) for j, score in scores.items()}
    for j in graph.find_ancestors([outcome]).intersection(scores):
        scorer = incident.get_scorer(j, graph.parents[j])
        correlation = _bound_correlation(scorer.training_noise, incident.table.values[outcome, scorer.equation.rows])
        fraction = scores[j] * correlation / (incident.marginal_scores[outcome].total + 1e-100)
        weighted[j] = scores[j] * np.clip(fraction / _FULL_RELEVANCE_FRACTION, _MIN_RELEVANCE, 1)
    return weighted


def _discount_later_onsets(incident: Incident, scores: dict[int, float], graph: DirectedGraph) -> dict[int, float]:
    """Bound each score by that of the strongest suspect that became anomalous earlier, and could be its cause.

    A column may react only past a threshold, which normal operation does not reach. A search finds no edge at all into
    a column that was constant, as an alarm is, and may have reversed an edge that the onsets now orient.
    """
    discounted = dict(scores)
    for node in sorted(incident.onsets, key=incident.onsets.__getitem__):
        others = {incident.present_nodes[j] for j in graph.find_ancestors([node])}
        if not incident.model.structure.is_user_graph:
            is_constant = np.nanmin(incident.table.values[node]) == np.nanmax(incident.table.values[node])
            others.update(incident.onsets if is_constant else graph.children[node])
        bound = max((discounted[j] for j in others if incident.precedes(j, node)), default=0)
        if bound > MAX_NORMAL_SCORE:
            discounted[node] = _bound_score(scores[node], bound)
    return discounted


def _bound_score(score: float, bound: float) -> float:
    """Return a smooth minimum, which keeps the order of the scores that it bounds."""
    return score * bound / (score + bound + 1e-100)


def _bound_correlation(noise: Floats, outcome: Floats) -> float:
    """Return an upper confidence bound on the absolute correlation, or 1 if either variable is constant."""
    noise, outcome = noise[~np.isnan(outcome)], outcome[~np.isnan(outcome)]
    if len(noise) < MIN_ROWS or not (np.ptp(noise) and np.ptp(outcome)):
        return 1.0
    return float(abs(np.corrcoef(noise, outcome)[0, 1]) + 2 / len(noise) ** 0.5)
