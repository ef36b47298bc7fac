import numpy as np
import pytest
from scipy import signal

from propter.stats.autocorrelation import (
    compute_autocorrelation,
    compute_lag_one_autocorrelation,
    estimate_variance_inflation,
)


def test_autocorrelation_matches_direct_sums(rng):
    series = rng.normal(size=120).cumsum()
    centred = series - series.mean()
    expected = np.correlate(centred, centred, "full")[120:150] / (centred @ centred)
    assert compute_autocorrelation(series, 30) == pytest.approx(expected)
    assert compute_lag_one_autocorrelation(np.array([centred, 0 * centred])) == pytest.approx([expected[0], 0])


def test_variance_inflation_is_near_one_for_iid_errors(rng):
    assert np.median(estimate_variance_inflation(rng.normal(size=5000), rng.normal(size=(50, 5000)))) < 1.05


def test_variance_inflation_matches_theory_under_heteroscedasticity(rng):
    predictor, noise = rng.normal(size=(2, 100_000))
    assert estimate_variance_inflation(predictor * noise, predictor[None]) == pytest.approx([3], rel=0.1)


def test_variance_inflation_is_conservative_estimate_for_ar1_series(rng):
    residuals, *predictors = signal.lfilter([1], [1, -0.8], rng.normal(size=(51, 5000)))
    long_run_ratio = (1 + 0.8**2) / (1 - 0.8**2)
    assert 0.6 < estimate_variance_inflation(residuals, np.array(predictors)).mean() / long_run_ratio < 1
