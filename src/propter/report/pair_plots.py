"""The data of the plot of one column against another: binned counts and means, or on request, single rows.

Coordinates are positions from 0 to 100 along an axis.
"""

import math
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.data.schema import DISCRETE_KINDS, Kind
from propter.data.table import Variable
from propter.discovery.record import Discovery
from propter.report.axes import Axis, Tick
from propter.report.privacy import MIN_CELL_SIZE, find_person_codes, is_identifier_variable, is_pseudonym

MAX_SCATTER_ROWS = 300

_MAX_BINNED_ROWS = 5000
_MAX_LEVELS = 12
_MIN_BINS, _MAX_BINS, _ROWS_PER_CELL = 3, 12, 8
_TAIL_FRACTION = 0.005
_LOG_AXIS_RATIO = 8  # The ratio of the maximum to the median above which an axis is logarithmic.


class _BinnedColumn(NamedTuple):
    """`bins` is -1 for a row that is left out. `axis` is what the page's script reads."""

    bins: Ints
    positions: Floats
    axis: dict[str, Any]


def build_scatter_samples(result: Discovery, nodes: Collection[str]) -> dict[str, dict[str, Any]]:
    """Return each node's axis and the positions of up to `MAX_SCATTER_ROWS` rows on it; -1 is a missing value."""
    return {
        variable.name: _build_sample(variable, values)
        for variable, values in _subsample_columns(result, nodes, MAX_SCATTER_ROWS)
    }


def build_binned_plots(result: Discovery, pairs: Collection[tuple[str, str]]) -> dict[str, Any]:
    """Return the axes by node, and a two-dimensional histogram with conditional means for each (x, y) in `pairs`.

    A cell or a mean of fewer than `MIN_CELL_SIZE` rows, or people where rows repeat them, is suppressed. No marginal
    count is included, so a suppressed cell cannot be recovered by subtraction.
    """
    table, nodes = result.source.data.table, {node for pair in pairs for node in pair}
    if table is None:
        return {"axes": {}, "pairs": []}
    people = None if result.source.design.lags else find_person_codes(table)
    if people is not None:
        people = people[_subsample_indices(table.row_count, _MAX_BINNED_ROWS)]
    columns = {
        variable.name: column
        for variable, values in _subsample_columns(result, nodes, _MAX_BINNED_ROWS)
        if not is_identifier_variable(variable, values) and (column := _bin_column(variable, values))
    }
    return {
        "axes": {name: column.axis for name, column in columns.items()},
        "pairs": [
            {"x": x, "y": y} | _aggregate_pair(columns[x], columns[y], people)
            for x, y in pairs
            if x in columns and y in columns
        ],
    }


def _subsample_indices(row_count: int, max_rows: int) -> Ints:
    return np.linspace(0, row_count - 1, min(row_count, max_rows)).astype(int)


def _subsample_columns(result: Discovery, nodes: Collection[str], max_rows: int) -> list[tuple[Variable, Floats]]:
    """Return the values as read; in a series, those of the search view, since only it has lagged columns."""
    table = result.source.data.table
    if table is None:
        return []
    columns: Iterable[tuple[Variable, Floats]]
    if result.source.design.lags:
        view = result.with_data.table.thin_rows(max_rows)
        columns = (
            (Variable(column.name, column.kind, column.labels), column.unstandardise(values).round(9))
            for column, values in zip(view.columns, view.values, strict=True)
        )
    else:
        columns = zip(table.variables, table.values[:, _subsample_indices(table.row_count, max_rows)], strict=True)
    return [(variable, values) for variable, values in columns if variable.name in nodes and np.isfinite(values).any()]


def _build_sample(variable: Variable, values: Floats) -> dict[str, Any]:
    is_observed = np.isfinite(values)
    levels, jitter = np.unique(values[is_observed]), 0.0
    if _has_level_axis(variable, levels):
        axis, ticks = _build_level_axis(variable, levels)
        values, jitter = np.searchsorted(levels, values) * 1.0, 28 / len(levels)
    else:
        is_logarithmic = _needs_log_axis(levels[0], np.median(values[is_observed]), levels[-1])
        axis = Axis(levels[0] / 1.2, levels[-1] * 1.2, logarithmic=True) if is_logarithmic else Axis.from_values(levels)
        ticks = _build_numeric_ticks(variable, axis)
    positions = np.where(is_observed, axis.to_position(np.where(is_observed, values, axis.high)).round(), -1).astype(
        int
    )
    return {"positions": positions.tolist(), "ticks": ticks, "jitter": round(jitter, 1), "log": axis.logarithmic}


def _bin_column(variable: Variable, values: Floats) -> _BinnedColumn | None:
    """Return None if fewer than two bins could be shown."""
    is_observed = np.isfinite(values)
    levels, counts = np.unique(values[is_observed], return_counts=True)
    if _has_level_axis(variable, levels):
        is_named = [not is_pseudonym(_format_level(variable, level)) for level in levels]
        by_frequency = np.argsort(-counts, kind="stable")
        levels = np.sort(levels[by_frequency[((counts >= MIN_CELL_SIZE) & is_named)[by_frequency]][:_MAX_LEVELS]])
        if len(levels) < 2:
            return None
        (axis, ticks), bin_count = _build_level_axis(variable, levels), len(levels)
        is_observed = np.isin(values, levels)
        positions = axis.to_position(np.searchsorted(levels, values))
    else:
        if (trimmed_axis := _build_trimmed_axis(np.sort(values[is_observed]))) is None:
            return None
        axis, ticks = trimmed_axis, _build_numeric_ticks(variable, trimmed_axis)
        bin_count = int(np.clip(round(math.sqrt(counts.sum() / _ROWS_PER_CELL)), _MIN_BINS, _MAX_BINS))
        positions = axis.to_position(np.where(is_observed, values, axis.high).clip(axis.low, axis.high))
    bins = np.where(is_observed, np.minimum(positions * bin_count // 100, bin_count - 1), -1).astype(int)
    layout = {"binCount": bin_count, "isOrdered": variable.kind != Kind.CATEGORY}
    return _BinnedColumn(bins, positions, {"ticks": ticks, "log": axis.logarithmic} | layout)


def _build_trimmed_axis(sorted_values: Floats) -> Axis | None:
    """Return an axis with round limits that ignore the extreme rows, which then count as lying at those limits."""
    tail_count = max(MIN_CELL_SIZE - 1, int(_TAIL_FRACTION * len(sorted_values)))
    inner = sorted_values[tail_count:-tail_count]
    if not len(inner) or inner[0] == inner[-1]:
        return None
    low, high = float(inner[0]), float(inner[-1])
    if _needs_log_axis(low, np.median(inner), high):
        return Axis(10.0 ** math.floor(math.log10(low)), 10.0 ** math.ceil(math.log10(high)), logarithmic=True)
    step = Axis(low, high).choose_step(_MAX_BINS)
    return Axis(step * math.floor(low / step), step * math.ceil(high / step))


def _aggregate_pair(x: _BinnedColumn, y: _BinnedColumn, people: Ints | None) -> dict[str, Any]:
    """Return `counts[x bin][y bin]`, 0 where suppressed; and the mean position of y by x bin, None where suppressed."""
    rows = np.flatnonzero((x.bins >= 0) & (y.bins >= 0))
    x_bin_count, y_bin_count = x.axis["binCount"], y.axis["binCount"]

    def count_safe_rows(cells: Ints, cell_count: int) -> Ints:
        sizes = counts = np.bincount(cells, minlength=cell_count)
        if people is not None:
            sizes = np.bincount(np.unique(people[rows] * cell_count + cells) % cell_count, minlength=cell_count)
        return np.where(sizes >= MIN_CELL_SIZE, counts, 0)

    counts = count_safe_rows(x.bins[rows] * y_bin_count + y.bins[rows], x_bin_count * y_bin_count)
    totals = np.bincount(x.bins[rows], y.positions[rows], x_bin_count)
    means = [
        round(total / count) if count and y.axis["isOrdered"] else None
        for total, count in zip(totals, count_safe_rows(x.bins[rows], x_bin_count), strict=True)
    ]
    return {"counts": counts.reshape(x_bin_count, y_bin_count).tolist(), "means": means}


def _has_level_axis(variable: Variable, levels: Floats) -> bool:
    return variable.kind in DISCRETE_KINDS and (bool(variable.labels) or len(levels) <= _MAX_LEVELS)


def _needs_log_axis(minimum: float, median: float, maximum: float) -> bool:
    return bool(minimum > 0 and maximum > max(_LOG_AXIS_RATIO * median, 100 * minimum))


def _format_level(variable: Variable, level: float) -> str:
    return variable.labels[round(level)] if variable.labels else f"{level + 0.0:.10g}"


def _build_level_axis(variable: Variable, levels: Floats) -> tuple[Axis, list[Tick]]:
    """Return an axis over the indices of `levels`, and at most `_MAX_LEVELS` ticks."""
    axis = Axis(-0.5, len(levels) - 0.5)
    ticks = [(float(axis.to_position(index)), _format_level(variable, level)) for index, level in enumerate(levels)]
    return axis, ticks[:: math.ceil(len(ticks) / _MAX_LEVELS)]


def _build_numeric_ticks(variable: Variable, axis: Axis) -> list[Tick]:
    if axis.logarithmic:
        return axis.build_ticks()
    if variable.kind != Kind.DATE:
        return axis.build_ticks(4)
    date_format = "%Y-%m-%d" if axis.high - axis.low > 4 else "%d %b %H:%M"
    days_since_1970 = {position: float(np.interp(position, (0, 100), (axis.low, axis.high))) for position in (20, 80)}
    return [
        (position, (datetime(1970, 1, 1) + timedelta(days)).strftime(date_format))
        for position, days in days_since_1970.items()
    ]
