"""A study's specification, checked in full before anything runs. docs/studies.md lists its keys."""

import glob
import inspect
import os
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

from propter.core.errors import InputError, create_unknown_name_error, get_by_name
from propter.core.extras import import_object
from propter.core.files import FilePath, read_text
from propter.core.options import check_integer, check_timeout
from propter.data.options import DATA_OPTIONS, DataOptions
from propter.methods import MAX_COMBINATIONS, expand_grid, get_default_grid, make_method
from propter.methods.base import Method
from propter.research.study.provenance import hash_file_if_readable
from propter.research.study.tables import FileTable, SimulatedTable, StudyTable
from propter.simulation import check_size, simulate

METRICS = ("shd", "strict_shd", "class_shd", "pattern_shd")
_TOP_KEYS = ["title", "seeds", "metric", "time_limit", "data", "simulations", "files", "methods"]
_SIMULATION_KEYS = [name for name in inspect.signature(simulate).parameters if name not in ("seed", "do")]


@dataclass(frozen=True)
class MethodEntry:
    """A method in a study. Its default is run too. The limits exempt a slow method from some simulations."""

    label: str
    default: Method
    grid: list[Method]
    max_columns: int
    max_seeds: int

    def is_run_on(self, table: StudyTable) -> bool:
        return not table.is_simulated or (table.column_count <= self.max_columns and table.seed < self.max_seeds)


@dataclass(frozen=True)
class Spec:
    title: str
    metric: str
    time_limit: float | None
    tables: list[StudyTable]
    entries: list[MethodEntry]


@contextmanager
def _locate_errors(key: str) -> Iterator[None]:
    try:
        yield
    except (InputError, TypeError, ValueError) as error:
        raise InputError(f"In the spec, at {key}: {error}") from error


def _check_keys(section: Any, allowed: list[str], required: tuple[str, ...] = ()) -> None:
    if not isinstance(section, Mapping):
        raise InputError(f"expected a table of keys, not {section!r}.")
    for key in section:
        if key not in allowed:
            raise create_unknown_name_error("key", key, allowed)
    for key in required:
        if key not in section:
            raise InputError(f"the key {key!r} is missing.")


def load_spec(source: FilePath | Mapping[str, Any]) -> Spec:
    with _locate_errors("the top"):
        document = source if isinstance(source, Mapping) else tomllib.loads(read_text(source))
        _check_keys(document, _TOP_KEYS, required=("methods",))
        seeds = check_integer("seeds", document.get("seeds", 1), minimum=1)
        time_limit = check_timeout("time_limit", document.get("time_limit"))
        metric = get_by_name("metric", document.get("metric", "shd"), {name: name for name in METRICS})
    with _locate_errors("data"):
        _check_keys(data_options := document.get("data", {}), DATA_OPTIONS)
    directory, tables, entries = Path() if isinstance(source, Mapping) else Path(source).parent, list[StudyTable](), []
    for key, section in _enumerate_sections(document, "simulations"):
        with _locate_errors(key):
            tables += _parse_simulations(section, seeds, DataOptions(**data_options))
    patterns: dict[str, str] = {}
    for key, section in _enumerate_sections(document, "files"):
        with _locate_errors(key):
            tables += _parse_files(section, directory, data_options, patterns)
    for key, section in _enumerate_sections(document, "methods"):
        with _locate_errors(key):
            entries.append(_parse_method_entry({"name": section} if isinstance(section, str | Method) else section))
    if not tables or not entries:
        raise InputError("The spec needs at least one of 'simulations' or 'files', and one of 'methods'.")
    if len({entry.label for entry in entries}) < len(entries):
        raise InputError("In the spec, at methods: a method that appears twice needs a 'label' each time.")
    return Spec(str(document.get("title", "Study")), metric, time_limit, tables, entries)


def _enumerate_sections(document: Mapping[str, Any], key: str) -> Iterator[tuple[str, Any]]:
    sections = document.get(key, [])
    for index, section in enumerate(sections if isinstance(sections, list | tuple) else [sections], 1):
        yield f"{key}[{index}]", section


def _parse_simulations(section: Any, seeds: int, options: DataOptions) -> list[StudyTable]:
    _check_keys(section, [*_SIMULATION_KEYS, "name"])
    tables: list[StudyTable] = []
    grid = expand_grid({key: value for key, value in section.items() if key != "name"})
    if len(grid) * seeds > MAX_COMBINATIONS:
        raise InputError(f"with {seeds:,} seeds this makes more than {MAX_COMBINATIONS:,} tables.")
    for settings in grid:
        check_size(*(check_integer(size, settings.get(size, 2), minimum=2) for size in ("nodes", "rows")))
        partial(simulate, **settings)(nodes=2, rows=5)  # A tiny table, to check the other arguments.
        name = section.get("name") or ", ".join(f"{key}={value}" for key, value in settings.items()) or "simulation"
        tables += [SimulatedTable(name, seed, options, tuple(sorted(settings.items()))) for seed in range(seeds)]
    return tables


def _parse_files(
    section: Any, directory: Path, data_options: Mapping[str, Any], patterns: dict[str, str]
) -> list[StudyTable]:
    _check_keys(section, ["name", "data", "truth", "where", "log", "optional", *DATA_OPTIONS], ("data", "truth"))
    options = DataOptions(**{**data_options, **{key: section[key] for key in DATA_OPTIONS if key in section}})
    pattern = os.path.expandvars(section["data"])
    paths = [directory / path for path in sorted(glob.glob(pattern, root_dir=directory))]  # noqa: PTH207
    if not paths and not section.get("optional"):
        unset = re.search(r"\$\{?(\w+)", pattern)
        raise InputError(
            f"set the environment variable {unset[1]}." if unset else f"no file matches 'data', {pattern!r}."
        )
    tables: list[StudyTable] = []
    name = section["name"] if "name" in section else _name_data_set(pattern, patterns)
    for index, path in enumerate(paths):
        if path.is_dir():  # A study tracks its inputs by the digest of one file each.
            raise InputError(f"{path} is a directory, but a study needs each table as one file.")
        truth = path.parent / os.path.expandvars(section["truth"])
        where, log = tuple(dict(section.get("where", {})).items()), bool(section.get("log"))
        digests = hash_file_if_readable(path), hash_file_if_readable(truth)
        table = FileTable(name, index, options, path.resolve(), truth.resolve(), where, log, digests)
        _ = table.size  # Reads the files, so that a mistake in them is found now.
        tables.append(table)
    return tables


def _name_data_set(pattern: str, patterns: dict[str, str]) -> str:
    """Return the pattern, or its base name if it is absolute. `patterns` holds those named so far, by name."""
    name = Path(pattern).name if Path(pattern).is_absolute() else pattern
    candidates = chain([name], (f"{name} ({index})" for index in count(2)))
    return next(candidate for candidate in candidates if patterns.setdefault(candidate, pattern) == pattern)


def _parse_method_entry(section: Any) -> MethodEntry:
    _check_keys(section, ["name", "label", "grid", "options", "default", "max_columns", "max_seeds"], ("name",))
    name = section["name"]
    method, fixed = import_object(name)() if isinstance(name, str) and ":" in name else name, section.get("options", {})
    base = make_method(method, fixed)
    grid = [make_method(base, settings) for settings in expand_grid(section.get("grid", get_default_grid(base, fixed)))]
    max_columns, max_seeds = (check_integer(key, section.get(key, sys.maxsize)) for key in ("max_columns", "max_seeds"))
    default = make_method(base, section.get("default", {}))
    return MethodEntry(section.get("label", base.name), default, grid, max_columns, max_seeds)
