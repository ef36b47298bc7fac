"""Default complexity penalties, raised where a table has too few rows or too many columns for them."""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.preprocessing.view import SearchView
from propter.stats.moments import Moments
from propter.stats.multiple_testing import compute_pairwise_alpha
from propter.stats.quantiles import compute_critical_correlation

DEFAULT_PENALTY = 2.0  # Some methods override it. studies/defaults.toml checks them all.
_COLUMNS_PER_FALSE_EDGE = 200


class Penalty(NamedTuple):
    """A score's penalty for complexity, in multiples of log n."""

    per_parameter: float
    per_edge: float = 0.0


def choose_penalty(table: SearchView, penalty: float | None, default_penalty: float = DEFAULT_PENALTY) -> Penalty:
    """Return `penalty` per parameter; if None, at least `default_penalty` for an edge's first, and 1 for others."""
    if penalty is not None:
        return Penalty(penalty)
    return Penalty(1.0, max(default_penalty, compute_edge_penalty(table) if table.audited else 0) - 1)


def compute_edge_penalty(table: SearchView) -> float:
    """Return the BIC penalty, in multiples of log n, that keeps false edges rare in a table of this shape."""
    alpha = compute_pairwise_alpha(
        table.column_count, table.median_effective_row_count, table.column_count / _COLUMNS_PER_FALSE_EDGE
    )
    sample_size = max(table.median_effective_row_count, 4)
    correlation = compute_critical_correlation(alpha, sample_size)
    return float(-sample_size * np.log1p(-(correlation**2)) / np.log(sample_size))


def compute_excess_penalty(table: SearchView) -> float:
    """Return the excess of `compute_edge_penalty` over the default, for a search to add to its own penalty."""
    return max(compute_edge_penalty(table) - DEFAULT_PENALTY, 0)


def compute_penalty_matrix(table: SearchView, moments: Moments, response_counts: Ints, penalty: Penalty) -> Floats:
    """Return the penalty, in deviance, for each `[child, parent]`; 1 by 1 if the same for all."""
    parameter_counts = np.outer(response_counts, moments.block_sizes) if moments.offsets[-1] > table.column_count else 1
    # The deviance sums over all rows, so log n is rescaled from the effective sample size to the row count.
    sample_sizes = np.maximum(moments.effective_sample_sizes, 3)
    penalty_unit = np.log(sample_sizes) * table.row_count / sample_sizes
    return (penalty.per_parameter * parameter_counts + penalty.per_edge) * penalty_unit
