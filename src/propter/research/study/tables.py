"""The tables of a study, as small descriptions that a worker can turn into data."""

import json
import zlib
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from propter.core.errors import InputError, create_unknown_name_error
from propter.data.options import DataOptions
from propter.graph.graph import Graph
from propter.io.reading import read_table
from propter.research.study.provenance import StaleCopyError, hash_file_if_readable
from propter.simulation import simulate


@dataclass(frozen=True, eq=False)
class StudyTable(ABC):
    """The tables that share a `name` make up a data set, whose scores are averaged. `seed` tells them apart."""

    name: str
    seed: int
    options: DataOptions
    is_simulated: ClassVar[bool]

    @cached_property
    def identity(self) -> str:
        """All that determines the table's content. Its files' paths do not, so a study resumes after a move."""
        parts = {key: value for key, value in asdict(self).items() if key != "name"}
        return json.dumps(
            parts, default=lambda value: value.suffixes if isinstance(value, Path) else _format_value(value)
        )

    @property
    def files(self) -> tuple[Path, ...]:
        return ()

    @property
    @abstractmethod
    def description(self) -> str:
        """Tells apart the tables that share a name and a seed."""

    def get_options(self, data: pd.DataFrame) -> DataOptions:
        return self.options

    @abstractmethod
    def load(self) -> tuple[pd.DataFrame, Graph]: ...

    @property
    @abstractmethod
    def column_count(self) -> int: ...

    @property
    @abstractmethod
    def true_edge_count(self) -> int | None:
        """None if the table cannot be made."""


@dataclass(frozen=True, eq=False)
class SimulatedTable(StudyTable):
    settings: tuple[tuple[str, Any], ...]
    is_simulated = True

    @cached_property
    def description(self) -> str:
        return ", ".join(_format_pairs(self.settings))

    def load(self) -> tuple[pd.DataFrame, Graph]:
        simulation = simulate(**dict(self.settings), seed=zlib.crc32(repr((self.settings, self.seed)).encode()))
        return simulation.data, simulation.truth

    def get_options(self, data: pd.DataFrame) -> DataOptions:
        """A simulated series names its own time and groups."""
        if "time" not in data or self.options.time is not None:
            return self.options
        group = self.options.group or [name for name in data if name == "group"]
        return replace(self.options, time="time", group=group, lags=self.options.lags or "auto")

    @cached_property
    def column_count(self) -> int:
        return int(dict(self.settings).get("nodes", 10))

    @cached_property
    def true_edge_count(self) -> int | None:
        with suppress(InputError):
            return len(self.load()[1].edges)
        return None


@dataclass(frozen=True, eq=False)
class FileTable(StudyTable):
    path: Path
    truth: Path
    where: tuple[tuple[str, Any], ...]
    log: bool
    digests: tuple[str | None, ...]  # Of `files`, when the study began.
    is_simulated = False

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, self.truth

    @cached_property
    def size(self) -> tuple[int, int]:
        """The numbers of columns and of true edges. They are cached, as the files may be deleted meanwhile."""
        frame, truth = self.read()
        return frame.shape[1], len(truth.edges)

    @property
    def column_count(self) -> int:
        return self.size[0]

    @property
    def true_edge_count(self) -> int:
        return self.size[1]

    @property
    def description(self) -> str:
        return ", ".join([f"{self.path.parent.name}/{self.path.name}", *_format_pairs(self.where)])

    def load(self) -> tuple[pd.DataFrame, Graph]:
        try:
            return self.read()
        finally:  # Checked last, to catch a change during the reading too. It explains any other error.
            for path, digest in zip(self.files, self.digests, strict=True):
                if hash_file_if_readable(path) != digest:
                    raise StaleCopyError(path.name)

    def read(self) -> tuple[pd.DataFrame, Graph]:
        frame, truth = read_table(self.path, self.options, []), Graph.read(self.truth)
        for name in (*truth.nodes, *dict(self.where), *self.options.ignore):
            if name not in frame.columns:
                raise create_unknown_name_error(f"column in {self.path.name},", name, frame.columns)
        for name, value in self.where:
            frame = frame[frame[name] == value]
        if frame.empty:
            raise InputError(f"no row of {self.path} matches 'where'.")
        if self.log:
            numeric_columns = frame.select_dtypes("number")
            if (numeric_columns <= 0).any(axis=None):
                raise InputError(f"'log' needs positive values, and {self.path} has others.")
            frame = frame.assign(**np.log(numeric_columns))
        return frame, truth


def _format_value(value: object) -> str:
    return str((value.nodes, value.edges) if isinstance(value, Graph) else value)


def _format_pairs(pairs: tuple[tuple[str, Any], ...]) -> list[str]:
    return [f"{key}={_format_value(value)}" for key, value in pairs]
