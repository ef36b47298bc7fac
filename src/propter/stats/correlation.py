"""Pearson correlation and canonical correlation."""

import numpy as np

from propter.core.arrays import Floats
from propter.stats.factors import compute_matrix_power

_MIN_PAIRED_COUNT = 5
_MIN_EIGENVALUE = 1e-4


def compute_correlation(covariance: Floats) -> Floats:
    """Return the correlation matrix of `covariance`. A constant variable has correlation 0, even with itself."""
    standard_deviations = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
    return np.clip(covariance / np.outer(standard_deviations, standard_deviations), -1, 1)


def compute_canonical_correlation(first: Floats, second: Floats) -> tuple[float, Floats, Floats]:
    """Return the first canonical correlation of two sets of variables, and its two variates, each of unit norm."""
    first_basis, second_basis = _compute_centred_span(first), _compute_centred_span(second)
    first_weights, correlations, second_weights = np.linalg.svd(first_basis.T @ second_basis, full_matrices=False)
    return float(correlations[0]), first_basis @ first_weights[:, 0], second_basis @ second_weights[0]


def _compute_centred_span(features: Floats) -> Floats:
    """Return an orthonormal basis, in columns, for the span of the centred `features`."""
    centred = features - features.mean(axis=1, keepdims=True)
    vectors, singular_values, _ = np.linalg.svd(centred.T, full_matrices=False)
    return vectors[:, singular_values >= 1e-7 * singular_values[0]]


def compute_pairwise_correlation(values: Floats, weights: Floats) -> Floats:
    """Return the weighted correlation of the rows of `values`, each pair from the observations that have both."""
    is_observed = 1.0 * ~np.isnan(values)
    centred = np.nan_to_num(
        values - np.nansum(values, axis=1, keepdims=True) / is_observed.sum(axis=1).clip(1)[:, None]
    )
    observed_weights = (is_observed * weights).T
    totals = (is_observed @ observed_weights).clip(1e-300)
    means = centred @ observed_weights / totals
    variances = (centred**2 @ observed_weights / totals - means**2).clip(0)
    covariance, scales = (centred * weights) @ centred.T / totals - means * means.T, np.sqrt(variances * variances.T)
    is_estimable = (is_observed @ is_observed.T >= _MIN_PAIRED_COUNT) & (scales > 0)
    return repair_correlation(np.divide(covariance, scales, out=np.eye(len(values)), where=is_estimable))


def repair_correlation(correlation: Floats) -> Floats:
    """Return a positive definite correlation matrix near `correlation`, by flooring its eigenvalues."""
    return compute_correlation(compute_matrix_power(correlation, 1, floor=_MIN_EIGENVALUE))
