"""A check for feedback among variables whose residuals are dependent under the best acyclic model.

Nonlinear effects, latent confounders and measurement errors also leave dependent residuals. ICA, which fits every
linear model with or without cycles, removes most of that dependence only if feedback is its cause.
"""

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.knowledge import Knowledge
from propter.graph.marks import ARROW
from propter.graph.traversal import compute_transitive_closure
from propter.preprocessing.view import SearchView
from propter.stats.ica import fit_ica
from propter.stats.residual_dependence import compute_max_dependence

# It loads SciPy, which only a table with feedback needs.
lazy from propter.methods.lingam.cyclic import LingDg

_MAX_COLUMNS, _MIN_ROWS_PER_COLUMN = 40, 20
_ICA_ITERATIONS, _BOOTSTRAPS = 50, 20
# In acyclic simulations ICA removes up to about 0.8 of the dependence, under heavy measurement noise.
_MAX_REMAINING_DEPENDENCE = 0.2


def find_loop_edges(table: SearchView, dag: Bools, residuals: Floats, suspects: list[int], run: Run) -> Bools:
    """Return the edges that lie on a cycle in LiNG-DG's model of the `suspects` and their ancestors.

    `dag` is the best acyclic model, with `residuals` for each variable. Omitted ancestors would be latent confounders.
    """
    is_loop_edge, is_selected = np.zeros_like(dag), np.isin(np.arange(len(dag)), suspects)
    while (is_added := dag[:, is_selected].any(axis=1) & ~is_selected).any():
        is_selected |= is_added
    selected = table.select_columns(np.flatnonzero(is_selected))
    max_columns = min(_MAX_COLUMNS, table.median_effective_row_count / _MIN_ROWS_PER_COLUMN)
    if not 2 <= selected.column_count <= max_columns or any(column.is_discrete for column in selected.columns):
        return is_loop_edge
    sources = fit_ica(selected.centred_imputed_values, run, _ICA_ITERATIONS).unmixing @ selected.centred_imputed_values
    if compute_max_dependence(sources) < _MAX_REMAINING_DEPENDENCE * compute_max_dependence(residuals[is_selected]):
        fit = LingDg(bootstraps=_BOOTSTRAPS).fit(selected, Constraints(Knowledge(), selected.names), run.with_memo({}))
        adjacency = fit.marks & ARROW > 0
        is_loop_edge[np.ix_(is_selected, is_selected)] = adjacency & compute_transitive_closure(adjacency).T
    return is_loop_edge
