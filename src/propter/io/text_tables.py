"""Delimited text files. The first lines determine the layout, and the whole file determines each column's type."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pandas as pd

from propter.core.delimited import detect_delimiter, unescape_formula
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.files import FilePath, decode_text, detect_encoding
from propter.io.columns import LOW_CARDINALITY
from propter.io.covariance import Covariance, is_covariance_file, parse_covariance
from propter.io.header import Rows
from propter.io.json_tables import read_json_table
from propter.io.layout import (
    SAMPLE_ROW_COUNT,
    assign_column_names,
    drop_footer,
    drop_repeated_headers,
    find_header,
    index_by_line,
    restore_booleans,
)
from propter.io.missing_inference import infer_token_from_quoting, mask_missing_token
from propter.io.missing_tokens import ALWAYS_MISSING_TOKENS, MISSING_TOKENS
from propter.io.numbers import detect_decimal_mark
from propter.io.options import ENCODING_HINT, ReadOptions

_MAX_COLUMNS_WITH_DTYPES = 200  # In a wider table, per-column settings slow pandas down.
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("[^"]*"\s*:|$)')


def read_text_table(
    stream: IO[bytes], path: FilePath, options: ReadOptions, diagnostics: list[Diagnostic], as_text: bool
) -> pd.DataFrame | Covariance:
    encoding = detect_encoding(stream, options.encoding)
    if encoding == "cp1252" and options.encoding is None:
        diagnostics.append(Diagnostic.create("code_page_assumed"))
    text = io.TextIOWrapper(stream, encoding)
    try:
        lines = list(islice(text, SAMPLE_ROW_COUNT))
        if _JSON_START.match("".join(lines[:2])):
            stream.seek(0)
            return read_json_table(stream, path, options.encoding)
        if is_covariance_file(lines):
            return parse_covariance(chain(lines, text), path)
        # pandas is much faster when it opens the file itself.
        is_plain_utf8 = encoding.startswith("utf-8") and text.newlines in ("\n", "\r\n")
        source = Path(path).resolve() if is_plain_utf8 and isinstance(stream, io.BufferedReader) else text
        return _read_delimited(source, lines, path, options, diagnostics, as_text)
    except (pd.errors.ParserError, csv.Error, UnicodeError) as error:
        if isinstance(error, UnicodeError):  # Decoding the whole file raises an error with the line number.
            stream.seek(0)
            decode_text(stream.read(), path, options.encoding, ENCODING_HINT)
        raise InputError(f"Cannot read {path}: {str(error).split('C error: ')[-1].strip()}.") from error
    finally:
        text.close()


def _read_delimited(
    source: Path | IO[str],
    lines: list[str],
    path: FilePath,
    options: ReadOptions,
    diagnostics: list[Diagnostic],
    as_text: bool,
) -> pd.DataFrame:
    delimiter = detect_delimiter("".join(lines))
    lines = [line.replace("\0", "") for line in lines]
    if delimiter == " ":
        lines = _uncomment_header([line.strip() for line in lines])
    sample = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    names, skipped_row_count = find_header(sample, path, options.header, diagnostics)
    body_sample, decimal = sample[skipped_row_count:], options.decimal
    if decimal is None and delimiter != ",":
        decimal = detect_decimal_mark(cell for row in body_sample for cell in row[:SAMPLE_ROW_COUNT])
    parser = _BodyParser(
        source,
        delimiter,
        decimal=decimal if decimal and decimal != delimiter else ".",
        column_count=len(names),
        skipped_row_count=skipped_row_count,
        is_padded=any(line.startswith(" ") or f"{delimiter} " in line for line in lines),
    )
    frame = parser.parse(dtype=str, na_values=[""]) if as_text else parser.parse_typed(body_sample)
    frame = index_by_line(_unescape_formulas(frame), len(names), skipped_row_count)
    frame = drop_footer(drop_repeated_headers(frame, names, diagnostics), diagnostics)
    if delimiter == " ":
        _check_row_lengths(frame, parser, path)
    if not as_text:
        frame = mask_missing_token(frame, parser.read_raw_lines, infer_token_from_quoting(lines))
        frame = restore_booleans(frame)
    frame = assign_column_names(frame, names)
    frame.attrs["decimal"] = decimal
    return frame


def _uncomment_header(lines: list[str]) -> list[str]:
    """Remove the # from a header that NumPy or gnuplot wrote as the last comment. It would be read as a name."""
    start = next((i for i, line in enumerate(lines) if not line.startswith("#")), 0)
    if start and (cells := lines[start - 1].split())[0] == "#" and len(cells) == len(lines[start].split()) + 1:
        lines[start - 1] = " ".join(cells[1:])
    return lines


def _check_row_lengths(frame: pd.DataFrame, parser: _BodyParser, path: FilePath) -> None:
    """Reject a short row of a space-delimited file, in which an empty cell shifts the later cells to the left."""
    last_column = parser.column_count - 1
    lines = frame[frame[last_column].isna()].dropna(how="all").index
    if len(lines) and (is_short := parser.read_raw_lines(lines.tolist())[last_column].fillna("") == "").any():
        raise InputError(
            f"Line {lines[int(is_short.argmax())]} of {path} has fewer cells than the header, and spaces cannot show "
            "which is missing. Write missing values as NA and quote names that hold a space, or save the file as CSV."
        )


def _is_string_column(column: pd.Series) -> bool:
    return not column.hasnans and pd.api.types.infer_dtype(column) == "string"


def _is_continuous(column: pd.Series) -> bool:
    """Return whether there are many distinct non-integers. They are not codes, so their spelling does not matter."""
    non_integers = {cell for cell in column.head(SAMPLE_ROW_COUNT) if isinstance(cell, float) and cell % 1 > 0}
    return len(non_integers) > LOW_CARDINALITY


def _unescape_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    for j, dtype in frame.dtypes.items():
        if dtype.kind == "O" and not _is_continuous(frame[j]) and frame[j].str.startswith("'").any():
            frame[j] = frame[j].map(unescape_formula, na_action="ignore")
    return frame


@dataclass(frozen=True)
class _BodyParser:
    """A parser of the rows below the header, which can be run more than once."""

    source: Path | IO[str]
    delimiter: str
    decimal: str
    column_count: int
    skipped_row_count: int
    is_padded: bool  # Skipping padding slows pandas by half, and cells are stripped later in any case.

    def parse(self, **read_csv_options: Any) -> pd.DataFrame:
        if not isinstance(self.source, Path):
            self.source.seek(0)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                self.source,
                compression=None,
                sep=r"\s+" if self.delimiter == " " else self.delimiter,
                names=range(self.column_count),
                skip_blank_lines=False,
                skipinitialspace=self.is_padded,
                decimal=self.decimal,
                keep_default_na=False,
                **{"skiprows": self.skipped_row_count, **read_csv_options},
            )

    def parse_typed(self, sample: Rows) -> pd.DataFrame:
        """Return each column as numbers, or else as its original text.

        pandas infers types chunk by chunk, which saves memory but may convert 01 to 1 in only some chunks. So a
        column with text in `sample` is parsed as text, and the file is parsed again if another has text later.
        """
        literal = re.compile(rf"[-+]?(\d+\{self.decimal}?\d*|\{self.decimal}\d+)([eE][-+]?\d+)?\s*|true|false", re.I)
        rows = sample if self.column_count <= _MAX_COLUMNS_WITH_DTYPES else []
        text_columns = {
            j for row in rows for j, cell in enumerate(row) if not (cell in MISSING_TOKENS or literal.fullmatch(cell))
        }
        frame = self._parse_with_text_columns(text_columns)
        object_columns = [j for j, dtype in frame.dtypes.items() if dtype.kind == "O" and j not in text_columns]
        if mixed_columns := {
            j for j in object_columns if not (_is_string_column(frame[j]) or _is_continuous(frame[j]))
        }:
            del frame
            return self._parse_with_text_columns(text_columns | mixed_columns)
        return frame

    def read_raw_lines(self, lines: Sequence[int]) -> pd.DataFrame:
        """Return the cells at the line numbers `lines` as text, with missing-value tokens unconverted."""
        selected = set(lines)
        return self.parse(skiprows=lambda index: index + 1 not in selected, nrows=len(selected), dtype=str)

    def _parse_with_text_columns(self, text_columns: set[int]) -> pd.DataFrame:
        text_tokens, numeric_tokens = sorted(ALWAYS_MISSING_TOKENS), sorted(MISSING_TOKENS)
        if not text_columns:
            return self.parse(na_values=numeric_tokens)
        tokens = {j: text_tokens if j in text_columns else numeric_tokens for j in range(self.column_count)}
        return self.parse(dtype=dict.fromkeys(text_columns, str), na_values=tokens)
