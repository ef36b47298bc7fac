"""LiNG-DG, whose weight threshold was chosen here, and the default's check for feedback, on simulated models."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import fftconvolve

import propter
from benchmarks.measure import measure_once
from benchmarks.page import Rows


def simulate_clean(seed: int):
    return tuple(propter.simulate(20, 5000, degree=3, graph="cyclic", noise="mixed", seed=seed))


def simulate_weak_edges(seed: int):
    """Draw weights from 0.1 up, which a high threshold prunes."""
    rng, truth = (
        np.random.default_rng([4, seed]),
        propter.simulate(10, 10, degree=3, graph="cyclic", seed=seed).truth,
    )
    weights = truth.adjacency() * rng.uniform(0.1, 0.7, (10, 10)) * rng.choice([-1, 1], (10, 10))
    values = rng.exponential(size=(5000, 10)) @ np.linalg.inv(np.eye(10) - weights)
    return pd.DataFrame(values / values.std(axis=0), columns=truth.nodes), truth


def draw_bursts(rng: np.random.Generator, row_count: int, node_count: int) -> np.ndarray:
    """Draw brief events, whose skewness survives low-pass filtering."""
    return (rng.random((row_count, node_count)) < rng.uniform(0.03, 0.6)) * rng.gamma(4, size=(row_count, node_count))


def draw_on_off_states(rng: np.random.Generator, row_count: int, node_count: int) -> np.ndarray:
    """Draw a telegraph process plus Gaussian noise. Little skewness survives filtering."""
    on, off = rng.uniform(1, 3), rng.uniform(4, 10)
    all_switch_times = np.cumsum(rng.exponential(np.tile([off, on], row_count), (node_count, 2 * row_count)), axis=1)
    states = np.transpose(
        [np.searchsorted(switch_times, np.arange(row_count)) % 2 for switch_times in all_switch_times]
    )
    return states + rng.uniform(0.2, 0.7) * rng.standard_normal(states.shape)


def simulate_sensor_recordings(draw_activity, seed: int):
    """Filter the activity through slightly different noisy sensors, in ten recordings."""
    rng = np.random.default_rng([3, seed])
    simulation = propter.simulate(int(rng.integers(5, 11)), 10, degree=3.3, graph="cyclic", seed=seed, shuffle=False)
    adjacency = simulation.truth.adjacency()
    weights = adjacency * rng.uniform(0.3, 0.7, adjacency.shape) * rng.choice([1, 1, 1, -1], adjacency.shape)
    equilibria = draw_activity(rng, 5000, len(adjacency)) @ np.linalg.inv(np.eye(len(adjacency)) - weights)
    lags = np.arange(20)[:, None] / (rng.uniform(0.5, 1.2) * rng.uniform(0.85, 1.15, len(adjacency)))
    values = fftconvolve(equilibria, lags**2 * np.exp(-lags), "valid", axes=0)
    values += rng.uniform(0.1, 0.5) * values.std(axis=0) * rng.standard_normal(values.shape)
    values -= values.mean(axis=0)
    values *= rng.uniform(0.8, 1.2, 10)[np.arange(len(values)) * 10 // len(values), None]
    data = pd.DataFrame(values / values.std(axis=0), columns=simulation.data.columns)
    return data[rng.permutation(data.columns)], simulation.truth


SIMULATORS = {
    "clean, 20 nodes, 5,000 rows": simulate_clean,
    "clean, with weak edges": simulate_weak_edges,
    "bursts through slow, noisy sensors": partial(simulate_sensor_recordings, draw_bursts),
    "faint spells through the same": partial(simulate_sensor_recordings, draw_on_off_states),
}


def compare_thresholds(seeds: int = 6) -> Rows:
    thresholds = {"F1 by default": None, "`threshold=0`, the paper's test": 0, "0.1": 0.1, "0.2": 0.2, "0.3": 0.3}
    yield "tables", *thresholds
    for name, simulator in SIMULATORS.items():
        tables = [simulator(100 + seed) for seed in range(seeds)]
        yield (
            name,
            *(np.mean([_compute_f1(*table, threshold) for table in tables]) for threshold in thresholds.values()),
        )


def _compute_f1(data: pd.DataFrame, truth: propter.Graph, threshold: float | None) -> float:
    return propter.evaluate(propter.discover(data, "ling-dg", threshold=threshold), truth).f1


_ACYCLIC_SETTINGS = {
    "linear": {},
    "a latent confounder": {"hidden": 1},
    "measurement noise 0.3": {"measurement_noise": 0.3},
    "measurement noise 0.6": {"measurement_noise": 0.6},
    "warped columns": {"warped": True},
    "additive curves": {"mechanism": "additive"},
    "heteroscedastic noise": {"mechanism": "heteroscedastic"},
}


def count_reported_loops(seeds: int = 15) -> Rows:
    """Count the tables, of 4 to 8 columns with mixed noise, on which the default method reports a feedback loop."""
    yield "tables", "count", "loop reported", "dependent residuals reported"
    settings = {"cyclic": {"graph": "cyclic"}} | {f"acyclic, {name}": s for name, s in _ACYCLIC_SETTINGS.items()}
    for name, setting in settings.items():
        tables = (
            propter.simulate(4 + seed % 5, (500, 2000, 4000)[seed % 3], noise="mixed", seed=200 + seed, **setting).data
            for seed in range(seeds)
        )
        codes = [note.code for data in tables for note in propter.discover(data, progress=False).diagnostics]
        yield name, seeds, codes.count("enes_feedback_loop"), codes.count("enes_dependent_residuals")


def measure_large_model() -> Rows:
    yield "table", "models", "F1", "s", "MB"
    data, truth = propter.simulate(100, 20_000, degree=2, graph="cyclic", noise="mixed", seed=100)
    result, *cost = measure_once(lambda: propter.discover(data, "ling-dg"))
    yield "100 nodes, 20 loops, 20,000 rows", f"{len(result.models):,}", propter.evaluate(result, truth).f1, *cost


TABLES = {"floors": compare_thresholds, "check": count_reported_loops, "large": measure_large_model}
