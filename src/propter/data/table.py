"""The values as read. Estimators read these; searches read the `SearchView` that preprocessing derives from them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.core.errors import create_unknown_name_error
from propter.data.schema import Kind


@dataclass(frozen=True)
class Variable:
    """A column's schema.

    Attributes:
        labels: the levels of a text column, whose values are indices into them.
        ambiguous_codes: values that look like missing-value codes but could be real. The table keeps them.
    """

    name: str
    kind: Kind
    labels: tuple[str, ...] = ()
    ambiguous_codes: tuple[float, ...] = ()


class Grouping(NamedTuple):
    """A grouping column. `codes` index into `labels`; rows with a missing group share the empty label."""

    name: str
    codes: Ints
    labels: tuple[str, ...]


class CensoredTime(NamedTuple):
    """Two columns that form one right-censored variable, named `duration`. `event_value` in `event` marks an event."""

    duration: str
    event: str
    event_value: float


@dataclass(frozen=True, eq=False)
class Roles:
    """The study design of the rows: their times, groups, interventions, weights and censoring.

    Attributes:
        time: each row's time: in seconds if the column held dates, and otherwise in the column's own units.
        is_datetime: whether the time column held dates.
        groups: the batches, subjects or sites. With a time, each group is a series of its own.
        manipulated: for each variable, a mask of the rows in which an intervention set it.
        sample_weight: each row's sampling weight, which is positive.
        clusters: the groupings within which rows are dependent. They affect standard errors only.
        censored_times: the pairs of a duration and its event indicator.
    """

    time: Floats | None = None
    is_datetime: bool = False
    groups: tuple[Grouping, ...] = ()
    manipulated: Bools | None = None
    sample_weight: Floats | None = None
    clusters: tuple[Grouping, ...] = ()
    censored_times: tuple[CensoredTime, ...] = ()

    def resolve_name(self, name: str) -> str:
        """Return the name of the node that stands for a column: for an event indicator, its duration."""
        return next((pair.duration for pair in self.censored_times if pair.event == name), name)

    def take_rows(self, rows: Ints) -> Self:
        return replace(
            self,
            time=None if self.time is None else self.time[rows],
            groups=tuple(group._replace(codes=group.codes[rows]) for group in self.groups),
            manipulated=None if self.manipulated is None else self.manipulated[:, rows],
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
            clusters=tuple(cluster._replace(codes=cluster.codes[rows]) for cluster in self.clusters),
        )


@dataclass(frozen=True, eq=False)
class Table:
    """Every column that could be read as a variable, in the user's order and units. No value in it is altered.

    It keeps the columns that take no part in the search, such as constants and totals. A missing-value code is NaN only
    if the user declared it, or if it cannot be a measurement. A totals row and copied rows are dropped.

    Attributes:
        values: one row of this array for each variable. NaN is a missing value.
        index: each row's identity in the user's data: its label in a frame, or its line number in a file.
    """

    variables: tuple[Variable, ...]
    values: Floats
    index: pd.Index
    roles: Roles

    @cached_property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @cached_property
    def _indices_by_name(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    @property
    def ambiguous_codes(self) -> dict[str, tuple[float, ...]]:
        return {variable.name: variable.ambiguous_codes for variable in self.variables if variable.ambiguous_codes}

    @property
    def row_count(self) -> int:
        return len(self.index)

    def get_column_index(self, name: str) -> int:
        if name not in self._indices_by_name:
            raise create_unknown_name_error("column", name, self.names)
        return self._indices_by_name[name]

    def mask_ambiguous_codes(self, names: Collection[str] | None = None) -> Self:
        """Return the alternative reading, in which the `ambiguous_codes` of `names` (default: all) are missing."""
        values, variables = self.values.copy(), list(self.variables)
        for j, variable in enumerate(variables):
            if variable.ambiguous_codes and (names is None or variable.name in names):
                values[j, np.isin(values[j], variable.ambiguous_codes)] = np.nan
                variables[j] = replace(variable, ambiguous_codes=())
        return replace(self, variables=tuple(variables), values=values)

    def get_values(self, name: str) -> Floats:
        values: Floats = self.values[self.get_column_index(name)]
        return values

    def find_censored_time(self, name: str) -> CensoredTime | None:
        """Return the pair of which the column `name` is the duration or the event indicator."""
        return next((pair for pair in self.roles.censored_times if name in (pair.duration, pair.event)), None)

    def get_events(self, censored_time: CensoredTime) -> Floats:
        """Return 1 where the duration ends in an event, 0 where it is censored, and NaN where that is missing."""
        values = self.get_values(censored_time.event)
        return np.where(np.isnan(values), np.nan, values == censored_time.event_value)

    def select_columns(self, indices: list[int]) -> Self:
        if indices == list(range(len(self.variables))):
            return self
        manipulated = self.roles.manipulated
        roles = self.roles if manipulated is None else replace(self.roles, manipulated=manipulated[indices])
        variables = tuple(self.variables[j] for j in indices)
        return replace(self, variables=variables, values=self.values[indices], roles=roles)

    def insert_variable(self, variable: Variable, values: Floats, source_indices: list[int]) -> Self:
        """Return the table with `variable` inserted before the first of the columns that it is derived from."""
        index, roles = min(source_indices), self.roles
        if (manipulated := roles.manipulated) is not None:
            is_manipulated = manipulated[source_indices].any(axis=0)
            roles = replace(roles, manipulated=np.insert(manipulated, index, is_manipulated, axis=0))
        variables = (*self.variables[:index], variable, *self.variables[index:])
        return replace(self, variables=variables, values=np.insert(self.values, index, values, axis=0), roles=roles)

    def take_rows(self, rows: Ints) -> Self:
        return replace(
            self, values=self.values.take(rows, axis=1), index=self.index[rows], roles=self.roles.take_rows(rows)
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the values as a frame, with level indices decoded to their labels."""
        columns = {
            variable.name: _decode_labels(row, variable.labels) if variable.labels else row
            for variable, row in zip(self.variables, self.values, strict=True)
        }
        return pd.DataFrame(columns, self.index)


def _decode_labels(values: Floats, labels: tuple[str, ...]) -> np.ndarray:
    return np.array([*labels, None], object)[np.nan_to_num(values, nan=-1).astype(np.intp)]
