"""One table of a SQLite database, which is opened read-only."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO
lazy import sqlite3

import pandas as pd

from propter.core.errors import InputError, create_unknown_name_error
from propter.core.files import FilePath, check_total_size
from propter.core.formatting import format_names
from propter.core.table_sizes import CELL_BYTES

SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db", ".db3")

# Views are excluded, since one can run an unbounded query.
_TABLE_NAMES_QUERY = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY name"


def list_table_names(stream: IO[bytes], path: FilePath) -> list[str]:
    with _connect(stream, path) as connection:
        return [name for (name,) in connection.execute(_TABLE_NAMES_QUERY)]


def read_sqlite_table(stream: IO[bytes], path: FilePath, table_name: str | None) -> pd.DataFrame:
    with _connect(stream, path) as connection:
        names = [name for (name,) in connection.execute(_TABLE_NAMES_QUERY)]
        table = _quote_identifier(_select_table(names, table_name, path))
        query = f"SELECT * FROM {table}"
        columns = [_quote_identifier(name) for name, *_ in connection.execute(f"{query} LIMIT 0").description]
        # Generated columns and default values take no space in the file.
        sizes = ", ".join(f"total(max({CELL_BYTES}, ifnull(length({column}), 0)))" for column in columns)
        check_total_size(map(int, connection.execute(f"SELECT {sizes} FROM {table}").fetchone()), path)
        return pd.read_sql_query(query, connection)


@contextmanager
def _connect(stream: IO[bytes], path: FilePath) -> Iterator[sqlite3.Connection]:
    try:
        with closing(_open_database(stream, path)) as connection:
            yield connection
    except (sqlite3.Error, pd.errors.DatabaseError, UnicodeError) as error:
        raise InputError(f"Cannot read {path} as SQLite: {error}.") from error


def _open_database(stream: IO[bytes], path: FilePath) -> sqlite3.Connection:
    if isinstance(stream, io.BufferedReader):  # Open it by name, to include the rows in a write-ahead log.
        return sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)
    content = bytearray(stream.read())
    content[18:20] = b"\1\1"  # The header's journal mode. SQLite cannot deserialise a database in WAL mode.
    connection = sqlite3.connect(":memory:")
    connection.deserialize(content)
    return connection


def _select_table(names: list[str], table_name: str | None, path: FilePath) -> str:
    if not names:
        raise InputError(f"{path} has no tables.")
    if table_name is None and len(names) > 1:
        raise InputError(f"{path} has the tables {format_names(names)}. Select one with sheet=.")
    if table_name is not None and table_name not in names:
        raise create_unknown_name_error("table", table_name, names)
    return names[0] if table_name is None else table_name


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
