"""Conversion of timestamps to integer time steps. A step with no row is missing: no lag skips over it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from propter.core.arrays import Floats, Ints
from propter.data.schema import Kind
from propter.data.table import Grouping, Roles, Table
from propter.stats.fixed_effects import is_constant_within

_DAY = 86400.0
_MONTH = 365.2425 * _DAY / 12
_SECONDS_BY_UNIT = frozendict(year=12 * _MONTH, month=_MONTH, week=7 * _DAY, day=_DAY, hour=3600.0, minute=60.0)
_MAX_JITTER = 0.25  # In steps.
_MIN_REGULAR_FRACTION = 0.9
_MAX_TIED_TIME_FRACTION = 0.1
_MIN_CLOSED_FRACTION = 0.1
_MAX_CHANCE_CLOSURE = 0.01  # The probability that a time of the week has no row by chance.
_MAX_TIME_INDEX = 2.0**40


@dataclass(frozen=True, eq=False)
class TimeIndex:
    """The time steps that have a row, sorted by series and then by time.

    Attributes:
        series: the index of each step's series.
        time_indices: each step's distance, in steps, from the earliest time in the table.
        step_by_row: the step in which each row of the table falls.
        is_resampled: whether the times were irregular, and so were binned into steps.
        skips_closures: whether steps count working time only, because no row falls on weekends or at night.
    """

    series: Ints
    time_indices: Ints
    step_by_row: Ints
    is_resampled: bool = False
    skips_closures: bool = False

    @classmethod
    def from_roles(cls, roles: Roles, row_count: int, step_size: float | None) -> TimeIndex:
        """Return the index of a table's rows. If `step_size` is None, each row is one step."""
        series = _assign_series(roles, row_count)
        order = np.lexsort((series,) if roles.time is None else (roles.time, series))
        series, is_resampled, skips_closures = series[order], False, False
        start_rows = np.searchsorted(series, series)
        is_start = start_rows == np.arange(row_count)
        if step_size is None or roles.time is None:
            indices = np.arange(row_count) - start_rows
        else:
            times = roles.time[order]
            offsets = np.minimum((times - times.min()) / step_size, _MAX_TIME_INDEX)
            intervals = np.diff(offsets, prepend=0) * ~is_start
            is_resampled = not _is_regular(intervals[intervals > 0])
            # Rounding each interval, rather than each time, tolerates clock drift.
            elapsed = np.cumsum(intervals.round())
            indices = offsets if is_resampled else elapsed - elapsed[start_rows] + offsets[start_rows].round()
            indices = indices.astype(np.int64)
            if (
                roles.is_datetime
                and not is_resampled
                and (working := _count_working_steps(indices, step_size)) is not None
            ):
                indices, skips_closures = working, True
        is_new_step = is_start | (np.diff(indices, prepend=0) != 0)
        step_by_row = (np.cumsum(is_new_step) - 1)[np.argsort(order)]
        return cls(series[is_new_step], indices[is_new_step], step_by_row, is_resampled, skips_closures)

    @cached_property
    def first_rows(self) -> Ints:
        """For each step, the first row of the table that falls in it."""
        return np.unique(self.step_by_row, return_index=True)[1]

    @cached_property
    def elapsed_steps(self) -> Ints:
        """Each step's distance from the start of its series."""
        return self.time_indices - self.time_indices[np.searchsorted(self.series, self.series)]

    @property
    def median_series_length(self) -> int:
        """The median, over steps, of the length of the step's series."""
        return int(np.median(np.bincount(self.series)[self.series]))

    @property
    def missing_step_count(self) -> int:
        """The number of steps, inside a series, that have no row."""
        return int((np.diff(self.time_indices) - 1)[np.diff(self.series) == 0].sum())

    @cached_property
    def _search_keys(self) -> Ints:
        """The time indices with the series laid end to end, so that they increase strictly."""
        return np.cumsum(np.where(self.elapsed_steps > 0, np.diff(self.time_indices, prepend=0), 1))

    def find_lagged_steps(self, lag: int) -> Ints:
        """Return, for each step, the step `lag` earlier in its series, or -1 if that has no row."""
        keys = self._search_keys
        lagged_steps = np.searchsorted(keys, keys - lag)
        return np.where((keys[lagged_steps] == keys - lag) & (self.elapsed_steps >= lag), lagged_steps, -1)

    def shift_values(self, values: Floats, lag: int, steps: Ints) -> Floats:
        """Return `values` as they were `lag` before each of `steps`, with NaN where that step has no row."""
        lagged_steps = self.find_lagged_steps(lag)[steps]
        lagged_values = values.take(lagged_steps, axis=1)
        lagged_values[:, lagged_steps < 0] = np.nan
        return lagged_values

    def aggregate_table(self, table: Table) -> Table:
        """Return `table` with one row for each step."""
        is_discrete = [variable.kind not in (Kind.CONTINUOUS, Kind.DATE) for variable in table.variables]
        return replace(table.take_rows(self.first_rows), values=self.aggregate_by_step(table.values, is_discrete))

    def aggregate_by_step(self, values: Floats, is_discrete: list[bool]) -> Floats:
        """Return each variable's mean over the rows of each step; for a discrete variable, its first value."""
        aggregated = values.take(self.first_rows, axis=1)
        if len(self.time_indices) < values.shape[1]:
            for variable in np.flatnonzero(np.logical_not(is_discrete)):
                counts = np.bincount(self.step_by_row, ~np.isnan(values[variable]))
                sums = np.bincount(self.step_by_row, np.nan_to_num(values[variable]))
                aggregated[variable] = sums / np.where(counts, counts, np.nan)
        return aggregated


def compute_time_intervals(roles: Roles) -> Floats:
    """Return the time differences between consecutive rows of each series."""
    assert roles.time is not None
    series = _assign_series(roles, len(roles.time))
    order = np.lexsort((roles.time, series))
    return np.diff(roles.time[order])[np.diff(series[order]) == 0]


def find_step_size(roles: Roles) -> float | None:
    """Return the step size, or None if there is no time column, or if too many times are tied for a series."""
    if roles.time is None:
        return None
    intervals = compute_time_intervals(roles)
    is_series = len(intervals) and np.mean(intervals == 0) <= _MAX_TIED_TIME_FRACTION
    return select_step_size(intervals, roles.is_datetime) if is_series else None


def select_step_size(intervals: Floats, is_datetime: bool) -> float:
    """Return the longest common interval of which the others are multiples.

    If there is none, return a round number that at least 90% of `intervals` do not exceed.
    """
    intervals = intervals[intervals > 0]
    for step_size in np.quantile(intervals, (0.5, 0.25, 0.1), method="lower").tolist():
        months = round(step_size / _MONTH)
        is_monthly = is_datetime and months and abs(step_size - months * _MONTH) < 3 * _DAY
        if is_monthly and np.mean(intervals % (7 * _DAY) == 0) < _MIN_REGULAR_FRACTION:
            step_size = months * _MONTH
        if _is_regular(intervals / step_size):
            return float(f"{step_size:.12g}")
    min_size = float(np.quantile(intervals, _MIN_REGULAR_FRACTION))
    unit = next((seconds for seconds in _SECONDS_BY_UNIT.values() if is_datetime and seconds <= min_size), 1.0)
    magnitude = unit * 10 ** np.floor(np.log10(min_size / unit))
    return float(next(magnitude * factor for factor in (1, 2, 3, 5, 10) if magnitude * factor >= min_size))


def round_duration(duration: float, is_datetime: bool) -> float:
    """Return `duration` to two significant digits of the longest calendar unit that it spans."""
    unit = next((seconds for seconds in _SECONDS_BY_UNIT.values() if is_datetime and 0.95 * seconds <= duration), 1.0)
    return unit * float(f"{duration / unit:.2g}")


def convert_to_duration(step_count: float, step_size: float | None, is_datetime: bool) -> tuple[float, str]:
    """Return `step_count` steps as an amount, to three significant digits, and a unit: a calendar one, or "step"."""
    amount, unit = step_count, "step"
    if step_size is not None and is_datetime:
        seconds = step_count * step_size
        units = (name for name, size in _SECONDS_BY_UNIT.items() if seconds >= 10 * size or _is_whole(seconds / size))
        unit = next(units, "second")
        amount = seconds / _SECONDS_BY_UNIT.get(unit, 1)
    return float(f"{amount:.3g}"), unit


def format_duration(step_count: float, step_size: float | None, is_datetime: bool) -> str:
    """Return `step_count` steps as text, such as "3 months" or "1 step"."""
    amount, unit = convert_to_duration(step_count, step_size, is_datetime)
    return f"{amount:g} {unit}{'s' * (amount != 1)}"


def format_time(roles: Roles, row: int) -> str:
    if roles.time is None:
        return f"step {row + 1}"
    if not roles.is_datetime:
        return f"{roles.time[row]:.12g}"
    return str(pd.Timestamp(roles.time[row], unit="s")).removesuffix(" 00:00:00")


def _count_working_steps(indices: Ints, step_size: float) -> Ints | None:
    """Return `indices` without the times of the week, or of the day, that never have a row; None if there are few.

    The cycle starts at the first row, so no time zone is needed.
    """
    steps, rows = np.unique(indices, return_inverse=True)
    for cycle in (7 * _DAY / step_size, _DAY / step_size):
        if not 2 <= cycle <= 10 * len(steps) or not _is_whole(cycle) or (cycle_count := (steps[-1] + 1) / cycle) <= 1.5:
            continue
        counts = np.bincount(steps % round(cycle), minlength=round(cycle))
        absence = max(1 - counts[counts > 0].mean() / cycle_count, 0)
        if np.mean(counts == 0) >= _MIN_CLOSED_FRACTION and absence**cycle_count < _MAX_CHANCE_CLOSURE:
            break
    else:
        return None
    is_open = counts > np.median(counts[counts > 0]) / 2
    # Daylight saving time moves the closures by an hour in part of the year.
    hour = round(_SECONDS_BY_UNIT["hour"] / step_size)
    cycles, phases = np.divmod(steps + np.array([[0], [hour], [-hour]]), len(counts))
    intervals = np.diff(cycles * is_open.sum() + np.cumsum(is_open)[phases]).clip(1)
    fits = is_open[phases[:, 1:]] & is_open[phases[:, :-1]]
    return np.append(0, np.cumsum(np.where(fits, intervals, intervals[0]).min(axis=0)))[rows]


def _assign_series(roles: Roles, row_count: int) -> Ints:
    """Return the index of each row's series."""
    series = np.zeros(row_count, np.int64)
    for grouping in _select_series_groupings(roles):
        series = np.unique(series * len(grouping.labels) + grouping.codes, return_inverse=True)[1]
    return series


def _select_series_groupings(roles: Roles) -> list[Grouping]:
    """Return the groupings that identify a series. A function of time, such as the year, does not."""
    if roles.time is None:
        return list(roles.groups[:1])
    time_codes = np.unique(roles.time, return_inverse=True)[1]
    if groupings := [grouping for grouping in roles.groups if not is_constant_within(grouping.codes, time_codes)]:
        return groupings
    # The series may still follow one another in time, as sessions do.
    return [grouping for grouping in roles.groups[:1] if _has_contiguous_groups(grouping.codes, roles.time)]


def _has_contiguous_groups(codes: Ints, times: Floats) -> bool:
    """Return whether each group is one run in time order, and the mean run is longer than two distinct times."""
    change_count = np.count_nonzero(np.diff(codes[np.argsort(times, kind="stable")]))
    return bool(change_count <= codes.max() and change_count < len(np.unique(times)) / 2)


def _is_regular(intervals: Floats) -> bool:
    """Return whether most `intervals`, in steps, are close to a positive integer."""
    is_on_grid = np.abs(intervals - np.maximum(intervals.round(), 1)) < _MAX_JITTER
    return not len(intervals) or bool(is_on_grid.mean() >= _MIN_REGULAR_FRACTION)


def _is_whole(number: float) -> bool:
    return abs(number - max(round(number), 1)) < 2e-3
