"""Access to the cells of a pandas column, and their locations for messages."""

from typing import Any

import numpy as np
import pandas as pd

from propter.core.arrays import Ints

LOW_CARDINALITY = 12  # A column with at most this many distinct values can serve as a category.


def describe_row(column: pd.Series, index: int) -> str:
    """Return a row's location for an error message: its line number in a file, or its label in a frame."""
    return f"{'line' if column.index.name == 'line' else 'row'} {column.index[index]}"


def locate_row(column: pd.Series, index: int) -> dict[str, Any]:
    """Return a row's location as the values of a diagnostic.

    Diagnostics are saved, so a label that could identify a person is replaced by the row's zero-based position.
    """
    if column.index.name in (None, "line") and column.index.dtype.kind == "i":
        return {"row_unit": column.index.name or "row", "row_number": column.index[index]}
    return {"row_unit": "position", "row_number": index}


def get_first_values(column: pd.Series, count: int) -> list[Any]:
    """Return the first `count` non-missing values."""
    cells = column.array
    if pd.isna(head := cells[:count]).any():
        head = cells.take(np.flatnonzero(~pd.isna(cells))[:count])
    return list(np.asarray(head, object))


def factorize_column(column: pd.Series) -> tuple[Ints, list[Any]]:
    """Return each row's index among the distinct values (-1 if it is missing), and those values."""
    codes, unique_cells = pd.factorize(column)
    return codes, unique_cells.tolist()


def format_cell(cell: object) -> str:
    """Return a cell's text as a spreadsheet displays it: 3, not 3.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).rstrip("\0").strip()
