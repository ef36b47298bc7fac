import sqlite3
from contextlib import closing

import pandas as pd

import propter
from tests.helpers import EXAMPLES

SPEC = {
    "seeds": 2,
    "simulations": [{"nodes": [5, 8], "rows": 200}],
    "files": [{"name": "Sachs", "data": str(EXAMPLES / "sachs.csv"), "truth": "sachs_truth.csv", "log": True}],
    "methods": [{"name": "pc", "grid": {"alpha": [0.001, 0.5]}}, {"name": "boss", "grid": {"penalty": [0.1, 2]}}],
}
TINY = {"simulations": [{"nodes": 3, "rows": 50}]}


def run_study(spec, out=None, **options):
    """Run with one worker, which later tests reuse."""
    return propter.study(spec, out, n_jobs=1, **options)


def write_table(directory, seed=0):
    """Write data.csv and truth.csv, and return the part of a spec that names them."""
    data, truth = propter.simulate(4, 100, seed=seed)
    directory.mkdir(parents=True, exist_ok=True)
    data.to_csv(directory / "data.csv", index=False)
    truth.write(directory / "truth.csv")
    return {"files": [{"data": str(directory / "data.csv"), "truth": "truth.csv"}]}


def read_stored_runs(directory):
    with closing(sqlite3.connect(f"file:{directory}/runs.sqlite?mode=ro", uri=True)) as store:
        return set(store.execute("SELECT * FROM runs"))


def assert_same_runs(first, second):
    pd.testing.assert_frame_equal(first.drop(columns="seconds"), second.drop(columns="seconds"))
