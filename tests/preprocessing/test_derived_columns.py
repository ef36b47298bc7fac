"""Of columns that determine one another, the source stays a variable and the computed one is excluded."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import propter
from tests.preprocessing.helpers import prepare_frame

ROW_COUNT = 800


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def find_excluded_columns(columns, **options) -> list[str]:
    """Return the excluded columns, which must not depend on the order of the columns."""
    frame = pd.DataFrame(columns)
    excluded = prepare_frame(frame, **options).excluded_columns
    assert prepare_frame(frame.iloc[:, ::-1], **options).excluded_columns == excluded[::-1]
    return excluded


@pytest.mark.parametrize("seed", range(10))
def test_bmi_of_unrounded_measurements_is_excluded(seed):
    rng = np.random.default_rng(seed)
    height = rng.normal(170, 9, ROW_COUNT)
    weight = rng.normal(75 + 0.9 * (height - 170), 9)
    columns = {"height": height.round(1), "weight": weight.round(1), "bmi": (1e4 * weight / height**2).round(2)}
    assert find_excluded_columns(columns, use_names=False) == ["bmi"]


@pytest.mark.parametrize(("mean_cost_fraction", "use_names"), [(0.9, False), (0.5, True)])
def test_profit_is_excluded_by_its_sign_or_its_name(rng, mean_cost_fraction, use_names):
    revenue = rng.lognormal(8, 0.4, ROW_COUNT).round(2)
    cost = (revenue * rng.normal(mean_cost_fraction, 0.1, ROW_COUNT)).round(2)
    columns = {"total_revenue": revenue, "cost": cost, "profit": revenue - cost}
    assert find_excluded_columns(columns, use_names=use_names) == ["profit"]
    (derived,) = prepare_frame(columns, use_names=use_names).derived_columns
    parts = np.array([columns[name] for name in derived.parts])
    np.testing.assert_allclose(derived.compute_values(parts), columns["profit"], atol=1e-6)


@pytest.mark.parametrize("level_count", [20, 48, 80, 500])
@pytest.mark.parametrize("transform", [np.square, np.log, lambda x: np.sqrt(x).round(5), lambda x: x.rank(pct=True)])
def test_monotone_transform_is_excluded_and_invertible(rng, level_count, transform):
    age = pd.Series(18 + rng.integers(level_count, size=ROW_COUNT))
    columns = {"transformed": transform(age), "age": age, "y": rng.normal(age, 10)}
    assert find_excluded_columns(columns) == ["transformed"]
    assert prepare_frame(columns).derived_columns[0].is_invertible


def test_effect_of_a_copy_is_adjusted_like_that_of_its_original(rng):
    age = rng.normal(size=ROW_COUNT)
    dose = (10 + age + rng.normal(size=ROW_COUNT)).round(2)
    frame = pd.DataFrame({"age": age, "dose": dose, "dose_mg": 1000 * dose, "y": rng.normal(2 * dose + 3 * age)})
    result = propter.discover(frame, "boss", knowledge=propter.Knowledge(tiers=[["age"], ["dose"], ["y"]]))
    assert result.source.excluded_columns == ["dose_mg"]
    assert result.effect("dose", "y").estimate == pytest.approx(2, abs=0.15)
    assert 1000 * result.effect("dose_mg", "y").estimate == pytest.approx(result.effect("dose", "y").estimate, rel=1e-3)


@pytest.mark.parametrize("mean_increment", [3, 1000])
@pytest.mark.parametrize("options", [{"group": "site"}, {"ignore": ["site"]}])
def test_cumulative_sums_are_not_duplicates_in_any_row_order(rng, mean_increment, options):
    frame = pd.DataFrame(1 + rng.poisson(mean_increment, (ROW_COUNT, 6))).cumsum().add_prefix("total")
    frame["site"] = rng.integers(4, size=ROW_COUNT)
    for reordered in (frame, frame.sample(frac=1, random_state=0)):
        assert prepare_frame(reordered, **options).excluded_columns == ["site"]


@pytest.mark.parametrize("cut_points", [[6], [4.5], [5, 7, 8]])
@pytest.mark.parametrize("decimals", [2, 12])
def test_threshold_is_excluded_and_its_formula_reproduces_it(rng, cut_points, decimals):
    weight = rng.normal(7, 1.3, ROW_COUNT)
    columns = {"weight": weight.round(decimals), "band": -np.digitize(weight, cut_points), "y": rng.normal(weight)}
    assert find_excluded_columns(columns) == ["band"]
    (derived,) = prepare_frame(columns).derived_columns
    assert np.mean(derived.compute_values(weight[None]) == columns["band"]) > 0.99


def test_cause_that_separates_its_effect_is_not_a_threshold(rng):
    treated, noise, other = rng.integers(2, size=ROW_COUNT), *rng.normal(size=(2, ROW_COUNT))
    assert not find_excluded_columns({"treated": treated, "y": 8 * treated + noise, "other": other})


def test_threshold_with_a_discontinuous_effect_is_kept(rng):
    score = rng.normal(size=ROW_COUNT)
    assert not find_excluded_columns({"score": score, "admitted": score > 0, "y": rng.normal(score + (score > 0))})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observed_count", [6, ROW_COUNT // 2])
def test_source_that_is_constant_where_the_column_is_observed_is_no_threshold(rng, observed_count):
    is_observed, (wait, y) = np.arange(20 * ROW_COUNT) < observed_count, rng.random((2, 20 * ROW_COUNT))
    flag = np.where(is_observed, np.arange(len(y)) % 2, np.nan)
    assert not find_excluded_columns({"flag": flag, "wait": wait * ~is_observed, "y": y}, wild=False)


def test_period_of_a_balanced_panel_is_not_a_threshold(rng):
    year = rng.permutation(2000 + np.arange(ROW_COUNT) % 20)
    assert not find_excluded_columns({"year": year, "post": year >= 2010, "y": rng.normal(year / 10)})


@pytest.mark.parametrize("method", ["auto", "boss", "pc", "direct-lingam"])
@pytest.mark.parametrize("options", [{}, {"lags": 1}])
def test_outcome_that_is_an_exact_sum_is_adjacent_only_to_its_parts(rng, method, options):
    temperature, *noise = lfilter([1], [1, -0.5 * len(options)], rng.uniform(-1, 1, (3, ROW_COUNT)))
    casual, registered = temperature + noise[0], 2 * temperature + noise[1]
    frame = pd.DataFrame({"temperature": temperature, "casual": casual, "registered": registered})
    result = propter.discover(frame.eval("total = casual + registered"), method, outcome="total", n_jobs=1, **options)
    assert {edge for edge in result.graph.edges if "total" in edge.source + edge.target} == {
        ("casual", "total", "directed"),
        ("registered", "total", "directed"),
    }
    assert result.edges.query("target == 'total'").weight.tolist() == pytest.approx([1, 1], abs=0.01)
    assert {"temperature", "casual"} in [set(edge[:2]) for edge in result.graph.edges]
    assert "by definition" in str(result.explain("casual", "total"))
    assert "computed from 'casual' and 'registered'" in result.explain("temperature", "total")
