"""Decoding of edge probabilities into the acyclic graph that minimises the expected structural Hamming distance."""

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import kernel
from propter.graph.constraints import Constraints
from propter.graph.equivalence import apply_meek_rules
from propter.graph.marks import ARROW, TAIL, Rule, convert_adjacency_to_marks
from propter.graph.pdag import Pdag, is_ancestor, set_directed_edge
from propter.methods.base import Fit

_MIN_DIRECTION_PROBABILITY = 2 / 3  # Of a directed edge, conditional on the adjacency.
_MIN_COLLIDER_PROBABILITY = 0.9
# Prior odds that an edge at the outcome points into it. They reverse the wrong edges that Enes directs out of real
# outcomes, but not those that the data compels.
_OUTCOME_PRIOR_ODDS = 100.0


def apply_constraints(probabilities: Floats, constraints: Constraints) -> Floats:
    """Condition on `constraints`. The probability of a forbidden edge moves to its reverse, if that is allowed."""
    if not constraints:
        return probabilities
    is_only_direction = constraints.forbidden.T & ~constraints.forbidden
    is_excluded = constraints.forbidden | constraints.required.T
    conditioned = np.where(is_excluded, 0, probabilities + is_only_direction * probabilities.T)
    return np.where(constraints.required, 1.0, conditioned)


def decode_graph(
    probabilities: Floats, constraints: Constraints, min_probability: float | None, is_adjacent: Bools | None = None
) -> Fit:
    """Return the PDAG with the least expected loss, or with every adjacency of at least `min_probability`.

    Omitting an adjacency of probability p has expected loss p. Including a -> b has expected loss 1 - P(a -> b).
    The pairs in `is_adjacent` are included in any case.
    """
    node_count = len(probabilities)
    a, b = np.nonzero((probabilities > 0) & (probabilities + 1e-9 * np.tri(node_count).T > probabilities.T))
    forward, adjacency = probabilities[a, b], probabilities[a, b] + probabilities[b, a]
    is_undirected = forward < _MIN_DIRECTION_PROBABILITY * adjacency
    loss_reduction = adjacency + np.where(is_undirected, adjacency / 2, forward) - 1
    is_selected = loss_reduction > 0 if min_probability is None else adjacency >= min_probability
    selected = np.flatnonzero(is_selected if is_adjacent is None else is_selected | is_adjacent[a, b])
    is_required = constraints.required[a[selected], b[selected]]
    selected = selected[np.lexsort((-loss_reduction[selected].round(6), ~is_required))]
    directed = selected[~is_undirected[selected]]
    dag = build_acyclic_subgraph(a[directed], b[directed], node_count)
    # An edge that would close a cycle stays as an undirected edge, unless its reverse is forbidden.
    undirected = selected[~dag[a[selected], b[selected]] & ~constraints.forbidden[b[selected], a[selected]]]
    marks = convert_adjacency_to_marks(dag)
    marks[a[undirected], b[undirected]] = marks[b[undirected], a[undirected]] = TAIL
    return Fit(marks, constraints.orientation_rules * dag, probabilities=probabilities)


def decode_with_rules(
    probabilities: Floats,
    model_rules: Ints,
    constraints: Constraints,
    min_probability: float | None,
    is_adjacent: Bools | None = None,
) -> Fit:
    """Decode under the outcome prior, and attribute each direction to knowledge, the outcome or `model_rules`."""
    fit, rules = decode_graph(probabilities, constraints, min_probability, is_adjacent), model_rules
    if constraints.outcome is not None:
        is_oriented_by_data = (fit.marks == ARROW) | (np.arange(constraints.size) != constraints.outcome)
        fit = decode_graph(
            _apply_outcome_prior(probabilities, constraints.outcome), constraints, min_probability, is_adjacent
        )
        rules = np.where(is_oriented_by_data, rules, np.int8(Rule.OUTCOME))
    fit.rules = np.where(constraints.orientation_rules > 0, constraints.orientation_rules, rules) * (fit.marks == ARROW)
    return fit


def _apply_outcome_prior(probabilities: Floats, outcome: int) -> Floats:
    """Update the direction of each edge at `outcome` by Bayes' rule, preserving the probability of the adjacency.

    The prior does not apply where the structure contradicts it. If two non-adjacent columns very probably collide at
    the outcome, a third that does not look like another cause beside them can only be an effect.
    """
    incoming, outgoing = probabilities[:, outcome], probabilities[outcome]
    causes = np.flatnonzero(incoming > _MIN_COLLIDER_PROBABILITY)
    is_non_adjacent = probabilities[causes] + probabilities[:, causes].T < 0.5
    is_collider = is_non_adjacent[:, causes] & ~np.eye(len(causes), dtype=np.bool_)
    is_effect = (is_non_adjacent & (is_collider @ is_non_adjacent)).any(axis=0) & (outgoing > incoming)
    weighted_incoming = np.where(is_effect, 1, _OUTCOME_PRIOR_ODDS) * incoming
    adjacency = incoming + outgoing
    incoming_fraction = weighted_incoming / np.maximum(weighted_incoming + outgoing, 1e-300)
    posterior = probabilities.copy()
    posterior[:, outcome], posterior[outcome] = adjacency * incoming_fraction, adjacency * (1 - incoming_fraction)
    return posterior


def orient_implied_edges(fit: Fit) -> None:
    """Orient, in place, each undirected edge that Meek's rules compel, if that is also its more probable direction."""
    assert fit.probabilities is not None
    assert fit.rules is not None
    graph = Pdag.from_marks(fit.marks)
    apply_meek_rules(graph, graph.nodes, True)
    is_implied = (graph.marks != fit.marks) & (fit.probabilities > fit.probabilities.T + 1e-6)
    fit.marks[is_implied], fit.rules[is_implied] = ARROW, graph.rules[is_implied]


def build_acyclic_subgraph(causes: Ints, effects: Ints, node_count: int) -> Bools:
    """Return the DAG that results from adding the edges in order, skipping each that would close a cycle."""
    graph = Pdag.from_marks(np.zeros((node_count, node_count), np.int8))
    _add_acyclic_edges(graph, causes, effects)
    return graph.marks == ARROW


@kernel
def _add_acyclic_edges(graph: Pdag, causes: Ints, effects: Ints) -> None:
    for k in range(len(causes)):
        if not is_ancestor(graph, effects[k], causes[k]):
            set_directed_edge(graph, causes[k], effects[k], 0)
