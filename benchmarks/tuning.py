"""The criteria of `tune`, the methods' defaults, and the speed of a study."""

import tempfile
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import propter
from benchmarks import peers
from benchmarks.measure import measure_command, measure_once
from benchmarks.page import ROOT, Rows, mark_if_missed
from propter.methods import expand_grid, load_method_class
from propter.methods.options import STUDY_GRID
from propter.research.criteria import CRITERIA
from propter.research.study.spec import load_spec

TUNED_METHODS = ("boss", "fges", "pc")
_TOLERANCE = 0.02
_STUDY_PENALTIES = (0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 1, 1.5)
_IDLE_SPEC = """seeds = {seeds}
simulations = [{{ nodes = 3, rows = 20 }}]
methods = [{{ name = "benchmarks.tuning:Idle", grid.number = {numbers} }}]
"""


@dataclass(frozen=True)
class Idle(propter.Method):
    name = "idle"

    number: int = 0

    def fit(self, table, constraints, run):
        return propter.Fit(np.zeros((table.column_count, table.column_count), np.int8))


def compare_criteria(seeds: int = 2) -> Rows:
    yield "settings", "mean SHD", "share of the gap closed", "`boss` on linear tables, mean SHD"
    errors = pd.DataFrame(
        {
            (mechanism, method, rows, degree, seed): _compute_shds(
                method, *propter.simulate(20, rows, degree=degree, mechanism=mechanism, noise="gumbel", seed=seed)
            )
            for mechanism, method, rows, degree, seed in product(
                ["linear", "mlp"], TUNED_METHODS, [300, 1000], [2, 6], range(seeds)
            )
        }
    )
    overall, linear = errors.mean(axis=1), errors["linear"]["boss"].mean(axis=1)
    average, oracle = overall["the grid's average"], overall["the oracle's"]
    for name, shd in overall.items():
        gap_closed, on_linear = (average - shd) / (average - oracle), linear[name]
        if name == "`enes`":  # The default criterion has stricter targets.
            gap_closed = mark_if_missed(gap_closed, gap_closed >= 0.8)
            on_linear = mark_if_missed(on_linear, on_linear <= linear["the oracle's"] + 2)
        elif name.strip("`") in CRITERIA:
            gap_closed = mark_if_missed(gap_closed, gap_closed > 0)
        yield name, shd, None if name == "empty graph" else gap_closed, on_linear


def _compute_shds(method: str, data: pd.DataFrame, truth: propter.Graph) -> dict[str, float]:
    def compute_shd(result: propter.Result) -> float:
        return propter.evaluate(result, truth).shd

    discover, tune = (partial(job, data, method, n_jobs=1, progress=False) for job in (propter.discover, propter.tune))
    grid = [compute_shd(discover(**settings)) for settings in expand_grid(load_method_class(method).grid)]
    return {
        "the grid's average": np.mean(grid),
        "the oracle's": min(grid),
        "the default": compute_shd(discover()),
        **{f"`{name}`": compute_shd(tune(criterion=name).result) for name in CRITERIA},
        "empty graph": len(truth.edges),
    }


def compare_defaults() -> Rows:
    """Yield errors for each true edge, with each table counting the same. The study resumes in out/."""
    yield "method", "tables", "default", "best single setting", "which is", "oracle", "worst"
    runs = propter.study(ROOT / "studies" / "defaults.toml", "out/defaults").runs
    runs = runs.assign(errors=runs.shd.fillna(runs.empty_shd) / runs.empty_shd)
    for method, method_runs in runs.groupby("method", sort=False):
        default, grid = method_runs[method_runs.is_default], method_runs[method_runs.in_grid]
        by_setting, by_table = grid.groupby("options").errors.mean(), grid.groupby(["table", "seed"]).errors
        changed = [part for part in by_setting.idxmin().split() if part not in default.options.iloc[0].split()]
        default_cell = mark_if_missed(default.errors.mean(), default.errors.mean() <= by_setting.min() + _TOLERANCE)
        best = by_setting.min(), " ".join(changed) or "the default"
        yield f"`{method}`", len(default), default_cell, *best, by_table.min().mean(), by_table.max().mean()


def measure_study_speed() -> Rows:
    yield "study", "runs", "s", "ms a run", "MB", "causal-learn's loop, s", "ratio"
    simulation = {"nodes": 20, "rows": 1000, "degree": 3}
    peers_by_setting = {alpha: peers.make_causal_learn_peer("pc", alpha=alpha) for alpha in STUDY_GRID}
    yield _compare_with_loop(simulation, "pc", "alpha", peers_by_setting)
    peers_by_setting = {
        penalty: peers.make_causal_learn_peer("ges", lambda_value=penalty / 2) for penalty in _STUDY_PENALTIES
    }
    yield _compare_with_loop(simulation | {"nodes": 10}, "fges", "penalty", peers_by_setting)
    yield from map(_measure_overhead, (2_000, 20_000))


def _measure_overhead(count: int) -> list:
    """Use the command line, so that the peak memory is the study's own."""
    with tempfile.TemporaryDirectory() as directory:
        (spec := Path(directory, "idle.toml")).write_text(_IDLE_SPEC.format(seeds=count // 100, numbers=[*range(100)]))
        seconds, megabytes = measure_command(ROOT, "propter", "study", spec, "--out", directory)
    overhead = mark_if_missed(1000 * seconds / count, seconds < 0.005 * count)
    return ["a method that does nothing", f"{count:,}", seconds, overhead, f"{megabytes:.0f} in all", None, None]


def _compare_with_loop(simulation: dict, method: str, option: str, peers_by_setting: dict[float, peers.Peer]) -> list:
    """The loop gets the study's tables already simulated, and scores nothing."""
    entry = {"name": method, "grid": {option: [*peers_by_setting]}, "default": {option: max(peers_by_setting)}}
    spec = {"seeds": 3, "simulations": simulation, "methods": [entry]}
    propter.study(spec | {"seeds": 20})  # Starts the workers, as the loop's imports are not timed either.
    study, seconds, megabytes = measure_once(partial(propter.study, spec, progress=False))
    tables = [dataset.load()[0] for dataset in load_spec(spec).tables]
    peers_by_setting[max(peers_by_setting)].load()
    loop_seconds, count = (
        measure_once(lambda: [peer(data) for data in tables for peer in peers_by_setting.values()]).seconds,
        len(study.runs),
    )
    title = f"the paper's `{method}` grid, {simulation['nodes']} columns"
    speedup = mark_if_missed(loop_seconds / seconds, loop_seconds >= 20 * seconds)
    return [title, count, seconds, 1000 * seconds / count, round(megabytes), loop_seconds, speedup]


TABLES = {"criteria": compare_criteria, "defaults": compare_defaults, "speed": measure_study_speed}
