"""GAGAN's adversarial game for an additive nonlinear generator, with a gate on each edge.

As in SAM (Kalainathan et al. 2022), a fake row is a real one with a single column regenerated, and each column has its
own discriminator. Its features are the products of that column's residual with the basis functions of another column,
which have mean 0 on fake rows. Its optimal weights are their means on real rows, so training needs only the covariance
of the basis functions.
"""

from itertools import pairwise

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.methods.continuous.game import TrainingResult, build_training_curves
from propter.scores.noise import NoiseModels
from propter.stats.entropy import estimate_negentropies
from propter.stats.factors import compute_whitening_matrix
from propter.stats.least_squares import solve_ridge
from propter.stats.special import compute_logistic

STEPS = 150
_ACYCLICITY_WEIGHTS = (0.2, 3.0)  # The initial and final weight of h(gates).
_INITIAL_TEMPERATURE = 0.2
_GATE_NOISE_SCALE = 0.5  # The scale of the logistic noise in a gate's log odds, which makes the seeds differ.
_MAX_CYCLE_LENGTH = 7  # A cycle of k edges adds 1 / (k - 1)! to h, so longer ones are negligible.


class AdditiveGame:
    """Divergences and penalties are in nats per row."""

    def __init__(self, models: NoiseModels) -> None:
        self._blocks = [slice(*bounds) for bounds in pairwise(models.moments.offsets)]
        basis = np.concatenate([_whiten_basis(models.features[block].astype(float)) for block in self._blocks])
        self._covariance = basis @ basis.T / basis.shape[1]
        self._basis, self._block_sizes = basis.astype(np.float32), models.moments.block_sizes
        self._linear_indices = models.moments.offsets[:-1]  # The index of each column's linear term in the basis.
        self._targets = self._covariance[:, self._linear_indices]
        # A discrete column is non-Gaussian whatever its parents, so its negentropy is no evidence.
        self._is_continuous = np.array([not column.is_discrete for column in models.table.columns])

    def train_generators(
        self,
        constraints: Constraints,
        edge_penalty: float,
        units: Floats | None,
        step_count: int,
        seed_count: int,
        run: Run,
    ) -> TrainingResult:
        """Train all seeds as one batch. Noise variances are 1 in the given `units`, or learnt if that is None.

        A gate is the probability that its edge is present. The gates are annealed towards 0 or 1 as the temperature
        falls and the acyclicity penalty grows.
        """
        rng, column_count, history = run.create_rng(), len(self._blocks), []
        targets = self._targets * (1 if units is None else units)
        covariance = self._covariance.astype(np.float32)  # One product with this matrix dominates the running time.
        weights = np.zeros((seed_count, *targets.shape), np.float32)
        noise_variances = np.ones((seed_count, column_count))
        gates, explained_variances = np.zeros((2, seed_count, column_count, column_count))
        temperatures = np.geomspace(_INITIAL_TEMPERATURE, max(edge_penalty / 4, 1e-6), step_count)
        schedule = zip(temperatures, np.geomspace(*_ACYCLICITY_WEIGHTS, step_count), strict=True)
        for step, (temperature, acyclicity_weight) in enumerate(schedule):
            run.report_progress("Training", step, step_count)
            if run.stopped:
                break
            totals = np.zeros(2)
            for cause in rng.permutation(column_count):
                block, is_allowed = self._blocks[cause], constraints.allowed_parents[:, cause]
                # The discriminators' optimal weights on this cause's basis, and the coefficients that cancel them.
                discriminator_weights = targets[block] - covariance[block] @ weights
                coefficients = weights[:, block] + discriminator_weights
                effect_variances = (coefficients**2).sum(axis=1)
                # The residual variance, and the divergence that each discriminator would detect, if this gate were 0.
                cross_terms = 2 * (weights[:, block] * coefficients).sum(axis=1)
                residual_variances = np.maximum(noise_variances + cross_terms - explained_variances[:, cause], 1e-6)
                if units is None:
                    divergence = -np.log(np.maximum(1 - effect_variances / residual_variances, 1e-4)) / 2
                else:
                    divergence = effect_variances / 2
                cycle_gradient = _compute_cycle_gradient(cause, gates)
                gain = divergence - edge_penalty - acyclicity_weight * cycle_gradient
                # A gate's prior odds are 1 / column_count, or spurious cycles would close all gates on a wide table.
                log_odds = gain / temperature - np.log(column_count)
                probability = compute_logistic(log_odds + rng.logistic(0, _GATE_NOISE_SCALE, divergence.shape))
                gate = gates[:, cause] = np.where(constraints.required[cause], 1, probability * is_allowed)
                weights[:, block], explained_variances[:, cause] = coefficients * gate[:, None], effect_variances * gate
                noise_variances = residual_variances - explained_variances[:, cause]
                totals += np.vdot(divergence * is_allowed, 1 - gate), np.vdot(gate, cycle_gradient)
            history.append(totals / seed_count)
        curves = build_training_curves(history, "discriminator's lead", "cycles")
        return TrainingResult(np.sqrt(explained_variances) * (gates > 0.5), curves)

    def compute_divergence(self, dag: Bools) -> float:
        """Return, up to a constant, the divergence between the data and a generator with the edges of `dag`.

        That is the entropy of its residuals, because it samples each noise term from them.
        """
        weights = np.zeros(self._targets.shape, np.float32)
        for column, terms in enumerate(np.repeat(dag, self._block_sizes, axis=0).T):
            weights[terms, column] = solve_ridge(self._covariance[np.ix_(terms, terms)], self._targets[terms, column])
        residuals = self._basis[self._linear_indices] - weights.T @ self._basis
        return float(
            np.log(residuals.std(axis=1) + 1e-5).sum() - estimate_negentropies(residuals[self._is_continuous]).sum()
        )


def _whiten_basis(basis: Floats) -> Floats:
    """Return an orthonormal basis. Cholesky whitening keeps the linear term first."""
    return compute_whitening_matrix(basis @ basis.T / basis.shape[1], 1e-6) @ basis


def _compute_cycle_gradient(node: int, gates: Floats) -> Floats:
    """Return the derivative of h = tr exp(gates) in each gate out of `node`: the weighted walks back to `node`."""
    total = walks = gates[:, :, node, None]
    for length in range(2, _MAX_CYCLE_LENGTH):
        walks = gates @ walks / length
        total = total + walks
    return total[..., 0]
