"""Parsing of the columns that describe the study design: groups, times, intervention targets, weights and clusters."""

import re

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError, create_unknown_name_error
from propter.data.options import DataOptions
from propter.data.parsing import parse_quantities
from propter.data.table import Grouping, Roles
from propter.io.categories import encode_categories
from propter.io.columns import describe_row, factorize_column
from propter.io.missing_tokens import MISSING_TOKENS
from propter.io.numbers import parse_numeric_column
from propter.io.times import is_date_column, is_digit_date_column, parse_timestamps

_OBSERVATIONAL_LABELS = {"none", "obs", "observational", "control", "baseline", "-"}


def read_roles(frame: pd.DataFrame, variables: list[str], options: DataOptions, diagnostics: list[Diagnostic]) -> Roles:
    """Return the roles that `options` declares. An absent column is skipped, because new rows need not have it."""
    time, targets, weights = map(frame.get, (options.time, options.targets, options.sample_weight))
    return Roles(
        time=None if time is None else _parse_times(time, options, diagnostics),
        is_datetime=time is not None and _is_datetime(time),
        groups=tuple(_parse_grouping(frame[name]) for name in dict.fromkeys(options.group) if name in frame),
        manipulated=None
        if targets is None
        else _parse_intervention_targets(targets, variables, frame.columns.tolist()),
        sample_weight=None if weights is None else _parse_weights(weights, options, diagnostics),
        clusters=tuple(_parse_grouping(frame[name]) for name in dict.fromkeys(options.cluster) if name in frame),
    )


def compute_row_order(
    frame: pd.DataFrame, roles: Roles, options: DataOptions, diagnostics: list[Diagnostic]
) -> Ints | None:
    """Return the rows of nonzero weight, in stable order by group and then by time; None to keep them as they are."""
    # With lags and no time, a series' rows must keep their input order.
    groups = roles.groups[:1] if options.lags and roles.time is None else roles.groups
    sort_keys = [group.codes for group in reversed(groups)]
    if roles.time is not None:
        sort_keys.insert(0, roles.time)
        diagnostics.append(Diagnostic.create("rows_sorted_by_time", [str(options.time)]))
    if roles.sample_weight is None or roles.sample_weight.all():
        return np.lexsort(sort_keys) if sort_keys else None
    order = np.lexsort([np.arange(len(frame)), *sort_keys])
    diagnostics.append(Diagnostic.create("zero_weight_rows_dropped", row_count=np.sum(roles.sample_weight == 0)))
    return order[roles.sample_weight[order] > 0]


def _is_datetime(column: pd.Series) -> bool:
    return is_date_column(column) or is_digit_date_column(column)


def _parse_times(column: pd.Series, options: DataOptions, diagnostics: list[Diagnostic]) -> Floats:
    times = None if _is_datetime(column) else parse_numeric_column(column, options.decimal, diagnostics, force=False)
    times = parse_timestamps(column, options.day_first) if times is None else times
    if np.isnan(times).any():
        raise InputError(
            f"The time column {column.name!r} is empty in {describe_row(column, int(np.isnan(times).argmax()))}."
        )
    return times


def _parse_weights(column: pd.Series, options: DataOptions, diagnostics: list[Diagnostic]) -> Floats:
    weights = parse_quantities(column, False, options.decimal, options.day_first)
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        location = describe_row(column, int(is_valid.argmin()))
        raise InputError(f"sample_weight= needs numbers of at least 0, but {column.name!r} has none in {location}.")
    diagnostics.append(Diagnostic.create("sample_weights_applied", [str(column.name)]))
    return weights


def _parse_grouping(column: pd.Series) -> Grouping:
    codes, labels = encode_categories(column)
    if np.isnan(codes).any():
        codes, labels = np.nan_to_num(codes + 1), ("", *labels)
    return Grouping(column.name, codes.astype(np.intp), labels)


def _parse_intervention_targets(targets: pd.Series, variables: list[str], columns: list[str]) -> Bools:
    """Return, for each variable, the mask of the rows whose cell in `targets` names it."""
    cell_indices, cells = factorize_column(targets)
    targets_by_cell = np.zeros((len(variables), len(cells) + 1), np.bool_)
    for cell_index, cell in enumerate(str(cell).strip() for cell in cells):
        for name in [cell] if cell in columns else map(str.strip, re.split(r"[;,|+]", cell)):
            if name in variables:
                targets_by_cell[variables.index(name), cell_index] = True
            elif name not in columns and name not in MISSING_TOKENS and name.lower() not in _OBSERVATIONAL_LABELS:
                location = describe_row(targets, int(np.argmax(cell_indices == cell_index)))
                raise InputError(
                    f"In {targets.name!r}, {location}: {create_unknown_name_error('column', name, columns)}"
                )
    return targets_by_cell[:, cell_indices]
