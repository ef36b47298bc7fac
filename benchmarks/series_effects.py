"""Effects in time series: coverage after discovery, and agreement with statsmodels' regression with ARMA errors."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
lazy from statsmodels.tsa.arima.model import ARIMA

import propter
from benchmarks.page import Rows, mark_if_missed

_BURN_IN = 100


class Trial(NamedTuple):
    """The true effect of x on y. `exogenous` and `order` give the true regression with ARMA errors, if there is one."""

    columns: dict[str, np.ndarray]
    truth: float
    exogenous: np.ndarray | None = None
    order: tuple[int, int, int] = (1, 0, 0)
    horizon: int | None = None


def _simulate_arma(rng: np.random.Generator, count: int, ar: float = 0, ma: float = 0) -> np.ndarray:
    return lfilter([1, ma], [1, -ar], rng.normal(size=count + _BURN_IN))[_BURN_IN:]


def _simulate_regression(rng: np.random.Generator, slope: float, ar: float, ma: float = 0, count: int = 300) -> Trial:
    x = _simulate_arma(rng, count, 0.7)
    return Trial({"x": x, "y": slope * x + _simulate_arma(rng, count, ar, ma)}, slope, x, (1, 0, int(ma != 0)))


def _simulate_carry_over(rng: np.random.Generator, slope: float, horizon: int | None = None) -> Trial:
    x = _simulate_arma(rng, 300 + _BURN_IN, 0.7)
    y = lfilter([1], [1, -0.6], slope * np.roll(x, 1) + rng.normal(size=len(x)))
    truth = slope * (1 - 0.6 ** (horizon or np.inf)) / 0.4
    return Trial({"x": x[_BURN_IN:], "y": y[_BURN_IN:]}, truth, horizon=horizon)


def _simulate_system(rng: np.random.Generator) -> Trial:
    """z confounds x and y, m mediates, and y feeds back into x."""
    z, x, m, y = rng.normal(size=(4, 400 + _BURN_IN))
    for t in range(1, len(z)):
        z[t] += 0.6 * z[t - 1]
        x[t] += 0.4 * x[t - 1] + 0.6 * z[t - 1] - 0.25 * y[t - 1]
        m[t] += 0.3 * m[t - 1] + 0.7 * x[t - 1]
        y[t] += 0.4 * y[t - 1] + 0.6 * m[t - 1] + 0.5 * z[t - 1]
    return Trial({"x": x[_BURN_IN:], "y": y[_BURN_IN:], "z": z[_BURN_IN:], "m": m[_BURN_IN:]}, 1.0)


def _simulate_step(rng: np.random.Generator, ar: float, count: int, start: int, carry_over: float = 0) -> Trial:
    time = np.arange(count)
    x, season = 1.0 * (time >= start), np.sin(2 * np.pi * time / 12)
    effects = lfilter([1 - carry_over], [1, -carry_over], -4 * x)
    y = effects + 0.02 * time + 3 * season + _simulate_arma(rng, count, ar)
    exogenous = None if carry_over else np.column_stack([x, time / count, season])
    return Trial({"x": x, "y": y}, effects[start:].mean(), exogenous)


DESIGNS: dict[str, Callable[[np.random.Generator], Trial]] = {
    "AR(1) errors, 0.5": partial(_simulate_regression, slope=1, ar=0.5),
    "AR(1) errors, 0.95": partial(_simulate_regression, slope=2, ar=0.95),
    "ARMA(1, 1) errors": partial(_simulate_regression, slope=1, ar=0.6, ma=0.5),
    "AR(1) errors, 60 steps": partial(_simulate_regression, slope=1, ar=0.5, count=60),
    "no effect": partial(_simulate_regression, slope=0, ar=0.7),
    "carry-over": partial(_simulate_carry_over, slope=1),
    "carry-over, weak": partial(_simulate_carry_over, slope=0.25),
    "carry-over, horizon=2": partial(_simulate_carry_over, slope=1, horizon=2),
    "confounder, mediator and feedback": _simulate_system,
    "step at 170 of 200, errors 0.3": partial(_simulate_step, ar=0.3, count=200, start=170),
    "step at 60 of 100, errors 0.7": partial(_simulate_step, ar=0.7, count=100, start=60),
    "step with a gradual effect": partial(_simulate_step, ar=0.5, count=200, start=150, carry_over=0.5),
}


def _estimate_effect(trial: Trial) -> Any:
    """The graph is discovered. Where y cannot cause x, that is declared."""
    fixed = [] if "m" in trial.columns else ["x"]
    result = propter.discover(
        trial.columns | {"time": np.arange(len(trial.columns["x"]))}, time="time", fixed=fixed, progress=False, n_jobs=1
    )
    return result.effect("x", "y", horizon=trial.horizon)


def measure_coverage(seeds: int = 100) -> Rows:
    """A refusal counts as a miss."""
    yield "design", "trials", "coverage", "median error", "median width"
    coverages = []
    for index, (name, simulate) in enumerate(DESIGNS.items()):
        trials = [simulate(np.random.default_rng([index, seed])) for seed in range(seeds)]
        effects = pd.DataFrame([(each.estimate, each.low, each.high) for each in map(_estimate_effect, trials)])
        errors, lows, highs = (effects.to_numpy(float) - [[trial.truth] for trial in trials]).T
        coverage = np.mean((lows <= 0) & (highs >= 0))
        coverages.append(coverage)
        marked = mark_if_missed(coverage, 0.92 <= coverage <= 0.98)
        yield name, seeds, marked, f"{np.nanmedian(errors):.3f}", f"{np.nanmedian(highs - lows):.3g}"
    pooled = np.mean(coverages)
    yield "all", seeds * len(DESIGNS), mark_if_missed(pooled, 0.92 <= pooled <= 0.98), "", ""


def compare_with_statsmodels(seeds: int = 10) -> Rows:
    """statsmodels is given the true regressors and the true order."""
    yield "design", "trials", "median difference, in standard errors", "median ratio of standard errors"
    for name, simulate in DESIGNS.items():
        records = []
        for seed in range(seeds):
            if (trial := simulate(np.random.default_rng(seed))).exogenous is not None:
                with warnings.catch_warnings(action="ignore"):
                    reference = ARIMA(trial.columns["y"], trial.exogenous, trial.order).fit()
                effect, error = _estimate_effect(trial), reference.bse[1]
                records.append((abs(effect.estimate - reference.params[1]) / error, effect.standard_error / error))
        if records:
            yield name, seeds, *(f"{value:.2f}" for value in np.median(records, axis=0))


TABLES = {"coverage": measure_coverage, "statsmodels": compare_with_statsmodels}
