"""Distributed lags, interrupted time series and counterfactual series."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.arima.model import ARIMA

import propter
from propter import Graph, InputError

GRAPH = Graph([("x[t-1]", "x"), ("x", "y"), ("y[t-1]", "y")])

pytestmark = pytest.mark.filterwarnings("ignore::propter.effects.what_if.AssumptionWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_ar1(rng, coefficient, row_count=600):
    return lfilter([1], [1, -coefficient], rng.normal(size=row_count))


def simulate_carry_over(rng, slope=0.5, row_count=1000):
    x = simulate_ar1(rng, 0.5, row_count)
    return pd.DataFrame({"x": x, "y": lfilter([1], [1, -0.6], slope * x + rng.normal(size=row_count))})


def simulate_interruption(rng, slope_change=0.0):
    month = np.arange(200)
    effects = np.where(month >= 160, -4 + slope_change * (month - 160), 0)
    y = 0.02 * month + 3 * np.sin(2 * np.pi * month / 12) + effects + simulate_ar1(rng, 0.4, 200)
    return pd.DataFrame({"t": pd.period_range("2000-01", periods=200, freq="M"), "law": 1 * (month >= 160), "y": y})


def discover(data, **options):
    return propter.discover(data, "dbn", **{"lags": 1, "fixed": ["x"]} | options)


def test_sustained_change_matches_the_long_run_multiplier(rng):
    data = simulate_carry_over(rng)
    design = np.column_stack([data.x[1:], data.y[:-1], np.ones(len(data) - 1)])
    (slope, carry_over, _), (error,), *_ = np.linalg.lstsq(design, data.y[1:])
    total = slope / (1 - carry_over)
    gradient = np.array([1, total, 0]) / (1 - carry_over)
    standard_error = np.sqrt(gradient @ np.linalg.inv(design.T @ design) @ gradient * error / len(design))
    result = propter.fit(data, GRAPH)
    effect = result.effect("x", "y")
    assert effect.estimate == pytest.approx(total, rel=0.01)
    assert effect.standard_error == pytest.approx(standard_error, rel=0.1)
    assert effect.curve.effect[:2].tolist() == pytest.approx([slope, slope * (1 + carry_over)], rel=0.01)
    assert result.effect("x", "y", horizon=1).estimate == pytest.approx(effect.curve.effect[1])
    assert result.effect("x[t-1]", "y").estimate == pytest.approx(slope * (0.5 + carry_over), rel=0.05)


@pytest.mark.parametrize(("ar", "ma"), [(0.95, 0), (0.6, 0.5)])
def test_autocorrelated_errors_match_statsmodels(rng, ar, ma):
    """The median is over 3 series, since BIC now and then selects a term that statsmodels is not given."""
    records = []
    for _ in range(3):
        x = simulate_ar1(rng, 0.7)
        y = 2 * x + lfilter([1, ma], [1, -ar], rng.normal(size=600))
        reference, effect = ARIMA(y, x, (1, 0, int(ma > 0))).fit(), discover({"x": x, "y": y}).effect("x", "y")
        records.append(np.array([abs(effect.estimate - reference.params[1]), effect.standard_error]) / reference.bse[1])
    difference, error_ratio = np.median(records, axis=0)
    assert difference < 0.5
    assert error_ratio == pytest.approx(1, abs=0.2)


def test_effect_and_counterfactual_follow_mediators_and_feedback(rng):
    x, m, y = rng.normal(size=(3, 1500))
    for t in range(1, 1500):
        x[t] += 0.4 * x[t - 1] - 0.25 * y[t - 1]
        m[t] += 0.7 * x[t - 1] + 0.2 * y[t - 1]
        y[t] += 0.3 * y[t - 1] + 0.5 * m[t - 1] + 0.25 * x[t - 1]
    result = discover(data := pd.DataFrame({"x": x, "m": m, "y": y}), fixed=[])
    effect, direct = result.effect("x", "y"), result.effect("x", "y", direct=True)
    assert effect.low < 1 < effect.high < effect.low + 0.5
    assert direct.low < 0.25 / 0.7 < direct.high
    do = {"x": lambda values: values + 1}
    assert (result.counterfactual(data, do).y - data.y).iloc[-1] == pytest.approx(effect.estimate, abs=0.05)
    assert (result.intervene(do).y - result.intervene({}).y).mean() == pytest.approx(effect.estimate, abs=0.05)


def test_counterfactual_carries_a_pulse_over_missing_steps_and_into_a_binary_column(rng):
    data = simulate_carry_over(rng).assign(
        t=range(1000), alarm=lambda rows: 1 * (rows.y.shift() + rng.normal(size=1000) > 1)
    )
    result = propter.fit(data, Graph([*GRAPH.edges, ("y[t-1]", "alarm")]), time="t")
    rows = data[:12].drop(8)
    changes = result.counterfactual(rows, {"x": lambda values: values + (values.index == 3)}).y - rows.y
    impulse_response = np.diff(result.effect("x", "y").curve.effect[:5], prepend=0)
    assert changes[1:8].tolist() == pytest.approx([0, 0, *impulse_response])
    assert 0 < changes[9] < changes[7]
    assert result.intervene({"x": 3}).alarm.mean() > 0.85


def test_nonlinear_effect_has_a_dose_response_curve(rng):
    x = rng.uniform(-2, 2, 600)
    curve = discover({"x": x, "y": 3 * np.roll(x, 1) ** 2 + simulate_ar1(rng, 0.5)}).effect("x", "y").dose_response
    assert curve.effect.tolist() == pytest.approx((3 * (curve.value**2 - np.median(x) ** 2)).tolist(), abs=0.8)


def test_weekday_is_a_cause_and_no_season(rng):
    days = pd.date_range("2024-01-01", periods=600)
    data = pd.DataFrame({"x": days.day_name(), "y": 5 * (days.day_of_week == 5) + simulate_ar1(rng, 0.5)})
    curve = discover(data).effect("x", "y").dose_response.set_index("value")
    assert curve.effect["Saturday"] - curve.effect["Monday"] == pytest.approx(5, abs=0.6)


def test_distant_lag_has_an_interval(rng):
    effect = discover({"x": (x := rng.normal(size=600)), "y": np.roll(x, 1) + rng.normal(size=600)}).effect(
        "x[t-20]", "y"
    )
    assert effect.high - effect.low == pytest.approx(4 / np.sqrt(600), rel=0.2)


def test_effect_on_a_stock_is_given_at_a_horizon(rng):
    x = rng.normal(size=600)
    effect = discover({"x": x, "y": np.cumsum(x + rng.normal(size=600))}).effect("x", "y")
    assert (effect.horizon, effect.estimate) == (12, pytest.approx(13, abs=2))
    assert "after 12 steps" in effect.headline


def test_interruption_matches_statsmodels_and_has_a_counterfactual(rng):
    data, phases = simulate_interruption(rng), 2 * np.pi * np.arange(200) / 12
    reference = ARIMA(data.y.to_numpy(), np.c_[data.law, phases / 100, np.sin(phases)], (1, 0, 0)).fit()
    effect = propter.fit(data, Graph([("law", "y")]), time="t").effect("law", "y")
    assert effect.estimator == "interrupted_time_series"
    assert effect.estimate == pytest.approx(reference.params[1], abs=0.1)
    assert effect.standard_error == pytest.approx(reference.bse[1], rel=0.3)
    series = effect.counterfactual
    assert (series.observed - series.counterfactual).mean() == pytest.approx(effect.estimate)
    assert series.counterfactual.count() == 40
    assert effect.plot().get_legend_handles_labels()[1] == ["Observed", "Counterfactual"]


def test_report_plots_the_counterfactual_in_bins(rng, tmp_path):
    result = propter.fit(simulate_interruption(rng), Graph([("law", "y")]), time="t")
    page = (result.save(tmp_path, outcome="y") / "report.html").read_text()
    lines = re.findall(r'<polyline points="(.*?)"', page[page.index("With and without the change in law") :])
    assert [len(line.split()) for line in lines[:2]] == [200 // 5, 40 // 5]


def test_subgroups_do_not_replace_a_long_run_effect_by_that_of_one_step(rng):
    result = discover(simulate_carry_over(rng).assign(z=rng.normal(size=1000)), fixed=["x", "z"])
    with pytest.raises(InputError, match="builds up over time"):
        result.subgroups("x", "y")


def test_interruption_allows_a_change_of_slope(rng):
    result = discover(simulate_interruption(rng, slope_change=-0.2), time="t", fixed=[])
    assert result.effect("law", "y").estimate == pytest.approx(-4 - 0.2 * 19.5, abs=1)
    assert result.effect("law", "y", horizon=30).estimate == pytest.approx(-10, abs=1.5)
    assert result.drivers("y").cause.tolist() == ["law"]


@pytest.mark.parametrize(
    "options", [{"among": {"x": (-9, 9)}}, {"scale": "risk_ratio"}, {"horizon": 1.5}, {"horizon": 5000}]
)
def test_unsupported_option_is_refused(rng, options):
    with pytest.raises(InputError, match=f"{next(iter(options))}="):
        propter.fit(simulate_carry_over(rng), GRAPH).effect("x", "y", **options)


def test_latent_confounder_leaves_no_estimate(rng):
    graph = Graph([*GRAPH.edges, ("u", "x"), ("u", "y")])
    assert "latent confounder" in propter.fit(simulate_carry_over(rng), graph).effect("x", "y").note


def test_response_uses_sample_weights(rng):
    slopes = np.repeat([0.0, 1.0], 1000)
    result = propter.fit(simulate_carry_over(rng, slopes, 2000).assign(w=1 + 999 * slopes), GRAPH, sample_weight="w")
    assert result.effect("x", "y").curve.effect[0] == pytest.approx(1, abs=0.1)
