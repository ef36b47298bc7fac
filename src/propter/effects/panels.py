"""The units and periods of a result's table, where several units are observed in the same periods."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from propter.core.arrays import Floats, Ints
from propter.data.schema import Kind
from propter.data.table import Roles, Table
from propter.data.time_index import TimeIndex, compute_time_intervals, select_step_size
from propter.discovery.record import Discovery
from propter.effects.estimators.panel import is_absorbing
from propter.effects.model import get_causal_model

MIN_UNIT_COUNT = 10  # To cluster by unit, and to tell the periods' effects from the units' own dynamics.
_MAX_PERIODS_PER_UNIT = 5


@dataclass(frozen=True, eq=False)
class Panel:
    """`table` has the variables of the causal model, and every row: a lag is NaN where its period has no row."""

    table: Table
    time_index: TimeIndex

    @cached_property
    def units(self) -> Ints:
        return self.time_index.series[self.time_index.step_by_row]

    @cached_property
    def periods(self) -> Ints:
        return self.time_index.time_indices[self.time_index.step_by_row]

    @property
    def unit_count(self) -> int:
        return int(self.time_index.series[-1]) + 1

    @property
    def is_wide(self) -> bool:
        """Whether it is many short series, and not a few long ones."""
        return self.unit_count >= max(MIN_UNIT_COUNT, self.time_index.median_series_length / _MAX_PERIODS_PER_UNIT)

    def is_adoption(self, column: int) -> bool:
        """Return whether `column` is binary, and switches level at most once in each unit, always the same way."""
        if self.table.variables[column].kind != Kind.BINARY:
            return False
        is_observed = ~np.isnan(self.table.values[column])
        values, units, periods = (array[is_observed] for array in (self.table.values[column], self.units, self.periods))
        return any(is_absorbing(1.0 * (values == level), units, periods) for level in np.unique_values(values))

    def shift_values(self, values: Floats, is_discrete: list[bool], lag: int) -> Floats:
        """Return, for each variable and row, the value of the same unit `lag` periods earlier."""
        by_step = self.time_index.aggregate_by_step(values, is_discrete)
        return self.time_index.shift_values(by_step, lag, self.time_index.step_by_row)


def get_panel(result: Discovery) -> Panel | None:
    """Return the result's panel, or None if its rows are not one. It is cached."""
    model = get_causal_model(result)
    if Panel not in model.cache:
        model.cache[Panel] = _build_panel(result, model.table)
    panel: Panel | None = model.cache[Panel]
    return panel


def _build_panel(result: Discovery, lagged_table: Table) -> Panel | None:
    table, design = result.source.data.table, result.source.design
    assert table is not None
    roles = table.roles if design.lags else _infer_periods(table.roles)
    if roles.time is None or not roles.groups:
        return None
    if (step := design.step) is None:
        if not (intervals := compute_time_intervals(roles)).any():
            return None
        step = select_step_size(intervals, roles.is_datetime)
    panel = Panel(table, TimeIndex.from_roles(roles, table.row_count, step))
    time_indices = panel.time_index.time_indices
    if len(time_indices) < 1.5 * len(np.unique_values(time_indices)):  # The series follow one another in time.
        return None
    if not design.lags:
        return panel
    is_discrete = [variable.kind not in (Kind.CONTINUOUS, Kind.DATE) for variable in table.variables]
    values = np.concatenate([table.values, *(panel.shift_values(table.values, is_discrete, k) for k in design.lags)])
    return replace(panel, table=replace(table, variables=lagged_table.variables, values=values))


def _infer_periods(roles: Roles) -> Roles:
    """With several groupings and no time, read the one with the fewest levels as the period, if they are numbers."""
    if roles.time is not None or len(roles.groups) < 2:
        return roles
    periods, *others = sorted(roles.groups, key=lambda grouping: (len(grouping.labels), grouping.name))
    times = pd.to_numeric(pd.Series(periods.labels), errors="coerce").to_numpy(float)
    return replace(roles, time=times[periods.codes], groups=tuple(others)) if np.isfinite(times).all() else roles
