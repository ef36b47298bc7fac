"""Orders of columns and rows that depend only on the values, so that the input order cannot affect a search."""

from dataclasses import replace

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.data.table import Table
from propter.preprocessing.columns import Column
from propter.preprocessing.view import SearchView
from propter.stats.profile import compute_continuous_hash
from propter.stats.row_order import compute_canonical_row_order

_BLOCK_CELLS = 2**17


def build_canonical_view(
    table: Table, columns: list[Column], standardised: Floats, indices: list[int], is_audited: bool
) -> SearchView:
    """Return a view of the `columns` at `indices`, in canonical order.

    `standardised` is permuted in place and owned by the view, since a copy would raise a long table's peak memory.
    """
    order = np.array(indices)[_order_by_values([columns[j] for j in indices], standardised, indices)]
    step = max(_BLOCK_CELLS // len(standardised), 1)
    for block in (standardised[:, start : start + step] for start in range(0, standardised.shape[1], step)):
        block[: len(order)] = block[order]
    ordered_columns, manipulated = tuple(columns[j] for j in order), table.roles.manipulated
    if manipulated is not None:
        manipulated = manipulated[[table.get_column_index(column.name) for column in ordered_columns]]
    return SearchView(ordered_columns, standardised[: len(order)], manipulated=manipulated, audited=is_audited)


def apply_canonical_row_order(view: SearchView) -> SearchView:
    """Return `view` with its rows in canonical order, so that no subsample, fold or draw depends on their input order.

    `view.values` is permuted in place, since a copy would raise a long table's peak memory.
    """
    keys = view.remove_fixed_effects(view.values)
    rows = compute_canonical_row_order(keys if view.manipulated is None else np.vstack([keys, view.manipulated]))
    for variable in view.values:
        variable[:] = variable[rows]
    return replace(replace(view, values=view.values[:0]).take_rows(rows), values=view.values)


def order_by_correlations(correlation: Floats) -> Ints:
    """Return the canonical order of variables for which only a `correlation` matrix is given."""
    return np.argsort(compute_continuous_hash(correlation).mean(axis=1), kind="stable")


def _order_by_values(columns: list[Column], values: Floats, indices: list[int]) -> Ints:
    signatures = np.array([column.profile.signature for column in columns])
    order = np.argsort(signatures)
    is_tied = np.diff(signatures[order]) < 1e-12
    if not is_tied.any():
        return order
    # Ranks and balanced designs have identical marginal distributions, so the joint distribution breaks their ties.
    variables = [values[indices[k]] for k in order]
    row_hashes = sum(compute_continuous_hash(np.nan_to_num(variable)) for variable in variables) / len(variables)
    joint_signatures = np.zeros(len(variables))
    for k in np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied)):
        joint_signatures[k] = compute_continuous_hash(np.nan_to_num(variables[k]) + row_hashes).mean()
    return order[np.lexsort((joint_signatures, np.append(0, np.cumsum(~is_tied))))]
