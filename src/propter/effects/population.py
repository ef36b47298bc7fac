"""The target population that `among=` selects."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from propter.core.arrays import Bools
from propter.core.errors import InputError, get_by_name
from propter.core.formatting import format_number
from propter.data.table import Table
from propter.effects.estimators.overlap import Population as Arm
from propter.effects.values import format_value, has_levels, parse_value

_ARMS: dict[str, Arm] = {"all": "all", "treated": "treated", "untreated": "untreated"}


class Population(NamedTuple):
    """The `rows` that satisfy the `conditions` on `columns`, and the treatment `arm` among them."""

    rows: Bools
    arm: Arm = "all"
    columns: tuple[int, ...] = ()
    conditions: tuple[str, ...] = ()


def select_population(table: Table, among: str | Mapping[str, Any] | None) -> Population:
    rows = np.ones(table.row_count, np.bool_)
    if among is None or isinstance(among, str):
        return Population(rows, get_by_name("choice for among=,", among or "all", _ARMS))
    if not isinstance(among, Mapping):
        raise InputError("among= takes 'treated', 'untreated', or columns with their values.")
    columns, conditions = tuple(map(table.get_column_index, among)), []
    for column, condition in zip(columns, among.values(), strict=True):
        is_match, description = _evaluate_condition(table, column, condition)
        rows &= is_match
        conditions.append(f"{table.names[column]!r} is {description}")
    if not rows.any():
        raise InputError(f"In no row is it true that {' and '.join(conditions)}.")
    return Population(rows, "all", columns, tuple(conditions))


def _evaluate_condition(table: Table, column: int, condition: Any) -> tuple[Bools, str]:
    """Return the mask and the description of a value, a list of values, or a `(low, high)` pair with optional None."""
    variable, values = table.variables[column], table.values[column]
    if isinstance(condition, tuple) and len(condition) == 2 and not has_levels(variable):
        low, high = (None if bound is None else parse_value(table, column, bound) for bound in condition)
        bounds = [
            format_value(variable, x) if variable.labels else format_number(x) for x in (low, high) if x is not None
        ]
        if not bounds:
            return ~np.isnan(values), "known"
        text = " to ".join(bounds) if len(bounds) == 2 else f"at {'most' if low is None else 'least'} {bounds[0]}"
        return (values >= (-np.inf if low is None else low)) & (values <= (np.inf if high is None else high)), text
    items = condition if isinstance(condition, list | tuple | set) else [condition]
    numbers = sorted(parse_value(table, column, item) for item in items)
    return np.isin(values, numbers), " or ".join(format_value(variable, number) for number in numbers)
