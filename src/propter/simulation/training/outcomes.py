"""Everyday tables: background columns, then correlated attributes, then outcomes that have many causes.

Attributes that share a latent confounder and raise one outcome have almost the correlations of that outcome's effects.
Background columns with many effects are drawn too, so that either explanation is sometimes true.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from propter.core.arrays import Bools, Floats, Ints
from propter.simulation import corruptions
from propter.simulation.corruptions import standardize
from propter.simulation.training import columns
from propter.simulation.training.columns import ColumnSampler
from propter.simulation.training.example import Example, label_example, list_families, to_frame
from propter.simulation.training.recipes import draw_key, draw_log_uniform

_BACKGROUND, _ATTRIBUTE, _OUTCOME, _LATENT, _LOCAL_LATENT = range(5)
# The relative frequency of each kind of column as background, as an attribute and as an outcome.
_SAMPLER_WEIGHTS: dict[ColumnSampler, tuple[float, float, float]] = {
    columns.sample_binary: (30, 28, 18),
    columns.sample_rare_event: (3, 4, 3),
    columns.sample_categorical: (12, 9, 3),
    columns.sample_ordinal: (7, 10, 8),
    columns.sample_bounded_integer: (22, 7, 2),
    columns.sample_period: (7, 2, 0.1),
    columns.sample_count: (3, 10, 15),
    columns.sample_continuous: (8, 13, 20),
    columns.sample_lognormal: (5, 11, 18),
    columns.sample_proportion: (2, 3, 4),
    columns.sample_censored: (0.5, 1, 3),
    columns.sample_zero_inflated: (0.5, 2, 6),
}
_MARGINAL_SAMPLERS = (columns.sample_bounded_integer, columns.sample_period)  # These ignore the linear predictor.
_CONTINUOUS_SAMPLERS = (columns.sample_continuous, columns.sample_lognormal, columns.sample_proportion)


class _Population(NamedTuple):
    """The observed nodes come first, and the outcomes last among them."""

    adjacency: Bools
    values: Floats
    samplers: list[ColumnSampler]


def simulate_outcomes(node_count: int, row_count: int, rng: Generator) -> Example:
    node_count = node_count if 3 < node_count < 21 else round(draw_log_uniform(rng, 4, 20))
    population = _simulate_population(node_count, _draw_row_count(row_count, rng), rng)
    return label_example(_record_columns(population, node_count, rng), population.adjacency)


def simulate_common_effect(_: int, row_count: int, rng: Generator) -> Example:
    """Simulate mostly discrete causes of one outcome, which share a latent confounder and little else."""
    cause_count, row_count = round(draw_log_uniform(rng, 2.5, 13)), min(_draw_row_count(row_count, rng), 3000)
    outcome, latent = cause_count, cause_count + 1
    adjacency = np.zeros((cause_count + 2,) * 2, np.bool_)
    adjacency[:outcome, outcome] = rng.random(cause_count) < rng.uniform(0.7, 1.5)
    adjacency[latent, :outcome] = rng.random(cause_count) < rng.uniform(0.5, 2) * (rng.random() < 0.9)
    weights = np.array(list(_SAMPLER_WEIGHTS.values())).T
    probabilities = [dict(zip(_SAMPLER_WEIGHTS, row / row.sum(), strict=True)) for row in weights]
    binary_probability = rng.choice([0, 0.5, 1])
    samplers = [
        columns.sample_binary if rng.random() < binary_probability else draw_key(rng, probabilities[_BACKGROUND])
        for _ in range(cause_count)
    ]
    samplers.append(draw_key(rng, probabilities[_OUTCOME]))
    values = rng.standard_normal((cause_count + 2, row_count))
    dispersion = rng.uniform(0, 0.6)
    loadings, coefficients = rng.lognormal(0, dispersion, (2, cause_count)) * rng.choice([-1, 1], cause_count)
    loadings *= draw_log_uniform(rng, 0.3, 1.1) * adjacency[latent, :outcome]
    coefficients *= adjacency[:outcome, outcome] * np.where(rng.random(cause_count) < rng.choice([0, 0, 0.25]), -1, 1)
    for node in range(cause_count):
        values[node] = _sample_column(samplers[node], loadings[node] * values[latent], rng)
    effects = [columns.transform_parent(values[node], samplers[node], rng) for node in range(cause_count)]
    linear_predictor = draw_log_uniform(rng, 0.5, 2.2) * standardize(coefficients @ np.array(effects))
    values[outcome] = _sample_column(samplers[outcome], linear_predictor, rng)
    return label_example(_record_columns(_Population(adjacency, values, samplers), cause_count + 1, rng), adjacency)


def simulate_survival(node_count: int, row_count: int, rng: Generator) -> Example:
    """Replace the last outcome by a right-censored duration and its event indicator. Neither causes the other."""
    node_count, row_count = int(np.clip(node_count * 0.6, 3, 14)), _draw_row_count(row_count, rng)
    adjacency, values, samplers = _simulate_population(node_count, row_count, rng, columns.sample_continuous)
    last = node_count - 1
    times = np.exp(draw_log_uniform(rng, 0.4, 1.2) * standardize(values[last])) * rng.weibull(3, row_count)
    study_end = np.quantile(times, rng.uniform(0.2, 0.95))
    limits = study_end * (1 + rng.choice([0, 0.3, 1]) * rng.uniform(-0.95, 1, row_count))
    values[last] = np.minimum(times, limits)
    values = np.insert(values, node_count, times <= limits, axis=0)
    nodes = np.insert(np.arange(len(adjacency)), node_count, last)
    adjacency = adjacency[np.ix_(nodes, nodes)]
    adjacency[last, node_count] = adjacency[node_count, last] = True  # Labels each direction 0.5.
    samplers[last:node_count] = [columns.sample_censored, columns.sample_binary]
    return label_example(_record_columns(_Population(adjacency, values, samplers), node_count + 1, rng), adjacency)


def _draw_row_count(row_count: int, rng: Generator) -> int:
    return row_count if row_count > 100 else round(draw_log_uniform(rng, 50, 4000))


def _simulate_population(
    node_count: int, row_count: int, rng: Generator, last_sampler: ColumnSampler | None = None
) -> _Population:
    tiers, adjacency = _draw_tiered_graph(node_count, rng)
    # A table's columns tend to be of a few kinds: all its attributes may be binary, or all its columns continuous.
    weights = np.array(list(_SAMPLER_WEIGHTS.values())).T * rng.gamma(1.5, size=len(_SAMPLER_WEIGHTS))
    weights[_ATTRIBUTE] *= rng.gamma(0.6, size=len(_SAMPLER_WEIGHTS)) + 1e-3
    samplers = [
        draw_key(rng, dict(zip(_SAMPLER_WEIGHTS, weights[tier] / weights[tier].sum(), strict=True)))
        for tier in tiers[:node_count]
    ]
    samplers[-1] = last_sampler or samplers[-1]
    samplers += [columns.sample_continuous] * (len(tiers) - node_count)
    strengths = [draw_log_uniform(rng, *bounds) for bounds in ((0.2, 0.8), (0.35, 1.4), (0.5, 2.2), (0.3, 1.2))]
    reversal_probability, dispersion = rng.choice([0, 0.15, 0.5]), rng.uniform(0.1, 0.9)
    values = np.empty((len(tiers), row_count))
    for node, parents in list_families(adjacency):
        if tiers[node] == _LOCAL_LATENT:  # Its scale is the loading of all its children.
            values[node] = draw_log_uniform(rng, 0.5, 3) * rng.standard_normal(row_count)
            continue
        is_local = tiers[parents] == _LOCAL_LATENT
        local_effect, parents = values[parents[is_local]].sum(axis=0), parents[~is_local]
        effects = [columns.transform_parent(values[parent], samplers[parent], rng) for parent in parents]
        # Most effects share a sign, as when each feature of a house both indicates its quality and raises its price.
        coefficients = rng.lognormal(0, dispersion, len(parents)) * np.where(tiers[parents] == _LATENT, 1.5, 1)
        coefficients *= np.where(rng.random(len(parents)) < reversal_probability, -1, 1)
        linear_predictor = standardize(coefficients @ np.reshape(effects, (-1, row_count)))
        if len(effects) > 1 and rng.random() < 0.15:
            linear_predictor += rng.normal(0, 0.3) * np.clip(effects[0] * effects[-1], -4, 4)
        linear_predictor *= strengths[tiers[node]] * rng.lognormal(0, 0.4) * min(len(parents) / 3, 1) ** 0.5
        if effects and rng.random() < 0.08:  # One parent dominates, as age does years of experience.
            linear_predictor += draw_log_uniform(rng, 1.5, 5) * effects[rng.integers(len(effects))]
        values[node] = _sample_column(samplers[node], linear_predictor + local_effect, rng)
    return _Population(adjacency, values, samplers)


def _draw_tiered_graph(node_count: int, rng: Generator) -> tuple[Ints, Bools]:
    """Return each node's tier, and a graph with latent nodes after the `node_count` observed ones."""
    outcome_count = 1 + rng.binomial(node_count // 3, rng.choice([0, 0.5]))
    background_count = rng.binomial(node_count - outcome_count, rng.uniform(0.15, 0.6) * (rng.random() < 0.85))
    attribute_count = node_count - outcome_count - background_count
    counts = np.array([background_count, attribute_count, outcome_count, rng.integers(4)])
    tiers = np.repeat(np.arange(4), counts)
    sparsity = min(8 / node_count, 1) ** 0.7
    probabilities = np.zeros((4, 4))
    probabilities[_BACKGROUND] = 0, rng.uniform(0.1, 0.6) * sparsity, rng.uniform(0.2, 0.8), 0.25 * rng.random()
    probabilities[_ATTRIBUTE, _ATTRIBUTE] = rng.uniform(0, 0.4) * sparsity * (rng.random() < 0.8)
    probabilities[_ATTRIBUTE, _OUTCOME] = min(rng.uniform(0.3, 1.2), 1) / outcome_count**0.5
    probabilities[_OUTCOME, _OUTCOME] = rng.uniform(0, 0.6)
    probabilities[_LATENT, _ATTRIBUTE] = min(rng.uniform(0.3, 1.3), 1) / max(counts[_LATENT], 1) ** 0.7
    probabilities[_LATENT, _OUTCOME] = rng.uniform(0, 0.6) * (rng.random() < 0.5)
    is_forward = (np.tri(len(tiers), k=-1).T > 0) | (tiers == _LATENT)[:, None]
    influence = np.where(tiers == _BACKGROUND, rng.lognormal(0, 0.5, len(tiers)), 1)  # Age affects almost everything.
    adjacency = is_forward & (rng.random(is_forward.shape) < probabilities[np.ix_(tiers, tiers)] * influence[:, None])
    # Two or three columns of one tier often measure related quantities, such as the ages of spouses.
    for tier in rng.choice(tiers[:node_count], rng.binomial(node_count, 0.13)):
        adjacency, tiers = np.pad(adjacency, (0, 1)), np.append(tiers, _LOCAL_LATENT)
        adjacency[-1, rng.permutation(np.flatnonzero(tiers == tier))[: rng.choice([2, 2, 3])]] = True
    return tiers, adjacency


def _sample_column(sampler: ColumnSampler, linear_predictor: Floats, rng: Generator) -> Floats:
    values = sampler(linear_predictor, rng)
    if sampler in _MARGINAL_SAMPLERS:  # A Gaussian copula imposes the dependence.
        return np.sort(values)[(linear_predictor + rng.standard_normal(len(values))).argsort().argsort()]
    return values


def _record_columns(population: _Population, node_count: int, rng: Generator) -> pd.DataFrame:
    """Return the first `node_count` nodes, with measurement errors and missing values."""
    samplers = population.samplers[:node_count]
    continuous_indices = [j for j, sampler in enumerate(samplers) if sampler in _CONTINUOUS_SAMPLERS]
    values = columns.add_measurement_errors(population.values[:node_count], continuous_indices, rng)
    for j in np.flatnonzero(rng.random(node_count) < 0.3 * (rng.random() < 0.15)):
        values[j] = corruptions.add_missing_values(values[j], rng.uniform(0.005, 0.15), rng)
    data = to_frame(values)
    is_categorical = [sampler is columns.sample_categorical for sampler in samplers]
    return data.astype(dict.fromkeys(data.columns[is_categorical], "category"))
