"""The BIC on blocks of features: indicators for categories, and basis functions for additive effects."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import implements, subroutine
from propter.scores.memoised import compute_local_score
from propter.stats.cholesky import compute_log_determinant
from propter.stats.moments import Moments, append_block

_MAX_MEMBERS = 400
_MEMBER_COUNT, _REGIME = range(2)  # Indices into `BlockScore.factor_state`.


class BlockScore(NamedTuple):
    """A multivariate regression of each child's response features on its parents' blocks.

    With whole blocks as responses it is score-equivalent. With only the first feature of each block, it is an
    additive noise model, which distinguishes Markov-equivalent graphs.
    """

    moments: Moments
    responses: Ints  # For each child, the index of its first response feature, and the number of them.
    penalties: Floats  # Indexed by [child, parent].
    members: Ints
    factor: Floats
    factor_state: Ints  # What `factor` holds, so that the next parent set can reuse a common prefix.


def build_block_score_factory(moments: Moments, responses: Ints, penalties: Floats) -> Callable[[], BlockScore]:
    # More features than half the row count would overfit.
    capacity = int(
        min(moments.covariance.shape[1], _MAX_MEMBERS, max(moments.row_counts.max() / 2, 2 * moments.block_sizes.max()))
    )
    return lambda: BlockScore(
        moments,
        responses,
        penalties,
        members=np.zeros(capacity, np.int64),
        factor=np.zeros((capacity, capacity)),
        factor_state=np.zeros(2, np.int64),
    )


@subroutine
def factorise_parents(score: BlockScore, child: int, parents: Ints) -> int:
    """Compute the Cholesky factor of the parents' features, and return their count; -1 if they exceed the capacity."""
    offsets, regime = score.moments.offsets, score.moments.regime[child]
    reusable_count = score.factor_state[_MEMBER_COUNT] if score.factor_state[_REGIME] == regime else 0
    count = 0
    for parent in parents:
        if count + offsets[parent + 1] - offsets[parent] + score.responses[child, 1] > len(score.members):
            score.factor_state[_MEMBER_COUNT] = 0
            return -1
        if score.members[count] != offsets[parent]:
            reusable_count = min(reusable_count, count)
        count = append_block(offsets, parent, score.members, count)
    compute_log_determinant(
        score.moments.covariance[regime], score.members, min(reusable_count, count), count, score.factor
    )
    score.factor_state[_MEMBER_COUNT], score.factor_state[_REGIME] = count, regime
    return count


@subroutine
def compute_residual_log_determinant(score: BlockScore, child: int, feature_count: int) -> float:
    """Extend the result of `factorise_parents` by the responses; return their residual covariance's log determinant."""
    first_response, response_count = score.responses[child, 0], score.responses[child, 1]
    for k in range(response_count):
        score.members[feature_count + k] = first_response + k
    covariance = score.moments.covariance[score.moments.regime[child]]
    return compute_log_determinant(
        covariance, score.members, feature_count, feature_count + response_count, score.factor
    )


@subroutine
def sum_penalties(score: BlockScore, child: int, parents: Ints) -> float:
    total = 0.0
    for parent in parents:
        total += score.penalties[child, parent]
    return total


@implements(compute_local_score, BlockScore)
@subroutine
def _compute_block_score(score: BlockScore, child: int, parents: Ints) -> float:
    feature_count = factorise_parents(score, child, parents)
    if feature_count < 0:
        return np.inf
    deviance = score.moments.row_counts[child] * compute_residual_log_determinant(score, child, feature_count)
    return deviance + sum_penalties(score, child, parents)
