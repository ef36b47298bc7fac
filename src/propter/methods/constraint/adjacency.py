"""The adjacency search of PC, CPC, SGS, FCI and CCD.

As in PC-stable, edges are removed only after all conditioning sets of one size have been tested.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from math import comb
from typing import Any, ClassVar, NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.independence import UserTest, build_test_factory, run_independence_test
from propter.independence.contingency import ContingencyTest
from propter.independence.correlation import FisherZ
from propter.independence.significance import choose_adjacency_alpha
from propter.methods import options
from propter.methods.base import Method
from propter.methods.constraint.adjacency_lists import AdjacencyLists, concatenate_ranges
from propter.methods.constraint.separations import Separations
from propter.methods.constraint.subsets import (
    Worker,
    find_separating_sets,
    maximise_triple_p_values,
    remove_marginally_independent,
)
from propter.preprocessing.view import SearchView
from propter.stats.callbacks import PythonCallback

_MAX_SETS = 200_000  # For one node and one set size. A hub has exponentially many subsets of neighbours.
_MAX_TRUNCATED_SET_SIZE = 3  # A node with too many sets tests the first ones up to this size, and none above it.
_MIN_ROWS_PER_CELL = 2
_MAX_SERIAL_COST = 30_000  # In Fisher z tests.


@dataclass(frozen=True)
class ConstraintMethod(Method):
    grid: ClassVar = {"alpha": options.STUDY_GRID}
    max_columns = 20_000

    alpha: float | None = options.alpha(None)
    test: str | UserTest | None = options.test(None)
    depth: int | None = options.depth(None)


class UnshieldedTriples(NamedTuple):
    """Triples first - middle - last, with the maximum p-values for independence of their non-adjacent endpoints."""

    nodes: Ints
    p_without_middle: Floats
    p_with_middle: Floats

    def rank_colliders(self, is_collider: Bools) -> Ints:
        """Return the nodes of the triples that `is_collider` selects, in decreasing order of evidence."""
        margins = (self.p_without_middle - self.p_with_middle)[is_collider]
        return self.nodes[is_collider][np.argsort(-margins, kind="stable")]


class AdjacencySearch:
    """The skeleton and its separating sets. The `excluded` pairs are non-adjacent without being tested."""

    def __init__(
        self, method: ConstraintMethod, table: SearchView, constraints: Constraints, run: Run, excluded: Bools
    ) -> None:
        self.table, self.run, self._constraints = table, run, constraints
        self.alpha = choose_adjacency_alpha(table, method.alpha)
        self.depth = table.column_count if method.depth is None else method.depth
        self.adjacent, self._excluded = ~excluded, excluded
        np.fill_diagonal(self.adjacent, False)
        self.separations = Separations.create_empty(table.column_count)
        self._skipped_nodes: set[int] = set()
        create_test, node_count = build_test_factory(table, method.test, self.alpha), table.column_count
        self._workers = []
        for _ in range(run.threads):
            scratch = np.zeros(node_count, np.int64), np.zeros(node_count, np.int32), np.zeros(node_count, np.bool_)
            self._workers.append(Worker(create_test(), *scratch, run.stop))
            if isinstance(self._workers[0].test, PythonCallback):
                break

    def find_skeleton(self, get_candidates: Callable[[Bools], Bools] = lambda adjacent: adjacent) -> None:
        """Remove the edges that some set separates.

        `get_candidates` maps the adjacency matrix to one whose row x flags the nodes that x may condition on.
        """
        self.run.report_progress("Testing pairs")
        self._run_kernel(self.adjacent.size // 2, remove_marginally_independent, self.adjacent, self.alpha)
        self.adjacent = self.adjacent & self.adjacent.T
        if self._constraints:
            self.adjacent |= self._constraints.required | self._constraints.required.T
        for set_size in count(1):
            if not self.remove_edges(AdjacencyLists.from_matrix(get_candidates(self.adjacent)), set_size):
                return

    def remove_edges(
        self, candidates: AdjacencyLists, set_size: int, max_sets: int = _MAX_SETS, edge_mask: Bools | None = None
    ) -> bool:
        """Remove the edges that a set of `set_size` separates, and return whether larger sets may remain."""
        if set_size > min(self.depth, candidates.lengths.max()) or self.run.stopped:
            return False
        self.run.report_progress(f"Testing given sets of {set_size}")
        removable = self.adjacent
        if self._constraints:
            removable = removable & ~(self._constraints.required | self._constraints.required.T)
        partners = AdjacencyLists.from_matrix(removable if edge_mask is None else removable & edge_mask)
        p_values, sets = np.zeros(len(partners.items)), np.empty((len(partners.items), set_size), np.int32)
        candidates, test_count = self._limit_candidates(candidates, partners, set_size, max_sets)
        self._run_kernel(test_count, find_separating_sets, candidates, partners, max_sets, self.alpha, p_values, sets)
        if (is_separated := p_values > 0).any():
            a, b = partners.row_indices[is_separated], partners.items[is_separated]
            self.adjacent[a, b] = self.adjacent[b, a] = False
            self.separations = self.separations.merge_records(a, b, p_values[is_separated], sets[is_separated])
        return True

    def score_triples(
        self, candidate_mask: Bools, all_sizes: bool = False, update_separating_sets: bool = True
    ) -> UnshieldedTriples:
        """Test each unshielded triple given subsets of either endpoint's candidates.

        Unless `all_sizes` is true, no subset is larger than the largest separating set so far.
        """
        self.run.report_progress("Looking for colliders")
        first, middle, last = _find_unshielded_triples(self.adjacent)
        partners = AdjacencyLists.from_pairs(first, last, self.table.column_count)
        candidates = AdjacencyLists.from_matrix(candidate_mask)
        all_sizes |= bool(self._excluded[first, last].any())  # An excluded pair has no separating set yet.
        max_size = min(candidates.lengths.max(), self.depth if all_sizes else max(self.separations.sets.shape[1], 1))
        p_values, sets = np.zeros((len(first), 2)), np.full((len(first), max_size), -1, np.int32)
        for set_size in range(max_size + 1):
            limited, test_count = self._limit_candidates(candidates, partners, set_size, _MAX_SETS)
            self._run_kernel(
                test_count, maximise_triple_p_values, limited, partners, middle, set_size, _MAX_SETS, p_values, sets
            )
        set_p_values, record_indices = p_values.max(axis=1, initial=0), self.separations.find_records(first, last)
        rows, records = np.flatnonzero(record_indices >= 0), record_indices[record_indices >= 0]
        has_middle = (self.separations.sets[records] == middle[rows, None]).any(axis=1).astype(int)
        p_values[rows, has_middle] = np.maximum(p_values[rows, has_middle], self.separations.p_values[records])
        is_new = (set_p_values > self.alpha) & (update_separating_sets | self._excluded[first, last])
        self.separations = self.separations.merge_records(
            first[is_new], last[is_new], set_p_values[is_new], sets[is_new]
        )
        # Each triple is listed once from each endpoint.
        p_values = np.maximum(p_values, p_values[np.lexsort((middle, first, last))]).round(9)
        is_canonical = first < last
        return UnshieldedTriples(np.column_stack([first, middle, last])[is_canonical], *p_values[is_canonical].T)

    @property
    def max_informative_set_size(self) -> float:
        """The set size above which a contingency table is so sparse that the test never rejects independence."""
        if not isinstance(test := self._workers[0].test, ContingencyTest):
            return np.inf
        return (
            np.log(self.table.median_effective_row_count / _MIN_ROWS_PER_CELL)
            / np.log(test.counter.level_counts).mean()
            - 2
        )

    @property
    def diagnostics(self) -> list[Diagnostic]:
        columns = sorted(self.table.names[node] for node in self._skipped_nodes)
        return [Diagnostic.create("conditioning_sets_skipped", columns)] if columns else []

    def compute_p_value(self, a: int, b: int, conditioning_set: list[int]) -> float:
        return run_independence_test(self._workers[0].test, a, b, conditioning_set)

    def is_separated(self, a: int, b: int, conditioning_set: list[int]) -> bool:
        return self.compute_p_value(a, b, conditioning_set) > self.alpha

    def _limit_candidates(
        self, candidates: AdjacencyLists, partners: AdjacencyLists, set_size: int, max_sets: int
    ) -> tuple[AdjacencyLists, float]:
        """Return the candidates to use, and an estimate of the number of tests.

        A node with more than `max_sets` subsets gets its most correlated candidates first, or none for large sets.
        """
        lengths, partner_counts = candidates.lengths, partners.lengths
        set_counts = _count_subsets(int(lengths.max()), set_size, max_sets + 1)[lengths] * (partner_counts > 0)
        if (exceeds_limit := set_counts > max_sets).any():
            nodes = candidates.row_indices
            order = np.lexsort((-np.abs(self.table.covariance[nodes, candidates.items]).round(9), nodes))
            order = order[~exceeds_limit[nodes[order]] | (set_size <= _MAX_TRUNCATED_SET_SIZE)]
            candidates = AdjacencyLists.from_pairs(nodes[order], candidates.items[order], self.table.column_count)
            if max_sets == _MAX_SETS and set_size > _MAX_TRUNCATED_SET_SIZE:
                self._skipped_nodes.update(np.flatnonzero(exceeds_limit).tolist())
        return candidates, float(set_counts @ partner_counts)

    def _run_kernel(self, test_count: float, kernel: Callable[..., None], *arguments: Any) -> None:
        """Call `kernel` on all nodes, partitioned among the workers if `test_count` justifies threads."""
        cost = test_count * (1 if isinstance(self._workers[0].test, FisherZ) else 30)
        workers = self._workers if cost > _MAX_SERIAL_COST else self._workers[:1]
        partitions = [np.arange(offset, self.table.column_count, len(workers)) for offset in range(len(workers))]
        self.run.map(lambda task: kernel(*task, *arguments), zip(workers, partitions, strict=True))


@lru_cache(maxsize=1024)
def _count_subsets(max_length: int, set_size: int, max_count: int) -> Ints:
    """Return the number of subsets of `set_size`, capped at `max_count`, for each list length up to `max_length`."""
    return np.array([min(comb(length, set_size), max_count) for length in range(max_length + 1)])


def _find_unshielded_triples(adjacent: Bools) -> tuple[Ints, Ints, Ints]:
    """Return every first - middle - last whose endpoints are not adjacent, sorted by first, last and middle."""
    neighbours = AdjacencyLists.from_matrix(adjacent)
    middle_degrees = neighbours.lengths[neighbours.items]
    first, middle = np.repeat(neighbours.row_indices, middle_degrees), np.repeat(neighbours.items, middle_degrees)
    last = neighbours.items[neighbours.offsets[middle] + concatenate_ranges(middle_degrees)]
    unshielded = np.flatnonzero((first != last) & ~adjacent[first, last])
    unshielded = unshielded[np.lexsort((middle[unshielded], last[unshielded], first[unshielded]))]
    return first[unshielded], middle[unshielded], last[unshielded]
