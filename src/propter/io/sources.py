"""Conversion of any supported data source to a pandas frame with unique string column names."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals

from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.io.covariance import Covariance, check_rows_are_observations
from propter.io.options import ReadOptions
from propter.io.reading import read_file


def load_data(
    data: Any,
    options: ReadOptions,
    diagnostics: list[Diagnostic],
    as_text: bool = False,
    index_names: Iterable[str] = (),
) -> pd.DataFrame | Covariance:
    """Return a path, frame, mapping or array as a frame. The index is reset if a level is one of `index_names`."""
    if isinstance(data, str | PathLike):
        data = read_file(data, options, diagnostics, as_text)
    if isinstance(data, Covariance):
        return data
    frame = _to_pandas(data)
    check_rows_are_observations(frame)
    if any(name in frame.index.names and name not in frame.columns for name in index_names):
        frame = frame.reset_index()
    names = frame.columns.tolist()
    if not all(type(name) is str for name in names):
        frame = frame.set_axis([str(name) for name in names], axis="columns")
    if frame.columns.has_duplicates:
        duplicates = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"More than one column is named {format_names(duplicates)}. Give each its own name.")
    return frame


def _to_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping | np.ndarray | list | tuple):
        if isinstance(data, np.ndarray) and data.ndim != 2 and not data.dtype.names:
            raise InputError(f"An array of data needs rows and columns, but has the shape {data.shape}.")
        try:
            frame = pd.DataFrame(data, copy=False)
        except ValueError as error:
            raise InputError(f"The data is not a table: {error}.") from error
        if isinstance(frame.columns, pd.RangeIndex):
            frame.columns = [f"X{i + 1}" for i in frame.columns]
        return frame

    wrapped = narwhals.from_native(data, pass_through=True)
    if not isinstance(wrapped, narwhals.DataFrame | narwhals.LazyFrame):
        raise InputError(f"The data must be a frame, an array or a path, not {type(data).__name__}.")
    table = wrapped.collect() if isinstance(wrapped, narwhals.LazyFrame) else wrapped
    # An Enum's levels are not ordinal, and pandas has no 128-bit integers.
    dtype_replacements: dict[Any, Any] = {
        narwhals.Enum: narwhals.Categorical,
        narwhals.Int128: narwhals.Float64,
        narwhals.UInt128: narwhals.Float64,
    }
    casts = [
        narwhals.nth(j).cast(dtype_replacements[dtype_class])
        for j, dtype in enumerate(table.schema.dtypes())
        if (dtype_class := type(dtype)) in dtype_replacements
    ]
    return (table.with_columns(casts) if casts else table).to_pandas()
