"""Decisions on whether a view's noise terms are Gaussian, in which case their distribution identifies no direction."""

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.preprocessing.view import SearchView
from propter.stats.normality import compute_jarque_bera

_ALPHA = 0.005


def flag_gaussian(samples: Floats, table: SearchView, from_ica: bool = False) -> Bools:
    """Return whether each row of `samples` passes the Jarque-Bera test, given the autocorrelation of `table`.

    Set `from_ica` for ICA's sources, whose statistics are inflated because ICA maximises non-Gaussianity.
    """
    statistics = compute_jarque_bera(samples, table.autocorrelation)
    if not from_ica:
        return statistics <= 2 * np.log(len(samples) / _ALPHA) + 4
    # Among k Gaussian sources, ICA reaches statistics proportional to k. These bound their maximum and their mean.
    ascending, k = np.sort(statistics), np.arange(1, len(samples) + 1)
    is_within_bounds = (ascending <= 2 + 5 * k) & (np.cumsum(ascending) / k <= 6 + 1.2 * k)
    return statistics <= ascending[is_within_bounds].max(initial=-1)


def is_mostly_gaussian(is_gaussian: Bools) -> bool:
    """Return whether so many sources are Gaussian that separating the rest is not worthwhile."""
    return bool(is_gaussian.sum() > max(len(is_gaussian) // 2, 1))
