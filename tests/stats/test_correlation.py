import numpy as np
import pytest
from scipy import linalg

from propter.stats.correlation import compute_canonical_correlation, compute_correlation


def test_correlation_matches_numpy_and_is_zero_for_constant(rng):
    values = rng.normal(size=(3, 50)) * [[1], [10], [0]]
    correlation = compute_correlation(np.cov(values))
    assert correlation[:2, :2] == pytest.approx(np.corrcoef(values[:2]))
    assert not correlation[2].any()


def test_canonical_correlation_is_cosine_of_smallest_principal_angle(rng):
    values = rng.normal(size=(5, 5)) @ rng.normal(2, 1, (5, 80))
    centred = values - values.mean(axis=1, keepdims=True)
    correlation, first_variate, second_variate = compute_canonical_correlation(values[[0, 1, 0]], values[2:])
    assert correlation == pytest.approx(np.cos(linalg.subspace_angles(centred[:2].T, centred[2:].T).min()))
    assert np.corrcoef(first_variate, second_variate)[0, 1] == pytest.approx(correlation)
