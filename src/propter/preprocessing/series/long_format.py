"""Pivoting of a long table, which has a row for each time and metric, to a column for each metric."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError, create_unknown_name_error
from propter.data.declared_missing import mask_declared_codes
from propter.data.options import DataOptions
from propter.data.parsing import infer_decimal_mark, parse_quantities
from propter.data.roles import read_roles
from propter.data.time_index import format_duration
from propter.io.columns import LOW_CARDINALITY, format_cell
from propter.io.times import is_date_column
from propter.preprocessing.series.alignment import TimeGrid, compute_intervals

_TIME_NAME = re.compile(r"_*(time|time_?stamp|date_?time|ts)", re.IGNORECASE)
_VALUE_NAME = re.compile(r"_*((metric|tag|sample|measure)[_ ]?)?(value|val|reading)", re.IGNORECASE)
_METRIC_NAME = re.compile(r"_*(name|field|(metric|tag|variable|sensor|signal|measure)[_ ]?(name)?)_*", re.IGNORECASE)
_QUALITY_NAME = re.compile(r".*(quality|status).*", re.IGNORECASE)
_COUNTER_NAME = re.compile(r".*_(total|count|sum|bucket)(\.|$)")
_OPC_UNCERTAIN, _OPC_GOOD = 64, 192  # The least OPC DA quality code of each class. Lower codes are bad.
_MAX_RESET_FRACTION = 0.01
_MIN_FILLED_FRACTION = 0.9
_MIN_MEAN_SAMPLE_COUNT = 20  # Fewer for each series are repeated measures.
_MAX_CELLS = 200_000_000


def infer_long_format(frame: pd.DataFrame, options: DataOptions) -> DataOptions:
    """Return `options` with the time, metric and value columns, if it names one of the last two or they are evident.

    They are evident if one column holds the values, and the other columns only identify concurrent series.
    """
    is_declared = bool(options.metric_column or options.value_column)
    if not is_declared and (
        not options.prepare or any(name in frame for name in (*(options.columns or ()), *options.types))
    ):
        return options
    for name in (*options.metric_column, options.value_column, *options.role_columns) if is_declared else ():
        if name is not None and name not in frame:
            raise create_unknown_name_error("column", name, frame.columns)
    reserved = {*options.role_columns, *options.ignore, *options.metric_column}
    names = [name for name in frame.columns.tolist() if name not in reserved]
    value = options.value_column or _find_value_column(frame, names, options, is_declared)
    names = [name for name in names if name != value]
    if value is None and not is_declared:
        return options
    frame = frame.dropna(how="all")
    time = options.time or find_time_column(frame, names, options)
    resolved = replace(
        options, time=time, value_column=value, lags=options.lags if options.time else options.lags or "auto"
    )
    if value is not None and time in frame and not options.metric_column:
        metrics = _find_metric_columns(frame, [name for name in names if name != time], resolved, is_declared)
        resolved = replace(resolved, metric_column=metrics)
    absent = [f"{name}=" for name in ("time", "metric_column", "value_column") if not getattr(resolved, name)]
    if absent and is_declared:
        raise InputError(f"The columns of this long table are ambiguous. Give {absent[0]} too.")
    return options if absent else resolved


def pivot_long_format(frame: pd.DataFrame, options: DataOptions, diagnostics: list[Diagnostic]) -> pd.DataFrame:
    """Return a row for each group and time, and a column for each metric. A table that is wide already is unchanged."""
    long_names = [*options.metric_column, options.value_column]
    if not options.metric_column or any(name not in frame for name in (*long_names, options.time)):
        return frame
    if (frame := frame.dropna(subset=options.value_column)).empty:
        raise InputError(f"value_column={options.value_column!r} has no values.")
    roles, metrics = read_roles(frame, [], options, []), _encode_rows(frame, options.metric_column)
    assert roles.time is not None
    role_names = [name for name in options.role_columns if name in frame]
    names = _name_metrics(frame[list(options.metric_column)], metrics, role_names)
    groups = _encode_rows(frame, [grouping.name for grouping in roles.groups])
    grid = TimeGrid.from_samples(roles.time, metrics, groups, roles.is_datetime)
    if len(grid.times) * len(names) > _MAX_CELLS:
        raise InputError(f"metric_column= gives {len(names):,} metrics at {len(grid.times):,} times: too many cells.")

    cells = mask_declared_codes(frame[[options.value_column]], options.missing, options.decimal).iloc[:, 0]
    is_bad = _find_bad_samples(frame.drop(columns=[*long_names, *role_names]))
    cells = cells.astype(float) if cells.dtype.kind == "b" else cells
    cells, decimal = cells.mask(is_bad), infer_decimal_mark(cells.to_frame(), options)
    columns, counter_names = {}, list[str]()
    for name, samples in zip(names, grid.samples_by_metric, strict=True):
        values = _parse_samples(cells.iloc[samples], decimal)
        is_counter = options.use_names and _COUNTER_NAME.match(name) and values.dtype.kind == "f"
        if is_counter and (rates := _compute_rates(values, roles.time[samples], groups[samples])) is not None:
            values, counter_names = rates, [*counter_names, name]
        columns[name] = grid.resample_values(values, samples)
    wide = frame[role_names].iloc[grid.source_samples].reset_index(drop=True)
    if grid.is_resampled:
        wide[options.time] = _convert_times(grid.times, frame[options.time], roles.is_datetime)

    diagnostics.append(
        Diagnostic.create(
            "long_format_pivoted", options.metric_column, value_column=options.value_column, metric_count=len(names)
        )
    )
    if grid.is_resampled:
        step = format_duration(1, grid.step_size, True) if roles.is_datetime else f"{grid.step_size:g}"
        diagnostics.append(Diagnostic.create("metrics_aligned", step=step))
    if held_names := [name for name, age in zip(names, grid.max_ages, strict=True) if age]:
        diagnostics.append(Diagnostic.create("metrics_carried_forward", held_names))
    if counter_names:
        diagnostics.append(Diagnostic.create("counters_converted_to_rates", counter_names))
    if is_bad.any():
        diagnostics.append(Diagnostic.create("bad_quality_samples_masked", sample_count=is_bad.sum()))
    return pd.concat([wide, pd.DataFrame(columns)], axis="columns")


def _find_value_column(frame: pd.DataFrame, names: list[str], options: DataOptions, is_declared: bool) -> str | None:
    """Return the one column that is named as a value; or else the only numeric one, if the rest could be a metric."""
    matches = [name for name in names if options.use_names and _VALUE_NAME.fullmatch(name)]
    if not matches and (is_declared or (options.time and len(names) == 2)):
        matches = [name for name in names if frame[name].dtype.kind in "fiu"]
    return matches[0] if len(matches) == 1 else None


def find_time_column(frame: pd.DataFrame, names: list[str], options: DataOptions) -> str | None:
    numeric_names = [name for name in names if frame[name].dtype.kind in "fiub"]
    matches = [name for name in names if name not in numeric_names and is_date_column(frame[name])]
    named = [name for name in (*matches, *numeric_names) if options.use_names and _TIME_NAME.fullmatch(name)]
    return (named or matches)[0] if len(named or matches) == 1 else None


def _find_metric_columns(frame: pd.DataFrame, names: list[str], options: DataOptions, is_declared: bool) -> list[str]:
    """Return a minimal set of `names` that separates concurrent series, or none if another column is a variable."""
    is_ambiguous = frame[options.time].hasnans or any(_is_measured(frame[name]) for name in names)
    if not names or frame.empty or (is_ambiguous and not is_declared):
        return []
    times = read_roles(frame[[options.time]], [], options, []).time
    assert times is not None
    keys, groups = list(names), [name for name in options.group if name in frame]
    is_named = {name: bool(options.use_names and _METRIC_NAME.fullmatch(name)) for name in names}
    series = _encode_rows(frame, [*groups, *keys])
    for name in sorted(names, key=lambda name: (is_named[name], frame[name].nunique(), name)):
        merged = _encode_rows(frame, [*groups, *(key for key in keys if key != name)])
        is_split = (np.bincount(merged[np.unique(series, return_index=True)[1]]) > 1)[merged]
        if is_split.any():
            # Merging concurrent series at least halves their intervals. An annotation of samples leaves them alone.
            before, after = (compute_intervals(times[is_split], codes[is_split]) for codes in (series, merged))
            if len(before) and np.quantile(after, 0.25) < 0.75 * np.quantile(before, 0.25):
                continue
            if not is_declared and not _QUALITY_NAME.fullmatch(name):
                return []
        keys.remove(name)
        series = merged
    return keys if is_declared or _is_evidently_long(times, series, options) else []


def _is_evidently_long(times: Floats, series: Ints, options: DataOptions) -> bool:
    """Return whether the series are long, have one row for each time, and are named as values or share their times."""
    series_count = series.max() + 1
    if len(times) < _MIN_MEAN_SAMPLE_COUNT * series_count:
        return False
    is_complete = len(times) >= _MIN_FILLED_FRACTION * len(np.unique_values(times)) * series_count
    is_named = options.use_names and _VALUE_NAME.fullmatch(options.value_column or "")
    return bool((is_complete or is_named) and np.mean(compute_intervals(times, series) > 0) > _MIN_FILLED_FRACTION)


def _is_measured(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool((column.astype(float) % 1).any())


def _encode_rows(frame: pd.DataFrame, names: Sequence[str]) -> Ints:
    """Return a code for each distinct combination of the columns `names`."""
    if not names:
        return np.zeros(len(frame), np.int64)
    return np.asarray(frame.groupby(list(names), dropna=False, sort=False).ngroup())


def _name_metrics(labels: pd.DataFrame, metrics: Ints, role_names: list[str]) -> list[str]:
    """Return each metric's labels, joined with full stops."""
    rows = labels.iloc[np.unique(metrics, return_index=True)[1]].itertuples(index=False)
    names = [".".join(format_cell(cell) for cell in row if not pd.isna(cell)) or "unlabelled" for row in rows]
    if (all_names := pd.Index([*role_names, *names])).has_duplicates:
        raise InputError(f"metric_column= gives two columns the name {all_names[all_names.duplicated()][0]!r}.")
    return names


def _find_bad_samples(annotations: pd.DataFrame) -> np.ndarray:
    """Return the rows whose quality column says "bad", in words or as an OPC DA code."""
    is_bad = np.zeros(len(annotations), np.bool_)
    for column in map(annotations.get, filter(_QUALITY_NAME.fullmatch, annotations)):
        if column.dtype.kind not in "fiu":
            is_bad |= column.astype("string").str.match("bad", case=False).to_numpy(np.bool_, na_value=False)
        elif column.eq(_OPC_GOOD).any():
            is_bad |= column.to_numpy(float, na_value=np.nan) < _OPC_UNCERTAIN
    return is_bad


def _parse_samples(cells: pd.Series, decimal: str | None) -> pd.Series:
    """Return one metric's cells as numbers, or as they are if most are states, such as "open"."""
    is_text = cells.dtype.kind not in "fiub"
    if is_text and cells.dropna().head(LOW_CARDINALITY**2).astype(str).str.match(r"\s*[-+.,]*\d").mean() < 0.5:
        return cells
    return pd.Series(parse_quantities(cells, False, decimal, None))


def _compute_rates(totals: pd.Series, times: Floats, groups: Ints) -> pd.Series | None:
    """Return a counter's increase per unit of time, or None if `totals` falls too often to be one."""
    increases, durations = np.diff(totals, prepend=np.nan), np.diff(times, prepend=np.nan)
    is_valid = (np.diff(groups, prepend=-1) == 0) & (durations > 0)
    if np.sum(is_valid & (increases < 0)) > max(_MAX_RESET_FRACTION * len(totals), 1):
        return None
    return pd.Series(increases / np.where(is_valid & (increases >= 0), durations, np.nan))


def _convert_times(times: Floats, source: pd.Series, is_datetime: bool) -> Floats | pd.DatetimeIndex:
    """Return `times` as numbers, or as dates in the time zone of `source`."""
    if not is_datetime:
        return times
    return pd.to_datetime(times, unit="s", utc=True).round("us").tz_convert(getattr(source.dtype, "tz", None))
