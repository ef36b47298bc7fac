"""Segmented regression with autoregressive errors, for a treatment that changes at a few known times."""

import numpy as np

from propter.effects.estimators.distributed_lags import Response
from propter.effects.estimators.estimate import Estimate


def estimate_step_effect(response: Response, steps: slice) -> Estimate:
    """Return the mean of a single equation's `response` over `steps`.

    With autocorrelated errors, the few residuals at a change carry much of the weight, so the variance is the model's
    and not a sandwich. It is sensitive to the autoregressive coefficients, so their sampling error reduces its degrees
    of freedom (Satterthwaite 1946; Turner et al. 2021).
    """
    (equation,), (gradients,), sample = response.equations, response.gradients, response.sample
    fit, slope_count = equation.fit, equation.features.shape[1]
    direction = gradients[steps].mean(axis=0) @ equation.covariance
    weights, degrees = direction @ fit.jacobian, max(len(equation.steps) - equation.parameter_count, 1)
    influence = np.zeros(sample.step_count)
    influence[equation.steps] = weights * np.sqrt(fit.residual_sum_of_squares / len(equation.steps))
    # The derivative of the logarithm of the variance by each autoregressive coefficient.
    sensitivities = 2 * direction[:slope_count] @ equation.features[1:] @ weights / (weights @ weights or 1)
    covariance = equation.covariance[slope_count:, slope_count:] * fit.residual_sum_of_squares / degrees
    return Estimate(
        float(response.values[steps].mean()),
        influence,
        "interrupted_time_series",
        parameter_count=equation.parameter_count,
        max_degrees=2 / (2 / degrees + float(sensitivities @ covariance @ sensitivities)),
    )
