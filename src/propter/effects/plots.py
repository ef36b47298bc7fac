"""Matplotlib plots of an `Effect`, of an outcome's drivers and of a `Policy`."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

from propter.core.errors import InputError
from propter.effects.effect import Effect
from propter.effects.policy import Policy


def plot_effect(effect: Effect, axes: Any = None) -> Any:
    """Draw on `axes`, or on those of a new figure, and return them."""
    if effect.estimate is None:
        raise InputError(f"There is no estimate to plot. {effect.note}")
    axes = axes or plt.subplots(layout="constrained")[1]
    if (survival_curves := effect.survival_curves) is not None:
        for level, curve in survival_curves.groupby("level", sort=False):
            _draw_band(axes, curve.time, curve.rename(columns={"survival": "effect"}), str(level))
        axes.set(xlabel=effect.outcome, ylabel="Survival probability")
        axes.legend(title=effect.cause)
        return axes

    if (series := effect.counterfactual) is not None:
        axes.plot(series.time, series.observed, color="black", linewidth=1, label="Observed")
        _draw_band(axes, series.time, series.rename(columns={"counterfactual": "effect"}), "Counterfactual")
        axes.axvline(series.time[series.counterfactual.notna()].iloc[0], color="grey", linewidth=0.8, linestyle="--")
        axes.set(title=f"{effect.outcome!r} without the change in {effect.cause!r}", ylabel=effect.outcome)
        axes.legend()
        return axes

    axes.axhline(float(effect.scale != "difference"), color="grey", linewidth=0.8)
    measure = "Effect on" if effect.scale == "difference" else "Ratio of"
    axes.set(xlabel=effect.cause, ylabel=f"{measure} {effect.target}")
    if (event_study := effect.event_study) is not None:
        _draw_error_bars(axes, event_study.period, event_study)
        axes.axvline(-0.5, color="grey", linewidth=0.8, linestyle="--")
        axes.set(xlabel="Periods since adoption", ylabel=f"Effect on {effect.outcome!r}")
        axes.locator_params("x", integer=True)
    elif effect.curve is None:
        interval = pd.DataFrame({"effect": [effect.estimate], "low": [effect.low], "high": [effect.high]})
        _draw_error_bars(axes, [effect.change], interval)
    elif effect.route == "response":
        _draw_band(axes, effect.curve.step, effect.curve)
        axes.set(xlabel=f"Steps since {effect.cause!r} changed")
    elif " instead of " in effect.change:
        _draw_error_bars(axes, effect.curve.value.astype(str), effect.curve)
    else:
        _draw_band(axes, effect.curve.value, effect.curve)
    return axes


def _draw_band(axes: Any, positions: Any, intervals: pd.DataFrame, label: str | None = None) -> None:
    (line,) = axes.plot(positions, intervals.effect, label=label)
    axes.fill_between(positions, intervals.low, intervals.high, color=line.get_color(), alpha=0.2, linewidth=0)


def _draw_error_bars(axes: Any, positions: Any, intervals: pd.DataFrame) -> None:
    margins = [intervals.effect - intervals.low, intervals.high - intervals.effect]
    axes.errorbar(positions, intervals.effect, margins, fmt="o", capsize=3)


def plot_drivers(drivers: pd.DataFrame, axes: Any = None) -> Any:
    """Draw a forest plot on `axes`, or on those of a new figure, and return them. Grey intervals include zero."""
    if (shown := drivers[drivers.effect.notna()].reset_index(drop=True)).empty:
        raise InputError("There is no estimate to plot.")
    axes = axes or plt.subplots(figsize=(7, 1 + 0.35 * len(shown)), layout="constrained")[1]
    colours = ["C0" if is_clear else "grey" for is_clear in shown.clear]
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.hlines(shown.index, shown.low, shown.high, colours)
    axes.scatter(shown.effect, shown.index, c=colours, zorder=3)
    axes.set_yticks(shown.index, shown.cause + ": " + shown.change, parse_math=False)
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.set_xlabel(f"Effect on {drivers.attrs['target']}", parse_math=False)
    return axes


def plot_qini_curve(policy: Policy, axes: Any = None) -> Any:
    """Draw on `axes`, or on those of a new figure, and return them."""
    axes, curve = axes or plt.subplots(layout="constrained")[1], policy.qini
    _draw_band(axes, curve.fraction, curve.rename(columns={"gain": "effect"}), "By predicted effect")
    axes.plot(curve.fraction, curve.random, color="grey", linestyle="--", label="At random")
    direction = "Decrease" if policy.minimize else "Increase"
    axes.set(xlabel="Fraction of the rows treated", ylabel=f"{direction} in {policy.target}")
    axes.legend()
    return axes
