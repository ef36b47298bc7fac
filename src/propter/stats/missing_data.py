"""Covariance estimation and imputation for incomplete rows, by expectation-maximisation (EM) under a Gaussian model.

Imputing conditional means alone would add measurement error to a mediator, and so link its neighbours. EM also adds the
conditional covariance, which leaves partial correlations unbiased.

Arrays are features by observations unless stated otherwise, and NaN is a missing value.
"""

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import kernel
from propter.stats.cholesky import extend_factor, invert_from_factor, solve_lower, solve_upper
from propter.stats.least_squares import invert_ridge
from propter.stats.profile import replace_nan_with_zero, sum_observed_values

_MAX_ITERATIONS = 100
_RIDGE = 1e-6
_BLOCK_ROWS = 4096


def has_missing_values(values: Floats) -> bool:
    return _has_nan(np.require(values, np.float64, ["C", "W"]).reshape(-1))


def count_pairwise_complete_rows(values: Floats) -> Floats:
    """Return, for each pair of features, the number of rows in which both are observed."""
    missing = np.isnan(values)
    is_observed = (~missing[:, missing.any(axis=0)]).astype(np.float32)
    return (is_observed @ is_observed.T).astype(np.float64) + (values.shape[1] - is_observed.shape[1])


def estimate_covariance(features: Floats) -> Floats:
    """Return a positive semi-definite estimate of the covariance of `features`, using every observed value."""
    features = np.require(features, np.float64, ["C", "W"])
    feature_count, row_count = features.shape
    mean, observed_counts = np.empty(feature_count), np.empty(feature_count, np.int64)
    _compute_observed_means(features, mean, observed_counts)
    if observed_counts.min() == row_count:
        return _compute_sample_covariance(features, mean)
    scatter, is_incomplete = np.zeros((feature_count, feature_count)), np.zeros(row_count, np.bool_)
    observed_counts = np.maximum(observed_counts, 1)
    for start in range(0, row_count, _BLOCK_ROWS):  # Blocks avoid a full copy of a long table.
        centred = np.empty((feature_count, min(row_count - start, _BLOCK_ROWS)))
        _centre_block(features, start, mean, centred, is_incomplete[start:])
        scatter += centred @ centred.T
    if row_count < 2 * feature_count:  # EM would overfit: the other features would interpolate any missing value.
        scatter /= np.sqrt(observed_counts)
        scatter /= np.sqrt(observed_counts)[:, None]
        return scatter
    order = np.argsort(observed_counts == row_count, kind="stable")
    incomplete_rows, inverse_order = features[order, np.flatnonzero(is_incomplete)[:, None]], np.argsort(order)
    missing = np.isnan(incomplete_rows)
    imputed = np.where(missing, 0, incomplete_rows - mean[order])
    estimate = _run_em(scatter[order][:, order], observed_counts[order], row_count, imputed, missing)
    return estimate[inverse_order].take(inverse_order, axis=1)


def impute_missing_values(values: Floats, covariance_matrix: Floats) -> Floats:
    """Draw each missing value from its conditional Gaussian distribution, which preserves `covariance_matrix`."""
    missing = np.isnan(values.T, order="C")
    mean = np.nanmean(values, axis=1)
    imputed = np.nan_to_num(np.subtract(values.T, mean, order="C"), copy=False)
    if len(imputed) < 2 * len(values):
        covariance_matrix = (covariance_matrix + np.diag(np.diag(covariance_matrix))) / 2
    noise = np.random.default_rng(0).standard_normal(np.count_nonzero(missing))
    _run_e_step(imputed, missing, _compute_precision(covariance_matrix), noise)
    return np.ascontiguousarray((imputed + mean).T)


def interpolate_missing_values(series: Floats) -> Floats:
    """Return `series` with the missing values of each row interpolated linearly."""
    steps, is_observed = np.arange(series.shape[1]), series == series
    return np.array([np.interp(steps, steps[mask], row[mask]) for row, mask in zip(series, is_observed, strict=True)])


def impute_series(series: Floats, previous_steps: Ints, sweep_count: int = 2) -> Floats:
    """Draw each missing value given its own and the adjacent steps: Gibbs sampling under a Gaussian VAR(1).

    `previous_steps` has the index of each step's predecessor, or -1. The interpolated series are the initial state.
    """
    imputed, is_missing, steps = interpolate_missing_values(series), np.isnan(series), np.arange(series.shape[1])
    has_previous = previous_steps >= 0
    has_next, rng = np.roll(has_previous, -1), np.random.default_rng(0)
    for parity in (0, 1) * sweep_count if is_missing.any() else ():
        window = np.vstack([imputed, imputed[:, steps - has_previous], imputed[:, steps + has_next]])
        mean, rows = window.mean(axis=1), np.flatnonzero(is_missing.any(axis=0) & (steps % 2 == parity))
        if len(rows):
            precision = _compute_precision(_compute_sample_covariance(window, mean))[: len(series)]
            centred, missing = np.ascontiguousarray(window.T[rows] - mean), np.ascontiguousarray(is_missing.T[rows])
            _run_e_step(centred, missing, precision, rng.standard_normal(np.count_nonzero(missing)))
            imputed[:, rows] = np.where(missing, (centred + mean)[:, : len(series)], imputed.T[rows]).T
    return imputed


@kernel
def _has_nan(values: Floats) -> bool:
    has_nan = False
    for i in range(len(values)):
        has_nan |= values[i] != values[i]
    return has_nan


@kernel
def _compute_observed_means(features: Floats, mean: Floats, observed_counts: Ints) -> None:
    for j in range(len(features)):
        count, total = sum_observed_values(features[j])
        observed_counts[j], mean[j] = count, total / max(count, 1)


@kernel
def _centre_block(features: Floats, start: int, mean: Floats, centred: Floats, is_incomplete: Bools) -> None:
    """Centre the rows from `start` into `centred`. Each missing value becomes zero, and its row is flagged."""
    for j in range(len(features)):
        values, target, feature_mean = features[j, start : start + centred.shape[1]], centred[j], mean[j]
        for i in range(len(values)):
            target[i] = replace_nan_with_zero(values[i] - feature_mean)
        for i in range(len(values)):
            is_incomplete[i] |= values[i] != values[i]


def _run_em(scatter: Floats, observed_counts: Ints, row_count: int, imputed: Floats, missing: Bools) -> Floats:
    """Return the EM estimate of the covariance. The features that have missing values must come first.

    Each iteration updates only those features and the incomplete rows, so a few missing values cost little.

    Args:
        scatter: the scatter matrix of all rows, with missing values at zero.
        imputed: the centred incomplete rows, as observations by features. `missing` masks its missing values.
    """
    imputed, missing = np.ascontiguousarray(imputed), np.ascontiguousarray(missing)
    split = int(np.count_nonzero(observed_counts < row_count))  # The index of the first complete feature.
    complete_scatter, complete_sum = scatter[:split] - imputed.T[:split] @ imputed, -imputed.sum(axis=0)
    estimate, mean = scatter / np.sqrt(np.outer(observed_counts, observed_counts)), np.zeros(len(observed_counts))
    block, complete_precision = estimate[:split], _compute_precision(estimate[split:, split:])
    # The regression of a rarely observed feature would overfit, so the feature is given measurement noise.
    noise_variance = np.diag(block.diagonal() * np.clip(2 * len(observed_counts) / observed_counts[:split] - 1, 0, 1))

    def compute_precision_block() -> tuple[Floats, Floats]:
        """Return the precision's first `split` rows, by block inversion, and the square root of its whole diagonal."""
        slopes = block[:, split:] @ complete_precision
        schur_inverse = _compute_precision(block[:, :split] + noise_variance - slopes @ block[:, split:].T)
        cross_block = -schur_inverse @ slopes
        diagonal = np.concatenate(
            [schur_inverse.diagonal(), complete_precision.diagonal() - (slopes * cross_block).sum(axis=0)]
        )
        return np.concatenate([schur_inverse, cross_block], axis=1), np.sqrt(diagonal)

    precision = compute_precision_block()[0]
    for _ in range(_MAX_ITERATIONS):
        imputed -= mean
        covariance_sum = _run_e_step(imputed, missing, precision, np.empty(0))
        covariance_sum -= noise_variance * (row_count - observed_counts[:split])
        imputed += mean
        mean = (complete_sum + imputed.sum(axis=0)) / row_count
        block[:] = (complete_scatter + imputed.T[:split] @ imputed) / row_count - mean[:split, None] * mean
        block[:, :split] += covariance_sum / row_count
        previous_precision, (precision, scale) = precision, compute_precision_block()
        # Convergence is tested on the precision, since small conditional variances converge last.
        if (np.abs(precision - previous_precision) / scale[:split, None] / scale).max() < 0.3 / np.sqrt(row_count):
            break
    estimate[:, :split] = block.T.copy()
    return estimate


def _compute_sample_covariance(features: Floats, mean: Floats) -> Floats:
    centred = features - mean[:, None] if np.abs(mean).max() > 1e-7 else features
    gram = centred @ centred.T
    gram /= features.shape[1]
    return gram


def _compute_precision(covariance_matrix: Floats) -> Floats:
    inverse = invert_ridge(covariance_matrix, _RIDGE)
    return (inverse + inverse.T) / 2


def _run_e_step(imputed: Floats, missing: Bools, precision: Floats, noise: Floats) -> Floats:
    """Set each missing value to its conditional mean, and return the sum of the rows' conditional covariances.

    Unless the standard normal `noise` is empty, the values are drawn from their conditional distribution instead.
    `precision` needs rows only up to the last feature that has a missing value.
    """
    feature_count = len(precision)
    covariance_sum, max_missing = np.zeros((feature_count, feature_count)), int(missing.sum(axis=1).max())
    workspace = np.empty(max_missing, np.intp), np.empty((max_missing, max_missing)), np.empty(max_missing)
    _impute_rows(imputed, missing, precision, noise, covariance_sum, *workspace)
    return covariance_sum


@kernel
def _impute_rows(
    imputed: Floats,
    missing: Bools,
    precision: Floats,
    noise: Floats,
    covariance_sum: Floats,
    indices: Ints,
    factor: Floats,
    vector: Floats,
) -> None:
    noise_offset = run_length = 0  # Consecutive rows with the same missing features share one factorisation.
    for i in range(len(imputed)):
        missing_count, is_run_end = 0, i + 1 == len(imputed)
        for j in range(len(precision)):
            if missing[i, j]:
                indices[missing_count], imputed[i, j] = j, 0.0
                if not run_length:
                    extend_factor(precision, indices, missing_count, factor)
                missing_count += 1
            is_run_end = is_run_end or missing[i + 1, j] != missing[i, j]
        for a in range(missing_count):
            right_hand_side = 0.0
            for j in range(imputed.shape[1]):
                right_hand_side -= precision[indices[a], j] * imputed[i, j]
            vector[a] = right_hand_side
        solve_lower(factor, missing_count, vector)
        for a in range(missing_count if len(noise) else 0):
            vector[a] += noise[noise_offset + a]
        noise_offset += missing_count
        solve_upper(factor, missing_count, vector)
        for a in range(missing_count):
            imputed[i, indices[a]] = vector[a]
        run_length += 1
        if is_run_end:
            invert_from_factor(factor, missing_count, vector)
            for a in range(missing_count):
                for b in range(a + 1):
                    covariance_sum[indices[a], indices[b]] += run_length * factor[a, b]
                    covariance_sum[indices[b], indices[a]] = covariance_sum[indices[a], indices[b]]
            run_length = 0
