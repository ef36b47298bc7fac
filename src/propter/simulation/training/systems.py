"""Built and physical systems: sensors, logical gates and production lines."""

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Bools, Floats
from propter.simulation import corruptions, graphs, mechanisms
from propter.simulation.corruptions import standardize
from propter.simulation.noise import NOISES
from propter.simulation.training.example import Example, label_example, list_families
from propter.simulation.training.recipes import draw_graph, draw_log_uniform


def simulate_sensors(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate controlled inputs, and precise sensors. Sensors on one circuit share their noise."""
    node_count = int(np.clip(node_count, 3, 22))
    input_count = int(np.clip(node_count * rng.uniform(0.25, 0.6), 1, 8))
    adjacency = np.zeros((node_count, node_count), np.bool_)
    adjacency[:input_count, input_count:] = rng.random((input_count, node_count - input_count)) < draw_log_uniform(
        rng, 0.3, 1.5
    )
    values = np.empty((node_count, row_count))
    values[:input_count] = _draw_input_settings(input_count, row_count, rng)
    draw_function = [
        mechanisms.draw_weighted_sum,
        mechanisms.draw_weighted_sum,
        mechanisms.draw_monotone_function,
        mechanisms.draw_perceptron,
    ][rng.integers(4)]
    noise, circuit = draw_log_uniform(rng, 0.02, 0.4), rng.integers(node_count // 2 + 1, size=node_count)
    circuit_noise = (
        rng.standard_normal((node_count, row_count)) * draw_log_uniform(rng, 0.05, 0.6) * (rng.random() < 0.55)
    )
    for node in range(input_count, node_count):
        inputs = values[adjacency[:, node]]
        signal = standardize(draw_function(len(inputs), rng)(inputs)) if len(inputs) else 0
        values[node] = (
            signal + circuit_noise[circuit[node]] + noise * rng.uniform(0.5, 1.5) * rng.standard_normal(row_count)
        )
    if rng.random() < 0.25:
        values[input_count:] = np.exp(rng.uniform(0.2, 1) * values[input_count:])
    is_confounded = (circuit[:, None] == circuit) & ~np.eye(node_count, dtype=np.bool_) & circuit_noise.any()
    is_confounded[:input_count] = is_confounded[:, :input_count] = False
    return label_example(values, adjacency)._replace(confounded=is_confounded)


def _draw_input_settings(input_count: int, row_count: int, rng: Generator) -> Floats:
    """Draw uniform inputs, or a factorial design with a few levels of each."""
    if rng.random() < 0.55:
        return np.array([NOISES["uniform"](rng, row_count) for _ in range(input_count)])
    steps = [np.sort(rng.random(rng.integers(2, 9))) for _ in range(input_count)]
    return np.array([standardize(rng.choice(levels, row_count)) for levels in steps])


def simulate_gates(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate binary events. Some are a deterministic OR or AND of their parents, and have children."""
    adjacency = draw_graph(int(np.clip(node_count + 3, 5, 20)), "discrete", rng)
    row_count, is_rare, deterministic_probability = (
        int(np.clip(2 * row_count, 500, 6000)),
        rng.random() < 0.5,
        rng.uniform(0, 0.8),
    )
    values = np.empty((len(adjacency), row_count), np.bool_)
    for node, parents in list_families(adjacency):
        inputs = values[parents]
        if not len(parents):
            values[node] = rng.random(row_count) < (
                draw_log_uniform(rng, 0.01, 0.5) if is_rare else rng.uniform(0.15, 0.85)
            )
        elif len(parents) > 1 and rng.random() < deterministic_probability:
            values[node] = inputs.any(axis=0) if is_rare or rng.random() < 0.5 else inputs.all(axis=0)
        else:
            values[node] = rng.random(row_count) < _compute_event_probabilities(inputs, is_rare, rng)
    return label_example(1.0 * values, adjacency)


def _compute_event_probabilities(inputs: Bools, is_rare: bool, rng: Generator) -> Floats:
    """Return probabilities from a random logistic model."""
    slopes = rng.uniform(0.8, 5, len(inputs)) * np.where(rng.random(len(inputs)) < 0.85, 1, -1)
    intercept = rng.uniform(-4.5, -1) if is_rare else rng.normal(0, 0.8) - slopes @ inputs.mean(axis=1)
    return 1 / (1 + np.exp(-intercept - slopes @ inputs))


def simulate_production(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate a production line: many parents, of which one or two dominate, and multimodal noise."""
    node_count = int(np.clip(node_count, 6, 36))
    adjacency = graphs.draw_erdos_renyi(node_count, rng.uniform(2, 6), rng)
    values, multimodal_probability = np.empty((node_count, row_count)), rng.uniform(0.1, 0.6)
    for node, parents in list_families(adjacency):
        noise = NOISES[str(rng.choice(["gaussian", "gaussian", "gumbel", "student"]))](rng, row_count)
        if rng.random() < multimodal_probability:
            count = rng.integers(2, 5)
            modes = rng.choice(rng.normal(0, 2.5, count), row_count, p=rng.dirichlet(np.full(count, 1.5)))
            noise = standardize(noise + modes)
        if len(parents):
            weights = (
                mechanisms.draw_signed_weights(rng, len(parents)) * rng.dirichlet(np.full(len(parents), 0.5)) ** 0.6
            )
            inputs = np.tanh(values[parents] / draw_log_uniform(rng, 1.2, 6))
            noise = standardize(weights @ inputs) * draw_log_uniform(rng, 0.4, 4) + noise
        values[node] = standardize(noise)
    is_rounded = rng.random(node_count) < 0.15
    values[is_rounded] = np.reshape(
        [corruptions.round_coarsely(row, rng) for row in values[is_rounded]], (-1, row_count)
    )
    return label_example(values, adjacency)._replace(is_unidentifiable=rng.random() < 0.5)
