"""Removal of latent factors that drive many series at once, such as a market: a dynamic factor model."""

from dataclasses import replace

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.preprocessing.panel.fixed_effects import FixedEffects
from propter.preprocessing.series.lag_embedding import get_column_lags
from propter.preprocessing.series.lag_selection import fit_sparse_autoregression, take_latest_rows
from propter.preprocessing.view import SearchView
from propter.stats.factors import fit_factor_loadings
from propter.stats.least_squares import invert_ridge, solve_ridge

_MAX_FACTORS = 8
_MIN_VARIABLES_PER_FACTOR = 5
_ITERATION_COUNT = 3
_MEDIAN_CHI_SQUARE = 0.455  # With one degree of freedom.
_SEED = 7919  # Unlikely to be the seed of a user's simulated table.
_MAX_LEVERAGE = 0.8


def remove_latent_factors(view: SearchView) -> SearchView:
    """Return `view` adjusted for its latent factors. They are additive, so no column is then rank-transformed.

    A factor's past is its posterior mean. Its present is sampled from its posterior given the innovations: the
    posterior mean contains part of each variable's own noise, and adjusting for it would make the variables dependent.
    """
    node_lags = get_column_lags(view)[0]
    variable_count = int(np.sum(node_lags == 0))
    if view.timeline is None or not node_lags.any() or variable_count < 2 * _MIN_VARIABLES_PER_FACTOR:
        return view
    time_index, steps, lags = view.timeline.time_index, view.timeline.steps, np.unique(node_lags)[1:].tolist()
    steps_by_lag = [time_index.find_lagged_steps(lag)[steps] for lag in lags]
    nodes_by_lag = [np.flatnonzero(node_lags == lag) for lag in lags]
    adjusted = adjusted_for_past = unranked = replace(view, skewed=frozenset()) if view.skewed else view
    fixed_effects = view.groups or FixedEffects.from_single_group(view.row_count)
    # The first autoregression also predicts the factors, so it is refitted once they are removed.
    for _ in range(_ITERATION_COUNT):
        innovation_filter = (
            np.eye(variable_count, view.column_count)
            - fit_sparse_autoregression(take_latest_rows(adjusted)).coefficients
        )
        innovations = innovation_filter @ adjusted_for_past.centred_imputed_values
        scales = np.maximum(innovations.std(axis=1, keepdims=True), 1e-9)
        loadings = _select_loadings(innovations / scales)
        if not (factor_count := loadings.shape[1]):
            return view
        weighted_loadings = _divide_by_uniquenesses(loadings)
        posterior_covariance = invert_ridge(weighted_loadings @ loadings, 1)
        score_weights = posterior_covariance @ weighted_loadings / scales.T
        scores = np.zeros((factor_count, len(time_index.time_indices) + 1))  # Index -1, a missing step, reads 0.
        scores[:, steps] = score_weights @ innovation_filter @ unranked.centred_imputed_values
        # A variable may depend on another's value or only on its idiosyncratic part, so the factors' lagged values
        # are needed as well as their lagged innovations.
        lagged_values = [
            score_weights @ unranked.centred_imputed_values[nodes]
            for nodes in nodes_by_lag
            if len(nodes) == variable_count
        ]
        past_effects = fixed_effects.add_covariates(
            np.vstack([*lagged_values, *(scores[:, lagged] for lagged in steps_by_lag)])
        )
        noise = np.random.default_rng(_SEED).standard_normal((factor_count, view.row_count))
        sampled_scores = score_weights @ innovations + np.linalg.cholesky(posterior_covariance) @ noise
        adjusted_for_past = replace(unranked, groups=past_effects)
        adjusted = replace(unranked, groups=past_effects.add_covariates(sampled_scores))
    correlations = np.asarray(np.corrcoef(innovation_filter @ adjusted.centred_imputed_values))[
        np.triu_indices(variable_count, 1)
    ]
    excess = (
        view.median_effective_row_count * np.median(correlations**2) / _MEDIAN_CHI_SQUARE
        - 1
        - 3 / np.sqrt(len(correlations))
    )
    timeline = replace(view.timeline, factor_count=factor_count, excess_dependence=max(float(excess), 0))
    return replace(adjusted, timeline=timeline)


def _select_loadings(innovations: Floats) -> Floats:
    """Return the loadings of the standardised `innovations`, with a column for each factor.

    The factor count, possibly 0, minimises the number of parameters: loadings plus remaining dependent pairs.
    """
    variable_count, row_count = innovations.shape
    best_loadings = np.empty((variable_count, 0))
    if row_count < 3 * variable_count:
        return best_loadings
    correlation = innovations @ innovations.T / row_count
    min_parameter_count = _count_dependent_pairs(correlation, row_count)
    max_factors = min(_MAX_FACTORS, variable_count // _MIN_VARIABLES_PER_FACTOR, min_parameter_count // variable_count)
    for factor_count in range(1, max_factors + 1):
        loadings = fit_factor_loadings(correlation, factor_count)
        weighted_loadings = _divide_by_uniquenesses(loadings)
        leverage = (loadings.T * solve_ridge(weighted_loadings @ loadings, weighted_loadings, 1)).sum(axis=0)
        parameter_count = loadings.size + _count_dependent_pairs(correlation - loadings @ loadings.T, row_count)
        # A factor that almost equals one of the variables is observed, not latent.
        if parameter_count < min_parameter_count and leverage.max() < _MAX_LEVERAGE:
            best_loadings, min_parameter_count = loadings, parameter_count
    return best_loadings


def _divide_by_uniquenesses(loadings: Floats) -> Floats:
    """Return the transposed `loadings`, each divided by its variable's unique variance."""
    return loadings.T / np.maximum(1 - np.square(loadings).sum(axis=1), 1e-3)


def _count_dependent_pairs(covariance: Floats, row_count: int) -> int:
    """Return the number of pairs whose marginal and partial correlations both pass the BIC threshold."""

    def is_significant(matrix: Floats) -> Bools:
        scales = np.sqrt(np.abs(np.diag(matrix))) + 1e-12
        return row_count * (matrix / np.outer(scales, scales)) ** 2 > np.log(row_count)

    return int(np.triu(is_significant(covariance) & is_significant(invert_ridge(covariance, 1e-6)), 1).sum())
