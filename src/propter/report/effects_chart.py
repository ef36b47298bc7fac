"""The forest plot of an outcome's drivers: effects with 95% confidence intervals, in the outcome's units."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from propter.core.errors import InputError
from propter.core.formatting import format_number
from propter.data.schema import Kind
from propter.discovery.edge_trends import detect_turning_point
from propter.discovery.record import Discovery
from propter.effects.drivers import rank_drivers
from propter.effects.effect import Effect
from propter.effects.values import format_value
from propter.report.answers import CUMULATIVE_RESPONSE_SUFFIX
from propter.report.axes import Axis, format_line_points
from propter.report.design_charts import build_design_chart
from propter.report.pages import translate_options
from propter.report.privacy import MIN_CELL_SIZE, is_pseudonym

_MAX_CHART_ROWS = 8
_MIN_UNCONDITIONAL_PROBABILITY = 0.9
_CRITICAL_Z = 1.96


def build_effects_chart(
    result: Discovery, outcome: str, include_rows: bool, translate_hint: Callable[[str], str]
) -> dict[str, Any]:
    """Return the values of `parts/effects.html`. If no effect can be estimated, `error` says why.

    A categorical outcome is charted by its modal level. Without `include_rows`, small cells are suppressed.
    """
    try:
        return _build_chart(result, outcome, _find_modal_level(result, outcome), include_rows, translate_hint)
    except InputError as error:
        if outcome not in result.graph.nodes:
            raise
        message = translate_options(str(error), translate_hint) or "Its drivers cannot be estimated."
        return {"outcome": outcome, "error": message, "rows": [], "omitted": [], "not_estimable": {}}


def format_signed(value: float) -> str:
    return f"{'+' if value > 0 else '−' if value < 0 else ''}{format_number(abs(value))}"


def _find_modal_level(result: Discovery, outcome: str) -> str | None:
    table = result.source.data.table
    if table is None or result.source.kinds.get(outcome) != Kind.CATEGORY:
        return None
    index = table.get_column_index(outcome)
    return format_value(table.variables[index], pd.Series(table.values[index]).mode()[0])


def _build_chart(
    result: Discovery, outcome: str, modal_level: str | None, include_rows: bool, translate_hint: Callable[[str], str]
) -> dict[str, Any]:
    candidates = rank_drivers(result, outcome, modal_level)
    estimated = candidates[candidates.effect.notna() & (candidates.low != candidates.high)]
    not_estimable = candidates.details[candidates.effect.isna()].head(_MAX_CHART_ROWS)
    charted, level = estimated.head(_MAX_CHART_ROWS), candidates.attrs["share_of"]
    scale = 100 if level else 1
    axis = Axis.from_values(0, *(scale * charted[["effect", "low", "high"]].to_numpy().ravel()))
    measure = candidates.attrs["target"] + ", in percentage points" * bool(level)
    effects = [effect if include_rows else suppress_small_cells(result, effect) for effect in charted.details]
    return {
        "outcome": outcome,
        "error": None,
        "measure": measure + CUMULATIVE_RESPONSE_SUFFIX * candidates.attrs["over_time"],
        "rows": [
            _build_row(*row, axis, scale, translate_hint) for row in zip(charted.itertuples(), effects, strict=True)
        ],
        "zero_position": axis.to_position(0),
        "ticks": axis.build_ticks(),
        "omitted": estimated.cause[_MAX_CHART_ROWS:].tolist(),
        "not_estimable": {effect.cause: translate_options(str(effect), translate_hint) for effect in not_estimable},
    }


def suppress_small_cells(result: Discovery, effect: Effect) -> Effect:
    """Drop the doses of the curve that are at a rare or pseudonymous level, or among the cause's extreme values."""
    table, is_over_time = result.source.data.table, effect.route == "response"
    if (curve := effect.dose_response if is_over_time else effect.curve) is None or table is None:
        return effect
    index, points = table.get_column_index(effect.cause), curve.value
    variable, values = table.variables[index], table.values[index]
    if variable.labels:
        counts = [0 if is_pseudonym(label) else np.sum(values == variable.labels.index(label)) for label in points]
    elif variable.kind == Kind.CATEGORY:
        counts = [np.sum(values == point) for point in points]
    else:
        counts = [min(np.sum(values <= point), np.sum(values >= point)) for point in points]
    curve = curve[np.array(counts) >= MIN_CELL_SIZE]
    return replace(effect, dose_response=curve) if is_over_time else replace(effect, _curve=curve)


def _build_row(
    driver: Any, effect: Effect, axis: Axis, scale: int, translate_hint: Callable[[str], str]
) -> dict[str, Any]:
    estimate_and_interval = [scale * value for value in (driver.effect, driver.low, driver.high)]
    is_over_time = effect.route == "response"
    curve = None if effect.curve is None else effect.curve.rename(columns={"step": "value"})
    is_line = curve is not None and pd.api.types.is_numeric_dtype(curve.value) and len(curve) > 2
    is_nonmonotonic = is_line and not is_over_time and _is_nonmonotonic(curve)
    is_signed = driver.clear and not is_nonmonotonic
    return {
        "cause": driver.cause,
        "change": driver.change,
        "sign": ("positive" if driver.effect > 0 else "negative") if is_signed else "unsigned",
        "labels": [*map(format_signed, estimate_and_interval)],
        "positions": axis.to_position(estimate_and_interval).tolist(),
        "is_nonmonotonic": is_nonmonotonic,
        "has_path": driver.drawn,
        "is_conditional": bool(effect.possible) and effect.possible[0].probability < _MIN_UNCONDITIONAL_PROBABILITY,
        "description": translate_options(str(effect), translate_hint),
        "design_chart": build_design_chart(effect, scale),
        "x_title": f"Steps since {driver.cause} changed" if is_over_time else driver.cause,
        "curve": build_line_chart(curve, scale) if is_line else None,
        "levels": [] if curve is None or is_line else _format_level_rows(curve, scale),
    }


def _is_nonmonotonic(curve: Any) -> bool:
    """Return whether the curve has both a significant rise and a significant fall."""
    estimates, errors = curve.effect.to_numpy(), (curve.high - curve.low).to_numpy() / (2 * _CRITICAL_Z)
    return detect_turning_point(estimates - estimates[:, None], np.hypot(errors, errors[:, None])) is not None


def build_line_chart(curve: Any, scale: int) -> dict[str, Any]:
    x_axis = Axis.from_values(curve.value, margin=0.01)
    y_axis = Axis.from_values(scale * curve[["low", "high"]].to_numpy())
    points = {
        column: format_line_points(x_axis.to_position(curve.value), y_axis.to_position(scale * curve[column]))
        for column in curve.columns.intersection(["effect", "low", "high", "reference"])
    }
    return {
        "line": " ".join(points["effect"]),
        "band": " ".join(points["low"] + points["high"][::-1]),
        "reference": " ".join(points.get("reference", ())),
        "x_ticks": x_axis.build_ticks(),
        "y_ticks": y_axis.build_ticks(4),
    }


def _format_level_rows(curve: Any, scale: int) -> list[tuple[str, ...]]:
    return [
        (
            format_number(level) if isinstance(level, float) else level,
            *(format_signed(scale * value) for value in values),
        )
        for level, *values in curve[["value", "effect", "low", "high"]].itertuples(index=False)
    ]
