"""Independent component analysis, with a contrast function chosen for each component.

This is symmetric FastICA. Each component's contrast is weighted by its Fisher information, which makes the
fixed point that of maximum likelihood, and keeps Gaussian components from perturbing the others.
"""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.core.run import Run
from propter.stats.factors import compute_matrix_power
from propter.stats.fastmath import f32

_SKEWED, _HEAVY_TAILED, _LIGHT_TAILED = range(3)
_TOLERANCE = 1e-3
# Freezing the contrasts and damping the steps late in the iteration ends any oscillation.
_FREEZE_ITERATION, _DAMPING_INTERVAL = 50, 30


class IndependentComponents(NamedTuple):
    unmixing: Floats  # Each row maps the variables to one source of unit variance.
    contrasts: Ints
    converged: bool


def fit_ica(
    values: Floats,
    run: Run,
    max_iterations: int = 500,
    start: IndependentComponents | None = None,
    tolerance: float = _TOLERANCE,
) -> IndependentComponents:
    """Unmix `values`, which has a centred row for each variable. A warm `start` also fixes the contrasts."""
    variable_count, sample_size = values.shape
    initial = np.eye(variable_count) if start is None else start.unmixing
    whitening = _compute_inverse_root(initial @ (values @ values.T / sample_size) @ initial.T) @ initial
    whitened = (whitening.astype(values.dtype) @ values).astype(f32, copy=False)
    rotation = np.eye(variable_count)
    initial_contrasts = np.full(variable_count, -1) if start is None else start.contrasts
    contrasts, information, sources = initial_contrasts.copy(), np.empty(variable_count), np.empty_like(whitened)
    squared_norms = np.einsum("ij,ij->j", whitened, whitened)
    for iteration in range(max_iterations):
        if run.stopped:
            break
        np.matmul(rotation.astype(f32), whitened, out=sources)
        fixed_contrasts = contrasts if iteration > _FREEZE_ITERATION else initial_contrasts
        _apply_contrasts(sources, squared_norms, fixed_contrasts, contrasts, information)
        gradient, damping = sources @ whitened.T / sample_size, 1 + iteration // _DAMPING_INTERVAL
        curvature = np.maximum(information, 0.01 * information.mean() + 1e-9) * damping
        update = curvature[:, None] * rotation - gradient
        previous, rotation = rotation, _compute_inverse_root(update @ update.T) @ update
        if np.abs(rotation - previous).max() * damping < tolerance:
            return IndependentComponents(rotation @ whitening, contrasts, True)
    return IndependentComponents(rotation @ whitening, contrasts, False)


def _compute_inverse_root(matrix: Floats) -> Floats:
    return compute_matrix_power(matrix, -0.5, relative_floor=1e-12)


@subroutine
def _evaluate_contrast(contrast: int, y: float) -> tuple[float, float]:
    """Return the contrast's derivative g(y), and g'(y). The first two contrasts grow slowly, to resist outliers."""
    if contrast == _SKEWED:
        root = np.sqrt(f32(4) + y * y)
        return root - f32(2), y / root
    if contrast == _HEAVY_TAILED:
        inverse_root = f32(1) / np.sqrt(f32(0.5) + y * y)
        return y * inverse_root, f32(0.5) * inverse_root * inverse_root * inverse_root
    return y * y * y, f32(3) * y * y


@subroutine
def _fit_contrast(
    contrast: int, source: Floats, squared_norms: Floats, other_count: int
) -> tuple[float, float, float, float]:
    """Fit the nonlinear part of g to the score function. Return its Fisher information, weight, mean and slope.

    A random scale that all sources share, such as a recording's gain, gives heavy tails in every direction, and so
    identifies none. Weighting g' by the other sources' sum of squares in each observation discounts those tails.
    """
    total = sum_of_squares = cross_product = derivative_sum = f32(0)
    for i in range(len(source)):
        g, derivative = _evaluate_contrast(contrast, source[i])
        total += g
        sum_of_squares += g * g
        cross_product += g * source[i]
        derivative_sum += derivative * (squared_norms[i] - source[i] * source[i])
    size = len(source)
    stein_discrepancy = (derivative_sum / other_count - cross_product) / size
    weight = stein_discrepancy / max(sum_of_squares / size - (total / size) ** 2 - (cross_product / size) ** 2, 1e-4)
    return weight * stein_discrepancy, weight, total / size, cross_product / size


@kernel
def _apply_contrasts(
    sources: Floats, squared_norms: Floats, fixed_contrasts: Ints, contrasts: Ints, information: Floats
) -> None:
    """Overwrite each source with the nonlinear part of its fitted score function.

    Where `fixed_contrasts` is -1, the most informative contrast is used. `contrasts` and `information` are outputs.
    """
    for j in range(len(sources)):
        source, fixed_contrast = sources[j], fixed_contrasts[j]
        best_fit = (-1.0, 0.0, 0.0, 0.0)
        for contrast in range(_LIGHT_TAILED + 1):
            if fixed_contrast < 0 or fixed_contrast == contrast:
                fit = _fit_contrast(contrast, source, squared_norms, len(sources) - 1)
                if fit[0] > best_fit[0]:
                    best_fit, contrasts[j] = fit, contrast
        information[j], contrast = best_fit[0], contrasts[j]
        weight, mean, slope = f32(best_fit[1]), f32(best_fit[2]), f32(best_fit[3])
        for i in range(len(source)):
            source[i] = weight * (_evaluate_contrast(contrast, source[i])[0] - mean - slope * source[i])
