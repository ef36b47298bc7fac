"""Basis expansions of one variable. Each has one row for each basis function and one column for each observation."""

import math

import numpy as np
from numpy.typing import DTypeLike

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.stats.ranks import compute_normal_scores, compute_uniform_scores

_MIN_RESIDUAL_VARIANCE = 1e-7


def build_indicator_basis(codes: Ints, levels: Ints, dtype: DTypeLike = np.float64) -> Floats:
    """Return the one-hot encoding of `codes`. A code that is not in `levels` is 0 in every row."""
    return (codes == levels[:, None]).astype(dtype)


def build_legendre_basis(values: Floats, degree: int) -> Floats:
    """Return the Legendre polynomials of degrees 0 to `degree`, with the range of `values` scaled to [-1, 1]."""
    return np.polynomial.legendre.legvander(2 * (values - values.min()) / (np.ptp(values) or 1) - 1, degree).T


def build_fourier_basis(times: Floats, period: float, harmonic_count: int) -> Floats:
    """Return the cosines, then the sines, of the first `harmonic_count` harmonics of `period`.

    The sine at the Nyquist frequency is omitted, since it is zero at integer `times`.
    """
    phases = 2 * np.pi / period * np.arange(1, harmonic_count + 1)[:, None] * times
    sine_count = harmonic_count - (2 * harmonic_count == period)
    return np.vstack([np.cos(phases), np.sin(phases[:sine_count])])


def build_cosine_basis(positions: Floats, count: int) -> Floats:
    """Return `cos(k * pi * positions)` for k = 1, ..., `count`, in the dtype of `positions`, which lie in [0, 1]."""
    return np.cos(np.pi * np.arange(1, count + 1, dtype=positions.dtype)[:, None] * positions)


def build_rank_basis(values: Floats, cosine_count: int = 8) -> Floats:
    """Return standardised `values`, their normal scores and cosines of their ranks. NaN is imputed at the centre."""
    cosines = build_cosine_basis(np.nan_to_num(compute_uniform_scores(values), nan=0.5), cosine_count)
    return np.vstack([np.nan_to_num(values), np.nan_to_num(compute_normal_scores(values)), cosines])


def build_smooth_basis(values: Floats, cosine_count: int) -> Floats:
    """Return `values`, then cosines of the mean of their ranks and their min-max scaled values. NaN propagates.

    Ranks alone would compress the tails, and values alone would spend most of the resolution on them.
    """
    basis = np.empty((1 + cosine_count, len(values)))
    basis[0] = values
    if cosine_count:
        low, high = np.nanmin(values), np.nanmax(values)
        cosine = np.cos(np.pi / 2 * (compute_uniform_scores(values) + (values - low) / (high - low or 1)))
        # The first cosine is nearly collinear with `values`, so a small basis starts at the second.
        previous, current = (cosine, 2 * cosine**2 - 1) if cosine_count < 4 else (np.ones_like(cosine), cosine)
        for row in basis[1:]:  # The Chebyshev recurrence is cheaper than a call of `cos` for each row.
            row[:] = current
            previous, current = current, 2 * cosine * current - previous
    return basis


def orthonormalise_features(features: Floats, observed: Bools | slice = slice(None)) -> Floats:
    """Return `features` with zero mean and identity covariance over the `observed` columns, by Gram-Schmidt.

    A feature that is nearly collinear with earlier ones is dropped, but the first is always kept.
    """
    centred = features - features[:, observed].mean(axis=1, keepdims=True)
    sample, transform = centred[:, observed], np.empty((len(features), len(features)))
    rank = _run_gram_schmidt(sample @ sample.T / sample.shape[1], transform)
    return transform[:rank] @ centred


@kernel
def _run_gram_schmidt(gram: Floats, transform: Floats) -> int:
    """Fill the rows of `transform` with vectors that are orthonormal under `gram`, and return their count."""
    rank = 0
    for feature in range(len(gram)):
        vector = transform[rank]
        vector[:] = 0.0
        vector[feature] = 1.0
        for earlier in range(rank):
            projection = _compute_inner_product(gram, transform[earlier], vector, feature + 1)
            for k in range(feature):
                vector[k] -= projection * transform[earlier, k]
        variance = _compute_inner_product(gram, vector, vector, feature + 1)
        if variance > _MIN_RESIDUAL_VARIANCE or not rank:
            for k in range(feature + 1):
                vector[k] /= math.sqrt(max(variance, _MIN_RESIDUAL_VARIANCE))
            rank += 1
    return rank


@subroutine
def _compute_inner_product(gram: Floats, first: Floats, second: Floats, size: int) -> float:
    total = 0.0
    for a in range(size):
        for b in range(size):
            total += first[a] * gram[a, b] * second[b]
    return total
