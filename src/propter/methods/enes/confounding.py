"""Decoding of a prediction in which a dependent pair has a direct edge or else a latent confounder."""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.graph.constraints import Constraints
from propter.methods.enes.prediction import EdgePrediction

_MIN_DEPENDENCE_PROBABILITY = 2 / 3  # From here on, an edge that may be of the wrong kind beats omitting the pair.


class PairStates(NamedTuple):
    """Each pair's probability of a direct edge, of a latent confounder alone, and of one with or without an edge."""

    direct: Floats
    confounded: Floats
    any_confounder: Floats

    @classmethod
    def from_prediction(cls, prediction: EdgePrediction, constraints: Constraints) -> PairStates:
        """Condition on `constraints`. Where they rule out one explanation of a dependence, the other takes its mass."""
        adjacency, confounder = prediction.adjacency_probabilities, prediction.confounder_probabilities
        dependence = (adjacency + (1 - adjacency) * confounder) * ~constraints.non_adjacent
        is_randomized = constraints.randomized | constraints.randomized[:, None]
        direct = np.where(is_randomized, dependence, adjacency) * ~constraints.excluded_pairs
        confounded = np.maximum(dependence - direct, 0)
        return cls(direct, confounded * ~is_randomized, (confounded + direct * confounder) * ~is_randomized)

    def select_edges(self, min_probability: float | None) -> tuple[Bools, Bools]:
        """Return the pairs that need a direct edge, and those that need a bidirected one unless they have any other.

        By default these are the pairs in which that state is probable, or is the likelier in a probable dependence.
        """
        if min_probability is not None:
            return self.direct > min_probability, self.confounded > min_probability
        is_dependent = self.direct + self.confounded > _MIN_DEPENDENCE_PROBABILITY
        is_direct = (self.direct > 0.5) | (is_dependent & (self.direct > self.confounded))
        return is_direct, (self.confounded > 0.5) | (is_dependent & ~is_direct)
