"""Rank transforms. Tied values get their mean score, and missing values stay NaN."""

import math
from functools import cache, lru_cache

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import kernel

_TIE_TOLERANCE = 1e-12  # Values that differ only by rounding are ties; otherwise a change of units could reorder them.


def compute_normal_scores(values: Floats) -> Floats:
    """Return the rank-based inverse normal transform of `values`."""
    return _compute_rank_scores(values, compute_normal_quantiles(int(np.count_nonzero(values == values))))


def compute_uniform_scores(values: Floats) -> Floats:
    """Return the ranks of `values`, scaled to the open interval (0, 1)."""
    observed_count = np.count_nonzero(values == values)
    return _compute_rank_scores(values, (np.arange(observed_count) + 0.5) / observed_count)


@lru_cache(maxsize=4)
def compute_normal_quantiles(count: int) -> Floats:
    """Return the standard normal quantiles at `(arange(count) + 0.5) / count`, to six decimals.

    Importing `scipy.special.ndtri` would add a tenth to the run time of a short command.
    """
    upper_half = np.interp(np.sqrt(-np.log((np.arange(count // 2) + 0.5) / count)), *_tabulate_normal_tail())
    return np.concatenate([-upper_half, np.zeros(count % 2), upper_half[::-1]])


@cache
def _tabulate_normal_tail() -> tuple[Floats, Floats]:
    """Return `sqrt(-log P(Z > z))`, which is nearly linear in z and so interpolates well, and the grid of z."""
    grid = np.linspace(0, 7, 2000)
    return np.sqrt([-math.log(math.erfc(z / math.sqrt(2)) / 2) for z in grid.tolist()]), grid


def _compute_rank_scores(values: Floats, quantiles: Floats) -> Floats:
    scores = np.full(len(values), np.nan)
    missing_last = np.fmin(values, np.inf)  # A single NaN disables the SIMD path of `argsort`.
    _assign_scores(missing_last, missing_last.argsort(), quantiles, scores)
    return scores


@kernel
def _assign_scores(values: Floats, order: Ints, quantiles: Floats, scores: Floats) -> None:
    start = 0
    while start < len(quantiles):
        end, total = start + 1, quantiles[start]
        while end < len(quantiles) and values[order[end]] - values[order[start]] < _TIE_TOLERANCE:
            total += quantiles[end]
            end += 1
        for rank in range(start, end):
            scores[order[rank]] = total / (end - start)
        start = end
