"""Score tests of whether the mean of residuals depends on features, which are of about unit scale.

Each statistic has the larger of its classical and sandwich variances, so that neither one row nor a small group of
equal residuals can be significant. `design_effect` is the factor by which clustering inflates variances.
"""

import numpy as np
lazy from scipy.special import chdtrc

from propter.core.arrays import Floats, Ints
from propter.stats.least_squares import build_orthonormal_basis
from propter.stats.quantiles import compute_critical_z

_STEP_QUANTILES = np.array([0.5, 0.05, 0.25, 0.75, 0.95])
_BIN_COUNT, _BIN_WIDTH = 24, 0.2
_ALPHA, _MAX_PRODUCTS = 0.05, 10


def compute_nonlinear_p_value(
    features: Floats, residuals: Floats, min_fraction: float = 0.0, design_effect: float = 1.0
) -> float:
    """Test for steps, products of two steps, and differences between narrow bins, with Bonferroni's correction.

    A pattern that explains less than `min_fraction` of the variance of `residuals` is ignored.
    """
    if not len(features) or not residuals.std():
        return 1.0
    features, residuals = features.astype(np.float32), (residuals / residuals.std()).astype(np.float32)
    p_values = []
    for statistics, degrees in (_scan_steps(features, residuals), _scan_bins(features, residuals)):
        excess = np.where(statistics - degrees > min_fraction * len(residuals), statistics, 0) / design_effect
        p_values.append(excess.size * np.min(chdtrc(degrees, excess.max(axis=-1, keepdims=True))))
    return float(min(2 * min(p_values), 1))


def compute_linear_p_value(features: Floats, residuals: Floats, design_effect: float = 1.0) -> float:
    """Test all the slopes jointly, by the robust Lagrange multiplier test of Wooldridge (1991)."""
    if not len(features) or not residuals.std():
        return 1.0
    basis = build_orthonormal_basis((features - features.mean(axis=1, keepdims=True)) * residuals / residuals.std())
    return float(chdtrc(max(len(basis), 1), np.sum(basis.sum(axis=1) ** 2) / design_effect))


def screen_products(features: Floats, residuals: Floats) -> Ints:
    """Return the pairs of indices of the few features whose products are the most significant, if any is."""
    centred = features - features.mean(axis=1, keepdims=True)
    squares, is_pair = centred**2, np.tri(len(features), k=-1, dtype=np.bool_)
    variances = np.maximum((squares * residuals**2) @ squares.T, residuals.var() * (squares @ squares.T))
    statistics = is_pair * ((centred * residuals) @ centred.T) ** 2 / np.maximum(variances, 1e-300)
    pairs = np.argwhere(statistics > compute_critical_z(_ALPHA, max(int(is_pair.sum()), 1)) ** 2)
    return pairs[np.sort(np.argsort(-statistics[tuple(pairs.T)])[:_MAX_PRODUCTS])]


def _scan_steps(features: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """Return the statistic of each step, alone and times each feature's step at its median; and 1 degree of freedom."""
    steps, medians = [np.ones(len(residuals), np.bool_)], [0]
    for values, ordered in zip(features, np.sort(features), strict=True):
        highest_threshold = ordered[max(np.searchsorted(ordered, ordered[-1]) - 1, 0)]
        thresholds = np.minimum(ordered[(_STEP_QUANTILES * len(ordered)).astype(int)], highest_threshold)
        medians.append(len(steps))
        steps += [values > threshold for threshold in dict.fromkeys(thresholds)]
    centred = np.array(steps, np.float32)
    centred[1:] -= centred[1:].mean(axis=1, keepdims=True)
    scores = (centred[medians] * residuals) @ centred[1:].T
    squares = np.square(centred, out=centred)
    variances = np.maximum(squares[medians] @ squares[1:].T, (squares[medians] * residuals**2) @ squares[1:].T)
    return np.ravel(scores**2 / np.maximum(variances, 1e-6)), np.ones(1)


def _scan_bins(features: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """Return a column of each feature's chi-square statistic, and one of its degrees of freedom."""
    codes = (features / _BIN_WIDTH + (_BIN_COUNT + 0.5) / 2).clip(0, _BIN_COUNT).astype(np.intp)
    counts, sums, squares = (
        np.array([np.bincount(row, weights, _BIN_COUNT + 1) for row in codes])
        for weights in (None, residuals.astype(float), residuals.astype(float) ** 2)
    )
    statistics = sums**2 / np.maximum(np.maximum(counts, squares), 1)
    return statistics.sum(axis=1, keepdims=True), (counts > 0).sum(axis=1, keepdims=True)
