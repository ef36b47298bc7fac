"""Every table format, compressed or not, gives the frame that was written."""

import json
import shutil

import numpy as np
import pandas as pd
import polars
import pyreadstat
import pytest

import propter
from propter import InputError
from propter.io.logs.events import read_event_log
from propter.io.logs.options import LogOptions
from propter.io.logs.xes import is_xes_file
from tests.io.helpers import COMPRESSORS, TABLE_WRITERS, compress, write_sqlite, zip_members
from tests.io.test_files import TABLE, read_source

INCOMPLETE_TABLE = TABLE.assign(x=TABLE.x.mask(TABLE.index == 3), k=TABLE.k.mask(TABLE.index == 5))


def assert_same_cells(actual, expected):
    pd.testing.assert_frame_equal(actual.reset_index(drop=True), expected, check_dtype=False)


@pytest.mark.parametrize("suffix", TABLE_WRITERS)
def test_table_round_trips_with_every_compression(suffix, tmp_path):
    TABLE_WRITERS[suffix](INCOMPLETE_TABLE, path := tmp_path / f"a #1?{suffix}")
    assert_same_cells(read_source(path), INCOMPLETE_TABLE)
    for compression in (*COMPRESSORS, ".zip"):
        compressed_path = tmp_path / f"t{suffix}{compression}"
        compressed_path.write_bytes(compress(path.read_bytes(), compressed_path))
        assert_same_cells(read_source(compressed_path), INCOMPLETE_TABLE)


@pytest.mark.parametrize("suffix", TABLE_WRITERS)
def test_event_log_round_trips(suffix, tmp_path):
    times = pd.date_range("2024-01-01 08:30", periods=6, freq="7h")
    log = pd.DataFrame({"case_id": [1, 1, 1, 2, 2, 2], "activity": [*"abcacb"], "timestamp": times})
    TABLE_WRITERS[suffix](log, path := tmp_path / f"log{suffix}")
    actual, expected = (read_event_log(source, LogOptions(), []) for source in (path, log))
    assert actual.end == pytest.approx(expected.end, abs=1e-6)
    assert actual.case.tolist() == expected.case.tolist()


@pytest.mark.parametrize(
    "suffix", [*sorted(TABLE_WRITERS.keys() - {".csv"}), *COMPRESSORS, ".zip", ".sas7bdat", ".por"]
)
def test_file_of_another_format_is_rejected(suffix, tmp_path):
    (path := tmp_path / f"t{suffix}").write_text(TABLE.to_csv())
    with pytest.raises(InputError, match=rf"t\{suffix}"):
        read_source(path)


def test_zip_member_determines_format(tmp_path):
    path, content = tmp_path / "download.zip", TABLE.to_json()
    path.write_bytes(zip_members({"data/": "", "data/t.json": content, "__MACOSX/data/._t.json": "\0"}))
    assert_same_cells(read_source(path), TABLE)
    path.write_bytes(zip_members({"log.xes": ""}))
    assert is_xes_file(path)
    path.write_bytes(zip_members({"a.json": content, "b.json": content}))
    with pytest.raises(InputError, match=r"holds 'a.json' and 'b.json'"):
        read_source(path)


@pytest.mark.parametrize("orient", ["records", "columns", "split", "table"])
def test_json_layouts_of_pandas_are_read(orient, tmp_path):
    TABLE.to_json(path := tmp_path / "t.json", orient=orient, indent=1)
    assert_same_cells(read_source(path)[TABLE.columns], TABLE)


def test_json_lines_are_flattened_whatever_the_suffix(tmp_path):
    records = [{"code": "01", "user": {"age": 30}}, {"code": "02", "user": {"age": 40}, "note": "x"}]
    for name in ("t.json", "t.log"):
        (tmp_path / name).write_text("\n\n".join(map(json.dumps, records)))
        frame = read_source(tmp_path / name)
        assert (frame.code.tolist(), frame["user.age"].tolist(), frame.note.count()) == (["01", "02"], [30, 40], 1)


def test_feather_from_polars_is_read(tmp_path):
    polars.from_pandas(TABLE).write_ipc(path := tmp_path / "t.arrow", compression="zstd")
    assert_same_cells(read_source(path), TABLE)


def test_sqlite_table_is_selected_by_quoted_name_and_not_modified(tmp_path):
    path, name = tmp_path / "t.db", 'order "by" x'
    write_sqlite(TABLE.head(), path)
    write_sqlite(TABLE.rename(columns={"x": name}), path, name)
    content = path.read_bytes()
    assert read_source(path, sheet=name)[name].tolist() == TABLE.x.tolist()
    with pytest.raises(InputError, match=r"'measurements' and 'order.* sheet="):
        read_source(path)
    with pytest.raises(InputError, match="Did you mean 'measurements'"):
        read_source(path, sheet="measurement")
    assert path.read_bytes() == content


def test_partition_keys_are_typed_columns(tmp_path):
    INCOMPLETE_TABLE.to_parquet(tmp_path, partition_cols=["n", "k"])
    (tmp_path / "_SUCCESS").touch()
    frame, expected = (
        table.sort_values(["x", "n", "k"], ignore_index=True) for table in (read_source(tmp_path), INCOMPLETE_TABLE)
    )
    assert_same_cells(frame, expected)
    assert frame.n.dtype.kind == "i"


def test_directory_without_parquet_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no Parquet files"):
        read_source(tmp_path)
    TABLE.to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match="as a directory of Parquet files"):
        read_source(tmp_path)


def test_saved_result_finds_moved_parquet_directory(tmp_path):
    table = TABLE.assign(y=TABLE.x + np.random.default_rng(1).normal(size=len(TABLE)))
    table.to_parquet(tmp_path / "table", partition_cols=["k"])
    result = propter.fit(tmp_path / "table", propter.Graph([("x", "y")]))
    output_directory = result.save(tmp_path / "result")
    shutil.move(tmp_path / "table", output_directory)
    assert propter.load(output_directory).effect("x", "y").estimate == result.effect("x", "y").estimate


def test_spss_labels_measures_and_missing_codes(tmp_path):
    table = pd.DataFrame(
        {"pain": [3.0, 1, 9, 2], "site": [2.0, 1, 3, 1], "age": [30.0, 89, 41, 998], "arm": [0.0, 1] * 2}
    )
    pyreadstat.write_sav(
        table,
        path := tmp_path / "t.sav",
        variable_value_labels={
            "pain": {1: "none", 2: "mild", 3: "bad", 9: "refused"},
            "site": {1: "north", 2: "other", 3: "other"},
            "age": {89: "89 or older"},
            "arm": {0: "placebo", 1: "drug"},
        },
        missing_ranges={"pain": [9], "age": [{"lo": 997, "hi": 999}]},
        variable_measure={"pain": "ordinal", "site": "nominal"},
    )
    frame = read_source(path)
    assert frame.pain.dtype == pd.CategoricalDtype(["none", "mild", "bad"], ordered=True)
    assert frame.pain.cat.codes.tolist() == [2, 0, -1, 1]
    assert (frame.site.tolist(), frame.site.cat.ordered) == (["other (2)", "north", "other (3)", "north"], False)
    assert frame.age.fillna(-1).tolist() == [30, 89, 41, -1]
    assert frame.arm.dtype == pd.CategoricalDtype(["placebo", "drug"], ordered=True)


def test_stata_labels_and_extended_missing_values(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"sex": [1, 2, "a", 1], "income": [1.5, "b", 2.5, 3.5]}),
        path := tmp_path / "t.dta",
        variable_value_labels={"sex": {1: "male", 2: "female", "a": "refused"}},
        missing_user_values={"sex": ["a"], "income": ["b"]},
    )
    frame = read_source(path)
    assert (frame.sex.cat.categories.tolist(), frame.sex.cat.codes.tolist()) == (["male", "female"], [0, 1, -1, 0])
    assert frame.income.fillna(-1).tolist() == [1.5, -1, 2.5, 3.5]


def test_sas_labels_come_from_adjacent_catalog(tmp_path, monkeypatch):
    """No library writes SAS's native files, so pyreadstat's two readers are mocked."""
    metadata, catalog = pyreadstat.metadata_container(), pyreadstat.metadata_container()
    metadata.number_rows, metadata.variable_to_label = 2, {"sex": "SEXFMT"}
    catalog.value_labels = {"SEXFMT": {1.0: "male", 2.0: "female"}}
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", lambda *_, **__: (pd.DataFrame({"sex": [2.0, 1.0]}), metadata))
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: (None, catalog))
    (path := tmp_path / "t.sas7bdat").touch()
    assert read_source(path).sex.tolist() == [2, 1]
    (tmp_path / "formats.sas7bcat").touch()
    assert read_source(path).sex.tolist() == ["female", "male"]
