"""Choice of the skewed columns to replace with normal scores: monotone distortions, as distinct from skewed noise."""

import math
from dataclasses import replace

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.core.diagnostics import Diagnostic
from propter.preprocessing.view import SearchView
from propter.stats.profile import ColumnProfile
from propter.stats.ranks import compute_normal_scores

_SAMPLE_ROWS = 2000
_BATCH_SIZE = 500
_MAX_LINEAR_DEVIANCE = 8.0  # A relation whose nonlinear terms gain less deviance than this counts as linear.
_MIN_DECISIVE_GAIN = 20.0  # A larger difference in deviance decides a column regardless of the others.
_MIN_GAIN_PER_ROW = 0.08  # In deviance; applies where the table also has skewed noise.
_TOTAL_VARIANCE = 1.0001  # Above 1, since in single precision an R-squared can exceed 1.
_RAW, _RANKED, _SQUARED = range(3)  # The features of each column.


def select_ranked_columns(view: SearchView, ranks: bool | None, diagnostics: list[Diagnostic]) -> SearchView:
    """Mark the skewed columns whose relations are more linear in normal scores. A boolean `ranks` marks all or none.

    Skewed noise in a linear system is left alone, since a rank transform would make its relations nonlinear.
    """
    candidates = np.flatnonzero([(ranks or _is_skewed(c.profile)) and not c.is_discrete for c in view.columns])
    if ranks is False or not len(candidates):
        return view
    selected = candidates if ranks else candidates[_is_improved_by_ranks(view, candidates)]
    if not len(selected):
        return view
    names = frozenset(view.names[j] for j in selected)
    diagnostics.append(Diagnostic.create("skewed_columns_ranked", sorted(names)))
    return replace(view, skewed=names)


def _is_skewed(profile: ColumnProfile) -> bool:
    """Return whether the skewness or the excess kurtosis is both substantial and beyond three standard errors."""
    threshold = max(0.5, 3 * math.sqrt(6 / profile.observed_count))
    return abs(profile.skewness) > threshold or profile.excess_kurtosis > 2 * threshold


def _is_improved_by_ranks(view: SearchView, candidates: Ints) -> Bools:
    sample = view.values[:, :: -(-view.row_count // _SAMPLE_ROWS)]
    features = np.empty((len(sample), 3, sample.shape[1]), np.float32)
    features[:, _RAW] = sample
    features[:, _RANKED] = features[:, _RAW]
    for j in candidates.tolist():
        features[j, _RANKED] = compute_normal_scores(sample[j])
    _complete_features(features)
    gains = np.concatenate(
        [_compute_gains(features, candidates[k : k + _BATCH_SIZE]) for k in range(0, len(candidates), _BATCH_SIZE)]
    )
    if np.count_nonzero(gains < -_MAX_LINEAR_DEVIANCE) > len(gains) / 4:
        # The table has skewed noise, and a common cause with such noise makes a pair's relation slightly nonlinear.
        return gains > _MIN_GAIN_PER_ROW * sample.shape[1]
    # A column with weak evidence follows the pooled evidence.
    return np.where(np.abs(gains) > _MIN_DECISIVE_GAIN, gains > 0, gains.sum() > 0)


def _compute_gains(features: Floats, indices: Ints) -> Floats:
    """Return the deviance that a rank transform gains in each column's relation with its most correlated partner."""
    # Rank correlation chooses the partner, because outliers can inflate a Pearson correlation.
    correlations = np.abs(features[indices, _RANKED] @ features[:, _RANKED].T)
    correlations[np.arange(len(indices)), indices] = 0
    gram = np.empty((2, len(indices), 6, 6))
    _fill_gram_matrices(features, indices, correlations.argmax(axis=1), gram)
    cross, partner_gram = gram[..., :2, 3:], gram[..., 3:, 3:] + 1e-4 * np.eye(3)
    # Each loss is the logarithm of a residual variance.
    linear_loss = np.log(_TOTAL_VARIANCE - cross[..., :2] ** 2)
    nonlinear_loss = np.log(_TOTAL_VARIANCE - (cross @ np.linalg.inv(partner_gram) * cross).sum(axis=-1, keepdims=True))
    # Ranks also improve the fit of a linear relation with skewed noise, but distort the column's other relations.
    # Only the regression of an effect on its cause is linear, and either column may be the effect.
    as_effect, as_cause = linear_loss - nonlinear_loss
    nonlinearity = features.shape[2] * np.minimum(as_effect, as_cause.transpose(0, 2, 1)).min(axis=2)
    is_linear = nonlinearity[:, _RAW, None] < _MAX_LINEAR_DEVIANCE
    deviances = np.where(is_linear, nonlinearity, features.shape[2] * linear_loss[0].min(axis=2))
    return deviances[:, _RAW] - deviances[:, _RANKED]


@kernel
def _fill_gram_matrices(features: Floats, indices: Ints, partners: Ints, gram: Floats) -> None:
    """Fill the Gram matrix of each column's and its partner's features: `gram[0]` in that order, `gram[1]` swapped."""
    for k in range(len(indices)):
        pair = indices[k], partners[k]
        for a in range(6):
            for b in range(a + 1):
                first, second, total = features[pair[a // 3], a % 3], features[pair[b // 3], b % 3], np.float32(0)
                for i in range(len(first)):
                    total += first[i] * second[i]
                gram[0, k, a, b] = gram[0, k, b, a] = total
                gram[1, k, (a + 3) % 6, (b + 3) % 6] = gram[1, k, (b + 3) % 6, (a + 3) % 6] = total


@kernel
def _complete_features(features: Floats) -> None:
    """Add the square of each ranked feature, and normalise every feature."""
    for j in range(len(features)):
        _normalise_feature(features[j, _RAW])
        _normalise_feature(features[j, _RANKED])
        for i in range(features.shape[2]):
            features[j, _SQUARED, i] = features[j, _RANKED, i] * features[j, _RANKED, i]
        _normalise_feature(features[j, _SQUARED])


@subroutine
def _normalise_feature(values: Floats) -> None:
    """Centre `values` and scale them to unit norm, in place. A missing value becomes zero."""
    zero = total = sum_of_squares = np.float32(0)
    observed_count = 0
    for i in range(len(values)):
        observed_count += values[i] == values[i]
        total += values[i] if values[i] == values[i] else zero
    mean = np.float32(total / max(observed_count, 1))
    for i in range(len(values)):
        values[i] = values[i] - mean if values[i] == values[i] else zero
        sum_of_squares += values[i] * values[i]
    scale = np.float32(1 / max(math.sqrt(sum_of_squares), 1e-12))
    for i in range(len(values)):
        values[i] *= scale
