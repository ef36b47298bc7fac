"""Time and peak memory of every method and command, from start-up to the largest tables."""

import tempfile
from functools import partial
from pathlib import Path

import propter
from benchmarks import shapes
from benchmarks.measure import measure_command, measure_once
from benchmarks.page import ROOT, Rows, mark_if_missed

SACHS = ROOT / "examples" / "sachs.csv"
# Method, columns, rows and degree; then the targets for seconds and megabytes.
LARGE_JOBS = [
    ("enes", 100, 2000, 4, 2, 4000),
    ("enes", 1000, 5000, 4, 20, 2000),
    ("enes", 2000, 5000, 4, 90, 3000),
    ("boss", 2000, 5000, 4, 60, 4000),
    ("pc", 10_000, 2000, 2, 60, 4000),
]
_PEER_SCRIPT = f"import andrey, pandas; andrey.pc(pandas.read_csv({str(SACHS)!r}), alpha=0.01)"


def measure_large_tables() -> Rows:
    yield "method", "columns", "rows", "s", "MB above the table", "F1"
    for method, columns, rows, degree, max_seconds, max_megabytes in LARGE_JOBS:
        propter.discover(propter.simulate(6, 300).data, method)
        data, truth = propter.simulate(columns, rows, degree=degree, noise="mixed", seed=47)
        result, seconds, megabytes = measure_once(partial(propter.discover, data, method, progress=False))
        figures = mark_if_missed(seconds, seconds < max_seconds), mark_if_missed(megabytes, megabytes < max_megabytes)
        yield f"`{method}`", f"{columns:,}", f"{rows:,}", *figures, propter.evaluate(result, truth).f1


def measure_commands() -> Rows:
    yield "command", "s", "peak MB", "beside"
    with tempfile.TemporaryDirectory() as name:
        for jobs in (_measure_small_jobs, _measure_jobs_by_shape, _measure_large_jobs):
            yield from ([*row, None][:4] for row in jobs(Path(name)))


def _measure_small_jobs(directory: Path) -> Rows:
    run = partial(measure_command, directory, "propter")
    yield "`--help`", *run("--help", repeats=3)
    empty_cache = {"NUMBA_CACHE_DIR": str(directory / "cache")}
    yield "`discover --out`, Sachs, the first time", *run("discover", SACHS, "--out", "o", **empty_cache)
    yield "`discover --out`, Sachs", *run("discover", SACHS, "--out", "o", repeats=3)
    own_result = run("discover", SACHS, "--method", "pc", repeats=3)
    peer_result = measure_command(directory, "python", "-c", _PEER_SCRIPT, repeats=3)
    speedup = mark_if_missed(f"{peer_result[0] / own_result[0]:.2g}×", peer_result[0] >= 2 * own_result[0])
    yield "`discover --method pc`, Sachs", *own_result, f"{speedup} a script with pandas and andrey-core"
    for question in (["effect", "o", "PKA", "Akt"], ["explain", "o", "PKA", "Akt"], ["export", "o", "o.png"]):
        yield f"`{question[0]}`, Sachs", *run(*question, repeats=2)
    yield "`evaluate`, Sachs", *run("evaluate", "o", SACHS.with_name("sachs_truth.csv"), repeats=2)
    yield "`tune`, Sachs", *run("tune", SACHS, repeats=2)
    yield "`methods`", *run("methods", repeats=2)
    yield "`study studies/quick.toml`", *run("study", ROOT / "studies" / "quick.toml")


def _measure_jobs_by_shape(directory: Path) -> Rows:
    for shape in shapes.SHAPES:
        shapes.simulate_shape(shape)[0].round(6).to_csv(directory / "shape.csv", index=False)
        yield (
            f"`discover --out`, {shape}",
            *measure_command(directory, "propter", "discover", "shape.csv", "--out", "s"),
        )


def _measure_large_jobs(directory: Path) -> Rows:
    import pyarrow.csv

    run = partial(measure_command, directory, "propter")
    yield "`simulate`, 1,000 columns by 2,000 rows", *run("simulate", "--nodes", 1000, "--rows", 2000, "--out", ".")
    yield "`discover --method fges --out`, the same", *run("discover", "data.csv", "--method", "fges", "--out", "w")
    for rows in (100_000, 1_000_000):
        pyarrow.csv.write_csv(pyarrow.table(propter.simulate(50, rows, degree=3).data.round(6)), directory / "long.csv")
        own_result = run("discover", "long.csv", "--method", "boss", repeats=2)
        slowdown = (
            own_result[0]
            / measure_command(directory, "python", "-c", "import pandas; pandas.read_csv('long.csv')", repeats=2)[0]
        )
        comparison = f"{mark_if_missed(f'{slowdown:.2g}', slowdown <= 2)} times as long as `pandas.read_csv` alone"
        yield f"`discover --method boss`, {rows:,} rows by 50", *own_result, comparison


TABLES = {
    "methods": shapes.measure_python_api,
    "cli": shapes.measure_cli,
    "commands": measure_commands,
    "large": measure_large_tables,
}
