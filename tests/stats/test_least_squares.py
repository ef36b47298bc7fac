import numpy as np
import pytest
from scipy import linalg

from propter.stats.least_squares import (
    compute_residuals,
    fit_edge_coefficients,
    fit_least_squares,
    fit_normal_equations,
    invert_ridge,
    solve_ridge,
)


@pytest.mark.parametrize("fit", [fit_least_squares, fit_normal_equations])
@pytest.mark.parametrize("target_shape", [(50,), (2, 50)])
def test_coefficients_have_minimum_norm_with_duplicated_feature(fit, target_shape, rng):
    features, targets = rng.normal(size=(3, 50))[[0, 1, 2, 0]], rng.normal(size=target_shape)
    assert fit(targets, features) == pytest.approx(targets @ linalg.pinv(features))


@pytest.mark.parametrize("feature_indices", [[], [0, 1], [0, 1, 0]], ids=["empty", "full rank", "collinear"])
def test_residuals_match_projection_with_intercept(feature_indices, rng):
    features, targets = rng.normal(3, 1, (2, 50))[feature_indices], rng.normal(5, 1, (2, 50))
    design, original_targets = np.vstack([np.ones(50), features]), targets.copy()
    assert compute_residuals(targets, features) == pytest.approx(targets - targets @ linalg.pinv(design) @ design)
    assert np.array_equal(targets, original_targets)


def test_ridge_matches_augmented_least_squares(rng):
    design, target = rng.normal(size=(5, 8)), rng.normal(size=5)
    expected = linalg.lstsq(np.vstack([design, np.sqrt(2) * np.eye(8)]), np.append(target, np.zeros(8)))[0]
    assert solve_ridge(design.T @ design, design.T @ target, 2) == pytest.approx(expected)
    assert invert_ridge(design.T @ design, 2) @ design.T @ target == pytest.approx(expected)


def test_edge_coefficients_are_exact_on_population_covariance():
    coefficients = np.array([[0, 0.5, -1], [0, 0, 2], [0, 0, 0]])
    mixing = np.linalg.inv(np.eye(3) - coefficients.T)
    assert fit_edge_coefficients(mixing @ mixing.T, coefficients != 0) == pytest.approx(coefficients)
