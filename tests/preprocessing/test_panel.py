"""Fixed effects, group-level columns and the Nickell bias correction."""

import numpy as np
import pandas as pd
import pytest

import propter
from propter.core.diagnostics import Diagnostic
from propter.preprocessing.panel.fixed_effects import FixedEffects


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_panel(rng, autocorrelation, wave_count=4, person_count=1500, burn_in=20):
    intercepts, values, frames = rng.normal(size=(person_count, 2)), np.zeros((person_count, 2)), []
    for wave in range(-burn_in, wave_count):
        values = intercepts + autocorrelation * values + rng.normal(size=(person_count, 2))
        frames.append(pd.DataFrame(values, columns=["x", "y"]).assign(person=range(person_count), year=wave))
    return pd.concat(frames[burn_in:], ignore_index=True)


@pytest.mark.parametrize("autocorrelation", [0, 0.3, 0.6])
def test_short_panel_autoregression_is_unbiased(rng, autocorrelation):
    result = propter.discover(simulate_panel(rng, autocorrelation), group="person", time="year", lags=1)
    assert len(result.graph.edges) == 2 * bool(autocorrelation)
    assert result.effect("x[t-1]", "x").estimate == pytest.approx(autocorrelation, abs=0.08)


@pytest.mark.parametrize("lags", [0, 1])
def test_group_level_treatment_keeps_its_edge_and_effect(rng, lags):
    data = simulate_panel(rng, 0, person_count=400).assign(treated=lambda frame: frame.person % 2)
    data["y"] += data.treated
    result = propter.discover(
        data, "dbn" if lags else "boss", group="person", time="year", lags=lags, randomized=["treated"]
    )
    assert result.summary.edges == (("treated", "y", "directed"),)
    assert Diagnostic.create("fixed_effects_removed", ["person"], group_count=400) in result.diagnostics
    assert Diagnostic.create("group_level_columns_retained", ["treated"]) in result.diagnostics
    effect = result.effect("treated", "y")
    assert effect.low < 1 < effect.high
    assert effect.high - effect.low == pytest.approx(4 * np.sqrt(1.25 * 4 / 400), rel=0.2)


def test_group_level_column_is_excluded_if_groups_are_few(rng):
    data = simulate_panel(rng, 0, wave_count=50, person_count=6).assign(treated=lambda frame: frame.person % 2)
    result = propter.discover(data, "pc", group="person", ignore=["year"])
    assert Diagnostic.create("group_constant_column_excluded", ["treated"], groupings=["person"]) in result.diagnostics


def test_two_way_within_transformation_matches_indicator_regression(rng):
    first_codes, second_codes, trend, values = *rng.integers(6, size=(2, 80)), *rng.normal(size=(2, 1, 80))
    design = np.vstack([np.eye(6)[first_codes].T, np.eye(6)[second_codes].T, trend]).T
    expected = values[0] - design @ np.linalg.lstsq(design, values[0])[0]
    effects = FixedEffects.from_labels(first_codes, second_codes).add_covariates(trend)
    assert effects.compute_within_residuals(values)[0] == pytest.approx(expected, abs=1e-5)
    assert effects.degrees_of_freedom == np.linalg.matrix_rank(design) - 1
