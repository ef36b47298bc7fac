"""The standard plot of a study design: an event study, survival curves, or the counterfactual of a series."""

from typing import Any

import numpy as np
import pandas as pd

from propter.effects.effect import Effect
from propter.report.axes import Axis, format_line_points
from propter.report.privacy import MIN_CELL_SIZE

_MAX_SURVIVAL_CURVES = 5
_MAX_BINS = 100


def build_design_chart(effect: Effect, scale: int) -> dict[str, Any] | None:
    """Return the values of the `design_chart` macro, or None if there is no plot. `scale` multiplies effects."""
    if (curves := effect.survival_curves) is not None:
        return _build_survival_chart(effect, curves)
    if (event_study := effect.event_study) is not None:
        return _build_event_study_chart(effect, event_study, scale)
    if effect.counterfactual is not None:
        return _build_counterfactual_chart(effect, effect.counterfactual.dropna(subset="observed"))
    return None


def _build_counterfactual_chart(effect: Effect, series: pd.DataFrame) -> dict[str, Any] | None:
    """Each point is a mean over several steps, so that the page holds no single row."""
    steps = np.arange(len(series)) - series.counterfactual.notna().to_numpy().argmax()
    by_bin = (
        series.drop(columns="time").assign(step=steps).groupby(steps // max(MIN_CELL_SIZE, len(steps) // _MAX_BINS))
    )
    means = by_bin.mean()[by_bin.size() >= MIN_CELL_SIZE]
    if (after := means.dropna()).empty:
        return None
    x_axis = Axis.from_values(means.step, margin=0.01)
    y_axis = Axis.from_values(*means.observed, *after.low, *after.high)
    observed, counterfactual, lower, upper = (
        format_line_points(x_axis.to_position(rows.step), y_axis.to_position(rows[column]))
        for rows, column in [(means, "observed"), (after, "counterfactual"), (after, "low"), (after, "high")]
    )
    return {
        "kind": "counterfactual",
        "x_title": "Steps since the change",
        "y_title": effect.outcome,
        "x_ticks": x_axis.build_ticks(6),
        "y_ticks": y_axis.build_ticks(),
        "series": [
            {"label": "observed", "line": " ".join(observed), "band": ""},
            {"label": "without the change", "line": " ".join(counterfactual), "band": " ".join(lower + upper[::-1])},
        ],
    }


def _build_survival_chart(effect: Effect, curves: pd.DataFrame) -> dict[str, Any]:
    x_axis, y_axis = Axis(0, curves.time.max()), Axis(min(np.floor(10 * curves.low.min()) * 10, 90), 100)
    series = []
    for level, curve in [*curves.groupby("level", sort=False)][:_MAX_SURVIVAL_CURVES]:
        line, lower, upper = (
            format_line_points(x_axis.to_position(curve.time), y_axis.to_position(100 * curve[column]))
            for column in ("survival", "low", "high")
        )
        series.append({"label": level, "line": " ".join(line), "band": " ".join(lower + upper[::-1])})
    return {
        "kind": "survival",
        "x_title": effect.outcome,
        "y_title": "Percent with no event yet",
        "x_ticks": x_axis.build_ticks(6),
        "y_ticks": y_axis.build_ticks(),
        "series": series,
    }


def _build_event_study_chart(effect: Effect, event_study: pd.DataFrame, scale: int) -> dict[str, Any]:
    periods, values = event_study.period.to_numpy(), scale * event_study[["effect", "low", "high"]].to_numpy()
    values = np.where(np.isnan(values), values[:, :1], values)  # A synthetic control has no pointwise interval.
    x_axis, y_axis = Axis(periods.min() - 0.5, periods.max() + 0.5), Axis.from_values(0, *values.ravel())
    return {
        "kind": "event_study",
        "x_title": "Periods since adoption",
        "y_title": f"Change in {effect.outcome}{', in percentage points' * (scale != 1)}",
        "x_ticks": [tick for tick in x_axis.build_ticks(9) if not tick[1].endswith(".5")],
        "y_ticks": y_axis.build_ticks(),
        "zero_position": y_axis.to_position(0),
        "adoption_position": x_axis.to_position(-0.5),
        "has_intervals": bool(event_study.low.notna().all()),
        "points": np.column_stack([x_axis.to_position(periods), y_axis.to_position(values), periods >= 0]).tolist(),
    }
