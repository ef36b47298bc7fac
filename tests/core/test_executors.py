"""Tasks in worker processes and on Dask."""

import os
import subprocess
import sys

import joblib
import pandas as pd
import pytest
lazy from distributed import LocalCluster

import propter
from propter import InputError
from propter.core import executors
from propter.core.executors import iter_outcomes, iter_results
from propter.core.run import Run
from tests.research.helpers import SPEC, TINY, assert_same_runs, run_study
from tests.study_methods import Faulty

PREALLOCATE_VARIABLE = "XLA_PYTHON_CLIENT_PREALLOCATE"


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["processes", "dask"])
def executor_options(request):
    return {"isolated": True} if request.param == "processes" else {"scheduler": request.getfixturevalue("scheduler")}


def test_process_pool_is_independent_of_joblib_global_executor():
    for _ in range(2):
        assert list(iter_results(abs, [-1], Run(threads=2), isolated=True)) == [(-1, 1)]
        assert joblib.Parallel(2)(joblib.delayed(abs)(-i) for i in range(3)) == [0, 1, 2]


def test_worker_inherits_current_directory(tmp_path, monkeypatch):
    for directory in (tmp_path.parent, tmp_path):
        monkeypatch.chdir(directory)
        assert dict(iter_results(os.path.realpath, ["."], Run(), isolated=True))["."] == os.path.realpath(directory)


@pytest.mark.skipif(PREALLOCATE_VARIABLE in os.environ, reason="An existing value is not overridden.")
def test_worker_disables_jax_preallocation(executor_options):
    assert dict(iter_results(os.getenv, [PREALLOCATE_VARIABLE], Run(), **executor_options)) == {
        PREALLOCATE_VARIABLE: "false"
    }
    assert PREALLOCATE_VARIABLE not in os.environ


def test_worker_version_mismatch_is_rejected(executor_options, monkeypatch):
    monkeypatch.setattr(executors, "get_package_version", lambda: "99.0")
    with pytest.raises(InputError, match=rf"A worker has propter {propter.__version__}. Install release 99\.0"):
        list(iter_results(abs, [-1], Run(), **executor_options))


def test_dask_results_match_local_results_after_worker_crash(scheduler, tmp_path):
    (crash_marker := tmp_path / "fuse").mkdir()
    assert set(run_study(TINY | {"methods": [Faulty(trigger=str(crash_marker))]}, scheduler=scheduler).runs.status) == {
        "done"
    }
    assert not crash_marker.exists()
    assert_same_runs(run_study(SPEC, scheduler=scheduler).runs, run_study(SPEC).runs)
    data = propter.simulate(10, 500, degree=3, seed=4).data
    assert propter.discover(data, "pc", resamples=8, scheduler=scheduler) == propter.discover(data, "pc", resamples=8)
    cluster_ranking, local_ranking = (
        propter.tune(data, "pc", criterion="bic", scheduler=address).ranking for address in (scheduler, None)
    )
    pd.testing.assert_frame_equal(cluster_ranking, local_ranking)


@pytest.mark.parametrize("stop_method", ["kill", "terminate"])
def test_lost_scheduler_raises_input_error(stop_method):
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1", "--port", "0"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stderr if "Scheduler at:" in line)
            with pytest.raises(InputError, match="Lost the Dask scheduler"):
                list(iter_outcomes(abs, [-1], Run(), address, before_waiting=getattr(process, stop_method)))
        finally:
            process.kill()
