"""Weights for the pooled rows, according to whether between-group differences are signal or nuisance.

A batch effect adds offsets to the measurements, which are unrelated to the graph. In contrast, a drought or a cell type
shifts a few causes, and the shifts propagate along the edges, often with a far stronger signal than within any group.
"""

import numpy as np

from propter.core.arrays import Floats
from propter.preprocessing.view import SearchView
from propter.stats.correlation import compute_correlation

_MIN_Z_SCORE = 3.0  # Of a within-group correlation.
_MIN_VARIANCE_RATIO = 0.01  # Between groups, relative to within groups.
_MIN_CORRELATED_COLUMNS = 3  # With a single pair, the signs agree by chance half of the time.


def compute_pooling_weights(table: SearchView) -> Floats:
    """Return each pair's weight in [0, 1]. It is 0 without a within-group correlation of the pooled sign."""
    groups = table.groups
    means = groups.get_means(table.names) if groups and groups.is_one_way and table.timeline is None else None
    if means is None or means.shape[1] < 2 or means.var(axis=1).mean() < _MIN_VARIANCE_RATIO:
        return np.zeros((1, 1))
    within, between = table.covariance, np.cov(means, bias=True) + 1e-9 * np.eye(table.column_count)
    z_scores = np.abs(compute_correlation(table.ranked_covariance)) * np.sqrt(table.effective_row_counts)
    is_correlated = (z_scores > _MIN_Z_SCORE) & ~np.eye(table.column_count, dtype=np.bool_)
    if (correlated_count := is_correlated.any(axis=0).sum()) < _MIN_CORRELATED_COLUMNS:
        return np.zeros((1, 1))
    agreement = (compute_correlation(between) * np.sign(within))[is_correlated].mean()
    standard_error = ((means.shape[1] - 1) * (correlated_count - 1)) ** -0.5
    return np.clip(2 * (agreement - standard_error), 0, 1) * (is_correlated & (within * (within + between) > 0))
