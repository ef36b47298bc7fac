"""Dispatch of a file to its reader. A text file's or sheet's line numbers become the frame's index, for messages."""

from pathlib import Path

import pandas as pd

from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.files import FilePath, get_content_suffix, open_binary
from propter.core.table_sizes import FEATHER_SUFFIXES, PARQUET_SUFFIXES, READSTAT_FUNCTION_NAMES, WORKBOOK_SUFFIXES
from propter.io.arrow_tables import read_feather, read_parquet, read_parquet_directory
from propter.io.covariance import Covariance
from propter.io.json_tables import JSON_SUFFIXES, read_json_table
from propter.io.options import ReadOptions
from propter.io.sqlite_tables import SQLITE_SUFFIXES, list_table_names, read_sqlite_table
from propter.io.statistical_files import read_statistical_file
from propter.io.text_tables import read_text_table
from propter.io.workbooks import open_workbook, read_workbook


def read_file(
    path: FilePath, options: ReadOptions, diagnostics: list[Diagnostic], as_text: bool = False
) -> pd.DataFrame | Covariance:
    """Read a table or a covariance matrix in the format of its suffix, by default as text. "-" is standard input.

    `as_text` leaves missing-value tokens such as NA unconverted, and also the numbers of delimited text.
    """
    if path not in ("", "-") and Path(path).is_dir():
        return read_parquet_directory(Path(path))
    with open_binary(path) as (stream, suffix):
        if suffix in PARQUET_SUFFIXES:
            return read_parquet(stream, path)
        if suffix in FEATHER_SUFFIXES:
            return read_feather(stream, path)
        if suffix in WORKBOOK_SUFFIXES:
            return read_workbook(stream, suffix, path, options, diagnostics, as_text)
        if suffix in READSTAT_FUNCTION_NAMES:
            return read_statistical_file(stream, suffix, path, options.encoding)
        if suffix in SQLITE_SUFFIXES:
            return read_sqlite_table(stream, path, options.sheet)
        if suffix in JSON_SUFFIXES:
            return read_json_table(stream, path, options.encoding)
        return read_text_table(stream, path, options, diagnostics, as_text)


def list_sheet_names(path: FilePath) -> list[str]:
    """Return the values that `sheet=` accepts: a workbook's sheets, or a database's tables."""
    if get_content_suffix(path) not in (*WORKBOOK_SUFFIXES, *SQLITE_SUFFIXES):
        return []
    with open_binary(path) as (stream, suffix):
        return list_table_names(stream, path) if suffix in SQLITE_SUFFIXES else open_workbook(stream, path).sheet_names


def read_table(path: FilePath, options: ReadOptions, diagnostics: list[Diagnostic]) -> pd.DataFrame:
    """Read a file of observations as `read_file` does, but reject a covariance matrix."""
    table = read_file(path, options, diagnostics)
    if isinstance(table, Covariance):
        raise InputError(f"{path} holds a covariance matrix, but this needs the rows it was computed from.")
    return table
