"""Tables that record one quantity at several stages: counts along a funnel, and repeated measures."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from propter.core.arrays import Floats
from propter.simulation import corruptions
from propter.simulation.corruptions import standardize
from propter.simulation.mechanisms import draw_signed_weights
from propter.simulation.noise import NOISES
from propter.simulation.training import columns
from propter.simulation.training.example import Example, label_example
from propter.simulation.training.recipes import draw_key, draw_log_uniform

_COVARIATE_SAMPLERS = {
    columns.sample_binary: 0.45,
    columns.sample_bounded_integer: 0.2,
    columns.sample_continuous: 0.35,
}


def simulate_funnels(_: int, row_count: int, rng: Generator) -> Example:
    """Simulate counts that are each a binomial thinning of an earlier one.

    Some tables have a total of counts instead, which also bounds them but is their effect.
    """
    covariate_count, stage_count = int(rng.integers(4) * (rng.random() < 0.6)), int(rng.integers(2, 7))
    values = _sample_covariates(covariate_count, row_count, rng)
    adjacency = np.zeros((covariate_count + stage_count + 1,) * 2, np.bool_)
    mean, dispersion, is_total = draw_log_uniform(rng, 5, 20_000), rng.uniform(0.05, 1), rng.random() < 0.25
    for node in range(covariate_count, covariate_count + stage_count):
        is_root = node == covariate_count or is_total
        parents = np.flatnonzero(rng.random(covariate_count) < (0.6 if is_root else 0.2))
        adjacency[parents, node] = True
        effect = draw_signed_weights(rng, len(parents)) @ np.reshape(values, (-1, row_count))[parents]
        if is_root:
            noise = NOISES[draw_key(rng, {"gaussian": 0.7, "uniform": 0.15, "gumbel": 0.15})](rng, row_count)
            counts = rng.poisson(mean * rng.lognormal(0, 0.7) * np.exp(dispersion * standardize(effect + noise)))
        else:
            previous = node - 1 if rng.random() < 0.8 else int(rng.integers(covariate_count, node))
            adjacency[previous, node] = True
            rates, concentration = expit(logit(rng.uniform(0.08, 0.9)) + 0.3 * effect), draw_log_uniform(rng, 8, 3000)
            counts = rng.binomial(
                values[previous].astype(int), rng.beta(concentration * rates, concentration * (1 - rates))
            )
        values.append(1.0 * counts)
    if is_total:  # One more part is unrecorded, so that the total is no exact sum.
        adjacency[covariate_count:-1, -1] = True
        values.append(
            np.sum(values[covariate_count:], axis=0) + rng.poisson(mean * rng.lognormal(0, dispersion, row_count))
        )
    elif rng.random() < 0.4:  # Revenue: an amount for each unit that reaches the last stage.
        adjacency[-2, -1] = True
        values.append(rng.gamma(draw_log_uniform(rng, 0.3, 5) * values[-1] + 1e-9) * rng.lognormal(0, 0.15, row_count))
    return label_example(np.array(values), adjacency[: len(values), : len(values)])


def simulate_repeated_measures(_: int, row_count: int, rng: Generator) -> Example:
    """Simulate waves of a measure, each the sum of a stable trait, an autoregressive state and an error.

    Reversing time gives almost the same distribution, unless a treatment that starts after the first wave reveals it.
    """
    covariate_count, measure_count, row_count = (
        int(rng.integers(5)),
        int(rng.choice([1, 1, 2, 3])),
        min(row_count, 3000),
    )
    wave_count = int(rng.integers(2, 8 - measure_count))
    values = _sample_covariates(covariate_count, row_count, rng)
    covariates = np.reshape(values, (-1, row_count))
    adjacency = np.zeros((covariate_count + measure_count * wave_count,) * 2, np.bool_)
    confounded = np.zeros_like(adjacency)
    for _ in range(measure_count):
        waves = len(values) + np.arange(wave_count)
        trait_scale = rng.uniform(0.5, 2) * (rng.random() < 0.7)
        confounded[np.ix_(waves, waves)] = (trait_scale > 0) & ~np.eye(wave_count, dtype=np.bool_)
        adjacency[waves[:-1], waves[1:]] = True
        # Each covariate acts on every wave, on all but the first, or on none.
        first_waves = rng.choice([0, 1, wave_count], covariate_count, p=[0.35, 0.25, 0.4])
        is_affected = np.arange(wave_count) >= first_waves[:, None]
        adjacency[:covariate_count, waves] = is_affected
        effects = (is_affected.T * draw_signed_weights(rng, covariate_count, 0.15, 0.7)) @ covariates
        trait, state = trait_scale * rng.standard_normal(row_count), rng.standard_normal(row_count)
        autoregression, error, growth = rng.uniform(0.35, 0.95), rng.uniform(0, 0.6), rng.uniform(0.9, 1.4)
        noise = NOISES[draw_key(rng, {"gaussian": 0.6, "laplace": 0.15, "student": 0.15, "gumbel": 0.1})]
        kind, scale = rng.integers(4), draw_log_uniform(rng, 0.3, 1.5)
        for effect in effects:
            state = growth * (autoregression * state + np.sqrt(1 - autoregression**2) * noise(rng, row_count))
            score = standardize(trait + state + effect + error * rng.standard_normal(row_count))
            values.append(
                (score, np.exp(0.6 * scale * score), (6 * scale * score).round().clip(-6), score.round())[kind]
            )
    if rng.random() < 0.2:
        values[-1] = corruptions.add_missing_values(values[-1], rng.uniform(0.02, 0.2), rng)
    example = label_example(np.array(values), adjacency)
    return example._replace(confounded=confounded, is_unidentifiable=True)


def _sample_covariates(count: int, row_count: int, rng: Generator) -> list[Floats]:
    return [standardize(draw_key(rng, _COVARIATE_SAMPLERS)(np.zeros(row_count), rng)) for _ in range(count)]
