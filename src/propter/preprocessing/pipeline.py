"""The preprocessing steps from the user's data to the search view, in order. Each decision leaves a diagnostic."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError, create_unknown_name_error
from propter.core.formatting import format_count
from propter.data.declared_missing import mask_declared_codes, validate_code_columns
from propter.data.exclusions import ExcludedColumns
from propter.data.options import DataOptions
from propter.data.parsing import infer_decimal_mark, parse_frame
from propter.data.roles import compute_row_order, read_roles
from propter.data.schema import MIN_ROWS, Kind
from propter.data.table import Table, Variable
from propter.io.categories import encode_categories
from propter.io.covariance import Covariance
from propter.io.sources import load_data
from propter.io.statistical_files import get_variable_labels
from propter.preprocessing.audit import Audit, ProtectedColumns
from propter.preprocessing.canonical_order import apply_canonical_row_order, build_canonical_view, order_by_correlations
from propter.preprocessing.case_folding import merge_case_variants
from propter.preprocessing.column_texts import check_described_columns, collect_column_texts
from propter.preprocessing.columns import Column, build_columns
from propter.preprocessing.derived_columns import DerivedColumn
from propter.preprocessing.one_hot import OneHotGroup
from propter.preprocessing.outliers import limit_outliers
from propter.preprocessing.rank_transform import select_ranked_columns
from propter.preprocessing.serial_dependence import correct_for_row_order, correct_for_serial_dependence
from propter.preprocessing.series.lag_structure import LagStructure
from propter.preprocessing.series.long_format import infer_long_format, pivot_long_format
from propter.preprocessing.study_design import apply_group_design, apply_time_design, infer_time_column, sort_node_names
from propter.preprocessing.table_reader import TableReader
from propter.preprocessing.view import SearchView
from propter.stats.profile import MAX_LEVELS, ColumnProfile, standardise_columns

MAX_COLUMNS = 20_000

type Fingerprint = dict[str, list[float | None]]


@dataclass(frozen=True)
class PreparedData:
    """The user's data as a table and as a search view, with the decisions that relate the two.

    Attributes:
        table: the values as read; None if only a covariance matrix was given.
        reader: reads new rows in the same way as `table`.
        view: the input of a search.
        design: the lags and the time step, if the rows are a time series.
        nodes: the view's names, in the user's column order.
        excluded_columns: the user's columns that are not in the view.
        derived_columns: the table's duplicates, sums, products and indicators, as functions of its other columns.
        fingerprint: summary statistics of each searched column as it was read, to detect a later change of the data.
    """

    table: Table | None
    reader: TableReader
    view: SearchView
    design: LagStructure
    nodes: list[str]
    excluded_columns: list[str]
    derived_columns: tuple[DerivedColumn, ...]
    fingerprint: Fingerprint
    diagnostics: list[Diagnostic]


def prepare_data(
    data: Any,
    options: DataOptions,
    stored_kinds: Mapping[str, Kind] | None = None,
    design: LagStructure | None = None,
    *,
    get_protected_columns: Callable[[list[str]], ProtectedColumns] = lambda column_names: ProtectedColumns(),
    for_search: bool = True,
) -> PreparedData:
    """Read, audit and correct the user's data.

    Args:
        stored_kinds, design: the variables and lags of a saved result, which override the audit's findings.
        get_protected_columns: maps the data's column names to those that the user's knowledge or graph refers to.
        for_search: if false, only the table is needed, so the view is not corrected and may have a single column.
    """
    diagnostics: list[Diagnostic] = []
    source = load_data(data, options, diagnostics, index_names=options.role_columns)
    source_names: list[str] = []
    descriptions = dict(options.descriptions)
    if not isinstance(source, Covariance):
        descriptions = get_variable_labels(source) | descriptions
        if design is None:
            options = infer_time_column(source, infer_long_format(source, options))
        source_names, source = source.columns.tolist(), pivot_long_format(source, options, diagnostics)
    all_names = (source.matrix if isinstance(source, Covariance) else source).columns.tolist()
    names, excluded = (
        _select_column_names(all_names, source_names, options),
        ExcludedColumns(is_allowed=options.prepare),
    )
    check_described_columns(options.descriptions, [*all_names, *source_names], diagnostics)
    if isinstance(source, Covariance):
        table, view, design = None, _build_covariance_view(source, names, options), LagStructure()
        fingerprint, reader, derived_columns = _compute_fingerprint(view), TableReader(options, ()), []
    else:
        decimal = infer_decimal_mark(source, options)
        audit = Audit(
            *_read_table(source, names, options, decimal, excluded, diagnostics),
            options,
            excluded,
            get_protected_columns(all_names),
            stored_kinds,
        )
        fingerprint = _compute_fingerprint(audit.view) | _compute_dictionary_fingerprint(source, audit.table)
        audit.run_steps()
        table, view, derived_columns, names = audit.table, audit.view, audit.derived_columns, audit.table.names
        for pair in table.roles.censored_times:
            fingerprint.pop(pair.duration, None)  # That of its scores depends on the events too.
        if table.roles.censored_times:
            fingerprint = _compute_fingerprint(view) | fingerprint
        fingerprint |= {group.name: _summarise_one_hot_group(table, group) for group in audit.one_hot_groups}
        reader = TableReader(options, table.variables, decimal, audit.sentinels, tuple(audit.one_hot_groups))
        if options.use_names:
            view = replace(view, column_texts=collect_column_texts(table, descriptions))
        if for_search:
            view, design = _correct_view(view, table, options, design, excluded, audit.alerts, diagnostics)
        exclusions = excluded.to_diagnostics() if for_search else []
        diagnostics = [*audit.alerts, *exclusions, *audit.diagnostics, *diagnostics]
    view, design = view if options.standardize else replace(view, keeps_units=True), design or LagStructure()
    searched_names = set(view.names)
    return PreparedData(
        table=table,
        reader=reader,
        view=view,
        design=design,
        nodes=sort_node_names(view, names, design),
        excluded_columns=[name for name in all_names if name not in searched_names],
        derived_columns=tuple(derived_columns),
        fingerprint={name: statistics for name, statistics in fingerprint.items() if name in searched_names},
        diagnostics=diagnostics,
    )


def _select_column_names(all_names: list[str], source_names: list[str], options: DataOptions) -> list[str]:
    """Validate the column names in `options`, and return the names of the candidate variables.

    `source_names` are the columns before a long table was pivoted, which `options` may also ignore.
    """
    available_names = dict.fromkeys(all_names)
    censoring_names = options.list_censoring_columns(available_names)
    for name in (*(options.columns or ()), *options.ignore, *options.types, *options.role_columns, *censoring_names):
        if name not in available_names and not (name in options.ignore and name in source_names):
            raise create_unknown_name_error("column", name, available_names)
    validate_code_columns(options.missing, all_names)
    ignored_names = {*options.ignore, *options.role_columns}
    names = [
        name for name in dict.fromkeys([*(options.columns or all_names), *censoring_names]) if name not in ignored_names
    ]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"The table has {len(names):,} columns, more than {MAX_COLUMNS:,}. Select some with columns=.")
    return names


def _read_table(
    frame: pd.DataFrame,
    names: list[str],
    options: DataOptions,
    decimal: str | None,
    excluded: ExcludedColumns,
    diagnostics: list[Diagnostic],
) -> tuple[pd.DataFrame, Table, SearchView]:
    """Return the frame in the table's row order, the table, and a standardised view of its usable columns."""
    if not frame.empty and frame[frame.columns[0]].hasnans:
        frame = frame.dropna(how="all")
    roles = read_roles(frame, names, options, diagnostics)
    if (order := compute_row_order(frame, roles, options, diagnostics)) is not None:
        frame, roles = frame.iloc[order], roles.take_rows(order)
    if len(frame) < MIN_ROWS:
        raise InputError(f"The table has {format_count(len(frame), 'row')}; at least {MIN_ROWS} are needed.")
    cells = frame if names == frame.columns.tolist() else frame[names]
    cells = mask_declared_codes(cells, options.missing, decimal)
    values, labels = parse_frame(cells, options, decimal, excluded, diagnostics)
    if labels:
        merge_case_variants(values, labels, names)
    standardised = np.empty_like(values)
    columns = build_columns(cells, values, standardised, labels, options, excluded)
    variables = tuple(Variable(column.name, column.kind, column.labels) for column in columns)
    table = Table(variables, values, frame.index, roles)
    excluded_names = excluded.names
    usable_indices = [j for j, name in enumerate(names) if name not in excluded_names]
    if not usable_indices:
        raise _build_column_count_error(0, excluded)
    view = build_canonical_view(table, columns, standardised, usable_indices, options.prepare)
    return frame, table.select_columns([j for j, column in enumerate(columns) if column.profile.observed_count]), view


def _compute_fingerprint(view: SearchView) -> Fingerprint:
    return {column.name: _summarise_profile(column.profile) for column in view.columns}


def _compute_dictionary_fingerprint(source: pd.DataFrame, table: Table) -> Fingerprint:
    """Summarise a file's ordered Arrow dictionaries by their alphabetical codes, as stored results have them."""
    if not (names := [name for name in source.attrs.get("ordered_dictionaries", ()) if name in table.names]):
        return {}
    cells = table.select_columns([*map(table.get_column_index, names)]).to_frame()
    profiles = {name: standardise_columns(encode_categories(cells[name])[0][None])[0][0] for name in names}
    return {name: _summarise_profile(profile) for name, profile in profiles.items()}


def _summarise_one_hot_group(table: Table, group: OneHotGroup) -> list[float | None]:
    """Summarise a merged category by codes in the order of its columns, as stored results have them."""
    codes = group.decode_indicators(table.values[sorted(map(table.get_column_index, group.members))])
    return _summarise_profile(standardise_columns(codes[None])[0][0])


def _summarise_profile(profile: ColumnProfile) -> list[float | None]:
    return [*map(float, (profile.center, profile.scale, profile.signature, profile.observed_count))]


def _correct_view(
    view: SearchView,
    table: Table,
    options: DataOptions,
    design: LagStructure | None,
    excluded: ExcludedColumns,
    alerts: list[Diagnostic],
    diagnostics: list[Diagnostic],
) -> tuple[SearchView, LagStructure]:
    """Correct `view` for the sources of spurious dependence: groups, outliers, row order, skew and time."""
    view = apply_group_design(view, table, options, excluded, diagnostics)
    _validate_column_count(view.column_count, excluded, options)
    if options.prepare and options.wild:
        view = limit_outliers(view, bool(options.lags), diagnostics)
    checks_dependence = options.dependent or (options.prepare and options.dependent is None)
    is_order_declared = options.is_time_ordered or options.dependent
    if not is_order_declared:
        view = (checks_dependence and correct_for_row_order(view, alerts)) or apply_canonical_row_order(view)
    if options.prepare or options.ranks:
        view = select_ranked_columns(view, options.ranks, diagnostics)
    view, design = apply_time_design(view, table, options, design, diagnostics)
    if checks_dependence and is_order_declared and not design.lags:  # A lagged view is already corrected.
        view = correct_for_serial_dependence(view, options.dependent, alerts)
    return view, design


def _validate_column_count(column_count: int, excluded: ExcludedColumns, options: DataOptions) -> None:
    if column_count < (1 if options.lags else 2):
        raise _build_column_count_error(column_count, excluded)


def _build_column_count_error(column_count: int, excluded: ExcludedColumns) -> InputError:
    message = f"A graph needs two usable columns, and the table has {column_count}."
    return InputError(" ".join([message, *map(str, excluded.to_diagnostics())]))


def _build_covariance_view(source: Covariance, names: list[str], options: DataOptions) -> SearchView:
    for name in (
        "group",
        "time",
        "lags",
        "targets",
        "sample_weight",
        "cluster",
        "duration",
        "types",
        "missing",
        "metric_column",
        "value_column",
    ):
        if getattr(options, name):
            raise InputError(f"Options such as {name}= need rows, not a covariance matrix.")
    _validate_column_count(len(names), ExcludedColumns(is_allowed=False), options)
    matrix = source.matrix.loc[names, names].to_numpy()
    scales = np.sqrt(np.diag(matrix))
    correlation = matrix / np.outer(scales, scales)
    profiles = [ColumnProfile(source.rows, 0, scale, 0, 0, 0, 0, 0, MAX_LEVELS + 1) for scale in scales]
    columns = [Column(name, Kind.CONTINUOUS, p, np.empty(0)) for name, p in zip(names, profiles, strict=True)]
    empty_values = np.empty((len(names), 0))
    view = SearchView(tuple(columns), empty_values, summary=(correlation, source.rows), audited=options.prepare)
    return view.select_columns(order_by_correlations(correlation))
