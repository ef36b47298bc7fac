"""Serial dependence: sample autocorrelation, and the variance inflation that it causes."""

import math

import numpy as np

from propter.core.arrays import Floats, Ints

_MAX_BATCHES = 20
_MIN_BATCH_LENGTH = 10
_MIN_DEPENDENCE_Z = 4.0
_MIN_BLOCK_COUNT, _MAX_LAG = 8, 200
_BLOCK_LENGTH_FACTOR = 6  # In integrated autocorrelation times.


def compute_lag_one_autocorrelation(series: Floats, min_variance: float = 1e-6) -> Floats:
    """Return the lag-1 autocorrelation of each centred row. It shrinks to 0 below a variance of `min_variance`."""
    sum_of_squares = np.maximum(np.einsum("ij,ij->i", series, series), min_variance * series.shape[1])
    return np.einsum("ij,ij->i", series[:, 1:], series[:, :-1]) / sum_of_squares


def compute_autocorrelation(series: Floats, max_lag: int) -> Floats:
    """Return the sample autocorrelation of one series at lags 1 to `max_lag`, by FFT."""
    padded_length = 1 << (len(series) + max_lag).bit_length()
    lagged_products = np.fft.irfft(np.abs(np.fft.rfft(series - series.mean(), padded_length)) ** 2)
    return lagged_products[1 : max_lag + 1] / max(lagged_products[0], 1e-12)


def estimate_variance_inflation(residuals: Floats, predictors: Floats) -> Floats:
    """Return, for each predictor, the ratio of its coefficient's robust variance to its i.i.d. variance; at least 1.

    The robust variance is the larger of White's, for heteroscedasticity, and that of batch means, for serial
    dependence and time-varying coefficients. Each predictor must be residualised on the others.
    """
    scores, batch_count = predictors * residuals, min(_MAX_BATCHES, max(len(residuals) // _MIN_BATCH_LENGTH, 2))
    scores -= scores.mean(axis=1, keepdims=True)
    batch_sums = np.add.reduceat(scores, np.arange(batch_count) * len(residuals) // batch_count, axis=1)
    # With few batches this variance is noisy, so it is discounted by its relative standard error.
    batch_variance = np.square(batch_sums).sum(axis=1) / (1 + math.sqrt(2 / batch_count))
    iid_variance = np.square(predictors).sum(axis=1) * residuals.var() + 1e-300
    return np.maximum(np.maximum(np.square(scores).sum(axis=1), batch_variance) / iid_variance, 1)


def find_dependent_blocks(scores: Floats) -> Ints | None:
    """Return codes of consecutive blocks that are long enough to be nearly independent, or None if `scores` are."""
    autocorrelation_time, max_length = 1.0, len(scores) // _MIN_BLOCK_COUNT
    for lag in range(1, min(max_length, _MAX_LAG)):
        products = scores[lag:] * scores[:-lag]
        if products.sum() <= (_MIN_DEPENDENCE_Z if lag == 1 else 1) * np.sqrt(products @ products):
            break
        autocorrelation_time += 2 * products.sum() / (scores @ scores)
    if autocorrelation_time == 1:
        return None
    return np.arange(len(scores)) // min(int(_BLOCK_LENGTH_FACTOR * autocorrelation_time), max_length)
