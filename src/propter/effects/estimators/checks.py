"""Checks of an estimate: covariate balance, sensitivity to confounding, and a placebo test."""

import math
from collections.abc import Sequence

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.effects.estimators.sample import Sample

_PLACEBO_COUNT = 999
_MAX_SIMULATED_UNITS = 200  # With more, the normal limit of the placebo distribution is used.


def compute_max_smd(sample: Sample, arms: Bools, weights: Floats) -> float:
    """Return the largest absolute standardised mean difference between two `arms`, over numbers and over levels.

    The means are weighted by `weights`. The pooled standard deviation is unweighted, so it is the same for any.
    """
    differences, unweighted = [0.0], arms / arms.sum(axis=1, keepdims=True)
    weighted = arms * weights / (arms @ weights)[:, None]
    for _, values, is_categorical in sample.covariates:
        if is_categorical:
            codes = np.unique_inverse(values).inverse_indices
            means, fractions = (np.array([np.bincount(codes, row) for row in each]) for each in (weighted, unweighted))
            variance = np.mean(fractions * (1 - fractions), axis=0)
        else:
            means, deviations = weighted @ values, values - (unweighted @ values)[:, None]
            variance = np.vdot(unweighted, deviations**2) / 2
        differences.append(np.max(np.abs(means[1] - means[0]) / np.sqrt(np.where(variance > 0, variance, np.inf))))
    return float(max(differences))


def compute_robustness_value(value: float, outcome_weights: Floats, residuals: Floats, weights: Floats) -> float:
    """Return the partial R-squared with both treatment and outcome at which a confounder could explain `value` away.

    It is the robustness value of Cinelli and Hazlett (2020), in the form of Chernozhukov et al. (2022).
    """
    squared_bound = float(weights @ residuals**2) * float(outcome_weights**2 @ (1 / weights))
    return 2 / (1 + math.sqrt(1 + 4 * squared_bound / value**2)) if value**2 else 0.0


def compute_placebo_p_value(scores: Floats, clusters: Sequence[Ints]) -> float:
    """Return the fraction of placebo treatments whose association with the outcome is at least the real one's.

    `scores` are the terms of the estimating equation at an effect of 0. A placebo flips the sign
    of the treatment's residual at random in each row or cluster (Hemerik, Goeman and Finos 2020). With several
    groupings in `clusters`, the result is the largest.
    """
    if clusters:
        return max(
            compute_placebo_p_value(np.bincount(codes, scores)[np.bincount(codes) > 0], ()) for codes in clusters
        )
    total = abs(float(scores.sum()))
    if len(scores) > _MAX_SIMULATED_UNITS:
        return math.erfc(total / math.sqrt(2 * float(scores @ scores) or 1))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PLACEBO_COUNT, len(scores)))
    return (1 + int(np.sum(np.abs(signs @ np.sort(scores)) >= total * (1 - 1e-9)))) / (1 + _PLACEBO_COUNT)
