"""What a study stores, and when it is used again."""

import importlib
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pytest

import propter
from propter import InputError
from propter.core.outputs import OutputDirectory
from propter.core.run import Run
from propter.research.study import provenance
from propter.research.study.plan import StudyPlan
from propter.research.study.runs import execute_plan
from propter.research.study.spec import load_spec
from propter.research.study.store import Store
from tests.helpers import STORED
from tests.research.helpers import TINY, assert_same_runs, read_stored_runs, run_study, write_table
from tests.study_methods import Faulty, Reader, make_dying_method


def test_changed_graph_or_file_invalidates_stored_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("propter.research.study.runs.shut_down_idle_workers", lambda: None)  # As on a cluster.

    def run_with(edges, content):
        (tmp_path / "count").write_text(content)
        spec = {"simulations": [{"graph": [propter.Graph(edges)]}], "methods": [Reader(str(tmp_path / "count"))]}
        return run_study(spec, tmp_path).runs.edges.item(), len(read_stored_runs(tmp_path))

    changes = [(["ab", "bc"], "1"), (["ab", "bc"], "1"), (["ab", "cb"], "1"), (["ab", "cb"], "2")]
    assert [run_with(*change) for change in changes] == [(1, 1), (1, 1), (1, 2), (2, 3)]


@pytest.mark.parametrize("name", ["data.csv", "truth.csv", "count"])
@pytest.mark.parametrize("fault", ["different", "missing"])
def test_stale_file_on_worker_is_refused_and_retried(tmp_path, caplog, name, fault):
    for seed, directory in enumerate([tmp_path / "right", tmp_path / "wrong"]):
        write_table(directory, seed)
        (directory / "count").write_text(str(seed))
    file = tmp_path / "right" / name
    spec = write_table(file.parent) | {"methods": [Reader(str(file.with_name("count")))]}
    plan = StudyPlan(load_spec(spec))
    file.rename(tmp_path / "kept")
    if fault == "different":
        shutil.copy(tmp_path / "wrong" / name, file)
    (runs,) = execute_plan(plan, OutputDirectory(tmp_path), Run(), None)
    assert runs.status.item() == "refused"
    assert f"copy of {name}" in runs.error.item()
    assert "1 run failed on a worker" in caplog.text

    (tmp_path / "kept").replace(file)
    assert_same_runs(run_study(spec, tmp_path).runs, run_study(spec).runs)
    assert len(read_stored_runs(tmp_path)) == 1


def test_file_that_an_option_names_is_hashed_once(tmp_path, monkeypatch):
    hashed = []
    monkeypatch.setattr(provenance, "compute_file_digest", hashed.append)
    StudyPlan(
        load_spec(TINY | {"methods": [{"name": Reader(str(tmp_path / "count")), "grid": {"threshold": range(9)}}]})
    )
    assert hashed == [tmp_path / "count"]


def test_study_resumes_after_a_move_with_its_data(tmp_path):
    write_table(first := tmp_path / "first" / "project")
    (first / "spec.toml").write_text("files = [{ data = 'data.csv', truth = 'truth.csv' }]\nmethods = ['pearson']")
    before = run_study(first / "spec.toml", first).runs
    second = first.parent.rename(tmp_path / "second") / "project"
    pd.testing.assert_frame_equal(run_study(second / "spec.toml", second).runs, before)


@pytest.mark.parametrize("directory", sorted(STORED.glob("*/study")), ids=lambda directory: directory.parent.name)
def test_studies_stored_by_each_format_version_open_whole(directory, tmp_path):
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    old, before = propter.Study.read(tmp_path), read_stored_runs(tmp_path)
    assert len(old.runs) == len(before) == 20
    assert old.summary.method.tolist() == ["pc", "=sgs"]
    assert len(run_study(tmp_path / "spec.toml", tmp_path, force=True).runs) == 20
    assert read_stored_runs(tmp_path) >= before


def test_store_needs_no_shared_memory(tmp_path, monkeypatch):
    shutil.copy(STORED / "version1" / "study" / "runs.sqlite", tmp_path)  # It has a write-ahead log.
    connect = sqlite3.connect
    # Like a network file system, this way of locking offers no shared memory.
    monkeypatch.setattr(sqlite3, "connect", lambda path, **_: connect(f"file:{path}?vfs=unix-dotfile", uri=True))
    with closing(Store(OutputDirectory(tmp_path))) as store:
        store.put("key", {"status": "done"})
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM runs").fetchone() == (21,)


def test_users_own_database_is_not_written_to(tmp_path):
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as database:
        database.execute("CREATE TABLE runs (runner TEXT, minutes REAL)")
    before = (tmp_path / "runs.sqlite").read_bytes()
    with pytest.raises(InputError, match=r"runs\.sqlite was not written by propter"):
        run_study(TINY | {"methods": ["pearson"]}, tmp_path)
    assert (tmp_path / "runs.sqlite").read_bytes() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_killed_study_resumes_to_the_same_runs(tmp_path):
    behaviours = [f"slow{k}" for k in range(15)]
    spec = tmp_path / "spec.toml"
    spec.write_text(
        f'[[simulations]]\nnodes = 4\n[[methods]]\nname = "tests.study_methods:Faulty"\ngrid.behaviour = {behaviours}'
    )
    command = [sys.executable, "-m", "propter", "study", spec, "--out", tmp_path, "--jobs", "1"]
    process, stored = subprocess.Popen(command, start_new_session=True), set()
    while not stored and process.poll() is None:
        time.sleep(0.02)
        with suppress(sqlite3.Error):
            stored = read_stored_runs(tmp_path)
    os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() != 0
    assert_same_runs(run_study(spec, tmp_path).runs, run_study(spec).runs)
    assert read_stored_runs(tmp_path) > stored


def test_run_whose_worker_died_is_retried_and_one_that_raised_is_not(tmp_path):
    (trigger := tmp_path / "trigger").write_text("")
    spec = TINY | {"methods": [make_dying_method(trigger), Faulty(behaviour="raise")]}
    assert run_study(spec, tmp_path).runs.status.tolist() == ["crashed", "crashed"]
    trigger.unlink()
    plan = StudyPlan(load_spec(spec))
    (runs,) = execute_plan(plan, OutputDirectory(tmp_path), run := Run(), None)
    assert (runs.status.tolist(), run.progress.total) == (["done", "crashed"], 1)


def test_worker_never_runs_an_old_version_of_a_users_method(tmp_path, monkeypatch):
    def edit_method(count):
        source = Path(sys.modules[Reader.__module__].__file__).read_text()
        (tmp_path / "own.py").write_text(source.replace("int(Path(self.file).read_text())", count))
        importlib.invalidate_caches()
        return TINY | {"methods": [importlib.reload(importlib.import_module("own")).Reader()]}

    monkeypatch.syspath_prepend(tmp_path)
    assert run_study(edit_method("1")).runs.edges.item() == 1
    with monkeypatch.context() as cluster:  # There a worker cannot be dismissed, and must refuse.
        cluster.setattr("propter.research.study.runs.shut_down_idle_workers", lambda: None)
        assert "copy of own:Reader" in run_study(edit_method("1 + 1")).runs.error.item()
    assert run_study(edit_method("0 + 0 + 0")).runs.edges.item() == 0
