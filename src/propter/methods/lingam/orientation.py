"""From a causal order to a graph that is oriented only where non-Gaussian noise identifies the direction."""

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.methods.base import Fit
from propter.methods.directions import unorient_reversible_edges
from propter.methods.order.noise_models import has_gaussian_noise, mark_non_gaussian_edges
from propter.methods.order.search import search_orders, select_parents
from propter.preprocessing.moments import compute_linear_moments
from propter.preprocessing.requirements import require_numeric_rows
from propter.preprocessing.view import SearchView
from propter.scores import build_bic_score, build_score
from propter.scores.penalties import choose_penalty
from propter.scores.score import Score

_RESTARTS = 5
_DEFAULT_PENALTY = 4.0


def get_validated_values(table: SearchView, method_name: str) -> Floats:
    """Return the unranked, unfiltered values, after checking that they suffice to estimate every noise term."""
    require_numeric_rows(table, method_name)
    if table.row_count < 2 * table.column_count:
        raise InputError(
            f"{method_name} estimates the noise of every column, which needs far more rows than columns; "
            f"the table has {table.row_count:,} rows and {table.column_count:,} columns. Use 'auto' or 'boss'."
        )
    return table.centred_imputed_values


def build_linear_score(table: SearchView, penalty: float | None) -> Score:
    return build_bic_score(
        table, compute_linear_moments(table, use_ranks=False), choose_penalty(table, penalty, _DEFAULT_PENALTY)
    )


def prune_edges(table: SearchView, constraints: Constraints, order: Ints, penalty: float | None) -> Bools:
    """Return the DAG with the best linear BIC among those consistent with `order`."""
    return select_parents(table, build_linear_score(table, penalty), constraints, order)


def orient_by_non_gaussianity(
    table: SearchView, constraints: Constraints, run: Run, dag: Bools, order: Ints | None, penalty: float | None
) -> Fit:
    """Keep a direction only if the noise of at least one endpoint is non-Gaussian (Hoyer et al. 2008).

    With two Gaussian noise terms, the part of `order` between them is arbitrary and causes false edges, so an order
    search whose score handles both kinds of noise refines it first. Pass `order=None` to keep `dag`.
    """
    is_gaussian = has_gaussian_noise(table, dag)
    if needs_search := is_gaussian.sum() > 1 and order is not None:
        score = build_score(table, "gaussian" if is_gaussian.all() else "entropy", penalty, _DEFAULT_PENALTY)
        dag = search_orders(table, score, constraints, run, _RESTARTS, None if is_gaussian.all() else order).to_dag()
        is_gaussian = has_gaussian_noise(table, dag)
    fit = unorient_reversible_edges(dag, table, constraints, mark_non_gaussian_edges(is_gaussian))
    if is_gaussian.sum() > 1:
        columns = sorted(table.names[j] for j in np.flatnonzero(is_gaussian))
        fit.notes.append(Diagnostic.create("lingam_noise_gaussian", columns))
    if needs_search:
        fit.notes.append(Diagnostic("lingam_order_searched"))
    return fit
