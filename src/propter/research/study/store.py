"""The results of a study's runs, written to disk as they arrive."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from propter.core.errors import InputError
from propter.core.files import translate_io_errors
from propter.core.outputs import OutputDirectory

FORMAT_VERSION = 1
FILE_NAME = "runs.sqlite"
RunResult = dict[str, Any]

_COLUMNS = "(key TEXT PRIMARY KEY, outcome TEXT NOT NULL)"
_SCHEMA_SEARCH_BYTES = 1 << 17
_SAVE_INTERVAL_SECONDS = 0.25


class Store:
    """With no destination, the results go to a temporary file, so that they still take no memory."""

    def __init__(self, destination: OutputDirectory | None) -> None:
        self._path = "" if destination is None else _acquire_store_path(destination)
        self._unsaved: dict[str, str] = {}
        self._next_save = 0.0
        with self._translate_errors():
            self._database = sqlite3.connect(self._path, timeout=60)
            # A write-ahead log needs shared memory, which network file systems lack, so this uses a rollback
            # journal. Earlier releases left a log. Under an exclusive lock SQLite can read it without that memory.
            self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
            if self._database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                self._database.close()
                raise InputError(f"{self._path} was saved by a later release of propter. Upgrade to open it.")
            self._database.executescript(
                f"""PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL; PRAGMA synchronous = NORMAL;
                BEGIN IMMEDIATE; PRAGMA user_version = {FORMAT_VERSION};
                CREATE TABLE IF NOT EXISTS runs {_COLUMNS} WITHOUT ROWID; COMMIT"""
            )

    def get(self, keys: Iterable[str]) -> dict[str, RunResult]:
        """Return the saved results of those runs that have one."""
        query = "SELECT key, outcome FROM runs WHERE key IN (SELECT value FROM json_each(?))"
        with self._translate_errors():
            return {key: json.loads(text) for key, text in self._database.execute(query, [json.dumps([*keys])])}

    def put(self, key: str, run_result: RunResult) -> None:
        self._unsaved[key] = json.dumps(run_result)

    def save_if_due(self) -> None:
        """Each transaction waits for the disk, which can take longer than a small run."""
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        unsaved, self._unsaved = self._unsaved, {}
        if unsaved:
            with self._translate_errors(), self._database:
                self._database.executemany("REPLACE INTO runs VALUES (?, ?)", unsaved.items())
            self._next_save = time.monotonic() + _SAVE_INTERVAL_SECONDS

    def close(self) -> None:
        try:
            self.save()
        finally:
            self._database.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(f"Cannot use {self._path or 'a temporary file'}: {error}.") from error


def _acquire_store_path(destination: OutputDirectory) -> Path:
    """A store changes with every run, so it is identified by its schema and not by a digest."""
    path = Path(destination.path) / FILE_NAME
    if not _is_store(path):
        destination.check_writable([FILE_NAME])
        with translate_io_errors("replace", path):
            path.unlink(missing_ok=True)
    return path


def _is_store(path: Path) -> bool:
    """Read as bytes, since SQLite may alter a database merely by opening it."""
    with suppress(OSError):
        if path.stat().st_size == 0:  # The study was killed as it began.
            return True
        for part in (path, path.with_name(f"{FILE_NAME}-wal")):
            with part.open("rb") as file:
                if f"CREATE TABLE runs {_COLUMNS} WITHOUT ROWID".encode() in file.read(_SCHEMA_SEARCH_BYTES):
                    return True
    return False
