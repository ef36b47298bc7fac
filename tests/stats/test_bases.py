import numpy as np
import pytest
from scipy import fft, special, stats

from propter.stats.bases import (
    build_cosine_basis,
    build_fourier_basis,
    build_indicator_basis,
    build_legendre_basis,
    build_rank_basis,
    build_smooth_basis,
    orthonormalise_features,
)


def test_indicator_basis_is_zero_for_unlisted_codes():
    assert build_indicator_basis(np.array([2, 0, -1, 1]), np.array([1, 2])).tolist() == [[0, 0, 0, 1], [1, 0, 0, 0]]


def test_legendre_basis_matches_scipy():
    expected = special.eval_legendre(np.arange(5)[:, None], np.linspace(-1, 1, 11))
    assert build_legendre_basis(np.arange(10, 21), 4) == pytest.approx(expected)


@pytest.mark.parametrize("period", [7, 12])
def test_all_harmonics_span_centred_periodic_functions(period):
    basis = build_fourier_basis(np.arange(2 * period), period, period // 2)
    assert len(basis) == np.linalg.matrix_rank(basis) == period - 1
    assert basis[:, :period] == pytest.approx(basis[:, period:])
    assert basis.sum(axis=1) == pytest.approx(0, abs=1e-9)


def test_cosine_basis_matches_dct_and_preserves_dtype():
    basis = build_cosine_basis((np.arange(8, dtype=np.float32) + 0.5) / 8, 3)
    assert basis.dtype == np.float32
    assert basis == pytest.approx(fft.dct(np.eye(8), axis=0)[1:4] / 2, abs=1e-6)


def test_rank_basis_imputes_nan_at_centre():
    basis = build_rank_basis(np.array([-1, 0, 1, np.nan]))
    assert basis[:, 3] == pytest.approx(basis[:, 1])


@pytest.mark.parametrize(("cosine_count", "first_frequency"), [(0, 1), (3, 2), (6, 1)])
def test_smooth_basis_recurrence_matches_direct_cosines(cosine_count, first_frequency, rng):
    values = rng.normal(size=30)
    positions = ((stats.rankdata(values) - 0.5) / 30 + (values - values.min()) / np.ptp(values)) / 2
    cosines = np.cos(np.pi * (first_frequency + np.arange(cosine_count))[:, None] * positions)
    assert build_smooth_basis(values, cosine_count) == pytest.approx(np.vstack([values, cosines]))


def test_orthonormalisation_matches_qr_and_drops_collinear_features(rng):
    features = rng.normal(2, 1, (3, 40))
    q, r = np.linalg.qr((features - features.mean(axis=1, keepdims=True)).T)
    expected = (q * np.sign(np.diag(r))).T * np.sqrt(40)
    assert orthonormalise_features(features[[0, 1, 0, 2]]) == pytest.approx(expected)


def test_smooth_basis_of_constant_values_is_finite():
    assert np.isfinite(build_smooth_basis(np.ones(10), 3)).all()
