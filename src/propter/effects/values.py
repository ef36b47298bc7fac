"""Conversion between the values that users write and the numbers that a table holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats
from propter.core.errors import InputError, create_unknown_name_error
from propter.core.formatting import format_names
from propter.data.schema import Kind
from propter.data.table import Table, Variable

_MIN_COMPLETE_FRACTION, _MIN_COMPLETE_ROWS = 1 / 3, 30


def has_levels(variable: Variable) -> bool:
    """Return whether the variable is nominal or binary."""
    return variable.kind in (Kind.BINARY, Kind.CATEGORY)


def list_levels(values: Floats) -> Floats:
    return np.sort(pd.unique(values[~np.isnan(values)]))


def format_value(variable: Variable, value: float) -> str:
    return variable.labels[int(value)] if variable.labels else f"{value + 0.0:.10g}"


def parse_value(table: Table, column: int, value: Any) -> float:
    """Return the number that encodes `value` in a column. A level must be one that occurs."""
    variable = table.variables[column]
    if variable.labels:
        for normalise in (str, str.casefold):
            if normalise(str(value)) in (labels := [*map(normalise, variable.labels)]):
                return float(labels.index(normalise(str(value))))
        raise create_unknown_name_error(f"level of {variable.name!r},", value, variable.labels)
    try:
        is_date = variable.kind == Kind.DATE and not isinstance(value, int | float)
        number = pd.Timestamp(value).timestamp() / 86400 if is_date else float(value)
    except TypeError, ValueError:
        number = np.nan
    if not np.isfinite(number):
        raise InputError(f"{variable.name!r} holds numbers, so it cannot be {value!r}.")
    if has_levels(variable) and number not in table.values[column]:
        levels = [format_value(variable, level) for level in list_levels(table.values[column])]
        raise InputError(f"{variable.name!r} cannot be {value!r}. Its values are {', '.join(levels)}.")
    return number


def encode_outcome(table: Table, column: int, level: str | None) -> tuple[Floats, str | None]:
    """Return a numeric outcome and None; or the indicator of one level, and that level's label."""
    variable, values = table.variables[column], table.values[column]
    if level is None and not has_levels(variable):
        return values, None
    levels = list_levels(values)
    labels = [format_value(variable, value) for value in levels]
    if level is None and len(levels) > 2:
        raise InputError(f"{variable.name!r} has categories, so name one as level=: {format_names(labels)}.")
    if level is None and not variable.labels and labels != ["0", "1"]:
        return values, None
    number = levels[-1] if level is None else parse_value(table, column, level)
    return np.where(np.isnan(values), np.nan, values == number), format_value(variable, number)


def select_complete_rows(table: Table, columns: Sequence[int], is_usable: Bools) -> tuple[Bools, list[int]]:
    """Return the usable rows that are complete in `columns`, and the columns exempted because too few would remain."""
    usable_count, exempt_columns = int(is_usable.sum()), []
    min_count = max(_MIN_COMPLETE_FRACTION * usable_count, min(_MIN_COMPLETE_ROWS, usable_count))
    is_observed = {column: ~np.isnan(table.values[column]) for column in columns}
    for column in sorted(columns, key=lambda column: (-np.count_nonzero(is_observed[column]), table.names[column])):
        if np.count_nonzero(is_usable & is_observed[column]) >= min_count:
            is_usable = is_usable & is_observed[column]
        else:
            exempt_columns.append(column)
    return is_usable, exempt_columns
