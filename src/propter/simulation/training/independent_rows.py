"""The main simulator that Enes is trained on: independent rows from many kinds of mechanism, imperfectly measured.

The mechanisms "products" and "steps" are kept out of it, to measure how Enes generalises.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from propter.core.arrays import Bools, Floats, Ints
from propter.simulation import corruptions, graphs
from propter.simulation.mechanisms import draw_signed_weights
from propter.simulation.model import build_model
from propter.simulation.noise import NOISES
from propter.simulation.training.example import Example, label_example, list_families, maybe_add_confounders, to_frame
from propter.simulation.training.recipes import (
    draw_graph,
    draw_key,
    draw_log_uniform,
    draw_mechanisms,
    draw_noises,
)

FAMILIES = {
    "linear": 0.22,
    "monotone": 0.08,
    "additive": 0.07,
    "gaussian-process": 0.03,
    "mlp": 0.06,
    "heteroscedastic": 0.07,
    "post-nonlinear": 0.04,
    "kinetics": 0.09,
    "regulation": 0.09,
    "discrete": 0.11,
    "mixed": 0.11,
    "feedback": 0.03,
}
_NOISE_PROBABILITIES = {"uniform": 0.45, "gaussian": 0.25, "laplace": 0.1, "exponential": 0.1, "gumbel": 0.1}


def simulate_equations(node_count: int, row_count: int, rng: Generator) -> Example:
    family = draw_key(rng, FAMILIES)
    # A table is often a few columns of a larger system, so that its edges run through unrecorded steps.
    is_subsystem = family not in ("feedback", "discrete") and rng.random() < (0.55 if node_count < 5 else 0.1)
    adjacency = draw_graph(node_count + is_subsystem * int(rng.integers(2, node_count // 4 + 6)), family, rng)
    if not is_subsystem and family != "discrete":
        adjacency = maybe_add_confounders(adjacency, rng, local=0.3, broad=0.06 * (family != "mixed"))
    noises, is_gaussian = draw_noises(adjacency, family, rng)
    values = build_model(adjacency, draw_mechanisms(len(adjacency), family, rng), noises, rng).sample(row_count, rng)
    observed = _select_observed_nodes(adjacency, node_count, rng) if is_subsystem else np.arange(node_count)
    example = label_example(_corrupt_columns(values[observed], family, rng), adjacency, observed)
    return example._replace(is_unidentifiable=is_gaussian and family == "linear")


def simulate_latent_confounders(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate well measured systems in which many pairs share a latent confounder."""
    node_count, family = (
        int(np.clip(node_count, 3, 22)),
        draw_key(rng, {"linear": 0.65, "additive": 0.2, "monotone": 0.15}),
    )
    adjacency = graphs.draw_erdos_renyi(node_count, rng.uniform(1, 3.5), rng)
    adjacency = graphs.add_latent_confounders(adjacency, int(rng.integers(1, node_count // 4 + 2)), rng)
    noises, is_gaussian = draw_noises(adjacency, family, rng)
    mechanisms = draw_mechanisms(len(adjacency), family, rng)
    values = build_model(adjacency, mechanisms, noises, rng).sample(max(row_count, 400), rng)[:node_count]
    if rng.random() < 0.4:
        noise_level = rng.uniform(0.1, 0.4)
        values = np.array([corruptions.add_measurement_noise(row, noise_level, rng) for row in values])
    return label_example(values, adjacency)._replace(is_unidentifiable=is_gaussian and family == "linear")


def simulate_measurement_error(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate strong linear effects with large measurement errors. The less noisy column resembles the cause."""
    adjacency = draw_graph(int(np.clip(node_count / 5, 2, 6)), "linear", rng)
    adjacency = np.pad(adjacency, (0, int(rng.random() < 0.5)))
    root_noise, non_root_noise, measurement_noise = (NOISES[draw_key(rng, _NOISE_PROBABILITIES)] for _ in range(3))
    values = np.empty((len(adjacency), max(row_count, 500)))
    for node, parents in list_families(adjacency):
        noise = (non_root_noise if len(parents) else root_noise)(rng, values.shape[1])
        signal = draw_signed_weights(rng, len(parents)) @ values[parents]
        values[node] = corruptions.standardize(signal + draw_log_uniform(rng, 0.03, 0.6) * noise)
    # An exposure is often measured less precisely than its effect.
    errors = rng.uniform(0.05, 0.6, len(adjacency)) + 0.15 * ~adjacency.any(axis=0)
    return label_example(
        values + np.array([error * measurement_noise(rng, values.shape[1]) for error in errors]), adjacency
    )


def simulate_one_factor(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate a few edges among columns that load on one latent factor, so that each helps to predict the others."""
    node_count = int(np.clip(node_count, 6, 20))
    adjacency = np.pad(graphs.draw_erdos_renyi(node_count, draw_log_uniform(rng, 0.15, 2.5), rng), (0, 1))
    adjacency[-1, :node_count] = rng.random(node_count) < rng.uniform(0.7, 1.3)
    factor, idiosyncratic_noise = (NOISES[draw_key(rng, _NOISE_PROBABILITIES)] for _ in range(2))
    loadings = rng.uniform(0.5, 1, node_count) * draw_log_uniform(rng, 0.5, 2)
    values = np.empty((node_count + 1, max(row_count, 300)))
    values[-1] = factor(rng, values.shape[1])
    for node, parents in list_families(adjacency[:node_count, :node_count]):
        values[node] = draw_signed_weights(rng, len(parents)) @ values[parents] + idiosyncratic_noise(
            rng, values.shape[1]
        )
        values[node] += loadings[node] * adjacency[-1, node] * values[-1]
    return label_example(values[:node_count], adjacency)


def _select_observed_nodes(adjacency: Bools, node_count: int, rng: Generator) -> Ints:
    """Return `node_count` of the nodes, usually with both endpoints of an edge among them."""
    edges = np.argwhere(adjacency)
    first = edges[rng.integers(len(edges))] if len(edges) and rng.random() < 0.85 else []
    return np.array(list(dict.fromkeys([*first, *rng.permutation(len(adjacency))]))[:node_count])


def _corrupt_columns(values: Floats, family: str, rng: Generator) -> pd.DataFrame:
    """Apply measurement noise, distortion, rounding, detection limits, outliers and missing values."""
    is_discrete = [len(np.unique(row[:200])) <= 6 for row in values]

    def maybe_corrupt(
        probability: float, corrupt: Callable[[Floats], Floats], all_columns_probability: float = 0.5
    ) -> None:
        """With `probability`, corrupt some continuous columns, or all with `all_columns_probability`."""
        if rng.random() < probability:
            fraction = 1.0 if rng.random() < all_columns_probability else rng.uniform(0.1, 0.6)
            for j in np.flatnonzero((rng.random(len(values)) < fraction) & ~np.array(is_discrete)):
                values[j] = corrupt(values[j])

    noise_level, is_assay = draw_log_uniform(rng, 0.05, 0.7), family in ("kinetics", "regulation")
    noise_dispersion = rng.choice([0.25, 0.7])
    add_noise = (
        corruptions.add_multiplicative_noise if is_assay and rng.random() < 0.7 else corruptions.add_measurement_noise
    )
    maybe_corrupt(
        0.55 if is_assay else 0.33,
        lambda row: add_noise(row, noise_level * rng.lognormal(0, noise_dispersion), rng),
        0.85,
    )
    if not is_assay and rng.random() < 0.12:
        maybe_corrupt(1, partial(corruptions.exponentiate, rng=rng), 0.85)
        maybe_corrupt(0.4, lambda row: corruptions.add_measurement_noise(row, noise_level / 3, rng), 0.85)
    else:
        maybe_corrupt(0.12, partial(corruptions.apply_monotone_warp, rng=rng), 0.7)
    maybe_corrupt(0.3 if len(values) < 5 else 0.08, partial(corruptions.round_coarsely, rng=rng))
    maybe_corrupt(0.06, partial(corruptions.censor_tail, rng=rng), 0.2)
    maybe_corrupt(0.1, partial(corruptions.discretize, rng=rng), 0.3)
    maybe_corrupt(0.06, partial(corruptions.add_outliers, rng=rng))
    if rng.random() < 0.07:
        fraction = rng.uniform(0.01, 0.15)
        values = np.array([corruptions.add_missing_values(row, fraction * rng.uniform(0, 2), rng) for row in values])
    data = to_frame(values)
    if family in ("discrete", "mixed") and rng.random() < 0.7:
        data = data.astype(dict.fromkeys(data.columns[is_discrete], "category"))
    return data
