"""Detection of row numbers and identifiers, as distinct from evenly spaced variables such as a dose or a year."""

from collections.abc import Collection

import numpy as np
lazy from scipy.special import chdtri

from propter.core.arrays import Bools, Floats, Ints
from propter.data.exclusions import ExcludedColumns
from propter.names.model import NameKind, predict_kinds
from propter.preprocessing.columns import MAX_RATING_LEVELS, MIN_ROWS_PER_LEVEL, Column
from propter.preprocessing.serial_dependence import is_sorted_by_columns, is_white_noise, remove_smooth_trend
from propter.preprocessing.significance import ALPHA
from propter.preprocessing.sort_order import find_sort_keys
from propter.preprocessing.view import SearchView
from propter.stats.bases import build_rank_basis
from propter.stats.profile import MAX_LEVELS

_MAX_ROWS = 5000
_MIN_SEQUENCE_LENGTH = 6
_MAX_EXCESS_KURTOSIS = -0.5  # A numbering is nearly uniform, so most columns need no sorting.
_MIN_EVEN_STEP_FRACTION = 0.75


def drop_identifier_columns(
    view: SearchView, protected: Collection[str], use_names: bool, excluded: ExcludedColumns
) -> SearchView:
    """Exclude the columns that only number the rows, or the units that the rows belong to."""
    named = [j for j, column in enumerate(view.columns) if use_names and _is_named_identifier(column, view.values[j])]
    numberings = [j for j in range(view.column_count) if _is_numbering(view, j)]
    other_indices = [j for j in range(view.column_count) if j not in numberings]
    # If most columns are numberings, the table holds ranks.
    if len(other_indices) >= max(2, len(numberings)):
        named += [j for j in numberings if j not in named and not _is_variable(view, j, other_indices)]
    dropped = [j for j in named if view.names[j] not in protected]
    for j in dropped:
        is_repeated = view.columns[j].profile.endpoint_count > 1
        excluded.add_column(view.names[j], "cluster_column_excluded" if is_repeated else "identifier_column_excluded")
    return view.drop_columns(dropped)


def _is_named_identifier(column: Column, values: Floats) -> bool:
    """Return whether the name says so. A label with few levels, such as `region_id`, can be a confounder, and stays."""
    level_count = column.profile.distinct_count
    if level_count <= MAX_RATING_LEVELS or not _starts_with_integers(column, values):
        return False
    is_category = level_count <= min(MAX_LEVELS, column.profile.observed_count / MIN_ROWS_PER_LEVEL)
    # `school` may count years, and `family` may be a score. Those have few levels or a peaked distribution.
    is_numbering = level_count > MAX_LEVELS and column.profile.excess_kurtosis < 0
    kinds = predict_kinds(column.name)
    return (
        NameKind.IDENTIFIER in kinds
        or (NameKind.CODE in kinds and not is_category)
        or (NameKind.CLUSTER in kinds and is_numbering)
    )


def _starts_with_integers(column: Column, values: Floats) -> bool:
    head = column.unstandardise(values[:MAX_LEVELS])
    return column.profile.scale > 1 and not (np.abs(head - head.round()) > 1e-4).any()


def _is_numbering(view: SearchView, index: int) -> bool:
    """Return whether the column gives each row, or each cluster of rows, a number that chance would have repeated."""
    column, values = view.columns[index], view.values[index]
    profile = column.profile
    min_level_count = MAX_LEVELS + 1 if profile.endpoint_count > 1 else _MIN_SEQUENCE_LENGTH
    if column.labels or profile.observed_count < len(values) or profile.distinct_count < min_level_count:
        return False
    if profile.excess_kurtosis > _MAX_EXCESS_KURTOSIS or not _starts_with_integers(column, values):
        return False
    order = np.argsort(values)
    steps = (np.diff(values[order]) * profile.scale).round(4)
    is_tied, steps = steps == 0, steps[steps > 0]
    if is_tied.any() and not (is_tied.mean() > 1 / 2 and _has_cluster_attribute(view.values, order, is_tied)):
        return False
    # Two independent draws are half as likely to be equal as to differ by 1.
    return _is_evenly_spaced(steps) or (2 / 3) ** int(np.count_nonzero(steps == 1)) < ALPHA / view.column_count


def _has_cluster_attribute(values: Floats, order: Ints, is_tied: Bools) -> bool:
    """Return whether some column is constant within the clusters of tied rows, and in random order across them.

    `is_tied` says whether each row in `order` is tied with the next.
    """
    first, second = order[:-1][is_tied], order[1:][is_tied]
    sample = slice(None, None, len(first) // MAX_LEVELS + 1)
    for j in np.flatnonzero((values[:, first[sample]] == values[:, second[sample]]).all(axis=1)):
        attribute = values[j, order[np.append(True, ~is_tied)]]
        differences = np.diff(attribute)
        # A random order turns at 2/3 of its points, or 1/2 if it is binary. A function of a quantity seldom turns.
        turn_count = np.count_nonzero(np.diff(np.sign(differences[differences != 0])))
        is_random = turn_count > len(attribute) / 3 and differences.var() > attribute.var()
        if is_random and (values[j, first] == values[j, second]).all():
            return True
    return False


def _is_evenly_spaced(steps: Floats) -> bool:
    return bool(np.mean(steps == steps.min()) >= _MIN_EVEN_STEP_FRACTION)


def _is_variable(view: SearchView, index: int, other_indices: list[int]) -> bool:
    """Return whether the numbering in column `index` is evenly spaced, and other columns depend on it.

    If it starts at 0 or 1, it must also be complete and the only source of their order, unlike the row number of a
    filtered, sorted or batched table.
    """
    levels, first_rows = np.unique(view.values[index], return_index=True)
    levels = view.columns[index].unstandardise(levels).round()
    if not _is_evenly_spaced(np.diff(levels)):
        return False
    other_values = view.values[np.ix_(np.array(other_indices), first_rows[:: -(-len(levels) // _MAX_ROWS)])]
    series = np.nan_to_num(other_values).clip(-4, 4)
    features = build_rank_basis(np.arange(series.shape[1], dtype=np.float64), 3)
    basis = np.linalg.qr((features - features.mean(axis=1, keepdims=True)).T)[0]
    chi_squares = ((series @ basis) ** 2).sum(axis=1) / np.maximum(series.var(axis=1), 1e-12)
    if chi_squares.max() < chdtri(len(features), ALPHA / len(other_indices)):
        return False
    if levels[0] not in (0, 1) or np.diff(levels).min() > 1:
        return True
    if np.diff(levels).max() > 1 or len(levels) < view.row_count:
        return False
    is_sorted = find_sort_keys(other_values, np.ones(series.shape[1] - 1, np.bool_)) or is_sorted_by_columns(series)
    return not is_sorted and is_white_noise(remove_smooth_trend(series))
