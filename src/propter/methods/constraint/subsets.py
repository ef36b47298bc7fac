"""The kernels of the adjacency search. They loop over x, then the conditioning set, then every partner y of x.

That loop order lets a test condition on each set once.
"""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.independence.interface import IndependenceTest, compute_p_value, is_independent, set_condition
from propter.methods.constraint.adjacency_lists import AdjacencyLists


class Worker(NamedTuple):
    """One thread's independence test and scratch space."""

    test: IndependenceTest
    member_indices: Ints  # The index of each member of the conditioning set among the candidates.
    conditioning_set: Ints
    is_conditioned: Bools
    stop: Bools


@kernel
def remove_marginally_independent(worker: Worker, nodes: Ints, adjacent: Bools, alpha: float) -> None:
    """Clear `adjacent[x, y]` for each y > x that is independent of x, or is untested when the run stops."""
    for x in nodes:
        set_condition(worker.test, x, worker.conditioning_set[:0])
        for y in range(x + 1, len(adjacent)):
            if adjacent[x, y] and (worker.stop[0] or is_independent(worker.test, y, alpha)):
                adjacent[x, y] = False


@kernel
def find_separating_sets(
    worker: Worker,
    nodes: Ints,
    candidate_lists: AdjacencyLists,
    partners: AdjacencyLists,
    max_sets: int,
    alpha: float,
    p_values: Floats,
    sets: Ints,
) -> None:
    """Record, for each partner of each x, the first subset of x's candidates that separates the two."""
    set_size = sets.shape[1]
    for x in nodes:
        candidates = candidate_lists.items[candidate_lists.offsets[x] : candidate_lists.offsets[x + 1]]
        unseparated_count = partners.offsets[x + 1] - partners.offsets[x]
        for set_index in range(max_sets):
            if not (unseparated_count and _condition_on_next_subset(worker, x, candidates, set_size, set_index)):
                break
            for entry in range(partners.offsets[x], partners.offsets[x + 1]):
                y = partners.items[entry]
                p = compute_p_value(worker.test, y) if p_values[entry] == 0 and not worker.is_conditioned[y] else 0.0
                if p > alpha:
                    p_values[entry] = p
                    _copy_conditioning_set(worker, set_size, sets[entry])
                    unseparated_count -= 1


@kernel
def maximise_triple_p_values(
    worker: Worker,
    nodes: Ints,
    candidate_lists: AdjacencyLists,
    partners: AdjacencyLists,
    middles: Ints,
    set_size: int,
    max_sets: int,
    max_p_values: Floats,
    sets: Ints,
) -> None:
    """Update, for each triple x - middle - partner, the maximum p-values over sets without and with the middle."""
    for x in nodes:
        candidates = candidate_lists.items[candidate_lists.offsets[x] : candidate_lists.offsets[x + 1]]
        for set_index in range(max_sets if partners.offsets[x] < partners.offsets[x + 1] else 0):
            if not _condition_on_next_subset(worker, x, candidates, set_size, set_index):
                break
            y, p = -1, 0.0
            for entry in range(partners.offsets[x], partners.offsets[x + 1]):
                if partners.items[entry] != y:
                    y = partners.items[entry]
                    p = 0.0 if worker.is_conditioned[y] else compute_p_value(worker.test, y)
                if p > max(max_p_values[entry, 0], max_p_values[entry, 1]) + 1e-9:
                    _copy_conditioning_set(worker, set_size, sets[entry])
                has_middle = np.int64(worker.is_conditioned[middles[entry]])
                max_p_values[entry, has_middle] = max(max_p_values[entry, has_middle], p)


@subroutine
def _condition_on_next_subset(worker: Worker, x: int, candidates: Ints, set_size: int, set_index: int) -> bool:
    """Condition on the next subset of `candidates`, and return whether there was one.

    The order is colexicographic, so it exhausts the early candidates first.
    """
    indices = worker.member_indices
    if set_size > len(candidates) or worker.stop[0]:
        return False
    pivot = set_size
    if set_index == 0:
        worker.is_conditioned[:] = False
    else:
        pivot = 0
        while pivot < set_size - 1 and indices[pivot] + 1 == indices[pivot + 1]:
            pivot += 1
        if set_size == 0 or indices[pivot] + 1 == len(candidates):
            return False
        indices[pivot] += 1
        for member in worker.conditioning_set[:set_size]:
            worker.is_conditioned[member] = False
    for k in range(set_size):
        if k < pivot:
            indices[k] = k
        worker.conditioning_set[k] = candidates[indices[k]]
        worker.is_conditioned[worker.conditioning_set[k]] = True
    set_condition(worker.test, x, worker.conditioning_set[:set_size])
    return True


@subroutine
def _copy_conditioning_set(worker: Worker, set_size: int, target: Ints) -> None:
    for k in range(len(target)):
        target[k] = worker.conditioning_set[k] if k < set_size else -1
