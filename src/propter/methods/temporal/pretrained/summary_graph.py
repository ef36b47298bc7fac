"""From the network's outputs to probabilities of the summary graph, and from those to lagged edges."""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.methods.enes.model import TrainedNetwork
from propter.methods.enes.network import ABSENT, FORWARD, Features
from propter.methods.temporal.dbn import MAX_NULL_INFLATION, Posterior
from propter.methods.temporal.pretrained.features import maximise_over_lags
from propter.methods.temporal.pretrained.lagged_moments import compute_partial_correlations
from propter.preprocessing.series.lag_embedding import count_variables, get_column_lags
from propter.preprocessing.view import SearchView
from propter.stats.correlation import compute_correlation
from propter.stats.special import compute_logistic

# `python -m benchmarks series` fits these two on public series, with leave-one-family-out validation.
SHRINKAGE, BASE_LOG_ODDS = 0.73, -0.93
_RIDGE = 0.01
_ODDS_AGAINST_ASSOCIATION = 16.0  # The prior odds at each lag.


class SummaryProbabilities(NamedTuple):
    """For variables i and j: the probability that i causes j at some lag, and that either causes the other."""

    directed: Floats
    adjacent: Floats

    def with_adjacency(self, adjacent: Floats) -> SummaryProbabilities:
        """Return these probabilities with `adjacent`, and the same directions given an adjacency."""
        return SummaryProbabilities(self.directed * adjacent / np.maximum(self.adjacent, 1e-12), adjacent)


def predict_summary(network: TrainedNetwork, features: Features, variable_count: int) -> SummaryProbabilities:
    """Run the network, whose symmetric output is trained here to predict feedback: an edge in each direction.

    Its edge classes count such a pair half in each direction.
    """
    output = network.predict(features)
    forward, absent = np.exp(output.edge_log_probabilities[:, [FORWARD, ABSENT]]).T
    feedback = np.minimum(
        compute_logistic(output.confounder_logits), 2 * np.minimum(forward, forward[features.reverse])
    )
    directed, adjacent = np.zeros((2, variable_count, variable_count))
    directed[*features.endpoints.T], adjacent[*features.endpoints.T] = forward + feedback / 2, 1 - absent
    return SummaryProbabilities(directed, adjacent)


def calibrate_adjacency(adjacent: Floats, shrinkage: float = SHRINKAGE, base_log_odds: float = BASE_LOG_ODDS) -> Floats:
    """Shrink the log odds towards a base rate, in proportion to the variance of the table's edges over their mean.

    Where the network is uncertain about a real table, it is also less accurate than on simulations.
    """
    uncertainty, clipped = (adjacent * (1 - adjacent)).sum() / (adjacent.sum() + 2), adjacent.clip(1e-4, 1 - 1e-4)
    log_odds = np.log(clipped / (1 - clipped))
    return compute_logistic(log_odds + shrinkage * uncertainty * (base_log_odds - log_odds)) * (adjacent > 0)


def correct_summary(summary: SummaryProbabilities, posterior: Posterior, table: SearchView) -> SummaryProbabilities:
    """Bound each adjacency by the probability of any association, and leave unidentifiable directions open."""
    max_adjacent = _compute_association_probabilities(posterior, table)
    directed, adjacent = summary.with_adjacency(np.minimum(summary.adjacent, max_adjacent))
    return SummaryProbabilities(np.where(_find_reversible_pairs(posterior, table), adjacent / 2, directed), adjacent)


def _compute_association_probabilities(posterior: Posterior, table: SearchView) -> Floats:
    """Return the BIC probability that each pair is associated at some lag: marginally, partially or nonlinearly.

    The network reads the series as recorded. `table` is net of their trends, seasons, fixed effects and latent factors.
    """
    marginal, sample_size = compute_correlation(table.ranked_covariance), table.median_effective_row_count
    r_squared = np.maximum(marginal**2, compute_partial_correlations(table.ranked_covariance, _RIDGE) ** 2)
    deviance = -sample_size * np.log1p(-maximise_over_lags(table, r_squared).clip(max=0.999))
    odds_against = _ODDS_AGAINST_ASSOCIATION * len(np.unique(get_column_lags(table)[0])) * np.sqrt(sample_size)
    linear = compute_logistic(np.maximum(deviance, deviance.T) / 2 - np.log(odds_against))
    directed = maximise_over_lags(table, posterior.probabilities)
    return np.maximum(linear, directed + directed.T)


def _find_reversible_pairs(posterior: Posterior, table: SearchView) -> Bools:
    """Return the pairs whose only edge is contemporaneous and undirected in `posterior`, if its model holds."""
    count, is_lagged = count_variables(table), get_column_lags(table)[0] > 0
    same_step = posterior.probabilities[:count, :count]
    lagged = maximise_over_lags(table, posterior.probabilities * is_lagged[:, None])
    is_undirected = (same_step == same_step.T) & (2 * same_step > 0.5)
    return is_undirected & (np.maximum(lagged, lagged.T) < 0.5) & (posterior.inflation <= MAX_NULL_INFLATION)


def assign_lags(summary: SummaryProbabilities, posterior: Posterior, table: SearchView) -> Floats:
    """Return probabilities over the nodes of `table`. Each edge of `summary` goes to its most probable lag.

    Its other lags follow `posterior`. So do a variable's own past, and the edges of one that is constant in each group.
    """
    (lags, variables), (directed, adjacent) = get_column_lags(table), summary
    count = len(directed)
    evidence = posterior.probabilities[:, :count].copy()
    evidence[:count] += evidence[:count].T.copy()
    # The partial correlations decide where the posterior has no edge at any lag.
    strengths = compute_partial_correlations(table.ranked_covariance, _RIDGE)[:, :count] ** 2 + 1e-12
    scores = evidence + 0.1 * strengths / maximise_over_lags(table, strengths)[variables]
    # In a pair with feedback, only the stronger direction may be contemporaneous.
    is_feedback = np.minimum(directed, directed.T) > 0.5
    scores[:count][is_feedback & (directed + 1e-9 * np.tri(count) < directed.T)] = 0
    # A probable adjacency with no probable direction is contemporaneous, where it can be drawn undirected.
    scores[:count][(adjacent > 0.5) & (np.maximum(directed, directed.T) <= 0.5)] = np.inf
    is_best = scores == maximise_over_lags(table, scores)[variables]
    by_lag = directed[variables] * np.where(is_best, 1, evidence**2 * (lags > 0)[:, None])
    by_lag[:count] = np.where(is_best[:count], by_lag[:count], directed * posterior.probabilities[:count, :count] ** 2)
    total = by_lag[:count] + by_lag[:count].T
    by_lag[:count] *= np.minimum(adjacent / np.maximum(total, 1e-12), 1)
    probabilities = posterior.probabilities.copy()
    is_constant = np.isin(table.names, sorted(table.groups.group_level_names if table.groups else ()))
    keeps_posterior = (variables[:, None] == np.arange(count)) | is_constant[:, None] | is_constant[:count]
    probabilities[:, :count] = np.where(keeps_posterior, probabilities[:, :count], by_lag)
    return probabilities
