"""The encoding of a discrete view for scores and tests that use contingency tables."""

from collections.abc import Callable
from functools import partial

import numpy as np

from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.preprocessing.view import SearchView
from propter.stats.counting import ContingencyCounter, allocate_counter, compute_max_cell_count, encode_variables
from propter.stats.profile import MAX_LEVELS

_MAX_CELLS = 1 << 28
_HINT = "Use 'mixed', which handles any column and groups."


def build_counter_factory(table: SearchView, caller: str) -> Callable[[], ContingencyCounter]:
    """Return a factory of counters, one for each thread, that share their data. Errors name `caller`."""
    table.require_rows(caller)
    if rejected := [
        column.name for column in table.columns if not 0 < 2 * len(column.levels) <= max(table.row_count, 4)
    ]:
        raise InputError(
            f"{caller} counts each value, but {format_names(sorted(rejected))} can take too many "
            f"(the limit is {MAX_LEVELS}, and half the rows). {_HINT}"
        )
    if table.groups is not None:
        raise InputError(f"{caller} cannot remove group effects. {_HINT}")
    level_counts = np.array([len(column.levels) for column in table.columns])
    if (cell_count := compute_max_cell_count(table.row_count, level_counts)) > _MAX_CELLS:
        raise InputError(
            f"{caller} would need contingency tables of up to {cell_count:,} cells, "
            f"but the limit is {_MAX_CELLS:,}. {_HINT}"
        )
    codes = np.array([column.encode_levels(row) for column, row in zip(table.columns, table.values, strict=True)])
    conditions = responses = encode_variables(codes, level_counts.max())
    if table.manipulated is not None:
        responses = encode_variables(np.where(table.manipulated, np.int8(-1), codes), level_counts.max())
    return partial(allocate_counter, conditions, responses, level_counts)
