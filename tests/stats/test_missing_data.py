import numpy as np
import pytest

import propter
from propter.stats.missing_data import estimate_covariance


def test_em_recovers_covariance_when_values_are_missing_at_random():
    values = propter.simulate(5, 20_000, degree=3).data.to_numpy().T.copy()
    expected, rng = np.cov(values), np.random.default_rng(0)
    values[1:, :][(rng.random((4, 20_000)) < 0.6) & (values[0] > 0)] = np.nan
    assert np.abs(estimate_covariance(values) - expected).max() < 0.03


def test_em_is_stable_with_duplicate_and_rarely_observed_features():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 300))
    values[50:] = values[40:50]
    for start in range(30, 60, 10):
        values[start : start + 10, rng.random(300) < 0.9] = np.nan
    eigenvalues = np.linalg.eigvalsh(estimate_covariance(values))
    assert eigenvalues[0] > -1e-6
    assert eigenvalues[-1] < 10


def test_em_matches_closed_form_when_one_feature_is_incomplete():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4, 4)) @ rng.normal(size=(4, 100_000))
    is_observed, predictors = values[0] + rng.normal(size=100_000) < 1.5, values[[0, 1, 3]]
    complete_case_covariance = np.cov(values[[0, 1, 3, 2]][:, is_observed], bias=True)
    slopes = np.linalg.solve(complete_case_covariance[:3, :3], complete_case_covariance[:3, 3])
    cross_covariance = slopes @ np.cov(predictors, bias=True)
    variance = complete_case_covariance[3, 3] + (cross_covariance - complete_case_covariance[3, :3]) @ slopes
    values[2, ~is_observed] = np.nan
    estimate = estimate_covariance(values)
    assert estimate[2] == pytest.approx(np.insert(cross_covariance, 2, variance), abs=0.005)
    assert estimate == pytest.approx(estimate.T)


def test_em_does_not_depend_on_whether_rows_with_one_pattern_are_consecutive():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(5, 300)) + rng.normal(size=300)
    features[np.arange(300) < np.array([[0], [40], [40], [90], [150]])] = np.nan
    assert estimate_covariance(features) == pytest.approx(estimate_covariance(rng.permutation(features, axis=1)))
