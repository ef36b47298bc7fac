"""Pivoting of long tables, and alignment of their metrics."""

import json

import numpy as np
import pandas as pd
import pytest

import propter
from propter.data.options import DataOptions
from propter.preprocessing.pipeline import prepare_data

ROW_COUNT = 200


@pytest.fixture
def wide():
    database, noise, cache = np.random.default_rng(0).normal(size=(3, ROW_COUNT))
    times = pd.date_range("2025-03-01", periods=ROW_COUNT, freq="15s")
    return pd.DataFrame({"at": times, "database": database, "api": 2 * np.roll(database, 1) + noise, "cache": cache})


def read_values(data, **options):
    return prepare_data(data, DataOptions(**options), for_search=False).table.to_frame().reset_index(drop=True)


@pytest.mark.parametrize("options", [{}, {"time": "at"}, {"time": "at", "use_names": False}, {"metric_column": "name"}])
def test_shuffled_long_table_equals_wide_table(wide, options):
    long = wide.melt("at", var_name="name").reindex(range(3 * ROW_COUNT + 1))  # The last row is empty.
    values = read_values(long.sample(frac=1, random_state=0), **options)
    assert values[["database", "api", "cache"]].equals(wide.drop(columns="at"))


@pytest.mark.parametrize("offsets", [(0, 0, 0), (7.5, 3, 10), (14, 15, 17)])
def test_jitter_and_scrape_offsets_move_no_sample(wide, offsets):
    long = wide.melt("at")
    seconds = np.repeat(offsets, ROW_COUNT) + np.random.default_rng(1).uniform(-2, 2, len(long))
    long["at"] += pd.to_timedelta(seconds, unit="s")
    assert read_values(long).equals(wide.drop(columns="at"))


def test_historian_export_keeps_states_and_masks_bad_samples(wide):
    long = wide.melt("at", var_name="TagName", value_name="Value").assign(Quality="Good", Unit="bar")
    long.loc[[5, 90], "Quality"] = "Bad"
    long = long[(long.TagName != "cache") | (long.index % 4 == 0)]
    changes = {"at": wide["at"][[0, 3, 70, 75, 190]], "Value": ["open", "shut", "open", "shut", "open"]}
    values = read_values(pd.concat([long, pd.DataFrame(changes).assign(TagName="valve", Quality="Good", Unit="")]))
    assert values.columns.tolist() == ["database", "api", "cache", "valve"]
    assert np.flatnonzero(values.database.isna()).tolist() == [5, 90]
    assert values.cache.tolist() == np.repeat(wide.cache[::4], 4).tolist()
    assert values.valve.tolist() == np.repeat(changes["Value"], [3, 67, 5, 115, 10]).tolist()


def test_metrics_recorded_on_change_are_carried_forward():
    rng = np.random.default_rng(0)
    long = pd.DataFrame({"time": rng.uniform(0, 1000, 600), "tag": rng.choice([*"abc"], 600)})
    values = read_values(long.assign(value=long.time))
    assert not values[10:].isna().any(axis=None)
    assert (values.diff().dropna() >= 0).all(axis=None)


def test_prometheus_response_is_read_with_counters_as_rates(wide, tmp_path):
    seconds, rates = 1.74e9 + 15 * np.arange(ROW_COUNT), np.exp(wide.api)
    totals = np.r_[np.cumsum(15 * rates[:100]), np.cumsum(15 * rates[100:])]
    series = [("load", "a", wide.database), ("load", "b", wide.cache), ("requests_total", "a", totals)]
    result = [
        {
            "metric": {"__name__": name, "job": "web", "pod": pod},
            "values": [*zip(seconds, map(str, values), strict=True)],
        }
        for name, pod, values in series
    ]
    path = tmp_path / "query.json"
    path.write_text(json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}}))
    values = read_values(path)
    assert values.columns.tolist() == ["load.a", "load.b", "requests_total.a"]
    assert values["requests_total.a"].dropna().tolist() == pytest.approx(rates.drop([0, 100]).tolist())


def test_groups_stay_separate_series(wide):
    panel = pd.concat([wide.assign(host="a"), wide.assign(host="b", api=-wide.api)], ignore_index=True)
    assert read_values(panel.melt(["at", "host"]), group="host").equals(panel[["database", "api", "cache"]])


def test_table_with_another_variable_is_not_pivoted(wide):
    long = wide.melt("at").assign(promotion=np.random.default_rng(0).choice(["yes", "no"], 3 * ROW_COUNT))
    assert read_values(long, time="at").columns.tolist() == ["variable", "value", "promotion"]


def test_fit_save_and_new_rows_read_long_format(wide, tmp_path):
    (long := wide.melt("at")).to_csv(tmp_path / "long.csv", index=False)
    result = propter.fit(tmp_path / "long.csv", propter.Graph([("database[t-1]", "api"), ("database", "cache")]))
    loaded = propter.load(result.save(tmp_path / "result"))
    assert loaded.effect("database", "api").estimate == pytest.approx(2, abs=0.3)
    from_long, from_wide = (loaded.counterfactual(rows, {"database": 0}) for rows in (long, wide))
    assert from_long.api.tolist() == pytest.approx(from_wide.api.tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"metric_column": "varible"}, "variable"), ({"metric_column": "variable", "use_names": False}, "value_column=")],
)
def test_unknown_or_ambiguous_columns_are_rejected(wide, options, message):
    with pytest.raises(propter.InputError, match=message):
        read_values(wide.melt("at").assign(other=1.5), **options)
