"""Least squares over the probability simplex."""

import numpy as np
lazy from scipy.optimize import nnls

from propter.core.arrays import Floats


def fit_simplex_weights(target: Floats, features: Floats, ridge: float) -> Floats:
    """Return `weights >= 0` with a sum of 1 that minimise `|weights @ features - target|² + ridge * |weights|²`.

    On the simplex the objective is `|weights @ A|²`, for one matrix `A`. Its minimiser is proportional to that of
    `|u @ A|² + (sum(u) - 1)²` over `u >= 0` (Lawson and Hanson 1974, chapter 23), so one NNLS call is exact.
    """
    count = len(features)
    system = np.vstack([(features - target).T, np.sqrt(ridge) * np.eye(count)])
    system = np.vstack([np.linalg.qr(system / (np.linalg.norm(system) or 1), mode="r"), np.ones(count)])
    weights = nnls(system, np.append(np.zeros(count), 1), maxiter=30 * count)[0]
    return weights / weights.sum()
