"""Regression with autoregressive errors, by conditional least squares.

The model is `y = b @ x + u`, with `u[t] = sum(phi[k] * u[t - error_lags[k]]) + e[t]`. The first axis of `responses`
and of `features` holds the current step, and then each error lag. The last axis holds the rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.signal import lfilter

from propter.core.arrays import Floats
from propter.stats.least_squares import fit_normal_equations

RCOND = 1e-10
_MAX_ITERATIONS, _MAX_HALVINGS = 30, 5
_MIN_DEVIANCE_GAIN = 1e-3


class AutoregressiveFit(NamedTuple):
    """`parameters` are `b`, then `phi`. `jacobian` has the derivative of the fitted values by each in a row."""

    parameters: Floats
    innovations: Floats
    jacobian: Floats

    @property
    def residual_sum_of_squares(self) -> float:
        return float(self.innovations @ self.innovations)

    def invert_information(self) -> Floats:
        """Return the parameters' covariance for innovations of unit variance."""
        return np.linalg.pinv(self.jacobian @ self.jacobian.T, RCOND, hermitian=True)


def fit_generalised_least_squares(responses: Floats, features: Floats, phi: Floats) -> AutoregressiveFit:
    """Return the fit for given autoregressive coefficients `phi`."""
    polynomial = np.append(1, -phi)
    response, whitened = polynomial @ responses, np.tensordot(polynomial, features, 1)
    slopes = fit_normal_equations(response, whitened, RCOND)
    lagged_errors = responses[1:] - slopes @ features[1:]
    return AutoregressiveFit(np.append(slopes, phi), response - slopes @ whitened, np.vstack([whitened, lagged_errors]))


def fit_autoregressive_errors(responses: Floats, features: Floats, initial_phi: Floats) -> AutoregressiveFit:
    """Minimise the innovations' sum of squares by Gauss-Newton steps in `phi`, with `b` profiled out."""
    fit, count = fit_generalised_least_squares(responses, features, initial_phi), features.shape[1]
    for _ in range(_MAX_ITERATIONS if len(initial_phi) else 0):
        step = fit_normal_equations(fit.innovations, fit.jacobian, RCOND)[count:]
        for halving in range(_MAX_HALVINGS):
            trial = fit_generalised_least_squares(responses, features, fit.parameters[count:] + step / 2**halving)
            if (gain := fit.residual_sum_of_squares - trial.residual_sum_of_squares) >= 0:
                break
        fit = trial if gain >= 0 else fit
        if gain * responses.shape[1] <= _MIN_DEVIANCE_GAIN * fit.residual_sum_of_squares:
            break
    return fit


def compute_score_bias(basis: Floats, lags: Sequence[int], coefficients: Floats) -> Floats:
    """Return minus the expected product of each lag of an autoregression with its unit-variance residuals.

    It is not zero, because projecting out the orthonormal rows `basis` mixes earlier innovations into each residual
    (Hurwicz 1950; Kiviet and Phillips 1993). It is zero for an explosive autoregression, to which that does not apply.
    """
    polynomial = np.zeros(max(lags, default=0) + 1)
    polynomial[[0, *lags]] = np.append(1, -coefficients)
    if not lags or np.abs(np.roots(polynomial)).max(initial=0) >= 1:
        return np.zeros(len(lags))
    filtered = lfilter([1.0], polynomial, basis)
    return np.array([np.vdot(basis[:, lag:], filtered[:, :-lag]) for lag in lags])
