"""Header detection: a leading row describes the columns unless its cells resemble those below."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from propter.core.errors import InputError
from propter.io.dates import is_date
from propter.io.missing_tokens import is_missing_token
from propter.io.numbers import detect_decimal_mark, is_numeric_text, parse_number

type Rows = Sequence[Sequence[str]]

_SAMPLE_COLUMN_COUNT = 200
_MIN_PROGRESSION_LENGTH = 5  # An arithmetic progression of this length is unlikely in a row of data.
_MAX_DESCRIPTION_ROWS = 3


class _ColumnSample(NamedTuple):
    """A cell of the candidate row, and the non-missing cells below it."""

    cell: str
    below: list[str]


def is_header(row: Sequence[str], body: Rows, location: str) -> bool:
    """Return whether `row` names the columns of `body`. If that is ambiguous, raise `InputError` about `location`."""
    value_columns, text_columns = [], []
    for column in _sample_columns(row, body):
        if not _is_value_column(column.below):
            text_columns.append(column)
        elif _is_value(column.cell):
            value_columns.append(column)
        else:
            return True
    decision = _is_numeric_header(value_columns, text_columns) if value_columns else _is_text_header(text_columns)
    if decision is None:
        raise InputError(
            f"{location} could be the header or the first row. Specify which with header=True or header=False."
        )
    return decision


def count_description_rows(body: Rows) -> int:
    """Return the number of rows of units or question texts between the header and the data."""
    count = next((i for i, row in enumerate(body[: _MAX_DESCRIPTION_ROWS + 1]) if any(map(_is_value, row))), 0)
    for index, row in enumerate(body[:count]):
        if any(row) and not "".join(row).strip("-–—=+:"):  # Dashes mean no unit, or underline the header.
            continue
        columns = _sample_columns(row, body[count:])
        # A description row has text above a column of values, and no cell that recurs in its column.
        if not any(_is_value_column(below) for _, below in columns) or any(cell in below for cell, below in columns):
            return index
    return count


def _sample_columns(row: Sequence[str], body: Rows) -> list[_ColumnSample]:
    return [
        _ColumnSample(cell, below)
        for j, cell in enumerate(row[:_SAMPLE_COLUMN_COUNT])
        if not is_missing_token(cell)
        and (below := [other[j] for other in body if j < len(other) and not is_missing_token(other[j])])
    ]


def _is_value_column(cells: list[str]) -> bool:
    return sum(map(_is_value, cells)) > len(cells) / 2


def _is_value(cell: str) -> bool:
    return is_numeric_text(cell) or is_date(cell)


def _is_text_header(columns: list[_ColumnSample]) -> bool | None:
    """A name does not recur in its column, unless the whole header is repeated. None means ambiguous."""
    recurrences = [Counter(below)[cell] for cell, below in columns]
    fraction = np.count_nonzero(recurrences) / max(len(columns), 1)
    if fraction <= 0.5 or (fraction == 1 and len(set(recurrences)) == 1 and recurrences[0] < len(columns[0][1]) / 10):
        return True
    return False if fraction > 0.9 else None


def _is_numeric_header(value_columns: list[_ColumnSample], text_columns: list[_ColumnSample]) -> bool | None:
    """Numeric names, such as years or 0, 1, 2, increase along the row and are outliers. None means ambiguous."""
    decimal_mark = detect_decimal_mark(cell for _, below in value_columns for cell in below) or "."
    text_outlier_count = sum(_is_text_outlier(cell, below) for cell, below in text_columns)
    outlier_count = text_outlier_count + sum(
        _is_value_outlier(cell, below, decimal_mark) for cell, below in value_columns
    )
    has_outlier_majority = outlier_count > (len(value_columns) + len(text_columns)) / 2
    if has_outlier_majority and all(is_date(cell) for cell, _ in value_columns):
        return True
    numbers = np.array([parse_number(cell, decimal_mark) for cell, _ in value_columns])
    steps = np.diff(numbers[np.isfinite(numbers)])
    is_increasing = bool((steps > 0).all())
    is_progression = is_increasing and len(steps) > 0 and np.allclose(steps, steps[0])
    if (is_increasing and has_outlier_majority) or (
        is_progression and len(steps) > 1 and (outlier_count or len(numbers) >= _MIN_PROGRESSION_LENGTH)
    ):
        return True
    return None if text_outlier_count or (is_progression and (outlier_count or len(steps) > 1)) else False


def _is_text_outlier(cell: str, below: list[str]) -> bool:
    return _is_novel(cell, below) or _has_novel_pattern(cell, below)


def _is_value_outlier(cell: str, below: list[str], decimal_mark: str) -> bool:
    if _has_novel_pattern(cell, below):
        return True
    numbers = np.array([parse_number(other, decimal_mark) for other in below])
    numbers = numbers[np.abs(numbers) < 1e300]
    return len(numbers) > 0 and abs(parse_number(cell, decimal_mark) - np.median(numbers)) > 2 * np.ptp(numbers)


def _has_novel_pattern(cell: str, below: list[str]) -> bool:
    return _is_novel(_to_pattern(cell), [_to_pattern(other) for other in below])


def _is_novel(value: str, sample: list[str]) -> bool:
    """Return whether `value` is unseen, although the Good-Turing probability of an unseen value is under 5%."""
    counts = Counter(sample)
    return value not in counts and sum(count == 1 for count in counts.values()) < len(sample) / 20


def _to_pattern(cell: str) -> str:
    """Replace each run of digits by 9, and each run of letters by a."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "9", cell.lstrip("+-")))
