"""Winsorising and masking of outliers, which can create a correlation or obscure its cause. Only the view changes."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.core.diagnostics import Diagnostic
from propter.preprocessing.tail_association import TailAssociationTest
from propter.preprocessing.view import SearchView
from propter.stats.least_squares import fit_least_squares
from propter.stats.profile import ColumnProfile, standardise_columns

_MIN_ROWS = 20
_MAX_OUTLIER_FRACTION = 0.05
_INNER_QUANTILE, _OUTER_QUANTILE = 0.7, 0.97  # The tail probability falls tenfold between them.
_MIN_LARGE_SHIFT = 4  # In standard deviations.
_TARGET_SHIFT = 0.35  # As a fraction of the distance from a column's median to its fence.


class _Tail(NamedTuple):
    """The `rows` of a column beyond `fence`, where even an exponential tail would have no observations."""

    column: int
    rows: Ints
    fence: float
    margin: float  # From the outer quantile to the fence; negative for a lower tail.
    median: float


def limit_outliers(view: SearchView, is_time_series: bool, diagnostics: list[Diagnostic]) -> SearchView:
    """Winsorise the outliers that are associated with another column, and mask the others as missing values.

    In a time series all are winsorised, since the association may be with an earlier row. `view.values` is modified in
    place, since a copy would raise a long table's peak memory.
    """
    gaussian_bound = np.sqrt(2 * np.log(view.row_count)) + 1
    tails = [
        tail
        for j, column in enumerate(view.columns)
        if column.profile.distinct_count > 2
        and not column.labels
        and (column.profile.max_abs > gaussian_bound or abs(column.profile.skewness) > 1)
        and _is_outlier_possible(view.values[j], column.profile)
        for tail in _find_tails(j, view.values[j])
    ]
    if not tails:
        return view
    test = TailAssociationTest(view.columns, _mask_corrupt_rows(view, tails))
    tails.sort(key=lambda tail: -abs(view.values[tail.column, tail.rows].mean() / tail.margin))
    contrasts = [test.compute_contrast(tail.column, tail.rows) for tail in tails]  # Before any value is changed.
    values, masked_tails, changed_indices = view.values, [], {tail.column for tail in tails}
    for tail, contrast in zip(tails, contrasts, strict=True):
        if contrast:
            if view.columns[tail.column].is_discrete:  # Its levels are set by the study design.
                continue
            changed_indices |= _shrink_location_shift(view, tail)
        elif not is_time_series:
            values[tail.column, tail.rows] = np.nan
            masked_tails.append(tail)
            continue
        clip = np.minimum if tail.margin > 0 else np.maximum
        values[tail.column, tail.rows] = clip(values[tail.column, tail.rows], tail.fence)
    if masked_tails:
        names = sorted({view.names[tail.column] for tail in masked_tails})
        outlier_count = sum(len(tail.rows) for tail in masked_tails)
        diagnostics.append(Diagnostic.create("outliers_masked", names, outlier_count=outlier_count))
    return _restandardise_columns(view, changed_indices)


def _shrink_location_shift(view: SearchView, tail: _Tail) -> set[int]:
    """If `tail` is a location shift of the bulk, as a rare treatment causes, shrink it. Return the changed columns.

    All large shifts of its rows shrink by one factor, which preserves linear relations, but none below one standard
    deviation, so that it stays detectable.
    """
    values = view.values
    outliers = values[tail.column, tail.rows]
    if (
        len(outliers) < _MIN_ROWS / 4
        or outliers.std() > abs(tail.margin) / 2
        or (outliers.mean() - tail.fence) / tail.margin < 1
    ):
        return set()
    factor = _TARGET_SHIFT * (tail.fence - tail.median) / (outliers.mean() - tail.median)
    indices = np.flatnonzero([not column.is_discrete for column in view.columns])
    bulk = np.delete(values[indices], tail.rows, axis=1)
    centers, scales = np.nanmean(bulk, axis=1), np.nanstd(bulk, axis=1)
    shifts = np.ma.masked_invalid(values[indices][:, tail.rows]).mean(axis=1).filled(centers) - centers
    is_large = np.abs(shifts) > _MIN_LARGE_SHIFT * scales
    corrections = np.where(is_large, shifts - np.sign(shifts) * np.maximum(factor * np.abs(shifts), scales), 0)
    # A small shift shrinks only by the part that a regression on the columns with large shifts predicts.
    bulk = np.nan_to_num(bulk - centers[:, None])
    predicted = fit_least_squares(bulk, bulk[is_large]) @ corrections[is_large]
    corrections = np.where(is_large, corrections, np.clip(predicted, np.minimum(shifts, 0), np.maximum(shifts, 0)))
    is_significant = np.abs(shifts) > 3 * scales / np.sqrt(len(outliers))
    values[np.ix_(indices[is_significant], tail.rows)] -= corrections[is_significant, None]
    return set(indices[is_significant].tolist())


def _is_outlier_possible(values: Floats, profile: ColumnProfile) -> bool:
    extremes = (1, profile.maximum), (-1, -profile.minimum)
    return not all(
        _is_within_fence(values, sign, extreme, profile.observed_count, profile.endpoint_count)
        for sign, extreme in extremes
    )


@kernel
def _is_within_fence(values: Floats, sign: int, extreme: float, observed_count: float, endpoint_count: float) -> bool:
    """Return whether counting, which is far faster than sorting, proves that `_compute_fence` would find no outlier."""
    tolerance = endpoint_count + 2  # For ties at the endpoints, which the quantiles exclude, and for rounding.
    # Bisect for an upper bound on the inner quantile of the standardised values.
    inner = 1.6
    for step in (0.8, 0.4, 0.2, 0.1):
        if _count_exceedances(values, sign, inner - step) < (1 - _INNER_QUANTILE) * observed_count - tolerance:
            inner -= step
    decade_count = _count_decades(observed_count)
    min_outer = (extreme + decade_count * inner) / (1 + decade_count)
    required_count = (1 - _OUTER_QUANTILE) * observed_count + tolerance
    return inner < 1.6 and _count_exceedances(values, sign, min_outer) > required_count


@subroutine
def _count_exceedances(values: Floats, sign: int, threshold: float) -> int:
    count = 0
    for i in range(len(values)):
        count += sign * values[i] > threshold
    return count


def _find_tails(column: int, values: Floats) -> list[_Tail]:
    observed_count, median, *fences = _compute_fences(np.sort(values))
    tails = [
        _Tail(column, np.flatnonzero(values > fence if margin > 0 else values < fence), fence, margin, median)
        for fence, margin in fences
        if margin
    ]
    return [tail for tail in tails if len(tail.rows) <= max(_MAX_OUTLIER_FRACTION * observed_count, 1)]


@kernel
def _compute_fences(sorted_values: Floats) -> tuple[int, float, tuple[float, float], tuple[float, float]]:
    """Return the observed count, the median, and each tail's fence and margin. With no outlier, the margin is 0."""
    count = len(sorted_values)
    while count and sorted_values[count - 1] != sorted_values[count - 1]:
        count -= 1
    # A floor or ceiling effect ties many rows at an endpoint, and they say nothing about the spread.
    start, stop = 0, count
    while start < count and sorted_values[start] == sorted_values[0]:
        start += 1
    while stop > start and sorted_values[stop - 1] == sorted_values[count - 1]:
        stop -= 1
    bulk = sorted_values[start:stop]
    if len(bulk) < max(_MIN_ROWS, count / 2):
        return count, 0.0, (0.0, 0.0), (0.0, 0.0)
    upper_fence = _compute_fence(bulk, 1, sorted_values[count - 1], count)
    return count, bulk[len(bulk) // 2], upper_fence, _compute_fence(bulk, -1, sorted_values[0], count)


@subroutine
def _compute_fence(bulk: Floats, sign: int, extreme: float, observed_count: int) -> tuple[float, float]:
    """Extrapolate an exponential tail through the inner and outer quantiles, and return the fence and the margin."""
    oriented, half_iqr = bulk[::sign], (bulk[3 * len(bulk) // 4] - bulk[len(bulk) // 4]) / 2
    inner = sign * oriented[int(_INNER_QUANTILE * len(bulk))]
    outer = sign * oriented[int(_OUTER_QUANTILE * len(bulk))]
    margin = max(outer - inner, half_iqr) * _count_decades(observed_count)
    return sign * (outer + margin), sign * margin if sign * extreme > outer + margin else 0.0


@subroutine
def _count_decades(observed_count: float) -> float:
    """Return the number of tenfold decreases, from the outer quantile, that leave an expected 0.01 rows in the tail."""
    return math.log10(3 * observed_count)


def _mask_corrupt_rows(view: SearchView, tails: list[_Tail]) -> Floats:
    """Return the values, with NaN in the rows that are outliers in nearly every column.

    Such a row is a recording fault, so its outliers are no evidence for each other.
    """
    outlier_counts = np.bincount(np.concatenate([tail.rows for tail in tails]), minlength=view.row_count)
    is_corrupt = outlier_counts > max(2, 0.75 * sum(not column.is_discrete for column in view.columns))
    if not is_corrupt.any():
        return view.values
    values = view.values.copy()
    values[np.ix_(np.array([not column.is_discrete for column in view.columns]), is_corrupt)] = np.nan
    return values


def _restandardise_columns(view: SearchView, indices: set[int]) -> SearchView:
    columns = list(view.columns)
    for j in indices:
        (new,), (levels,) = standardise_columns(view.values[j : j + 1])
        old = columns[j].profile
        profile = new._replace(center=old.center + old.scale * new.center, scale=old.scale * new.scale)
        columns[j] = replace(columns[j], profile=profile, levels=levels)
    return replace(view, columns=tuple(columns))
