"""Anomaly scores: residuals against a mechanism, standardised by its residuals in the table."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.special import ndtr, ndtri

from propter.core.arrays import Floats
from propter.effects.equations import Equation, EquationSet
from propter.effects.mechanisms import ContinuousMechanism
from propter.effects.values import has_levels
from propter.stats.least_squares import fit_least_squares

# A score exceeds `_MAX_NOISE_SCORE` only by one for each `_RELATIVE_RESOLUTION` of the variable's magnitude, so that
# a negligible change in an almost constant variable does not outrank a large change elsewhere.
_MAX_NOISE_SCORE, _RELATIVE_RESOLUTION = 10.0, 0.003
_NEW_LEVEL_SCORE = 20.0
_QUANTILE_COUNT = 17
_MIN_BACKTEST_ROWS = 30


class AnomalyScore(NamedTuple):
    """The `total` for a window, and each row's signed score, which is NaN where the value is missing."""

    total: float
    by_row: Floats


class AnomalyScorer:
    """Scores new rows against one equation."""

    def __init__(self, equations: EquationSet, equation: Equation) -> None:
        self.equation, self._table_values = equation, equations.values
        rows, times = equation.rows, equations.table.roles.time
        self._ordered_rows = None if times is None or len(rows) < _MIN_BACKTEST_ROWS else rows[times[rows].argsort()]
        self.is_discrete = has_levels(equations.table.variables[equation.node])

    def score_rows(self, values: Floats, extrapolation: Floats | float = 0.0) -> AnomalyScore:
        """Return the scores. `extrapolation`, the excess score of each row's parents, adds to the noise's scale."""
        scale = np.hypot(self._drift, extrapolation)
        if self.is_discrete:
            return self._score_levels(values, scale)
        clipped, linear_response = self._clip_parents(values)
        scores = self._standardise_residuals(clipped)
        if linear_response.any():
            clipped[self.equation.node] -= linear_response
            scores = np.median([scores, self._standardise_residuals(clipped), np.zeros(len(scores))], axis=0)
        return AnomalyScore(compute_divergence(scores / scale), scores / scale)

    def predict_mean(self, values: Floats) -> Floats:
        """Return the prediction nearest to each row's value, between a constant extrapolation and a linear one."""
        clipped, linear_response = self._clip_parents(values)
        means = self.equation.predict_mean(clipped)
        return np.median([means, means + linear_response, values[self.equation.node]], axis=0)

    @cached_property
    def training_noise(self) -> Floats:
        return self._compute_noise(self._table_values[:, self.equation.rows])[0]

    def _clip_parents(self, values: Floats) -> tuple[Floats, Floats]:
        """Return `values` with the parents in their usual ranges, and the node's linear response to the excess.

        A spline or a log link grows so fast outside those ranges that it would explain any anomaly.
        """
        clipped, parents = values.copy(), self.equation.parents
        clipped[parents] = values[parents].clip(*self._parent_bounds)
        return clipped, self._slopes @ np.nan_to_num(values[parents] - clipped[parents])

    @cached_property
    def _slopes(self) -> Floats:
        values = self._table_values[np.ix_([self.equation.node, *self.equation.parents], self.equation.rows)]
        centred = np.nan_to_num(values - pd.DataFrame(values.T).mean().to_numpy()[:, None])
        scales = np.maximum(centred[1:].std(axis=1), 1e-100)
        return fit_least_squares(centred[0], centred[1:] / scales[:, None]) / scales

    @cached_property
    def _parent_bounds(self) -> tuple[Floats, Floats]:
        values = self._table_values[self.equation.parents]
        return np.nanmin(values, axis=1, keepdims=True), np.nanmax(values, axis=1, keepdims=True)

    def _compute_noise(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the residuals divided by the scale of multiplicative noise, and the raw residuals."""
        mechanism, means = self.equation.mechanism, self.equation.predict_mean(values)
        residuals = values[self.equation.node] - means
        scales = mechanism.compute_noise_scale(means) if isinstance(mechanism, ContinuousMechanism) else 1.0
        return residuals / scales, residuals

    def _standardise_residuals(self, values: Floats) -> Floats:
        return self._noise_distribution.standardise(*self._compute_noise(values))

    @cached_property
    def _noise_distribution(self) -> _NoiseDistribution:
        return _NoiseDistribution(self.training_noise, self._table_values[self.equation.node, self.equation.rows])

    @cached_property
    def _drift(self) -> float:
        """The score that normal operation gets in a backtest, and at least 1.

        Each later third of the table is scored against all that precedes it. A slowly varying column scores high in
        both, whereas a spike, or a fault that began before the incident's stated start, raises only one.
        """
        if self._ordered_rows is None or self.is_discrete:
            return 1.0
        values, scores = self._table_values[:, self._ordered_rows], []
        noise, residuals = self._compute_noise(values)
        for start, stop in pairwise(len(noise) * k // 3 for k in (1, 2, 3)):
            distribution = _NoiseDistribution(noise[:start], values[self.equation.node, :start])
            scores.append(compute_divergence(distribution.standardise(noise[start:stop], residuals[start:stop])))
        return max(min(scores), 1.0)

    @cached_property
    def _new_level_score(self) -> float:
        """The score of a level never seen. It is 1 for a column whose every change, in time, was to a new level."""
        if self._ordered_rows is None:
            return _NEW_LEVEL_SCORE
        values = self._table_values[self.equation.node, self._ordered_rows]
        novel_fraction = (len(np.unique(values)) - 1) / max(int(np.count_nonzero(np.diff(values))), 1)
        return _NEW_LEVEL_SCORE / max(_NEW_LEVEL_SCORE * float(novel_fraction) ** 0.5, 1)

    def _score_levels(self, values: Floats, scale: Floats | float) -> AnomalyScore:
        """Score each row by its deviance residual, under probabilities that are tempered by `scale`."""
        levels, probabilities = self.equation.predict_probabilities(values)
        probabilities = np.maximum(probabilities, 1 / (len(self.equation.rows) + 1)) ** (1 / scale**2)
        probabilities /= probabilities.sum(axis=0)
        is_observed, indicators = ~np.isnan(values[self.equation.node]), levels[:, None] == values[self.equation.node]
        is_known_level = indicators.any(axis=0)
        log_likelihoods = np.log((probabilities * indicators).sum(axis=0) + ~is_known_level).clip(max=0)
        new_level_scores = np.where(is_observed, self._new_level_score / scale, np.nan)
        scores = np.where(is_known_level, np.sqrt(-2 * log_likelihoods), new_level_scores)
        # The G statistic detects wrong frequencies, and the excess log loss detects right frequencies in wrong rows.
        counts, expected_counts = indicators.sum(axis=1), probabilities[:, is_known_level].sum(axis=1)
        frequency_divergence = counts[counts > 0] @ np.log(counts[counts > 0] / expected_counts[counts > 0])
        excess_log_loss = np.sum(((probabilities - indicators) * np.log(probabilities))[:, is_known_level])
        total = 2 * max(frequency_divergence, excess_log_loss, 0) + np.sum(scores[is_observed & ~is_known_level] ** 2)
        return AnomalyScore(float(np.sqrt(total / max(is_observed.sum(), 1))), scores)


class _NoiseDistribution:
    """The usual `noise` of a variable with the given usual `values`."""

    def __init__(self, noise: Floats, values: Floats) -> None:
        noise, self._magnitude = np.sort(noise), np.abs(values).mean()
        probabilities = ndtr(np.linspace(-1, 1, _QUANTILE_COUNT) * ndtri(1 - 0.5 / len(noise)))
        self._quantiles, self._scale = np.unique(noise[(probabilities * len(noise)).astype(int)]), noise.std()
        midranks = (np.searchsorted(noise, self._quantiles) + np.searchsorted(noise, self._quantiles, "right")) / 2
        self._normal_scores = ndtri(midranks / len(noise))

    def standardise(self, noise: Floats, residuals: Floats) -> Floats:
        """Return normal scores within the range of the usual noise, extended linearly beyond it."""
        resolution = _RELATIVE_RESOLUTION * (self._magnitude or np.abs(np.nan_to_num(residuals)).max() or 1)
        min_scale = 1e-4 * resolution  # The rounding error of a constant or deterministic variable.
        scores = (noise - noise.clip(self._quantiles[0], self._quantiles[-1])) / max(self._scale, min_scale)
        scores += np.interp(noise, self._quantiles, self._normal_scores) if self._scale > min_scale else 0
        max_scores = _MAX_NOISE_SCORE + np.abs(residuals) / resolution
        return scores.clip(-max_scores, max_scores)


def compute_divergence(scores: Floats) -> float:
    """Return the mean shift that has the same Kullback-Leibler divergence from N(0, 1) as a Gaussian fit to `scores`.

    A variance below 1 is not an anomaly.
    """
    observed = scores[~np.isnan(scores)]
    if not len(observed):
        return 0.0
    variance = max(observed.var(), 1)
    return float(np.sqrt(observed.mean() ** 2 + variance - 1 - np.log(variance)))
