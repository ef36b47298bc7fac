"""The rows that questions read, the result's own or new ones, with a variable for each column and lag."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from propter.core.errors import InputError
from propter.data.table import Table
from propter.discovery.record import Discovery
from propter.preprocessing.series.lag_embedding import build_lagged_table


def build_node_table(result: Discovery) -> Table:
    data = result.source.data
    if data.table is None:
        raise InputError("This needs the rows themselves, not only their covariance matrix.")
    return add_lags(result, data.table)


def read_new_rows(result: Discovery, rows: Any) -> Table:
    """Read `rows` with the result's variables and lags."""
    return add_lags(result, read_unlagged_rows(result, rows))


def read_unlagged_rows(result: Discovery, rows: Any, allow_new_levels: bool = False) -> Table:
    """Read `rows` with the result's variables. A single row may be a Series or a mapping."""
    if isinstance(rows, pd.Series):
        rows = rows.to_frame().T.infer_objects()
    elif isinstance(rows, Mapping) and all(map(pd.api.types.is_scalar, rows.values())):
        rows = pd.DataFrame([rows])
    table = result.source.data.reader.read_rows(rows, allow_new_levels)
    if not table.row_count:
        raise InputError("No rows were given.")
    if np.isinf(table.values).any():
        raise InputError(f"Column {table.names[int(np.isinf(table.values).any(axis=1).argmax())]!r} holds infinity.")
    return table


def add_lags(result: Discovery, table: Table) -> Table:
    design = result.source.data.design
    if design.lags and not (table := build_lagged_table(table, design)).row_count:
        raise InputError(f"Give the rows in order, with the {max(design.lags)} before the first that matters.")
    return table
