"""Subsamples and cross-fitting folds that depend on the rows' values, and not on the order of the rows."""

import numpy as np

from propter.core.arrays import Bools, Ints
from propter.effects.estimators.sample import Sample
from propter.stats.robust_variance import count_groups

MAX_TRAINING_ROWS = 20_000
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_rows(sample: Sample) -> Ints:
    """Return a pseudo-random key for each row. Values are rounded to single precision, to ignore rounding error."""
    keys = np.zeros(sample.row_count, np.uint64)
    for values in (sample.treatment, sample.outcome, sample.weights, *(values for _, values, _ in sample.covariates)):
        keys += values.astype(np.float32).view(np.uint32)
        keys *= _MULTIPLIER
        keys ^= keys >> 29
    return keys


def rank_groups(keys: Ints, codes: Ints) -> Ints:
    """Return each row's group's rank by the sum of the group's `keys`, which does not depend on the group's code."""
    sums = np.bincount(codes, keys >> 40)  # Sums of 24-bit integers are exact in any order.
    return np.argsort(np.argsort(np.where(np.bincount(codes), sums, np.inf)))[codes]


def assign_folds(sample: Sample, keys: Ints, fold_count: int) -> Ints:
    """Return a fold for each row. The groups of the finest cluster grouping stay whole, unless there are too few."""
    codes = max(sample.clusters, key=count_groups, default=None)
    if codes is None or count_groups(codes) < 2 * fold_count:
        return np.argsort(np.argsort(keys)) % fold_count
    return rank_groups(keys, codes) % fold_count


def subsample_rows(sample: Sample, is_eligible: Bools, max_count: int) -> Ints:
    """Return the indices of at most `max_count` eligible rows. Identical rows are sampled in proportion."""
    rows = np.flatnonzero(is_eligible)
    if len(rows) <= max_count:
        return rows
    return rows[np.argsort(hash_rows(sample)[rows])[np.arange(max_count) * len(rows) // max_count]]


def subsample_groups(sample: Sample) -> Ints:
    """Return the indices of about `MAX_TRAINING_ROWS` rows, in whole groups if the groups are small."""
    groupings = [codes for codes in sample.fixed_effects if count_groups(codes) * MAX_TRAINING_ROWS > 50 * len(codes)]
    if sample.row_count <= MAX_TRAINING_ROWS or not groupings:
        return subsample_rows(sample, np.ones(sample.row_count, np.bool_), MAX_TRAINING_ROWS)
    codes = max(groupings, key=count_groups)
    ranks = rank_groups(hash_rows(sample), codes)
    return np.flatnonzero(ranks <= np.searchsorted(np.cumsum(np.bincount(ranks)), MAX_TRAINING_ROWS))
