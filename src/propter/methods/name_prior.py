"""The prior on the directions of edges that the columns' names, descriptions and category labels give."""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.graph.constraints import Constraints
from propter.graph.marks import Rule
from propter.preprocessing.view import SearchView
from propter.stats.special import compute_logistic

_MAX_LOG_ODDS = 5.0  # Of the prior, so that stronger evidence in the values overrules any name.
_TRUST_PRIOR_LOG_ODDS = 4.0  # That a table's names mean what they say.
_MISSPECIFICATION_PROBABILITY = 0.2  # That the direction which the values favour is arbitrary, whatever its odds.
_DECISIVE_LOG_ODDS = np.log(2)  # `decode_graph` directs an edge from these odds on.


class NamePosterior(NamedTuple):
    """Edge probabilities given the names, with `Rule.NAMES` in `rules` wherever the values alone give no such edge."""

    probabilities: Floats
    rules: Ints
    diagnostics: list[Diagnostic]


def apply_name_prior(probabilities: Floats, rules: Ints, table: SearchView, constraints: Constraints) -> NamePosterior:
    """Update the direction of each edge by Bayes' rule, preserving the probability of the adjacency.

    `probabilities` must be calibrated. A pair with one possible direction, such as a lagged one, is not changed.
    """
    is_free = (probabilities > 0) & ~constraints.forbidden & ~constraints.required
    is_free &= is_free.T
    if not (prior := table.name_log_odds * is_free).any():
        return NamePosterior(probabilities, rules, [])
    prior, adjacency = _MAX_LOG_ODDS * np.tanh(prior / _MAX_LOG_ODDS), probabilities + probabilities.T
    log_probabilities = np.log(np.where(is_free, probabilities, 1))
    data_log_odds = log_probabilities - log_probabilities.T
    trust = _estimate_trust(adjacency * is_free, data_log_odds, prior)
    log_odds = data_log_odds + trust * prior
    is_decided = (log_odds >= _DECISIVE_LOG_ODDS) & (data_log_odds < _DECISIVE_LOG_ODDS)
    return NamePosterior(
        np.where(prior == 0, probabilities, adjacency * compute_logistic(log_odds)),
        np.where(is_decided, np.int8(Rule.NAMES), rules),
        [Diagnostic.create("names_contradict_values", trust=trust)] if trust < 0.5 else [],
    )


def _estimate_trust(adjacency: Floats, data_log_odds: Floats, prior_log_odds: Floats) -> float:
    """Return the posterior probability that the names predict directions, against their being arbitrary.

    The values mislead about all of one node's edges at once, so k edges at a node count as sqrt(k) observations.
    """
    agreement = (1 - _MISSPECIFICATION_PROBABILITY) * np.tanh(data_log_odds / 2) * np.tanh(prior_log_odds / 2)
    degrees = np.maximum(adjacency.sum(axis=1), 1)
    weights = adjacency / np.sqrt(np.maximum(degrees, degrees[:, None]))
    log_bayes_factor = (weights * np.log1p(agreement)).sum() / 2
    return float(compute_logistic(_TRUST_PRIOR_LOG_ODDS + log_bayes_factor))
