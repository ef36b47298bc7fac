"""Parquet files, partitioned Parquet directories and Feather files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pandas as pd
lazy import pyarrow as pa
lazy from pyarrow import dataset, feather, parquet

from propter.core.errors import InputError
from propter.core.files import FilePath, check_total_size, get_max_decompressed_bytes, translate_io_errors
from propter.core.table_sizes import TABLE_SIZE_COUNTERS


def read_parquet(stream: IO[bytes], path: FilePath) -> pd.DataFrame:
    with _translate_arrow_errors(path, "Parquet"):
        return _convert_table(parquet.read_table(stream))


def read_feather(stream: IO[bytes], path: FilePath) -> pd.DataFrame:
    with _translate_arrow_errors(path, "Feather"):
        return _convert_table(feather.read_table(stream))


def read_parquet_directory(path: Path) -> pd.DataFrame:
    """Read every file below `path` as one table. Each directory named key=value adds a column."""
    with translate_io_errors("read", path), _translate_arrow_errors(path, "a directory of Parquet files"):
        files = dataset.dataset(path.resolve(), format="parquet", partitioning="hive")
        if not files.files:
            raise InputError(f"{path} is a directory with no Parquet files.")
        check_total_size(_iter_file_sizes(files.files), path)
        return _convert_table(files.to_table())


def _iter_file_sizes(paths: list[str]) -> Iterator[int]:
    for path in paths:
        with Path(path).open("rb") as stream:
            yield from TABLE_SIZE_COUNTERS[".parquet"](stream, get_max_decompressed_bytes())


@contextmanager
def _translate_arrow_errors(path: FilePath, format_name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, pa.ArrowException) as error:  # Also from damaged pandas metadata.
        raise InputError(f"Cannot read {path} as {format_name}: {error}") from error


def _convert_table(table: pa.Table) -> pd.DataFrame:
    frame = table.to_pandas()
    if table.schema.pandas_metadata is None:
        ordered_fields = [field for field in table.schema if pa.types.is_dictionary(field.type) and field.type.ordered]
        for field in ordered_fields:
            if any(key.startswith(b"_PL_ENUM") for key in field.metadata or ()):  # polars marks every Enum as ordered.
                frame[field.name] = frame[field.name].cat.as_unordered()
            else:
                frame.attrs.setdefault("ordered_dictionaries", []).append(field.name)
    # pandas stores an index as columns, which is how other readers of the file see it.
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(index_names) if index_names else frame
