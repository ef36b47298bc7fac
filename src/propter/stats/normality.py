"""The Jarque-Bera statistic of normality, corrected for small samples and for autocorrelation."""

import numpy as np

from propter.core.arrays import Floats


def compute_jarque_bera(samples: Floats, autocorrelation: Floats | None = None) -> Floats:
    """Return the statistic of each row of `samples`, which is asymptotically chi-square with 2 degrees of freedom.

    `autocorrelation` has a row for each variable and a column for each lag from 1.
    """
    sample_size = samples.shape[1]
    centred = samples - samples.mean(axis=1, keepdims=True)
    squares = centred * centred
    variance = squares.mean(axis=1) + 1e-30
    skewness, kurtosis = (squares * centred).mean(axis=1) / variance**1.5, (squares**2).mean(axis=1) / variance**2
    # Each moment is first transformed to near normality, as small samples need.
    excess_kurtosis = np.where(kurtosis > 3, 3 - 9 / (kurtosis + 1e-9), 3 * np.log(kurtosis / 3 + 1e-9))
    statistics = sample_size * np.arcsinh(skewness) ** 2 / (6 * _compute_variance_inflation(autocorrelation, 3))
    statistics += sample_size * excess_kurtosis**2 / (24 * _compute_variance_inflation(autocorrelation, 4))
    return statistics


def _compute_variance_inflation(autocorrelation: Floats | None, order: int) -> float:
    """Return the median factor by which `autocorrelation` inflates a sample moment's variance (Lomnicki 1961)."""
    if autocorrelation is None:
        return 1.0
    return max(1 + 2 * float(np.median((autocorrelation**order).sum(axis=1))), 1)
