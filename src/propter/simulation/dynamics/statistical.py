"""The models of time series analysis: structural autoregressions, factor models, and unrelated series."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from propter.core.arrays import Floats
from propter.simulation.dynamics.components import (
    BURN_IN,
    System,
    add_feedback,
    draw_dag,
    draw_log_uniform,
    draw_option,
    draw_shocks,
    draw_signs,
    draw_smooth_noise,
    limit_loop_gain,
)

_NONLINEARITIES: tuple[Callable[[Floats], Floats], ...] = (
    lambda x: 2 * np.tanh(x),
    lambda x: 2 * np.sin(x),
    lambda x: 3 * np.exp(-x * x / 2) - 2,
    lambda x: np.minimum(np.abs(x), 4),
    lambda x: 1.5 * np.clip(x, 0, 4),
    lambda x: x,
)


def simulate_autoregression(node_count: int, step_count: int, rng: Generator) -> System:
    """A structural vector autoregression, linear or not, of one series or a panel. Most are recorded without faults."""
    run_count = round(draw_log_uniform(rng, 3, step_count / 6)) if rng.random() < 0.15 else 1
    length, dag = step_count // run_count, draw_dag(node_count, rng, 0.8, 3.5)
    is_contemporaneous = dag & (rng.random(dag.shape) < draw_option([0, 0.3, 0.3, 0.3, 0.6, 0.9], rng))
    adjacency = add_feedback(dag & ~is_contemporaneous, rng, 0.7) | is_contemporaneous
    max_lag = min(draw_option([1, 1, 2, 3, 3, 5, 12, 24], rng), max(length // 10, 1))
    lags = rng.integers(1, max_lag + 1, dag.shape) * ~is_contemporaneous
    memory = draw_option([0, 0.3, 0.5, 0.5, 0.7, 0.95, 0.99], rng) * rng.uniform(
        draw_option([0, 0.9], rng), 1, node_count
    )
    weights = rng.uniform(*draw_option([(0.25, 0.6), (0.1, 0.5), (0.3, 1.0)], rng), dag.shape) * adjacency
    weights *= draw_signs(dag.shape, rng, draw_option([0.1, 0.5, 0.5], rng))
    weights = limit_loop_gain(weights / (1 - memory), 0.95) * (1 - memory)
    shocks = draw_shocks(node_count, (length + BURN_IN) * run_count, rng).reshape(node_count, -1, run_count)
    shocks += rng.normal(size=(node_count, 1, run_count)) * (run_count > 1) * (1 - memory[:, None, None])
    shocks *= rng.lognormal(0, draw_option([0, 0.5], rng), (node_count, 1, 1))
    values = _iterate_equations(weights, lags, memory, shocks, rng.random() < 0.3, rng)[:, BURN_IN:]
    return System(values.transpose(0, 2, 1).reshape(node_count, -1), adjacency, run_count, draw_option([0, 0, 1], rng))


def _iterate_equations(
    weights: Floats, lags: Floats, memory: Floats, shocks: Floats, is_nonlinear: bool, rng: Generator
) -> Floats:
    """Solve the equations over all steps at once, by Gauss-Seidel iteration. One iteration is exact for a DAG."""
    values, functions = np.zeros_like(shocks), rng.integers(len(_NONLINEARITIES), size=weights.shape)
    for _ in range(8 if np.tril(weights).any() else 1):
        for node, column in enumerate(weights.T):
            drive = shocks[node].copy()
            for parent in np.flatnonzero(column):
                lag, function = lags[parent, node], _NONLINEARITIES[functions[parent, node] if is_nonlinear else -1]
                drive[lag:] += column[parent] * function(values[parent, : len(drive) - lag])
            values[node] = lfilter([1], [1, -memory[node]], drive, axis=0)
    return values


def simulate_market(node_count: int, step_count: int, rng: Generator) -> System:
    """Returns that load on common factors with clustered volatility, and that spill over to others at a lag."""
    node_count, step_count = max(node_count, int(rng.integers(5, 25))), max(step_count, int(rng.integers(300, 3000)))
    adjacency = add_feedback(draw_dag(node_count, rng, 0.5, 4), rng, 0.7) & (rng.random() < 0.9)
    factor_count = rng.integers(1, 5)
    volatility = np.exp(rng.uniform(0.1, 0.6) * draw_smooth_noise(step_count, 40, rng))
    factors = volatility * rng.standard_t(5, (factor_count, step_count))
    factors = lfilter([1], [1, -rng.uniform(0, 0.3)], factors)
    loadings = rng.normal(0, 0.45, (node_count, factor_count))
    loadings[:, 0] = rng.normal(1, 0.2, node_count)
    common = draw_log_uniform(rng, 0.5, 3) * loadings @ factors
    if rng.random() < 0.25:  # Some series respond to the factors late.
        common = np.array([np.roll(row, rng.integers(3)) for row in common])
    shocks = (
        draw_shocks(node_count, step_count, rng) * volatility ** rng.random() * rng.lognormal(0, 0.3, (node_count, 1))
    )
    weights = limit_loop_gain(adjacency * rng.uniform(0.3, 1, adjacency.shape) * draw_log_uniform(rng, 0.25, 1), 0.8)
    lags, transmits_factors = rng.integers(1, draw_option([2, 4], rng), adjacency.shape), rng.random() < 0.5
    drive = (shocks + common * transmits_factors)[:, :, None]
    values = _iterate_equations(weights, lags, np.zeros(node_count), drive, False, rng)[:, :, 0]
    return System(values + common * (not transmits_factors), adjacency, corruption_rate=0.3)


def simulate_unrelated(node_count: int, step_count: int, rng: Generator) -> System:
    """Series of any persistence with no edges, which may share a latent driver."""
    time_constants = draw_log_uniform(rng, 0.3, 300) * rng.lognormal(0, 1, node_count)
    values = np.array([draw_smooth_noise(step_count, constant, rng) for constant in time_constants])
    if node_count > 4 and rng.random() < 0.4:
        values += rng.uniform(0.3, 1.5, (node_count, 1)) * draw_smooth_noise(step_count, time_constants[0], rng)
    return System(values, np.zeros((node_count, node_count), np.bool_), corruption_rate=1.5)
