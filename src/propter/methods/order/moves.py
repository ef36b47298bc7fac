"""The kernels of the order search. Each node selects its parents from its prefix in the order, by grow-shrink."""

import math
from typing import NamedTuple, Self

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.scores.family import (
    TOLERANCE,
    Family,
    add_parent,
    compute_addition_delta,
    compute_family_score,
    find_parent_slot,
    flag_improving_parents,
    grow_and_shrink,
    is_full,
    load_family,
    remove_parent,
    reset_family,
)

CANDIDATE, PARENT = 1, 2
_INDEX_MASK = 2**21 - 1
_MAX_STALLED_PASSES = 2  # Ties move nodes to the front in one pass, and to the back in the other.


class FittedOrder(NamedTuple):
    """A causal order, with each node's parents and local score."""

    order: Ints
    parents: Ints
    parent_count: Ints
    scores: Floats
    status: Ints  # For each child, whether each variable is a PARENT, a CANDIDATE, or cannot improve the score.

    @classmethod
    def create_unfitted(cls, order: Ints, capacity: int) -> Self:
        node_count = len(order)
        parents, counts = np.zeros((node_count, capacity), np.int32), np.zeros(node_count, np.int64)
        scores, status = np.full(node_count, np.nan), np.zeros((node_count, node_count), np.int8)
        return cls(order.astype(np.int64), parents, counts, scores, status)

    def to_dag(self) -> Bools:
        return np.ascontiguousarray(self.status.T == PARENT)


class Workspace(NamedTuple):
    """One thread's scratch space, and the constraints on its moves."""

    moving_family: Family  # The family of the node that moves along the order.
    swapped_family: Family  # The family of the node that it is swapped with.
    prefix: Bools  # The nodes that precede the one being fitted.
    status: Ints  # The moving node's row of `FittedOrder.status`.
    required: Bools  # One row for each child.
    precedes: Bools
    max_score_increase: float  # A move ends once the score is this much worse than at its best index so far.
    stop: Bools


@kernel
def find_first_improvement(best: FittedOrder, trial: FittedOrder, workspace: Workspace, seeds: Ints) -> int:
    """Perturb a copy of `best` and hill-climb, for each seed. Return the index of the first that improves it, or -1.

    Seed 0 skips the perturbation. Any result improves on an unfitted `best`, whose score is NaN.
    """
    for seed_index in range(len(seeds)):
        _copy_state(best, trial)
        if seeds[seed_index]:
            _perturb_order(trial.order, workspace.precedes, seeds[seed_index])
        _hill_climb(trial, workspace)
        if not _sum_scores(trial) >= _sum_scores(best) - TOLERANCE:
            return seed_index
        if workspace.stop[0]:
            break
    return -1


@subroutine
def _copy_state(source: FittedOrder, target: FittedOrder) -> None:
    for node in range(len(source.order)):
        target.order[node], target.scores[node] = source.order[node], source.scores[node]
        target.parent_count[node] = source.parent_count[node]
        for slot in range(source.parent_count[node]):
            target.parents[node, slot] = source.parents[node, slot]
        for other in range(len(source.order)):
            target.status[node, other] = source.status[node, other]


@subroutine
def _perturb_order(order: Ints, precedes: Bools, seed: int) -> None:
    """Make about log(d) random swaps, among those that `precedes` allows."""
    node_count = len(order)
    remaining_swaps = max(round(math.log(node_count)), 2)
    for _ in range(20 * remaining_swaps):
        seed = seed * 6364136223846793005 + 1442695040888963407  # Knuth's LCG. Only its high bits are used.
        i, j = (seed >> 42 & _INDEX_MASK) % node_count, (seed >> 21 & _INDEX_MASK) % node_count
        first, last = min(i, j), max(i, j)
        is_forbidden = first == last
        for index in range(first, last + 1):
            is_forbidden |= precedes[order[first], order[index]] | precedes[order[index], order[last]]
        if not is_forbidden:
            order[first], order[last] = order[last], order[first]
            remaining_swaps -= 1
            if not remaining_swaps:
                return


@subroutine
def _hill_climb(state: FittedOrder, workspace: Workspace) -> None:
    """Refit the nodes whose prefixes have changed, then move each node to its best index until convergence.

    A node with no better index moves to the farthest one with an equal score, which enables moves of other nodes.
    """
    _refit_stale_nodes(state, workspace)
    node_count = len(state.order)
    iteration, stalled_count, min_score = 0, 0, _sum_scores(state)
    while stalled_count < _MAX_STALLED_PASSES * node_count and not workspace.stop[0]:
        node, start = iteration % node_count, 0
        while state.order[start] != node:
            start += 1
        tie_end = (node_count - 1) * (iteration // node_count % 2)
        best_index, best_change = _move_node(state, workspace, start, tie_end, False)
        index, change = _move_node(state, workspace, start, node_count - 1 - tie_end, False)
        if change < best_change - TOLERANCE:
            best_index, best_change = index, change
        if best_index != start:
            _move_node(state, workspace, start, best_index, True)
        iteration, stalled_count = iteration + 1, stalled_count + 1
        # Require a new minimum of the total score, or rounding errors could prevent termination.
        if best_change < -TOLERANCE and _sum_scores(state) < min_score - TOLERANCE:
            min_score, stalled_count = _sum_scores(state), 0


@subroutine
def _sum_scores(state: FittedOrder) -> float:
    total = 0.0
    for score in state.scores:
        total += score
    return total


@subroutine
def _refit_stale_nodes(state: FittedOrder, workspace: Workspace) -> None:
    family, prefix = workspace.swapped_family, workspace.prefix
    prefix[:] = False
    for node in state.order:
        status, required = state.status[node], workspace.required[node]
        stale_count = 0
        for j in range(len(prefix)):
            stale_count += status[j] == (CANDIDATE if prefix[j] else PARENT)
        if stale_count or np.isnan(state.scores[node]):
            reset_family(family, node)
            for j in range(len(prefix)):
                if required[j] or (prefix[j] and status[j] == PARENT):
                    add_parent(family, j)
            if not workspace.stop[0]:
                grow_and_shrink(family, prefix, required)
            _store_parents(state, family)
        prefix[node] = True


@subroutine
def _move_node(state: FittedOrder, workspace: Workspace, start: int, end: int, commit: bool) -> tuple[int, float]:
    """Move the node at `start` towards `end` by adjacent swaps. Return its best index and the score change there.

    Each swap alters only two prefixes. `state` changes only if `commit` is true.
    """
    moving_family, swapped_family, prefix = workspace.moving_family, workspace.swapped_family, workspace.prefix
    node, is_forward = state.order[start], end > start
    step = 1 if is_forward else -1
    for index in range(len(prefix)):
        prefix[state.order[index]] = index < start
    _load_parents(state, moving_family, node)
    _fill_status(moving_family, workspace.status)
    node_change = others_change = best_change = 0.0
    best_index = start
    for index in range(start + step, end + step, step):
        other = state.order[index]
        if workspace.precedes[node, other] if is_forward else workspace.precedes[other, node]:
            break
        if state.status[other, node] == (PARENT if is_forward else CANDIDATE):
            prefix[other], prefix[node] = False, not is_forward
            _load_parents(state, swapped_family, other)
            if _update_family(swapped_family, node, prefix, workspace.required[other]):
                others_change += compute_family_score(swapped_family) - state.scores[other]
                if commit:
                    _store_parents(state, swapped_family)
        prefix[other], prefix[node] = is_forward, False
        is_affected = workspace.status[other] == (CANDIDATE if is_forward else PARENT)
        if is_affected and _update_family(moving_family, other, prefix, workspace.required[node]):
            node_change = compute_family_score(moving_family) - state.scores[node]
            _fill_status(moving_family, workspace.status)
        change = node_change + others_change
        if commit:
            state.order[index - step], state.order[index] = other, node
        elif change < best_change + TOLERANCE:
            best_index, best_change = index, min(change, best_change)
        elif change > best_change + workspace.max_score_increase or workspace.stop[0]:
            break
    if commit:
        _store_parents(state, moving_family)
    return best_index, best_change


@subroutine
def _update_family(family: Family, variable: int, prefix: Bools, required: Bools) -> bool:
    """Refit `family` after `variable` entered or left `prefix`, and return whether it changed."""
    if not prefix[variable]:
        remove_parent(family, find_parent_slot(family, variable))
    elif not is_full(family) and compute_addition_delta(family, variable) < -TOLERANCE:
        add_parent(family, variable)
    else:
        return False
    grow_and_shrink(family, prefix, required)
    return True


@subroutine
def _load_parents(state: FittedOrder, family: Family, node: int) -> None:
    load_family(family, node, state.parents[node, : state.parent_count[node]])


@subroutine
def _fill_status(family: Family, status: Ints) -> None:
    flag_improving_parents(family, status)
    for parent in family.parents[: family.head[1]]:
        status[parent] = PARENT


@subroutine
def _store_parents(state: FittedOrder, family: Family) -> None:
    child, parent_count = family.head[0], family.head[1]
    for slot in range(parent_count):
        state.parents[child, slot] = family.parents[slot]
    state.parent_count[child], state.scores[child] = parent_count, compute_family_score(family)
    _fill_status(family, state.status[child])
