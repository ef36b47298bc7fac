"""Measurement errors and transformations, each applied to one column."""

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Floats


def standardize(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() + 1e-12)


def add_measurement_noise(values: Floats, relative_scale: float, rng: Generator) -> Floats:
    return values + relative_scale * values.std() * rng.standard_normal(len(values))


def add_multiplicative_noise(values: Floats, relative_scale: float, rng: Generator) -> Floats:
    """Apply lognormal noise, as in assays. Values that can be negative are shifted first."""
    positive = values - min(values.min(), 0)
    return positive * np.exp(
        relative_scale * min(positive.std() / (positive.mean() + 1e-12), 1) * rng.standard_normal(len(values))
    )


def apply_monotone_warp(values: Floats, rng: Generator) -> Floats:
    """Apply a random increasing function: exponential, saturating, or stretched in both tails."""
    z, strength = np.clip(standardize(values), -6, 6), rng.uniform(0.5, 1.1)
    kind = rng.integers(4)
    if kind < 2:
        return np.exp(strength * z)
    return np.tanh(strength * z + rng.normal(0, 0.4)) if kind == 2 else np.sinh(strength * z)


def round_coarsely(values: Floats, rng: Generator) -> Floats:
    return np.round(standardize(values) * rng.uniform(1.5, 10))


def censor_tail(values: Floats, rng: Generator) -> Floats:
    """Censor at a lower limit of detection, or at a ceiling."""
    fraction = rng.uniform(0.03, 0.4)
    if rng.random() < 0.75:
        return np.maximum(values, np.quantile(values, fraction))
    return np.minimum(values, np.quantile(values, 1 - fraction))


def discretize(values: Floats, rng: Generator) -> Floats:
    """Cut at random quantiles, into a binary or ordinal variable."""
    level_count = rng.choice([2, 2, 3, 4, 5, 7, 10])
    cut_quantiles = np.cumsum(rng.dirichlet(np.full(level_count, 4.0)))[:-1]
    return np.searchsorted(np.quantile(values, cut_quantiles), values).astype(np.float64)


def add_outliers(values: Floats, rng: Generator) -> Floats:
    is_outlier = rng.random(len(values)) < rng.uniform(0.002, 0.02)
    return values + is_outlier * values.std() * rng.uniform(3, 15) * rng.standard_normal(len(values))


def add_missing_values(values: Floats, fraction: float, rng: Generator) -> Floats:
    return np.where(rng.random(len(values)) < fraction, np.nan, values)


def exponentiate(values: Floats, rng: Generator) -> Floats:
    """Concentrations, sizes and prices act on one another in proportion, but are recorded as they are."""
    return np.exp(rng.uniform(0.3, 1.2) * np.clip(standardize(values), -6, 6))
