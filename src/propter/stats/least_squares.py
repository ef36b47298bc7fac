"""Linear least squares, from data or from a covariance matrix. No function adds an intercept unless it says so."""

import numpy as np

from propter.core.arrays import Bools, Floats


def fit_least_squares(targets: Floats, features: Floats) -> Floats:
    """Return the minimum-norm `coefficients` for which `coefficients @ features` best approximates `targets`."""
    return np.linalg.lstsq(features.T, targets.T)[0].T


def fit_normal_equations(targets: Floats, features: Floats, rcond: float | None = None) -> Floats:
    """Return `fit_least_squares` through the Gram matrix: faster on long data, but with a squared condition number.

    Eigenvalues of the Gram matrix below `rcond` times the largest are treated as zero.
    """
    return np.linalg.lstsq(features @ features.T, features @ targets.T, rcond=rcond)[0].T


def compute_residuals(targets: Floats, features: Floats, rcond: float = 1e-10) -> Floats:
    """Return the residuals of `targets` regressed on `features` and an intercept. `features` may be collinear."""
    residuals = targets - targets.mean(axis=-1, keepdims=True)
    if len(features):
        centred_features = features - features.mean(axis=1, keepdims=True)
        residuals -= fit_normal_equations(residuals, centred_features, rcond) @ centred_features
    return residuals


def solve_ridge(covariance: Floats, right_hand_side: Floats, ridge: float = 1e-10) -> Floats:
    """Solve `(covariance + ridge * I) x = right_hand_side`. The default `ridge` only prevents singularity."""
    return np.linalg.solve(covariance + ridge * np.eye(len(covariance)), right_hand_side)


def invert_ridge(covariance: Floats, ridge: float) -> Floats:
    """Return the inverse of `covariance + ridge * I`."""
    return np.linalg.inv(covariance + ridge * np.eye(len(covariance)))


def fit_edge_coefficients(covariance: Floats, adjacency: Bools) -> Floats:
    """Regress each node on its parents, and return the coefficients indexed by `[parent, child]`."""
    coefficients = np.zeros(adjacency.shape)
    for child in np.flatnonzero(adjacency.any(axis=0)):
        parents = np.flatnonzero(adjacency[:, child])
        coefficients[parents, child] = solve_ridge(covariance[np.ix_(parents, parents)], covariance[parents, child])
    return coefficients


def build_orthonormal_basis(features: Floats) -> Floats:
    """Return orthonormal rows that span `features`, which may be collinear. Any far below unit scale count as 0."""
    gram = features @ features.T
    scales = 1 / np.sqrt(np.maximum(gram.diagonal(), features.shape[1]))
    eigenvalues, eigenvectors = np.linalg.eigh(gram * scales * scales[:, None])
    is_kept = eigenvalues > 1e-11
    return (eigenvectors[:, is_kept].T * scales / np.sqrt(eigenvalues[is_kept, None])) @ features
