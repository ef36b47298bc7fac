"""Default significance levels, lowered where a table has too few rows or too many columns for them."""

import numpy as np

from propter.preprocessing.view import SearchView
from propter.stats.multiple_testing import compute_pairwise_alpha, count_pairs
from propter.stats.quantiles import compute_critical_correlation

DEFAULT_ALPHA = 0.01  # Some methods override it. studies/defaults.toml checks them all.
_FALSE_EDGES_PER_DISCOVERY, _MAX_FALSE_EDGES_PER_COLUMN = 0.2, 0.25


def choose_alpha(table: SearchView, alpha: float | None, default_alpha: float = DEFAULT_ALPHA) -> float:
    """Return `alpha` if it is given, and otherwise `default_alpha`, corrected for multiple testing."""
    if alpha is not None:
        return alpha
    if not table.audited:
        return default_alpha
    return min(
        default_alpha,
        compute_pairwise_alpha(
            table.column_count, table.median_effective_row_count, max_false_edges=table.column_count
        ),
    )


def choose_adjacency_alpha(table: SearchView, alpha: float | None) -> float:
    """Return `choose_alpha`, relaxed in proportion to the number of significantly correlated pairs.

    This is one step of false discovery rate control: a few more false edges gain the power to find many weak ones.
    """
    pair_count = count_pairs(table.column_count)
    min_alpha = choose_alpha(table, alpha)
    max_alpha = min(DEFAULT_ALPHA, _MAX_FALSE_EDGES_PER_COLUMN * table.column_count / pair_count)
    if alpha is not None or min_alpha >= max_alpha:
        return min_alpha
    covariance = table.ranked_covariance
    cutoff, scales = compute_critical_correlation(min_alpha, table.effective_row_counts), np.sqrt(np.diag(covariance))
    discovery_count = np.count_nonzero(np.triu(np.abs(covariance) > cutoff * scales * scales[:, None], 1))
    return float(np.clip(_FALSE_EDGES_PER_DISCOVERY * discovery_count / pair_count, min_alpha, max_alpha))
