"""The errors that preprocessing leaves under harmless perturbations, and under dependent rows."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

import propter
from benchmarks.page import Rows, mark_if_missed

Perturbation = Callable[[pd.DataFrame, Generator], pd.DataFrame]


def make_sorter(function: Callable[..., pd.Series]) -> Perturbation:
    def perturb(data: pd.DataFrame, rng: Generator) -> pd.DataFrame:
        key = function(*(data[name] for name in rng.choice(data.columns, 3, replace=False)))
        return data.iloc[np.argsort(key.to_numpy(), kind="stable")]

    return perturb


def duplicate_rows(data: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    return data.loc[data.index.repeat(rng.integers(1, 4, len(data)))]


def insert_missing_codes(data: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    names = rng.choice(data.columns, 3, replace=False)
    codes = dict(zip(names, (-999, 99, 9999), strict=True))
    return data.assign(**{name: data[name].mask(rng.random(len(data)) < 0.05, code) for name, code in codes.items()})


HARMLESS_PERTURBATIONS: dict[str, Perturbation] = {
    "sorted by a column": make_sorter(lambda a, b, c: a),
    "sorted by a sum": make_sorter(lambda a, b, c: a + b - c),
    "sorted by a product": make_sorter(lambda a, b, c: a * b + c),
    "sorted by a curve": make_sorter(lambda a, b, c: np.exp(a) + b),
    "sorted by a maximum": make_sorter(lambda a, b, c: np.maximum(a, b)),
    "sorted by a band, then a column": make_sorter(lambda a, b, c: 100 * a.round() + b),
    "rows repeated": duplicate_rows,
    "codes in 5% of three columns": insert_missing_codes,
}


def _compute_relative_shd(data: pd.DataFrame, truth: propter.Graph, method: str) -> float:
    return propter.evaluate(propter.discover(data, method, n_jobs=1, progress=False), truth).shd / len(truth.edges)


def _simulate_table(seed: int) -> tuple[pd.DataFrame, propter.Graph]:
    return tuple(propter.simulate(10, 1000, degree=2.5, noise=("gaussian", "mixed")[seed % 2], seed=seed))


@cache
def _compute_clean_shd(seed: int, method: str) -> float:
    return _compute_relative_shd(*_simulate_table(seed), method)


def compute_added_shd(perturb: Perturbation, seed: int, method: str = "auto") -> float:
    """Return the SHD per true edge in excess of that on the clean table."""
    data, truth = _simulate_table(seed)
    return _compute_relative_shd(perturb(data, np.random.default_rng(seed)), truth, method) - _compute_clean_shd(
        seed, method
    )


def compute_added_shd_from_outliers(seed: int, method: str = "auto", spikes: bool = False) -> float:
    """A rare event shifts a column by 40, or causes spikes in it. In the clean table the shift is 1.5."""
    (data, truth), rng = _simulate_table(seed), np.random.default_rng(seed)
    causes = {edge.source for edge in truth.edges}
    target = rng.choice([name for name in data if name not in causes])
    event = rng.random(len(data)) < (0.1 if spikes else 0.02)
    large_effect = (rng.random(len(data)) < 0.25) * rng.uniform(50, 150, len(data)) if spikes else 40
    truth = propter.Graph([*truth.edges, ("event", target)], [*truth.nodes, "event"])
    with_outliers, clean = (
        data.assign(event=event, **{target: data[target] + event * size}) for size in (large_effect, 1.5)
    )
    return _compute_relative_shd(with_outliers, truth, method) - _compute_relative_shd(clean, truth, method)


def _make_batch_sampler(count: int, between_scale: float) -> Callable[[Generator], np.ndarray]:
    return lambda rng: between_scale * rng.normal(size=(count, 6)).repeat(400 // count, 0) + rng.normal(size=(400, 6))


INDEPENDENT_COLUMN_SAMPLERS: dict[str, Callable[[Generator], np.ndarray]] = {
    "slow drift": lambda rng: lfilter([1], [1, -0.95], rng.normal(size=(500, 6)), axis=0)[100:],
    "random walks": lambda rng: rng.normal(size=(400, 6)).cumsum(axis=0),
    "random walks under noise": lambda rng: rng.normal(size=(400, 6)).cumsum(0) + rng.normal(0, 5, (400, 6)),
    "running totals": lambda rng: rng.exponential(size=(400, 6)).cumsum(axis=0),
    "trends": lambda rng: np.linspace(0, 3, 400)[:, None] * rng.normal(size=6) + rng.normal(size=(400, 6)),
    "sticky switches": lambda rng: (rng.random((400, 6)) < 0.04).cumsum(axis=0) % 2,
    "2 batches": _make_batch_sampler(2, 1),
    "8 batches": _make_batch_sampler(8, 1),
    "8 batches, far apart": _make_batch_sampler(8, 5),
    "40 batches": _make_batch_sampler(40, 1),
    "8 batches of ratings": lambda rng: _make_batch_sampler(8, 1)(rng).round().clip(-2, 2),
    "8 batches beside a clock": lambda rng: np.c_[_make_batch_sampler(8, 1)(rng)[:, 1:], np.sort(rng.random(400))],
    "8 batches, sorted by a flag": lambda rng: np.c_[_make_batch_sampler(8, 1)(rng)[:, 1:], np.arange(400) < 200],
}


def count_false_edges(sample_values: Callable[[Generator], np.ndarray], seed: int, method: str = "auto") -> int:
    return len(
        propter.discover(sample_values(np.random.default_rng(seed)), method, n_jobs=1, progress=False).graph.edges
    )


def measure_perturbations(seeds: int = 20) -> Rows:
    yield "table", "added errors an edge"
    trials = {
        name: lambda seed, perturb=perturb: compute_added_shd(perturb, seed)
        for name, perturb in HARMLESS_PERTURBATIONS.items()
    }
    trials |= {
        "a rare event's large effect": compute_added_shd_from_outliers,
        "spikes": lambda seed: compute_added_shd_from_outliers(seed, spikes=True),
    }
    for name, trial in trials.items():
        added = np.mean([trial(seed) for seed in range(seeds)])
        yield name, mark_if_missed(round(added, 3), added <= 0.03)


def measure_false_edges(seeds: int = 20) -> Rows:
    methods = ("auto", "boss", "pc")
    yield "six unrelated columns", *(f"false edges of 15, `{method}`" for method in methods)
    for name, sample_values in INDEPENDENT_COLUMN_SAMPLERS.items():
        counts = (
            np.mean([count_false_edges(sample_values, seed, method) for seed in range(seeds)]) for method in methods
        )
        yield name, *(mark_if_missed(count, count <= 1) for count in counts)


TABLES = {"untidy": measure_perturbations, "unrelated": measure_false_edges}
