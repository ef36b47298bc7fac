from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.mediation import estimate_front_door, estimate_mediation
from propter.effects.estimators.sample import Covariate, Sample

estimate_direct_effect = partial(estimate_mediation, direct=True)


def simulate_data(is_binary, row_count=2000):
    random = np.random.default_rng(0)
    c = random.normal(size=row_count)
    t = c + random.normal(size=row_count) + 0.5
    t = 1.0 * (t > 0) if is_binary else t
    m = 1 + 0.8 * t + 0.5 * c + random.normal(size=row_count)
    y = 0.3 * t + 0.6 * m + 0.7 * t * m - c + random.normal(size=row_count)
    return Sample(t, y, (Covariate("c", c),), random.uniform(0.5, 2, row_count)), [Covariate("m", m)]


@pytest.mark.parametrize("is_binary", [True, False])
def test_natural_effects_match_predictions_of_statsmodels(is_binary):
    sample, mediators = simulate_data(is_binary)
    data = pd.DataFrame({"t": sample.treatment, "y": sample.outcome, "c": sample.covariates[0].values})
    data["m"] = mediators[0].values
    mediator_model, outcome_model = (
        smf.wls(f, data, weights=sample.weights).fit() for f in ("m ~ t + c", "y ~ t * m + c")
    )
    low, high = (0, 1) if is_binary else (data.t, data.t + 1e-6)

    def predict_mean(direct_value, indirect_value):
        m = mediator_model.predict(data.assign(t=indirect_value)) + mediator_model.resid
        return (
            sample.weights @ outcome_model.predict(data.assign(t=direct_value, m=m)) / len(data) / np.mean(high - low)
        )

    indirect, direct = estimate_mediation(sample, mediators), estimate_direct_effect(sample, mediators)
    assert indirect.value == pytest.approx(predict_mean(high, high) - predict_mean(high, low), abs=1e-4)
    assert direct.value == pytest.approx(predict_mean(high, low) - predict_mean(low, low), abs=1e-4)
    assert indirect.checks["total_effect"] == pytest.approx(indirect.value + direct.value)
    if is_binary:
        assert [direct.baseline.value, indirect.baseline.value] == pytest.approx([predict_mean(t, 0) for t in (0, 1)])


@pytest.mark.parametrize("is_binary", [True, False])
@pytest.mark.parametrize("estimator", [estimate_mediation, estimate_direct_effect, estimate_front_door])
def test_influence_is_derivative_by_log_weight(estimator, is_binary):
    sample, mediators = simulate_data(is_binary, row_count=200)
    estimate = estimator(sample, mediators)
    for row in range(4):
        perturbed = replace(sample, sample_weight=sample.sample_weight * (1 + 1e-5 * (np.arange(200) == row)))
        new = estimator(perturbed, mediators)
        for before, after in [(estimate, new), *[(estimate.baseline, new.baseline)] * is_binary]:
            assert (after.value - before.value) / 1e-5 == pytest.approx(before.influence[row], abs=1e-6)


def test_front_door_matches_pearls_formula():
    random = np.random.default_rng(0)
    latent = random.normal(size=1000)
    t = 1.0 * (latent + random.normal(size=1000) > 0.5)
    m = 1.0 * random.binomial(2, 0.3 + 0.4 * t)
    data = pd.DataFrame({"t": t, "m": m, "y": (m == 1) + m * latent + random.normal(size=1000)})
    mediator_probabilities = pd.crosstab(data.t, data.m, normalize="index")
    adjusted_means = data.groupby(["m", "t"]).y.mean().unstack() @ data.t.value_counts(normalize=True)
    expected = (mediator_probabilities.loc[1] - mediator_probabilities.loc[0]) @ adjusted_means
    estimate = estimate_front_door(Sample(t, data.y.to_numpy()), [Covariate("m", m, True)])
    assert estimate.value == pytest.approx(expected)
    assert estimate.baseline.value == pytest.approx(mediator_probabilities.loc[0] @ adjusted_means)


def test_front_door_removes_latent_confounding_and_group_effects():
    random, group = np.random.default_rng(0), np.arange(3000) // 3
    intercept, latent = random.normal(size=1000)[group], random.normal(size=3000)
    t = latent + intercept + random.normal(size=3000)
    m = 0.5 * t + intercept + random.normal(size=3000)
    sample = Sample(t, 2 * m + 3 * latent - 4 * intercept + random.normal(size=3000), fixed_effects=(group,))
    estimate = estimate_front_door(sample, [Covariate("m", m)])
    assert estimate.value == pytest.approx(1, abs=0.12)


def test_effect_through_variance_of_mediator_is_indirect():
    """The treatment leaves the mediator's mean at 0, and raises the mean of its square by 1.25."""
    random, t = np.random.default_rng(0), np.arange(4000.0) % 2
    m = random.normal(0, 1 + 0.5 * t)
    estimate = estimate_mediation(Sample(t, m**2 + random.normal(size=4000)), [Covariate("m", m)])
    assert estimate.value == pytest.approx(1.25, abs=0.25)


def test_interaction_is_omitted_if_mediator_is_constant_in_one_arm():
    random, t = np.random.default_rng(0), np.arange(1000.0) % 2
    m = t * random.integers(2, size=1000)
    y = 2 * m + random.normal(size=1000)
    estimate = estimate_front_door(Sample(t, y), [Covariate("m", m)])
    assert estimate.value == pytest.approx(m[t == 1].mean() * (y[m == 1].mean() - y[(t == 1) & (m == 0)].mean()))
    assert [diagnostic.code for diagnostic in estimate.diagnostics] == ["interaction_omitted"]


def test_rows_with_missing_mediator_are_left_out():
    sample, (mediator,) = simulate_data(is_binary=True)
    rows = np.arange(2000) >= 300
    estimate = estimate_mediation(sample, [mediator._replace(values=np.where(rows, mediator.values, np.nan))])
    expected = estimate_mediation(sample.take_rows(rows), [mediator._replace(values=mediator.values[rows])])
    assert estimate.interval == pytest.approx(expected.interval)


@pytest.mark.parametrize("is_binary", [True, False])
def test_mediator_determined_by_treatment_is_not_estimable(is_binary):
    sample, _ = simulate_data(is_binary)
    with pytest.raises(NotEstimableError, match="do not vary separately"):
        estimate_mediation(sample, [Covariate("m", 3 * sample.treatment)])
