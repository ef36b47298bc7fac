"""PCMCI+ (Runge 2020), with partial correlation tests and the majority rule for colliders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, count, islice
from typing import ClassVar

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.equivalence import apply_meek_rules
from propter.graph.marks import CIRCLE, NONE, TAIL
from propter.graph.pdag import Pdag
from propter.independence.significance import choose_alpha
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.constraint.pc import orient_by_constraints, orient_colliders
from propter.methods.temporal.extended_lags import compute_extended_covariance
from propter.methods.temporal.mci import MciTest
from propter.preprocessing.requirements import require_numeric_rows
from propter.preprocessing.series.lag_embedding import get_column_lags
from propter.preprocessing.view import SearchView

_MAX_CONDITIONING_SETS = 2000  # For one pair and one set size.


@dataclass(frozen=True)
class Pcmci(Method):
    """Tests each edge given the lagged causes of both of its ends, and then as PC does (Runge 2020)."""

    name = "pcmci+"
    assumptions = ("linear effects", "no hidden causes", "no feedback within a step", "faithfulness")
    grid: ClassVar = {"alpha": options.STUDY_GRID}
    needs_lags = True

    alpha: float | None = options.alpha(None)
    depth: int | None = options.depth(None)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        require_numeric_rows(table, repr(self.name))
        search = _SkeletonSearch(table, constraints, choose_alpha(table, self.alpha), run)
        search.prune_edges(table.column_count if self.depth is None else self.depth)
        graph, votes = orient_by_constraints(search.adjacent, constraints), search.count_triple_votes()
        colliders = [triple for triple, vote in votes.items() if vote < 0]
        ambiguous = [triple for triple, vote in votes.items() if vote == 0]
        is_conflicting = _orient_colliders(graph, colliders)
        first, _, last = np.array(ambiguous, np.int64).reshape(-1, 3).T
        # Circles shield the ambiguous triples and the conflicting edges from Meek's rules.
        graph.marks[first, last] = graph.marks[last, first] = graph.marks[is_conflicting] = CIRCLE
        apply_meek_rules(graph, graph.nodes, True)
        graph.marks[first, last] = graph.marks[last, first] = NONE
        graph.marks[is_conflicting] = TAIL
        conflicting = [(a, b, c) for a, b, c in colliders if is_conflicting[a, b] or is_conflicting[c, b]]
        return Fit(graph.marks, graph.rules, triples={"ambiguous": ambiguous + conflicting})


def _orient_colliders(graph: Pdag, colliders: Sequence[tuple[int, int, int]]) -> Bools:
    """Orient the edges of `colliders`, except those that two of them orient oppositely; return the mask of those."""
    first, middle, last = np.array(colliders, np.int64).reshape(-1, 3).T
    has_arrowhead = np.zeros(graph.marks.shape, np.bool_)
    has_arrowhead[first, middle] = has_arrowhead[last, middle] = True
    has_arrowhead &= (graph.marks == TAIL) & (graph.marks.T == TAIL)
    is_conflicting = has_arrowhead & has_arrowhead.T
    causes, effects = np.nonzero(has_arrowhead & ~is_conflicting)
    orient_colliders(graph, np.column_stack([causes, effects, causes]))  # A repeated parent orients a single edge.
    return is_conflicting


class _SkeletonSearch:
    """Starts from the lagged parents that PC1 selects, and from every allowed contemporaneous pair."""

    def __init__(self, table: SearchView, constraints: Constraints, alpha: float, run: Run) -> None:
        self._is_required, self._run = constraints.required | constraints.required.T, run
        lags, variables = get_column_lags(table)
        self._lags = lags
        self._current_nodes: list[int] = np.flatnonzero(lags == 0).tolist()
        covariance, row_count, node_indices = compute_extended_covariance(table)
        self._test = MciTest(covariance, row_count, alpha)
        is_lagged_candidate = constraints.allowed_parents & (lags > 0)
        lagged_parents = {
            node: self._test.select_lagged_parents(node, np.flatnonzero(is_lagged_candidate[node]))
            for node in self._current_nodes
        }
        self.adjacent = ~constraints.excluded_pairs & np.outer(lags == 0, lags == 0)
        np.fill_diagonal(self.adjacent, False)
        for node, parents in lagged_parents.items():
            self.adjacent[node, parents] = self.adjacent[parents, node] = True
        self.adjacent |= self._is_required
        # By stationarity, a lagged node has the parents of its variable, shifted by its lag.
        unshifted = [lagged_parents[variable] for variable in variables.tolist()]
        self._test.set_lagged_parents(
            [node_indices[variables[parents], lags[parents] + lags[node]] for node, parents in enumerate(unshifted)]
        )
        self._strengths: Floats = np.full(self.adjacent.shape, np.inf)

    def prune_edges(self, max_set_size: int) -> None:
        """Remove each edge that a subset of its target's contemporaneous neighbours separates, strongest first."""
        for set_size in count():
            self._run.report_progress(f"Testing conditioning sets of size {set_size}")
            pools = {node: self._rank_neighbours(node) for node in self._current_nodes}
            pools = {node: pool for node, pool in pools.items() if len(pool) >= set_size}
            if set_size > max_set_size or not pools or self._run.stopped:
                return
            is_removable = self.adjacent & ~self._is_required
            for node, pool in pools.items():
                others = np.flatnonzero(is_removable[node] & self.adjacent[node])
                correlations = self._test.compute_min_correlations(node, others, pool, set_size, _MAX_CONDITIONING_SETS)
                self._strengths[node, others] = np.minimum(self._strengths[node, others], np.abs(correlations))
                separated = others[correlations <= 0]
                self.adjacent[node, separated] = self.adjacent[separated, node] = False

    def count_triple_votes(self) -> dict[tuple[int, int, int], int]:
        """Return the number of separating sets with the middle node, minus the number without it.

        The keys are the unshielded triples that end in a contemporaneous edge.
        """
        votes, pools = {}, {node: self._rank_neighbours(node).tolist() for node in self._current_nodes}
        for last in () if self._run.stopped else self._current_nodes:
            for first in np.flatnonzero(self.adjacent[pools[last]].any(axis=0) & ~self.adjacent[last]).tolist():
                if self._lags[first] or first < last:
                    sets = {*_iterate_subsets(pools[last]), *_iterate_subsets(pools.get(first, []))}
                    separating_sets = self._test.find_separating_sets(last, first, sorted(sets))
                    for middle in (node for node in pools[last] if self.adjacent[first, node]):
                        votes[first, middle, last] = sum(1 if middle in nodes else -1 for nodes in separating_sets)
        return votes

    def _rank_neighbours(self, node: int) -> Ints:
        """Return the contemporaneous neighbours of `node`, strongest first."""
        neighbours = self.adjacent[node, : len(self._current_nodes)].nonzero()[0]
        return neighbours[np.argsort(-self._strengths[node, neighbours], kind="stable")]


def _iterate_subsets(pool: Sequence[int]) -> Iterator[tuple[int, ...]]:
    subsets = (subset for size in range(len(pool) + 1) for subset in combinations(sorted(pool), size))
    return islice(subsets, _MAX_CONDITIONING_SETS)
