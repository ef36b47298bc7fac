"""Models of right-censored durations. An event at time t precedes a censoring at t."""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints

_MAX_ITERATIONS = 50
_MAX_STEP_HALVINGS = 30
_TOLERANCE = 1e-10  # Of the Newton decrement, which is twice the log likelihood still to gain.
_MAX_LOG_RISK = 200


class CoxFit(NamedTuple):
    """A Cox model. `influence` and `schoenfeld` are weighted residuals times the inverse Hessian, one column a row.

    Attributes:
        coefficients: the log hazard ratios.
        influence: from the score residuals. Its sum of squares is the robust variance of Lin and Wei (1989).
        schoenfeld: from the Schoenfeld residuals, and 0 in censored rows.
        relative_risks: each row's hazard over that of the mean features.
    """

    coefficients: Floats
    influence: Floats
    schoenfeld: Floats
    relative_risks: Floats


def fit_cox(
    durations: Floats, events: Bools, features: Floats, weights: Floats, strata: Ints | None = None, ridge: float = 1e-4
) -> CoxFit:
    """Maximise Efron's partial likelihood by Newton's method. The default `ridge` only keeps coefficients finite."""
    features = features - features.mean(axis=1, keepdims=True)
    risk_sets = _RiskSets(durations, events, weights, strata)
    coefficients, event_features = np.zeros(len(features)), features[:, events]

    def compute_likelihood(coefficients: Floats) -> tuple[float, Floats, Floats]:
        log_risks = np.clip(coefficients @ features, -_MAX_LOG_RISK, _MAX_LOG_RISK)
        risks = np.exp(log_risks)
        totals = np.maximum(risk_sets.sum_at_risk(weights * risks), np.finfo(float).tiny)
        likelihood = weights[events] @ log_risks[events] - risk_sets.event_weights @ np.log(totals)
        return float(likelihood - ridge / 2 * coefficients @ coefficients), risks, totals

    likelihood, risks, totals = compute_likelihood(coefficients)
    for _ in range(_MAX_ITERATIONS):
        means = np.array([risk_sets.sum_at_risk(weights * risks * feature) for feature in features]) / totals
        hazards = risk_sets.event_weights / totals
        cumulative_hazards = risk_sets.accumulate_events(hazards)
        gradient = event_features @ weights[events] - means @ risk_sets.event_weights - ridge * coefficients
        hessian = (features * (weights * risks * cumulative_hazards)) @ features.T
        hessian += ridge * np.eye(len(features)) - (means * risk_sets.event_weights) @ means.T
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < _TOLERANCE:
            break
        for _ in range(_MAX_STEP_HALVINGS):
            if (trial := compute_likelihood(coefficients + step))[0] >= likelihood:
                break
            step /= 2
        else:
            break  # The gain is below the rounding error of the likelihood.
        coefficients, (likelihood, risks, totals) = coefficients + step, trial

    schoenfeld = np.zeros(features.shape)
    schoenfeld[:, events] = event_features - [risk_sets.average_ties(mean) for mean in means]
    expected = features * cumulative_hazards - [risk_sets.accumulate_events(hazards * mean) for mean in means]
    influence = np.linalg.solve(hessian, weights * (schoenfeld - risks * expected))
    return CoxFit(coefficients, influence, np.linalg.solve(hessian, weights * schoenfeld), risks)


class _RiskSets:
    """Sums over the rows at risk at each event. The k-th of d tied events discounts the tied rows by k / d (Efron)."""

    def __init__(self, durations: Floats, events: Bools, weights: Floats, strata: Ints | None) -> None:
        ranks = np.unique_inverse(durations).inverse_indices
        time_count = int(ranks.max()) + 1
        # A slot is a distinct (stratum, time), in that order.
        keys, self._slots = np.unique_inverse(ranks if strata is None else strata.astype(np.int64) * time_count + ranks)
        slot_strata = keys // time_count
        self._starts = np.searchsorted(slot_strata, slot_strata, side="left")
        self._ends = np.searchsorted(slot_strata, slot_strata, side="right")
        self._events, self._event_slots = events, self._slots[events]
        self._tie_counts = np.bincount(self._event_slots)[self._event_slots]
        order = np.argsort(self._event_slots)
        tie_indices = np.empty(len(order))
        tie_indices[order] = np.arange(len(order)) - np.searchsorted(self._event_slots[order], self._event_slots[order])
        self._fractions = tie_indices / self._tie_counts
        self.event_weights = self.average_ties(weights[events])

    def average_ties(self, event_values: Floats) -> Floats:
        """Return, for each event, the mean of `event_values` over the events tied with it."""
        return self._sum_ties(event_values) / self._tie_counts

    def sum_at_risk(self, row_values: Floats) -> Floats:
        """Return, for each event, the sum of `row_values` over its risk set."""
        tails = np.append(np.cumsum(np.bincount(self._slots, row_values)[::-1])[::-1], 0)
        totals = tails[self._event_slots] - tails[self._ends[self._event_slots]]
        return totals - self._fractions * self._sum_ties(row_values[self._events])

    def accumulate_events(self, event_values: Floats) -> Floats:
        """Return, for each row, the sum of `event_values` over the events at which it is at risk."""
        heads = np.append(0, np.cumsum(np.bincount(self._event_slots, event_values, len(self._starts))))
        totals = heads[self._slots + 1] - heads[self._starts[self._slots]]
        totals[self._events] -= self._sum_ties(self._fractions * event_values)
        return totals

    def _sum_ties(self, event_values: Floats) -> Floats:
        return np.bincount(self._event_slots, event_values)[self._event_slots]


def compute_cumulative_hazard(
    ranks: Ints, events: Bools, weights: Floats, relative_risks: Floats | float = 1.0
) -> Floats:
    """Return the baseline cumulative hazard `H` at each time rank, so that survival is `exp(-relative_risk * H)`.

    It is in product-limit form: with equal `relative_risks`, `exp(-H)` is the Kaplan-Meier estimate.
    """
    at_risk, total_risk = (
        np.cumsum(np.bincount(ranks, values)[::-1])[::-1] for values in (weights, weights * relative_risks)
    )
    fractions = np.minimum(np.bincount(ranks, weights * events) / at_risk, 1 - np.finfo(float).eps)
    return np.cumsum(-np.log1p(-fractions) * at_risk / total_risk)
