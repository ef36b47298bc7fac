"""Numbers stay numeric, labels become categories, and identifiers are never variables."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import propter
from propter.data.options import DataOptions
from propter.preprocessing.pipeline import prepare_data
from tests.preprocessing.helpers import prepare_frame


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def get_first_kind(columns, **options):
    return prepare_frame(columns, **options).table.variables[0].kind


@pytest.mark.parametrize("levels", [range(1, 7), range(29, 74)])
@pytest.mark.parametrize("is_declared", [False, True])
def test_cluster_level_quantity_stays_numeric(levels, is_declared):
    for rng in map(np.random.default_rng, range(5)):
        teacher = rng.integers(0, 60, 3000)
        frame = {
            "experience": rng.choice(levels, 60)[teacher],
            "rating": rng.normal(size=60)[teacher] + rng.normal(0, 0.5, 3000),
            "hours": rng.normal(size=3000),
            "teacher": teacher if is_declared else rng.normal(size=60).round(3)[teacher],
        }
        assert get_first_kind(frame, group="teacher" if is_declared else None) != "category"


def test_cluster_level_label_with_a_large_effect_is_a_category(rng):
    school = rng.integers(0, 200, 3000)
    region, means = rng.integers(0, 6, 200)[school], np.array([0, 2, -1, 1, 3, -2])
    frame = {"region": region, "y": means[region] + rng.normal(size=3000), "funding": rng.random(200)[school]}
    assert get_first_kind(frame) == "category"


def test_hour_with_two_sharp_peaks_stays_numeric(rng):
    hour = rng.integers(0, 24, 5000)
    traffic = 4 * np.exp(-((hour - 8) ** 2) / 3) + 4 * np.exp(-((hour - 17) ** 2) / 3) + rng.normal(size=5000)
    assert get_first_kind({"hour": hour, "traffic": traffic}) == "count"


@pytest.mark.parametrize(("name", "is_label"), [("store_id", True), ("ZipCode", True), ("lines_of_code", False)])
def test_numbers_named_as_codes_are_categories(rng, name, is_label):
    frame = {name: rng.choice([101, 205, 317, 440], 300), "y": rng.normal(size=300)}
    assert (get_first_kind(frame) == "category") == is_label
    assert get_first_kind(frame, use_names=False) == "rating"


@pytest.mark.parametrize("levels", [[0, 10, 20, 50], ["0.5", "1", "2", "4"], [3, 2, 1, 0]])
@pytest.mark.parametrize("prepare", [True, False])
def test_ordered_categorical_of_numbers_keeps_its_units(rng, levels, prepare):
    codes = rng.integers(-1, 4, 900)
    dose = pd.Categorical.from_codes(codes, levels, ordered=True)
    frame = pd.DataFrame({"dose": dose, "y": 3 * (codes % 2) + rng.normal(size=900)})
    data, expected = prepare_frame(frame, prepare=prepare), frame.dose.astype(float)
    assert data.table.variables[0].kind == "rating"
    for table in (data.table, data.reader.read_rows(frame)):
        assert np.array_equal(table.values[0], expected, equal_nan=True)
    # Stored results hold the fingerprint of the level indices.
    assert data.fingerprint["dose"][0] == pytest.approx(codes[codes >= 0].mean())


@pytest.mark.parametrize("is_file", [False, True])
def test_ordered_arrow_dictionary_keeps_its_order(rng, tmp_path, is_file):
    labels, codes = ("low", "medium", "high"), rng.integers(3, size=90)
    table = pa.table({"dose": pa.DictionaryArray.from_arrays(codes, labels, ordered=True), "y": rng.random(90)})
    parquet.write_table(table, tmp_path / "t.parquet")
    data = prepare_data(tmp_path / "t.parquet" if is_file else table, DataOptions())
    assert (data.table.variables[0].kind, data.table.variables[0].labels) == ("rating", labels)
    # Stored results hold the fingerprint of a file's levels in alphabetical order.
    assert data.fingerprint["dose"][0] == pytest.approx(((codes + is_file) % 3).mean())


@pytest.mark.parametrize(
    "sample_keys",
    [
        lambda rng: np.sort(rng.choice(620, 600, replace=False)) + 1,
        lambda rng: np.sort(rng.choice(3000, 600, replace=False)) + 5000,
        lambda rng: np.arange(100).repeat(6),
    ],
)
def test_unnamed_identifier_of_rows_or_clusters_is_excluded(rng, sample_keys):
    keys = sample_keys(rng)
    frame = {"x": keys, "age": rng.normal(50, 9, 9000)[keys], "y": (np.arange(600) > 300) + rng.normal(size=600)}
    assert prepare_frame(frame).excluded_columns == ["x"]


def test_quantity_that_determines_another_column_is_not_a_cluster_identifier(rng):
    age = rng.integers(0, 90, 3000)
    frame = {"age": age, "index": rng.normal(size=90).cumsum()[age], "y": age / 30 + rng.normal(size=3000)}
    assert "age" in prepare_frame(frame).nodes


@pytest.mark.parametrize(
    ("name", "is_identifier"), [("id", True), ("PatientID", True), ("subject", True), ("lipid", False), ("paid", False)]
)
def test_column_named_as_an_identifier_is_excluded(rng, name, is_identifier):
    keys = rng.integers(1, 31, 300)
    frame = {name: keys, "x": keys + rng.normal(size=300), "y": rng.normal(size=300)}
    assert (name not in prepare_frame(frame).nodes) == is_identifier
    assert name in prepare_frame(frame, use_names=False).nodes
    assert name in prepare_frame(frame, types={name: "category"}).nodes


@pytest.mark.parametrize(("level_count", "is_identifier"), [(20, False), (100, True)])
def test_column_named_as_a_cluster_is_an_identifier_only_with_many_levels(rng, level_count, is_identifier):
    frame = {"school": rng.integers(level_count, size=600), "x": rng.normal(size=600), "y": rng.normal(size=600)}
    assert ("school" not in prepare_frame(frame).nodes) == is_identifier


def test_stored_result_opens_with_more_duplicate_rows_than_its_search_read(rng, tmp_path):
    region = rng.choice([*"nsew"], 400)
    frame = pd.get_dummies(pd.DataFrame({"region": region, "y": (region == "n") + rng.normal(size=400)}), dtype=int)
    source = propter.discover(frame, "pc").source
    source.row_count = source.fingerprint["region"][-1] = 200
    assert source.attach(frame).table.row_count == 400
