"""Validation of a client's options and files, so that none runs code, leaves the roots or discloses a row."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from propter.api.options import Keywords, split_options
from propter.core.errors import InputError, create_unknown_name_error
from propter.data.options import DataOptions
from propter.graph.knowledge import Knowledge
from propter.io.data_dictionary import read_data_dictionary
from propter.io.reading import read_file, read_table
from propter.mcp.roots import RootDirectories
from propter.methods.enes.model import PAPER_WEIGHTS
from propter.preprocessing.series.long_format import infer_long_format
from propter.report.pages import split_at_names
from propter.report.privacy import is_identifier, list_private_labels

PATH_OPTIONS = ("descriptions", "knowledge", "weights")
ALLOWED_OPTIONS = (*Keywords.__optional_keys__, "knowledge", "seed", "resamples", "time_limit")

# Such a column holds codes like TI101, which have the form of a person's identifier.
_METRIC_COLUMN = re.compile(r"metric|tag|sensor|signal|__name__", re.IGNORECASE)
_WITHHELD = "(withheld)"


@contextmanager
def open_table(roots: RootDirectories, path: str | Path, options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the validated keyword arguments, with `data`. Redact the cells that an `InputError` quotes."""
    for name in options.keys() - ALLOWED_OPTIONS:
        raise create_unknown_name_error("option", name, sorted(ALLOWED_OPTIONS))
    if not isinstance(options.get("weights"), str | None):
        raise InputError(f"weights= must be the path of a file, not {options['weights']!r}.")
    data_path = roots.resolve_path(path)
    paths = {name: roots.resolve_path(options[name]) for name in PATH_OPTIONS if isinstance(options.get(name), str)}
    if options.get("weights") == PAPER_WEIGHTS:
        del paths["weights"]
    data_options = split_options({name: options[name] for name in options.keys() - paths})[0]
    try:
        frame = read_table(data_path, data_options, [])
        _check_metric_columns(frame, data_options)
        columns = [*map(str, frame.columns)]
        yield {**options, "data": data_path} | {name: _read_option(name, paths[name], columns) for name in paths}
    except InputError as error:
        raise InputError(_redact_cells(str(error), data_path, data_options)) from None


def _read_option(name: str, path: Path, columns: list[str]) -> Any:
    """Return the value of an option that is a file. The file may be a table instead, so no message quotes it."""
    try:
        if name == "descriptions":
            return {column: text for column, text in read_data_dictionary(path).items() if column in columns}
        if name == "knowledge":
            (knowledge := Knowledge.read(path, columns)).check_names(columns)
            return knowledge
    except InputError:
        raise InputError(f"{path} is not a valid file for {name}= and this table. Pass an object instead.") from None
    return path


def _check_metric_columns(frame: pd.DataFrame, options: DataOptions) -> None:
    """Pivoting a long table turns its labels into column names, which every document contains."""
    for name in infer_long_format(frame.dropna(how="all"), options).metric_column:
        labels = [*map(str, frame[name].dropna().unique())]
        if is_identifier(name, labels, len(frame)) and not _METRIC_COLUMN.search(name):
            raise InputError(
                f"In long format the labels of {name!r} would name the columns, but they may identify people. "
                "If they do, give that column as group=. If they are metrics, rename it 'metric'."
            )


def _redact_cells(message: str, path: Path, options: DataOptions) -> str:
    try:
        frame = read_file(path, options, [], as_text=True)
    except InputError:
        return message
    if not isinstance(frame, pd.DataFrame):
        return message
    private_labels = {
        label
        for name, cells in frame.items()
        for label in list_private_labels(str(name), cells.astype(str).str.strip().value_counts().to_dict())
    }
    for quoted in split_at_names(message)[1::2]:
        if quoted not in frame.columns and {quoted.strip(), quoted.partition("=")[2]} & (private_labels - {""}):
            message = message.replace(repr(quoted), _WITHHELD)
    return message
