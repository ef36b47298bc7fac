"""Inference of a file's missing-value token from its numeric columns, so that it can be applied to its text columns."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from propter.io.categories import is_boolean_text
from propter.io.columns import LOW_CARDINALITY, format_cell
from propter.io.missing_tokens import ALWAYS_MISSING_TOKENS, MISSING_TOKENS, is_missing_token
from propter.io.numbers import is_numeric_text

# From line numbers to the cells of those lines, as text and with missing-value tokens unconverted.
type RawLineReader = Callable[[Sequence[int]], pd.DataFrame]

_SAMPLE_ROW_COUNT, _MAX_LEVEL_COUNT = 50, 1000
_SCALE_LEVELS = {"none", "nil", "unknown"}


def mask_missing_token(frame: pd.DataFrame, read_raw_lines: RawLineReader, token: str | None = None) -> pd.DataFrame:
    """Replace the file's missing-value `token`, such as NA or a dash, by NaN in text columns. Infer it if None."""
    summaries = {name: _TextSummary(frame[name]) for name, dtype in frame.dtypes.items() if dtype.kind == "O"}
    ambiguous = {name: summary for name, summary in summaries.items() if not summary.is_numeric and summary.tokens}
    if not ambiguous:
        return frame
    numeric_columns: dict[int, list[str]] = {name: [] for name, dtype in frame.dtypes.items() if dtype.kind == "f"}
    numeric_columns |= {name: summary.tokens for name, summary in summaries.items() if summary.is_numeric}
    file_token = _infer_token(frame, numeric_columns, read_raw_lines) if token is None else token
    for name, summary in ambiguous.items():
        # In a yes/no column, NA is never a third level.
        tokens = {file_token, *MISSING_TOKENS} if is_boolean_text(summary.values) else {file_token}
        frame[name] = frame[name].mask(frame[name].isin([cell for cell in summary.tokens if cell.strip() in tokens]))
    return frame


def infer_token_from_quoting(lines: Sequence[str]) -> str | None:
    """Return the missing-value token of a file from R, which quotes every string but leaves a missing NA unquoted.

    The token is "" if NA also occurs in quotes. The result is None for any other file.
    """
    if not lines[0].startswith('"'):
        return None
    text = "".join(lines)
    unquoted = set(re.findall(r"\b[^\W\d]+\b", re.sub(r'"[^"]*"', " ", text)))
    if "NA" not in unquoted or not unquoted <= {"NA", "NaN", "Inf", "TRUE", "FALSE"}:
        return None
    return "" if '"NA"' in text else "NA"


class _TextSummary:
    """The distinct cells of a column, split into candidate missing-value `tokens` and other `values`."""

    def __init__(self, column: pd.Series) -> None:
        # With high cardinality, any token that is frequent enough to matter occurs in the first rows.
        has_high_cardinality = column.head(10 * _MAX_LEVEL_COUNT).nunique() > _MAX_LEVEL_COUNT
        sample = column.head(10 * _MAX_LEVEL_COUNT) if has_high_cardinality else column
        cells = sample.dropna().unique()[: 10 * _MAX_LEVEL_COUNT]
        cells = [cell for cell in cells if format_cell(cell) not in ALWAYS_MISSING_TOKENS]
        self.tokens = [cell for cell in cells if isinstance(cell, str) and is_missing_token(cell)]
        self.values = [format_cell(cell) for cell in cells[:_MAX_LEVEL_COUNT] if cell not in self.tokens]
        # In an ordinal scale such as None, 1, 2, the word is a level.
        is_scale = len(cells) <= LOW_CARDINALITY and any(cell.strip().lower() in _SCALE_LEVELS for cell in self.tokens)
        self.is_numeric = not is_scale and sum(map(is_numeric_text, self.values)) > 0.9 * len(self.values)


def _infer_token(frame: pd.DataFrame, numeric_columns: dict[int, list[str]], read_raw_lines: RawLineReader) -> str:
    """Return the most frequent spelling of the first missing values in the numeric columns.

    `numeric_columns` maps each to the tokens that the parser left in it as text.
    """
    masks = {}
    for name, tokens in numeric_columns.items():
        mask = frame[name].isna() | frame[name].isin(tokens) if tokens else frame[name].isna()
        if 0 < np.count_nonzero(mask) < len(mask):
            masks[name] = mask
    is_missing = pd.DataFrame(masks)
    incomplete_lines = is_missing.index[is_missing.any(axis="columns")][: 100 * _SAMPLE_ROW_COUNT]
    lines = frame.loc[incomplete_lines].dropna(how="all").index  # A blank line says nothing about the token.
    if lines.empty:
        return ""
    sample = is_missing.loc[lines[:_SAMPLE_ROW_COUNT]]
    cells = read_raw_lines(sample.index.tolist())[sample.columns].fillna("").to_numpy()[sample.to_numpy()]
    return Counter(map(format_cell, cells)).most_common(1)[0][0]
