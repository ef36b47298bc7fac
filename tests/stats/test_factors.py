import numpy as np
import pytest
from scipy import linalg

from propter.stats.factors import (
    compute_matrix_power,
    compute_principal_loadings,
    compute_whitening_matrix,
    fit_factor_loadings,
    fit_leading_factor,
)

LOADINGS = np.array([[0.8, 0], [0.7, 0.1], [0.6, 0], [0.1, 0.7], [0, 0.6], [0.2, 0.8]])


@pytest.fixture
def covariance(rng):
    return np.cov(rng.normal(size=(4, 20)))


def test_whitening_matrix_is_triangular_and_gives_identity_covariance(covariance):
    whitening = compute_whitening_matrix(covariance)
    assert whitening @ covariance @ whitening.T == pytest.approx(np.eye(4))
    assert whitening == pytest.approx(np.tril(whitening))


@pytest.mark.parametrize("exponent", [-0.5, 0.5])
def test_matrix_power_matches_scipy(covariance, exponent):
    expected = linalg.fractional_matrix_power(covariance, exponent)
    assert compute_matrix_power(covariance, exponent) == pytest.approx(expected)


@pytest.mark.parametrize("options", [{"floor": 0.04}, {"relative_floor": 0.01}])
def test_matrix_power_floors_eigenvalues(options):
    assert compute_matrix_power(np.diag([4.0, 0.0]), -0.5, **options) == pytest.approx(np.diag([0.5, 5]))


def test_principal_loadings_match_truncated_svd(covariance):
    vectors, variances, _ = linalg.svd(covariance)
    loadings = compute_principal_loadings(covariance, 2)
    assert loadings @ loadings.T == pytest.approx(vectors[:, :2] * variances[:2] @ vectors[:, :2].T)


def test_factor_analysis_recovers_loadings_up_to_rotation():
    correlation = LOADINGS @ LOADINGS.T
    np.fill_diagonal(correlation, 1)
    loadings = fit_factor_loadings(correlation, 2)
    assert loadings @ loadings.T == pytest.approx(LOADINGS @ LOADINGS.T, abs=0.01)


def test_leading_factor_is_exact_with_isotropic_noise():
    expected = LOADINGS[:, 0]
    assert fit_leading_factor(np.outer(expected, expected) + 0.3 * np.eye(6), 30) == pytest.approx(expected)
