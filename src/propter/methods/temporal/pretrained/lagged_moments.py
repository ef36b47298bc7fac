"""Statistics of every ordered pair of series, from one covariance matrix of their present and past values.

Entry [i, j] of each matrix is about i -> j.
"""

from functools import cached_property

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.methods.enes.named_features import NamedFeatures, enumerate_features, prefix_features
from propter.stats.least_squares import invert_ridge

_LAG_WINDOWS = (1, 1), (2, 2), (3, 7)  # The regressors are the means over these inclusive ranges of lags.
_CROSS_CORRELATION_WINDOWS = (1, 1), (2, 2), (3, 5), (6, 14), (15, 40)
_SYMMETRIC_DEPENDENCES = "level partial", "own innovation", "innovation partial"
_MIN_RIDGE = 1e-5
_TAIL_QUANTILE = 0.93


class LaggedMoments:
    """A ridge-regularised vector autoregression of `series`, and each series' own autoregression.

    Args:
        series: a row for each variable, without NaN.
        is_observed: whether each value, and the step before it, were observed. The innovation of any other is 0.

    Attributes:
        levels: the standardised series.
        own_innovations: the standardised residuals of each series on its own past.
        innovations: the standardised residuals of each series on the past of all.
    """

    def __init__(self, series: Floats, is_observed: Bools) -> None:
        self.levels, (count, self._row_count) = standardise_rows(series), series.shape
        is_used = is_observed.any(axis=0)
        past = np.stack([average_lags(self.levels, *window) for window in _LAG_WINDOWS], axis=1)
        weighted_past = past * is_observed[:, None]
        gram = weighted_past @ past.transpose(0, 2, 1) + _MIN_RIDGE * self._row_count * np.eye(len(_LAG_WINDOWS))
        predictions = (np.linalg.solve(gram, weighted_past @ self.levels[:, :, None]).transpose(0, 2, 1) @ past)[:, 0]
        residuals = (self.levels - predictions) * is_observed
        self._own_variances = residuals.var(axis=1) + 1e-9
        self.own_innovations = standardise_rows(residuals)
        self._past = standardise_rows(past.transpose(1, 0, 2).reshape(-1, self._row_count)) * is_used
        self._sample_size = max(int(is_used.sum()), 2)
        features = np.vstack([self.own_innovations, self._past])
        self._covariance = features @ features.T / self._row_count
        # The penalty grows with the number of regressors for each row.
        self._ridge = _MIN_RIDGE + 0.5 * min(len(self._past) / self._sample_size, 2) ** 2
        self._past_precision = invert_ridge(self._covariance[count:, count:], self._ridge)
        self._coefficients = self._past_precision @ self._covariance[count:, :count]
        residuals = (self.own_innovations - self._coefficients.T @ self._past) * is_observed
        self._variances, self.innovations = residuals.var(axis=1) + 1e-9, standardise_rows(residuals)

    @cached_property
    def level_correlation(self) -> Floats:
        return compute_cross_moments(self.levels, self.levels)

    @cached_property
    def innovation_correlation(self) -> Floats:
        return compute_cross_moments(self.innovations, self.innovations)

    @cached_property
    def dependences(self) -> dict[str, Floats]:
        """The correlations and partial correlations that best indicate an edge."""
        count, ridge = len(self.levels), len(self.levels) / self._sample_size / 4 + 1e-3
        marginal = self._covariance[count : 2 * count, :count]
        statistics = self._coefficients / np.sqrt(np.outer(self._past_precision.diagonal(), self._variances))
        conditional = compute_partial_correlations(self._covariance, self._ridge)[count:, :count]
        past_correlation = self._covariance[count : 2 * count, count : 2 * count]
        return {
            "level partial": compute_partial_correlations(self.level_correlation, ridge),
            "own innovation": self._covariance[:count, :count],
            "innovation partial": compute_partial_correlations(self.innovation_correlation, ridge),
            "bivariate granger": marginal / np.sqrt(np.maximum(1 - past_correlation**2, 1e-4)),
            "granger": statistics[:count],
            "granger, all lags": _combine_lags(self._coefficients, self._past_precision, count)
            / np.sqrt(self._variances),
            "granger given present": conditional[:count],
            "granger given present, later lags": np.linalg.norm(conditional[count:].reshape(-1, count, count), axis=0),
            "cross-correlation": self._cross_correlate(1, 1),
        }

    def compute_pair_features(self) -> NamedFeatures:
        """Return each dependence as an effect size, and relative to the strongest at each endpoint; and asymmetries."""
        features = {"level": self.level_correlation, "innovation": self.innovation_correlation}
        for name, values in self.dependences.items():
            at_cause, at_effect = compute_relative_strengths(values, self._sample_size)
            features[name] = np.arcsinh(values * np.sqrt(self._sample_size) / 2)
            features |= {f"{name} size": np.arcsinh(5 * np.abs(values)), f"{name} at effect": at_effect}
            if name not in _SYMMETRIC_DEPENDENCES:
                features[f"{name} at cause"] = at_cause
        cross_correlations = (self._cross_correlate(*window) for window in _CROSS_CORRELATION_WINDOWS[1:])
        scale = np.sqrt(self._sample_size) / 2
        features |= enumerate_features("cross-correlation window", (np.arcsinh(scale * r) for r in cross_correlations))
        for lag in (0, 1):  # These stay small if a few coincident spikes make up the correlation.
            causes = np.roll(self.own_innovations, lag, axis=1)
            spread = np.sqrt(compute_cross_moments(causes**2, self.own_innovations**2) + 1e-9)
            robust = compute_cross_moments(causes, self.own_innovations) / spread
            features[f"robust statistic {lag}"] = np.arcsinh(scale * robust)
            features[f"covolatility {lag}"] = np.log(spread + 0.1)
        magnitudes = standardise_rows(np.abs(average_lags(self.levels, 1, 1)))
        features["magnitude"] = np.arcsinh(scale * np.abs(compute_cross_moments(magnitudes, self.innovations)))
        lagged_levels = compute_cross_moments(standardise_rows(average_lags(self.levels, 1, 7)), self.levels)
        features["level lead"] = np.arcsinh(20 * (lagged_levels - lagged_levels.T) * np.sign(self.level_correlation))
        features |= prefix_features("level", _compute_asymmetries(self.levels))
        return features | prefix_features("innovation", _compute_asymmetries(self.own_innovations))

    def compute_node_features(self) -> NamedFeatures:
        return {
            "own unexplained variance": np.log(self._own_variances + 1e-5),
            "unexplained variance": np.log(self._variances + 1e-3),
            "uniqueness": -np.log(invert_ridge(self.innovation_correlation, 1e-3).diagonal()),
            "mean correlation": np.abs(self.level_correlation).mean(axis=1),
            "autocorrelation": (self.levels * np.roll(self.levels, 1, axis=1)).mean(axis=1),
            **prefix_features("level", _describe_shape(self.levels)),
            **prefix_features("innovation", _describe_shape(self.own_innovations)),
        }

    def _cross_correlate(self, first_lag: int, last_lag: int) -> Floats:
        causes = standardise_rows(average_lags(self.own_innovations, first_lag, last_lag))
        return compute_cross_moments(causes, self.own_innovations)


def standardise_rows(values: Floats) -> Floats:
    centred = values - values.mean(axis=1, keepdims=True)
    return centred / (np.sqrt(np.einsum("ij,ij->i", centred, centred) / values.shape[1])[:, None] + 1e-6)


def average_lags(series: Floats, first_lag: int, last_lag: int) -> Floats:
    """Return the mean of each row over an inclusive range of lags, with zeros before its start."""
    padded = np.concatenate([np.zeros((len(series), last_lag + 1)), series], axis=1)
    width, length = last_lag - first_lag + 1, series.shape[1]
    if width == 1:
        return padded[:, 1 : length + 1]
    sums = padded.cumsum(axis=1)
    return (sums[:, width : width + length] - sums[:, :length]) / width


def compute_cross_moments(causes: Floats, effects: Floats) -> Floats:
    return causes @ effects.T / causes.shape[1]


def compute_partial_correlations(covariance: Floats, ridge: float) -> Floats:
    """Return the correlation of each pair of variables given all the others."""
    precision = invert_ridge(covariance, ridge)
    return -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))


def compute_relative_strengths(correlations: Floats, sample_size: int) -> tuple[Floats, Floats]:
    """Return each magnitude over the largest in its row, and in its column; but at least over that of noise."""
    strengths, floor = np.abs(correlations) * ~np.eye(len(correlations), dtype=np.bool_), 2 / np.sqrt(sample_size)
    at_cause, at_effect = (strengths / np.maximum(strengths.max(axis=k, keepdims=True), floor) for k in (1, 0))
    return at_cause, at_effect


def _combine_lags(coefficients: Floats, precision: Floats, count: int) -> Floats:
    """Return the square root of the variance that all lags of each cause explain, given the other causes."""
    terms = np.arange(len(coefficients)).reshape(-1, count).T
    solved = np.linalg.solve(precision[terms[:, :, None], terms[:, None]], coefficients[terms])
    return np.sqrt(np.maximum((coefficients[terms] * solved).sum(axis=1), 0))


def _compute_asymmetries(values: Floats) -> NamedFeatures:
    """Return higher moments that identify a direction under non-Gaussian noise (Hyvärinen and Smith 2013)."""
    correlation, is_high = compute_cross_moments(values, values), values >= _compute_tail_threshold(values)
    features = {}
    for name, transformed in {"skew": np.abs(values), "kurtosis": np.tanh(values), "tail": is_high * 1.0}.items():
        moments = compute_cross_moments(standardise_rows(transformed), values)
        # This vanishes if the effect is linear in the cause, with independent noise.
        nonlinearity = moments - correlation * moments.diagonal()[:, None]
        features[name] = np.arcsinh(nonlinearity * np.sign(correlation) * np.sqrt(values.shape[1]) / 2)
    return features


def _compute_tail_threshold(values: Floats) -> Floats:
    index = int(_TAIL_QUANTILE * values.shape[1])
    return np.partition(values, index, axis=1)[:, [index]] + 1e-6


def _describe_shape(values: Floats) -> NamedFeatures:
    squares = values * values
    return {
        "skewness": np.arcsinh((squares * values).mean(axis=1)),
        "kurtosis": np.log((squares * squares).mean(axis=1) + 0.1),
    }
