"""Parsing of formatted numbers: decimal commas, thousands separators, currency signs, units and heights."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.io.columns import LOW_CARDINALITY, describe_row, factorize_column, locate_row
from propter.io.missing_tokens import is_missing_token
from propter.io.quantities import parse_durations, strip_common_unit

_SYMBOL = re.compile(r"^'|[$€£¥₹₩₽%]")
_SPACE_GROUPED_DIGITS = re.compile(r"(?<![\d.,])\d{1,3}(?:['’ ]\d{3})+(?!\d)")
_SPACE_NOT_BETWEEN_DIGITS = re.compile(r"(?<!\d) | (?!\d)")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED_BY = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{2,3}})*\{mark}\d{{3}}") for mark in ".,"}
_OTHER_MARK = {".": ",", ",": "."}
_FEET_AND_INCHES = re.compile(r"(\d) ?['’′] ?((?:0?\d|1[01])(?:\.\d+)?)? ?(?:[\"”″]|'')?", re.ASCII)
_MAX_NON_NUMERIC_FRACTION = 0.02
_SAMPLE_CELL_COUNT = 1000
_MAX_LEVEL_COUNT = 64


def is_numeric_text(cell: str) -> bool:
    """Return whether `cell` has the form of a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell) or _NUMBER.fullmatch(_normalize_number(cell)))


def detect_decimal_mark(cells: Iterable[object]) -> str | None:
    """Return the decimal mark of the majority of the unambiguous cells, or None if there are none."""
    votes: Counter[str] = Counter()
    for cell in cells:
        if (
            isinstance(cell, str)
            and ("." in cell or "," in cell)
            and _NUMBER.fullmatch(text := _normalize_number(cell))
        ):
            marks = re.findall("[.,]", text)
            if len(marks) > len(set(marks)) == 1:
                votes[_OTHER_MARK[marks[0]]] += bool(_GROUPED_BY[marks[0]].fullmatch(text))
            elif not _GROUPED_BY[marks[-1]].fullmatch(text):
                votes[marks[-1]] += 1
            if votes.total() == _SAMPLE_CELL_COUNT:
                break
    return next((mark for mark, count in votes.most_common(1) if count), None)


def parse_number(cell: Any, decimal_mark: str) -> float:
    """Return the number in `cell`, or NaN if it is not one."""
    if not isinstance(cell, str):
        return np.nan if isinstance(cell, bool) else _to_float(cell)
    if "_" in cell:
        return np.nan
    group_mark = _OTHER_MARK[decimal_mark]
    if group_mark not in cell and (value := _to_float(cell.replace(decimal_mark, "."))) == value:
        return value
    cell = _normalize_number(cell)
    if group_mark in cell:
        integer_part, *remainder = re.split(rf"[\{decimal_mark}eE]", cell, maxsplit=1)
        if not _GROUPED_BY[group_mark].fullmatch(integer_part) or group_mark in "".join(remainder):
            return np.nan
    return _to_float(cell.replace(group_mark, "").replace(decimal_mark, "."))


def parse_numeric_column(
    column: pd.Series, decimal: str | None, diagnostics: list[Diagnostic], force: bool
) -> Floats | None:
    """Return the numbers in `column`, with NaN for missing values, or None if it is a text column.

    `decimal` is the decimal mark to use if every cell is ambiguous. With `force`, no column is a text column, and
    any number of non-numeric cells are read as missing.
    """
    codes, cells = factorize_column(column)
    # A few repeated quantities, such as doses of 5 mg and 10 mg, remain a category.
    if force or len(cells) > max(LOW_CARDINALITY, min(_MAX_LEVEL_COUNT, np.count_nonzero(codes >= 0) / 2)):
        cells = _convert_quantities(cells, force)
    mark = decimal
    if any(_is_number(cell) for cell in cells[:_SAMPLE_CELL_COUNT]):
        mark = detect_decimal_mark(cells) or decimal
        numbers = np.array([*(parse_number(cell, mark or ".") for cell in cells), np.nan])
    elif any(not np.isnan(_parse_inches(cell)) for cell in cells[:_SAMPLE_CELL_COUNT]):
        numbers = np.array([*map(_parse_inches, cells), np.nan])
    elif force:
        numbers = np.array([*(parse_number(cell, mark or ".") for cell in cells), np.nan])
    else:
        return None
    is_text = np.isnan(numbers)
    is_text[is_text] = [*(not is_missing_token(str(cells[i])) for i in np.flatnonzero(is_text[:-1])), False]
    text_rows, values = np.flatnonzero(is_text[codes]), numbers[codes]
    number_count = np.count_nonzero(~np.isnan(values))
    if len(text_rows):
        if not force and len(text_rows) >= number_count:
            return None
        if not force and len(text_rows) > max(_MAX_NON_NUMERIC_FRACTION * number_count, 2):
            if len(cells) <= LOW_CARDINALITY:
                return None
            raise InputError(
                f"Column {column.name!r} mixes numbers with {len(text_rows)} words, such as "
                f"{column.iloc[text_rows[0]]!r} in {describe_row(column, text_rows[0])}. "
                "Correct them, or give the column the type 'continuous' to read them as missing."
            )
        # Diagnostics are saved with the result, so they quote no cell.
        location = locate_row(column, text_rows[0])
        diagnostics.append(
            Diagnostic.create("non_numeric_cells_masked", [column.name], cell_count=len(text_rows), **location)
        )
    if mark is None:
        _check_unambiguous_commas(column, codes, cells)
    return values


def _normalize_number(cell: str) -> str:
    """Remove currency signs and spaces or apostrophes between thousands, and rewrite (1.5) and 1.5- as -1.5."""
    text = _SYMBOL.sub("", normalize("NFKC", cell).rstrip("\0").strip()).replace("−", "-")
    if " " in text or "'" in text or "’" in text:
        text = _SPACE_GROUPED_DIGITS.sub(lambda match: re.sub(r"\D", "", match[0]), text)
        text = _SPACE_NOT_BETWEEN_DIGITS.sub("", text)
    return "-" + text.strip("()-") if re.fullmatch(r"\(\d.*\)|\d.*-", text) else text


def _convert_quantities(cells: list[Any], force: bool) -> list[Any]:
    """Return `cells` without their common unit, or as durations. If they are neither, return them unchanged."""

    def iter_observed() -> Iterator[str]:  # Lazy, since most columns are rejected at their first cell.
        return (text.strip() for text in map(str, cells) if not is_missing_token(text))

    if not (amounts := strip_common_unit(iter_observed()) or parse_durations(iter_observed(), force)):
        return cells
    remaining = iter(amounts)
    return [cell if is_missing_token(str(cell)) else next(remaining) for cell in cells]


def _is_number(cell: object) -> bool:
    return is_numeric_text(cell) if isinstance(cell, str) else not np.isnan(parse_number(cell, "."))


def _to_float(cell: Any) -> float:
    try:
        return float(cell)
    except TypeError, ValueError, OverflowError:
        return np.nan


def _parse_inches(cell: object) -> float:
    height = _FEET_AND_INCHES.fullmatch(str(cell).strip())
    return 12 * int(height[1]) + float(height[2] or 0) if height else np.nan


def _check_unambiguous_commas(column: pd.Series, codes: Ints, cells: Iterable[object]) -> None:
    for code, cell in enumerate(cells):
        if isinstance(cell, str) and "," in cell and _GROUPED_BY[","].fullmatch(_normalize_number(cell)):
            location = describe_row(column, int(np.argmax(codes == code)))
            raise InputError(
                f"In column {column.name!r}, {cell!r} in {location} could have a decimal comma or a thousands "
                "separator. Specify the decimal mark with decimal=',' or decimal='.'."
            )
