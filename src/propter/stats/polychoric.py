"""Polychoric and polyserial correlations, by the method of moments.

By Mehler's formula, the Pearson correlation of two functions of standard normal variables is a power series in the
correlation of those variables. Its coefficients are products of the functions' Hermite coefficients.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from numpy.polynomial.polynomial import polyval
lazy from scipy.special import factorial, ndtri

from propter.core.arrays import Bools, Floats

_TERM_COUNT, _BISECTION_COUNT = 30, 22


def compute_latent_correlation(correlation: Floats, values: Floats, is_ordinal: Bools, weights: Floats) -> Floats:
    """Return the correlation of the normal variables behind the ordinal rows of `values`, and of the other rows.

    `correlation` is the Pearson correlation of `values`, which may have missing entries.
    """
    coefficients = np.zeros((_TERM_COUNT, len(values)))
    coefficients[0] = 1
    for j in np.flatnonzero(is_ordinal):
        is_observed = ~np.isnan(values[j])
        coefficients[:, j] = _compute_hermite_coefficients(values[j, is_observed], weights[is_observed])
    series, latent = coefficients[:, :, None] * coefficients[:, None], np.zeros_like(correlation)
    for step in 0.5 ** np.arange(1, _BISECTION_COUNT + 1):
        latent += step * np.sign(correlation - latent * polyval(latent, series, tensor=False))
    is_corrected = (is_ordinal | is_ordinal[:, None]) & ~np.eye(len(values), dtype=np.bool_)
    return np.where(is_corrected, latent, correlation)


def _compute_hermite_coefficients(values: Floats, weights: Floats) -> Floats:
    """Return those of the standardised step function from a normal variable to `values`, from degree 1 up."""
    levels, codes = np.unique(values, return_inverse=True)
    fractions = np.bincount(codes, weights) / weights.sum()
    thresholds, scale = ndtri(np.cumsum(fractions)[:-1]), np.sqrt(fractions @ (levels - fractions @ levels) ** 2)
    jumps = np.diff(levels) * np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi) / (scale or 1)
    return jumps @ hermevander(thresholds, _TERM_COUNT - 1) / np.sqrt(factorial(np.arange(1, _TERM_COUNT + 1)))
