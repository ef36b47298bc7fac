"""Delimited text: delimiter detection, and CSV output that is escaped against formula injection."""

import csv
import io
import re
from collections.abc import Iterable

lazy import pandas as pd
lazy from clevercsv import Detector

from propter.core.errors import InputError

_DELIMITERS = ",;\t| "
_SAMPLE_LINE_COUNT, _MAX_SAMPLE_LINE_LENGTH = 30, 2000
# A fixed-width export may pad a cell with null characters. Anywhere else, one indicates a binary file.
_EMBEDDED_NULL = re.compile(rf'\0[^\0\r\n"{_DELIMITERS}]')
# A spreadsheet evaluates a cell with this prefix as a formula. A leading apostrophe escapes it.
_FORMULA_PREFIX = re.compile(r"'*[=+\-@\t\r]")


def detect_delimiter(text: str) -> str:
    """Return the delimiter of `text`, by default a comma."""
    if _EMBEDDED_NULL.search(text):
        raise InputError("The file holds binary data, so it is not a table of text.")
    lines = [line.replace("\0", "").strip(" ")[:_MAX_SAMPLE_LINE_LENGTH] for line in text.splitlines() if line.strip()]
    sample = "\n".join(lines[:_SAMPLE_LINE_COUNT])
    if not any(delimiter in sample for delimiter in _DELIMITERS[1:]):  # The detector is slow to import.
        return ","
    dialect = Detector().detect(sample, delimiters=_DELIMITERS)
    return dialect.delimiter if dialect and dialect.delimiter else ","


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV, with every string that a spreadsheet would evaluate escaped."""
    return _format_rows(map(_escape_formula, row) for row in rows)


def format_frame_csv(frame: pd.DataFrame, header: bool = True) -> str:
    """Return `frame` as escaped CSV, formatting each distinct value of a column once."""
    columns = []
    for _, column in frame.items():
        codes, unique_values = column.factorize()
        texts = [*(str(_escape_formula(value)) for value in unique_values.tolist()), ""]
        columns.append(map(texts.__getitem__, codes.tolist()))
    return format_csv([frame.columns] if header else []) + _format_rows(zip(*columns, strict=True))


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that escapes a formula prefix."""
    return cell[1:] if cell.startswith("'") and _FORMULA_PREFIX.match(cell) else cell


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) else cell


def _format_rows(rows: Iterable[Iterable[object]]) -> str:
    output = io.StringIO()
    csv.writer(output).writerows(rows)
    return output.getvalue()
