"""Contrasts between the levels of a discrete treatment."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.estimators import build_sample, simulate_table
from propter.effects.estimators import aipw
from propter.effects.estimators.aipw import compute_scores, estimate_contrast
from propter.effects.estimators.estimate import NotEstimableError, convert_scale
from propter.effects.estimators.sample import Covariate, Sample


def simulate_confounded_sample(seed, row_count, strength=1.0):
    """Return the confounder and a sample in which the effect is one more than the confounder."""
    rng = np.random.default_rng(seed)
    confounder = rng.normal(size=row_count)
    treatment = 1.0 * (rng.random(row_count) < expit(strength * confounder))
    outcome = treatment * (1 + confounder) + confounder + rng.normal(size=row_count)
    return confounder, Sample(treatment, outcome, (Covariate("confounder", confounder),))


@pytest.mark.parametrize("population", ["all", "treated", "untreated"])
def test_no_covariates_give_the_difference_in_means(population):
    table = simulate_table(0, 200)
    estimate = estimate_contrast(replace(build_sample(table, weight="w"), covariates=()), population=population)
    untreated, treated = (np.average(arm.y, weights=arm.w) for _, arm in table.groupby("t"))
    assert (estimate.baseline.value, estimate.value) == pytest.approx((untreated, treated - untreated), rel=1e-12)
    assert estimate.estimator == "difference_in_means"


@pytest.mark.parametrize(("scale", "method"), [("risk_ratio", "riskratio"), ("odds_ratio", "oddsratio")])
def test_ratio_matches_contingency_table(scale, method):
    from statsmodels.stats.contingency_tables import Table2x2

    table = simulate_table(0, 2000, is_risk=True)
    expected = Table2x2(table.value_counts(["t", "y"]).sort_index(ascending=False).to_numpy().reshape(2, 2))
    ratio = convert_scale(estimate_contrast(replace(build_sample(table), covariates=())), scale)
    assert ratio.value == pytest.approx(getattr(expected, method))
    assert (ratio.low, ratio.high) == pytest.approx(getattr(expected, f"{method}_confint")(), rel=0.002)


@pytest.mark.parametrize(("population", "arms"), [("all", [0, 1]), ("treated", [1]), ("untreated", [0])])
def test_weights_correct_a_misspecified_outcome_model(population, arms, monkeypatch):
    monkeypatch.setattr(aipw, "predict_potential_outcomes", lambda sample, *_: np.zeros((2, sample.row_count)))
    confounder, sample = simulate_confounded_sample(0, 10_000)
    estimate = estimate_contrast(sample, population=population)
    assert estimate.value == pytest.approx(1 + confounder[np.isin(sample.treatment, arms)].mean(), abs=0.1)
    assert estimate.checks["max_smd_after"] < 0.05 < 0.5 < estimate.checks["max_smd_before"]


def test_scores_sum_to_the_estimate():
    sample = build_sample(simulate_table(0, 500, heterogeneity=1), weight="w")
    scores = compute_scores(sample, (0, 1), population="treated")
    expected = estimate_contrast(sample, population="treated").value
    assert scores.scores.sum() / (sample.weights @ scores.target) == pytest.approx(expected)


def test_poor_overlap_trims_the_population():
    confounder, sample = simulate_confounded_sample(0, 3000, strength=5)
    estimate = estimate_contrast(sample)
    assert np.abs(confounder[estimate.retained]).max() < 1
    assert estimate.low < 1 + confounder[estimate.retained].mean() < estimate.high
    assert estimate.diagnostics[0].values == {"row_count": np.sum(~estimate.retained)}


@pytest.mark.parametrize("row_count", [50, 300, 2000])
def test_threshold_assignment_is_refused(row_count):
    confounder, sample = simulate_confounded_sample(0, row_count)
    with pytest.raises(NotEstimableError, match="no overlap"):
        estimate_contrast(replace(sample, treatment=1.0 * (confounder > 0)))


def test_deterministic_level_does_not_block_the_other_levels():
    confounder, sample = simulate_confounded_sample(0, 2000)
    service = np.arange(2000) % 3
    covariates = (*sample.covariates, Covariate("service", 1.0 * service, True))
    sample = replace(sample, treatment=np.where(service == 0, 2, sample.treatment), covariates=covariates)
    estimate = estimate_contrast(sample, (0, 1, 2))
    assert np.array_equal(estimate.retained, service > 0)
    assert estimate.low < 1 + confounder[service > 0].mean() < estimate.high
    assert list(estimate.curve) == [0, 1]
    assert "omits 1 level" in str(estimate.diagnostics[-1])


@pytest.mark.parametrize(("group_scale", "group"), [(0, ""), (2, "unit period")])
def test_curve_has_every_level_and_the_estimate_allows_for_selection(group_scale, group):
    sample = build_sample(simulate_table(0, 3000, level_count=3, group_scale=group_scale), group=group)
    estimate = estimate_contrast(sample, (0, 1, 2))
    assert [point.value for point in estimate.curve.values()] == pytest.approx([0, 1, 2], abs=0.15)
    assert estimate.levels == (0, 2)
    assert estimate.high > estimate.curve[2].high


def test_att_with_fixed_effects_removes_group_confounding():
    table = simulate_table(0, 6000, heterogeneity=1, group_scale=1.5)
    estimate = estimate_contrast(build_sample(table, group="unit period"), population="treated")
    assert estimate.value == pytest.approx((table.y1 - table.y0)[estimate.retained].mean(), abs=0.2)


def test_outlying_covariate_does_not_dominate():
    confounder, sample = simulate_confounded_sample(0, 1000)
    estimate = estimate_contrast(replace(sample, covariates=(Covariate("x", np.r_[1e6, confounder[1:]]),)))
    assert 0.6 < estimate.low < 1 < estimate.high < 1.4


def test_one_row_with_extreme_propensity_does_not_dominate():
    confounder, sample = simulate_confounded_sample(0, 500, strength=0.8)
    confounder[0], sample.treatment[0], sample.outcome[0] = -6, 1, -6
    scores = compute_scores(sample, (0, 1))
    assert scores.target.all()
    assert scores.weights[1].argmax() == 0
    assert scores.weights[1, 0] < 0.06  # At a propensity of 0.01, it would be 0.17.
