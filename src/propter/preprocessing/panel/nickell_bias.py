"""The bias of fixed-effects autoregressions in short panels (Nickell 1981), and its correction.

A series' mean contains part of each of its innovations. Demeaning therefore correlates each innovation with earlier
values, which biases the autocorrelation downwards. That correlation is a function of the coefficients, so the moment
equations can be solved for the unbiased coefficients (Breitung, Kripfganz and Hayakawa 2022).
"""

from collections.abc import Sequence

import numpy as np

from propter.core.arrays import Floats, Ints

_MAX_ITERATIONS, _TOLERANCE = 60, 1e-5
_MAX_HORIZON = 200
# Upper bounds on the iteration's contraction rate: a constant, and a numerator over the mean length of a series.
_MAX_RATE, _MAX_RATE_TIMES_LENGTH = 0.7, 2.5


def is_short_panel(series: Ints) -> bool:
    """Return whether the bias, of order 1 / series length, is large relative to the sampling error."""
    return bool(10 * (series.max() + 1) ** 2 > len(series) and series.max() > 0)


def estimate_bias_correction(
    covariance: Floats, lags: Sequence[int], series: Ints, times: Ints
) -> tuple[Floats, float]:
    """Return what to add to the autoregressive coefficients, and the corrected estimator's relative efficiency.

    `covariance` is within series: of the variables at lag 0, then of the same variables at each of `lags`.
    """
    variable_count = len(covariance) // (len(lags) + 1)
    present, past = slice(variable_count), slice(variable_count, None)
    past_covariance, cross_covariance = covariance[past, past], covariance[present, past]
    past_precision = np.linalg.pinv(past_covariance, 1e-8, hermitian=True)
    biased_coefficients = cross_covariance @ past_precision
    residual_covariance = covariance[present, present] - biased_coefficients @ cross_covariance.T
    weights = _compute_demeaning_weights(series, times)
    residual_fraction = 1 - len(np.unique(series)) / len(series)
    correction, previous_norm, rate = np.zeros_like(biased_coefficients), np.inf, 0.0
    for _ in range(_MAX_ITERATIONS):
        noise_covariance = (residual_covariance + correction @ past_covariance @ correction.T) / residual_fraction
        responses = _compute_impulse_responses(biased_coefficients + correction, lags, len(weights))
        moments = [np.tensordot(weights[lag:], responses[: len(weights[lag:])], 1) @ noise_covariance for lag in lags]
        update = np.vstack(moments).T @ past_precision - correction
        norm = float(np.linalg.norm(update))
        # Near a unit root there may be no fixed point, so the iteration also stops when its updates start to grow.
        if not _TOLERANCE < norm < previous_norm:
            break
        correction, previous_norm, rate = correction + update, norm, norm / previous_norm
    # The iteration amplifies the coefficients' sampling error by 1 / (1 - rate).
    return correction, (1 - min(rate, _MAX_RATE, _MAX_RATE_TIMES_LENGTH * (1 - residual_fraction))) ** 2


def _compute_demeaning_weights(series: Ints, times: Ints) -> Floats:
    """Return, for each time difference, the average weight in a row's series mean of the row that much earlier."""
    lengths, horizon = np.bincount(series)[series], min(int(np.ptp(times)) + 1, _MAX_HORIZON)
    weights = np.zeros(horizon)
    for offset in range(1, min(int(lengths.max()), horizon)):
        differences = times[offset:] - times[:-offset]
        is_paired = (series[offset:] == series[:-offset]) & (differences < horizon) & (differences > 0)
        weights += np.bincount(differences[is_paired], 1 / lengths[offset:][is_paired], horizon)
    return weights / len(series)


def _compute_impulse_responses(coefficients: Floats, lags: Sequence[int], horizon: int) -> Floats:
    """Return the impulse responses by step, response and impulse, clipped in case the process is explosive."""
    variable_count = len(coefficients)
    responses = np.zeros((horizon, variable_count, variable_count))
    responses[0] = np.eye(variable_count)
    for step in range(1, horizon):
        for block, lag in zip(np.hsplit(coefficients, len(lags)), lags, strict=True):
            if lag <= step:
                responses[step] += block @ responses[step - lag]
        responses[step] = np.clip(responses[step], -10, 10)
    return responses
