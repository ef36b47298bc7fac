"""Propensity scores of two treatment levels, and the rows in which both levels occur."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.features import prepare_covariates
from propter.effects.estimators.nuisance import predict_response
from propter.effects.estimators.sample import Sample

type Population = Literal["all", "treated", "untreated"]

MIN_ARM_SIZE = 3
_MIN_EXPECTED_COUNT = 5  # Positivity fails for a row if propensity < min(5 / row_count, arm_fraction / 10).
_MAX_VIOLATING_FRACTION = 0.025
_MIN_COUNT_FOR_STRUCTURAL_ZERO = 10  # An arm's expected count in a covariate's level, above which 0 is not chance.
_MAX_FIT_COUNT = 6
_MIN_TRIMMED_ARM_SIZE = 10  # Separation leaves a few rows at the boundary, which are no overlap.


class Overlap(NamedTuple):
    """The `rows` that remain after trimming, their `sample`, and their propensities for both arms, bounded from 0."""

    rows: Ints
    sample: Sample
    propensities: Floats


def find_arms(sample: Sample, levels: tuple[float, float]) -> Bools:
    """Return a mask of the rows at each of `levels`."""
    return sample.treatment == np.array(levels)[:, None]


def find_target(arms: Bools, population: Population) -> Bools:
    """Return a mask of the rows in `population`."""
    return np.ones(arms.shape[1], np.bool_) if population == "all" else arms[int(population == "treated")]


def find_overlap(sample: Sample, levels: tuple[float, float], population: Population, learner: Any) -> Overlap:
    """Return every row if positivity holds for `population`, and otherwise the rows that Crump et al. (2009) keep.

    Only `levels` matter: other treatment levels may be deterministic.
    """
    # The treated are compared with the untreated, so only that arm needs a positive propensity; and conversely.
    needed = {"all": [0, 1], "treated": [0], "untreated": [1]}[population]
    rows = np.flatnonzero(~_find_structural_zeros(sample, find_arms(sample, levels)[needed]))
    min_sizes = (find_arms(sample, levels).sum(axis=1) / 2).clip(MIN_ARM_SIZE, _MIN_TRIMMED_ARM_SIZE)
    for _ in range(_MAX_FIT_COUNT):
        trimmed = sample if len(rows) == sample.row_count else sample.take_rows(rows)
        arms = find_arms(trimmed, levels)
        if (arms.sum(axis=1) < min_sizes).any():
            break
        trimmed = replace(trimmed, covariates=prepare_covariates(trimmed.covariates))
        propensities, target = _fit_propensities(trimmed, arms, learner), find_target(arms, population)
        floors = np.minimum(_MIN_EXPECTED_COUNT / len(rows), arms.mean(axis=1, keepdims=True) / 10)
        if (propensities < floors)[needed].any(axis=0)[target].mean() <= _MAX_VIOLATING_FRACTION:
            # Truncate the weights, so that no one row dominates. The bound, and so its bias, vanishes with the rows.
            bound = 5 / (np.sqrt(len(rows)) * np.log(len(rows)))
            floors[needed] = np.minimum(bound, arms[needed].mean(axis=1, keepdims=True) / 10)
            return Overlap(rows, trimmed, np.maximum(propensities, floors))
        variances = np.sum(1 / np.maximum(propensities[needed], 1e-12), axis=0)
        rows = rows[variances <= _find_optimal_threshold(variances[target])]
    raise NotEstimableError("the covariates almost determine the treatment, so its two levels have no overlap")


def _find_structural_zeros(sample: Sample, arms: Bools) -> Bools:
    """Return a mask of the rows in a covariate's level that excludes an arm, as "no internet" excludes "support"."""
    is_excluded = np.zeros(sample.row_count, np.bool_)
    for codes in (np.unique_inverse(values)[1] for _, values, is_categorical in sample.covariates if is_categorical):
        for arm in arms:
            is_large = np.bincount(codes) * arm.mean() >= _MIN_COUNT_FOR_STRUCTURAL_ZERO
            is_excluded |= (is_large & (np.bincount(codes, arm) == 0))[codes]
    return is_excluded


def _fit_propensities(sample: Sample, arms: Bools, learner: Any) -> Floats:
    """Factorise a multinomial propensity: that of being in either arm, times that of each arm given either."""
    is_in_either = arms.any(axis=0)
    treated = predict_response(sample, 1.0 * arms[1], learner, is_in_either)
    return predict_response(sample, 1.0 * is_in_either, learner) * np.array([1 - treated, treated])


def _find_optimal_threshold(variances: Floats) -> float:
    """Return the threshold on the rows' `variances` that minimises the variance of the mean of the rows within it."""
    ordered = np.sort(variances)
    return float(ordered[np.argmin(np.cumsum(ordered) / np.arange(1.0, len(ordered) + 1) ** 2)]) * (1 + 1e-9)
