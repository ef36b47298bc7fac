"""Tests from second moments: Fisher's z on single features, and Wilks' lambda on blocks of features."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import implements, subroutine
from propter.independence.interface import compute_p_value, is_independent, set_condition
from propter.stats.cholesky import VARIANCE_FLOOR, compute_log_determinant, extend_factor
from propter.stats.moments import Moments, append_block, get_pair_value
from propter.stats.quantiles import compute_critical_z
from propter.stats.special import compute_chi_square_tail

_MAX_MEMBERS = 512
_RESERVED_MEMBERS = 192  # Capacity for three blocks of features: one more conditioning variable, x and y.
_X, _GIVEN_COUNT = range(2)  # Indices into `head`: the variable x, and the number of conditioning features.


class FisherZ(NamedTuple):
    covariance: Floats
    effective_sample_sizes: Floats
    critical_z_squared: float  # A larger squared statistic is significant, so its p-value is not computed.
    head: Ints
    members: Ints
    factor: Floats


class WilksLambda(NamedTuple):
    moments: Moments
    response_counts: Ints  # For each variable, the number of its leading features that are tested when it is x.
    head: Ints
    x_log_determinant: Floats  # One element: of the covariance of those features, given the conditioning set.
    members: Ints
    factor: Floats


def build_correlation_test_factory(
    moments: Moments, alpha: float, response_counts: Ints | None = None
) -> Callable[[], FisherZ | WilksLambda]:
    """Return a factory of Fisher's z tests if each variable has one feature, and otherwise of Wilks' lambda tests."""
    feature_count, variable_count = int(moments.offsets[-1]), len(moments.regime)
    capacity = min(feature_count, _MAX_MEMBERS)
    critical_z_squared = compute_critical_z(alpha) ** 2 if alpha > 0 else np.inf

    def create_test() -> FisherZ | WilksLambda:
        head, members, factor = np.zeros(2, np.int64), np.zeros(capacity, np.int64), np.zeros((capacity, capacity))
        if feature_count > variable_count:
            counts = moments.block_sizes if response_counts is None else response_counts
            return WilksLambda(moments, counts, head, np.zeros(1), members, factor)
        return FisherZ(moments.covariance[0], moments.effective_sample_sizes, critical_z_squared, head, members, factor)

    return create_test


@implements(set_condition, FisherZ)
@subroutine
def _set_fisher_condition(test: FisherZ, x: int, given: Ints) -> None:
    given_count = min(len(given), len(test.members) - 2)
    test.head[_X], test.head[_GIVEN_COUNT] = x, given_count
    for row in range(given_count + 1):
        test.members[row] = given[row] if row < given_count else x
        extend_factor(test.covariance, test.members, row, test.factor)


@implements(compute_p_value, FisherZ)
@subroutine
def _compute_fisher_p_value(test: FisherZ, y: int) -> float:
    r_squared, degrees_of_freedom = _compute_partial_r_squared(test, y)
    if r_squared * degrees_of_freedom > test.critical_z_squared:
        return 0.0
    return math.erfc(math.atanh(math.sqrt(r_squared)) * math.sqrt(degrees_of_freedom / 2))


@implements(is_independent, FisherZ)
@subroutine
def _is_uncorrelated(test: FisherZ, y: int, alpha: float) -> bool:
    r_squared, degrees_of_freedom = _compute_partial_r_squared(test, y)
    # The square of Fisher's z is at most r² / (1 - r²), which decides nearly every pair of a wide table.
    is_below_bound = alpha > 0 and r_squared * degrees_of_freedom < test.critical_z_squared * (1 - r_squared)
    return is_below_bound or compute_p_value(test, y) > alpha


@subroutine
def _compute_partial_r_squared(test: FisherZ, y: int) -> tuple[float, float]:
    """Return the squared partial correlation of x and `y`, and its degrees of freedom."""
    x, given_count, factor = test.head[_X], test.head[_GIVEN_COUNT], test.factor
    loadings, variance, loading = factor[given_count + 1], test.covariance[y, y], 0.0
    for row in range(given_count + 1):
        variance -= loading * loading
        loading = test.covariance[test.members[row], y]
        for k in range(row):
            loading -= factor[row, k] * loadings[k]
        loading /= factor[row, row]
        loadings[row] = loading
    r_squared = min(loading * loading / max(variance, VARIANCE_FLOOR), 1 - 1e-15)
    return r_squared, max(get_pair_value(test.effective_sample_sizes, x, y) - given_count - 3, 0.0)


@implements(set_condition, WilksLambda)
@subroutine
def _set_wilks_condition(test: WilksLambda, x: int, given: Ints) -> None:
    offsets, covariance, given_count = test.moments.offsets, test.moments.covariance[0], 0
    for variable in given:
        if len(test.members) == offsets[-1] or given_count < len(test.members) - _RESERVED_MEMBERS:
            given_count = append_block(offsets, variable, test.members, given_count)
    compute_log_determinant(covariance, test.members, 0, given_count, test.factor)
    test.head[_X], test.head[_GIVEN_COUNT] = x, given_count
    append_block(offsets, x, test.members, given_count)
    x_end = given_count + test.response_counts[x]
    test.x_log_determinant[0] = compute_log_determinant(covariance, test.members, given_count, x_end, test.factor)


@implements(compute_p_value, WilksLambda)
@subroutine
def _compute_wilks_p_value(test: WilksLambda, y: int) -> float:
    offsets, covariance = test.moments.offsets, test.moments.covariance[0]
    x, given_count = test.head[_X], test.head[_GIVEN_COUNT]
    y_end = append_block(offsets, y, test.members, given_count)
    append_block(offsets, x, test.members, y_end)
    x_end = y_end + test.response_counts[x]
    compute_log_determinant(covariance, test.members, given_count, y_end, test.factor)
    minus_log_lambda = test.x_log_determinant[0] - compute_log_determinant(
        covariance, test.members, y_end, x_end, test.factor
    )
    sample_size = get_pair_value(test.moments.effective_sample_sizes, x, y)
    bartlett_factor = max(sample_size - 1 - given_count - (x_end - given_count + 1) / 2, 0.0)
    return compute_chi_square_tail(bartlett_factor * minus_log_lambda, float((y_end - given_count) * (x_end - y_end)))
