"""The provenance of a result's data, from which later queries reload it."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from propter.core.errors import InputError
from propter.data.options import DataOptions
from propter.data.schema import Kind
from propter.preprocessing.pipeline import Fingerprint, PreparedData, prepare_data
from propter.preprocessing.series.lag_structure import LagStructure


@dataclass(eq=False)
class DataSource:
    """A saved result stores no data: only its path, and a fingerprint of each column that detects a change.

    Attributes:
        row_count: the number of rows that the search read.
        design: the lags and the step that were selected.
        kinds: of each variable that was searched.
        other_inputs: the other files that went into the result, which saving it must not replace.
        for_search: whether to preprocess the data as for a search.
    """

    path: Path | None
    options: DataOptions
    design: LagStructure
    row_count: int
    kinds: dict[str, Kind]
    fingerprint: Fingerprint
    excluded_columns: list[str]
    other_inputs: list[Path] = field(default_factory=list)
    for_search: bool = True
    _data: PreparedData | None = field(default=None, repr=False)

    @classmethod
    def from_data(cls, raw_data: Any, data: PreparedData) -> Self:
        variables = data.view.columns if data.table is None else data.table.variables
        kinds = {variable.name: variable.kind for variable in variables if variable.name in data.fingerprint}
        options, path = data.reader.options, next(iter(select_file_paths(raw_data)), None)
        return cls(
            path, options, data.design, data.view.row_count, kinds, data.fingerprint, data.excluded_columns, _data=data
        )

    @property
    def data(self) -> PreparedData:
        if self._data is None:
            if self.path is None:
                raise InputError("This needs the data, which was not a file. Pass it as data= when loading.")
            if not self.path.exists():
                raise InputError(f"This needs the data, which is no longer at {self.path}. Give its new path as data=.")
            return self.attach(self.path)
        return self._data

    def attach(self, raw_data: Any) -> PreparedData:
        """Prepare and cache `raw_data`, or raise an `InputError` if it does not match the fingerprint."""
        data = prepare_data(
            raw_data, self.options, stored_kinds=self.kinds, design=self.design, for_search=self.for_search
        )
        # A merged category is summarised after duplicate rows are dropped, and releases differ in which those are.
        merged_names = {group.name for group in data.reader.one_hot_groups if data.view.row_count > self.row_count}
        for name, stored in self.fingerprint.items():
            if name in merged_names:
                continue
            expected, actual = np.array(stored, float), np.array(data.fingerprint.get(name, np.nan), float)
            if (
                name not in data.fingerprint
                or not (np.isclose(actual, expected, 1e-6, 1e-9) | np.isnan(expected)).all()
            ):
                raise InputError(
                    f"The data has changed since this result was found, in {name!r} at least. Run discover again."
                )
        self.path, self._data = next(iter(select_file_paths(raw_data)), self.path), data
        return data


def select_file_paths(*arguments: Any) -> list[Path]:
    """Return the resolved paths among `arguments`, skipping in-memory objects and standard input."""
    return [Path(value).resolve() for value in arguments if isinstance(value, str | PathLike) and value != "-"]
