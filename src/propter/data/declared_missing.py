"""The missing-value codes that the user declares with `missing=`. Each is `code`, or `column=code` for one column."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from propter.core.errors import create_unknown_name_error
from propter.io.columns import factorize_column, format_cell
from propter.io.numbers import parse_number


def validate_code_columns(codes: Sequence[str], column_names: Sequence[str]) -> None:
    for name, _, _ in (code.rpartition("=") for code in codes):
        if name and name not in column_names:
            raise create_unknown_name_error("column in missing=,", name, column_names)


def mask_declared_codes(frame: pd.DataFrame, codes: Sequence[str], decimal: str | None) -> pd.DataFrame:
    """Return `frame` with a missing value in each cell that equals one of `codes`, as a number or as text."""
    if not codes:
        return frame
    split_codes, masked = [code.rpartition("=") for code in codes], frame.copy(deep=False)
    for name, column in frame.items():
        texts = {code.strip() for scope, _, code in split_codes if scope in ("", name)}
        numbers = {value for text in texts if not np.isnan(value := parse_number(text, "."))}
        if column.dtype.kind in "fiu":
            mask = column.isin(numbers).to_numpy(np.bool_)
        elif column.dtype.kind == "O" and all(map(pd.api.types.is_hashable, column.head(100))):
            cell_indices, cells = factorize_column(column)
            is_code = [format_cell(cell) in texts or parse_number(cell, decimal or ".") in numbers for cell in cells]
            mask = np.array([*is_code, False])[cell_indices]
        else:
            continue
        if mask.any():
            masked[name] = column.mask(mask)
    return masked
