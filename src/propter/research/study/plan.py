"""The runs that a spec asks for, each named by a hash of all that determines its result."""

import hashlib
import json
import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from propter.core.executors import get_package_version
from propter.methods import format_options
from propter.methods.base import Method
from propter.research.study.provenance import (
    Digests,
    compute_source_digest,
    hash_file_if_readable,
    list_code_objects,
    list_imported_code,
    list_option_paths,
)
from propter.research.study.redaction import format_redacted_options
from propter.research.study.spec import MethodEntry, Spec
from propter.research.study.tables import StudyTable


class Setting(NamedTuple):
    """A method with its options, and how the table of runs describes it."""

    method: Method
    label: str
    options: str
    in_grid: bool
    is_default: bool
    identity: str
    digests: Digests  # Of the files and the imported code that it uses.

    def compute_key(self, table: StudyTable) -> str:
        return hashlib.sha256((table.identity + self.identity).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Batch:
    """Runs on one table that share their costly work, and so go to one worker."""

    table: StudyTable
    settings: dict[str, Setting]  # By the key of each run.
    time_limit: float | None
    study_id: str  # Keys a worker's cache, since files may change between studies.


class StudyPlan:
    """A study's runs. Those of one table are consecutive, so that a worker prepares it once."""

    def __init__(self, spec: Spec) -> None:
        self._spec, self._study_id = spec, uuid.uuid4().hex
        self._file_digest, self._source_digest = cache(hash_file_if_readable), cache(compute_source_digest)
        self._settings = [(entry, self._list_settings(entry)) for entry in spec.entries]

    def iterate_runs(self) -> Iterator[tuple[StudyTable, list[Setting]]]:
        for table in self._spec.tables:
            yield from ((table, settings) for entry, settings in self._settings if entry.is_run_on(table))

    def iterate_batches(self) -> Iterator[Batch]:
        for table, settings in self.iterate_runs():
            by_shared_work = defaultdict[str, dict[str, Setting]](dict)
            for setting in settings:
                by_shared_work[setting.method.costly_part][setting.compute_key(table)] = setting
            yield from (Batch(table, group, self._spec.time_limit, self._study_id) for group in by_shared_work.values())

    @property
    def digests(self) -> Digests:
        """Of all the code that workers import, and of every file that an option may name."""
        settings = (setting for _, settings in self._settings for setting in settings)
        return {name: digest for setting in settings for name, digest in setting.digests.items()}

    @property
    def inputs(self) -> set[str | Path]:
        """Every file that a run may read."""
        return {*self.digests, *(path for table in self._spec.tables for path in table.files)}

    def _list_settings(self, entry: MethodEntry) -> list[Setting]:
        grid = [self._build_setting(entry, method, in_grid=True) for method in entry.grid]
        return (
            grid if entry.default in entry.grid else [*grid, self._build_setting(entry, entry.default, in_grid=False)]
        )

    def _build_setting(self, entry: MethodEntry, method: Method, in_grid: bool) -> Setting:
        files = {path: self._file_digest(path) for path in list_option_paths(method)}
        imported = {name: self._source_digest(code) for name, code in list_imported_code(method).items()}
        sources = [self._source_digest(code) for code in list_code_objects(method)]
        parts = (
            type(method).__qualname__,
            sources,
            format_options(method),
            files,
            self._spec.time_limit,
            get_package_version(),
        )
        description = entry.label, format_redacted_options(method), in_grid, method == entry.default
        return Setting(method, *description, json.dumps(parts), files | imported)
