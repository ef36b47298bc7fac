"""Conversion of a frame's cells to floats: numbers, durations, dates and the level indices of text."""

import numpy as np
import pandas as pd

from propter.core.arrays import Floats
from propter.core.diagnostics import Diagnostic
from propter.data.exclusions import ExcludedColumns
from propter.data.options import DataOptions
from propter.data.schema import DISCRETE_KINDS, Kind
from propter.io.categories import encode_categories
from propter.io.columns import get_first_values, locate_row
from propter.io.numbers import detect_decimal_mark, parse_numeric_column
from propter.io.times import is_date_column, parse_timestamps
from propter.stats.profile import MAX_LEVELS

_SECONDS_PER_DAY = 86400


def parse_frame(
    frame: pd.DataFrame,
    options: DataOptions,
    decimal: str | None,
    excluded: ExcludedColumns,
    diagnostics: list[Diagnostic],
) -> tuple[Floats, dict[str, tuple[str, ...]]]:
    """Return an array with one row for each column of `frame`, and the level labels of the text columns.

    A column that cannot be a variable is added to `excluded`, and its row is all NaN.
    """
    if _is_numeric(frame):
        return _mask_infinities(_copy_values(frame), frame, diagnostics), {}
    values, labels = np.full(frame.shape[::-1], np.nan), {}
    for j, (name, column) in enumerate(frame.items()):
        kind = Kind(options.types[name]) if name in options.types else None
        if column.dtype.kind in "fiubm":
            values[j] = parse_quantities(column, False, decimal, options.day_first)
        elif _has_nested_values(column):
            excluded.add_column(name, "nested_column_excluded")
        elif is_ordered_categorical(column):
            column = column.cat.remove_unused_categories()
            values[j], labels[name] = column.cat.codes.replace(-1, np.nan), (*map(str, column.cat.categories),)
        elif kind == Kind.DATE or (kind not in DISCRETE_KINDS and is_date_column(column)):
            if kind:
                values[j] = parse_quantities(column, True, decimal, options.day_first)
            else:
                excluded.add_column(name, "date_column_excluded")
        elif (numbers := _parse_numeric_text(column, kind, decimal, diagnostics)) is not None:
            values[j] = numbers
        else:
            codes, column_labels = encode_categories(column)
            if kind is None and len(column_labels) > max(np.count_nonzero(codes == codes) / 2, 2):
                excluded.add_column(name, "free_text_column_excluded")
            elif kind is None and len(column_labels) > MAX_LEVELS:
                excluded.add_column(name, "high_cardinality_column_excluded", max_levels=MAX_LEVELS)
            else:
                values[j], labels[name] = codes, column_labels
    return _mask_infinities(values, frame, diagnostics), labels


def parse_quantities(column: pd.Series, is_date: bool, decimal: str | None, day_first: bool | None) -> Floats:
    """Parse a column that is known to be quantitative. Durations become seconds, and dates become days."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy()
    if is_date or is_date_column(column):
        return parse_timestamps(column, day_first) / _SECONDS_PER_DAY
    numbers = parse_numeric_column(column, decimal, [], force=True)
    assert numbers is not None
    return numbers


def infer_decimal_mark(frame: pd.DataFrame, options: DataOptions) -> str | None:
    """Return the decimal mark for ambiguous cells, or None if neither `options` nor the other cells determine it."""
    if (declared_mark := options.decimal or frame.attrs.get("decimal")) or _is_numeric(frame):
        return declared_mark
    dtypes = list(frame.dtypes.items())
    text_names = [name for name, dtype in dtypes if dtype.kind == "O" and not isinstance(dtype, pd.CategoricalDtype)]
    has_fractions = (dtype.kind == "f" and (frame[name].astype(float) % 1).any() for name, dtype in dtypes)
    detected_mark = detect_decimal_mark(frame[text_names].head(50).to_numpy().flat) if text_names else None
    return detected_mark or ("." if any(has_fractions) else None)


def is_ordered_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def _mask_infinities(values: Floats, frame: pd.DataFrame, diagnostics: list[Diagnostic]) -> Floats:
    """Replace each infinity, as from a division by zero, with NaN in place."""
    for j in np.flatnonzero(np.isinf(values).any(axis=1)):
        rows = np.flatnonzero(np.isinf(values[j]))
        values[j, rows] = np.nan
        location = locate_row(frame.iloc[:, j], int(rows[0]))
        diagnostics.append(Diagnostic.create("infinities_masked", [frame.columns[j]], cell_count=len(rows), **location))
    return values


def parse_numeric_levels(column: pd.Series, labels: tuple[str, ...]) -> Floats | None:
    """Return the `labels` of an ordered categorical as numbers, if they are numbers in a monotone order."""
    if not is_ordered_categorical(column):
        return None
    levels = pd.to_numeric(pd.Index(labels), errors="coerce")
    is_monotone = levels.is_monotonic_increasing or levels.is_monotonic_decreasing
    return levels.to_numpy(np.float64) if is_monotone and levels.is_unique and np.isfinite(levels).all() else None


def _is_numeric(frame: pd.DataFrame) -> bool:
    return all(dtype.kind in "fiub" for dtype in set(frame.dtypes.to_numpy()))


def _has_nested_values(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype):
        return False
    return not all(map(pd.api.types.is_hashable, get_first_values(column, 100)))


def _copy_values(frame: pd.DataFrame) -> Floats:
    """Return the transposed values, which share no memory with `frame`, making only one copy."""
    values = frame.to_numpy(np.float64).T
    if values.size and np.may_share_memory(values, frame[frame.columns[0]].to_numpy()):
        return np.array(values, order="C")
    return np.require(values, requirements=["C", "WRITEABLE"])


def _parse_numeric_text(
    column: pd.Series, kind: Kind | None, decimal: str | None, diagnostics: list[Diagnostic]
) -> Floats | None:
    """Return the column's numbers, or None if it is to be read as labels."""
    if kind in (Kind.CATEGORY, Kind.BINARY) or (kind is None and isinstance(column.dtype, pd.CategoricalDtype)):
        return None
    return parse_numeric_column(column, decimal, diagnostics, force=kind is not None)
