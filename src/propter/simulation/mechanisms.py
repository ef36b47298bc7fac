"""Random structural equations.

A mechanism sees a pilot sample of a node's parents, one to a row, so that its nonlinearity lies within their range.
It returns an equation: a function from the parents and unit noise to the node's values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from propter.core.arrays import Floats
from propter.core.errors import InputError
from propter.simulation.kinetics import draw_michaelis_menten

MAX_TABLE_PARENTS = 8

Equation = Callable[[Floats, Floats], Floats]
Mechanism = Callable[[Floats, Generator], Equation]
Function = Callable[[Floats], Floats]
FunctionSampler = Callable[[int, Generator], Function]  # Draws a function of that many standardised parents.


def draw_signed_weights(rng: Generator, size: int, low: float = 0.3, high: float = 1.0) -> Floats:
    return rng.uniform(low, high, size) * rng.choice([-1.0, 1.0], size)


@dataclass(frozen=True)
class Linear:
    weights: Floats

    def __call__(self, parents: Floats, noise: Floats) -> Floats:
        return self.weights @ parents + noise


def draw_linear_equation(pilot_sample: Floats, rng: Generator) -> Linear:
    return Linear(draw_signed_weights(rng, len(pilot_sample)))


def fit_standardizer(pilot_sample: Floats) -> Function:
    center, scale = pilot_sample.mean(axis=-1, keepdims=True), pilot_sample.std(axis=-1, keepdims=True) + 1e-9
    return lambda values: (values - center) / scale


def draw_weighted_sum(parent_count: int, rng: Generator) -> Function:
    weights = draw_signed_weights(rng, parent_count)
    return lambda z: weights @ z


def draw_gaussian_process(parent_count: int, rng: Generator) -> Function:
    """Draw from a Gaussian process with a squared-exponential kernel, by random Fourier features."""
    frequencies = rng.standard_normal((24, parent_count)) * rng.uniform(0.6, 1.4) / parent_count**0.25
    phases, weights = rng.uniform(0, 2 * np.pi, (24, 1)), rng.standard_normal(24)
    return lambda z: weights @ np.cos((frequencies @ z + phases).astype(np.float32))


def draw_smooth_function(rng: Generator) -> Function:
    """Draw a smooth function of one standardised value: a Gaussian process, tanh, hyperbola or softplus."""
    kind, slope, center = rng.integers(5), rng.uniform(1, 3), rng.normal(0, 0.6)
    if kind < 2:
        gaussian_process_draw = draw_gaussian_process(1, rng)
        return lambda z: gaussian_process_draw(z[None])
    if kind == 2:
        return lambda z: np.tanh(slope * (z - center))
    if kind == 3:
        return lambda z: np.hypot(z - center, slope - 0.8)
    return lambda z: np.logaddexp(0, 2 * slope * (z - center))


def draw_additive_function(parent_count: int, rng: Generator) -> Function:
    grid = np.linspace(-1.7, 1.7, 32)
    functions = [draw_smooth_function(rng) for _ in range(parent_count)]
    weights = draw_signed_weights(rng, parent_count, 0.5) / [function(grid).std() + 1e-9 for function in functions]
    return lambda z: weights @ np.array([function(row) for function, row in zip(functions, z, strict=True)])


def draw_perceptron(parent_count: int, rng: Generator) -> Function:
    input_weights = draw_signed_weights(rng, 12 * parent_count, 0.5, 2).reshape(12, parent_count) / parent_count**0.5
    bias, output_weights = rng.standard_normal((12, 1)), draw_signed_weights(rng, 12, 0.5, 2)
    activation = np.tanh if rng.random() < 0.5 else partial(np.maximum, 0)
    return lambda z: output_weights @ activation(input_weights @ z + bias)


def draw_quadratic_function(parent_count: int, rng: Generator) -> Function:
    """Draw main effects, and the products of pairs of parents, squares included."""
    main, pairs = (
        draw_signed_weights(rng, parent_count),
        rng.standard_normal((parent_count, parent_count)) / (2 * parent_count**0.5),
    )
    return lambda z: main @ z + np.einsum("in,ij,jn->n", np.clip(z, -3, 3), pairs, np.clip(z, -3, 3))


def draw_step_function(parent_count: int, rng: Generator) -> Function:
    """Draw a sum of step functions, as tree ensembles fit."""
    thresholds, heights = (
        rng.normal(0, 0.7, (3, parent_count, 1)),
        draw_signed_weights(rng, 3 * parent_count).reshape(3, parent_count),
    )
    return lambda z: np.einsum("kc,kcn->n", heights, z > thresholds)


def draw_noisy_equation(
    pilot_sample: Floats,
    rng: Generator,
    draw_function: FunctionSampler,
    noise_scale: tuple[float, float] = (0.4, 0.8),
    heteroscedastic: bool = False,
    post_nonlinear: bool = False,
) -> Equation:
    """Draw a signal of unit variance, plus noise whose scale is log-uniform in `noise_scale`."""
    if not len(pilot_sample):
        return Linear(np.zeros(0))
    standardize_parents, function = fit_standardizer(pilot_sample), draw_function(len(pilot_sample), rng)
    standardize_signal, scale = (
        fit_standardizer(function(standardize_parents(pilot_sample))),
        np.exp(rng.uniform(*np.log(noise_scale))),
    )
    log_scale_weights = (
        draw_signed_weights(rng, len(pilot_sample), 0.5, 1.2) / len(pilot_sample) ** 0.5 * heteroscedastic
    )
    curvature = rng.uniform(0.4, 0.9) * rng.choice([-1, 1])

    def evaluate_equation(parents: Floats, noise: Floats) -> Floats:
        z = standardize_parents(parents)
        total = standardize_signal(function(z)) + scale * noise * np.exp(1.2 * np.tanh(log_scale_weights @ z / 1.2))
        return np.expm1(curvature * 3 * np.tanh(total / 3)) / curvature if post_nonlinear else total

    return evaluate_equation


def draw_nonadditive_equation(pilot_sample: Floats, rng: Generator) -> Equation:
    """The noise is one more input of a network, so that neither direction need leave a simple residual."""
    if not len(pilot_sample):
        return Linear(np.zeros(0))
    standardize_parents, noise_scale = fit_standardizer(pilot_sample), np.exp(rng.uniform(-1.2, 0.7))
    linear_weights, network = (
        draw_signed_weights(rng, len(pilot_sample) + 1, 0.5) * rng.uniform(0, 1.2),
        draw_perceptron(len(pilot_sample) + 1, rng),
    )

    def append_noise(parents: Floats, noise: Floats) -> Floats:
        return np.vstack([standardize_parents(parents), noise_scale * noise])

    standardize_output = fit_standardizer(
        network(append_noise(pilot_sample, rng.standard_normal(len(pilot_sample[0]))))
    )
    return lambda parents, noise: (
        standardize_output(network(z := append_noise(parents, noise))) + linear_weights @ z + 0.02 * noise
    )


def draw_noisy_or(pilot_sample: Floats, rng: Generator) -> Equation:
    """Draw a noisy-OR: a binary event that is rare unless a parent triggers it."""
    is_deterministic = len(pilot_sample) > 1 and rng.random() < 0.15
    leak = 0.0 if is_deterministic else np.exp(rng.uniform(np.log(0.005), np.log(0.3 if len(pilot_sample) else 0.6)))
    inhibition_probabilities = (
        np.zeros(len(pilot_sample)) if is_deterministic else rng.uniform(0.03, 0.93, len(pilot_sample))
    )
    return lambda parents, noise: (
        1.0 * (ndtr(noise) > (1 - leak) * (inhibition_probabilities[:, None] ** parents).prod(axis=0))
    )


def draw_probability_table(
    pilot_sample: Floats, rng: Generator, max_level_count: int = 4, sharp: bool = False
) -> Equation:
    """Draw a conditional probability table, with a distribution for each configuration of the parents."""
    if len(pilot_sample) > MAX_TABLE_PARENTS:
        raise InputError(f"A discrete node can have at most {MAX_TABLE_PARENTS} parents. Lower the degree.")
    level_count = int(rng.integers(2, max_level_count + 1))
    thresholds = [
        np.unique(row)[:-1] if len(np.unique(row)) <= 8 else np.quantile(row, [0.33, 0.67]) for row in pilot_sample
    ]
    shape = [len(row_thresholds) + 1 for row_thresholds in thresholds]
    if sharp:
        table = _draw_expert_table(shape, level_count, rng)
    else:
        concentration = np.exp(rng.uniform(np.log(0.15), 0)) if len(pilot_sample) else 4.0
        table = rng.dirichlet(np.full(level_count, concentration), shape)
        for axis in range(len(shape)):  # A main effect for each parent, so that none acts only in combination.
            effect = rng.dirichlet(np.ones(level_count), shape[axis]) + 0.02
            table = (table + 0.02) * np.expand_dims(effect, tuple(k for k in range(len(shape)) if k != axis))
    cumulative = np.cumsum(table / table.sum(axis=-1, keepdims=True), axis=-1)

    def evaluate_equation(parents: Floats, noise: Floats) -> Floats:
        cell = tuple(
            np.searchsorted(row_thresholds, row) for row_thresholds, row in zip(thresholds, parents, strict=True)
        )
        return (ndtr(noise)[:, None] > cumulative[cell][..., :-1]).sum(axis=1).astype(np.float64)

    return evaluate_equation


def _draw_expert_table(shape: list[int], level_count: int, rng: Generator) -> Floats:
    """Imitate elicited tables: rare faults, and a child near the maximum, minimum or mean of its parents."""
    if not shape:
        return rng.dirichlet(np.ones(level_count)) ** 1.5 + 0.02
    scales = [rng.permutation(n) if rng.random() < 0.3 else np.arange(n) for n in shape]
    states = np.array(np.meshgrid(*(scale / max(len(scale) - 1, 1) for scale in scales), indexing="ij"))
    contributions = states * rng.uniform(0.6, 1, len(shape)).reshape(-1, *[1] * len(shape))
    center = (contributions.max(axis=0), contributions.min(axis=0), contributions.mean(axis=0))[rng.integers(3)]
    center = (center - center.min()) / (np.ptp(center) + 1e-9) * (level_count - 1)
    sharpness = np.exp(rng.uniform(0, 2.2))
    return np.exp(-sharpness * np.abs(center[..., None] - np.arange(level_count))) + rng.uniform(0, 0.03)


def draw_monotone_function(parent_count: int, rng: Generator) -> Function:
    """Draw convex or concave monotone functions, the commonest shapes in measured data."""
    curvatures, weights = rng.normal(0, 0.6, (parent_count, 1)) + 1e-3, draw_signed_weights(rng, parent_count, 0.5)
    return lambda z: weights @ (np.expm1(curvatures * 4 * np.tanh(z / 4)) / curvatures)


MECHANISMS: dict[str, Mechanism] = {
    "linear": draw_linear_equation,
    "additive": partial(draw_noisy_equation, draw_function=draw_additive_function),
    "gaussian-process": partial(draw_noisy_equation, draw_function=draw_gaussian_process),
    "mlp": partial(draw_noisy_equation, draw_function=draw_perceptron),
    "michaelis-menten": draw_michaelis_menten,
    "heteroscedastic": partial(draw_noisy_equation, draw_function=draw_additive_function, heteroscedastic=True),
    "post-nonlinear": partial(draw_noisy_equation, draw_function=draw_weighted_sum, post_nonlinear=True),
    "products": partial(draw_noisy_equation, draw_function=draw_quadratic_function),
    "steps": partial(draw_noisy_equation, draw_function=draw_step_function),
    "discrete": draw_probability_table,
}
