"""Model averaging over the contemporaneous causal order, by Gibbs sampling (after Friedman and Koller 2003)."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.traversal import find_connected_components
from propter.methods.temporal.equations import Predecessors, StructuralEquations

_ANNEALING_TEMPERATURES = (100, 50, 25, 12, 6, 3, 1.5, 1)
_MIN_STATE_PROBABILITY = 1e-4
_CONSTRAINT_PENALTY = 1e4

type NodeState = tuple[int, Predecessors]


class SamplingBudget(NamedTuple):
    """A chain stops after `sweep_count` sweeps, or once its equations have cost `max_cost` for each of its nodes."""

    chain_count: int = 4
    sweep_count: int = 25
    max_cost: float = 3e7


def average_over_orders(
    equations: StructuralEquations, constraints: Constraints, budget: SamplingBudget, run: Run
) -> Floats:
    """Return the posterior probability of each edge i -> j."""
    probabilities, rng = np.zeros((equations.table.column_count,) * 2), run.create_rng(2)
    components = find_connected_components(equations.neighbours)
    for index, nodes in enumerate(components):
        run.report_progress("Sampling causal orders", index, len(components))
        chain_count = budget.chain_count if len(nodes) > 1 else 1
        chains = [
            _GibbsChain(equations, constraints, nodes, rng).sample_states(budget, run) for _ in range(chain_count)
        ]
        # Weight each chain by its best posterior, so that one trapped in a poor local mode counts for little.
        best_scores = np.array([best_score for _, best_score in chains])
        weights = np.exp((best_scores - best_scores.max()) / 2)
        state_probabilities: dict[NodeState, float] = {}
        for (counts, _), weight in zip(chains, weights / weights.sum(), strict=True):
            for state, count in counts.items():
                weighted_frequency = weight * count * len(nodes) / counts.total()
                state_probabilities[state] = state_probabilities.get(state, 0) + weighted_frequency
        for (node, predecessors), probability in state_probabilities.items():
            if probability > _MIN_STATE_PROBABILITY:
                probabilities[:, node] += probability * equations.compute_parent_probabilities(node, predecessors)
    return probabilities / np.maximum(probabilities + probabilities.T, 1)


class _GibbsChain:
    """Represents an order by a position in [0, 1] for each node, and resamples each position given the others."""

    def __init__(
        self, equations: StructuralEquations, constraints: Constraints, nodes: list[int], rng: np.random.Generator
    ) -> None:
        self._get_score, self._neighbours, self._rng = equations.get_score, equations.neighbours, rng
        self._equations, self._precedes, self._nodes = equations, constraints.precedes, nodes
        self._positions = dict(zip(nodes, rng.random(len(nodes)).tolist(), strict=True))
        self._predecessors = {node: self._find_predecessors(node) for node in nodes}

    def sample_states(self, budget: SamplingBudget, run: Run) -> tuple[Counter[NodeState], float]:
        """Return how often each node had each set of predecessors, and the best total score."""
        if len(self._nodes) == 1:
            return Counter(self._predecessors.items()), 0.0
        counts, best_score = Counter[NodeState](), -math.inf
        initial_cost, max_cost = self._equations.cost, budget.max_cost * len(self._nodes)
        for temperature in (*_ANNEALING_TEMPERATURES, *[1] * budget.sweep_count):
            cost_limit = initial_cost + max_cost / (1 if temperature == 1 else 3)  # Annealing may spend a third.
            if counts and self._equations.cost > cost_limit:
                break
            for node in self._nodes:
                if self._equations.cost <= cost_limit and not run.stopped:
                    self._resample_position(node, temperature)
            if temperature == 1:
                counts.update(self._predecessors.items())
                best_score = max(best_score, sum(self._get_score(*state) for state in self._predecessors.items()))
        return counts, best_score

    def _find_predecessors(self, node: int) -> Predecessors:
        return frozenset(other for other in self._neighbours[node] if self._positions[other] < self._positions[node])

    def _resample_position(self, node: int, temperature: float) -> None:
        neighbours = sorted(self._neighbours[node], key=self._positions.__getitem__)
        # scores[k] is the score, up to a constant, of placing `node` after its first k neighbours.
        neighbour_score, scores = 0.0, [self._get_score(node, frozenset())]
        for count, other in enumerate(neighbours, 1):
            before = self._predecessors[other]
            neighbour_score += self._get_score(other, before - {node}) - self._get_score(other, before | {node})
            precedence = int(self._precedes[other, node]) - int(self._precedes[node, other])
            neighbour_score += _CONSTRAINT_PENALTY * precedence
            scores.append(neighbour_score + self._get_score(node, frozenset(neighbours[:count])))
        bounds, max_score = [0.0, *(self._positions[other] for other in neighbours), 1.0], max(scores)
        weights = [
            math.exp((score - max_score) / (2 * temperature)) * (bounds[k + 1] - bounds[k])
            for k, score in enumerate(scores)
        ]
        variate, interval = self._rng.random() * sum(weights), 0
        while interval < len(neighbours) and variate >= weights[interval]:
            variate, interval = variate - weights[interval], interval + 1
        self._positions[node] = bounds[interval] + self._rng.random() * (bounds[interval + 1] - bounds[interval])
        self._predecessors[node] = frozenset(neighbours[:interval])
        for index, other in enumerate(neighbours):
            before = self._predecessors[other]
            self._predecessors[other] = before - {node} if index < interval else before | {node}
