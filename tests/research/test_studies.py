import numpy as np
import pandas as pd
import pytest

import propter
from propter import InputError
from tests.research.helpers import SPEC, TINY, assert_same_runs, run_study, write_table
from tests.study_methods import Faulty, SharingWork, make_failing_method


def test_study_has_a_row_for_each_run_and_the_four_scenarios():
    result = run_study(SPEC)
    assert len(result.runs) == 5 * 6
    assert set(result.runs.status) == {"done"}
    runs = result.runs[(result.runs.method == "pc") & result.runs.dataset.str.contains("nodes=8")]
    grid, row = runs[runs.in_grid], result.summary.set_index(["dataset", "method"]).loc[runs.dataset.iloc[0], "pc"]
    assert (row.best, row.worst) == (grid.groupby("seed").shd.min().mean(), grid.groupby("seed").shd.max().mean())
    assert (row.default, row.sim_mean) == (
        runs[runs.is_default].shd.mean(),
        grid[grid.options == "alpha=0.001"].shd.mean(),
    )


def test_rerun_resumes_and_changed_spec_invalidates_stored_runs(tmp_path):
    first = run_study(SPEC, tmp_path).runs
    pd.testing.assert_frame_equal(run_study(SPEC, tmp_path).runs, first)
    changed = SPEC | {"simulations": [{"nodes": [5, 8], "rows": 200, "degree": 3}]}
    assert_same_runs(run_study(changed, tmp_path).runs, run_study(changed).runs)
    assert "Which method to prefer" in (tmp_path / "report.html").read_text("utf-8")


def test_outputs_do_not_depend_on_chunk_size(tmp_path, monkeypatch):
    def read_outputs():
        runs = run_study(SPEC | {"methods": [*SPEC["methods"], Faulty(behaviour="raise")]}, tmp_path).runs
        return runs.to_dict(), [(tmp_path / name).read_bytes() for name in ("runs.csv", "summary.csv", "report.html")]

    whole = read_outputs()
    monkeypatch.setattr("propter.research.study.runs._CHUNK_ROW_COUNT", 4)
    np.testing.assert_equal(read_outputs(), whole)


def test_study_stopped_before_any_run_has_finished_is_empty(tmp_path, monkeypatch):
    monkeypatch.setattr("propter.research.study.runs.iter_outcomes", lambda *_, **__: [])
    result = run_study(SPEC, tmp_path)
    assert len(result.runs) == len(result.summary) == len(propter.Study.read(tmp_path).runs) == 0


def test_failure_becomes_a_row():
    behaviours = {"name": Faulty(), "grid": {"behaviour": ["raise", "die", "hang", "succeed"]}}
    runs = run_study({"time_limit": 0.3, "simulations": [{"nodes": 3}], "methods": [behaviours]}).runs
    assert runs.status.tolist() == ["crashed", "crashed", "timed out", "done"]


def test_hung_worker_is_replaced_before_later_runs():
    behaviours = {"name": Faulty(), "grid": {"behaviour": ["hang", *(f"slow{k}" for k in range(6)), "succeed"]}}
    runs = run_study({"time_limit": 0.5, "simulations": [{"nodes": 3}], "methods": [behaviours]}).runs
    assert runs.status.tolist() == ["timed out", *["done"] * 7]


def test_settings_that_differ_only_in_late_options_share_one_fit(tmp_path):
    entry = {"name": SharingWork(str(tmp_path)), "grid": {"threshold": range(8), "penalty": range(3)}}
    assert len(run_study({"seeds": 2, "simulations": [{"nodes": 3}], "methods": [entry]}).runs) == 2 * 8 * 3
    assert len(list(tmp_path.iterdir())) == 2 * 3


def test_methods_are_compared_only_on_sizes_that_they_all_ran():
    methods = ["boss", {"name": "pearson", "max_columns": 4}]
    result = run_study({"simulations": [{"name": "pooled", "nodes": [4, 30]}], "methods": methods})
    rows = result.summary.groupby("dataset").method.agg(list).to_dict()
    assert rows == {"pooled, 4 columns": ["boss", "pearson"], "pooled, 30 columns": ["boss"]}
    assert set(result.preferences.best) == {"boss"}


def test_failed_run_counts_as_the_empty_graph():
    summary = run_study({"simulations": [{"nodes": 21, "rows": 50}], "methods": ["sgs"]}).summary
    assert summary[["best", "default", "worst", "empty", "failed"]].values.tolist() == [[21, 21, 21, 21, 11]]


def test_table_that_cannot_be_simulated_becomes_rows():
    too_dense = {"nodes": 14, "degree": 13, "mechanism": "discrete"}
    assert set(run_study({"simulations": [too_dense], "methods": ["pc"]}).runs.status) == {"refused"}


def test_study_round_trips_through_its_directory(tmp_path):
    result = run_study(SPEC | {"methods": [{"name": "pc", "label": "=1"}]}, tmp_path)
    opened = propter.Study.read(tmp_path)
    for part in ("runs", "summary", "preferences"):
        pd.testing.assert_frame_equal(getattr(opened, part), getattr(result, part), check_dtype=False)


def test_studys_files_hold_no_absolute_path_and_no_cell(tmp_path):
    spec = write_table(tmp_path / "my data")
    table = pd.read_csv(tmp_path / "my data" / "data.csv").assign(ward=["north wing", "south wing"] * 50)
    table.to_csv(tmp_path / "my data" / "data.csv", index=False)
    methods = [
        {
            "name": "enes",
            "grid": {"weights": [tmp_path / directory / "absent.npz" for directory in ("my data", "other")]},
        },
        make_failing_method(f"'ward' holds 'north wing' in {tmp_path}/a/b.csv"),
    ]
    methods[0]["default"] = {"weights": methods[0]["grid"]["weights"][0]}
    runs = run_study(spec | {"methods": methods}, tmp_path / "out").runs
    assert runs.options.nunique() == 3
    assert runs.error.tolist() == [
        *["InputError: Cannot read absent.npz: No such file or directory."] * 2,
        "ValueError: 'ward' holds … in b.csv",
    ]
    for file in (tmp_path / "out").iterdir():
        assert str(tmp_path).encode() not in file.read_bytes()
        assert b"north wing" not in file.read_bytes()


@pytest.mark.parametrize("name", ["runs.csv", "summary.csv", "report.html", "runs.sqlite"])
def test_study_replaces_a_users_file_only_by_force(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name}.*force=True"):
        run_study(TINY | {"methods": ["pearson"]}, tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "mine"}
    run_study(TINY | {"methods": ["pearson"]}, tmp_path, force=True)
    assert set(propter.Study.read(tmp_path).runs.status) == {"done"}


@pytest.mark.parametrize("role", ["spec", "data", "truth", "option"])
def test_study_never_replaces_an_input(tmp_path, role):
    write_table(tmp_path)
    names = {"spec": "spec.toml", "data": "data.csv", "truth": "truth.csv", "option": "weights.npz"}
    (tmp_path / "weights.npz").touch()
    (tmp_path / "spec.toml").write_text(
        "files = [{ data = 'data.csv', truth = 'truth.csv' }]\n"
        f"methods = [{{ name = 'enes', options.weights = '{tmp_path / 'weights.npz'}' }}]"
    )
    (tmp_path / "runs.csv").hardlink_to(tmp_path / names[role])
    with pytest.raises(InputError, match="is an input"):
        run_study(tmp_path / "spec.toml", tmp_path, force=True)
