"""The extent of a table within a file: below its titles and header, and above its totals."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from propter.core.delimited import unescape_formula
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.files import FilePath
from propter.io.columns import get_first_values
from propter.io.header import Rows, count_description_rows, is_header
from propter.io.numbers import is_numeric_text

SAMPLE_ROW_COUNT = 100
_BOOLEANS = {"true": True, "false": False}
_SUMMARY_LABEL = re.compile(
    r"((grand )?(totals?|sum|mean|average)|median|m(in|ax)imum|count|variance"
    r"|st(d|andard)?\.? ?(dev|deviation|error))[.:]?",
    re.IGNORECASE,
)
# These could also be a name or a state, so they label a summary only below an unambiguous label.
_AMBIGUOUS_SUMMARY_LABEL = re.compile(r"(n|sd|se|sem|std|min|max)[.:]?", re.IGNORECASE)


def find_header(
    sample: Rows, path: FilePath, has_header: bool | None, diagnostics: list[Diagnostic]
) -> tuple[list[str], int]:
    """Return the column names, and the number of rows before the data."""
    rows = [list(map(str.strip, row)) for row in sample]
    if not any(map(any, rows)):
        raise InputError(f"{path} is empty.")
    start = _find_table_start(rows)
    if title_count := sum(map(any, rows[:start])):
        diagnostics.append(Diagnostic.create("title_rows_skipped", row_count=title_count))
    column_count, body = max(map(len, rows[start:])), [row for row in rows[start + 1 :] if any(row)]
    header = _pad_header(rows[start], body)
    if has_header is None and not (has_header := is_header(header, body, f"Line {start + 1} of {path}")):
        diagnostics.append(Diagnostic.create("header_absent"))
    if not has_header:
        return [f"X{i + 1}" for i in range(column_count)], start
    if _is_two_level_header(rows, start):
        start += 1
        header = _flatten_header(header, rows[start])
    if description_count := count_description_rows(rows[start + 1 :]):
        diagnostics.append(Diagnostic.create("description_rows_skipped", row_count=description_count))
        start += description_count
    for line, row in enumerate(rows[start + 1 :], start + 2):
        if any(row[len(header) :]):
            raise InputError(f"Line {line} of {path} has {len(row)} cells, but the header has {len(header)}.")
    return [*map(unescape_formula, header)] + [""] * (column_count - len(header)), start + 1


def index_by_line(frame: pd.DataFrame, column_count: int, skipped_row_count: int) -> pd.DataFrame:
    """Return `frame` with the columns `range(column_count)`, and the file's line numbers as its index."""
    lines = pd.RangeIndex(skipped_row_count + 1, skipped_row_count + 1 + len(frame), name="line")
    return frame.reindex(columns=range(column_count)).set_axis(lines)


def assign_column_names(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return `frame` with the column `names`. An unnamed column is dropped if it is empty."""
    frame = frame.drop(columns=[i for i, name in enumerate(names) if not name and frame[i].isna().all()])
    frame.columns = [names[i] or f"column {i + 1}" for i in frame.columns]
    return frame


def restore_booleans(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert each column of true and false that only a blank line or a footer kept from being parsed as boolean."""
    for j in [j for j, dtype in frame.dtypes.items() if dtype.kind == "O"]:
        if {str(cell).lower() for cell in get_first_values(frame[j], 1)} & _BOOLEANS.keys():
            flags = frame[j].astype(str).str.lower().map(_BOOLEANS)
            if frame[flags.isna()].isna().all(axis=None):
                frame[j] = flags.astype("boolean")
    return frame


def drop_repeated_headers(frame: pd.DataFrame, names: list[str], diagnostics: list[Diagnostic]) -> pd.DataFrame:
    """Drop the headers of concatenated files, each of which may start with a byte-order mark."""
    named_indices = [j for j, name in enumerate(names) if name]
    if len(named_indices) < 2 or any(frame[j].dtype.kind != "O" for j in named_indices):
        return frame
    repeats = frame[frame[named_indices[1]] == names[named_indices[1]]]
    for j in named_indices:
        repeats = repeats[repeats[j].astype(str).str.strip('\ufeff" ') == names[j]]
    if repeats.empty:
        return frame
    diagnostics.append(Diagnostic.create("repeated_headers_dropped", row_count=len(repeats)))
    return frame.drop(repeats.index)


def drop_footer(frame: pd.DataFrame, diagnostics: list[Diagnostic]) -> pd.DataFrame:
    """Drop the totals and remarks below a table."""
    end = 0
    for index in _iter_filled_rows_reversed(frame):
        cells, rows_above = frame.iloc[index].dropna().tolist(), frame.iloc[:index]
        if _is_footer(cells, rows_above, _SUMMARY_LABEL):
            end = 0
            continue
        end = end or index + 1
        if not _is_footer(cells, rows_above, _AMBIGUOUS_SUMMARY_LABEL):
            break
    if len(lines := frame.iloc[end:].dropna(how="all").index) == 1:
        diagnostics.append(Diagnostic.create("footer_row_dropped", line=lines[0]))
    elif len(lines):
        diagnostics.append(Diagnostic.create("footer_rows_dropped", first_line=lines[0], last_line=lines[-1]))
    return frame.iloc[:end]


def _iter_filled_rows_reversed(frame: pd.DataFrame) -> Iterator[int]:
    """Yield the indices of the rows that are not blank, from the last, scanning blocks that double in size."""
    stop, block_size = len(frame), 1
    while stop:
        start = max(stop - block_size, 0)
        yield from reversed((start + np.flatnonzero(frame.iloc[start:stop].notna().any(axis="columns"))).tolist())
        stop, block_size = start, 2 * block_size


def _find_table_start(rows: Rows) -> int:
    """Return the index of the first row below the titles and comments, which have fewer cells than the table."""
    cell_counts = [sum(map(bool, row)) for row in rows]
    modal_count = Counter(filter(None, reversed(cell_counts))).most_common(1)[0][0]
    start = next(i for i, count in enumerate(cell_counts) if count > modal_count / 2 and not _is_comment(rows, i))
    while (
        start
        and len(rows[start - 1]) == len(rows[start])
        and _is_numeric_row(rows[start - 1])
        and not _is_text_row(rows[start])
    ):
        start -= 1  # A first row with many missing values is not a title.
    is_above_longer_text_row = (
        start + 1 < len(rows) and cell_counts[start] < cell_counts[start + 1] and _is_text_row(rows[start + 1])
    )
    return start + 1 if is_above_longer_text_row and not _is_text_row(rows[-1]) else start


def _pad_header(header: list[str], body: Rows) -> list[str]:
    """Pad a header that is one cell short, as with the row names of R or a trailing delimiter on each row."""
    if not body or any(len(row) != len(header) + 1 for row in body):
        return header
    return ["", *header] if any(row[-1] for row in body) else [*header, ""]


def _is_two_level_header(rows: Rows, start: int) -> bool:
    """Return whether the header has two rows, the first of which repeats a name over each group of columns."""
    has_repeats = any(left and left == right for left, right in pairwise(rows[start]))
    return has_repeats and start + 2 < len(rows) and _is_text_row(rows[start + 1]) and not _is_text_row(rows[-1])


def _flatten_header(groups: list[str], names: Sequence[str]) -> list[str]:
    """Prefix each empty or duplicate name with the name of its group."""
    counts = Counter(names)
    pairs = zip_longest(groups, names, fillvalue="")
    return [name if name and counts[name] == 1 else f"{group} {name}".strip() for group, name in pairs]


def _is_comment(rows: Rows, index: int) -> bool:
    next_row = next((row for row in rows[index + 1 :] if any(row)), None)
    return bool(next_row) and rows[index][0].startswith("#") and _is_text_row(next_row or ())


def _is_text_row(row: Sequence[str]) -> bool:
    return not any(map(is_numeric_text, row))


def _is_numeric_row(row: Sequence[str]) -> bool:
    return any(row) and all(map(is_numeric_text, filter(None, row)))


def _is_footer(cells: list[Any], rows_above: pd.DataFrame, label: re.Pattern[str]) -> bool:
    if not isinstance(cells[0], str) or is_numeric_text(cells[0]):
        return False
    is_labelled = label.fullmatch(cells[0].strip()) or (len(cells) == 1 and rows_above.shape[1] > 2)
    return bool(is_labelled) and not rows_above.tail(SAMPLE_ROW_COUNT).isin([cells[0]]).any(axis=None)
