from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.sample import Covariate, Sample
from propter.effects.estimators.synthetic_did import compute_trajectories, estimate_synthetic_did
from tests.helpers import SHARED, needs_shared


def simulate_panel(adoption_periods=(15,), unit_count=25):
    """Return 20 periods in which trends differ by unit and are steep in the treated units. The effect is 2."""
    random = np.random.default_rng(0)
    units, periods = np.repeat(np.arange(unit_count), 20), np.tile(np.arange(20), unit_count)
    slopes, adoption = np.linspace(-0.5, 0.5, unit_count), np.full(unit_count, 99)
    slopes[: len(adoption_periods)], adoption[: len(adoption_periods)] = 0.25, adoption_periods
    treatment = 1.0 * (periods >= adoption[units])
    outcome = random.normal(0, 3, unit_count)[units] + slopes[units] * periods + np.sin(periods) + 2 * treatment
    return Sample(treatment, outcome + random.normal(0, 0.1, len(units))), units, periods


@pytest.mark.parametrize("adoption_periods", [(15,), (12, 15, 15)])
def test_effect_is_recovered_where_trends_are_not_parallel(adoption_periods):
    estimate = estimate_synthetic_did(*simulate_panel(adoption_periods))
    assert estimate.value == pytest.approx(2, abs=0.25)
    assert 1 < estimate.low < 2 < estimate.high
    assert estimate.checks["placebo_p_value"] < 0.05


def test_standard_error_is_spread_of_placebo_estimates():
    sample, units, periods = simulate_panel(unit_count=8)
    rows = units > 0
    placebos = [
        estimate_synthetic_did(
            Sample(1.0 * ((units == unit) & (periods >= 15))[rows], sample.outcome[rows]), units[rows], periods[rows]
        ).value
        for unit in range(1, 8)
    ]
    assert estimate_synthetic_did(sample, units, periods).standard_error == pytest.approx(np.std(placebos, ddof=1))


def test_gap_between_trajectories_is_the_estimate():
    (trajectories,) = compute_trajectories(*simulate_panel())
    gaps = trajectories.treated - trajectories.synthetic
    assert trajectories.adoption_period == 15
    assert gaps[15:].mean() == pytest.approx(estimate_synthetic_did(*simulate_panel()).value)
    assert np.abs(gaps[:15]).max() < 0.5


def test_horizon_selects_one_period():
    sample, units, periods = simulate_panel()
    sample = replace(sample, outcome=sample.outcome + 5 * sample.treatment * (periods == 17))
    assert estimate_synthetic_did(sample, units, periods, horizon=2).value == pytest.approx(7, abs=0.4)
    with pytest.raises(NotEstimableError, match="horizon=5"):
        estimate_synthetic_did(sample, units, periods, horizon=5)


def test_time_varying_covariate_is_adjusted_for():
    sample, units, periods = simulate_panel()
    price = np.random.default_rng(1).normal(size=500) + 2 * sample.treatment
    covariates = Covariate("price", price), Covariate("region", 1.0 * (units % 3), True)
    sample = replace(sample, outcome=sample.outcome + 3 * price, covariates=covariates)
    assert estimate_synthetic_did(sample, units, periods).value == pytest.approx(2, abs=0.5)


def test_interval_is_independent_of_row_order_and_unit_codes():
    sample, units, periods = simulate_panel((15, 15), unit_count=10)
    order = np.random.default_rng(1).permutation(200)
    estimate = estimate_synthetic_did(sample.take_rows(order), 30 - units[order], periods[order])
    assert estimate.interval == pytest.approx(estimate_synthetic_did(sample, units, periods).interval)


def test_incomplete_control_is_excluded_and_reported():
    sample, units, periods = simulate_panel()
    rows = (units != 5) | (periods != 3)
    estimate = estimate_synthetic_did(sample.take_rows(rows), units[rows], periods[rows])
    assert estimate.checks["control_unit_count"] == 23
    assert [diagnostic.code for diagnostic in estimate.diagnostics] == ["incomplete_controls_excluded"]


def test_too_few_controls_or_coarser_clusters_are_not_estimable():
    with pytest.raises(NotEstimableError, match="3 never-treated units"):
        estimate_synthetic_did(*simulate_panel(unit_count=3))
    sample, units, periods = simulate_panel()
    with pytest.raises(NotEstimableError, match="clusters"):
        estimate_synthetic_did(replace(sample, clusters=(units // 2,)), units, periods)


@needs_shared
def test_proposition_99_effect_matches_published_value():
    data = pd.read_csv(SHARED / "effects/proposition99/data.csv.gz")
    sample = Sample(data.treatment.to_numpy(float), data.outcome.to_numpy())
    estimate = estimate_synthetic_did(sample, pd.factorize(data.state)[0], data.year.to_numpy())
    assert estimate.value == pytest.approx(-15.6, abs=0.05)
