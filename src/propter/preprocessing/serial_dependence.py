"""Corrections for serial dependence between neighbouring rows.

Autocorrelation that the columns explain needs none. Blocks with different means become fixed effects, and the remaining
autocorrelation reduces the effective sample size by Bartlett's formula.
"""

from dataclasses import replace

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.data.schema import Kind
from propter.preprocessing.panel.fixed_effects import FixedEffects
from propter.preprocessing.panel.within_transformation import apply_within_transformation, replace_continuous_values
from propter.preprocessing.significance import ALPHA
from propter.preprocessing.sort_order import find_sort_keys, is_sorted_by_function
from propter.preprocessing.view import SearchView
from propter.stats.autocorrelation import compute_autocorrelation, compute_lag_one_autocorrelation
from propter.stats.bases import build_indicator_basis, build_rank_basis
from propter.stats.change_points import find_segments
from propter.stats.correlation import compute_correlation
from propter.stats.factors import compute_whitening_matrix
from propter.stats.least_squares import compute_residuals, fit_least_squares, invert_ridge
from propter.stats.quantiles import compute_critical_z
from propter.stats.ranks import compute_normal_quantiles

_MAX_RESIDUAL_AUTOCORRELATION = 0.2  # An imperfect fit may leave this much.
_MAX_EFFECTIVE_FRACTION = 0.8  # A pair that keeps more of its sample size counts as independent rows.
_PERSISTENCE_EXPONENT = 6
_CLIP_LIMIT = 4
_MIN_ROWS_PER_COLUMN = 4


def correct_for_row_order(view: SearchView, diagnostics: list[Diagnostic]) -> SearchView | None:
    """Correct for blocks and drift, in rows whose order no option explains. Return None if none is needed."""
    if not _has_autocorrelation(view):
        return None
    if sum(map(_is_cumulative, view.values)) > 1:
        # Cumulative sums share a linear trend, which is only one degree of freedom of evidence.
        trend = np.linspace(-1, 1, view.row_count)[None]
        view = replace_continuous_values(
            view, view.values - fit_least_squares(np.nan_to_num(view.values), trend) @ trend
        )
    series, keys = _build_series(view), find_sort_keys(view.values, _get_same_group_mask(view))
    is_unlabelled, blocks = view.groups is None and view.manipulated is None, None
    if is_unlabelled and not keys and (_is_explained_by_column(series) or is_sorted_by_columns(series)):
        return None
    # Block effects would absorb a sort key, and multinomial scores cannot use them, so there blocks count as drift.
    allows_blocks = not keys and not all(column.is_discrete for column in view.columns)
    if is_unlabelled and allows_blocks and (blocks := _find_blocks(series)) is not None:
        diagnostics.append(Diagnostic.create("row_blocks_detected", block_count=blocks[-1] + 1))
        view = apply_within_transformation(view, FixedEffects.from_labels(blocks))
        series = _build_series(view)
    if is_unlabelled and not allows_blocks and _has_blocks_beyond_keys(view, series, keys):
        fractions = np.ones(view.column_count)
    else:
        fractions = _compute_unexplained_fractions(view, series, keys)
    corrected = _attach_autocorrelation(view, series, fractions)
    if reduction := _describe_reduction(view, corrected):
        diagnostics.append(reduction)
        return corrected
    return None if blocks is None else view


def correct_for_serial_dependence(
    view: SearchView, dependent: bool | None, diagnostics: list[Diagnostic]
) -> SearchView:
    """Correct rows that are declared to be in time order. A true `dependent` skips the test for autocorrelation."""
    if not dependent and not _has_autocorrelation(view):
        return view
    series = np.nan_to_num(view.remove_fixed_effects(view.values))
    corrected = _attach_autocorrelation(view, series, np.heaviside(compute_lag_one_autocorrelation(series), 0))
    diagnostics += filter(None, [_describe_reduction(view, corrected)])
    return corrected


def is_white_noise(series: Floats) -> bool:
    """Return whether every series has at most slight lag-1 autocorrelation. Among three or more, one is exempt."""
    threshold = max(_compute_critical_value(*series.shape), _MAX_RESIDUAL_AUTOCORRELATION)
    return int(np.count_nonzero(compute_lag_one_autocorrelation(series) > threshold)) <= (len(series) > 2)


def remove_smooth_trend(series: Floats) -> Floats:
    """Return the residuals of `series` on a smooth function of the row index."""
    return compute_residuals(series, build_rank_basis(compute_normal_quantiles(series.shape[1])))


def is_sorted_by_columns(series: Floats) -> bool:
    """Return whether sorting by a function of the columns explains all their autocorrelation."""
    # In a table sorted by a product, the magnitude of each factor is autocorrelated, but its sign is not.
    magnitudes = np.abs(series) - np.abs(series).mean(axis=1, keepdims=True)
    priorities = (
        compute_lag_one_autocorrelation(series)
        + 2 * compute_lag_one_autocorrelation(_regress_out_other_columns(series))
        + 2 * compute_lag_one_autocorrelation(magnitudes)
    )
    return is_white_noise(remove_smooth_trend(series)) and is_sorted_by_function(series, priorities)


def _has_autocorrelation(view: SearchView) -> bool:
    autocorrelations = np.array([column.profile.lag_one_autocorrelation for column in view.columns])
    return bool(autocorrelations.max() > _compute_critical_value(view.column_count, view.row_count))


def _compute_critical_value(test_count: int, row_count: int) -> float:
    """Return the Bonferroni threshold for `test_count` sample autocorrelations of white noise."""
    return compute_critical_z(ALPHA, test_count) / np.sqrt(row_count)


def _build_series(view: SearchView) -> Floats:
    """Return the values centred, imputed, and clipped so that a single outlier cannot look like a change point."""
    values = view.centred_imputed_values if view.has_missing else view.remove_fixed_effects(view.values)
    return values.clip(-_CLIP_LIMIT, _CLIP_LIMIT)


def _is_cumulative(values: Floats) -> bool:
    """Return whether `values` are monotone, and strictly so in most rows."""
    steps = np.diff(values) * np.sign(np.nansum(values[len(values) // 2 :]))
    return bool(np.median(steps) > 0 and not (steps < 0).any())


def _get_same_group_mask(view: SearchView) -> Bools:
    return np.ones(view.row_count - 1, np.bool_) if view.groups is None else np.diff(view.groups.cluster_codes) == 0


def _is_explained_by_column(series: Floats) -> bool:
    """Return whether the most autocorrelated column, such as a stepped dose, causes the autocorrelation of the others.

    Their residuals on it must be white, and pass the differencing test (Plosser, Schwert and White 1982), which fails
    if the column is only a noisy proxy for a trend or a batch.
    """
    index = compute_lag_one_autocorrelation(series).argmax()
    residuals = compute_residuals(np.delete(series, index, axis=0), series[[index]])
    correlations = compute_correlation(np.cov(np.diff(series[index]), np.diff(residuals)))[0, 1:]
    # Differencing white noise raises the variance of a correlation by half.
    is_proxy = np.abs(correlations) > np.sqrt(1.5) * _compute_critical_value(*residuals.shape)
    return not (_test_autocorrelation(residuals) | is_proxy).any()


def _find_blocks(series: Floats) -> Ints | None:
    """Return each row's block, if blocks explain the autocorrelation and would not absorb a column."""
    if np.count_nonzero(_test_autocorrelation(series)) < 2 or (blocks := find_segments(series)) is None:
        return None
    autocorrelations = compute_lag_one_autocorrelation(series)
    if (np.mean(np.diff(series) == 0, axis=1)[autocorrelations > 0.9] > 0.9).any():
        return None
    within = FixedEffects.from_labels(blocks).compute_within_residuals(series)
    residual_autocorrelations = compute_lag_one_autocorrelation(within)[autocorrelations >= np.median(autocorrelations)]
    return blocks if np.median(residual_autocorrelations) <= _MAX_RESIDUAL_AUTOCORRELATION else None


def _has_blocks_beyond_keys(view: SearchView, series: Floats, keys: list[int]) -> bool:
    """Return whether, by BIC, blocks fit the other columns better than a smooth function of the sort `keys` does."""
    other_series = np.delete(series, keys, axis=0)
    if len(other_series) < 2 or (blocks := _find_blocks(other_series)) is None:
        return False
    key_residuals = np.delete(_regress_out_keys(view, series, keys), keys, axis=0)
    block_residuals = FixedEffects.from_labels(blocks).compute_within_residuals(other_series)
    gains = view.row_count * np.log((key_residuals.var(axis=1) + 1e-9) / (block_residuals.var(axis=1) + 1e-9))
    return bool(np.median(gains) > (blocks[-1] + 1) * np.log(view.row_count) / 2)


def _regress_out_keys(view: SearchView, series: Floats, keys: list[int]) -> Floats:
    """Return the residuals of `series` on the sort `keys`, on categories that come in runs, and on interventions.

    The residuals of the keys themselves are zero.
    """
    features = [build_rank_basis(view.values[j]) for j in keys if view.columns[j].kind != Kind.CATEGORY]
    features += [np.nan_to_num(view.values[[a]] * view.values[[b]]) for a in keys[:3] for b in keys[:3] if a < b]
    for j, column in enumerate(view.columns):
        if column.kind == Kind.CATEGORY and (j in keys or column.profile.lag_one_autocorrelation > 0.5):
            features.append(build_indicator_basis(column.encode_levels(view.values[j]), np.arange(len(column.levels))))
    if view.manipulated is not None:
        features.append(view.manipulated[view.manipulated.any(axis=1)] * 1.0)
    if features:
        residuals = compute_residuals(series, view.remove_fixed_effects(np.vstack(features)[: view.row_count // 2]))
    else:
        residuals = series.copy()
    residuals[keys] = 0
    return residuals


def _regress_out_other_columns(series: Floats) -> Floats:
    """Return the residuals of each series on all the others, or `series` itself if the rows are too few."""
    column_count, row_count = series.shape
    if row_count < _MIN_ROWS_PER_COLUMN * column_count:
        return series
    precision = invert_ridge(series @ series.T / row_count, 1e-6)
    return precision @ series / np.diag(precision)[:, None]


def _test_autocorrelation(series: Floats) -> Bools:
    """Return whether each series has significant positive lag-1 autocorrelation."""
    return compute_lag_one_autocorrelation(series) > _compute_critical_value(*series.shape)


def _compute_unexplained_fractions(view: SearchView, series: Floats, keys: list[int]) -> Floats:
    """Return the fraction of each column's lag-1 autocorrelation that the other columns do not explain."""
    residuals = _regress_out_keys(view, series, keys)
    marginal = compute_lag_one_autocorrelation(series)
    conditional = compute_lag_one_autocorrelation(_regress_out_other_columns(residuals))
    is_significant = conditional > _compute_critical_value(*series.shape)
    fractions = np.clip(conditional / np.where(marginal, marginal, 1), 0, 1) * is_significant
    # One source of drift causes no spurious correlation, but two do, however well the columns that share each one
    # explain one another. For a sort key, the row order itself is one source.
    first_persistence, second_persistence = _compute_persistence(residuals) ** _PERSISTENCE_EXPONENT
    fractions[keys] = first_persistence
    return np.maximum(fractions, second_persistence)


def _compute_persistence(series: Floats) -> Floats:
    """Return the lag-1 autocorrelations of the first two maximum autocorrelation factors; 0 where not significant."""
    column_count, row_count = series.shape
    if row_count < _MIN_ROWS_PER_COLUMN * column_count:
        return np.zeros(2)
    whitening = compute_whitening_matrix(series @ series.T, 1e-6 * row_count)
    autocovariance = whitening @ (series[:, 1:] @ series[:, :-1].T) @ whitening.T
    eigenvalues = np.linalg.eigvalsh((autocovariance + autocovariance.T) / 2)[:-3:-1]
    threshold = _compute_critical_value(column_count, row_count) + 2 * np.sqrt(column_count / row_count)
    return eigenvalues * (eigenvalues > threshold)


def _attach_autocorrelation(view: SearchView, series: Floats, fractions: Floats) -> SearchView:
    """Return `view` with the significant autocorrelations of each of `series`, scaled by its entry in `fractions`."""
    if np.count_nonzero(fractions) < 2:  # A spurious correlation needs two autocorrelated columns.
        return view
    autocorrelation = np.zeros((len(series), view.row_count // 4))
    for j in np.flatnonzero(fractions):
        autocorrelation[j] = compute_autocorrelation(series[j], view.row_count // 4)
    autocorrelation[np.abs(autocorrelation) < _compute_critical_value(len(series), view.row_count)] = 0
    return replace(view, autocorrelation=fractions[:, None] * autocorrelation)


def _describe_reduction(view: SearchView, corrected: SearchView) -> Diagnostic | None:
    """Return a diagnostic of the pairs of columns whose effective sample size is notably smaller in `corrected`."""
    row_counts = corrected.effective_row_counts
    is_reduced = row_counts < _MAX_EFFECTIVE_FRACTION * view.effective_row_counts
    np.fill_diagonal(is_reduced, False)
    if not is_reduced.any():
        return None
    return Diagnostic.create(
        "effective_sample_size_reduced",
        sorted(view.names[j] for j in np.flatnonzero(is_reduced.any(axis=0))),
        row_count=view.row_count,
        effective_row_count=np.median(row_counts[is_reduced]),
    )
