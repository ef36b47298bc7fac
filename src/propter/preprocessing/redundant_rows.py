"""Detection of rows that are not observations: a totals row, and duplicates that neither chance nor design explains."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.preprocessing.view import SearchView

_MIN_DUPLICATES = 5
_SCREENED_COLUMNS = 12
_SAMPLE_ROWS = 4000


def find_totals_rows(values: Floats) -> list[int]:
    """Return the first or last row, if it is far larger than its neighbours, and mostly the sum of the other rows."""
    totals_rows = []
    for row in (0, values.shape[1] - 1):
        neighbours = values[:, 1:65] if row == 0 else values[:, -65:-1]
        max_magnitudes = np.fmax.reduce(np.abs(neighbours), axis=1)
        columns = np.flatnonzero(np.abs(values[:, row]) > 2 * max_magnitudes)
        if len(columns) >= 2:
            is_sum = np.isclose(np.nansum(values[columns], axis=1), 2 * values[columns, row], 1e-3, 0)
            if np.count_nonzero(is_sum) >= max(2, len(columns) / 2):
                totals_rows.append(row)
    return totals_rows


def find_deduplicated_rows(view: SearchView, frame: pd.DataFrame, masked_names: Collection[str]) -> Ints | None:
    """Return the indices of the rows to keep, or None to keep all.

    All the columns of `frame` are evidence: also those that `view` lacks, such as identifiers, dates and groups, and
    the `masked_names`, of which it lacks some values.
    """
    rows = _sample_similar_rows(view)
    values = view.values[:, rows]
    for column_count in (1, _SCREENED_COLUMNS):
        partial_hashes = sum(_hash_values(column, j) for j, column in enumerate(values[:column_count]))
        if np.count_nonzero(np.diff(np.sort(partial_hashes)) == 0) < _MIN_DUPLICATES:
            return None
    key_names = frame.columns.difference([name for name in view.names if name not in masked_names])
    keys = frame[[name for name in key_names if not _is_row_number(frame[name])]]
    kept_rows = _deduplicate_rows(values, keys.iloc[rows])
    return kept_rows if kept_rows is None or isinstance(rows, slice) else _deduplicate_rows(view.values, keys)


def _sample_similar_rows(view: SearchView) -> Ints | slice:
    """Return the rows in a narrow range of a few columns. Such a sample has all the duplicates of each of its rows."""
    rows: Ints | slice = slice(None)
    for j in sorted(range(view.column_count), key=lambda j: -view.columns[j].profile.distinct_count):
        values = view.values[j, rows]
        if len(values) <= 2 * _SAMPLE_ROWS:
            break
        sample = np.sort(values[:: len(values) // _SAMPLE_ROWS])
        middle = np.count_nonzero(sample == sample) // 2
        low, high = sample[middle], sample[min(middle + _SAMPLE_ROWS**2 // len(values), 2 * middle - 1)]
        in_range = np.flatnonzero((values >= low) & (values <= high))
        rows = in_range if isinstance(rows, slice) else rows[in_range]
    return rows


def _deduplicate_rows(values: Floats, keys: pd.DataFrame) -> Ints | None:
    codes = [pd.factorize(column.astype(str))[0].astype(np.float64) for _, column in keys.items()]
    codes.sort(key=np.max)  # Identifiers come last.
    columns = [*values, *codes]
    hashes = np.sum([_hash_values(column, j) for j, column in enumerate(columns)], axis=0)
    unique_hashes, first_rows, inverse, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    duplicate_counts = counts[counts > 1]
    if len(duplicate_counts) < _MIN_DUPLICATES:
        return None
    # Copying gives most rows the same count, whereas an expanded frequency table gives each its own.
    is_frequency_table = np.bincount(counts).max() < len(counts) / 2
    # Rows that differ only in an identifier do not explain rows that share one.
    identifier_count = sum(column.max() >= len(counts) / 2 for column in codes)
    variables = (column[first_rows] for column in columns[: len(columns) - identifier_count])
    if is_frequency_table or _has_near_duplicates(unique_hashes, variables, len(duplicate_counts) / 4):
        # Duplicates are expected, but not that the whole sequence of rows repeats, unless the design is balanced.
        blocks = hashes.reshape(np.gcd.reduce(counts), -1)
        return np.arange(blocks.shape[1]) if counts.min() < counts.max() and (blocks == blocks[0]).all() else None
    # A row that is far more frequent than the other duplicates is a point mass, such as the state of an idle machine.
    is_kept: Bools = (counts > 10 * np.median(duplicate_counts))[inverse]
    is_kept[first_rows] = True
    return np.flatnonzero(is_kept)


def _is_row_number(column: pd.Series) -> bool:
    """Return whether `column` counts the rows, as an export does after any copying."""
    is_numeric = column.dtype.kind in "iuf" and not column.hasnans
    return bool(is_numeric and column.iloc[0] in (0, 1) and (np.diff(column) == 1).all())


def _hash_values(values: Floats, salt: int) -> Ints:
    """Return a 64-bit hash of each value. With a different `salt` for each column, their sum identifies a row."""
    bits = (np.where(values == values, values, np.inf) + 0.0).view(np.uint64)
    bits ^= bits >> np.uint64(29)
    bits *= np.uint64((0x9E3779B97F4A7C15 * (2 * salt + 1)) % 2**64)
    bits ^= bits >> np.uint64(32)
    return bits


def _has_near_duplicates(row_hashes: Ints, columns: Iterable[Floats], threshold: float) -> bool:
    """Return whether more than `threshold` rows equal another in all but one column.

    Where exact duplicates are coincidences, near duplicates are more frequent still.
    """
    count = 0
    for j, column in enumerate(columns):
        count += int(np.count_nonzero(np.diff(np.sort(row_hashes - _hash_values(column, j))) == 0))
        if count > threshold:
            return True
    return False
