"""GAGAN's adversarial game for a linear generator with arbitrary noise distributions.

The generator samples each noise term independently from its own residuals, and solves x = xW + noise. The discriminator
first inverts those equations, so that a fake row is independent noise. Its features are the products of each residual
with functions of every other. Its optimal weights have a closed form, and so does its mean output on fake rows.
So no fake row is sampled, and the discriminator never lags behind the generator, as it does in a sampled GAN.
"""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.methods.continuous.game import TrainingResult, build_training_curves
from propter.methods.continuous.objective import INFEASIBLE, ObjectiveValue, evaluate_trace_exponential
from propter.methods.continuous.optimiser import minimise_with_l1
from propter.preprocessing.view import SearchView
from propter.stats.least_squares import fit_edge_coefficients

STEPS = 60
MAX_ROWS = 10_000
_ACYCLICITY_WEIGHTS = (0.01, 100.0)  # The initial and final weight of h(W).
_INNER_STEPS = 15
_DEFAULT_L1 = 1.5  # In standard errors of a weight.
_NO_PENALTY = ObjectiveValue(0.0, np.zeros(1), np.zeros(1))


class Discriminator(NamedTuple):
    """Fisher's discriminant between real and fake rows, in terms of standardised residuals.

    Attributes:
        gradient: the derivative of its mean output on fake rows, as the row's noise is added to the column's.
        information: its Fisher information for a shift in each column's noise: 1 if that is Gaussian, otherwise more.
        correlation, scales: of the residuals.
    """

    gradient: Floats
    information: Floats
    correlation: Floats
    scales: Floats

    def compute_divergence(self, pairs: Bools) -> float:
        """Return the approximate divergence between real and fake rows in these `pairs`, in nats per row."""
        return float((self.gradient**2 / self.information)[pairs].sum() / 4)


def fit_discriminator(values: Floats, weights: Floats) -> Discriminator:
    """Return the optimal discriminator against the generator `weights`. `values` has one row for each variable."""
    column_count, row_count = values.shape
    residuals = (np.eye(column_count) - weights.T).astype(np.float32) @ values
    scales = np.sqrt(np.einsum("in,in->i", residuals, residuals) / row_count) + np.float32(1e-4)
    # The residual detects correlation, its tanh detects kurtosis, and the square of that detects skewness.
    features = np.empty((column_count, 3, row_count), np.float32)
    standardised = np.divide(residuals, scales[:, None], out=features[:, 0])
    bounded = np.tanh(standardised, out=features[:, 1])
    squares = np.square(bounded, out=features[:, 2])
    means = features.mean(axis=2)
    # The mean of each product is this on real rows, and 0 on fake ones.
    products = features.reshape(-1, row_count) @ standardised.T / row_count
    products = products.reshape(column_count, 3, column_count).astype(float)
    feature_covariance = np.einsum("jan,jbn->jab", features, features) / row_count - means[:, :, None] * means[:, None]
    # Without a ridge, a column with few values would have infinite Fisher information.
    precision = np.linalg.inv(feature_covariance + np.diag([1e-4, 0.01, 0.01]) / np.sqrt(row_count))
    discriminant = precision @ products
    # A small change in the generator moves a fake row's features by their mean derivatives.
    skew_derivative = 2 * (means[:, 1] - np.einsum("jn,jn->j", bounded, squares) / row_count)
    derivatives = np.column_stack([np.ones(column_count), 1 - means[:, 2], skew_derivative])
    gradient = np.einsum("ja,jai->ij", derivatives, discriminant) * (1 - np.eye(column_count))
    information = np.maximum(np.einsum("ja,jab,jb->j", derivatives, precision, derivatives), 1)
    return Discriminator(gradient, information, products[:, 0], scales.astype(float))


def train_generators(
    table: SearchView, constraints: Constraints, l1: float | None, step_count: int, seed_count: int, run: Run
) -> TrainingResult:
    """Train `seed_count` generators: the first from zero weights, the others from random ones on bootstrap samples."""
    values, allowed = _get_float32_values(table), constraints.allowed_parents.T
    penalty = (_DEFAULT_L1 / np.sqrt(table.median_effective_row_count) if l1 is None else l1) * ~constraints.required
    # Cycles are unpenalised at first, so that the data chooses each direction before any is ruled out.
    schedule = np.append(np.zeros(step_count // 2), np.geomspace(*_ACYCLICITY_WEIGHTS, step_count - step_count // 2))
    trained_weights, history = np.zeros((seed_count, *allowed.shape)), []
    for seed in range(seed_count):
        rng = run.create_rng(seed)
        sample = values.take(rng.integers(values.shape[1], size=values.shape[1]), axis=1) if seed else values
        sample = sample - sample.mean(axis=1, keepdims=True)
        weights = rng.normal(0, 0.3 / np.sqrt(table.column_count), allowed.shape) * allowed * (seed > 0)
        for step, acyclicity_weight in enumerate(schedule):
            run.report_progress("Training", seed * step_count + step, seed_count * step_count)
            if run.stopped:
                break
            discriminator = fit_discriminator(sample, weights)
            weights = _update_generator(discriminator, weights, penalty, acyclicity_weight, allowed, run)
            trained_weights[seed] = weights
            if not seed:
                divergence = discriminator.compute_divergence(allowed | allowed.T)
                history.append(np.array([divergence, evaluate_trace_exponential(weights).value]))
    return TrainingResult(trained_weights, build_training_curves(history, "discriminator's lead", "acyclicity h(W)"))


def compute_dag_divergence(dag: Bools, table: SearchView, pairs: Bools) -> float:
    """Return the divergence that the optimal discriminator detects for a generator with the edges of `dag`."""
    discriminator = fit_discriminator(_get_float32_values(table), fit_edge_coefficients(table.covariance, dag))
    return discriminator.compute_divergence(pairs)


def compute_null_divergence(table: SearchView, pairs: Bools) -> float:
    """Return the divergence that the optimal discriminator is expected to detect for the true model."""
    return float(pairs.sum() / 4 / table.median_effective_row_count)


def _get_float32_values(table: SearchView) -> Floats:
    return np.ascontiguousarray(table.centred_imputed_values, np.float32)


def _update_generator(
    discriminator: Discriminator,
    initial_weights: Floats,
    l1: Floats,
    acyclicity_weight: float,
    allowed: Bools,
    run: Run,
) -> Floats:
    """Return the weights after a proximal step against `discriminator`, with L1 and acyclicity penalties.

    The step is measured in the generated distribution, not in the weights. That natural gradient lets
    all edges between a hub and its children reverse together.
    """
    gradient, information, correlation, scales = discriminator
    off_diagonal = 1 - np.eye(len(initial_weights))
    noise_loadings = scales[:, None] * np.linalg.inv(np.eye(len(initial_weights)) - initial_weights)
    # The eigenvalue floor keeps the metric positive. The damping shortens steps while the divergence is large.
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    floored_correlation = (eigenvectors * np.maximum(eigenvalues, 1)) @ eigenvectors.T
    damped_information = information + 0.1 + np.abs(gradient).max() / 3
    curvature = np.outer(
        np.einsum("ai,ai->i", noise_loadings, floored_correlation @ noise_loadings), damped_information / scales**2
    )

    def evaluate_loss(weights: Floats) -> ObjectiveValue:
        if (h := evaluate_trace_exponential(weights) if acyclicity_weight else _NO_PENALTY) is INFEASIBLE:
            return INFEASIBLE
        mixing_step = noise_loadings @ (weights - initial_weights) / scales * off_diagonal
        proximal_gradient = (floored_correlation @ mixing_step * damped_information + mixing_step.T) * off_diagonal
        return ObjectiveValue(
            float(np.vdot(mixing_step, proximal_gradient / 2 - gradient)) + acyclicity_weight * h.value,
            noise_loadings.T @ (proximal_gradient - gradient) / scales + acyclicity_weight * h.gradient,
            curvature + acyclicity_weight * h.curvature,
        )

    return minimise_with_l1(evaluate_loss, initial_weights, l1 / scales, allowed, 1e-6, _INNER_STEPS, run)
