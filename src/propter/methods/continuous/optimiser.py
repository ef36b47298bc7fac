"""Orthant-wise L-BFGS (Andrew and Gao 2007), preconditioned by the diagonal of the Hessian.

The variances and the acyclicity penalty both span many orders of magnitude, and the preconditioner
is what lets a few hundred steps do the work of the published optimisers' many thousands.
"""

from collections import deque

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.run import Run
from propter.methods.continuous.objective import SmoothFunction

_HISTORY_SIZE = 8
_MAX_STALLED_ITERATIONS = 5  # Stop when this many iterations together improve the objective by less than `tolerance`.


def minimise_with_l1(
    evaluate_smooth: SmoothFunction,
    weights: Floats,
    l1: Floats,
    is_free: Bools,
    tolerance: float,
    max_iterations: int,
    run: Run,
) -> Floats:
    """Minimise `evaluate_smooth` plus the sum of `l1 * |weights|`, changing only the weights in `is_free`."""
    evaluation = evaluate_smooth(weights)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_HISTORY_SIZE)
    values = [evaluation.value + float(np.vdot(l1, np.abs(weights)))]
    for _ in range(max_iterations):
        entry_signs = -np.sign(evaluation.gradient) * (np.abs(evaluation.gradient) > l1)
        orthant = np.where(weights != 0, np.sign(weights), entry_signs) * is_free
        active = np.flatnonzero(orthant)
        if run.stopped or not len(active):
            break
        pseudo_gradient = (evaluation.gradient + l1 * orthant).ravel()[active]
        step = np.zeros(weights.shape)
        curvature = np.broadcast_to(evaluation.curvature, step.shape).ravel()[active]
        step.ravel()[active] = _compute_direction(pseudo_gradient, curvature, active, history)
        for _ in range(30):  # Backtracking line search.
            trial_weights = weights + step
            trial_weights[trial_weights * orthant < 0] = 0  # A weight may reach zero, but not cross it.
            trial_evaluation = evaluate_smooth(trial_weights)
            if (value := trial_evaluation.value + float(np.vdot(l1, np.abs(trial_weights)))) < values[-1]:
                break
            step *= 0.4
        else:
            if not history:
                break
            history.clear()
            continue
        history.append(((trial_weights - weights).ravel(), (trial_evaluation.gradient - evaluation.gradient).ravel()))
        weights, evaluation = trial_weights, trial_evaluation
        values.append(value)
        if len(values) > _MAX_STALLED_ITERATIONS and values[-_MAX_STALLED_ITERATIONS - 1] - value < tolerance:
            break
    return weights


def _compute_direction(
    pseudo_gradient: Floats, curvature: Floats, active: Ints, history: deque[tuple[Floats, Floats]]
) -> Floats:
    """Return the search direction for the `active` weights, by the L-BFGS two-loop recursion."""
    direction, scale = -pseudo_gradient, 1.0
    corrections: list[tuple[Floats, Floats, float, float]] = []
    for weight_change, gradient_change in reversed(history):
        weight_change, gradient_change = weight_change[active], gradient_change[active]
        if (inner_product := float(weight_change @ gradient_change)) > 1e-18:
            if not corrections:
                scale = float(inner_product / (gradient_change @ (gradient_change / curvature)))
            coefficient = float(weight_change @ direction) / inner_product
            corrections.append((weight_change, gradient_change, inner_product, coefficient))
            direction = direction - coefficient * gradient_change
    direction = direction * scale / curvature
    for weight_change, gradient_change, inner_product, coefficient in reversed(corrections):
        direction += (coefficient - gradient_change @ direction / inner_product) * weight_change
    return direction
