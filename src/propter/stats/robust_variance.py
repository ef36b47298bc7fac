"""Sandwich variances of a sum of influence values. A grouping is an array of non-negative integer codes."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations

import numpy as np

from propter.core.arrays import Floats, Ints

_MAX_CODES_PER_ROW = 4  # Sparser codes are renumbered, since `np.bincount` allocates an element for each.


def count_groups(codes: Ints) -> int:
    """Return the number of distinct `codes`."""
    return int(np.count_nonzero(np.bincount(codes)))


def intersect_groupings(first: Ints, second: Ints) -> Ints:
    """Return codes that are equal exactly where both `first` and `second` are."""
    codes = first.astype(np.int64) * (int(second.max()) + 1) + second
    return codes if codes.max() < _MAX_CODES_PER_ROW * len(codes) else np.unique_inverse(codes).inverse_indices


def compute_cluster_variance(influence: Floats, clusters: Sequence[Ints]) -> float:
    """Return the multiway cluster-robust variance (Cameron, Gelbach and Miller 2011), with no small-sample correction.

    Inclusion-exclusion can be negative, so the result is at least the largest one-way variance (MacKinnon, Nielsen and
    Webb 2024).
    """
    terms = [
        (-1) ** (size + 1) * float(np.sum(np.bincount(reduce(intersect_groupings, subset), influence) ** 2))
        for size in range(1, len(clusters) + 1)
        for subset in combinations(clusters, size)
    ]
    return max(sum(terms), *terms[: len(clusters)])


def compute_effective_count(weights: Floats, clusters: Sequence[Ints] = ()) -> float:
    """Return Satterthwaite's effective number of rows or clusters in `weights @ noise`, for homoscedastic noise.

    With several groupings in `clusters`, it is the smallest.
    """
    squares = (weights / (np.abs(weights).max() or 1)) ** 2
    variances = [np.bincount(codes, squares) for codes in clusters] or [squares]
    return min(float(variance.sum() ** 2 / (variance @ variance or 1)) for variance in variances)
