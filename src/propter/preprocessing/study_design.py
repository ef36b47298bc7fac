"""The preprocessing stages that the study design requires: one before the data corrections, and one after them."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from propter.core.diagnostics import Diagnostic
from propter.data.exclusions import ExcludedColumns
from propter.data.options import DataOptions
from propter.data.table import Table
from propter.graph.nodes import Node
from propter.io.times import is_date_column
from propter.preprocessing.panel.within_transformation import remove_group_effects
from propter.preprocessing.series.lag_structure import LagStructure
from propter.preprocessing.view import SearchView
lazy from propter.preprocessing.series.pipeline import preprocess_series


def infer_time_column(frame: pd.DataFrame, options: DataOptions) -> DataOptions:
    """Return `options`; if it has `lags` but no `time`, with `time` set to the first complete column of dates."""
    if not options.lags or options.time is not None:
        return options
    reserved_names = {*options.ignore, *options.types, *options.role_columns}
    for name, column in frame.items():
        if (
            name not in reserved_names
            and column.dtype.kind not in "fiub"
            and not column.hasnans
            and is_date_column(column)
        ):
            return replace(options, time=name)
    return options


def apply_group_design(
    view: SearchView, table: Table, options: DataOptions, excluded: ExcludedColumns, diagnostics: list[Diagnostic]
) -> SearchView:
    """Return `view` with the fixed effects of the table's groups removed, if it has groups."""
    return remove_group_effects(view, table.roles.groups, excluded, diagnostics) if table.roles.groups else view


def apply_time_design(
    view: SearchView, table: Table, options: DataOptions, stored: LagStructure | None, diagnostics: list[Diagnostic]
) -> tuple[SearchView, LagStructure]:
    """Return the lagged view, if `options` has lags. `stored`, from a saved result, replaces lag selection."""
    if not options.lags:
        return view, LagStructure()
    return preprocess_series(view, table.roles, options, stored, diagnostics)


def sort_node_names(view: SearchView, names: Sequence[str], structure: LagStructure) -> list[str]:
    """Return the view's column names sorted by lag, and within each lag in the order of `names`."""
    view_names = set(view.names)
    nodes = (Node(name, lag).name for lag in (0, *structure.lags) for name in names if name in view_names)
    return [name for name in nodes if name in view_names]
