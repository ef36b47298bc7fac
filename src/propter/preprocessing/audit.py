"""The audit, which decides which cells are missing, which rows are observations and which columns are variables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from propter.core.arrays import Ints
from propter.core.diagnostics import Diagnostic
from propter.data.exclusions import ExcludedColumns
from propter.data.options import DataOptions
from propter.data.parsing import parse_numeric_levels
from propter.data.schema import MIN_ROWS, Kind
from propter.data.table import Table, Variable
from propter.preprocessing.canonical_order import build_canonical_view
from propter.preprocessing.categorical_codes import retype_categorical_codes
from propter.preprocessing.censoring import find_censored_times, merge_censored_times
from propter.preprocessing.columns import Column, infer_numeric_kind
from propter.preprocessing.derived_columns import DerivedColumn, drop_derived_columns
from propter.preprocessing.identifier_columns import drop_identifier_columns
from propter.preprocessing.one_hot import OneHotGroup, find_one_hot_groups
from propter.preprocessing.redundant_rows import find_deduplicated_rows, find_totals_rows
from propter.preprocessing.sentinel_values import (
    Sentinels,
    describe_sentinels,
    find_sentinels,
    mask_sentinels,
    select_impossible_sentinels,
)
from propter.preprocessing.view import SearchView
from propter.stats.profile import standardise_columns


class ProtectedColumns(NamedTuple):
    """The columns that the user's knowledge or graph refers to.

    Attributes:
        required: these stay variables even if other columns determine them.
        mentioned: these stay variables if an equivalent column can be excluded instead.
    """

    required: Collection[str] = ()
    mentioned: Collection[str] = ()


@dataclass
class Audit:
    """The state of an audit. Each step updates `table` and `view`, and records its findings.

    Attributes:
        frame: all the user's columns, in the rows of `table`.
        sentinels: those that are masked in `table`.
        stored_kinds: the variables of a saved result, which override the findings.
        alerts: the diagnostics that matter most, and are reported first.
    """

    frame: pd.DataFrame
    table: Table
    view: SearchView
    options: DataOptions
    excluded: ExcludedColumns
    protected: ProtectedColumns
    stored_kinds: Mapping[str, Kind] | None
    sentinels: Sentinels = field(default_factory=dict)
    one_hot_groups: list[OneHotGroup] = field(default_factory=list)
    derived_columns: list[DerivedColumn] = field(default_factory=list)
    alerts: list[Diagnostic] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    _ordinal_names: list[str] = field(default_factory=list)
    _is_view_rebuilt: bool = False

    def run_steps(self) -> None:
        self._restore_ordinal_units()
        if self.options.prepare:
            # A totals row or a sentinel is an outlier common to many columns, which would make them look duplicated.
            self._drop_totals_rows()
            if self.options.wild:
                self._mask_sentinels()
        self._find_censored_times()
        if self.options.prepare:
            self._merge_one_hot_groups()
            self._drop_redundant_columns()
            if not self.options.is_time_ordered:
                self._drop_duplicate_rows()
        self._finalise_kinds()
        self.view = merge_censored_times(self.view, self.table)
        self._report_missing_values()

    @property
    def _required_names(self) -> set[str]:
        paired_names = (name for pair in self.table.roles.censored_times for name in (pair.duration, pair.event))
        return {*self.options.types, *self.protected.required, *(self.stored_kinds or ()), *paired_names}

    @property
    def _protected_names(self) -> set[str]:
        return {*self._required_names, *self.protected.mentioned}

    def _restore_ordinal_units(self) -> None:
        """Replace the level indices of each ordered categorical of numbers with those numbers."""
        table, variables = self.table, list(self.table.variables)
        for j, variable in enumerate(variables):
            is_ordinal = variable.labels and variable.kind != Kind.CATEGORY
            if is_ordinal and (levels := parse_numeric_levels(self.frame[variable.name], variable.labels)) is not None:
                table.values[j] = np.append(levels, np.nan)[np.nan_to_num(table.values[j], nan=-1).astype(np.intp)]
                variables[j] = replace(variable, labels=())
                self._ordinal_names.append(variable.name)
        if self._ordinal_names:
            self._rebuild_view(replace(table, variables=tuple(variables)), self.view.names)

    def _drop_totals_rows(self) -> None:
        table = self.table
        if table.row_count <= 2 * MIN_ROWS or not (rows := find_totals_rows(table.values)):
            return
        if table.index.name == "line":
            self.diagnostics.append(Diagnostic.create("totals_line_dropped", line=table.index[rows[0]]))
        else:
            self.diagnostics.append(Diagnostic("last_totals_row_dropped" if rows[0] else "first_totals_row_dropped"))
        self._keep_rows(np.delete(np.arange(table.row_count), rows))

    def _mask_sentinels(self) -> None:
        table = self.table
        if not (suspected := find_sentinels(self.view, table)):
            return
        self.sentinels = select_impossible_sentinels(suspected, table, self.options.use_names)
        mask_sentinels(table.values, table.names, self.sentinels)
        variables = list(table.variables)
        for name, codes in suspected.items():
            j, impossible = table.get_column_index(name), self.sentinels.get(name, ())
            variables[j] = replace(variables[j], ambiguous_codes=tuple(c for c in codes if c not in impossible))
        self._rebuild_view(replace(table, variables=tuple(variables)), self.view.names)

    def _find_censored_times(self) -> None:
        pairs = find_censored_times(self.table, self.options, self._required_names, self.alerts)
        self.table = replace(self.table, roles=replace(self.table.roles, censored_times=pairs))

    def _merge_one_hot_groups(self) -> None:
        groups = find_one_hot_groups(self.view, self.table.names, self._protected_names, self.stored_kinds)
        if not groups:
            return
        self.one_hot_groups, table, names = groups, self.table, self.view.names
        for group in groups:
            indices = [table.get_column_index(member) for member in group.members]
            variable = Variable(group.name, Kind.CATEGORY, group.labels)
            table = table.insert_variable(variable, group.decode_indicators(table.values[indices]), indices)
            names = [group.name, *(name for name in names if name not in group.members)]
            self.derived_columns += [
                DerivedColumn(member, "indicator", (group.name,), constant=level)
                for level, member in enumerate(group.members)
            ]
        indicator_count = sum(len(group.members) for group in groups)
        self.diagnostics.append(
            Diagnostic.create(
                "one_hot_columns_merged", [group.name for group in groups], indicator_count=indicator_count
            )
        )
        self._rebuild_view(table, names)

    def _drop_redundant_columns(self) -> None:
        view = drop_identifier_columns(self.view, self._protected_names, self.options.use_names, self.excluded)
        self.view, derived_columns = drop_derived_columns(
            view,
            self.table.names,
            self._required_names,
            self.protected.mentioned,
            self.options.use_names,
            self.excluded,
        )
        self.derived_columns += derived_columns

    def _drop_duplicate_rows(self) -> None:
        rows = find_deduplicated_rows(self.view, self.frame, self.table.ambiguous_codes)
        if rows is not None and MIN_ROWS <= len(rows) < self.table.row_count:
            self.diagnostics.append(
                Diagnostic.create("duplicate_rows_dropped", row_count=self.table.row_count - len(rows))
            )
            self._keep_rows(rows)

    def _finalise_kinds(self) -> None:
        """Decide the kind of each column of the view, and copy it to the table."""
        view, stored_kinds = self.view, self.stored_kinds
        if stored_kinds is not None:
            view = view.drop_columns([j for j, name in enumerate(view.names) if name not in stored_kinds])
            columns = tuple(replace(column, kind=stored_kinds[column.name]) for column in view.columns)
            view = replace(view, columns=columns)
        elif self.options.prepare:
            declared_names = {*self.options.types, *self._ordinal_names}
            view = retype_categorical_codes(view, self.table, declared_names, self.options.use_names, self.diagnostics)
        if view is self.view and not self._is_view_rebuilt:
            return
        kinds = {column.name: column.kind for column in view.columns}
        # An ambiguous code is a third level in the table.
        kinds |= {name: Kind.RATING for name in self.table.ambiguous_codes if kinds.get(name) == Kind.BINARY}
        variables = (
            v if kinds.get(v.name, v.kind) == v.kind else replace(v, kind=kinds[v.name]) for v in self.table.variables
        )
        self.table, self.view = replace(self.table, variables=tuple(variables)), view

    def _report_missing_values(self) -> None:
        if self.view.has_missing:
            values = self.view.values
            self.alerts += describe_sentinels(self.sentinels, "sentinels_masked")
            self.alerts += describe_sentinels(self.table.ambiguous_codes, "ambiguous_codes_masked")
            self.diagnostics.append(
                Diagnostic.create("values_missing", missing_count=np.isnan(values).sum(), cell_count=values.size)
            )

    def _keep_rows(self, rows: Ints) -> None:
        self.frame = self.frame.iloc[rows]
        self._rebuild_view(self.table.take_rows(rows), self.view.names)

    def _rebuild_view(self, table: Table, names: list[str]) -> None:
        """Replace the table, and standardise and type its columns `names` again."""
        indices = sorted(map(table.get_column_index, names))
        values, columns = table.values[indices], []
        mask_sentinels(values, [table.names[j] for j in indices], table.ambiguous_codes)
        for j, profile, levels in zip(indices, *standardise_columns(values), strict=True):
            variable = table.variables[j]
            has_fixed_kind = variable.labels or variable.name in self.options.types
            kind = variable.kind if has_fixed_kind else infer_numeric_kind(profile, levels)
            columns.append(Column(variable.name, kind, profile, levels, variable.labels))
            if not profile.scale > 0:
                self.excluded.add_column(variable.name, "constant_column_excluded")
        usable_indices = [k for k, column in enumerate(columns) if column.profile.scale > 0]
        self.table = table
        self.view = build_canonical_view(table, columns, values, usable_indices, self.options.prepare)
        self._is_view_rebuilt = True
