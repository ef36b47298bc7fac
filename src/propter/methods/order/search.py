"""Iterated local search over causal orders, for any decomposable score."""

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.methods.order.moves import FittedOrder, Workspace, find_first_improvement
from propter.preprocessing.view import SearchView
from propter.scores.family import Family
from propter.scores.score import Score, prepare_family_factory

# In edge penalties. Once moving a node has increased the score this much, moving it further rarely improves it.
_MAX_SCORE_INCREASE = 15
_PANEL_SIZE = 64
_MAX_SERIAL_COLUMNS = 24
_RESTARTS_PER_CALL = 16


def search_orders(
    table: SearchView, score: Score, constraints: Constraints, run: Run, restarts: int, start: Ints | None = None
) -> FittedOrder:
    """Hill-climb from `start`, then `restarts` times from a perturbed copy of the best order so far."""
    create_family, precedes = prepare_family_factory(table, score, constraints, run), constraints.precedes
    thread_count = (
        run.threads if score.is_thread_safe and (score.is_expensive or table.column_count > _MAX_SERIAL_COLUMNS) else 1
    )
    workspaces = [
        _create_workspace(create_family(), score, constraints, precedes, run)
        for _ in range(max(min(thread_count, restarts), 1))
    ]
    run.report_progress("Searching orders", 0, restarts + 1)
    order = _compute_initial_order(table.covariance, table.row_count, precedes, run) if start is None else start
    best, first_seed = _hill_climb_from(order, workspaces[0]), run.create_rng().integers(1, 2**62)
    trials = [FittedOrder.create_unfitted(order, best.parents.shape[1]) for _ in workspaces]
    batch_size, completed_count = _RESTARTS_PER_CALL if len(workspaces) == 1 else 1, 0

    def run_batch(thread: int) -> int:
        first_index = completed_count + thread * batch_size
        restart_indices = np.arange(first_index, min(first_index + batch_size, restarts))
        return find_first_improvement(best, trials[thread], workspaces[thread], first_seed + restart_indices)

    while completed_count < restarts and not run.stopped:
        run.report_progress("Searching orders", completed_count + 1, restarts + 1)
        # Threads run the next restarts speculatively. Those after an improvement started from a
        # stale order and are repeated, so the result does not depend on the thread count.
        for thread, improved_index in enumerate(run.map(run_batch, range(len(workspaces)))):
            completed_count += batch_size if improved_index < 0 else improved_index + 1
            if improved_index >= 0:
                best, trials[thread] = trials[thread], best
                break
    return best


def select_parents(
    table: SearchView, score: Score, constraints: Constraints, order: Ints, run: Run | None = None
) -> Bools:
    """Return the DAG in which each node has the parents that grow-shrink selects from its prefix in `order`.

    A linear score is fast enough to finish after a time limit. With an expensive score, pass `run` to allow stopping.
    """
    return fit_fixed_order(table, score, constraints, order, run or Run()).to_dag()


def fit_fixed_order(table: SearchView, score: Score, constraints: Constraints, order: Ints, run: Run) -> FittedOrder:
    """Select each node's parents from its prefix in `order`, without moving any node."""
    ranks, family = np.argsort(order), prepare_family_factory(table, score, constraints, run)()
    return _hill_climb_from(order, _create_workspace(family, score, constraints, ranks[:, None] < ranks, run))


def _hill_climb_from(order: Ints, workspace: Workspace) -> FittedOrder:
    start, state = (FittedOrder.create_unfitted(order, len(workspace.moving_family.parents)) for _ in range(2))
    find_first_improvement(start, state, workspace, np.zeros(1, np.int64))
    return state


def _create_workspace(family: Family, score: Score, constraints: Constraints, precedes: Bools, run: Run) -> Workspace:
    prefix, status = np.zeros(constraints.size, np.bool_), np.zeros(constraints.size, np.int8)
    required = np.ascontiguousarray(constraints.required.T)
    max_score_increase = _MAX_SCORE_INCREASE * score.edge_penalty
    return Workspace(family, family.clone(), prefix, status, required, precedes, max_score_increase, run.stop)


def sort_by_incoming_weight(strengths: Floats, precedes: Bools) -> Ints:
    """Return an order with little backward weight, by repeatedly taking the node with least incoming weight."""
    incoming_weights, in_degrees = strengths.sum(axis=0), precedes.sum(axis=0).astype(float)
    order = np.empty(len(strengths), np.int64)
    for index in range(len(order)):
        node = order[index] = _pop_next_node(incoming_weights, in_degrees, precedes)
        incoming_weights = incoming_weights - strengths[node]
    return order


def _pop_next_node(priority: Floats, in_degrees: Floats, precedes: Bools) -> int:
    """Return the node of lowest `priority` with no remaining predecessor, and update `in_degrees` in place."""
    priority = np.where(in_degrees == 0, priority, np.inf)
    node = int(np.argmax(priority < priority.min() + 1e-10))
    in_degrees -= precedes[node]
    in_degrees[node] = np.inf
    return node


def _compute_initial_order(covariance: Floats, row_count: int, precedes: Bools, run: Run) -> Ints:
    """Start with the most correlated pair, then repeatedly append the variable with the least residual variance."""
    node_count = len(covariance)
    residual_covariance = covariance + np.eye(node_count) * (1e-9 if row_count > 2 * node_count else 0.5)
    in_degrees = precedes.sum(axis=0).astype(float)
    max_correlations = np.abs(covariance - np.diag(np.diag(covariance))).max(axis=1)
    variances, panel = np.diag(residual_covariance).copy(), np.zeros((_PANEL_SIZE, node_count))
    order = np.empty(node_count, np.int64)
    for index in range(node_count):
        node = order[index] = _pop_next_node(variances if index else -max_correlations, in_degrees, precedes)
        if run.stopped:
            continue
        # A pivoted Cholesky factorisation, whose updates are blocked into panels for BLAS.
        row = index % _PANEL_SIZE
        pivot = np.sqrt(max(variances[node], 1e-10))
        panel[row] = (residual_covariance[node] - panel[:row, node] @ panel[:row]) / pivot
        variances -= panel[row] ** 2
        if row == _PANEL_SIZE - 1:
            residual_covariance -= panel.T @ panel
    return order
