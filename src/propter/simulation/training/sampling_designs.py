"""The second simulator that Enes is trained on: the effects of the sampling design on a table.

In `independent_rows`, rows are independent draws from one population, and most mechanisms reveal their direction.
Here they come from assays, time series, mixed populations and surveys, which give misleading evidence of direction.
"""

import numpy as np
from numpy.random import Generator
lazy from scipy.signal import lfilter

from propter.core.arrays import Floats
from propter.graph.graph import Graph
from propter.graph.knowledge import Knowledge
from propter.graph.nodes import Node
from propter.simulation import corruptions, mechanisms
from propter.simulation.corruptions import standardize
from propter.simulation.model import StructuralModel, build_model
from propter.simulation.noise import NOISES
from propter.simulation.series import SeriesSettings, simulate_series
from propter.simulation.training.example import Example, label_example
from propter.simulation.training.recipes import (
    draw_graph,
    draw_key,
    draw_log_uniform,
    draw_mechanisms,
    draw_noises,
)

_SMOOTH_FAMILIES = {"linear": 0.55, "monotone": 0.3, "mlp": 0.08, "heteroscedastic": 0.07}


def simulate_assay(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate abundances with multiplicative effects, in cells of several kinds and sizes."""
    model = _draw_model(node_count, rng)
    noise = model.draw_noise(row_count, rng)
    if rng.random() < 0.4:
        noise = _shift_by_population(noise, rng)
    if rng.random() < 0.4:  # Some cells have more of every noise.
        noise *= rng.lognormal(0, rng.uniform(0.1, 0.5), row_count)
    logs = _standardize_rows(model.propagate_noise(noise)) * rng.uniform(0.3, 1.3, (node_count, 1))
    size_factor_scale = draw_log_uniform(rng, 0.15, 0.8) * (
        rng.random() < 0.4
    )  # The cell's, which every reading shares.
    logs += rng.uniform(0, size_factor_scale, (node_count, 1)) * rng.standard_normal(row_count)
    logs += draw_log_uniform(rng, 0.05, 0.7) * rng.uniform(0.5, 1.3, (node_count, 1)) * rng.standard_normal(logs.shape)
    values = _apply_detector(np.exp(np.clip(logs, -7, 7)), rng)
    example = label_example(np.log(values + 0.02) if rng.random() < 0.3 else values, model.adjacency)
    return example._replace(has_factor=size_factor_scale > 0.5 and node_count >= 5)


def _apply_detector(abundances: Floats, rng: Generator) -> Floats:
    """Return Poisson counts, intensities with background noise, or the exact values."""
    detector = draw_key(rng, {"counts": 0.2, "light": 0.5, "exact": 0.3})
    if detector == "counts":
        return 1.0 * rng.poisson(abundances * np.exp(rng.uniform(0, 4.5, (len(abundances), 1))))
    if detector == "exact":
        return abundances
    background = draw_log_uniform(rng, 0.03, 0.5) * rng.uniform(0.3, 1.5, (len(abundances), 1))
    return np.maximum(abundances + background * rng.standard_normal(abundances.shape), 0.02)


def simulate_autocorrelated(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate autocorrelated series, whose effects may be delayed, and which may share a season."""
    model, row_count = _draw_model(min(node_count, 40), rng), max(row_count, 200)
    values, time = model.draw_noise(row_count, rng), np.arange(row_count)
    if rng.random() < 0.3:  # Sparse bursts.
        values = values * 0.3 + (rng.random(values.shape) < rng.uniform(0.01, 0.3)) * rng.gamma(3, 1, row_count)
    if rng.random() < 0.35:
        cycle = np.sin(2 * np.pi * time / draw_log_uniform(rng, 20, row_count) + rng.uniform(0, 6))
        values += rng.normal(0, 0.4, (len(values), 1)) * cycle
    autoregression, delay_probability = 1 - draw_log_uniform(rng, 0.02, 0.9), rng.random() * (rng.random() < 0.6)
    for node in model.order or ():
        parent_indices = np.flatnonzero(model.adjacency[:, node])
        delays = rng.integers(1, 4, len(parent_indices)) * (rng.random(len(parent_indices)) < delay_probability)
        parents = values[parent_indices[:, None], np.maximum(time - delays[:, None], 0)]
        innovations = model.equations[node](parents, standardize(values[node]))
        node_autoregression = autoregression ** draw_log_uniform(rng, 0.5, 6)
        values[node] = innovations.mean() + innovations.std() * standardize(
            lfilter([1], [1, -node_autoregression], innovations - innovations.mean())
        )
    if rng.random() < 0.3:  # Slow sensors, each with its own delay.
        steps = np.arange(15) / rng.uniform(0.8, 1.25, (len(values), 1)) / rng.uniform(0.4, 1.5)
        values = np.array([lfilter(s**2 * np.exp(-s), [1], standardize(v)) for s, v in zip(steps, values, strict=True)])
    return label_example(_corrupt_columns(values, rng), model.adjacency)


def simulate_lagged(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate a series with lagged copies of its columns, which have no parents in the table."""
    series_count, lags = int(np.clip(node_count / 2, 2, 9)), int(rng.choice([1, 1, 2, 3]))
    adjacency = draw_graph(series_count, "linear", rng)
    settings = SeriesSettings(int(np.clip(row_count, 60, 1200)), lags, rng.uniform(0, 0.95), period=0, group_count=1)
    data, truth = simulate_series(
        adjacency, settings, rng.random() < 0.3, draw_noises(adjacency, "linear", rng)[0], True, rng
    )
    values = _corrupt_columns(data.drop(columns="time").to_numpy().T, rng)
    names = [Node(name, lag).name for lag in range(lags + 1) for name in data.columns[1:]]
    stacked = np.concatenate([values[:, lags - lag : settings.row_count - lag] for lag in range(lags + 1)])
    example, is_past = (
        label_example(stacked, Graph(truth.edges, names).adjacency()),
        np.arange(len(names)) >= series_count,
    )
    return example._replace(
        confounded=np.outer(is_past, is_past) & ~np.eye(len(names), dtype=np.bool_),
        knowledge=Knowledge(fixed=example.data.columns[is_past].tolist()),
    )


def simulate_populations(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate a mixture of unrecorded populations, sometimes with selection on one column."""
    model = _draw_model(node_count, rng)
    values = model.propagate_noise(_shift_by_population(model.draw_noise(row_count, rng), rng))
    if rng.random() < 0.3:
        selection_score = (
            standardize(values[rng.integers(node_count)]) * rng.choice([-1, 1]) + rng.standard_normal(row_count) / 2
        )
        values = values[:, selection_score > np.quantile(selection_score, rng.uniform(0.1, 0.5))]
    return label_example(_corrupt_columns(values, rng), model.adjacency)


def simulate_survey(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate ordinal ratings, all shifted by each respondent's response style."""
    model = _draw_model(min(node_count, 30), rng)
    values = _standardize_rows(model.sample(row_count, rng))
    values += (response_style_scale := rng.uniform(0, 0.8)) * rng.standard_normal(row_count)
    values += rng.uniform(0.1, 0.7) * rng.standard_normal(values.shape)
    level_count = rng.choice([4, 5, 7, 10])
    centers = rng.uniform(0.4, 0.8, (len(values), 1))
    ratings = np.clip(np.floor((centers + values / rng.uniform(4, 6)) * level_count), 0, level_count - 1)
    return label_example(ratings, model.adjacency)._replace(has_factor=response_style_scale > 0.3 and node_count >= 5)


def simulate_nonadditive_noise(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate mechanisms whose noise is not additive."""
    adjacency = draw_graph(2 if rng.random() < 0.3 else min(node_count, 25), "mlp", rng)
    model = build_model(
        adjacency, [mechanisms.draw_nonadditive_equation] * len(adjacency), draw_noises(adjacency, "mlp", rng)[0], rng
    )
    return label_example(_corrupt_columns(model.sample(row_count, rng), rng), adjacency)


def simulate_faults(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate a noisy-OR network of rare events."""
    adjacency = draw_graph(int(np.clip(node_count, 5, 30)), "discrete", rng)
    model = build_model(
        adjacency, [mechanisms.draw_noisy_or] * len(adjacency), [NOISES["gaussian"]] * len(adjacency), rng
    )
    return label_example(model.sample(min(3 * row_count, 10_000), rng), adjacency)


def simulate_screen(_: int, __: int, rng: Generator) -> Example:
    """Simulate a table with about as many columns as rows."""
    node_count, row_count = round(draw_log_uniform(rng, 30, 110)), round(draw_log_uniform(rng, 50, 300))
    family = draw_key(rng, {"linear": 0.4, "monotone": 0.2, "regulation": 0.2, "kinetics": 0.2})
    model = _draw_model(node_count, rng, family)
    return label_example(_corrupt_columns(model.sample(row_count, rng), rng), model.adjacency)


def _draw_model(node_count: int, rng: Generator, family: str | None = None) -> StructuralModel:
    family = family or draw_key(rng, _SMOOTH_FAMILIES)
    adjacency = draw_graph(node_count, family, rng)
    return build_model(adjacency, draw_mechanisms(node_count, family, rng), draw_noises(adjacency, family, rng)[0], rng)


def _shift_by_population(noise: Floats, rng: Generator) -> Floats:
    """Each population shifts and scales the noise of some nodes. Its rows are contiguous or interleaved."""
    count, (node_count, row_count) = int(rng.integers(2, 9)), noise.shape
    population = np.asarray(rng.choice(count, row_count, p=rng.dirichlet(np.full(count, rng.uniform(0.7, 4)))))
    population = np.sort(population) if rng.random() < 0.35 else population
    is_shifted = rng.random((node_count, count)) < rng.uniform(0.1, 0.7)
    shifts, scales = (
        rng.normal(0, draw_log_uniform(rng, 0.3, 2), is_shifted.shape),
        rng.normal(0, 0.3, is_shifted.shape),
    )
    return noise * np.exp(scales * is_shifted)[:, population] + (shifts * is_shifted)[:, population]


def _corrupt_columns(values: Floats, rng: Generator) -> Floats:
    if rng.random() < 0.5:
        noise_level = draw_log_uniform(rng, 0.05, 0.6)
        values = _standardize_rows(values) + noise_level * rng.standard_normal(values.shape)
    for corrupt in (corruptions.apply_monotone_warp, corruptions.round_coarsely, corruptions.censor_tail):
        fraction = rng.random() * (rng.random() < 0.2)
        values = np.array([corrupt(row, rng) if rng.random() < fraction else row for row in values])
    return values


def _standardize_rows(values: Floats) -> Floats:
    return np.array([standardize(row) for row in values])
