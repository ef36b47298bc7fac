"""The losses and acyclicity functions of NOTEARS and DAGMA. Each returns its value, gradient and curvature."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, lapack

from propter.core.arrays import Floats


class ObjectiveValue(NamedTuple):
    value: float
    gradient: Floats
    curvature: Floats  # An estimate of the Hessian's diagonal.


type SmoothFunction = Callable[[Floats], ObjectiveValue]

INFEASIBLE = ObjectiveValue(np.inf, np.empty(0), np.empty(0))  # Outside the domain, or an overflow.


@dataclass(frozen=True)
class LinearLoss:
    """Least squares, or with `unequal_variances` the Gaussian negative log-likelihood with free noise variances."""

    covariance: Floats
    unequal_variances: bool

    def __call__(self, weights: Floats) -> ObjectiveValue:
        unmixing = np.eye(len(weights)) - weights
        residual_covariance, variances = self.covariance @ unmixing, self.covariance.diagonal()[:, None]
        if not self.unequal_variances:
            return ObjectiveValue(0.5 * float(np.vdot(unmixing, residual_covariance)), -residual_covariance, variances)
        noise_variances = np.einsum("ij,ij->j", unmixing, residual_covariance) + 1e-10
        return ObjectiveValue(
            0.5 * np.log(noise_variances).sum(), -residual_covariance / noise_variances, variances / noise_variances
        )


def evaluate_trace_exponential(weights: Floats) -> ObjectiveValue:
    """Evaluate h = tr exp(W∘W) - d, which counts closed walks (Zheng et al. 2018)."""
    squared_weights = weights * weights
    if squared_weights.max() > 1e4:
        return INFEASIBLE
    with np.errstate(all="ignore"):
        walks = 2 * expm(squared_weights).T
    value = walks.trace() / 2 - len(weights)
    return ObjectiveValue(value, walks * weights, np.abs(walks)) if value < 1e30 else INFEASIBLE


def evaluate_log_determinant(weights: Floats, radius: float) -> ObjectiveValue:
    """Evaluate h = -log det(sI - W∘W) + d log s, where s is `radius` (Bello et al. 2022).

    It is defined while the spectral radius of W∘W is below s.
    """
    lu_factors, pivots, _ = lapack.dgetrf(np.eye(len(weights)) - (weights * weights).T / radius)
    walks, is_singular = lapack.dgetri(lu_factors, pivots)
    if is_singular or walks.min() < -1e-9:
        return INFEASIBLE
    walks *= 2 / radius
    return ObjectiveValue(-np.log(np.abs(lu_factors.diagonal())).sum(), walks * weights, np.abs(walks))
