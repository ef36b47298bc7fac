"""The BGe score of Geiger and Heckerman, as corrected by Kuipers, Moffa and Heckerman (2014)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import implements, subroutine
from propter.scores.memoised import compute_local_score
from propter.stats.cholesky import compute_log_determinant
from propter.stats.moments import Moments

# The normal-Wishart prior: one pseudo-observation for the mean, and the fewest degrees of freedom, beyond the number
# of variables, for which the covariance has a finite expectation.
_PRIOR_MEAN_WEIGHT, _PRIOR_EXCESS_DEGREES = 1.0, 2.0
_PRIOR_SCATTER = _PRIOR_MEAN_WEIGHT * (_PRIOR_EXCESS_DEGREES - 1) / (_PRIOR_MEAN_WEIGHT + 1)


class BgeScore(NamedTuple):
    scatter: Floats  # The posterior scatter matrix of each regime.
    regime: Ints
    sample_sizes: Floats
    edge_penalty: float
    members: Ints
    factor: Floats


def build_bge_factory(moments: Moments, effective_fraction: float, edge_penalty: float) -> Callable[[], BgeScore]:
    """Return a factory of BGe scores. `effective_fraction` is the effective sample size divided by the row count."""
    sample_sizes = moments.row_counts * effective_fraction
    regime_sample_sizes = np.ones(len(moments.covariance))
    regime_sample_sizes[moments.regime] = sample_sizes
    scatter = moments.covariance * regime_sample_sizes[:, None, None] + _PRIOR_SCATTER * np.eye(len(sample_sizes))
    capacity = len(sample_sizes) + 2
    return lambda: BgeScore(
        scatter,
        moments.regime,
        sample_sizes,
        edge_penalty,
        np.zeros(capacity, np.int64),
        np.zeros((capacity, capacity)),
    )


@implements(compute_local_score, BgeScore)
@subroutine
def _compute_bge_score(score: BgeScore, child: int, parents: Ints) -> float:
    """Return -2 times the log marginal likelihood, without the terms that are constant across parent sets."""
    parent_count, sample_size, scatter = len(parents), score.sample_sizes[child], score.scatter[score.regime[child]]
    for index in range(parent_count):
        score.members[index] = parents[index]
    score.members[parent_count] = child
    parent_term = compute_log_determinant(scatter, score.members, 0, parent_count, score.factor)
    child_term = compute_log_determinant(scatter, score.members, parent_count, parent_count + 1, score.factor)
    prior_degrees = _PRIOR_EXCESS_DEGREES + parent_count + 1
    posterior_degrees = sample_size + prior_degrees
    normaliser = 2 * (math.lgamma(posterior_degrees / 2) - math.lgamma(prior_degrees / 2))
    prior_term = (prior_degrees + parent_count) * math.log(_PRIOR_SCATTER)
    return posterior_degrees * child_term + parent_term - normaliser - prior_term + parent_count * score.edge_penalty
