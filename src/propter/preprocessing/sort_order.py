"""Detection of a row order that the columns determine: a sort, a parameter sweep, or stacked labelled experiments."""

from itertools import combinations

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.stats.bases import build_rank_basis
from propter.stats.correlation import compute_canonical_correlation
from propter.stats.ranks import compute_normal_quantiles

_MIN_TIES = 10
_MAX_RESTART_FRACTION = 0.03
_SAMPLE_ROWS = 2000
_MAX_ARGUMENTS = 4
_MIN_R_SQUARED = 0.9


def find_sort_keys(values: Floats, is_same_group: Bools) -> list[int]:
    """Return the columns that determine the row order. `is_same_group` says whether each row's group is the next's.

    Each key is sorted within the ties of the keys before it, or is periodic.
    """
    keys = [j for j, column in enumerate(values) if _is_periodic(column)]
    is_tied, remaining = is_same_group.copy(), list(range(len(values)))
    while np.count_nonzero(is_tied) >= _MIN_TIES:
        candidates = [j for j in remaining if _is_sorted_within_ties(values[j], is_tied)]
        if not candidates:
            break
        # The coarsest key comes first, since it leaves the most ties in which to detect further keys.
        key = min(candidates, key=lambda j: np.count_nonzero(np.abs(np.diff(values[j]))[is_tied] > 0))
        keys += [j for j in _find_binned_keys(values, key, is_tied) if j not in keys]
        is_tied &= ~(np.abs(np.diff(values[key])) > 0)
        remaining.remove(key)
        keys += [key] * (key not in keys)
    return keys


def is_sorted_by_function(series: Floats, priorities: Floats) -> bool:
    """Return whether the columns jointly predict the row index, as they do if sorted by their sum or their ratio.

    A latent trend is also predictable, but from each column separately. Batches predict only a row's batch. The columns
    with the highest `priorities` are tried as the arguments of a nonlinear function.
    """
    sample = series[:, :: -(-series.shape[1] // _SAMPLE_ROWS)]
    row_count, order = sample.shape[1], np.argsort(-priorities, kind="stable")
    arguments = sample[order[:_MAX_ARGUMENTS]]
    interactions = [term for a, b in combinations(arguments, 2) for term in (a * b, np.abs(a - b))]
    bases = [build_rank_basis(argument, 4) for argument in arguments]
    features = np.vstack([sample[order], *bases, *interactions])[: row_count // 5]
    index_basis = build_rank_basis(compute_normal_quantiles(row_count))
    correlation, predicted, actual = compute_canonical_correlation(features, index_basis)
    marginal_correlations = np.array([compute_canonical_correlation(basis, index_basis)[0] for basis in bases])
    r_squared = correlation**2
    if r_squared < _MIN_R_SQUARED or _compute_odds(r_squared) < 2 * _compute_odds(marginal_correlations**2).sum():
        return False
    # Within a batch the columns predict nothing more, so they would not track the row index over short spans.
    span = max(row_count // 40, 1)
    predicted_steps, actual_steps = predicted[span:] - predicted[:-span], actual[span:] - actual[:-span]
    return bool(np.median(predicted_steps * np.sign(actual_steps)) > 0.5 * np.median(np.abs(actual_steps)))


def _is_sorted_within_ties(values: Floats, is_tied: Bools) -> bool:
    """Return whether `values` are monotone apart from a few restarts, or form long runs of which no value recurs."""
    steps = np.diff(values)
    if np.isnan(steps[is_tied]).mean() > 0.5:
        return False
    increase_count, decrease_count = np.count_nonzero(steps[is_tied] > 0), np.count_nonzero(steps[is_tied] < 0)
    if min(increase_count, decrease_count) <= _MAX_RESTART_FRACTION * max(increase_count, decrease_count):
        return True
    changes = np.flatnonzero(np.abs(steps) > 0)
    return len(changes) < len(values) / 4 and len(np.unique(values[changes + 1])) == len(changes)


def _find_binned_keys(values: Floats, key: int, is_tied: Bools) -> list[int]:
    """Return the columns whose bins, such as decades of age, separate the monotone runs of column `key`."""
    steps = np.diff(values[key]) * is_tied
    restarts = min(np.flatnonzero(steps > 0), np.flatnonzero(steps < 0), key=len) + 1
    if not len(restarts):
        return []
    low, high = (extreme.reduceat(values, np.append(0, restarts), axis=1) for extreme in (np.fmin, np.fmax))
    return np.flatnonzero((low[:, 1:] > high[:, :-1]).all(axis=1) | (high[:, 1:] < low[:, :-1]).all(axis=1)).tolist()


def _is_periodic(values: Floats) -> bool:
    starts = np.flatnonzero(values[1 : len(values) // 2 + 1] == values[0]) + 1
    periods = starts[values[starts - 1] != values[0]][:8]
    return any(np.array_equal(values[period:], values[:-period]) for period in periods)


def _compute_odds(fraction: Floats | float) -> Floats:
    return np.asarray(fraction) / np.maximum(1 - fraction, 1e-9)
