"""Every method on tables of every shape, through Python and the command line. Nothing was tuned to these."""

import logging
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import propter
from benchmarks import peers
from benchmarks.measure import BenchmarkTimeout, measure_best_of_repeats, measure_command
from benchmarks.page import Rows, mark_if_missed
from propter.api.warmup import warm_up
from propter.methods import METHODS, load_method_class
from propter.methods.order.boss import compute_default_restarts

TIME_LIMIT = 20
SHAPES = {
    "small": {"nodes": 8, "rows": 300},
    "usual": {},
    "long": {"rows": 30_000},
    "wide": {"nodes": 240},
    "short": {"nodes": 240, "rows": 100},
    "dense": {"degree": 9},
    "hubs": {"nodes": 60, "graph": "scale-free"},
    "discrete": {"mechanism": "discrete", "noise": "gaussian", "standardize": False},
    "mixed": {},
    "gaps": {},
}
METHOD_NAMES = [name for name in METHODS if name != "auto" and not load_method_class(name).needs_lags]
_DEFAULT_SIMULATION = {"nodes": 24, "rows": 3000, "degree": 3, "noise": "mixed", "seed": 47}
# A peer's timeout is this multiple of propter's time, and at least a second.
_TIMEOUT_FACTOR, _MIN_TIMEOUT_SECONDS = 2.2, 1.0


@cache
def simulate_shape(shape: str) -> tuple[pd.DataFrame, propter.Graph]:
    data, truth = propter.simulate(**_DEFAULT_SIMULATION | SHAPES[shape])
    if shape == "discrete":
        data = data.astype(int).map("abcd".__getitem__).astype("category")
    if shape == "mixed":
        discretize = partial(pd.cut, bins=[-np.inf, -0.5, 0.5, np.inf], labels=[*"bca"], ordered=False)
        data = data.assign(**{name: discretize(data[name]) for name in data.columns[:8]})
    if shape == "gaps":
        data = data.mask(np.random.default_rng(0).random(data.shape) < 0.05)
    return data, truth


def select_peer(method: str, shape: str) -> peers.AnyPeer | None:
    """Return the fastest known implementation of the same algorithm on such a table."""
    if shape == "gaps":
        return (
            peers.make_causal_learn_peer("pc", alpha=0.01, mvpc=True, indep_test="mv_fisherz")
            if method == "pc"
            else None
        )
    if shape in ("discrete", "mixed"):
        test, score = ("chisq", "BIC_categorical") if shape == "discrete" else ("degen_gauss", "degen_gauss")
        columns = {"categorical": list(range(8))} if shape == "mixed" else {}
        tested = {name: peers.make_andrey_peer(name, alpha=0.01, indep_test=test, **columns) for name in ("pc", "fci")}
        scored = partial(peers.make_andrey_peer, score_func=f"local_score_{score}", **columns)
        return (tested | {"boss": scored("boss"), "fges": scored("ges")}).get(method)
    return (
        peers.FASTEST | {"boss": peers.Flopsearch(compute_default_restarts(simulate_shape(shape)[0].shape[1]))}
    ).get(method)


def measure_python_api() -> Rows:
    yield "method", *SHAPES
    # A process for each method: in a shared one, the later methods run several times as slowly as they do alone.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        yield from pool.map(_measure_row, METHOD_NAMES)


def _measure_row(method: str) -> list[str]:
    logging.getLogger("propter").setLevel(logging.ERROR)
    list(warm_up([method]))
    return [f"`{method}`", *(_measure_cell(method, shape) for shape in SHAPES)]


def _measure_cell(method: str, shape: str) -> str:
    data, truth = simulate_shape(shape)
    discover = partial(propter.discover, method=method, time_limit=TIME_LIMIT, progress=False)
    try:
        result, seconds, megabytes = measure_best_of_repeats(partial(discover, data))
    except propter.InputError:
        return "refused"
    if any(diagnostic.code == "time_limit_reached" for diagnostic in result.diagnostics):
        return mark_if_missed(f"over {TIME_LIMIT} s", False)
    cell, peer = f"{seconds:.2g} s, {max(megabytes, 0):.0f} MB", select_peer(method, shape)
    if peer is None or not peer.is_installed:
        return cell
    return f"{cell}, {_format_speedup(peer, data, truth, seconds, propter.evaluate(result, truth).shd)}"


def _format_speedup(peer: peers.AnyPeer, data: pd.DataFrame, truth: propter.Graph, seconds: float, shd: float) -> str:
    timeout = max(_TIMEOUT_FACTOR * seconds, _MIN_TIMEOUT_SECONDS)
    try:
        graph, peer_seconds, _ = peer.measure_run(data, timeout)
    except BenchmarkTimeout:
        return f"over {_format_ratio(timeout / seconds)}"
    except peers.FAILURES:
        return "the peer fails"
    is_worse = shd > 1.1 * propter.evaluate(graph, truth).shd + 1
    return mark_if_missed(
        _format_ratio(peer_seconds / seconds) + "†" * is_worse, peer_seconds >= 2 * seconds and not is_worse
    )


def _format_ratio(ratio: float) -> str:
    return f"{ratio:.{1 if ratio < 10 else 0}f}×"


def measure_cli() -> Rows:
    shapes = ["small", "long"]
    yield "method", *shapes
    with tempfile.TemporaryDirectory() as directory:
        for shape in shapes:
            simulate_shape(shape)[0].round(6).to_csv(Path(directory, f"{shape}.csv"), index=False)
        for method in METHOD_NAMES:
            yield f"`{method}`", *(_measure_command_cell(Path(directory), method, shape) for shape in shapes)


def _measure_command_cell(directory: Path, method: str, shape: str) -> str:
    if simulate_shape(shape)[0].shape[1] > load_method_class(method).max_columns:
        return "refused"
    arguments = "discover", f"{shape}.csv", "--method", method, "--time-limit", TIME_LIMIT
    seconds, megabytes = measure_command(directory, "propter", *arguments)
    return (
        f"{seconds:.2g} s, {megabytes:.0f} MB"
        if seconds < TIME_LIMIT
        else mark_if_missed(f"over {TIME_LIMIT} s", False)
    )
