"""What AIPW, the partially linear model and the within regression have in common."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.estimators import DESIGNS, build_sample, fit_pyfixest, simulate_table
from propter.core.errors import InputError
from propter.effects.estimators import nuisance, resampling
from propter.effects.estimators.aipw import estimate_contrast
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.partially_linear import estimate_slope
from propter.effects.estimators.sample import Covariate, Sample

ESTIMATORS = pytest.mark.parametrize(("estimator", "level_count"), [(estimate_contrast, 2), (estimate_slope, None)])


def permute_sample(sample, rng):
    """Shuffle the rows and the covariates, reverse the groupings, and renumber the groups."""
    shuffled = sample.take_rows(rng.permutation(sample.row_count))
    return replace(
        shuffled,
        covariates=tuple(shuffled.covariates[index] for index in rng.permutation(len(sample.covariates))),
        fixed_effects=tuple(codes.max() - codes for codes in shuffled.fixed_effects[::-1]),
        clusters=tuple(codes.max() - codes for codes in shuffled.clusters[::-1]),
    )


@pytest.mark.parametrize("name", [name for name, design in DESIGNS.items() if design.oracle])
def test_estimate_agrees_with_oracle(name):
    table, estimate = DESIGNS[name].simulate_estimate(0, 2000)
    value, standard_error = DESIGNS[name].oracle(table)
    assert estimate.value == pytest.approx(value, abs=0.25 * standard_error)
    assert estimate.standard_error == pytest.approx(standard_error, rel=0.15)


def test_two_way_clustering_matches_pyfixest():
    table = simulate_table(0, 600, level_count=None, covariate_count=4, group_scale=1)
    table = table.assign(period=(table.period + 10 * table.unit) % 30).drop(columns=["x0", "x1", "x2", "x3"])
    table["t"] += np.random.default_rng(0).normal(size=30)[table.period]
    table["y"] += np.random.default_rng(1).normal(0, 3, 30)[table.period]
    estimate = estimate_slope(build_sample(table, cluster="unit period"))
    assert (estimate.value, estimate.standard_error) == pytest.approx(fit_pyfixest(table, "", "unit + period"))


@pytest.mark.parametrize("name", DESIGNS)
def test_estimate_is_independent_of_row_and_column_order(name):
    design = DESIGNS[name]
    sample = build_sample(simulate_table(1, 400, **design.simulation), **design.roles)
    original, permuted = map(design.estimator, (sample, permute_sample(sample, np.random.default_rng(0))), strict=True)
    assert permuted.interval == pytest.approx(original.interval, rel=1e-6)
    assert permuted.checks == pytest.approx(original.checks, rel=1e-6)


@ESTIMATORS
@pytest.mark.parametrize("group", ["", "unit"])
def test_subsampling_is_independent_of_row_order(estimator, level_count, group, monkeypatch):
    monkeypatch.setattr(resampling, "MAX_TRAINING_ROWS", 600)
    monkeypatch.setattr(nuisance, "MAX_TRAINING_ROWS", 600)
    sample = build_sample(simulate_table(0, 3000, level_count=level_count, curvature=0.7), group=group)
    estimate = estimator(sample)
    assert estimate.value == pytest.approx(1, abs=0.2)
    assert estimator(permute_sample(sample, np.random.default_rng(0))).interval == pytest.approx(estimate.interval)


@ESTIMATORS
def test_randomised_learner_is_reproducible_in_any_row_order(estimator, level_count):
    from sklearn.ensemble import ExtraTreesRegressor

    sample = build_sample(simulate_table(0, 600, level_count=level_count), weight="w", cluster="unit")
    learner = ExtraTreesRegressor(3, min_samples_leaf=20, bootstrap=True)
    estimate = estimator(sample, learner=learner)
    assert estimate.value == pytest.approx(1, abs=0.5)
    permuted = permute_sample(sample, np.random.default_rng(0))
    assert estimator(permuted, learner=learner).interval == pytest.approx(estimate.interval)


@ESTIMATORS
def test_intervals_cover_under_nonlinear_confounding(estimator, level_count):
    tables = (simulate_table(seed, 400, level_count=level_count, curvature=0.7) for seed in range(100))
    estimates = [estimator(build_sample(table)) for table in tables]
    assert np.mean([estimate.low < 1 < estimate.high for estimate in estimates]) >= 0.9
    assert np.std([(estimate.value - 1) / estimate.standard_error for estimate in estimates]) > 0.8


@ESTIMATORS
def test_cluster_level_covariates_do_not_overfit_cluster_level_treatment(estimator, level_count):
    codes = np.repeat(np.arange(40), 15)
    for seed in range(5):
        table = simulate_table(seed, 40, level_count=level_count).iloc[codes]
        noise = np.random.default_rng(seed).normal(size=600)
        sample = replace(build_sample(table.assign(y=table.y + noise)), fixed_effects=(codes,))
        estimate = estimator(sample)
        assert estimate.value == pytest.approx(1, abs=3 * estimate.standard_error)


@ESTIMATORS
def test_clusters_change_only_the_standard_error(estimator, level_count):
    table = simulate_table(0, 1000, level_count=level_count, group_scale=2, assigns_units=True)
    independent, clustered = estimator(build_sample(table)), estimator(build_sample(table, cluster="unit"))
    assert clustered.value == independent.value
    assert clustered.standard_error > 1.5 * independent.standard_error


@ESTIMATORS
def test_missing_covariates_drop_no_rows(estimator, level_count):
    table = simulate_table(0, 1000, level_count=level_count)
    sample = build_sample(table.assign(x2=table.x2.where(table.period < 4), x3=np.nan))
    category = Covariate("category", np.where(table.period == 0, np.nan, table.unit % 3), True)
    estimate = estimator(replace(sample, covariates=(*sample.covariates, category)))
    assert estimate.low < 1 < estimate.high
    assert np.all(estimate.influence != 0)


@ESTIMATORS
def test_covariate_with_many_levels_is_absorbed(estimator, level_count):
    table = simulate_table(0, 3000, level_count=level_count, group_scale=2)
    sample = build_sample(table, group="period")
    estimate = estimator(
        replace(sample, covariates=(*sample.covariates, Covariate("unit", 1.0 * table.unit.to_numpy(), True)))
    )
    assert estimate.value == pytest.approx(estimator(build_sample(table, group="period unit")).value)


@ESTIMATORS
def test_degenerate_samples_are_refused(estimator, level_count):
    sample = build_sample(simulate_table(0, 100, level_count=level_count))
    for message, degenerate in {
        "fewer than 4 rows": sample.take_rows(np.arange(3)),
        "treatment has the same value": replace(sample, treatment=np.ones(100)),
        "outcome has the same value": replace(sample, outcome=np.ones(100)),
        "same cluster": replace(sample, clusters=(np.zeros(100, int),)),
        "determine the treatment": replace(sample, covariates=(Covariate("copy", 2 * sample.treatment),)),
    }.items():
        with pytest.raises(NotEstimableError, match=message):
            estimator(degenerate)
    with pytest.raises(InputError, match="learner= must be"):
        estimator(sample, learner="forest")


@ESTIMATORS
def test_placebo_p_value_is_small_only_for_a_real_effect(estimator, level_count):
    table = simulate_table(0, 150, level_count=level_count)
    assert estimator(build_sample(table)).checks["placebo_p_value"] < 0.01
    tables = (simulate_table(seed, 150, level_count=level_count) for seed in range(20))
    p_values = [
        estimator(build_sample(table.assign(y=table.y - table.t))).checks["placebo_p_value"] for table in tables
    ]
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.2)


def test_robustness_value_is_cinelli_and_hazletts():
    covariate, residual, noise = np.random.default_rng(0).normal(size=(3, 5000))
    outcome = 0.5 * residual + 1.5 * covariate + noise
    r_squared = np.corrcoef(residual, outcome - 1.5 * covariate)[0, 1] ** 2
    f_squared = r_squared / (1 - r_squared)
    checks = estimate_slope(Sample(covariate + residual, outcome, (Covariate("x", covariate),))).checks
    assert checks["robustness_value"] == pytest.approx(
        (np.sqrt(f_squared**2 + 4 * f_squared) - f_squared) / 2, abs=0.005
    )
    assert checks["treatment_r_squared"] == pytest.approx(0.5, abs=0.03)
