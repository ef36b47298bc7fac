"""Lag selection: the lags at which any variable's past helps to predict any variable."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats
from propter.data.time_index import TimeIndex
from propter.preprocessing.series.lag_embedding import get_column_lags
from propter.preprocessing.view import SearchView
from propter.stats.autocorrelation import estimate_variance_inflation
from propter.stats.selection import CandidateFeatures, select_features

_MAX_LAG, _MAX_LAG_COUNT = 60, 10
_MAX_NODES, _MAX_PREDICTORS = 2400, 20
_MAX_ITERATIONS, _MAX_PEAKS_PER_ITERATION = 4, 3
_ALPHA = 0.02
_MAX_CELLS, _MIN_ROWS_PER_COLUMN = 2_000_000, 5
_MAX_MULTIPLICATIONS = 3e8  # For each lag's cross-correlations. A longer table is truncated to its latest rows.

type LaggedViewFactory = Callable[[Sequence[int]], SearchView]


class AutoregressionFit(NamedTuple):
    """A sparse vector autoregression, with a row of `coefficients` and of `innovations` for each lag-0 node."""

    coefficients: Floats
    innovations: Floats
    predictor_counts: Counter[int]  # The number of significant predictors at each lag.


def compute_max_lag(time_index: TimeIndex) -> int:
    """Return the longest lag to consider. A lag of k discards the first k rows of every series."""
    length = time_index.median_series_length
    return max(min(length // 10, _MAX_LAG), min(length // 4, 3), int(length > 2))


def select_lags(build_view: LaggedViewFactory, time_index: TimeIndex, variable_count: int) -> tuple[int, ...]:
    """Fit the shortest lags, add those at which the innovations cross-correlate, and return the significant ones."""
    max_lag, max_count = compute_max_lag(time_index), int(np.clip(_MAX_NODES // variable_count - 1, 1, _MAX_LAG_COUNT))
    lags = [
        lag for lag in (1, 2, 3)[:max_count] if lag <= max_lag and np.mean(time_index.find_lagged_steps(lag) >= 0) > 0.1
    ]
    tested, selected = set(lags), list[int]()
    for _ in range(_MAX_ITERATIONS if lags else 0):
        view = take_latest_rows(build_view(lags))
        fit = fit_sparse_autoregression(view, include_magnitudes=True)
        selected = sorted(lag for lag, _ in fit.predictor_counts.most_common(max_count))
        peaks = [lag for lag in _find_correlated_lags(view, fit.innovations, max_lag) if lag not in tested]
        peaks = peaks[:_MAX_PEAKS_PER_ITERATION]
        # Adjacent lags of an autocorrelated cause are proxies for each other, so only a joint fit separates them.
        adjacent = [
            lag + offset for lag in (*selected, *peaks[:1]) for offset in (-1, 1) if 0 < lag + offset <= max_lag
        ]
        new_lags = [lag for lag in dict.fromkeys([*peaks, *adjacent]) if lag not in tested]
        if not (new_lags := new_lags[: max_count + 2 - len(selected)]):
            break
        lags = sorted({1, *selected, *new_lags})
        tested.update(lags)
    # Lag 1 is always included with any other: it costs one row, and has weak edges that this strict test would miss.
    return tuple(sorted({1, *selected})) if selected else ()


def take_latest_rows(view: SearchView) -> SearchView:
    """Return the rows that fit in `_MAX_CELLS`, but no fewer than `_MIN_ROWS_PER_COLUMN` for each column."""
    row_count = max(_MAX_CELLS // view.column_count, _MIN_ROWS_PER_COLUMN * view.column_count)
    return view if view.row_count <= row_count else view.take_rows(np.arange(view.row_count)[-row_count:])


def fit_sparse_autoregression(view: SearchView, include_magnitudes: bool = False) -> AutoregressionFit:
    """Regress each lag-0 node on lagged nodes, and optionally their absolute values, by stepwise selection."""
    lags = get_column_lags(view)[0]
    targets, lagged_nodes = np.flatnonzero(lags == 0), np.flatnonzero(lags > 0)
    features, nodes = view.ranked_values, lagged_nodes
    if view.has_missing:
        covariance = view.ranked_covariance
        features = view.impute_features(features, covariance)
    else:
        if include_magnitudes and 2 * view.column_count < _MAX_NODES:
            features, nodes = np.vstack([features, _compute_magnitudes(features[nodes])]), np.tile(nodes, 2)
        features = view.remove_fixed_effects(features)
        features = features - features.mean(axis=1, keepdims=True)
        covariance = features @ features.T / view.row_count
    feature_indices = np.arange(len(targets), len(features))
    penalty = 2 * np.log(max(len(feature_indices), 1) * len(targets) / _ALPHA)
    penalties = np.full(len(feature_indices), penalty)
    sample_sizes = np.broadcast_to(view.effective_row_counts, (view.column_count,) * 2)
    coefficients, innovations, counts = np.zeros((len(targets), len(features))), features[targets], Counter[int]()
    max_predictors = int(np.clip(view.row_count // 10, 1, _MAX_PREDICTORS))
    for target in targets.tolist():
        candidates = CandidateFeatures(feature_indices, nodes, sample_sizes[target, nodes], penalties, penalty)
        selected = select_features(covariance, target, candidates, max_predictors).selected
        predictors = feature_indices[selected]
        precision = np.linalg.inv(covariance[np.ix_(predictors, predictors)])
        slopes = coefficients[target, predictors] = precision @ covariance[predictors, target]
        innovations[target] -= slopes @ features[predictors]
        residual_variance = max(innovations[target].var(), 1e-12)
        wald_statistics = candidates.sample_sizes[selected] * slopes**2 / np.diag(precision) / residual_variance
        inflation = estimate_variance_inflation(innovations[target], precision @ features[predictors])
        counts.update(lags[nodes[selected[wald_statistics > penalty * inflation]]].tolist())
    return AutoregressionFit(coefficients, innovations, counts)


def _compute_magnitudes(standardised_values: Floats) -> Floats:
    return np.minimum(np.abs(standardised_values), 3)


def _find_correlated_lags(view: SearchView, innovations: Floats, max_lag: int) -> list[int]:
    """Return, strongest first, the lags at which an innovation correlates with an earlier innovation or magnitude."""
    assert view.timeline is not None
    time_index, steps = view.timeline.time_index, view.timeline.steps
    targets = np.clip(innovations / np.maximum(innovations.std(axis=1, keepdims=True), 1e-9), -4, 4).astype(np.float32)
    sources = np.vstack([targets, _compute_magnitudes(np.nan_to_num(view.values[: len(targets)])).astype(np.float32)])
    sources -= sources.mean(axis=1, keepdims=True)
    sources /= np.maximum(sources.std(axis=1, keepdims=True), 1e-6)
    # Index -1, a missing step, reads the extra row of zeros.
    sources_by_step = np.zeros((len(time_index.time_indices) + 1, len(sources)), np.float32)
    sources_by_step[steps] = sources.T
    pair_count = len(targets) * len(sources)
    recent_rows = slice(-int(_MAX_MULTIPLICATIONS / pair_count) - 500, None)
    max_chi_squares = np.zeros(max_lag + 1)
    for lag in range(1, max_lag + 1):
        lagged_steps = time_index.find_lagged_steps(lag)[steps[recent_rows]]
        cross_products = targets[:, recent_rows] @ sources_by_step[lagged_steps]
        max_chi_squares[lag] = np.square(cross_products).max() / max(np.count_nonzero(lagged_steps >= 0), 1)
    is_significant = max_chi_squares > 2 * np.log(pair_count * max_lag)
    return [lag for lag in np.argsort(-max_chi_squares, kind="stable").tolist() if is_significant[lag]]
