"""Negentropy, a nonparametric measure of non-Gaussianity, from a binned kernel density estimate."""

import math
from typing import Any

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.stats.fastmath import f32

_int32: Any = np.int32
# The density is evaluated at every `_STRIDE`-th bin. Those points are `_SPACING` standard deviations apart.
_BIN_COUNT, _STRIDE, _SPACING = 512, 4, 0.125
# A Hann window. With less smoothing, a search would add false parents just to sharpen the edge of a bounded density.
_WINDOW = (np.sin(np.pi * (np.arange(24) + 0.5) / 24) ** 2 / 12 * _STRIDE).astype(np.float32)
_WINDOW_VARIANCE = float((_WINDOW @ (np.arange(24) - 11.5) ** 2 / _STRIDE + 1 / 12) * (_SPACING / _STRIDE) ** 2)


def allocate_histogram() -> Ints:
    """Return the scratch buffer for `estimate_negentropy`."""
    return np.zeros(2 * _BIN_COUNT, np.int32)


def estimate_negentropies(samples: Floats) -> Floats:
    """Return `estimate_negentropy` of each row."""
    histogram = allocate_histogram()
    return np.array([estimate_negentropy(row, histogram) for row in np.ascontiguousarray(samples, np.float32)])


@kernel
def estimate_negentropy(sample: Floats, histogram: Ints) -> float:
    """Return the entropy of a Gaussian with the variance of `sample`, minus the entropy of `sample`, in nats."""
    size = len(sample)
    mean, std = compute_mean_and_std(sample)
    if size < 2 or not std > 0:
        return 0.0
    counts, bin_indices = histogram[:_BIN_COUNT], histogram[_BIN_COUNT:]
    counts[:] = 0
    scale = np.float32(_STRIDE / (std * _SPACING))
    shift = np.float32(_BIN_COUNT / 2 - mean * _STRIDE / (std * _SPACING))
    for start in range(0, size, len(bin_indices)):
        chunk = sample[start : start + len(bin_indices)]
        for i in range(len(chunk)):  # Separate from the counting loop, so that it vectorises.
            bin_indices[i] = min(max(_int32(chunk[i] * scale + shift), len(_WINDOW)), _BIN_COUNT - 1 - len(_WINDOW))
        for i in range(len(chunk)):
            counts[np.uint32(bin_indices[i])] += 1
    entropy = 0.0
    for start in range(0, _BIN_COUNT - len(_WINDOW), _STRIDE):
        mass, window_counts = f32(0), counts[start : start + len(_WINDOW)]
        for k in range(len(_WINDOW)):
            mass += _WINDOW[k] * f32(window_counts[k])
        if mass > 0:
            entropy -= mass * math.log(mass / (size * _SPACING))
    return 0.5 * math.log(2 * math.pi * math.e * (1 + _WINDOW_VARIANCE)) - entropy / size


@subroutine
def compute_mean_and_std(sample: Floats) -> tuple[float, float]:
    total = sum_of_squares = 0.0
    for i in range(len(sample)):
        total += sample[i]
        sum_of_squares += np.float64(sample[i]) ** 2
    mean = total / len(sample)
    return mean, math.sqrt(max(sum_of_squares / len(sample) - mean * mean, 0.0))
