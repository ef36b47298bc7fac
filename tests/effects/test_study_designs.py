"""`Result.effect` selects the estimator from the study design, and names its estimand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import propter
from propter import Graph, InputError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_policy_panel(rng, treated_count=20):
    """Return 40 units over 10 years with a common trend. The policy's effect is 1, plus 0.5 for each later year."""
    unit, year = np.repeat(np.arange(40), 10), np.tile(np.arange(10), 40)
    exposure = year - np.where(np.arange(40) < treated_count, rng.integers(4, 8, 40), 99)[unit]
    y = rng.normal(0, 2, 40)[unit] - 0.5 * year + (exposure >= 0) * (1 + 0.5 * exposure) + rng.normal(0, 0.03, 400)
    return pd.DataFrame({"unit": unit, "year": year, "policy": np.where(exposure >= 0, "on", "off"), "y": y})


@pytest.mark.parametrize(
    ("treated_count", "roles", "estimator"),
    [
        (20, {"group": "unit", "time": "year"}, "difference_in_differences"),
        (20, {"group": ["year", "unit"]}, "difference_in_differences"),
        (1, {"group": "unit", "time": "year"}, "synthetic_did"),
    ],
)
def test_policy_adoption_gives_att_and_event_study(rng, treated_count, roles, estimator):
    result = propter.fit(simulate_policy_panel(rng, treated_count), Graph([("policy", "y")]), **roles)
    effect = result.effect("policy", "y", horizon=2)
    assert (effect.estimator, effect.change) == (estimator, "on instead of off")
    assert effect.estimate == pytest.approx(2, abs=0.25)
    assert "(ATT)" in str(effect)
    event_study = effect.event_study.set_index("period").effect
    assert event_study[[-3, -2, 0, 1]].tolist() == pytest.approx([0, 0, 1, 1.5], abs=0.3)
    assert effect.plot().get_xlabel() == "Periods since adoption"


def test_panel_slope_removes_period_effects_and_sums_lags_to_horizon(rng):
    x = rng.normal(size=(100, 1)) + rng.normal(size=9) + rng.normal(size=(100, 9))
    y = x[:, 1:] + 0.5 * x[:, :-1] + 3 * x.mean(axis=0)[1:] + x.mean(axis=1, keepdims=True) + rng.normal(size=(100, 8))
    unit, year = np.indices(y.shape).reshape(2, -1)
    data = pd.DataFrame({"unit": unit, "year": year, "x": x[:, 1:].ravel(), "y": y.ravel()})
    static = propter.fit(data, Graph(["xy"]), group="unit", time="year")
    lagged = propter.fit(data, Graph(["xy", ("x[t-1]", "y")]), group="unit", time="year").effect("x", "y")
    assert static.effect("x", "y").estimate == pytest.approx(1, abs=0.2)
    assert (lagged.estimator, lagged.horizon, lagged.estimate) == ("fixed_effects", 1, pytest.approx(1.5, abs=0.15))
    assert static.effect("x", "y", horizon=1).estimate == pytest.approx(lagged.estimate)


def test_censored_outcome_gives_risks_and_hazard_ratio(rng):
    arm = rng.integers(2, size=3000)
    event_time, censoring_time = rng.exponential(10 * 2**arm), rng.uniform(0, 30, 3000)
    data = {"arm": arm, "months": np.minimum(event_time, censoring_time), "died": 1 * (event_time < censoring_time)}
    result = propter.fit(data, Graph([("arm", "months")]), duration="months", event="died")
    control_risk, treated_risk = 1 - np.exp([-1, -0.5])
    effect = result.effect("arm", "died", horizon=10)
    assert effect.estimate == pytest.approx(treated_risk - control_risk, abs=0.04)
    assert effect.target == "the chance that 'died' is 1 by 'months' = 10"
    risk_ratio = result.effect("arm", "months", horizon=10, scale="risk_ratio")
    assert risk_ratio.low < treated_risk / control_risk < risk_ratio.high
    hazard_ratio = result.effect("arm", "months", scale="hazard_ratio")
    assert (hazard_ratio.estimator, hazard_ratio.estimate) == ("cox", pytest.approx(0.5, abs=0.06))
    curve = effect.survival_curves.query("level == '0'")
    assert curve.survival.to_numpy() == pytest.approx(np.exp(-curve.time / 10), abs=0.05)
    assert len(effect.plot().lines) == 2
    assert result.drivers("died").cause.tolist() == ["arm"]
    with pytest.raises(InputError, match="one censored time"):
        result.effect("months", "died")


def test_weights_change_the_population_and_clusters_only_the_interval(rng):
    village = np.repeat(np.arange(50), 20)
    treated, weight = village % 2, rng.choice([1, 9], 1000)
    y = treated * (weight == 9) + rng.normal(size=50)[village] + rng.normal(size=1000)
    data = pd.DataFrame({"village": village, "w": weight, "t": treated, "y": y}).sample(frac=1, random_state=0)
    plain, weighted, clustered = (
        propter.fit(data, Graph(["ty"]), **roles).effect("t", "y")
        for roles in ({}, {"sample_weight": "w"}, {"cluster": "village"})
    )
    means = [np.average(y[treated == arm], weights=weight[treated == arm]) for arm in (0, 1)]
    assert weighted.estimate == pytest.approx(means[1] - means[0])
    assert clustered.estimate == pytest.approx(plain.estimate)
    assert clustered.standard_error > 2.5 * plain.standard_error


def test_randomized_assignment_instruments_the_treatment_received(rng):
    assigned, motivation = rng.integers(0, 2, 2000), rng.normal(size=2000)
    attended = assigned * (motivation + rng.normal(size=2000) > 0)
    data = pd.DataFrame({"assigned": assigned, "attended": attended, "y": attended + motivation})
    graph = Graph([("assigned", "attended"), ("attended", "y")])
    means = data.groupby("assigned").mean().diff().iloc[1]
    fitted = propter.fit(data, graph, randomized=["assigned"])
    assert "instrument='assigned'" in fitted.effect("attended", "y").note
    explicit = fitted.effect("attended", "y", instrument="assigned")
    discovered = replace(propter.discover(data, "boss", randomized=["assigned"], final=["y"]), graph=graph)
    for effect in (explicit, discovered.effect("attended", "y")):
        assert (effect.route, effect.estimate) == ("instrument", pytest.approx(means.y / means.attended))
        assert effect.diagnostics["first_stage_f"] > 100
    assert effect.possible[1].estimate > 1.5


def test_natural_effects_sum_to_total_unless_mediator_is_confounded(rng):
    c, t, m, y = rng.normal(size=(4, 2000))
    data = pd.DataFrame({"c": c, "t": t, "m": t + c + m, "y": 0.5 * t + 2 * (t + c + m) + 2 * c + y})
    graph = Graph(["tm", "ty", "my", "cm", "cy"])
    indirect, direct = (propter.fit(data, graph).effect("t", "y", mediator="m", direct=flag) for flag in (False, True))
    assert [indirect.estimate, direct.estimate] == pytest.approx([2, 0.5], abs=0.15)
    assert (indirect.estimand_name, indirect.adjustment) == ("natural indirect effect", ["c"])
    assert "cannot be identified" in str(propter.fit(data.drop(columns="c"), graph).effect("t", "y", mediator="m"))


@pytest.fixture
def observational(rng):
    z = rng.normal(size=2000)
    t = 1 * (rng.random(2000) < expit(z))
    return pd.DataFrame({"z": z, "t": t, "y": 1 * (rng.random(2000) < expit(z) * (0.4 + 0.4 * t))})


def test_ratio_and_learner_flags_match_python(observational, tmp_path, cli):
    from sklearn.linear_model import LinearRegression

    observational.to_csv(tmp_path / "t.csv", index=False)
    result = propter.fit(tmp_path / "t.csv", Graph(["zt", "zy", "ty"]))
    effect = result.effect("t", "y", scale="risk_ratio", learner=LinearRegression())
    assert (effect.estimator, effect.estimate) == ("aipw", pytest.approx(2, abs=0.3))
    assert effect.diagnostics["max_smd_after"] < 0.1 < effect.diagnostics["max_smd_before"]
    assert effect.diagnostics["e_value"] > effect.estimate
    flags = "--scale", "risk_ratio", "--learner", "sklearn.linear_model:LinearRegression"
    assert cli("effect", result.save(tmp_path / "out"), "t", "y", *flags)[1] == f"{effect}\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "riskratio"}, "Did you mean 'risk_ratio'"),
        ({"scale": "hazard_ratio"}, "needs a censored outcome"),
        ({"horizon": 3}, "needs a series, a panel or a censored outcome"),
        ({"horizon": -1}, "at least 0"),
        ({"instrument": "y"}, "cannot hold the treatment or the outcome"),
        ({"instrument": "z", "direct": True}, "cannot be combined"),
        ({"instrument": "z", "adjust": ["z"]}, "cannot hold an instrument"),
        ({"mediator": 3}, "takes a column name"),
        ({"learner": "forest"}, "scikit-learn estimator"),
    ],
)
def test_invalid_option_raises(observational, options, message):
    with pytest.raises(InputError, match=message):
        propter.fit(observational, Graph(["zt", "zy", "ty"])).effect("t", "y", **options)


def test_autocorrelated_errors_widen_the_interval_but_sorting_does_not(rng):
    x, error = (np.convolve(rng.normal(size=2019), np.ones(20), "valid") for _ in range(2))
    data = pd.DataFrame({"x": x, "y": x + error})
    in_order, shuffled, by_outcome = (
        propter.fit(rows, Graph(["xy"])).effect("x", "y")
        for rows in (data, data.sample(frac=1, random_state=0), data.sort_values("y"))
    )
    assert in_order.standard_error > 2 * shuffled.standard_error
    assert by_outcome.standard_error == pytest.approx(shuffled.standard_error)
