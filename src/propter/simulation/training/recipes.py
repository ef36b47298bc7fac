"""The random choices that Enes's training simulators share: a table's size, graph, mechanisms and noise."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Bools, Floats
from propter.simulation import graphs, mechanisms
from propter.simulation.kinetics import draw_michaelis_menten, draw_regulation
from propter.simulation.noise import NOISES, Noise

_FUNCTION_SAMPLERS = {
    "linear": mechanisms.draw_weighted_sum,
    "monotone": mechanisms.draw_monotone_function,
    "additive": mechanisms.draw_additive_function,
    "gaussian-process": mechanisms.draw_gaussian_process,
    "mlp": mechanisms.draw_perceptron,
}
# Ranges, and the probability of each.
_NODE_COUNT_RANGES = {(2, 2): 0.2, (3, 7): 0.2, (8, 30): 0.58, (30, 100): 0.02}
_ROW_COUNT_RANGES = {(12, 50): 0.035, (50, 300): 0.19, (300, 2500): 0.705, (2500, 12_000): 0.07}
_NOISE_SCALES = {(0.35, 1.0): 0.5, (0.15, 0.6): 0.15, (0.02, 0.25): 0.1, (0.05, 2.0): 0.15, (0.8, 3.0): 0.1}


def draw_key[T](rng: Generator, probabilities: dict[T, float]) -> T:
    return list(probabilities)[rng.choice(len(probabilities), p=list(probabilities.values()))]


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_size(rng: Generator) -> tuple[int, int]:
    """Return the numbers of columns and of rows."""
    node_count, row_count = (
        round(draw_log_uniform(rng, *draw_key(rng, ranges))) for ranges in (_NODE_COUNT_RANGES, _ROW_COUNT_RANGES)
    )
    return node_count, row_count


def draw_graph(node_count: int, family: str, rng: Generator) -> Bools:
    if node_count == 2:
        return np.array([[False, rng.random() < 0.85], [False, False]])
    if rng.random() < 0.025:
        return np.zeros((node_count, node_count), np.bool_)
    degree = rng.uniform(*draw_key(rng, {(1, 2.5): 0.45, (2.5, 4.5): 0.47, (4.5, 8): 0.08}))
    degree = min(degree, rng.uniform(0.3, 0.8) * (node_count - 1))  # Or a tiny table would have every edge.
    if family == "feedback":
        return graphs.draw_disjoint_cycles(node_count, degree, rng)
    kind = draw_key(rng, {"random": 0.5, "hubs": 0.3, "sinks": 0.06, "layers": 0.14})
    if family == "regulation" and rng.random() < 0.6:  # A few regulators control most genes.
        kind, degree = "hubs", rng.uniform(2, 3.6)
    if kind == "random":
        adjacency = graphs.draw_erdos_renyi(node_count, degree, rng)
    elif kind == "layers":
        adjacency = graphs.draw_bipartite(node_count, degree * rng.uniform(1, 1.6), rng)
        adjacency |= graphs.draw_erdos_renyi(node_count, rng.uniform(0, 0.6), rng) & adjacency.any(axis=0)
    else:
        adjacency = graphs.draw_scale_free(node_count, max(degree * 0.85, 1.7), rng, rng.uniform(0.7, 2))
        if rng.random() < 0.4:  # Hubs that are exogenous conditions, and so have no parents.
            adjacency[:, np.argsort(-adjacency.sum(axis=1))[: rng.integers(1, 5)]] &= node_count < 8
        adjacency = adjacency if kind == "hubs" else adjacency.T[::-1, ::-1].copy()
    if rng.random() < 0.2:
        is_connected = rng.random(node_count) > rng.uniform(0, 0.3)
        adjacency &= np.outer(is_connected, is_connected)
    if family in ("discrete", "mixed"):
        adjacency &= np.cumsum(adjacency, axis=0) <= (4 if family == "discrete" else 5)
    return adjacency


def draw_mechanisms(count: int, family: str, rng: Generator) -> list[mechanisms.Mechanism]:
    scale = draw_key(rng, _NOISE_SCALES)
    if family == "feedback" or (family == "linear" and rng.random() < 0.5):
        return [mechanisms.draw_linear_equation] * count
    hill, level_count, sharp = rng.choice([1.0, 2.0, 5.0]), int(rng.integers(2, 6)), rng.random() < 0.55

    def select_mechanism(name: str) -> mechanisms.Mechanism:
        if name in ("kinetics", "regulation"):
            law = draw_michaelis_menten if name == "kinetics" else draw_regulation
            return partial(law, noise_scale=(scale[0] / 5, scale[1] / 4), max_hill=float(hill))
        if name == "discrete":
            return partial(_draw_table_or_linear_equation, max_level_count=level_count, sharp=sharp)
        draw_function = (
            _FUNCTION_SAMPLERS.get(name) or _FUNCTION_SAMPLERS[str(rng.choice(["linear", "monotone", "additive"]))]
        )
        noise_options: dict[str, Any] = {
            "heteroscedastic": name == "heteroscedastic",
            "post_nonlinear": name == "post-nonlinear",
        }
        return partial(mechanisms.draw_noisy_equation, draw_function=draw_function, noise_scale=scale, **noise_options)

    if family != "mixed":
        return [select_mechanism(family) for _ in range(count)]
    names = [*_FUNCTION_SAMPLERS, "heteroscedastic", "post-nonlinear", "discrete"]
    probabilities = rng.dirichlet([3, 1.5, 1, 0.4, 0.5, 0.7, 0.7, 1])
    return [select_mechanism(name) for name in rng.choice(names, count, p=probabilities)]


def _draw_table_or_linear_equation(
    pilot_sample: Floats, rng: Generator, max_level_count: int, sharp: bool
) -> mechanisms.Equation:
    if len(pilot_sample) > 5:
        return mechanisms.draw_noisy_equation(pilot_sample, rng, mechanisms.draw_weighted_sum)
    return mechanisms.draw_probability_table(pilot_sample, rng, max_level_count, sharp)


def draw_noises(adjacency: Bools, family: str, rng: Generator) -> tuple[list[Noise], bool]:
    """Return a noise sampler for each node, and whether all are Gaussian."""
    style = "gaussian" if family == "discrete" else draw_key(rng, {"gaussian": 0.42, "one": 0.25, "each": 0.33})
    names = rng.choice(list(NOISES), len(adjacency))
    noises = [NOISES["gaussian" if style == "gaussian" else names[0] if style == "one" else name] for name in names]
    input_probability = 0.7 if len(adjacency) < 5 else 0.55 if family == "kinetics" else 0.25
    roots_are_inputs = family != "discrete" and rng.random() < input_probability
    roots_are_inputs &= family != "regulation" or rng.random() < 0.5
    if roots_are_inputs:
        kind = rng.integers(5) if rng.random() < 0.5 else None
        for root in np.flatnonzero(~adjacency.any(axis=0)):
            noises[root] = _draw_root_distribution(int(rng.integers(5) if kind is None else kind), rng)
    if rng.random() < (0.5 if family == "feedback" else 0.04) and family != "discrete":
        noises = [partial(_draw_autocorrelated_noise, noise, rng.uniform(0.3, 0.9)) for noise in noises]
    return noises, style == "gaussian" and not roots_are_inputs


def _draw_root_distribution(kind: int, rng: Generator) -> Noise:
    """Draw a realistic distribution for a root: a few design levels, a uniform, or a Gaussian mixture."""
    if kind == 0:
        levels = np.linspace(-1.6, 1.6, rng.choice([2, 3, 5, 10, 30]))
        return lambda rng, size: rng.choice(levels, size)
    if kind == 1:
        return NOISES["uniform"]
    if kind == 2:  # Uniform once a kinetic mechanism has taken its exponential.
        return lambda rng, size: 1 + np.log(rng.uniform(0.01, 1, size))
    count = rng.integers(2, 6)
    means, scales = rng.standard_normal(count), rng.uniform(0.15, 0.9, count)
    weights = rng.dirichlet([2] * count)
    return lambda rng, size: means[k := rng.choice(count, size, p=weights)] + scales[k] * rng.standard_normal(size)


def _draw_autocorrelated_noise(noise: Noise, autoregression: float, rng: Generator, row_count: int) -> Floats:
    response = autoregression ** np.arange(40)
    return np.convolve(noise(rng, row_count + 39), response / np.linalg.norm(response), "valid")
