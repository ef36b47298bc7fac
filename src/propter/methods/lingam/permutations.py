"""Assignments of ICA sources to variables. A permutation lists the source of each variable."""

import heapq
from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from propter.core.arrays import Bools, Floats, Ints

_MAX_STEPS = 50_000


class StepLimitError(Exception):
    """The N-rooks search exceeded its step limit."""


def find_best_assignment(magnitudes: Floats) -> Ints:
    """Return the permutation with the largest product of `magnitudes[source, variable]`."""
    return linear_sum_assignment(-np.log(magnitudes.T + 1e-300))[1]


def iterate_best_assignments(magnitudes: Floats) -> Iterator[tuple[int, ...]]:
    """Yield every permutation with a non-zero product, in decreasing order of product (Murty 1968)."""
    with np.errstate(divide="ignore"):
        costs = -np.log(magnitudes.T)
    queue: list[tuple[float, tuple[int, ...], int, Floats]] = []

    def push_subproblem(subproblem: Floats, fixed_count: int) -> None:
        try:
            sources = linear_sum_assignment(subproblem)[1]
        except ValueError:  # No permutation is feasible under these restrictions.
            return
        cost = subproblem[range(len(sources)), sources].sum()
        heapq.heappush(queue, (cost, (*sources.tolist(),), fixed_count, subproblem))

    push_subproblem(costs, 0)
    while queue:
        _, sources, fixed_count, subproblem = heapq.heappop(queue)
        yield sources
        for variable in range(fixed_count, len(sources) - 1):
            branch = subproblem.copy()
            branch[variable, sources[variable]] = np.inf
            push_subproblem(branch, variable)
            subproblem[variable, np.arange(len(sources)) != sources[variable]] = np.inf


def iterate_rook_placements(is_assignable: Bools) -> Iterator[tuple[int, ...]]:
    """Yield every solution of the constrained N-rooks problem, assigning the most constrained variable first."""
    domains = {variable: {*np.flatnonzero(column).tolist()} for variable, column in enumerate(is_assignable.T)}
    stack: list[tuple[dict[int, set[int]], dict[int, int]]] = [(domains, {})]
    for _ in range(_MAX_STEPS):
        if not stack:
            return
        open_domains, assignment = stack.pop()
        if not open_domains:
            yield tuple(assignment[variable] for variable in range(len(is_assignable)))
            continue
        variable = min(open_domains, key=lambda variable: len(open_domains[variable]))
        for source in sorted(open_domains.pop(variable), reverse=True):
            remaining_domains = {other: sources - {source} for other, sources in open_domains.items()}
            stack.append((remaining_domains, assignment | {variable: source}))
    raise StepLimitError
