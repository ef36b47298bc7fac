"""The network's predictions for each pair of a table's variables, before calibration and constraints."""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import Rule
from propter.methods.enes.assumptions import (
    check_distribution_shift,
    check_latent_factor,
    check_residual_independence,
    is_linear_gaussian,
)
from propter.methods.enes.features import compute_features
from propter.methods.enes.model import TrainedNetwork
from propter.methods.enes.network import BACKWARD, FORWARD
from propter.methods.enes.pooling import compute_pooling_weights
from propter.methods.enes.searches import SearchEnsemble, SearchSettings
from propter.methods.enes.thinning import compute_thinning_evidence
from propter.preprocessing.panel.within_transformation import restore_group_means
from propter.preprocessing.view import SearchView
from propter.stats.special import compute_logistic

_MIN_NONLINEAR_GAIN = 10.0  # In deviance.


class EdgeEvidence(NamedTuple):
    """What the calibration weighs against the network, for each edge i -> j.

    Attributes:
        support: the fraction of the searches in which the pair is adjacent.
        vote_margins: the fraction that compel this direction, minus that for the reverse.
        discreteness: 1 if only i is discrete, -1 if only j is, and otherwise 0.
        thinning: the evidence that j is a binomial thinning of i, minus that for the reverse.
    """

    support: Floats
    vote_margins: Floats
    discreteness: Floats
    thinning: Floats


class EdgePrediction(NamedTuple):
    """Entry [i, j] of each matrix is about the edge i -> j.

    Attributes:
        is_candidate: whether the network classified the pair. Otherwise its probabilities are 0.
        adjacency_probabilities: the probability of an edge in either direction.
        direction_log_odds: the log odds of this direction against the reverse.
        confounder_probabilities: the probability that the pair has a latent confounder, with or without an edge.
        factor_probability: the probability that one latent factor underlies many columns.
        gate: the mixture weight of the nonlinear expert.
        rules: the simplest `Rule` that supports this direction.
    """

    is_candidate: Bools
    adjacency_probabilities: Floats
    direction_log_odds: Floats
    confounder_probabilities: Floats
    factor_probability: float
    evidence: EdgeEvidence
    gate: Floats
    rules: Ints
    diagnostics: list[Diagnostic]


def predict_edges(network: TrainedNetwork, table: SearchView, constraints: Constraints, run: Run) -> EdgePrediction:
    """Predict from the rows within groups, and also from the pooled rows where the group means are informative."""
    within = _predict_table(network, table, constraints, run)
    pooling_weights = compute_pooling_weights(table)
    if not pooling_weights.any() or run.stopped:
        return within
    pooled = _predict_table(network, restore_group_means(table), constraints, run)
    return _combine_predictions(within, pooled, pooling_weights)


def _predict_table(network: TrainedNetwork, table: SearchView, constraints: Constraints, run: Run) -> EdgePrediction:
    assert isinstance(network.settings, SearchSettings)
    searches = SearchEnsemble(table, constraints, run, network.settings)
    run.report_progress("Running the network")
    features, _ = compute_features(searches, network.feature_names)
    (adjacency, log_odds, gate, confounded), factor = np.zeros((4, table.column_count, table.column_count)), 0.0
    is_candidate, edges = np.zeros(adjacency.shape, np.bool_), tuple(features.endpoints.T)
    is_candidate[edges] = True
    if len(features.endpoints):
        output = network.predict(features)
        log_forward, log_backward = (
            output.edge_log_probabilities[:, FORWARD],
            output.edge_log_probabilities[:, BACKWARD],
        )
        adjacency[edges] = np.exp(log_forward) + np.exp(log_backward)
        log_odds[edges], gate[edges] = log_forward - log_backward, output.gate
        confounded[edges], factor = (
            compute_logistic(output.confounder_logits),
            float(compute_logistic(output.factor_logits)[0]),
        )
    edge_counts = sum((result.cpdag_weights for result in searches.results), np.zeros_like(adjacency, np.float32))
    edge_frequencies = edge_counts / len(searches.results)
    vote_margins = edge_frequencies - edge_frequencies.T
    if is_linear_gaussian(searches) and table.groups is None:
        # Only the CPDAG is identifiable, so a preference within it would be an artefact of the training simulator.
        is_undirected = searches.gaussian_on_values[0].cpdag_weights == 0.5
        log_odds[is_undirected] = vote_margins[is_undirected] = 0
    is_discrete = np.array([column.is_discrete for column in table.columns], np.float32)
    residual_diagnostics, is_loop_edge = check_residual_independence(searches, adjacency)
    is_on_loop = is_loop_edge | is_loop_edge.T  # The network tends to omit one edge of a loop.
    log_odds[is_on_loop & (adjacency < 0.5)] = 0
    is_candidate[is_on_loop], adjacency[is_on_loop], confounded[is_on_loop] = True, 1, 0
    thinning = compute_thinning_evidence(searches.sample, is_candidate)
    diagnostics = [
        *check_latent_factor(searches, factor),
        *check_distribution_shift(network, features, table),
        *residual_diagnostics,
    ]
    return EdgePrediction(
        is_candidate=is_candidate,
        adjacency_probabilities=adjacency,
        direction_log_odds=log_odds,
        confounder_probabilities=confounded,
        factor_probability=factor,
        evidence=EdgeEvidence(
            edge_frequencies + edge_frequencies.T,
            vote_margins,
            is_discrete[:, None] - is_discrete,
            thinning - thinning.T,
        ),
        gate=gate,
        rules=_attribute_directions(searches),
        diagnostics=diagnostics,
    )


def _attribute_directions(searches: SearchEnsemble) -> Ints:
    """Return each edge's `Rule` in the Gaussian CPDAG, or else nonlinearity, or else non-Gaussian noise."""
    gaussian, linear, additive = searches.gaussian_on_values[0], searches.non_gaussian, searches.additive_non_gaussian
    gains_per_row = (linear.state.scores - additive.state.scores) / searches.sample.row_count
    is_nonlinear = gains_per_row * searches.sample.median_effective_row_count > _MIN_NONLINEAR_GAIN
    rules = np.where(additive.dag & is_nonlinear, Rule.NONLINEARITY, linear.dag * Rule.NOISE_SHAPE)
    return np.where(gaussian.rules > 0, gaussian.rules, rules).astype(np.int8)


def _combine_predictions(within: EdgePrediction, pooled: EdgePrediction, pooling_weights: Floats) -> EdgePrediction:
    def interpolate_values(within_values: Floats, pooled_values: Floats) -> Floats:
        return within_values + pooling_weights * (pooled_values - within_values)

    return within._replace(
        is_candidate=within.is_candidate | (pooled.is_candidate & (pooling_weights > 0)),
        adjacency_probabilities=interpolate_values(within.adjacency_probabilities, pooled.adjacency_probabilities),
        # Only the within-group prediction sees which mechanisms are invariant, so its log odds keep their full weight.
        direction_log_odds=within.direction_log_odds + pooling_weights * pooled.direction_log_odds,
        confounder_probabilities=interpolate_values(within.confounder_probabilities, pooled.confounder_probabilities),
        evidence=EdgeEvidence(*map(interpolate_values, within.evidence, pooled.evidence, strict=True)),
        diagnostics=[*within.diagnostics, Diagnostic.create("enes_groups_pooled")],
    )
