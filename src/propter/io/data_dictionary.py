"""Data dictionaries: files that give a description for each column of a table."""

import json
import re
import tomllib

import pandas as pd

from propter.core.errors import InputError
from propter.core.files import FilePath, get_content_suffix, read_text
from propter.io.options import ReadOptions
from propter.io.reading import read_table

_NAME_HEADER = re.compile(r"(variable|var|column|col|field|feature|attribute)?[ _]?(name)?", re.IGNORECASE)
_DESCRIPTION_HEADER = re.compile(r"(\w+[ _])?(description|definition|meaning|label)", re.IGNORECASE)


def read_data_dictionary(path: FilePath) -> dict[str, str]:
    """Return the description of each column, from a table with a row for each, or from a JSON or TOML mapping."""
    if (suffix := get_content_suffix(path)) in (".json", ".toml"):
        try:
            document = (json if suffix == ".json" else tomllib).loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise InputError(f"Cannot read the data dictionary {path}: {error}") from error
        if isinstance(document, dict) and all(isinstance(entry, str | dict) for entry in document.values()):
            return {name: text for name, entry in document.items() if (text := _get_description(entry))}
        if suffix == ".toml":
            raise InputError(f'Each line of the data dictionary {path} must have the form column = "description".')
    cells = _read_cells(path)
    if cells.shape[1] < 2:
        raise InputError(f"The data dictionary {path} needs a column of names and a column of descriptions.")
    name_index, description_index = (_find_header(cells, pattern) for pattern in (_NAME_HEADER, _DESCRIPTION_HEADER))
    if name_index is not None and description_index is not None:
        cells = cells.iloc[1:]
    name_index = name_index or 0
    if description_index is None:  # The longest texts are the descriptions.
        description_index = cells.drop(columns=name_index).map(len).sum().idxmax()
    rows = zip(cells[name_index], cells[description_index], strict=True)
    return {name: description for name, description in rows if name and description}


def _get_description(entry: str | dict[str, object]) -> str:
    if isinstance(entry, str):
        return entry
    return next(
        (text for key, text in entry.items() if _DESCRIPTION_HEADER.fullmatch(key) and isinstance(text, str)), ""
    )


def _read_cells(path: FilePath) -> pd.DataFrame:
    """Return the cells as text. The first row is the header, if the file has one, and is otherwise an entry."""
    frame = read_table(path, ReadOptions(header=True), [])
    rows = [frame.columns, *frame.astype(object).where(frame.notna(), "").to_numpy()]
    return pd.DataFrame([[str(cell).strip() for cell in row] for row in rows])


def _find_header(cells: pd.DataFrame, pattern: re.Pattern[str]) -> int | None:
    return next((index for index, header in enumerate(cells.iloc[0]) if header and pattern.fullmatch(header)), None)
