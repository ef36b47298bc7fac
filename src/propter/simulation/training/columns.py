"""Samplers for each kind of column in a table of records, and the ways in which a column acts and is measured."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtr

from propter.core.arrays import Floats
from propter.simulation import corruptions
from propter.simulation.corruptions import standardize
from propter.simulation.mechanisms import draw_smooth_function
from propter.simulation.noise import NOISES
from propter.simulation.training.recipes import draw_log_uniform

ColumnSampler = Callable[[Floats, Generator], Floats]  # Takes the linear predictor, in units of the noise.


def sample_bounded_integer(linear_predictor: Floats, rng: Generator) -> Floats:
    """Sample an age or a setting from a scaled beta distribution."""
    positions = rng.beta(rng.uniform(0.8, 2), rng.uniform(0.8, 4), len(linear_predictor))
    return np.round(20 + positions * draw_log_uniform(rng, 8, 300))


def sample_period(linear_predictor: Floats, rng: Generator) -> Floats:
    """A month, a year or a grade, with about as many rows in each. What it causes drifts from one to the next."""
    count = round(draw_log_uniform(rng, 3, 30))
    return 1.0 * rng.choice(
        count, len(linear_predictor), p=rng.dirichlet(np.full(count, draw_log_uniform(rng, 4, 100)))
    )


def sample_continuous(linear_predictor: Floats, rng: Generator) -> Floats:
    noise = NOISES["gaussian" if rng.random() < 0.5 else rng.choice(list(NOISES)[1:7])]
    return linear_predictor + noise(rng, len(linear_predictor))


def sample_lognormal(linear_predictor: Floats, rng: Generator) -> Floats:
    return np.exp(
        draw_log_uniform(rng, 0.1, 1.1) * np.clip(standardize(sample_continuous(linear_predictor, rng)), -5, 5)
    )


def sample_proportion(linear_predictor: Floats, rng: Generator) -> Floats:
    return expit(rng.normal(0, 1) + rng.uniform(0.7, 2) * standardize(sample_continuous(linear_predictor, rng)))


def sample_binary(linear_predictor: Floats, rng: Generator) -> Floats:
    return 1.0 * (rng.random(len(linear_predictor)) < expit(1.8 * linear_predictor + rng.normal(-0.4, 1)))


def sample_count(linear_predictor: Floats, rng: Generator) -> Floats:
    rate, overdispersion = draw_log_uniform(rng, 0.4, 60), rng.uniform(0, 0.7) * (rng.random() < 0.6)
    logs = draw_log_uniform(rng, 0.7, 2) / np.sqrt(1 + rate) * linear_predictor
    # The rate grows with its causes exponentially, or in proportion.
    relative = np.exp(np.clip(logs, -5, 4)) if rng.random() < 0.5 else np.logaddexp(0, 4 + 4 * logs) / 4
    return 1.0 * rng.poisson(rate * relative * rng.lognormal(0, overdispersion, len(linear_predictor)))


def sample_censored(linear_predictor: Floats, rng: Generator) -> Floats:
    """Sales up to the stock, or heating only when it is cold."""
    values = corruptions.censor_tail(rng.choice([-1, 1]) * sample_continuous(linear_predictor, rng), rng)
    return values + values.std() * rng.uniform(0, 0.3) * (rng.random() < 0.5) * rng.standard_normal(len(values))


def sample_rare_event(linear_predictor: Floats, rng: Generator) -> Floats:
    return 1.0 * (rng.random(len(linear_predictor)) < expit(1.5 * linear_predictor - rng.uniform(2.5, 4.5)))


def sample_with_spikes(linear_predictor: Floats, rng: Generator) -> Floats:
    """A latency or a claim, whose causes make a spike likelier."""
    spikes = sample_rare_event(linear_predictor, rng) * rng.gamma(
        3, draw_log_uniform(rng, 2, 30), len(linear_predictor)
    )
    return sample_continuous(linear_predictor * rng.random(), rng) + spikes


def sample_ordinal(linear_predictor: Floats, rng: Generator) -> Floats:
    return corruptions.discretize(linear_predictor + rng.standard_normal(len(linear_predictor)), rng)


def sample_categorical(linear_predictor: Floats, rng: Generator) -> Floats:
    levels = rng.integers(3, 8)
    utilities = (
        rng.normal(0, 0.7, (levels, 1)) + 1.3 * standardize(rng.standard_normal(levels))[:, None] * linear_predictor
    )
    return 1.0 * (utilities + rng.gumbel(size=utilities.shape)).argmax(axis=0)


def sample_zero_inflated(linear_predictor: Floats, rng: Generator) -> Floats:
    """Spending or rainfall: often none, and otherwise a skewed amount."""
    return sample_binary(linear_predictor, rng) * sample_lognormal(linear_predictor * rng.random(), rng)


def transform_parent(parent: Floats, sampler: ColumnSampler, rng: Generator) -> Floats:
    if sampler in (sample_categorical, sample_period):
        steps = rng.standard_normal(int(parent.max()) + 1)
        levels = steps if sampler is sample_categorical else np.cumsum(steps + rng.normal(0, 1))
        return standardize(levels[parent.astype(int)])
    if np.mean(parent == parent.min()) > 0.9:  # A rare event can have a very large effect.
        return standardize(parent) * rng.uniform(0.3, 2)
    form = rng.random()
    if form < 0.35 and parent.min() >= 0:
        return standardize(np.log(parent + (parent.min() == 0)))
    z = np.clip(standardize(parent), -5, 5)
    return z if form < 0.85 else standardize(z + standardize(draw_smooth_function(rng)(z)) * rng.uniform(0.3, 1.5))


def add_measurement_errors(values: Floats, continuous_indices: list[int], rng: Generator) -> Floats:
    """Give each column an error of its own scale and distribution, so a cause may be the noisier of a pair."""
    error_probability, transform_probability = (
        rng.random() * (rng.random() < probability) for probability in (0.55, 0.3)
    )
    for j in continuous_indices:
        if rng.random() < error_probability:
            error = draw_log_uniform(rng, 0.08, 0.7) * NOISES[rng.choice(list(NOISES)[:4])](rng, len(values[j]))
            is_positive = values[j].min() > 0
            values[j] = (
                values[j] * np.exp(np.log(values[j]).std() * error)
                if is_positive
                else values[j] + values[j].std() * error
            )
        if rng.random() < transform_probability:
            values[j] = _apply_random_monotone_transform(values[j], rng)
        if rng.random() < 0.15:
            values[j] = corruptions.round_coarsely(values[j], rng)
    return values


def _apply_random_monotone_transform(values: Floats, rng: Generator) -> Floats:
    """Apply a random increasing function, so that a marginal distribution reveals nothing about the graph."""
    knots = np.cumsum(rng.gamma(rng.uniform(1, 4), size=rng.integers(4, 9)))
    z = standardize(values)
    return np.interp(ndtr(z), np.linspace(0, 1, len(knots)), standardize(knots)) + 0.15 * z
