"""GAGAN's published game: a linear generator samples rows, and a neural discriminator classifies them by cross-entropy.

The discriminator's first layer inverts the generator's current equations, so a fake row becomes independent noise.
Each residual then passes through its own hidden units, and a bilinear layer combines them with every other residual.
The generator sees the data only through that network's gradient on fake rows. Training is vectorised over seeds.
"""

from functools import partial
from math import ceil
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.run import Run
from propter.methods.continuous.autodiff import compute_acyclicity
from propter.methods.continuous.game import TrainingResult, build_training_curves

STEPS = 1500
_BATCH_SIZE, _BATCHES_PER_ROUND, _ROUNDS_PER_CALL = 128, 10, 5
_HIDDEN_BIASES = (-1.0, 1.0)  # One for each hidden unit of a column. Two detect both skewness and kurtosis.
_WEIGHT_DECAY_PER_COLUMN = 0.1
_MIN_DEFAULT_L1 = 0.04  # With Gaussian noise, a weaker penalty leaves local optima.
_HIDDEN_LEARNING_RATE, _OUTPUT_LEARNING_RATE = 0.1, 0.2
_MAX_STEP_NORM = 0.3  # The trust region of each column's weights, in the Fisher metric.
# Initial and final values, which are interpolated geometrically.
_GENERATOR_LEARNING_RATES, _L1_FACTORS, _ACYCLICITY_WEIGHTS = (1.0, 0.15), (0.5, 1.0), (0.001, 30.0)


class NoiseModel(NamedTuple):
    """The generator's noise.

    Attributes:
        is_gaussian: if false, each noise term is resampled independently from its own residuals.
        units: the columns' standard deviations in units that make all noise variances equal, or None.
    """

    is_gaussian: bool
    units: Floats | None


class _Discriminator(NamedTuple):
    slopes: Any
    biases: Any
    output_weights: Any


class _Game(NamedTuple):
    """The inputs that are constant during training."""

    rows: Any
    allowed: Any
    units: Any
    l1: Any


def train_generators(
    rows: Floats, allowed: Bools, noise: NoiseModel, l1: float | None, step_count: int, seed_count: int, run: Run
) -> TrainingResult:
    """Train `seed_count` generators on `step_count` minibatches of the standardised `rows`.

    A strength is a weight, averaged over the last tenth of training, with both noise terms scaled to variance 1.
    """
    rng, (row_count, column_count) = run.create_rng(), rows.shape
    l1 = max(1.25 / row_count**0.5, _MIN_DEFAULT_L1) if l1 is None else l1
    game = jax.tree.map(jnp.float32, _Game(rows, allowed, noise.units, l1))
    hidden_shape = (seed_count, len(_HIDDEN_BIASES), column_count)
    discriminators = _Discriminator(
        np.full(hidden_shape, 1.2),
        rng.normal(np.array(_HIDDEN_BIASES)[:, None], 0.1, hidden_shape),
        np.zeros((seed_count, column_count, (len(_HIDDEN_BIASES) + 1) * column_count)),
    )
    weights = rng.normal(0, 0.1 / column_count**0.5, (seed_count, *allowed.shape)) * allowed
    states, strengths, history = jax.tree.map(jnp.float32, (weights, discriminators)), [], []
    call_count = ceil(step_count / (_BATCHES_PER_ROUND * _ROUNDS_PER_CALL))
    schedule = np.linspace(0, 1, call_count * _ROUNDS_PER_CALL, dtype=np.float32).reshape(call_count, -1)
    for index, progress in enumerate(schedule):
        run.report_progress("Training", index, call_count)
        if run.stopped:
            break
        seeds = rng.integers(2**31, size=(seed_count, _ROUNDS_PER_CALL), dtype=np.int32)
        with jax.default_matmul_precision("highest"):  # A GPU's default precision is too low for the Fisher metric.
            states, (round_strengths, losses) = _train_rounds(states, seeds, progress, game, noise.is_gaussian)
        strengths.append(np.asarray(round_strengths, np.float64).mean(axis=1))
        history.append(np.asarray(losses).mean(axis=(0, 1)))
    return TrainingResult(
        np.mean(strengths[-ceil(len(strengths) / 10) :] or [0 * weights], axis=0),
        build_training_curves(history, "discriminator loss", "generator loss", "acyclicity h(W)"),
    )


@partial(jax.jit, static_argnames="is_gaussian")
def _train_rounds(states: Any, seeds: Any, progress: Any, game: _Game, is_gaussian: bool) -> Any:
    train_round = partial(_train_round, game=game, is_gaussian=is_gaussian)
    return jax.vmap(lambda state, seeds: jax.lax.scan(train_round, state, (seeds, progress)))(states, seeds)


def _train_round(state: Any, inputs: Any, game: _Game, is_gaussian: bool) -> Any:
    """Update the discriminator on each of several minibatches, and then the generator on their mean gradient."""
    (weights, discriminator), (seed, progress) = state, inputs
    row_count, column_count = game.rows.shape
    identity = jnp.eye(column_count, dtype=jnp.float32)
    scales = jnp.sqrt(((game.rows @ (identity - weights)) ** 2).mean(axis=0) + 1e-4)
    if game.units is not None:
        scales = jnp.sqrt(((scales * game.units) ** 2).mean()) / game.units
    unmixing = (identity - weights) / scales
    mixing, backpropagate = jax.vjp(lambda weights: scales[:, None] * jnp.linalg.inv(identity - weights), weights)

    real_key, noise_key = jax.random.split(jax.random.key(seed))
    residuals, shape = game.rows @ unmixing, (_BATCHES_PER_ROUND, column_count, _BATCH_SIZE)
    real_batches = residuals[jax.random.randint(real_key, shape[::2], 0, row_count)].mT
    if is_gaussian:
        noise_batches = jax.random.normal(noise_key, shape, jnp.float32)
    else:
        noise_batches = residuals[jax.random.randint(noise_key, shape, 0, row_count), jnp.arange(column_count)[:, None]]

    # Strong weight decay stops the discriminator from memorising the rows. It shrinks the logits by a known factor.
    weight_decay = _WEIGHT_DECAY_PER_COLUMN * column_count
    shrinkage = 1 + 2 * weight_decay

    def compute_loss(discriminator: _Discriminator, mixing: Any, real_residuals: Any, noise: Any) -> Any:
        fake_rows = mixing.T @ noise
        classify = partial(_compute_logits, discriminator, has_equal_variances=game.units is not None)
        batches = jnp.stack([real_residuals, unmixing.T @ fake_rows])
        (real_logits, fake_logits), (information, _) = jax.vmap(classify)(batches)
        loss = (jax.nn.softplus(-real_logits) + jax.nn.softplus(fake_logits)).mean()
        return loss, (loss, jax.nn.softplus(-fake_logits).mean(), information)

    def train_discriminator(discriminator: _Discriminator, batch: Any) -> Any:
        (gradient, mixing_gradient), metrics = jax.grad(compute_loss, (0, 1), True)(discriminator, mixing, *batch)
        slopes, biases, output_weights = discriminator
        output_gradient = gradient.output_weights + weight_decay * output_weights
        updated = _Discriminator(
            slopes - _HIDDEN_LEARNING_RATE * shrinkage * gradient.slopes,
            biases - _HIDDEN_LEARNING_RATE * shrinkage * gradient.biases,
            output_weights - _OUTPUT_LEARNING_RATE * 2 / shrinkage * output_gradient,
        )
        return updated, (mixing_gradient, *metrics)

    discriminator, outputs = jax.lax.scan(train_discriminator, discriminator, (real_batches, noise_batches))
    mixing_gradient, discriminator_loss, generator_loss, information = (output.mean(axis=0) for output in outputs)
    gradient = -2 * shrinkage * backpropagate(mixing_gradient)[0]  # The generator descends on the negated loss.
    # The Fisher information matrix of each column's weights. Its own noise term only changes its scale.
    metric = jnp.einsum("ai,aj,ak->jik", mixing, ((1 - identity) * information + 0.3 * identity) / scales**2, mixing)
    weights = _update_generator(weights, gradient, metric, scales[:, None] / scales, progress, game)
    losses = jnp.stack([discriminator_loss, generator_loss, compute_acyclicity(weights**2)])
    return (weights, discriminator), (weights * scales[:, None] / scales, losses)


def _compute_logits(discriminator: _Discriminator, residuals: Any, has_equal_variances: bool) -> Any:
    """Return the log odds that each row is real, and the features' Fisher information for a shift in each residual.

    `residuals` has one row for each variable. Gram-Schmidt whitens each variable's hidden units over the batch, or
    their linear part would hide the weak signal of non-Gaussian noise.
    """
    average = partial(jnp.mean, axis=1, keepdims=True)
    centred = residuals - average(residuals)
    variances = average(centred**2) + 1e-6
    standardised = centred / jnp.sqrt(variances)
    features, derivatives = [standardised], [jnp.ones_like(variances)]
    for slope, bias in zip(discriminator.slopes[..., None], discriminator.biases[..., None], strict=True):
        hidden = jnp.tanh(slope * standardised + bias)
        hidden, derivative = hidden - average(hidden), slope * (1 - average(hidden**2))
        for feature, feature_derivative in zip(features, derivatives, strict=True):
            projection = average(hidden * feature)
            hidden, derivative = hidden - projection * feature, derivative - projection * feature_derivative
        norm = jnp.sqrt(average(hidden**2) + 1e-3)
        features.append(hidden / norm)
        derivatives.append(derivative / norm)
    linear = centred / jnp.sqrt(variances.mean()) if has_equal_variances else standardised
    # The product of two linear terms occurs twice in the bilinear layer.
    outputs = discriminator.output_weights @ jnp.concatenate([linear / 2**0.5, *features[1:]])
    logits = (linear * outputs).sum(axis=0) - jnp.trace(discriminator.output_weights) / 2**0.5
    return logits, (jnp.hstack(derivatives) ** 2).sum(axis=1)


def _update_generator(weights: Any, gradient: Any, metric: Any, noise_ratios: Any, progress: Any, game: _Game) -> Any:
    """Return `weights` after a natural gradient step, which strong correlations between columns do not slow down.

    The sparsity and acyclicity penalties enter as a reweighted ridge penalty, so the step is stable at any weight.
    """

    def interpolate(initial: float, final: float, fraction: Any = progress) -> Any:
        return initial * (final / initial) ** fraction

    strengths = jnp.abs(weights * noise_ratios)
    ridge = game.l1 * interpolate(*_L1_FACTORS) * noise_ratios**2 / (strengths + 0.02) / (1 + strengths)
    # The acyclicity penalty grows late and slowly, so that the data chooses each direction first.
    ridge += 2 * interpolate(*_ACYCLICITY_WEIGHTS, progress**1.5) * jax.grad(compute_acyclicity)(weights**2)
    is_free, identity = game.allowed.T, jnp.eye(len(weights), dtype=jnp.float32)
    hessians = metric / interpolate(*_GENERATOR_LEARNING_RATES) + (ridge.T[..., None] + 1e-3) * identity
    hessians = jnp.where(is_free[:, :, None] * is_free[:, None], hessians, identity)
    steps = jnp.linalg.solve(hessians, ((gradient + ridge * weights).T * is_free)[..., None])[..., 0]
    norms = jnp.sqrt(jnp.abs(jnp.einsum("ji,jik,jk->j", steps, metric, steps)))
    return weights - steps.T / jnp.maximum(norms / _MAX_STEP_NORM, 1)
