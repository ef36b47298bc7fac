"""Pairwise tests of independence among residuals, on bounded functions of each."""

from functools import cache
from itertools import combinations

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.stats.bases import orthonormalise_features
from propter.stats.cross_covariance import compute_cross_covariance_p_value

_MIN_TESTED_CHI_SQUARE = 20.0  # Its p-value is about 0.02. It spares most pairs the exact test.


def find_dependent_pairs(residuals: Floats, is_tested: Bools, sample_size: float, alpha: float) -> list[list[int]]:
    """Return the pairs of rows of `residuals`, among `is_tested`, whose independence is rejected at level `alpha`."""
    get_basis = cache(lambda j: _build_bounded_basis(residuals[j]))

    def is_dependent(first: Floats, second: Floats) -> bool:
        chi_square = sample_size * _compute_dependence(first, second)
        return (
            chi_square > _MIN_TESTED_CHI_SQUARE and compute_cross_covariance_p_value(first, second, sample_size) < alpha
        )

    return [[a, b] for a, b in np.argwhere(np.triu(is_tested, 1)).tolist() if is_dependent(get_basis(a), get_basis(b))]


def compute_max_dependence(residuals: Floats) -> float:
    """Return the largest sum of squared correlations between the bounded functions of two rows of `residuals`."""
    pairs = combinations(map(_build_bounded_basis, residuals), 2)
    return max(_compute_dependence(first, second) for first, second in pairs)


def _compute_dependence(first: Floats, second: Floats) -> float:
    return float(np.square(first @ second.T / first.shape[1]).sum())


def _build_bounded_basis(residuals: Floats) -> Floats:
    """Return up to three bounded functions of the standardised `residuals`, centred and whitened."""
    scaled = residuals / (residuals.std() + 1e-9)
    basis = np.array([np.tanh(scaled / 2), np.tanh(2 * scaled), 1 / (1 + scaled**2)], np.float64)
    return orthonormalise_features(basis).astype(np.float32)
