"""Critical values of two-sided tests.

They avoid `scipy.special`: every default run needs one, and its import would add a tenth to a short command.
"""

from statistics import NormalDist

import numpy as np

from propter.core.arrays import Floats


def compute_critical_z(alpha: float, test_count: float = 1) -> float:
    """Return the two-sided standard normal critical value at level `alpha`, Bonferroni-corrected for `test_count`."""
    return -NormalDist().inv_cdf(alpha / 2 / max(test_count, 1))


def compute_critical_t(alpha: float, degrees_of_freedom: Floats) -> Floats:
    """Return Student's two-sided critical values, by the Cornish-Fisher expansion (Fisher 1925).

    The expansion is too low at very few `degrees_of_freedom`: by 1.4% at 10 for `alpha=0.001`.
    """
    z = compute_critical_z(alpha)
    return z + (z**3 + z) / (4 * degrees_of_freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees_of_freedom**2)


def compute_bonferroni_factor(test_count: int, alpha: float = 0.05) -> float:
    """Return the factor that widens a `1 - alpha` confidence interval to cover `test_count` simultaneous tests."""
    return compute_critical_z(alpha, test_count) / compute_critical_z(alpha)


def compute_critical_correlation(alpha: float, sample_size: Floats | float) -> Floats:
    """Return the absolute correlation above which Fisher's z test rejects at level `alpha`."""
    return np.tanh(compute_critical_z(alpha) / np.sqrt(np.maximum(sample_size - 3, 1e-9)))


def compute_mixture_interval(intervals: Floats, weights: Floats, alpha: float) -> tuple[float, float]:
    """Return the central `1 - alpha` interval of a mixture of split normal distributions.

    Each row of `intervals` has one component's lower `1 - alpha` limit, its median, and its upper limit.
    """
    low, median, high = intervals.T[:, :, None]
    if len(intervals) == 1:
        return low.item(), high.item()
    z_scores = np.array([NormalDist().inv_cdf((index + 0.5) / 1000) for index in range(1000)])
    points = median + z_scores / compute_critical_z(alpha) * np.where(z_scores < 0, median - low, high - median)
    point_weights = np.repeat(weights, len(z_scores))
    limits = np.quantile(points.ravel(), [alpha / 2, 1 - alpha / 2], weights=point_weights, method="inverted_cdf")
    return float(limits[0]), float(limits[1])
