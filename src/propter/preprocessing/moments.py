"""The basis expansion of a view's variables, and the `Moments` of the resulting features."""

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.errors import InputError
from propter.data.schema import MIN_ROWS, Kind
from propter.preprocessing.columns import Column
from propter.preprocessing.view import SearchView
from propter.stats.bases import build_indicator_basis, build_smooth_basis, orthonormalise_features
from propter.stats.missing_data import estimate_covariance
from propter.stats.moments import Moments
from propter.stats.ranks import compute_normal_scores

_MAX_FEATURES = 20_000


def compute_linear_moments(table: SearchView, use_ranks: bool | None = None) -> Moments:
    """Return moments with one feature for each variable: its values or its normal scores (by default, if skewed)."""
    block_sizes = np.ones(table.column_count, np.intp)
    if use_ranks is None:
        return compute_moments(table, table.ranked_values, block_sizes, table.ranked_covariance)
    if not use_ranks:
        return compute_moments(table, table.values, block_sizes, table.covariance)
    table.require_rows("Ranking")
    return compute_moments(table, np.array([compute_normal_scores(row) for row in table.values]), block_sizes)


def compute_block_moments(table: SearchView, cosine_count: int = 0) -> Moments:
    """Return the moments of each variable's `build_feature_block`."""
    if not cosine_count and not table.category_names:
        return compute_linear_moments(table)
    return compute_moments(table, *expand_features(table, table.ranked_values, cosine_count))


def expand_features(table: SearchView, values: Floats, cosine_count: int) -> tuple[Floats, Ints]:
    """Return the stacked feature blocks of all variables, and the size of each block."""
    table.require_rows("A nonlinear score or test")
    if table.column_count > (max_columns := _MAX_FEATURES // (cosine_count + 1)):
        raise InputError(
            f"A nonlinear score or test takes at most {max_columns:,} columns, not {table.column_count:,}."
        )
    blocks = [build_feature_block(column, row, cosine_count) for column, row in zip(table.columns, values, strict=True)]
    return np.concatenate(blocks), np.array([len(features) for features in blocks])


def build_feature_block(column: Column, values: Floats, cosine_count: int) -> Floats:
    """Return orthonormal features: contrasts for a category, or else `values` and up to `cosine_count` cosines."""
    if column.kind == Kind.CATEGORY:
        features = build_indicator_basis(column.encode_levels(values), np.arange(1, len(column.levels)))
    else:
        features = build_smooth_basis(values, min(cosine_count, int(column.profile.distinct_count) - 2))
    is_observed = values == values
    if is_observed.all():
        return orthonormalise_features(features)
    features[:, ~is_observed] = np.nan
    return orthonormalise_features(features, is_observed)


def compute_moments(
    table: SearchView, features: Floats, block_sizes: Ints, pooled_covariance: Floats | None = None
) -> Moments:
    """Return the moments of `features`. Pass their `pooled_covariance`, over all rows, if it is already computed."""
    if pooled_covariance is None:
        pooled_covariance = table.compute_covariance(features)
    covariances = [pooled_covariance]
    regimes, row_counts = np.zeros(table.column_count, np.int64), np.full(table.column_count, float(table.row_count))
    if table.manipulated is not None:
        centred = table.remove_fixed_effects(features)
        for variable in np.flatnonzero(table.manipulated.any(axis=1)):
            is_observational = ~table.manipulated[variable]
            regimes[variable], row_counts[variable] = len(covariances), is_observational.sum()
            is_estimable = row_counts[variable] >= MIN_ROWS
            covariances.append(
                estimate_covariance(centred[:, is_observational]) if is_estimable else np.eye(len(covariances[0]))
            )
    stacked = pooled_covariance[None] if len(covariances) == 1 else np.array(covariances)  # A view avoids a copy.
    offsets = np.append(0, np.cumsum(block_sizes)).astype(np.int64)
    return Moments(
        np.ascontiguousarray(stacked), regimes, row_counts, offsets, np.ascontiguousarray(table.effective_row_counts)
    )
