"""NOTEARS-MLP's optimisation: one multilayer perceptron for each column, under an augmented Lagrangian."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from propter.core.arrays import Bools, Floats
from propter.core.run import Run
from propter.methods.continuous.autodiff import compute_acyclicity

_BATCH_SIZE, _STEPS_PER_ROUND, _ROUNDS = 128, 300, 14
_ADAM = optax.scale_by_adam(b2=0.99)


def fit_perceptrons(
    rows: Floats, allowed: Bools, initial_dag: Bools | None, l1: float, l2: float, hidden_units: int, run: Run
) -> Floats:
    """Return the norm of each network's first-layer weights from each column.

    With an `initial_dag`, each noise term has its own variance. Without one, the loss is the published least squares.
    """
    column_count, rng = len(allowed), run.create_rng()
    scale = 0.02 if initial_dag is None else initial_dag[..., None]
    input_weights = scale * rng.standard_normal((column_count, column_count, hidden_units))
    bias, output_weights = rng.standard_normal((2, column_count, hidden_units)) * [[[0.5]], [[0.3]]]
    weights = jax.tree.map(
        jnp.float32, (input_weights * allowed[..., None], bias, output_weights, np.zeros(column_count))
    )
    multiplier, rho, violation = (0.0, 1.0, np.inf) if initial_dag is None else (10.0, 1e3, np.inf)
    round_count = _ROUNDS if initial_dag is None else _ROUNDS // 3
    for round_index in range(round_count):
        run.report_progress("Enforcing acyclicity", round_index, round_count)
        if run.stopped:
            break
        batches = rows[rng.integers(len(rows), size=(_STEPS_PER_ROUND, _BATCH_SIZE))].astype(np.float32)
        learning_rate = 0.05 / (1 + round_index / 2)
        # The networks first learn `initial_dag`, or a reversed edge could prevail because it is learnt faster.
        is_free = initial_dag if initial_dag is not None and round_index < 2 else allowed
        hyperparameters = np.array([l1, l2, multiplier, rho, learning_rate], np.float32)
        weights, new_violation = _solve_subproblem(weights, batches, is_free, hyperparameters, initial_dag is not None)
        multiplier, rho = multiplier + rho * float(new_violation), rho * (10 if new_violation > violation / 4 else 1)
        violation = float(new_violation)
    return np.linalg.norm(np.asarray(weights[0], np.float64), axis=2)


@partial(jax.jit, static_argnames="unequal_variances")
def _solve_subproblem(weights: Any, batches: Any, allowed: Any, hyperparameters: Any, unequal_variances: bool) -> Any:
    l1, l2, multiplier, rho, learning_rate = hyperparameters

    def compute_lagrangian(weights: Any, rows: Any) -> Any:
        input_weights, bias, output_weights, offset = weights
        hidden = jax.nn.sigmoid(jnp.tensordot(rows, input_weights, 1) + bias)
        mean_squared_errors = ((rows - (hidden * output_weights).sum(axis=2) - offset) ** 2).mean(axis=0)
        h = compute_acyclicity((input_weights**2).sum(axis=2))
        loss = 0.5 * (jnp.log(mean_squared_errors + 1e-6) if unequal_variances else mean_squared_errors).sum()
        squared_norm = (input_weights**2).sum() + (output_weights**2).sum()
        regularisation = l1 * jnp.abs(input_weights).sum() + l2 / 2 * squared_norm
        return loss + regularisation + multiplier * h + rho / 2 * h**2

    def take_step(state: Any, inputs: Any) -> Any:
        (weights, adam_state), (rows, rate_factor) = state, inputs
        updates, adam_state = _ADAM.update(jax.grad(compute_lagrangian)(weights, rows), adam_state)
        input_weights, *other_weights = jax.tree.map(
            lambda weight, update: weight - learning_rate * rate_factor * update, weights, updates
        )
        return ((input_weights * allowed[..., None], *other_weights), adam_state), None

    rate_factors = jnp.sin(jnp.linspace(0.1, np.pi, len(batches), dtype=jnp.float32))
    (weights, _), _ = jax.lax.scan(take_step, (weights, _ADAM.init(weights)), (batches, rate_factors))
    return weights, compute_acyclicity((weights[0] ** 2).sum(axis=2))
