"""The limit on decompressed bytes, in every reader."""

import gzip
import sqlite3
import struct
import tracemalloc
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from pyarrow import feather

import propter
from propter.core.files import read_bytes
from propter.methods.enes.model import TrainedNetwork
from tests.io.helpers import compress

LIMIT_VARIABLE = "PROPTER_MAX_DECOMPRESSED_MB"
LIMIT_MESSAGE = f"decompresses to more than the limit of 1 MB.*{LIMIT_VARIABLE}"
LONG_STRINGS = pa.array(["x" * 10_000] * 200)


@pytest.fixture(autouse=True)
def set_limit_to_one_megabyte(monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "1")


def write_zip(path, byte_count, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("content.xml", bytes(byte_count))
    return path


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("table.csv.gz", propter.discover),
        ("graph.json.gz", propter.Graph.read),
        ("log.xes.gz", propter.process),
    ],
)
def test_gzip_over_limit_is_rejected(tmp_path, name, read):
    (path := tmp_path / name).write_bytes(gzip.compress(b"1,2\n" * 300_000))
    with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
        read(path)


def test_limit_is_inclusive_and_sums_gzip_members(tmp_path):
    member = gzip.compress(bytes(500_000))
    (path := tmp_path / "zeros.gz").write_bytes(member * 2)
    assert read_bytes(path) == bytes(1_000_000)
    path.write_bytes(member * 2 + gzip.compress(b"0"))
    with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
        read_bytes(path)


def test_rejection_takes_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "50")
    (path := tmp_path / "zeros.gz").write_bytes(gzip.compress(bytes(1_000_000)) * 1000)
    tracemalloc.start()
    try:
        with pytest.raises(propter.InputError, match="limit of 50 MB"):
            read_bytes(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 10_000_000


def test_uncompressed_file_has_no_limit(tmp_path):
    (path := tmp_path / "zeros").write_bytes(bytes(2_000_000))
    assert len(read_bytes(path)) == 2_000_000


@pytest.mark.parametrize("name", ["table.xlsx", "table.ods", "table.xls"])
def test_workbook_over_limit_is_rejected(tmp_path, name):
    with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
        propter.discover(write_zip(tmp_path / name, 2_000_000))


def test_declared_size_of_zip_member_is_ignored(tmp_path):
    path = write_zip(tmp_path / "table.xlsx", 3_000_000)
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 3_000_000), struct.pack("<I", 10)))
    with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
        propter.discover(path)


def test_zip_method_other_than_deflate_is_rejected(tmp_path):
    with pytest.raises(propter.InputError, match="other than deflate"):
        propter.discover(write_zip(tmp_path / "table.xlsx", 10, zipfile.ZIP_BZIP2))


def test_weights_over_limit_are_rejected(tmp_path):
    np.savez_compressed(path := tmp_path / "weights.npz", layer=np.zeros(200_000))
    (gzip_path := tmp_path / "weights.npz.gz").write_bytes(gzip.compress(path.read_bytes()))
    for weights_path in (path, gzip_path):
        with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
            TrainedNetwork.load(weights_path)


@pytest.mark.parametrize(
    ("column", "write_options"),
    [
        pytest.param(np.zeros(200_000), {}, id="run-length"),
        pytest.param(pa.nulls(200_000, pa.float64()), {}, id="nulls"),
        pytest.param(LONG_STRINGS, {}, id="dictionary"),
        pytest.param(LONG_STRINGS, {"use_dictionary": False}, id="plain"),
        pytest.param(LONG_STRINGS, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}, id="prefix"),
        pytest.param(LONG_STRINGS.cast(pa.binary(10_000)), {}, id="fixed-length"),
        pytest.param(pa.array([[{"text": "x" * 10_000}] * 200]), {}, id="nested"),
    ],
)
def test_parquet_over_limit_is_rejected(tmp_path, column, write_options):
    pq.write_table(pa.table({"a": column}), path := tmp_path / "table.parquet", compression="zstd", **write_options)
    assert path.stat().st_size < 100_000
    with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
        propter.discover(path)


@pytest.mark.parametrize("suffix", [".bz2", ".xz", ".zst", ".zip"])
def test_other_compression_over_limit_is_rejected(tmp_path, suffix):
    content, path = b"1,2\n" * 300_000, tmp_path / f"table.csv{suffix}"
    path.write_bytes(compress(content, path))
    with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
        propter.discover(path)


@pytest.mark.parametrize("suffix", [".gz", ".zip"])
def test_both_layers_of_compression_are_counted(tmp_path, suffix):
    pd.DataFrame({"a": np.zeros(200_000)}).to_parquet(tmp_path / "table.parquet")
    for inner_path in (tmp_path / "table.parquet", write_zip(tmp_path / "table.xlsx", 2_000_000)):
        (path := tmp_path / f"{inner_path.name}{suffix}").write_bytes(compress(inner_path.read_bytes(), path))
        with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
            propter.discover(path)


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
@pytest.mark.parametrize(
    "column",
    [np.zeros(200_000), pa.nulls(200_000), LONG_STRINGS, pa.array(["x" * 2_000_000]).dictionary_encode()],
    ids=["zeros", "nulls", "strings", "dictionary"],
)
def test_feather_over_limit_is_rejected(tmp_path, column, codec):
    feather.write_feather(pa.table({"a": column}), path := tmp_path / "table.feather", compression=codec)
    with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
        propter.discover(path)


def test_limit_sums_files_of_parquet_directory(tmp_path):
    pd.DataFrame({"a": 0.0, "part": np.arange(200_000) % 4}).to_parquet(tmp_path, partition_cols=["part"])
    with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
        propter.discover(tmp_path)


@pytest.mark.parametrize(("name", "options"), [("sav", {"compress": True}), ("xport", {})], ids=["zsav", "xpt"])
def test_statistical_file_over_limit_is_rejected(tmp_path, name, options):
    path = tmp_path / ("table.zsav" if options else "table.xpt")
    getattr(pyreadstat, f"write_{name}")(pd.DataFrame({"a": ["x" * 200] * 6000}), path, **options)
    with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
        propter.discover(path)


def test_generated_column_of_sqlite_is_counted(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "table.db")) as connection:
        connection.executescript("CREATE TABLE t (a, b AS (zeroblob(600000))); INSERT INTO t VALUES (1), (2);")
    with pytest.raises(propter.InputError, match=LIMIT_MESSAGE):
        propter.discover(path)


def test_parquet_under_limit_is_read(tmp_path):
    frame = pd.DataFrame({"number": np.arange(5000.0), "text": [f"{index:0100}" for index in range(5000)]})
    frame.to_parquet(path := tmp_path / "table.parquet", row_group_size=2000)
    assert read_bytes(path) == path.read_bytes()


def test_invalid_limit_names_environment_variable(tmp_path, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "large")
    (path := tmp_path / "empty").touch()
    with pytest.raises(propter.InputError, match=f"{LIMIT_VARIABLE} must be a number of megabytes, not 'large'"):
        read_bytes(path)
