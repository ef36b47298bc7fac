"""The graphs, signals and filters from which the systems are built. Arrays are variables by steps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from propter.core.arrays import Bools, Floats
from propter.simulation import graphs
from propter.simulation.noise import NOISES

BURN_IN = 60


class System(NamedTuple):
    """A trajectory and its summary graph.

    Attributes:
        run_count: the number of independent runs of equal length, which follow one another in `values`.
        corruption_rate: a factor on the probability of each fault of measurement.
    """

    values: Floats
    adjacency: Bools
    run_count: int = 1
    corruption_rate: float = 1.0


type SystemSimulator = Callable[[int, int, Generator], System]  # Takes the node and step counts, which it may adjust.


def draw_log_uniform(rng: Generator, low: float, high: float, size: Any = None) -> Any:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def draw_option[T](options: Sequence[T], rng: Generator) -> T:
    return options[int(rng.integers(len(options)))]


def draw_dag(node_count: int, rng: Generator, min_degree: float = 1.2, max_degree: float = 4.0) -> Bools:
    """Draw a DAG in topological order: uniformly, with hubs as causes, with hubs as effects, or along a chain."""
    degree = min(draw_log_uniform(rng, min_degree, max_degree), 0.7 * node_count)
    match rng.integers(5):
        case 0:
            return graphs.draw_scale_free(node_count, degree, rng)
        case 1:
            return graphs.draw_scale_free(node_count, degree, rng)[::-1, ::-1].T.copy()
        case 2:
            chain = np.diag(rng.random(node_count - 1) < min(degree / 2, 0.85), 1)
            return chain | graphs.draw_erdos_renyi(node_count, max(degree - 1.6, 0.2), rng)
    return graphs.draw_erdos_renyi(node_count, degree, rng)


def add_feedback(dag: Bools, rng: Generator, probability: float) -> Bools:
    """With `probability`, reverse some edges of `dag`, and make some others reciprocal."""
    if rng.random() > probability:
        return dag
    is_reversed = dag & (rng.random(dag.shape) < 0.3)
    return (dag & ~is_reversed) | is_reversed.T | (dag & (rng.random(dag.shape) < rng.uniform(0, 0.35))).T


def draw_signs(shape: Any, rng: Generator, negative_fraction: float) -> Floats:
    return np.where(rng.random(shape) < negative_fraction, -1.0, 1.0)


def draw_shocks(node_count: int, step_count: int, rng: Generator) -> Floats:
    """Draw noise of unit variance: Gaussian in half of the systems, and otherwise of one or several other families."""
    noises = list(NOISES.values())
    indices = rng.integers(len(noises), size=rng.choice([1, node_count])) * (rng.random() < 0.5)
    return np.array([noises[index](rng, step_count) for index in np.resize(indices, node_count)])


def apply_low_pass(values: Floats, time_constant: float, order: int = 1) -> Floats:
    """Pass `values` through `order` first-order lags of unit gain."""
    retention = np.exp(-1 / max(time_constant, 1e-3))
    for _ in range(order):
        values = lfilter([1 - retention], [1, -retention], values - values[..., :1]) + values[..., :1]
    return values


def apply_delay(values: Floats, delay: float) -> Floats:
    """Delay one series by a possibly fractional number of steps."""
    steps = np.arange(len(values))
    return np.interp(steps - delay, steps, values)


def standardise(values: Floats) -> Floats:
    return (values - values.mean(axis=-1, keepdims=True)) / (values.std(axis=-1, keepdims=True) + 1e-9)


def draw_smooth_noise(shape: Any, time_constant: float, rng: Generator) -> Floats:
    """Draw a standardised AR(1) process along the last axis."""
    shocks = rng.standard_normal(shape)
    shocks[..., 0] /= np.sqrt(1 + 2 * time_constant)
    return standardise(apply_low_pass(shocks, time_constant))


def draw_telegraph(step_count: int, on_duration: float, off_duration: float, rng: Generator) -> Floats:
    """Draw a signal that switches between 0 and 1, with exponential durations of these means."""
    cycle_count = int(2 * step_count / (on_duration + off_duration)) + 5
    switch_times = rng.exponential([off_duration, on_duration], (cycle_count, 2)).cumsum()
    return np.searchsorted(switch_times, np.arange(step_count)) % 2.0


def draw_season(step_count: int, period: float, rng: Generator) -> Floats:
    phase = 2 * np.pi * np.arange(step_count) / period
    return np.sin(phase + rng.normal(0, 0.4)) + rng.uniform(0, 0.5) * np.sin(2 * phase + rng.uniform(0, 7))


def integrate_linear(transition: Floats, inputs: Floats) -> Floats:
    """Return the states of x[t] = `transition` @ x[t-1] + `inputs`[t], by diagonalisation."""
    perturbation = 1e-4 * np.random.default_rng(0).standard_normal(transition.shape)  # Makes the eigenvalues distinct.
    eigenvalues, eigenvectors = np.linalg.eig(transition + perturbation)
    eigenvalues /= np.maximum(np.abs(eigenvalues) / 0.9995, 1)
    modes = np.linalg.inv(eigenvectors) @ inputs
    return (eigenvectors @ [lfilter([1], [1, -root], mode) for root, mode in zip(eigenvalues, modes, strict=True)]).real


def limit_loop_gain(weights: Floats, max_gain: float) -> Floats:
    """Scale `weights` so that the spectral radius of their magnitudes is at most `max_gain`."""
    return weights / max(np.abs(np.linalg.eigvals(np.abs(weights))).max() / max_gain, 1)
