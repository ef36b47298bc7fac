"""Detection of columns that duplicate another, up to a change of units, a smooth monotone transform or a recoding."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import combinations

import numpy as np

from propter.core.arrays import Floats
from propter.data.schema import Kind
from propter.preprocessing.exact_relations import MAX_RESIDUAL_FRACTION, estimate_resolutions, fit_exact_relation
from propter.preprocessing.view import SearchView
from propter.stats.bases import build_legendre_basis
from propter.stats.least_squares import compute_residuals
from propter.stats.missing_data import estimate_covariance
from propter.stats.ranks import compute_uniform_scores
from propter.stats.row_order import subsample_rows

_SAMPLE_ROWS = 128
_MIN_POINTS = 12  # The number of distinct values that can confirm a transform.
_POLYNOMIAL_DEGREE = 8


def find_duplicate_columns(view: SearchView, required: Collection[str], mentioned: Collection[str]) -> dict[int, int]:
    """Return the index of each duplicate, mapped to that of its original.

    The original is a `required` column, or else the one with most observed values, or else a `mentioned` one. Next is
    the one with most distinct values; then that with fewest digits, since a square or a logarithm has more than its
    source; then the shortest name, and the first alphabetically, so that the column order does not matter.
    """

    def compute_priority(j: int) -> tuple[float | str, ...]:
        name, profile = view.names[j], view.columns[j].profile
        grid_size = (profile.maximum - profile.minimum) / max(np.nanmedian(estimate_resolutions(view, [j])), 1e-12)
        return (
            name not in required,
            -profile.observed_count,
            name not in mentioned,
            -len(np.unique(view.values[j])),
            _is_rank_column(view, j),
            0 if view.columns[j].is_discrete else np.log10(grid_size).round(),
            len(name),
            name,
        )

    originals: dict[int, int] = {}
    for pair in _iterate_duplicate_pairs(view):
        original, *duplicates = sorted({_find_root(originals, j) for j in pair}, key=compute_priority)
        originals |= {j: original for j in duplicates if view.names[j] not in required}
    return {j: _find_root(originals, j) for j in originals}


def fit_affine_relation(view: SearchView, duplicate: int, original: int) -> tuple[Floats, float] | None:
    """Return the slope and intercept of column `duplicate` on column `original`, or None if the fit is not exact."""
    if Kind.CATEGORY in (view.columns[duplicate].kind, view.columns[original].kind):
        return None
    pair = [duplicate, original]
    return fit_exact_relation(view.values[pair], estimate_resolutions(view, pair))


def _find_root(originals: dict[int, int], j: int) -> int:
    while j in originals:
        j = originals[j]
    return j


def _iterate_duplicate_pairs(view: SearchView) -> Iterator[tuple[int, int]]:
    values = view.values
    correlation = estimate_covariance(np.nan_to_num(values)) if view.has_missing else view.covariance
    if view.has_missing:
        correlation = correlation * view.row_count / view.effective_row_counts
    pairs = np.argwhere(np.abs(correlation) > (0.9 if view.has_missing else 1 - MAX_RESIDUAL_FRACTION))
    yield from ((a, b) for a, b in pairs[pairs[:, 0] < pairs[:, 1]].tolist() if fit_affine_relation(view, a, b))
    # Recodings change in the same rows, and monotone transforms in the same directions, which a small sample reveals.
    complete = values[:, ~np.isnan(values).any(axis=0)] if view.has_missing else values
    signs = np.sign(np.diff(subsample_rows(complete, _SAMPLE_ROWS))).astype(np.int8)
    if signs.shape[1] < _MIN_POINTS:
        return
    buckets = defaultdict(list)
    for j, (column, pattern) in enumerate(zip(view.columns, signs, strict=True)):
        if column.is_discrete or column.kind == Kind.COUNT:
            buckets[True, np.abs(pattern).tobytes()].append(j)
        if not column.is_discrete:
            buckets[False, min(pattern.tobytes(), (-pattern).tobytes())].append(j)
    for (has_levels, _), bucket in buckets.items():
        for a, b in combinations(bucket[:50], 2):
            # Among several comonotone columns, a rank column would link all of them.
            if _is_recoding(values[[a, b]]) if has_levels else _is_monotone_transform(view, [a, b], len(bucket) == 2):
                yield a, b


def _is_recoding(pair: Floats) -> bool:
    """Return whether the levels of two variables map one to one."""
    x, y = pair[:, ~np.isnan(pair).any(axis=0)]
    return len(x) >= 20 and len(np.unique(x)) == len(np.unique(y)) == len(np.unique(x + 1j * y))


def _is_rank_column(view: SearchView, j: int) -> bool:
    """Return whether column `j` holds its own ranks or percentiles, which start within one step of zero."""
    values = view.columns[j].unstandardise(view.values[j])
    fractions = compute_uniform_scores(values)
    slope = np.nanmean(values) / np.nanmean(fractions)
    return bool(np.nanmax(np.abs(values - slope * fractions)) <= slope / view.columns[j].profile.observed_count)


def _is_monotone_transform(view: SearchView, pair: list[int], allows_ranks: bool) -> bool:
    is_complete = ~np.isnan(view.values[pair]).any(axis=0)
    (x, y), resolutions = view.values[pair][:, is_complete], estimate_resolutions(view, pair)[:, is_complete]
    order = np.lexsort((y, x))
    rows = order[np.append(True, np.diff(x[order]) > 0)]
    steps = np.diff(y[order])[np.diff(x[order]) > 0]
    if len(rows) < _MIN_POINTS or steps.min() < 0 < steps.max():
        return False
    if allows_ranks and any(_is_rank_column(view, j) for j in pair):
        return True
    # Two cumulative sums are also comonotone, but neither is a smooth function of the other. A polynomial fits a
    # transform or its inverse closely in the interquartile range, which is away from any singularity.
    margin = min(len(rows) // 4, (len(rows) - _MIN_POINTS) // 2)
    rows = rows[margin : len(rows) - margin][:: max(len(rows) // _SAMPLE_ROWS, 1)]
    return _is_smooth(x[rows], y[rows], resolutions[:, rows]) or _is_smooth(y[rows], x[rows], resolutions[::-1, rows])


def _is_smooth(x: Floats, y: Floats, resolutions: Floats) -> bool:
    """Return whether a polynomial in `x` gives `y`, up to rounding error and to a small fraction of its mean step."""
    residuals = compute_residuals(y, build_legendre_basis(x, _POLYNOMIAL_DEGREE)[1:])
    mean_step = np.ptp(y) / len(y)
    rounding_errors = resolutions[1] + resolutions[0] * np.ptp(y) / (np.ptp(x) or 1)
    return bool(np.abs(residuals).max() < np.clip(rounding_errors.max(), 1e-4 * mean_step, 1e-2 * mean_step))
