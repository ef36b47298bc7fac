"""What recording does to a system: latent variables, sensor noise, rounding, slow polling, drift and missing values."""

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Floats
from propter.simulation.dynamics.components import (
    System,
    draw_log_uniform,
    draw_option,
    draw_season,
    draw_signs,
    draw_smooth_noise,
    draw_telegraph,
    standardise,
)
from propter.simulation.training.example import Example, label_example, to_frame


def observe_system(system: System, rng: Generator) -> Example:
    """Return a table of some of the variables, labelled with the latent projection of the system's graph."""
    node_count, rate = len(system.values), system.corruption_rate
    latent_fraction = rng.uniform(0, 0.35) * (rng.random() < 0.3 * rate)
    observed = rng.permutation(node_count)[: max(round(node_count * (1 - latent_fraction)), 2)]
    values = standardise(np.nan_to_num(system.values[observed]).clip(-1e9, 1e9))
    for corrupt, probability in _CORRUPTIONS.items():
        if rng.random() < probability * rate:
            is_affected = rng.random(len(values)) < rng.uniform(0.2, 1.3)
            values[is_affected] = corrupt(values, rng)[is_affected]
    values[np.isnan(system.values[observed])] = np.nan
    example = label_example(to_frame(values), system.adjacency, observed)
    if system.run_count == 1:
        return example
    runs = np.arange(system.run_count).repeat(values.shape[1] // system.run_count)
    return example._replace(data=example.data.assign(run=runs), group="run")


def _add_sensor_noise(values: Floats, rng: Generator) -> Floats:
    scales = draw_log_uniform(rng, 0.02, 0.4) * rng.lognormal(0, 0.6, (len(values), 1))
    return values + scales * rng.standard_normal(values.shape)


def _add_season(values: Floats, rng: Generator) -> Floats:
    period, amplitude = draw_option([7, 12, 24, 96], rng), draw_log_uniform(rng, 0.3, 2)
    return values + [amplitude * rng.uniform(0.3, 1) * draw_season(values.shape[1], period, rng) for _ in values]


def _add_drift(values: Floats, rng: Generator) -> Floats:
    """Add a linear trend, a slow random drift, or level shifts; common to the variables or not."""
    step_count, source_count = values.shape[1], draw_option([1, len(values)], rng)
    drifts = [
        np.linspace(-2, 2, step_count),
        draw_smooth_noise((source_count, step_count), step_count / 5, rng),
        2.0 * (np.arange(step_count) > rng.integers(step_count, size=(source_count, 1))),
    ]
    return values + drifts[rng.integers(3)] * rng.normal(0.5, 1, (len(values), 1))


def _add_outliers(values: Floats, rng: Generator) -> Floats:
    is_outlier = rng.random((draw_option([1, len(values)], rng), values.shape[1])) < draw_log_uniform(rng, 0.001, 0.02)
    return values + is_outlier * rng.normal(3, 4, values.shape)


def _warp_scale(values: Floats, rng: Generator) -> Floats:
    return standardise(np.exp(rng.uniform(0.2, 0.9, (len(values), 1)) * np.arcsinh(values / 2) * 2))


def _round_values(values: Floats, rng: Generator) -> Floats:
    resolution = draw_log_uniform(rng, 0.03, 1.2, (len(values), 1))
    return np.round(values / resolution) * resolution


def _binarise_values(values: Floats, rng: Generator) -> Floats:
    return np.where(rng.random((len(values), 1)) < 0.4, values > rng.uniform(-0.3, 1, (len(values), 1)), values)


def _hold_samples(values: Floats, rng: Generator) -> Floats:
    steps, period = np.arange(values.shape[1]), rng.integers(2, 6)
    return np.where(rng.random((len(values), 1)) < 0.5, values[:, steps - steps % period], values)


def _flip_signs(values: Floats, rng: Generator) -> Floats:
    return values * draw_signs((len(values), 1), rng, 0.5)


def _remove_values(values: Floats, rng: Generator) -> Floats:
    """Remove isolated values, each variable's own stretches, or stretches of all."""
    duration, fraction = draw_option([0.5, draw_log_uniform(rng, 2, 30)], rng), draw_log_uniform(rng, 0.005, 0.1)
    masks = [
        draw_telegraph(values.shape[1], duration, duration / fraction, rng)
        for _ in range(draw_option([1, len(values)], rng))
    ]
    return np.where(masks, np.nan, values)


_CORRUPTIONS = {
    _add_sensor_noise: 0.3,
    _add_season: 0.12,
    _add_drift: 0.15,
    _add_outliers: 0.08,
    _warp_scale: 0.12,
    _round_values: 0.12,
    _binarise_values: 0.04,
    _hold_samples: 0.04,
    _flip_signs: 0.2,
    _remove_values: 0.07,
}
