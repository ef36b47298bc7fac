"""Standardisation and summary statistics of columns, in one compiled pass. NaN is a missing value."""

import math
from typing import Any, NamedTuple

import numpy as np

from propter.core.arrays import Floats
from propter.core.compiled import kernel, subroutine

MAX_LEVELS = 64
_NO_LEVELS = np.empty(0)


class ColumnProfile(NamedTuple):
    """Summary statistics of one column. Except for `center` and `scale`, they describe the standardised values."""

    observed_count: float
    center: float
    scale: float  # 0 for a constant column.
    skewness: float
    excess_kurtosis: float
    max_abs: float
    lag_one_autocorrelation: float
    signature: float  # A hash of the distribution: invariant to row order and units, and uninformative about causes.
    distinct_count: float  # Saturates at MAX_LEVELS + 1.
    minimum: float = 0
    maximum: float = 0
    endpoint_count: float = 0  # The frequency of the minimum or of the maximum, whichever is greater.


def standardise_columns(values: Floats, out: Floats | None = None) -> tuple[list[ColumnProfile], list[Floats]]:
    """Standardise each variable (row of `values`), in place or into `out`.

    Return each variable's profile, and its sorted levels, which are empty if it has more than `MAX_LEVELS`.
    """
    statistics = np.zeros((len(values), len(ColumnProfile._fields)))
    levels = np.empty((len(values), MAX_LEVELS))
    _standardise_and_profile(values, values if out is None else out, statistics, levels)
    profiles = [ColumnProfile(*row) for row in statistics.tolist()]
    level_counts = [int(profile.distinct_count) * (profile.distinct_count <= MAX_LEVELS) for profile in profiles]
    return profiles, [np.sort(levels[j, :count]) if count else _NO_LEVELS for j, count in enumerate(level_counts)]


def compute_continuous_hash(values: Any) -> Any:
    """Apply a high-frequency triangle wave. Its mean differs between columns, but is stable under rounding error."""
    phase = values * 37.31 + 0.29
    return np.abs(phase - np.floor(phase) - 0.5)


_compute_continuous_hash = subroutine(compute_continuous_hash)


@kernel
def _standardise_and_profile(values: Floats, out: Floats, statistics: Floats, levels: Floats) -> None:
    """Fill `out`, `levels` and `statistics`, whose columns are the fields of `ColumnProfile`."""
    for j in range(len(values)):
        column = out[j]
        for i in range(len(column)):  # Copying here leaves the column in the CPU cache.
            column[i] = values[j, i]
        observed_count, center, scale = _compute_location_and_scale(column)
        statistics[j, 0], statistics[j, 1], statistics[j, 2] = observed_count, center, scale
        if not 0 < scale < np.inf:
            continue
        cube_sum = fourth_power_sum = hash_sum = lagged_product_sum = 0.0
        for i in range(len(column)):
            column[i] = (column[i] - center) / scale
            z = replace_nan_with_zero(column[i])
            cube_sum += z * z * z
            fourth_power_sum += z * z * z * z
            hash_sum += _compute_continuous_hash(z)
        minimum, maximum, endpoint_count = _find_endpoints(column)
        max_abs = max(maximum, -minimum)
        for i in range(len(column) - 1):
            lagged_product_sum += replace_nan_with_zero(column[i] * column[i + 1])
        shape_statistics = (
            cube_sum / observed_count,
            fourth_power_sum / observed_count - 3,
            max_abs,
            lagged_product_sum / observed_count,
            hash_sum / len(column),
        )
        for k in range(len(shape_statistics)):
            statistics[j, 3 + k] = shape_statistics[k]
        statistics[j, 8], statistics[j, 11] = _find_levels(column, levels[j]), endpoint_count
        statistics[j, 9], statistics[j, 10] = minimum, maximum


@subroutine
def _find_endpoints(column: Floats) -> tuple[float, float, float]:
    """Return the minimum, the maximum and the greater of their frequencies.

    The values must be centred, so that both searches can start at zero. New extremes are rare, so the branches are
    well predicted.
    """
    minimum = maximum = minimum_count = maximum_count = 0.0
    for value in column:
        if value <= minimum:
            minimum, minimum_count = value, 1 + minimum_count * (value == minimum)
        elif value >= maximum:
            maximum, maximum_count = value, 1 + maximum_count * (value == maximum)
    return minimum, maximum, max(minimum_count, maximum_count)


@subroutine
def replace_nan_with_zero(value: float) -> float:
    return value if value == value else 0.0


@subroutine
def sum_observed_values(values: Floats) -> tuple[float, float]:
    """Return the count and the sum of the values that are not NaN."""
    count = total = 0.0
    for i in range(len(values)):
        count += values[i] == values[i]
        total += replace_nan_with_zero(values[i])
    return count, total


@subroutine
def _compute_location_and_scale(column: Floats) -> tuple[float, float, float]:
    """Return the observed count, the mean and the standard deviation, by the corrected two-pass algorithm."""
    observed_count, total = sum_observed_values(column)
    center = total / observed_count
    deviation_sum = sum_of_squares = 0.0
    for i in range(len(column)):
        deviation = replace_nan_with_zero(column[i] - center)
        deviation_sum += deviation
        sum_of_squares += deviation * deviation
    scale = math.sqrt(max(sum_of_squares / observed_count - (deviation_sum / observed_count) ** 2, 0.0))
    return observed_count, center + deviation_sum / observed_count, scale if scale > 1e-15 * abs(center) else 0.0


@subroutine
def _find_levels(column: Floats, levels: Floats) -> int:
    """Write the distinct values to `levels` and return their count, stopping at `MAX_LEVELS + 1`."""
    level_count = 0
    for value in column:
        match_count = 0
        for k in range(level_count):
            match_count += levels[k] == value
        if match_count == 0 and value == value:
            if level_count == MAX_LEVELS:
                return level_count + 1
            levels[level_count] = value
            level_count += 1
    return level_count
