import numpy as np
import pandas as pd
import pytest

from propter import InputError
from propter.data.options import DataOptions
from propter.preprocessing.pipeline import prepare_data


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    site = rng.choice(["north", "south"], 300)
    columns = {
        "day": rng.permutation(300),
        "site": site,
        "weight": rng.normal(70, 5, 300) + 20 * (site == "south"),
        "colour": rng.choice(["red", "green", "blue"], 300),
        "version": 3.0,
    }
    frame = pd.DataFrame(columns, [f"patient {k}" for k in range(300)])
    frame.loc["patient 7", "weight"] = 900.5
    return frame


def test_table_keeps_values_row_identity_and_roles(frame):
    data = prepare_data(frame, DataOptions(group="site", time="day"))
    table, expected = data.table, frame.sort_values(["site", "day"])
    assert "version" in data.excluded_columns
    pd.testing.assert_frame_equal(table.to_frame(), expected[["weight", "colour", "version"]], check_dtype=False)
    (sites,) = table.roles.groups
    assert np.array(sites.labels)[sites.codes].tolist() == expected.site.tolist()
    assert table.roles.time.tolist() == expected.day.tolist()


@pytest.mark.parametrize("options", [{}, {"group": "site"}, {"lags": 1}])
def test_corrections_of_the_view_leave_the_recorded_values(options):
    rng = np.random.default_rng(0)
    is_rare = rng.random(1000) < 0.02
    columns = {
        "skewed": rng.lognormal(0, 2, 1000),
        "drifting": rng.normal(size=1000).cumsum(),
        "heavy_tailed": rng.standard_cauchy(1000),
        "deployed": is_rare * 1.0,
        "shifted": rng.normal(size=1000) + 200 * is_rare,
        "timed_out": np.where(rng.random(1000) < 0.02, 30_000, rng.normal(300, 30, 1000)),
        "site": np.arange(1000) // 250 * 1.0,
    }
    frame = pd.DataFrame(columns).eval("total = skewed + drifting")
    expected = frame.drop(columns=options.get("group", []))
    pd.testing.assert_frame_equal(prepare_data(frame, DataOptions(**options)).table.to_frame(), expected)


def test_table_shares_no_memory_with_input_array():
    array = np.random.default_rng(0).normal(size=(50, 3))
    table, expected = prepare_data(array, DataOptions()).table, array.copy()
    array[:] = 0
    assert np.array_equal(table.values.T, expected)


def test_reader_applies_fitted_schema_to_new_rows(frame):
    data = prepare_data(frame, DataOptions(group="site", time="day"))
    reread = data.reader.read_rows(frame.loc[data.table.index[:2]])
    assert np.array_equal(reread.values, data.table.values[:, :2])
    new_rows = data.reader.read_rows({"colour": ["RED", None], "weight": ["71.5", "n/a"]}).to_frame()
    assert new_rows.iloc[0].tolist()[:2] == [71.5, "red"]
    assert new_rows.isna().sum().tolist() == [1, 1, 2]


def test_reader_rejects_unknown_levels_and_disjoint_columns(frame):
    reader = prepare_data(frame, DataOptions()).reader
    with pytest.raises(InputError, match=r"row 1.*'colour'.*'purple'"):
        reader.read_rows({"colour": ["red", "purple"]})
    with pytest.raises(InputError, match="none of the table's columns"):
        reader.read_rows({"height": [1.0]})
