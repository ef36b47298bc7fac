"""Time index, detrending, lag selection and latent factors."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import propter
from propter.data.options import DataOptions
from propter.preprocessing.pipeline import prepare_data
from propter.preprocessing.series import pipeline
from propter.preprocessing.series.detrending import find_deterministic_terms
from propter.stats.least_squares import compute_residuals
from tests.helpers import get_adjacencies


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_lagged_pair(rng, row_count=1500, lag=1):
    x = lfilter([1], [1, -0.5], rng.normal(size=row_count))
    return pd.DataFrame({"x": x, "y": lfilter([1], [1, -0.3], 0.8 * np.roll(x, lag) + rng.normal(size=row_count))})


def index_by_code(diagnostics):
    return {diagnostic.code: diagnostic for diagnostic in diagnostics}


def collect_diagnostics(data, **options):
    return index_by_code(prepare_data(data, DataOptions(**options)).diagnostics)


@pytest.mark.parametrize(
    ("frequency", "amount", "unit", "text"),
    [
        ("D", 1, "day", "1 day"),
        ("MS", 1, "month", "1 month"),
        ("QE", 3, "month", "3 months"),
        ("5min", 5, "minute", "5 minutes"),
    ],
)
def test_step_size_is_inferred_despite_missing_steps(rng, frequency, amount, unit, text):
    data = simulate_lagged_pair(rng, 600).assign(when=pd.date_range("1800-01-01", periods=600, freq=frequency))
    diagnostic = collect_diagnostics(data[rng.random(600) < 0.5], lags=1)["time_step_calendar"]
    assert (diagnostic.columns, diagnostic.values) == (("when",), {"amount": amount, "unit": unit})
    assert str(diagnostic) == f"A step is {text}."


def test_irregular_times_are_resampled(rng):
    data = simulate_lagged_pair(rng).assign(t=rng.exponential(size=1500).cumsum())
    diagnostic = collect_diagnostics(data, time="t")["time_resampled_numeric"]
    assert (diagnostic.columns, diagnostic.values) == (("t",), {"step_size": 3})


def test_tied_times_disable_lags(rng):
    data = simulate_lagged_pair(rng).assign(t=np.arange(1500) // 10)
    prepared = prepare_data(data, DataOptions(time="t"))
    assert prepared.design.lags == ()
    assert index_by_code(prepared.diagnostics)["lags_skipped_tied_times"].columns == ("t",)
    with pytest.raises(propter.InputError, match="group="):
        prepare_data(data, DataOptions(time="t", lags=1))


def test_lags_do_not_skip_missing_steps(rng):
    data = simulate_lagged_pair(rng, 3000).assign(t=range(3000))[rng.random(3000) < 0.6]
    assert propter.discover(data[::-1], time="t").effect("x[t-1]", "y").estimate == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize(("frequency", "date_format", "unit"), [("D", "%Y%m%d", "day"), ("MS", "%Y%m", "month")])
def test_integer_dates_have_no_missing_steps_at_rollover(rng, frequency, date_format, unit):
    dates = pd.date_range("1990-01-01", periods=300, freq=frequency).strftime(date_format).astype(int)
    diagnostics = collect_diagnostics(simulate_lagged_pair(rng, 300).assign(when=dates), time="when")
    assert diagnostics["time_step_calendar"].values == {"amount": 1, "unit": unit}
    assert "time_steps_missing" not in diagnostics


@pytest.mark.parametrize("holidays", [[], [40, 101]])
def test_working_days_give_same_edges_as_row_numbers(rng, holidays):
    days = pd.bdate_range("2021-01-06", periods=300)
    data = simulate_lagged_pair(rng, 300).assign(day=days, row=range(300)).drop(holidays)
    by_day, by_row = (
        propter.discover(data, time="day", ignore=["row"]),
        propter.discover(data, time="row", ignore=["day"]),
    )
    assert by_day.edges.equals(by_row.edges)
    assert "time_step_working" in index_by_code(by_day.diagnostics)
    missing = [diagnostic.values for diagnostic in by_day.diagnostics if diagnostic.code == "time_steps_missing"]
    assert missing == ([{"step_count": 2}] if holidays else [])


def test_isolated_long_lag_is_selected_and_restored_on_load(rng, tmp_path, monkeypatch):
    data = simulate_lagged_pair(rng, lag=24).assign(t=np.arange(1500) / 4)
    result = propter.discover(data, time="t")
    assert ("x[t-24]", "y", "directed") in result.graph.edges
    assert 24 in index_by_code(result.diagnostics)["lags_selected"].values["lags"]
    monkeypatch.setattr(pipeline, "select_lags", lambda *_: (2,))
    monkeypatch.setattr(pipeline, "find_step_size", lambda *_: 1.0)
    loaded = propter.load(result.save(tmp_path), data=data)
    assert loaded.effect("x", "y").estimate == result.effect("x", "y").estimate


@pytest.mark.parametrize(
    ("compute_term", "code", "expected_values"),
    [
        (lambda t: t / 100, "trend_removed", {}),
        (lambda t: 4.0 * (t % 7 == 0), "seasonality_removed", {"period": 7, "unit": "step"}),
        (
            lambda t: 2 * np.sin(2 * np.pi * t / 52.18),
            "seasonality_removed",
            {"period": pytest.approx(52.45, abs=0.46), "unit": "step"},
        ),
        (lambda t: 4.0 * (t >= 300), "level_shifts_removed", {"times": ["300"]}),
    ],
)
def test_shared_deterministic_term_is_reported_and_adds_no_edge(rng, compute_term, code, expected_values):
    t = np.arange(720)
    data = pd.DataFrame({name: compute_term(t) + rng.normal(size=720) for name in "abcd"}).assign(t=t)
    result = propter.discover(data, time="t", lags=2)
    assert not get_adjacencies(result.summary)
    assert (code, expected_values) in [(diagnostic.code, diagnostic.values) for diagnostic in result.diagnostics]


def test_random_walks_are_not_detrended(rng):
    diagnostics = collect_diagnostics(pd.DataFrame(rng.normal(size=(500, 8)).cumsum(axis=0)), lags=1)
    assert not [code for code in diagnostics if code.endswith("_removed")]


@pytest.mark.parametrize("is_latent", [True, False])
def test_factor_is_removed_only_if_latent(rng, is_latent):
    market = lfilter([1], [1, -0.6], rng.normal(size=1500))
    data = pd.DataFrame(market[:, None] * rng.uniform(0.6, 1.2, 12) + rng.normal(size=(1500, 12))).add_prefix("s")
    data["s1"] += 0.4 * data.s0.shift(fill_value=0)
    result = propter.discover(data if is_latent else data.assign(market=market), lags="auto")
    assert ("series_latent_factors_removed" in index_by_code(result.diagnostics)) == is_latent
    assert ("s0", "s1", "directed") in result.summary.edges
    assert (
        sum("market" not in pair for pair in get_adjacencies(result.summary)) <= 2
    )  # Allows one false positive in 66 pairs.


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "Australia/Sydney", "America/Los_Angeles"])
@pytest.mark.parametrize(("frequency", "max_missing"), [("B", 0), ("bh", 1)])
def test_weekends_and_nights_are_skipped_in_any_time_zone(rng, zone, frequency, max_missing):
    """The night at the end of daylight saving time may count as a missing step."""
    times = pd.date_range("2021-01-04", periods=2000, freq=frequency).tz_localize(zone)
    diagnostics = collect_diagnostics(simulate_lagged_pair(rng, 2000).assign(t=times), time="t", lags=1, prepare=False)
    assert diagnostics["time_step_working"].values == {"amount": 1, "unit": "day" if frequency == "B" else "hour"}
    missing = diagnostics.get("time_steps_missing")
    assert missing is None or missing.values["step_count"] <= max_missing


@pytest.mark.parametrize(("frequency", "amount", "unit"), [("W", 1, "week"), ("Q", 3, "month"), ("Y", 1, "year")])
def test_periods_are_times(rng, frequency, amount, unit):
    data = simulate_lagged_pair(rng, 60).set_axis(pd.period_range("1950", periods=60, freq=frequency, name="t"))
    assert collect_diagnostics(data, time="t")["time_step_calendar"].values == {"amount": amount, "unit": unit}


def test_strong_sinusoid_has_its_own_period(rng):
    times = np.arange(720)
    for _ in range(4):
        values = 20 * np.sin(2 * np.pi * times / 24) + rng.normal(size=(1, 720))
        assert [*find_deterministic_terms(values, times).season_columns] == [24]


def test_step_and_calendar_columns_are_not_absorbed(rng):
    times = np.arange(400)
    law, weekend = 1.0 * (times >= 300), 1.0 * ((times % 7 > 4) | (times % 101 == 0))
    sales = -4 * law + 3 * weekend + 3 * (times % 7 == 0) + rng.normal(size=400)
    terms = find_deterministic_terms(np.array([law, weekend, sales]), times)
    assert (terms.shift_columns, terms.season_columns) == ({}, {7: [2]})
    for cause in (law, weekend):
        assert compute_residuals(cause, terms.build_basis(times)).var() > 0.95 * cause.var()


def test_only_knowledge_gives_exactly_zero_lagged_effect(rng):
    data = simulate_lagged_pair(rng)
    effect = propter.discover(data, lags=1).effect("y", "x")
    assert -0.3 < effect.low < 0 < effect.high < 0.3
    assert propter.discover(data, lags=1, fixed=["x"]).effect("y", "x").route == "knowledge"
