"""The slope, curve and finite step of a continuous treatment."""

import numpy as np
import pytest
from scipy.special import expit

from propter.core.errors import InputError
from propter.effects.estimators.estimate import NotEstimableError, convert_scale
from propter.effects.estimators.partially_linear import estimate_slope, estimate_step
from propter.effects.estimators.sample import Covariate, Sample


def draw_normals(row_count):
    return np.random.default_rng(0).normal(size=(3, row_count))


def test_heavy_tailed_linear_data_give_least_squares():
    log_dose, noise, _ = draw_normals(500)
    dose = np.exp(1.5 * log_dose)
    estimate = estimate_slope(Sample(dose, 2 * dose + noise))
    assert estimate.value == pytest.approx(np.polyfit(dose, 2 * dose + noise, 1)[0])
    assert estimate.high - estimate.low < 1.9 * 3.92 / (dose.std() * np.sqrt(500))
    assert not estimate.curve


@pytest.mark.parametrize(("row_count", "outlier_count"), [(100, 1), (1000, 1), (400, 7)])
def test_outlying_doses_do_not_decide_the_slope(row_count, outlier_count):
    dose, noise, _ = draw_normals(row_count)
    outcome = 2 * dose + noise
    dose[:outlier_count], outcome[:outlier_count] = 1e4 + np.arange(outlier_count), -50
    estimate = estimate_slope(Sample(dose, outcome))
    assert estimate.value == pytest.approx(2, abs=3 / np.sqrt(row_count))
    assert estimate.diagnostics[0].values["row_count"] == outlier_count
    assert not estimate.curve


def test_rare_doses_do_not_decide_the_sign():
    cylinders = np.repeat([3.0, 4, 5, 6, 8], [4, 200, 3, 85, 100])
    mileage = np.repeat([15.0, 29, 35, 20, 15], [4, 200, 3, 85, 100]) + draw_normals(392)[0]
    sample = Sample(cylinders, mileage)
    assert estimate_step(sample, 2).value == pytest.approx(2 * estimate_slope(sample).value)
    assert estimate_step(sample, 2).high < -5


def test_curve_follows_a_nonlinear_dose_response():
    confounder, residual, noise = draw_normals(4000)
    dose = confounder + residual
    curve = estimate_slope(Sample(dose, np.tanh(dose) + confounder + noise / 2, (Covariate("x", confounder),))).curve
    expected = np.tanh(list(curve)) - np.tanh(np.median(dose))
    assert [point.value for point in curve.values()] == pytest.approx(expected, abs=0.08)


def test_determined_dose_is_refused():
    confounder, noise, _ = draw_normals(2000)
    with pytest.raises(NotEstimableError, match="determine the treatment"):
        estimate_slope(Sample(confounder**2, noise, (Covariate("x", confounder),)))


def test_step_changes_a_probability_by_at_most_one():
    week = np.minimum(np.ceil(np.random.default_rng(0).exponential(170, 600)), 53)
    sample = Sample(week, 1.0 * (week < 53))
    estimate = estimate_step(sample, 50)
    assert 50 * estimate_slope(sample).value < -1 <= estimate.low <= estimate.value <= estimate.high < 0


def test_unit_step_gives_the_logistic_odds_ratio():
    dose = draw_normals(5000)[0]
    outcome = 1.0 * (np.random.default_rng(1).random(5000) < expit(0.2 * dose - 1))
    ratio = convert_scale(estimate_step(Sample(dose, outcome), 1), "odds_ratio")
    assert 1.1 < ratio.low < np.exp(0.2) < ratio.high < 1.35


def test_classifier_is_refused_for_numeric_columns():
    from sklearn.linear_model import LogisticRegression

    dose, outcome, _ = draw_normals(50)
    with pytest.raises(InputError, match="Use a regressor"):
        estimate_slope(Sample(dose, outcome), learner=LogisticRegression())
