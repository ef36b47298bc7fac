"""Tables of people, firms or specimens: columns of every kind, joined by generalised linear effects.

A logistic model of a binary effect, and a mean shift by a binary cause, give nearly the same joint distribution.
Both are drawn here, so that the network takes neither as evidence of direction.
"""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Bools, Floats
from propter.simulation import graphs
from propter.simulation.mechanisms import draw_signed_weights
from propter.simulation.training.columns import (
    ColumnSampler,
    add_measurement_errors,
    sample_binary,
    sample_bounded_integer,
    sample_categorical,
    sample_censored,
    sample_continuous,
    sample_count,
    sample_lognormal,
    sample_ordinal,
    sample_period,
    sample_proportion,
    sample_rare_event,
    sample_with_spikes,
    sample_zero_inflated,
    transform_parent,
)
from propter.simulation.training.example import Example, label_example, list_families, maybe_add_confounders, to_frame
from propter.simulation.training.recipes import draw_graph, draw_key, draw_log_uniform

_UNDETERMINED_PROBABILITY = 0.15


def simulate_records(node_count: int, row_count: int, rng: Generator) -> Example:
    node_count = min(node_count, 30)
    adjacency = maybe_add_confounders(draw_graph(node_count, "mixed", rng), rng, local=0.45, broad=0.15)
    return _simulate_table(adjacency, node_count, row_count, rng)


def simulate_narrow_records(_: int, row_count: int, rng: Generator) -> Example:
    """With so few columns, only the bivariate distribution identifies a direction, so shortcuts do most harm."""
    return simulate_records(int(rng.choice([2, 2, 3, 3, 4])), row_count, rng)


def simulate_cohorts(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate background variables that act on latent traits, of which most columns are indicators.

    The indicators together predict the background better than any one does, so it looks like their common effect.
    """
    node_count, trait_count = int(np.clip(node_count * 0.8, 5, 20)), int(rng.integers(1, 4))
    background_count = int(rng.integers(1, min(node_count // 3, 4) + 1))
    adjacency = np.zeros((node_count + trait_count,) * 2, np.bool_)
    adjacency[background_count:node_count, background_count:node_count] = graphs.draw_erdos_renyi(
        node_count - background_count, rng.uniform(0.5, 2.5), rng
    )
    adjacency[:background_count, background_count:] = rng.random(
        (background_count, node_count + trait_count - background_count)
    ) < rng.uniform(0.1, 0.5)
    adjacency[rng.integers(background_count, size=trait_count), node_count + np.arange(trait_count)] = True
    indicators = background_count + np.flatnonzero(rng.random(node_count - background_count) < rng.uniform(0.4, 0.9))
    adjacency[node_count + rng.integers(trait_count, size=len(indicators)), indicators] = True
    fixed_samplers = dict(enumerate(draw_key(rng, _ROOT_SAMPLER_PROBABILITIES) for _ in range(background_count)))
    fixed_samplers |= dict.fromkeys(range(node_count, node_count + trait_count), sample_continuous)
    return _simulate_table(
        adjacency, node_count, max(row_count, 150), rng, fixed_samplers, strength=draw_log_uniform(rng, 0.8, 3)
    )


def _simulate_table(
    adjacency: Bools,
    node_count: int,
    row_count: int,
    rng: Generator,
    fixed_samplers: Mapping[int, ColumnSampler] | None = None,
    strength: float | None = None,
) -> Example:
    """The first `node_count` nodes are observed. `fixed_samplers` overrides some nodes' distributions."""
    samplers = [
        (fixed_samplers or {}).get(node, sampler) for node, sampler in enumerate(_draw_column_samplers(adjacency, rng))
    ]
    strength, values = strength or draw_log_uniform(rng, 0.35, 2.2), np.empty((len(adjacency), row_count))
    for node, parents in list_families(adjacency):
        positive = [
            parent for parent in parents if values[parent].min() > 0 and samplers[parent] is not sample_categorical
        ]
        if len(positive) == len(parents) > 1 and rng.random() < 0.3:
            samplers[node], values[node] = sample_lognormal, _compute_noisy_ratio(values[parents], rng)
            continue
        effects = [transform_parent(values[parent], samplers[parent], rng) for parent in parents]
        if len(effects) > 1 and rng.random() < 0.2:
            effects.append(0.6 * np.clip(effects[0], -3, 3) * np.clip(effects[1], -3, 3))
        linear_predictor = draw_signed_weights(rng, len(effects), 0.25) @ np.reshape(effects, (-1, row_count))
        linear_predictor *= strength * draw_log_uniform(rng, 0.6, 1.7)
        if effects and rng.random() < 0.25:  # Heteroscedastic noise.
            noise_scale = np.exp(rng.normal(0, 0.5) * np.clip(effects[0], -3, 3))
            linear_predictor += noise_scale * rng.standard_normal(row_count) * max(1, linear_predictor.std() / 2)
        values[node] = samplers[node](linear_predictor, rng)
    continuous_indices = [
        j for j in range(node_count) if samplers[j] in (sample_continuous, sample_lognormal, sample_proportion)
    ]
    data = to_frame(add_measurement_errors(values[:node_count], continuous_indices, rng))
    categorical_names = [
        name for name, sampler in zip(data.columns, samplers, strict=False) if sampler is sample_categorical
    ]
    example = label_example(data.astype(dict.fromkeys(categorical_names, "category")), adjacency)
    return example._replace(is_unidentifiable=not fixed_samplers and rng.random() < _UNDETERMINED_PROBABILITY)


def _draw_column_samplers(adjacency: Bools, rng: Generator) -> list[ColumnSampler]:
    """Any type may occur at any node, but roots tend to be background variables, and sinks to be binary."""
    probabilities = dict(
        zip(_SAMPLER_WEIGHTS, rng.dirichlet(2.5 * np.array(list(_SAMPLER_WEIGHTS.values()))), strict=True)
    )
    samplers = [draw_key(rng, probabilities) for _ in adjacency]
    for node in range(len(adjacency)):
        if not adjacency[:, node].any() and rng.random() < 0.45:
            samplers[node] = draw_key(rng, _ROOT_SAMPLER_PROBABILITIES)
        elif not adjacency[node].any() and rng.random() < 0.1:
            samplers[node] = sample_binary
    return samplers


def _compute_noisy_ratio(parts: Floats, rng: Generator) -> Floats:
    """Return a product of powers of `parts` with little noise, like a density, an index or a volume."""
    logs: Floats = rng.choice([-2, -1, -1, 1, 1, 1, 2], len(parts)) @ np.log(parts)
    logs += draw_log_uniform(rng, 0.01, 0.3) * logs.std() * rng.standard_normal(len(logs))
    return np.exp(np.clip(logs - logs.mean(), -8, 8))


_SAMPLER_WEIGHTS: dict[ColumnSampler, float] = {
    sample_continuous: 0.8,
    sample_lognormal: 0.8,
    sample_binary: 0.6,
    sample_ordinal: 0.3,
    sample_categorical: 0.2,
    sample_count: 0.45,
    sample_censored: 0.15,
    sample_rare_event: 0.1,
    sample_with_spikes: 0.08,
    sample_proportion: 0.12,
    sample_zero_inflated: 0.12,
}
_ROOT_SAMPLER_PROBABILITIES: dict[ColumnSampler, float] = {
    sample_bounded_integer: 0.4,
    sample_period: 0.2,
    sample_categorical: 0.25,
    sample_binary: 0.15,
}
