"""Detection of columns that are another column cut into bins, such as `low_weight` or an age group."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy.special import fdtrc

from propter.core.arrays import Bools, Floats, Ints
from propter.data.schema import Kind
from propter.preprocessing.significance import ALPHA
from propter.preprocessing.view import SearchView
from propter.stats.bases import build_indicator_basis, build_legendre_basis
from propter.stats.least_squares import compute_residuals
from propter.stats.row_order import subsample_rows

_SAMPLE_ROWS = 256
_TOLERATED_FRACTION = 0.1
_POLYNOMIAL_DEGREE = 4


class Binning(NamedTuple):
    """In original units, `column` is `levels[k]` where `source` is in the k-th bin of `cut_points`."""

    column: int
    source: int
    cut_points: Floats
    levels: Floats


def find_binnings(view: SearchView, required: Collection[str]) -> list[Binning]:
    """Return the discrete columns that are step functions of one other column.

    Unless it or its source is `required`, a column is left out if other columns jump at its cut points, as in a
    regression discontinuity, or if its source is discrete, since that may be the number of a plot or a ward.
    """
    if not required and all(column.is_discrete for column in view.columns):
        return []
    binnings = list(_iterate_binnings(view))
    binned_columns = {binning.column for binning in binnings}
    return [
        binning
        for binning in binnings
        if view.names[binning.column] in required
        or view.names[binning.source] in required
        or not (view.columns[binning.source].is_discrete or _has_discontinuity(view, binning, binned_columns))
    ]


def _iterate_binnings(view: SearchView) -> Iterator[Binning]:
    discrete_indices = [j for j, column in enumerate(view.columns) if column.is_discrete]
    distinct_counts = np.array([c.profile.distinct_count * (c.kind != Kind.CATEGORY) for c in view.columns])
    sources = np.argsort(-distinct_counts, kind="stable")[: np.count_nonzero(distinct_counts > 2)]
    if not discrete_indices or not len(sources):
        return
    sample = subsample_rows(view.values, _SAMPLE_ROWS)
    for j in discrete_indices:
        column = view.columns[j]
        low, high = _compute_level_ranges(sample[sources], column.encode_levels(sample[j]))
        is_candidate = _is_disjoint(low, high) & (distinct_counts[sources] > len(column.levels))
        for source in sources[is_candidate].tolist():
            if binning := _verify_binning(view, j, source, len(discrete_indices) * len(sources)):
                yield binning
                break


def _compute_level_ranges(values: Floats, codes: Ints) -> tuple[Floats, Floats]:
    """Return the minimum and the maximum of each variable within each level of `codes`. A code of -1 is missing."""
    order = np.argsort(codes)[np.count_nonzero(codes < 0) :]
    starts = np.unique(codes[order], return_index=True)[1]
    return np.fmin.reduceat(values[:, order], starts, axis=1), np.fmax.reduceat(values[:, order], starts, axis=1)


def _is_disjoint(low: Floats, high: Floats) -> Bools:
    """Return whether each variable's ranges at most touch, as they do if it was rounded after it was cut."""
    return ~(np.sort(high)[:, :-1] > np.sort(low)[:, 1:]).any(axis=1)


def _verify_binning(view: SearchView, j: int, source: int, test_count: int) -> Binning | None:
    column = view.columns[j]
    is_complete = ~np.isnan(view.values[[j, source]]).any(axis=0)
    codes, values = column.encode_levels(view.values[j, is_complete]), view.values[source, is_complete]
    counts = np.bincount(codes, minlength=len(column.levels))
    # The probability that levels which are independent of the source fall into disjoint ranges.
    log_p_value = sum(math.lgamma(count + 1) for count in (*counts, len(counts))) - math.lgamma(len(codes) + 1)
    if not counts.all() or log_p_value > math.log(ALPHA / test_count):
        return None
    low, high = _compute_level_ranges(values[None], codes)
    if not _is_disjoint(low, high)[0]:
        return None
    order = np.lexsort((high[0], low[0]))
    low, high = low[0, order], high[0, order]
    # Rounding puts few rows on both sides of a cut. A value that many rows of two levels share decides nothing.
    is_ambiguous = np.isin(values, high[:-1][high[:-1] == low[1:]])
    if any(is_ambiguous[codes == code].mean() > _TOLERATED_FRACTION for code in order) or _is_balanced_index(values):
        return None
    # A cause with a large effect also separates its levels, but leaves a gap. A cut leaves an ordinary spacing, whose
    # distribution is exponential.
    spacings = [np.diff(np.unique(values[codes == code])) for code in order]
    max_gap = max((np.median(steps) for steps in spacings if len(steps)), default=0) * math.log2(len(order) / ALPHA)
    if (low[1:] - high[:-1] > max_gap).any():
        return None
    cut_points = view.columns[source].unstandardise((high[:-1] + low[1:]) / 2)
    return Binning(j, source, cut_points, column.unstandardise(column.levels[order]).round(9))


def _is_balanced_index(values: Floats) -> bool:
    """Return whether `values` are evenly spaced and equally frequent, as subject numbers or the years of a panel are.

    A range of such an index is an arm or a period of the design, and was not computed from it.
    """
    levels, counts = np.unique(values, return_counts=True)
    steps = np.diff(levels)
    return all(np.isclose(series, np.median(series)).mean() >= 1 - _TOLERATED_FRACTION for series in (steps, counts))


def _has_discontinuity(view: SearchView, binning: Binning, binned_columns: Collection[int]) -> bool:
    """Return whether, by an F test, the bins predict another column beyond a smooth function of their source."""
    column = view.columns[binning.column]
    is_complete = ~np.isnan(view.values[[binning.column, binning.source]]).any(axis=0)
    values = np.nan_to_num(view.values[:, is_complete])
    responses = np.delete(values, [binning.source, *binned_columns], axis=0)
    smooth_basis = build_legendre_basis(values[binning.source], _POLYNOMIAL_DEGREE)[1:]
    indicators = build_indicator_basis(column.encode_levels(values[binning.column]), np.arange(1, len(column.levels)))
    smooth_rss, full_rss = (
        np.square(compute_residuals(responses, features)).sum(axis=1) + 1e-9
        for features in (smooth_basis, np.vstack([smooth_basis, indicators]))
    )
    degrees = max(values.shape[1] - len(smooth_basis) - len(column.levels), 1)
    statistics = (smooth_rss / full_rss - 1) * degrees / len(indicators)
    return bool((fdtrc(len(indicators), degrees, statistics) * len(responses) < ALPHA).any())
