"""Change points in the mean of a series, by CUSUM statistics."""

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import kernel
from propter.stats.factors import compute_whitening_matrix

_MIN_SEGMENT_LENGTH = 4
_MIN_MEAN_SEGMENT_LENGTH = 12  # Shorter segments could approximate any drift.
_MAX_SEGMENTS = 500
_ALPHA = 0.01


def locate_mean_shift(residuals: Floats, margin: int) -> int:
    """Return the index at which one centred series most likely changes its mean, at least `margin` from each end."""
    indices = np.arange(margin, len(residuals) - margin)
    cumulative_sums = np.cumsum(residuals)[indices - 1]
    return int(indices[np.argmax(cumulative_sums**2 / (indices * (len(residuals) - indices)))])


def compute_onset_deviances(scores: Floats) -> Floats:
    """Return, for each index, the deviance of N(0, 1) against a change of mean and a rise of variance from there on."""
    counts = np.arange(len(scores), 0, -1)
    means, mean_squares = (np.cumsum(values[::-1])[::-1] / counts for values in (scores, scores**2))
    variances = np.maximum(mean_squares - means**2, 1)
    return counts * (means**2 + variances - 1 - np.log(variances))


def find_segments(series: Floats) -> Ints | None:
    """Return each observation's segment of constant mean, by multivariate binary segmentation.

    Returns None if there is no change point, or if there are so many that the mean is better described as drifting.
    """
    variable_count, length = series.shape
    cumulative_sums = np.zeros((length + 1, variable_count))
    np.cumsum(_whiten_noise(series), axis=0, out=cumulative_sums[1:])
    # Laurent and Massart's chi-square tail bound, with a union bound over the candidate change points.
    tail_exponent = np.log(length / _ALPHA)
    threshold = variable_count + 2 * np.sqrt(variable_count * tail_exponent) + 2 * tail_exponent
    boundaries, pending = [0, length], [(0, length)]
    while pending:
        start, end = pending.pop()
        if split := _find_best_split(cumulative_sums, start, end, threshold):
            boundaries.append(split)
            pending += [(start, split), (split, end)]
        if len(boundaries) > min(length / _MIN_MEAN_SEGMENT_LENGTH + 2, _MAX_SEGMENTS):
            return None
    # An early split is biased by the other changes in its interval, so each is re-estimated between its neighbours.
    starts = [0]
    for end in sorted(boundaries)[2:]:
        if split := _find_best_split(cumulative_sums, starts[-1], end, threshold):
            starts.append(split)
    return np.searchsorted(starts, np.arange(length), "right") - 1 if len(starts) > 1 else None


def _whiten_noise(series: Floats) -> Floats:
    """Return `series.T` whitened by the within-segment covariance, estimated from first differences."""
    variable_count, length = series.shape
    differences = np.diff(series)
    covariance = differences @ differences.T / (2 * (length - 1)) + 1e-9 * np.eye(variable_count)
    shrinkage = min(2 * variable_count / length + 0.01, 1)
    covariance = (1 - shrinkage) * covariance + shrinkage * np.diag(np.diag(covariance))
    return series.T @ compute_whitening_matrix(covariance).T


@kernel
def _find_best_split(cumulative_sums: Floats, start: int, end: int, threshold: float) -> int:
    """Return the index in `start:end` with the largest CUSUM statistic, or 0 if none exceeds `threshold`."""
    best_split, best_statistic, length = 0, threshold, end - start
    for offset in range(_MIN_SEGMENT_LENGTH, length - _MIN_SEGMENT_LENGTH + 1):
        at_start, at_split, at_end = cumulative_sums[start], cumulative_sums[start + offset], cumulative_sums[end]
        sum_of_squares = 0.0
        for j in range(len(at_start)):
            deviation = at_split[j] - at_start[j] - offset / length * (at_end[j] - at_start[j])
            sum_of_squares += deviation * deviation
        statistic = sum_of_squares * length / (offset * (length - offset))
        if statistic > best_statistic:
            best_split, best_statistic = start + offset, statistic
    return best_split
