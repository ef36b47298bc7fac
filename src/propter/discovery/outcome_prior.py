"""The prior that edges point into the outcome, for methods that give a graph and no probabilities."""

import numpy as np

from propter.graph.equivalence import orient_edge
from propter.graph.layers import EdgeLayers
from propter.graph.marks import ARROW, CIRCLE, Rule
from propter.graph.pdag import Pdag
from propter.methods.base import Fit


def orient_toward_outcome(fit: Fit, outcome: int) -> None:
    """Orient the unoriented edges at `outcome` toward it. A direction that the method determined overrides the prior.

    Two non-adjacent neighbours cannot both be causes, or the search would have found a collider. Nothing identifies
    which of them is, so their edges stay unoriented.
    """
    layers = EdgeLayers.from_marks(fit.marks)
    is_unoriented = fit.marks[:, outcome] == CIRCLE if fit.graph_type.is_ancestral else layers.undirected[:, outcome]
    neighbours = np.flatnonzero(is_unoriented)
    causes = neighbours[layers.adjacent[np.ix_(neighbours, neighbours)].sum(axis=1) == len(neighbours) - 1]
    graph = Pdag.from_marks(fit.marks)
    if fit.rules is not None:
        graph.rules[:] = fit.rules
    for cause in causes.tolist():
        if fit.graph_type.is_ancestral:
            graph.marks[cause, outcome], graph.rules[cause, outcome] = ARROW, Rule.OUTCOME
        else:
            orient_edge(graph, cause, outcome, Rule.OUTCOME.value)
    fit.marks, fit.rules = graph.marks, graph.rules
