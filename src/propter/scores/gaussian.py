"""The Gaussian BIC, with rank-one updates that score every other variable as a candidate parent at once."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import implements, subroutine
from propter.scores import family as interface
from propter.scores.family import CHILD, PARENT_COUNT, TOLERANCE, find_argmin_below
from propter.stats.cholesky import VARIANCE_FLOOR
from propter.stats.moments import Moments

# Rows of `partial_moments`: each variable's variance and its covariance with the child, both given the parents,
# and two scratch rows.
_VARIANCE, _COVARIANCE, _DIRECTION, _RATIO = range(4)
# The extra rows of `inverse`: the weights of the pending rank-one update, and the child's regression coefficients.
_WEIGHTS, _COEFFICIENTS = -2, -1


class GaussianFamily(NamedTuple):
    head: Ints
    parents: Ints
    allowed: Bools
    covariance: Floats
    variances: Floats
    regime: Ints
    row_counts: Floats
    penalties: Floats  # Indexed by [child, parent]. This and `thresholds` have one row if all children share it.
    thresholds: Floats  # A parent improves the score if it divides the residual variance by more than this.
    inverse: Floats  # Of the parents' covariance.
    partial_moments: Floats

    def clone(self) -> Self:
        buffers = {name: getattr(self, name).copy() for name in ("head", "parents", "inverse", "partial_moments")}
        return self._replace(**buffers)


def build_gaussian_family_factory(
    moments: Moments, penalties: Floats, allowed: Bools, capacity: int
) -> Callable[[], GaussianFamily]:
    variances = np.einsum("lii->li", moments.covariance).copy()
    row_counts = moments.row_counts if len(moments.covariance) > 1 else moments.row_counts[:1]
    thresholds = np.exp(np.minimum((penalties + TOLERANCE) / np.maximum(row_counts, 1e-9)[:, None], 200))
    penalties, thresholds = (np.full((len(thresholds), len(allowed)), matrix) for matrix in (penalties, thresholds))
    return lambda: GaussianFamily(
        np.zeros(2, np.int64),
        np.zeros(capacity, np.int32),
        allowed,
        moments.covariance,
        variances,
        moments.regime,
        moments.row_counts,
        penalties,
        thresholds,
        inverse=np.zeros((capacity + 2, capacity)),
        partial_moments=np.zeros((4, len(allowed))),
    )


@implements(interface.reset_family, GaussianFamily)
@subroutine
def _reset_family(family: GaussianFamily, child: int) -> None:
    family.head[CHILD], family.head[PARENT_COUNT] = child, 0
    regime = family.regime[child]
    variances, covariances = family.variances[regime], family.covariance[regime, child]
    for j in range(len(variances)):
        family.partial_moments[_VARIANCE, j] = variances[j]
        family.partial_moments[_COVARIANCE, j] = covariances[j]


@implements(interface.add_parent, GaussianFamily)
@subroutine
def _add_parent(family: GaussianFamily, parent: int) -> None:
    child, count = family.head[CHILD], family.head[PARENT_COUNT]
    matrix, inverse, parents = family.covariance[family.regime[child]], family.inverse, family.parents
    weights, coefficients = inverse[_WEIGHTS], inverse[_COEFFICIENTS]
    for s in range(count):
        coefficient = 0.0  # Of the new parent on `parents[s]`.
        for t in range(count):
            coefficient += inverse[s, t] * matrix[parent, parents[t]]
        weights[s] = -coefficient
        inverse[s, count] = inverse[count, s] = 0.0
    parents[count], weights[count], inverse[count, count], coefficients[count] = parent, 1.0, 0.0, 0.0
    family.head[PARENT_COUNT] = count + 1
    _apply_rank_one_update(family, 1 / max(family.partial_moments[_VARIANCE, parent], VARIANCE_FLOOR))


@implements(interface.remove_parent, GaussianFamily)
@subroutine
def _remove_parent(family: GaussianFamily, slot: int) -> None:
    last, inverse = family.head[PARENT_COUNT] - 1, family.inverse
    for s in range(last + 1):
        inverse[_WEIGHTS, s] = inverse[slot, s]
    _apply_rank_one_update(family, -1 / inverse[slot, slot])
    for s in range(last + 1):
        inverse[slot, s] = inverse[last, s]
    for s in range(last):
        inverse[s, slot] = inverse[s, last]
    family.parents[slot], inverse[_COEFFICIENTS, slot] = family.parents[last], inverse[_COEFFICIENTS, last]
    family.head[PARENT_COUNT] = last


@subroutine
def _apply_rank_one_update(family: GaussianFamily, scale: float) -> None:
    """Partial out the linear combination of parents in `inverse[_WEIGHTS]`, or restore it if `scale` is negative."""
    child, count = family.head[CHILD], family.head[PARENT_COUNT]
    matrix, inverse, parents = family.covariance[family.regime[child]], family.inverse, family.parents
    weights, direction = inverse[_WEIGHTS], family.partial_moments[_DIRECTION]
    direction[:] = 0.0
    for s in range(0, count - 3, 4):  # Unrolled, because the loads and stores of `direction` dominate.
        a, b, c, d = matrix[parents[s]], matrix[parents[s + 1]], matrix[parents[s + 2]], matrix[parents[s + 3]]
        weight_a, weight_b, weight_c, weight_d = weights[s], weights[s + 1], weights[s + 2], weights[s + 3]
        for j in range(len(direction)):
            direction[j] += weight_a * a[j] + weight_b * b[j] + weight_c * c[j] + weight_d * d[j]
    for s in range(count - count % 4, count):
        a, weight_a = matrix[parents[s]], weights[s]
        for j in range(len(direction)):
            direction[j] += weight_a * a[j]
    variances, covariances = family.partial_moments[_VARIANCE], family.partial_moments[_COVARIANCE]
    child_coefficient = scale * direction[child]
    for j in range(len(direction)):
        variances[j] -= scale * direction[j] * direction[j]
        covariances[j] -= child_coefficient * direction[j]
    for s in range(count):
        inverse[_COEFFICIENTS, s] += child_coefficient * weights[s]
        row, scaled_weight = inverse[s], scale * weights[s]
        for t in range(count):
            row[t] += scaled_weight * weights[t]


@subroutine
def _get_penalty_row(family: GaussianFamily) -> int:
    return min(family.head[CHILD], len(family.penalties) - 1)


@subroutine
def _get_residual_variance(family: GaussianFamily) -> float:
    return max(family.partial_moments[_VARIANCE, family.head[CHILD]], VARIANCE_FLOOR)


@subroutine
def _compute_variance_ratio(variance: float, covariance: float, residual_variance: float) -> float:
    """Return the residual variance with a new parent, divided by that without. It is 1 for a collinear parent."""
    explained_variance = covariance * covariance / variance if variance > 10 * VARIANCE_FLOOR else 0.0
    return max(residual_variance - explained_variance, VARIANCE_FLOOR) / residual_variance


@implements(interface.compute_family_score, GaussianFamily)
@subroutine
def _compute_family_score(family: GaussianFamily) -> float:
    child = family.head[CHILD]
    score = family.row_counts[child] * math.log(_get_residual_variance(family))
    for parent in family.parents[: family.head[PARENT_COUNT]]:
        score += family.penalties[_get_penalty_row(family), parent]
    return score


@implements(interface.compute_addition_delta, GaussianFamily)
@subroutine
def _compute_addition_delta(family: GaussianFamily, parent: int) -> float:
    variance, covariance = family.partial_moments[_VARIANCE, parent], family.partial_moments[_COVARIANCE, parent]
    ratio = _compute_variance_ratio(variance, covariance, _get_residual_variance(family))
    return family.row_counts[family.head[CHILD]] * math.log(ratio) + family.penalties[_get_penalty_row(family), parent]


@implements(interface.compute_removal_delta, GaussianFamily)
@subroutine
def _compute_removal_delta(family: GaussianFamily, slot: int) -> float:
    child = family.head[CHILD]
    explained_variance = family.inverse[_COEFFICIENTS, slot] ** 2 / family.inverse[slot, slot]
    variance = max(family.partial_moments[_VARIANCE, child] + explained_variance, VARIANCE_FLOOR)
    penalty = family.penalties[_get_penalty_row(family), family.parents[slot]]
    return family.row_counts[child] * math.log(variance / _get_residual_variance(family)) - penalty


@subroutine
def _fill_ratios(family: GaussianFamily) -> None:
    """Rank the candidate parents without a logarithm: a ratio below 1 improves the score, and lower is better."""
    child, residual_variance, moments = family.head[CHILD], _get_residual_variance(family), family.partial_moments
    variances, covariances, ratios = moments[_VARIANCE], moments[_COVARIANCE], moments[_RATIO]
    thresholds, allowed = family.thresholds[_get_penalty_row(family)], family.allowed[child]
    for j in range(len(ratios)):
        ratio = _compute_variance_ratio(variances[j], covariances[j], residual_variance) * thresholds[j]
        ratios[j] = ratio + (not allowed[j])
    for parent in family.parents[: family.head[PARENT_COUNT]]:
        ratios[parent] = 1.0


@implements(interface.find_best_addition, GaussianFamily)
@subroutine
def _find_best_addition(family: GaussianFamily, candidates: Bools) -> int:
    _fill_ratios(family)
    ratios = family.partial_moments[_RATIO]
    for j in range(len(ratios)):
        ratios[j] += not candidates[j]
    return find_argmin_below(ratios, 1.0, 1e-9)


@implements(interface.flag_improving_parents, GaussianFamily)
@subroutine
def _flag_improving_parents(family: GaussianFamily, flags: Ints) -> None:
    _fill_ratios(family)
    ratios = family.partial_moments[_RATIO]
    for j in range(len(ratios)):
        flags[j] = ratios[j] < 1
