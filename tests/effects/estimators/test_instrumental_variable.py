import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pyfixest
import pytest

import propter
from propter.core.formatting import format_number
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.instrumental_variable import estimate_with_instruments
from propter.effects.estimators.sample import Covariate, Sample
from tests.helpers import SHARED, needs_shared


def simulate_data(strength=1.0, row_count=600):
    """Return a table in which the effect of x on y is 1, with a latent confounder and group effects."""
    random = np.random.default_rng(0)
    group = np.arange(row_count) // 6
    intercept, (latent, c, z2) = random.normal(size=row_count)[group], random.normal(size=(3, row_count))
    z = 0.5 * c + random.normal(size=row_count)
    x = strength * (z + 0.5 * z2) + c + latent + random.normal(size=row_count)
    y = x - c + 2 * latent + intercept + random.normal(size=row_count) * np.abs(z)
    return pd.DataFrame(
        {"z": z, "z2": z2, "c": c, "x": x, "y": y, "group": group, "w": random.uniform(1, 3, row_count)}
    )


def estimate_effect(data, names=("z",), **options):
    sample = Sample(data.x.to_numpy(), data.y.to_numpy(), (Covariate("c", data.c.to_numpy()),), **options)
    return estimate_with_instruments(sample, [Covariate(name, data[name].to_numpy()) for name in names])


@pytest.mark.parametrize(("names", "tolerance"), [(["z"], 1e-4), (["z", "z2"], 0.25)])
@pytest.mark.parametrize("design", ["independent", "weights", "clusters", "fixed_effects"])
def test_estimate_matches_pyfixest(names, tolerance, design):
    data = simulate_data()
    groups, is_clustered = (data.group.to_numpy(),), design in {"clusters", "fixed_effects"}
    options = {"weights": {"sample_weight": data.w.to_numpy()}, "independent": {}}.get(design, {design: groups})
    expected = pyfixest.feols(
        f"y ~ c + [x ~ {' + '.join(names)}] {'| group' if design == 'fixed_effects' else ''}",
        data,
        vcov={"CRV1": "group"} if is_clustered else "hetero",
        weights="w" if design == "weights" else None,
    )
    estimate = estimate_effect(data, names, **options)
    assert estimate.value == pytest.approx(expected.coef()["x"], abs=tolerance * expected.se()["x"])
    assert estimate.standard_error == pytest.approx(expected.se()["x"], rel=0.03)


def test_anderson_rubin_limits_are_where_the_reduced_form_is_just_significant():
    data = simulate_data(strength=0.3)
    estimate = estimate_effect(data)
    for limit in (estimate.low, estimate.high):
        reduced_form = pyfixest.feols("error ~ z + c", data.assign(error=data.y - limit * data.x), vcov="hetero")
        assert reduced_form.pvalue()["z"] == pytest.approx(0.05, abs=0.002)
    first_stage = pyfixest.feols("x ~ z + c", data, vcov="hetero")
    assert estimate.checks["first_stage_f"] == pytest.approx(first_stage.tstat()["z"] ** 2)


def test_two_rays_end_where_the_reduced_form_is_just_significant():
    data = simulate_data(strength=0)
    data["y"] += data.z
    estimate = estimate_effect(data)
    assert (estimate.low, estimate.high) == (-math.inf, math.inf)
    for limit in estimate.excluded_range:
        reduced_form = pyfixest.feols("error ~ z + c", data.assign(error=data.y - limit * data.x), vcov="hetero")
        assert reduced_form.pvalue()["z"] == pytest.approx(0.05, abs=0.002)
    note = propter.fit(data, propter.Graph(["zx", "xy", "cx", "cy", "cz"])).effect("x", "y", instrument="z").note
    assert "at most {} or at least {}".format(*map(format_number, estimate.excluded_range)) in note


def test_risk_ratio_is_that_of_the_compliers_mean_outcomes():
    random = np.random.default_rng(0)
    z, latent = 1 * (random.random((2, 1000)) < 0.5)
    x = np.where(random.random(1000) < 0.6, z, latent)
    data = pd.DataFrame({"z": z, "x": x, "y": 1 * (random.random(1000) < 0.2 + 0.2 * x + 0.3 * latent)})
    treated, untreated = ((data.y * (x == level)).groupby(z).mean().diff()[1] for level in (1, 0))
    result = propter.fit(data.assign(noise=random.integers(2, size=1000)), propter.Graph(["zx", "xy", ("noise", "x")]))
    effect = result.effect("x", "y", instrument="z", scale="risk_ratio", adjust=[])
    assert effect.estimate == pytest.approx(-treated / untreated)
    assert "too weak" in result.effect("x", "y", instrument="noise", scale="risk_ratio").note


def test_irrelevant_instrument_gives_unbounded_interval():
    estimate = estimate_effect(simulate_data(strength=0))
    assert (estimate.low, estimate.high) == (-math.inf, math.inf)
    assert [diagnostic.code for diagnostic in estimate.diagnostics] == ["weak_instrument"]


@pytest.mark.parametrize(("strength", "min_bounded_count"), [(0, 0), (0.35, 50)])
def test_interval_covers_effect_with_many_instruments(strength, min_bounded_count):
    """The effect is 0. Two-stage least squares would be biased by two to ten standard errors."""
    random, estimates = np.random.default_rng(0), []
    for _ in range(60):
        examiner, latent = random.integers(50, size=1000), random.normal(size=1000)
        x = strength * random.normal(size=50)[examiner] + latent + random.normal(0, 0.5, 1000)
        sample = Sample(x, 2 * latent + random.normal(0, 0.5, 1000))
        estimates.append(estimate_with_instruments(sample, [Covariate("examiner", 1.0 * examiner, True)]))
    assert sum(estimate.low < 0 < estimate.high for estimate in estimates) >= 53
    assert sum(math.isfinite(estimate.high) for estimate in estimates) >= min_bounded_count


def test_rows_with_missing_instrument_are_left_out():
    data = simulate_data()
    estimate = estimate_effect(data.assign(z=data.z.where(data.index >= 100)))
    assert estimate.interval == pytest.approx(estimate_effect(data[100:]).interval)
    assert estimate.retained.sum() == 500


def test_perfect_compliance_gives_difference_in_means():
    assigned, outcome = np.arange(200.0) % 2, np.random.default_rng(0).normal(size=200)
    estimate = estimate_with_instruments(Sample(assigned, outcome), [Covariate("assigned", assigned, True)])
    assert estimate.value == pytest.approx(outcome[1::2].mean() - outcome[::2].mean())
    assert estimate.high - estimate.value == pytest.approx(estimate.value - estimate.low)


def test_instrument_without_independent_variation_is_not_estimable():
    data = simulate_data()
    with pytest.raises(NotEstimableError, match=r"\['c'\] do not vary"):
        estimate_effect(data, ["c"])
    sample, group = Sample(data.x.to_numpy(), data.y.to_numpy()), data.group.to_numpy() // 10
    instruments = [Covariate("group", 1.0 * group, True)]
    with pytest.raises(NotEstimableError, match="do not vary"):
        estimate_with_instruments(replace(sample, fixed_effects=(group,)), instruments)
    with pytest.raises(NotEstimableError, match="too few independent"):
        estimate_with_instruments(replace(sample, clusters=(group,)), instruments)


@needs_shared
def test_return_to_schooling_matches_published_value():
    data = pd.read_csv(SHARED / "effects/card/data.csv.gz", dtype=float)
    treatment, outcome, instrument, *covariates = (Covariate(name, data[name].to_numpy()) for name in data)
    estimate = estimate_with_instruments(Sample(treatment.values, outcome.values, tuple(covariates)), [instrument])
    assert estimate.value == pytest.approx(0.1315, abs=1e-4)
    assert estimate.standard_error == pytest.approx(0.055, rel=0.03)
