"""A covariance matrix in place of a table, for the methods for which it is a sufficient statistic."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from propter.core.errors import InputError
from propter.core.files import FilePath, read_text
from propter.core.formatting import format_count
from propter.io.options import ENCODING_HINT

_HEADING = re.compile(r"/covariance[\s,;]*", re.IGNORECASE)
_BLANK_OR_COMMENT = re.compile(r"(//|#).*|[\s,;]*")
_ROW_COUNT = re.compile(r'"?(\d{1,15})"?[\s,;]*', re.ASCII)


@dataclass(frozen=True, eq=False)
class Covariance:
    """A covariance or correlation matrix (a labelled frame or an array), and its sample size, `rows`."""

    matrix: Any
    rows: int

    def __post_init__(self) -> None:
        frame = pd.DataFrame(self.matrix, dtype=float)
        if not isinstance(self.matrix, pd.DataFrame):
            frame.columns = [f"X{i + 1}" for i in range(frame.shape[1])]
        values = frame.to_numpy()
        if len(values) != values.shape[1] or not np.isfinite(values).all() or not np.allclose(values, values.T):
            raise InputError("A covariance matrix must be square and symmetric, with no missing values.")
        scale = np.sqrt(np.abs(np.diag(values)))
        if not scale.all() or np.linalg.eigvalsh(values / np.outer(scale, scale))[0] <= 0:
            raise InputError("The covariance matrix is not positive definite, so no data could have given it.")
        if self.rows < 4:
            raise InputError(f"A covariance matrix needs a sample of at least 4 rows, not {self.rows}.")
        frame.columns = frame.index = frame.columns.map(str)
        object.__setattr__(self, "matrix", frame)

    @staticmethod
    def read(path: FilePath, encoding: str | None = None) -> Covariance:
        """Read Tetrad's format: the number of rows, the names, then the lower triangle or the whole matrix.

        Args:
            path: the file, which may be compressed.
            encoding: for a file that is neither Unicode nor cp1252, such as "cp1251".

        Returns:
            The matrix, which `discover` takes in place of a table.
        """
        return parse_covariance(read_text(path, encoding, ENCODING_HINT).splitlines(), path)


def parse_covariance(raw_lines: Iterable[str], path: FilePath) -> Covariance:
    lines = _get_content_lines(raw_lines)
    if len(lines) < 3 or not (row_count_match := _ROW_COUNT.fullmatch(lines[0][1])):
        raise InputError(f"{path} needs the number of rows, the names, then one line for each name.")
    names = _parse_names(lines[1][1])
    if len(lines) - 2 != len(names):
        raise InputError(
            f"{path} names {len(names)} variables, but has {format_count(len(lines) - 2, 'line')} below them."
        )
    matrix = np.full((len(names), len(names)), np.nan)
    for row, (line_number, line) in enumerate(lines[2:]):
        values = _parse_numbers(line, lines[1][1])
        if len(values) not in (row + 1, len(names)):
            raise InputError(f"Line {line_number} of {path} should hold {format_count(row + 1, 'number')}.")
        matrix[row, : len(values)] = values
    return Covariance(pd.DataFrame(np.where(np.isnan(matrix), matrix.T, matrix), names, names), int(row_count_match[1]))


def is_covariance_file(raw_lines: list[str]) -> bool:
    """Return whether the first lines of a file are in Tetrad's covariance format, and not a table below a title."""
    if any(_HEADING.fullmatch(line.strip()) for line in raw_lines):
        return True
    lines = [line for _, line in _get_content_lines(raw_lines)]
    if len(lines) < 4 or not _ROW_COUNT.fullmatch(lines[0]) or len(_parse_names(lines[1])) < 2:
        return False
    first_row, second_row = (_parse_numbers(line, lines[1]) for line in lines[2:4])
    is_square = len(first_row) > 1 and first_row[1:2] == second_row[:1] and len(lines) - 2 <= len(first_row)
    return len(first_row) == 1 or is_square


def check_rows_are_observations(frame: pd.DataFrame) -> None:
    """Reject a frame whose row labels equal its column names, such as `frame.corr()`. Its rows are not observations."""
    row_count, column_count = frame.shape
    if row_count > 1 and column_count in (row_count, row_count + 1):
        labels = frame.index if column_count == row_count else frame.iloc[:, 0]
        if all(isinstance(label, str) for label in labels) and list(labels) == list(frame.columns[-row_count:]):
            raise InputError(
                "The rows have the same names as the columns, so this is a matrix and not a table of observations. "
                "For covariances or correlations, pass propter.Covariance(matrix, rows) or a file in Tetrad's format."
            )


def _get_content_lines(raw_lines: Iterable[str]) -> list[tuple[int, str]]:
    """Return the number and the text of each line that is not blank, a comment or the heading."""
    lines = enumerate((line.replace("\0", "").strip() for line in raw_lines), 1)
    return [
        (line_number, line)
        for line_number, line in lines
        if not (_BLANK_OR_COMMENT.fullmatch(line) or _HEADING.fullmatch(line))
    ]


def _parse_names(line: str) -> list[str]:
    delimiter = next((mark for mark in "\t;," if mark in line), r"\s")
    cells = re.findall(rf'\s*"([^"]*)"|([^{delimiter}]+)', line)
    return [name for quoted, unquoted in cells if (name := quoted or unquoted.strip())]


def _parse_numbers(line: str, names_line: str) -> list[float]:
    """Return the numbers in `line`, or [] if it holds text. A comma is a delimiter only if it delimits the names."""
    is_comma_delimited = "," in names_line and not re.search("[\t;]", names_line)
    try:
        return [float(cell) for cell in re.findall(r'[^\s;"]+', line.replace(",", " " if is_comma_delimited else "."))]
    except ValueError:
        return []
