from dataclasses import replace

import numpy as np
import pandas as pd
import pyfixest
import pytest

from propter.effects.estimators.difference_in_differences import compute_event_study, estimate_difference_in_differences
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.panel import count_treated_units, is_absorbing
from propter.effects.estimators.sample import Covariate, Sample
from tests.helpers import SHARED, needs_shared

NEVER = 99


def simulate_panel(seed=0, unit_count=120, adoption_periods=(3, 5, 6, NEVER), noise=0.3):
    """Return 8 periods of a panel with a common trend. The effect is 1 at adoption and grows by 0.5 in each period."""
    random = np.random.default_rng(seed)
    unit, period = np.repeat(np.arange(unit_count), 8), np.tile(np.arange(8), unit_count)
    adoption = np.resize(adoption_periods, unit_count)[unit]
    treated = 1.0 * (period >= adoption)
    y = random.normal(0, 2, unit_count)[unit] - period + treated * (1 + 0.5 * (period - adoption))
    y += random.normal(0, noise, len(y))
    return pd.DataFrame({"unit": unit, "period": period, "adoption": adoption, "treated": treated, "y": y})


def build_arguments(data, **options):
    return Sample(data.treated.to_numpy(), data.y.to_numpy(), **options), data.unit.to_numpy(), data.period.to_numpy()


def compute_unit_effects(data):
    """Return each treated unit's effects by event time, one two-by-two comparison at a time."""
    outcome, adoption = data.pivot(index="unit", columns="period", values="y"), data.groupby("unit").adoption.first()
    effects = {}
    for unit, start in adoption[adoption < NEVER].items():
        for period in outcome.columns.drop(start - 1):
            change = outcome[period] - outcome[start - 1]
            effects[unit, period - start] = change[unit] - change[adoption > max(period, start)].mean()
    return pd.Series(effects).unstack()


def test_estimates_match_two_by_two_comparisons_on_unbalanced_panel():
    data = simulate_panel(unit_count=24)
    is_kept = (np.random.default_rng(1).random(len(data)) < 0.8) | (data.period - data.adoption).isin([-1, 0])
    data = data[is_kept | (data.adoption == NEVER) & (data.unit < 12)]
    expected, event_study = compute_unit_effects(data), compute_event_study(*build_arguments(data))
    overall = estimate_difference_in_differences(*build_arguments(data))
    assert overall.value == pytest.approx(expected.loc[:, 0:].mean(axis=1).mean())
    assert {time: point.value for time, point in event_study.items()} == pytest.approx(expected.mean().to_dict())
    at_horizon = estimate_difference_in_differences(*build_arguments(data), horizon=2)
    assert at_horizon.interval == pytest.approx(event_study[2].interval)


@pytest.mark.parametrize("cluster_size", [1, 3])
def test_event_study_of_one_cohort_matches_pyfixest(cluster_size):
    data = simulate_panel(adoption_periods=np.repeat([4, NEVER], cluster_size))
    data = data.assign(cluster=data.unit // cluster_size, weight=1.0 + data.unit % 5, ever=1.0 * (data.adoption == 4))
    data["y"] += np.random.default_rng(1).normal(0, 0.3, (120, 8))[data.cluster, data.period]
    formula = "y ~ i(period, ever, ref=3) | unit + period"
    expected = pyfixest.feols(formula, data, weights="weight", vcov={"CRV1": "cluster"})
    arguments = build_arguments(data, sample_weight=data.weight.to_numpy(), clusters=(data.cluster.to_numpy(),))
    points = compute_event_study(*arguments).values()
    assert [point.value for point in points] == pytest.approx(expected.coef().to_list(), abs=1e-5)
    assert [point.standard_error for point in points] == pytest.approx(expected.se().to_list(), rel=0.05)


def test_dynamic_effect_is_recovered_without_never_treated_units():
    event_study = compute_event_study(*build_arguments(simulate_panel(adoption_periods=(2, 4, 7))))
    assert [event_study[time].value for time in range(5)] == pytest.approx([1, 1.5, 2, 2.5, 3], abs=0.25)


def test_unit_with_missing_period_before_adoption_is_kept():
    data = simulate_panel().query("period != adoption - 1")
    estimate = estimate_difference_in_differences(*build_arguments(data), horizon=0)
    assert estimate.value == pytest.approx(1, abs=0.15)
    assert estimate.checks["treated_unit_count"] == 90


def test_covariate_removes_differential_trend():
    data = simulate_panel()
    size = np.random.default_rng(1).normal(size=120)[data.unit] + (data.adoption < NEVER).to_numpy()
    data["y"] += 0.5 * size * data.period
    unadjusted = estimate_difference_in_differences(*build_arguments(data), horizon=1)
    adjusted = estimate_difference_in_differences(
        *build_arguments(data, covariates=(Covariate("size", size),)), horizon=1
    )
    assert unadjusted.low > 1.5
    assert [diagnostic.code for diagnostic in unadjusted.diagnostics] == ["pre_trends_differ"]
    assert adjusted.low < 1.5 < adjusted.high
    assert adjusted.checks["pre_trend_p_value"] > 0.05


def test_estimate_is_independent_of_row_order_and_of_repeated_rows():
    data = simulate_panel()
    expected = estimate_difference_in_differences(*build_arguments(data))
    shuffled = pd.concat([data, data]).sample(frac=1, random_state=0)
    estimate = estimate_difference_in_differences(*build_arguments(shuffled.assign(unit=500 - 2 * shuffled.unit)))
    assert estimate.interval == pytest.approx(expected.interval)


def test_treated_units_in_region_without_controls_are_excluded():
    data = simulate_panel(adoption_periods=(4, NEVER))
    region = 1.0 * ((data.adoption == 4) & (data.unit < 20)).to_numpy()
    data["y"] += region * data.period
    estimate = estimate_difference_in_differences(*build_arguments(data, covariates=(Covariate("region", region),)))
    assert estimate.value == pytest.approx(
        estimate_difference_in_differences(*build_arguments(data[region == 0])).value
    )
    assert estimate.diagnostics[-1].values == {"unit_count": 10}


def test_rounding_error_is_not_a_pre_trend():
    assert estimate_difference_in_differences(*build_arguments(simulate_panel(noise=0))).diagnostics == ()


def test_always_treated_units_are_excluded_and_reported():
    data = simulate_panel(adoption_periods=(0, 4, NEVER))
    estimate = estimate_difference_in_differences(*build_arguments(data))
    assert estimate.value == pytest.approx(1.75, abs=0.2)
    assert estimate.diagnostics[-1].values == {"unit_count": 40}
    assert count_treated_units(data.treated.to_numpy(), data.unit.to_numpy(), data.period.to_numpy()) == 40


@pytest.mark.parametrize(
    ("adoption_periods", "horizon"), [((4,), None), ((4, *[NEVER] * 119), None), ((4, NEVER), 4)], ids=str
)
def test_panel_without_comparison_is_not_estimable(adoption_periods, horizon):
    arguments = build_arguments(simulate_panel(adoption_periods=adoption_periods))
    with pytest.raises(NotEstimableError, match="two treated units"):
        estimate_difference_in_differences(*arguments, horizon=horizon)


def test_treatment_assigned_to_one_cluster_is_not_estimable():
    sample, units, periods = build_arguments(simulate_panel(adoption_periods=(4, NEVER, NEVER, NEVER)))
    with pytest.raises(NotEstimableError, match="clusters"):
        estimate_difference_in_differences(replace(sample, clusters=(units % 4,)), units, periods)


@pytest.mark.parametrize(
    ("treatment", "expected"),
    [([0, 1, 1, 0, 0, 0], True), ([0, 1, 0, 0, 0, 1], False), ([1, 1, 1, 0, 0, 0], False), ([0, 1, 2, 0, 0, 0], False)],
)
def test_is_absorbing(treatment, expected):
    assert is_absorbing(np.array(treatment), np.repeat([0, 1], 3), np.tile([0, 1, 2], 2)) is expected


@needs_shared
def test_minimum_wage_effect_matches_published_value():
    data = pd.read_csv(SHARED / "effects/mpdta/data.csv.gz")
    data = data.rename(columns={"county": "unit", "year": "period", "treatment": "treated", "outcome": "y"})
    estimate = estimate_difference_in_differences(*build_arguments(data))
    assert estimate.value == pytest.approx(-0.031, abs=0.001)
    assert estimate.standard_error == pytest.approx(0.0126, rel=0.05)
