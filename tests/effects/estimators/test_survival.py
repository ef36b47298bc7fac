from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from propter.core.errors import InputError
from propter.effects.estimators.aipw import estimate_contrast
from propter.effects.estimators.estimate import NotEstimableError, convert_scale
from propter.effects.estimators.partially_linear import estimate_slope
from propter.effects.estimators.sample import Covariate, Sample
from propter.effects.estimators.survival import (
    compute_survival_curves,
    estimate_hazard_ratio,
    estimate_risk,
    replace_outcome_with_risk,
    select_default_horizon,
)
from tests.helpers import SHARED, needs_shared


def simulate_trial(level_count=2, row_count=900):
    """Return a randomised trial with tied times, in which each level multiplies the hazard by exp(-0.5)."""
    random, treatment = np.random.default_rng(0), np.arange(row_count) % level_count * 1.0
    event_times = np.ceil(random.exponential(20 * np.exp(0.5 * treatment)))
    censoring_times = np.ceil(random.exponential(30, row_count))
    return Sample(treatment, np.minimum(event_times, censoring_times)), 1.0 * (event_times <= censoring_times)


def compute_kaplan_meier(sample, events, level, time):
    curve = SurvfuncRight(sample.outcome[sample.treatment == level], events[sample.treatment == level])
    index = np.searchsorted(curve.surv_times, time, side="right") - 1
    return curve.surv_prob[index], curve.surv_prob_se[index]


def test_risk_difference_and_ratio_match_kaplan_meier():
    sample, events = simulate_trial()
    survival, errors = np.transpose([compute_kaplan_meier(sample, events, level, 20) for level in (0, 1)])
    estimate = estimate_risk(sample, events, estimate_contrast, horizon=20)
    assert estimate.value == pytest.approx(survival[0] - survival[1], abs=0.1 * np.hypot(*errors))
    assert estimate.standard_error == pytest.approx(np.hypot(*errors), rel=0.05)
    assert convert_scale(estimate, "risk_ratio").value == pytest.approx((1 - survival[1]) / (1 - survival[0]), rel=0.01)


def compare_with_uncensored(is_binary, seed):
    """Return the difference from the estimate without censoring in standard errors, and the ratio of those."""
    random = np.random.default_rng(seed)
    age = random.normal(size=6000)
    treatment = 0.7 * age + random.normal(size=6000)
    treatment = 1.0 * (treatment > 0) if is_binary else treatment
    event_times = random.exponential(np.exp(0.5 * treatment - 0.7 * age))
    censoring_times = random.exponential(2 * np.exp(-0.5 * age - 0.3 * treatment))
    sample = Sample(treatment, np.minimum(event_times, censoring_times), (Covariate("age", age),))
    estimator, events = estimate_contrast if is_binary else estimate_slope, 1.0 * (event_times < censoring_times)
    estimate = estimate_risk(sample, events, estimator, horizon=1)
    uncensored = estimator(replace(sample, outcome=1.0 * (event_times <= 1)))
    error = estimate.standard_error
    return (estimate.value - uncensored.value) / error, error / uncensored.standard_error


@pytest.mark.parametrize("is_binary", [True, False])
def test_risk_is_unbiased_if_covariate_drives_treatment_and_censoring(is_binary):
    differences, error_ratios = np.transpose([compare_with_uncensored(is_binary, seed) for seed in range(4)])
    assert abs(differences.mean()) < 0.75
    assert error_ratios.max() < 1.6


def test_risk_outcome_is_event_indicator_without_early_censoring():
    sample, _ = simulate_trial()
    events, sample = 1.0 * (sample.outcome <= 15), replace(sample, outcome=np.minimum(sample.outcome, 15))
    assert replace_outcome_with_risk(sample, events, 15).outcome.tolist() == events.tolist()


def test_weighted_mean_of_risk_outcome_is_weighted_kaplan_meier():
    sample, events = simulate_trial(level_count=1)
    sample = replace(sample, sample_weight=1.0 + 3 * (sample.outcome % 3 == 0) * events)
    curve = SurvfuncRight(sample.outcome, events, freq_weights=sample.sample_weight)
    risk = np.average(replace_outcome_with_risk(sample, events, 20).outcome, weights=sample.weights)
    assert risk == pytest.approx(1 - curve.surv_prob[curve.surv_times == 20].item())


def test_survival_curves_match_kaplan_meier():
    sample, events = simulate_trial(level_count=3)
    curves = compute_survival_curves(sample, events, (0, 1, 2))
    for level in range(3):
        expected = [compute_kaplan_meier(sample, events, level, time)[0] for time in curves.times[1:]]
        assert curves.survival[level] == pytest.approx([1, *expected], abs=0.015)
    assert (np.diff(curves.survival) <= 0).all()
    assert ((curves.low <= curves.survival) & (curves.survival <= curves.high)).all()


def test_default_horizon_is_earlier_of_median_survival_and_follow_up():
    durations, treatment = np.arange(1.0, 1002) + 0.3, np.arange(1001.0) % 2
    assert select_default_horizon(Sample(treatment, durations), np.ones(1001)) == 500
    assert select_default_horizon(Sample(treatment, np.minimum(durations, 365)), 1.0 * (durations < 365)) == 365


def test_hazard_ratios_of_levels_match_statsmodels():
    sample, events = simulate_trial(level_count=3)
    age, centre = np.random.default_rng(1).normal(size=900), np.arange(900) // 200
    design = np.column_stack([sample.treatment == 1, sample.treatment == 2, age])
    expected = PHReg(sample.outcome, design, events, strata=centre, ties="efron").fit()
    sample = replace(sample, covariates=(Covariate("age", age),), fixed_effects=(centre,))
    estimate = estimate_hazard_ratio(sample, events, (0, 1, 2))
    assert np.log([estimate.curve[level].value for level in (1, 2)]) == pytest.approx(expected.params[:2], abs=1e-4)
    assert [estimate.curve[level].standard_error for level in (1, 2)] == pytest.approx(expected.bse[:2], rel=0.1)
    assert (estimate.levels, estimate.test_count, estimate.diagnostics) == ((0, 2), 2, ())


def test_hazard_ratio_of_numeric_treatment_is_for_one_unit():
    sample, events = simulate_trial(level_count=4)
    estimate = estimate_hazard_ratio(replace(sample, treatment=1000 * sample.treatment), events)
    assert estimate.low < np.exp(-0.5 / 1000) < estimate.high < 1


def test_clusters_of_repeated_rows_leave_the_hazard_ratio_interval_unchanged():
    sample, events = simulate_trial()
    rows = np.repeat(np.arange(900), 3)
    estimate = estimate_hazard_ratio(replace(sample.take_rows(rows), clusters=(rows,)), events[rows])
    assert estimate.interval == pytest.approx(estimate_hazard_ratio(sample, events).interval, rel=0.01)


def test_crossing_hazards_are_reported():
    treatment = np.arange(400.0) % 2
    estimate = estimate_hazard_ratio(Sample(treatment, np.random.default_rng(0).weibull(1 + treatment)), np.ones(400))
    assert [diagnostic.code for diagnostic in estimate.diagnostics] == ["hazards_not_proportional"]


def test_unidentified_estimands_are_refused():
    sample, events = simulate_trial()
    with pytest.raises(NotEstimableError, match="before the first event"):
        estimate_risk(sample, events, estimate_contrast, horizon=0.5)
    is_cut = (sample.treatment == 1) & (sample.outcome > 10)
    with pytest.raises(NotEstimableError, match=r"end of follow-up .* at 10"):
        replace_outcome_with_risk(replace(sample, outcome=np.where(is_cut, 10, sample.outcome)), events * ~is_cut, 20)
    with pytest.raises(NotEstimableError, match="an event at both"):
        estimate_hazard_ratio(sample, events * sample.treatment)
    with pytest.raises(NotEstimableError, match="does not vary"):
        estimate_hazard_ratio(replace(sample, covariates=(Covariate("copy", sample.treatment),)), events)
    with pytest.raises(InputError, match="event indicator"):
        estimate_hazard_ratio(sample, events + 1)
    with pytest.raises(InputError, match="negative"):
        estimate_hazard_ratio(replace(sample, outcome=sample.outcome - 5), events)


@needs_shared
@pytest.mark.parametrize(("name", "expected"), [("colon", 0.68), ("rossi", 0.69), ("veteran", 1.02)])
def test_hazard_ratio_matches_reference_on_public_trial(name, expected):
    data = pd.read_csv(SHARED / f"effects/survival_{name}/data.csv.gz").dropna()
    sample = Sample(data.treatment.to_numpy(float), data.outcome.to_numpy(float))
    assert estimate_hazard_ratio(sample, data.event.to_numpy(float)).value == pytest.approx(expected, abs=0.006)
