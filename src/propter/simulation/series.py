"""Series and panels, in which each column depends on its own past and on a few other columns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats
from propter.graph.graph import Graph
from propter.graph.nodes import Node
from propter.graph.separation import DirectedGraph
from propter.simulation.noise import Noise

_BURN_IN = 100
_CONTEMPORANEOUS_FRACTION = 0.3
_NONLINEARITIES: list[Callable[[Floats], Floats]] = [
    lambda x: 2 * np.tanh(x),
    lambda x: 2 * np.sin(x),
    lambda x: 3 * np.exp(-x * x / 2) - 2,
    lambda x: x + 5 * x * x * np.exp(-x * x / 20) / (3 + x * x),
]


class LaggedEdge(NamedTuple):
    cause: int
    effect: int
    lag: int
    weight: float


class SeriesSettings(NamedTuple):
    row_count: int
    max_lag: int
    autoregression: float
    period: int
    group_count: int


def simulate_series(
    adjacency: Bools,
    settings: SeriesSettings,
    is_nonlinear: bool,
    noises: Sequence[Noise],
    standardize: bool,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, Graph]:
    """Return the table, with its columns in no causal order, and its graph by lag."""
    node_count, order = len(adjacency), rng.permutation(len(adjacency))
    edges = _draw_lagged_edges(adjacency[np.ix_(order, order)], settings.max_lag, settings.autoregression, rng)
    step_count = settings.row_count + _BURN_IN + 4 * settings.max_lag
    shocks = np.stack(
        [noise(rng, step_count * settings.group_count).reshape(step_count, -1) for noise in noises], axis=1
    )
    if settings.group_count > 1:
        shocks += rng.normal(size=(node_count, settings.group_count))
    if settings.period:
        shocks += _draw_seasonal_components(step_count, node_count, settings.period, rng)[:, :, None]
    values = (
        _simulate_steps(edges, shocks, is_nonlinear, rng)[-settings.row_count :]
        .transpose(2, 0, 1)
        .reshape(-1, node_count)
    )
    names = [f"x{j + 1}" for j in range(node_count)]
    data = pd.DataFrame((values - values.mean(axis=0)) / values.std(axis=0) if standardize else values, columns=names)
    data.insert(0, "time", np.tile(np.arange(settings.row_count), settings.group_count))
    if settings.group_count > 1:
        data.insert(0, "group", np.repeat(np.arange(settings.group_count), settings.row_count))
    named_edges = [(Node(names[edge.cause], edge.lag).name, names[edge.effect]) for edge in edges]
    return data, Graph(named_edges, list(dict.fromkeys([*names, *(source for source, _ in named_edges)])))


def _draw_lagged_edges(
    adjacency: Bools, max_lag: int, autoregression: float, rng: np.random.Generator
) -> list[LaggedEdge]:
    """Give each edge of a DAG a lag. A lagged edge may be reversed, which creates feedback over time."""
    edges = [
        LaggedEdge(j, j, 1, autoregression * rng.uniform(0.9, 1.0)) for j in range(len(adjacency)) if autoregression
    ]
    for a, b in np.argwhere(adjacency).tolist():
        lag = 0 if rng.random() < _CONTEMPORANEOUS_FRACTION else int(rng.integers(1, max_lag + 1))
        endpoints = (b, a) if lag and rng.random() < 0.3 else (a, b)
        edges.append(LaggedEdge(*endpoints, lag, rng.choice([-1, 1]) * rng.uniform(0.25, 0.6)))
    return _stabilize(edges, len(adjacency), rng)


def _stabilize(edges: list[LaggedEdge], node_count: int, rng: np.random.Generator) -> list[LaggedEdge]:
    """Break feedback loops, one lagged edge at a time, until no shock can grow."""
    while True:
        gains = np.zeros((node_count, node_count))
        for edge in edges:
            gains[edge.cause, edge.effect] += (
                abs(edge.weight) * (1 if edge.lag else 2) if edge.cause != edge.effect else 0
            )
        max_autoregression = max((abs(edge.weight) for edge in edges if edge.cause == edge.effect), default=0)
        if np.abs(np.linalg.eigvals(gains)).max() + max_autoregression < 1:
            return edges
        paths = DirectedGraph(gains > 0)
        cycle_edge_indices = [
            k for k, (a, b, lag, _) in enumerate(edges) if lag and a != b and a in paths.find_descendants([b])
        ]
        if not cycle_edge_indices:
            return edges
        del edges[rng.choice(cycle_edge_indices)]


def _simulate_steps(edges: list[LaggedEdge], shocks: Floats, is_nonlinear: bool, rng: np.random.Generator) -> Floats:
    """`shocks` has a value for each step, column and series."""
    values, max_lag = shocks.copy(), max((edge.lag for edge in edges), default=0)
    depth = np.zeros(values.shape[1], np.int64)
    for _ in depth:
        for edge in (edge for edge in edges if not edge.lag):
            depth[edge.effect] = max(depth[edge.effect], depth[edge.cause] + 1)
    batches: dict[tuple[int, int], list[LaggedEdge]] = {}
    for edge in edges:
        function_index = int(rng.integers(len(_NONLINEARITIES))) if is_nonlinear and edge.cause != edge.effect else -1
        batches.setdefault((0 if edge.lag else int(depth[edge.effect]), function_index), []).append(edge)
    updates: list[Any] = [
        (function_index, *map(np.array, zip(*batch, strict=True)))
        for (_, function_index), batch in sorted(batches.items())
    ]
    for t in range(max_lag, len(values)):
        for function_index, causes, effects, lags, weights in updates:
            inputs = values[t - lags, causes]
            np.add.at(
                values[t],
                effects,
                weights[:, None] * (inputs if function_index < 0 else _NONLINEARITIES[function_index](inputs)),
            )
    return values


def _draw_seasonal_components(row_count: int, node_count: int, period: int, rng: np.random.Generator) -> Floats:
    """Draw a noisy sinusoidal season and a linear trend for each column."""
    phases = 2 * np.pi * np.arange(period)[:, None] / period + rng.uniform(0, 2 * np.pi, node_count)
    profiles = np.sin(phases) + 0.5 * rng.normal(size=(period, node_count))
    return profiles[np.arange(row_count) % period] + np.linspace(-1, 1, row_count)[:, None] * rng.normal(
        size=node_count
    )
