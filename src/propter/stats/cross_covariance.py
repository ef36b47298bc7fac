"""A test that two sets of features are uncorrelated, which assumes no distribution for them."""

import numpy as np

from propter.core.arrays import Floats
from propter.stats.special import compute_chi_square_tail


def compute_cross_covariance_p_value(first: Floats, second: Floats, sample_size: float) -> float:
    """Return the p-value for zero cross-covariance of two sets of centred features, at an effective `sample_size`.

    The statistic is a weighted sum of chi-squares, matched on three cumulants (Hall, Buckley and Eagleson).
    """
    products = (first.astype(np.float32)[:, None] * second.astype(np.float32)[None]).reshape(-1, first.shape[1])
    mean = (first @ second.T).ravel() / first.shape[1]
    covariance = (products @ products.T).astype(np.float64) / products.shape[1] - np.outer(mean, mean)
    squared = covariance @ covariance
    k1, k2, k3 = np.trace(covariance), 2 * np.trace(squared), 8 * np.vdot(squared, covariance)
    if k3 < 1e-30 or sample_size <= 0:
        return 1.0
    degrees_of_freedom = 8 * k2**3 / k3**2
    statistic = degrees_of_freedom + (sample_size * mean @ mean - k1) * np.sqrt(2 * degrees_of_freedom / k2)
    return compute_chi_square_tail(statistic, degrees_of_freedom)
