"""Whitening, principal components and factor analysis of a covariance matrix."""

import numpy as np

from propter.core.arrays import Floats

_MAX_ITERATIONS = 30
_TOLERANCE = 1e-3
_MIN_UNIQUENESS = 0.01
_MIN_EIGENVALUE = 1e-9


def compute_whitening_matrix(covariance: Floats, ridge: float = 0.0) -> Floats:
    """Return the inverse Cholesky factor of `covariance + ridge * I`. It only rescales the first variable."""
    return np.linalg.inv(np.linalg.cholesky(covariance + ridge * np.eye(len(covariance))))


def compute_matrix_power(matrix: Floats, exponent: float, *, floor: float = 0.0, relative_floor: float = 0.0) -> Floats:
    """Return a real power of a symmetric `matrix`.

    Its eigenvalues are first raised to at least `floor`, and to at least `relative_floor` times the largest.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    eigenvalues = np.maximum(eigenvalues, max(floor, relative_floor * eigenvalues.max(initial=0)))
    return (eigenvectors / eigenvalues**-exponent) @ eigenvectors.T


def compute_principal_loadings(covariance: Floats, component_count: int) -> Floats:
    """Return the loadings of the leading principal components, in columns by increasing variance."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    return eigenvectors[:, -component_count:] * np.sqrt(np.maximum(eigenvalues[-component_count:], _MIN_EIGENVALUE))


def fit_factor_loadings(correlation: Floats, factor_count: int) -> Floats:
    """Return the maximum-likelihood loadings of an exploratory factor analysis, with a column for each factor."""
    uniquenesses = np.full(len(correlation), 0.5)
    for _ in range(_MAX_ITERATIONS):
        eigenvalues, eigenvectors = np.linalg.eigh(correlation / np.sqrt(np.outer(uniquenesses, uniquenesses)))
        factor_scales = np.sqrt(np.maximum(eigenvalues[-factor_count:] - 1, _MIN_EIGENVALUE))
        loadings = np.sqrt(uniquenesses)[:, None] * eigenvectors[:, -factor_count:] * factor_scales
        previous, uniquenesses = uniquenesses, np.maximum(1 - np.square(loadings).sum(axis=1), _MIN_UNIQUENESS)
        if np.abs(uniquenesses - previous).max() < _TOLERANCE:
            break
    return loadings


def fit_leading_factor(covariance: Floats, iteration_count: int) -> Floats:
    """Return the loadings of probabilistic PCA with one component, by power iteration.

    Subtracting their outer product from `covariance` shrinks its largest eigenvalue to the mean of the others.
    """
    eigenvector = covariance[np.argmax((covariance**2).sum(axis=1).round(9))]
    for _ in range(iteration_count):
        eigenvector = covariance @ eigenvector
        eigenvector /= np.linalg.norm(eigenvector) + 1e-300
    eigenvalue = eigenvector @ covariance @ eigenvector
    noise_variance = (np.trace(covariance) - eigenvalue) / max(len(covariance) - 1, 1)
    return eigenvector * np.sqrt(max(eigenvalue - noise_variance, 0))
