"""Stata, SPSS and SAS files, with their variable and value labels. User-defined missing values are read as missing."""

import io
import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import pandas as pd
lazy import pyreadstat

from propter.core.errors import InputError
from propter.core.files import FilePath
from propter.core.table_sizes import READSTAT_FUNCTION_NAMES
from propter.io.columns import format_cell


def read_statistical_file(stream: IO[bytes], suffix: str, path: FilePath, encoding: str | None) -> pd.DataFrame:
    options = {"encoding": encoding} if encoding and suffix != ".por" else {}
    if not isinstance(stream, io.BufferedReader):
        stream = io.BytesIO(stream.read())  # Each backward seek would decompress the file again.
    try:
        frame, metadata = getattr(pyreadstat, READSTAT_FUNCTION_NAMES[suffix])(
            stream, dates_as_pandas_datetime=True, **options
        )
        labels_by_format = metadata.value_labels
        if suffix == ".sas7bdat" and (catalog_path := _find_catalog(Path(path))):
            labels_by_format = pyreadstat.read_sas7bcat(catalog_path, encoding=encoding)[1].value_labels
    except UnicodeError as error:
        raise InputError(
            f"{path} has text that is not in its declared encoding. Specify one with encoding=."
        ) from error
    except (ValueError, TypeError, OverflowError, pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"Cannot read {path} as a {suffix} file: {error}.") from error
    frame = frame.replace("", None)  # These formats store a missing string as an empty one.
    for name, format_name in metadata.variable_to_label.items():
        if name in frame and format_name in labels_by_format:
            is_ordered = metadata.variable_measure.get(name) == "ordinal"
            frame[name] = _apply_value_labels(frame[name], labels_by_format[format_name], is_ordered)
    frame = frame.infer_objects()
    # As text, since pandas copies `attrs` deeply in every operation.
    frame.attrs["variable_labels"] = json.dumps(metadata.column_names_to_labels)
    return frame


def get_variable_labels(frame: pd.DataFrame) -> dict[str, str]:
    """Return the label of each column that has one, if `frame` was read from a statistical file."""
    return {name: label for name, label in json.loads(frame.attrs.get("variable_labels", "{}")).items() if label}


def _find_catalog(path: Path) -> Path | None:
    """Return the catalog of value labels beside a SAS data set: one with its name, or with SAS's default name."""
    candidates = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next(filter(Path.is_file, candidates), None)


def _apply_value_labels(column: pd.Series, labels: Mapping[Any, str], is_ordered: bool) -> pd.Series:
    """Return `column` as a category of labels, in the order of their codes.

    A column with an unlabelled value keeps its codes: an age with the label "89 or older" is still a quantity.
    """
    codes = sorted(column.dropna().unique())
    if not all(labels.get(code) for code in codes):
        return column
    counts = Counter(labels[code] for code in codes)
    names = [labels[code] if counts[labels[code]] == 1 else f"{labels[code]} ({format_cell(code)})" for code in codes]
    is_ordered |= codes == [0, 1]  # Or the labels' alphabetical order would choose the reference level.
    return column.astype(pd.CategoricalDtype(codes, is_ordered)).cat.rename_categories(names)
