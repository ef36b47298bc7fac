"""PCMCI's partial correlation tests: PC1 condition selection, and momentary conditional independence (MCI)."""

import math
from collections.abc import Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.stats.cholesky import compute_log_determinant, extend_factor
from propter.stats.quantiles import compute_critical_t

_MAX_CONDITIONS = 250


class _MciState(NamedTuple):
    covariance: Floats
    critical_values: Floats  # Of the absolute partial correlation, by the size of the conditioning set.
    lagged_parents: Ints  # One row for each node, padded with -1.
    members: Ints  # The conditioning set, followed by the tested pair.
    factor: Floats  # The Cholesky factor of their covariance.


class MciTest:
    """An MCI test conditions on the lagged parents of both nodes, in addition to a given set."""

    def __init__(self, covariance: Floats, row_count: float, alpha: float) -> None:
        degrees_of_freedom = np.maximum(row_count - 2 - np.arange(_MAX_CONDITIONS + 1), 1)
        t = compute_critical_t(alpha, degrees_of_freedom)
        critical_values = t / np.sqrt(degrees_of_freedom + t**2)
        scratch = np.empty(_MAX_CONDITIONS + 2, np.int64), np.empty((_MAX_CONDITIONS + 2,) * 2)
        self._state = _MciState(covariance, critical_values, np.empty((0, 0), np.int64), *scratch)

    def select_lagged_parents(self, node: int, candidates: Ints) -> Ints:
        """Return the `candidates` that stay dependent on `node` given ever more of the strongest others (PC1)."""
        candidates, strengths = candidates.copy(), np.full(len(candidates), np.inf)
        return candidates[: _run_pc1(self._state, node, candidates, strengths, np.empty(len(candidates)))]

    def set_lagged_parents(self, parents_by_node: Sequence[Ints]) -> None:
        max_parent_count = min(max(map(len, parents_by_node)), _MAX_CONDITIONS // 3)
        padded = np.full((len(parents_by_node), max_parent_count), -1, np.int64)
        for row, parents in zip(padded, parents_by_node, strict=True):
            row[: len(parents)] = parents[:max_parent_count]
        self._state = self._state._replace(lagged_parents=padded)

    def compute_min_correlations(self, node: int, others: Ints, pool: Ints, set_size: int, max_sets: int) -> Floats:
        """Return the least absolute partial correlation of `node` with each of `others`, given subsets of `pool`.

        The value is negated if a subset separates the pair.
        """
        subsets = list(islice(combinations(pool.tolist(), set_size), max_sets))
        sets, correlations = np.array(subsets, np.int64).reshape(len(subsets), set_size), np.empty(len(others))
        _fill_min_correlations(self._state, node, others, sets, correlations)
        return correlations

    def find_separating_sets(self, node: int, other: int, sets: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
        max_size, correlations = max(map(len, sets)), np.empty(len(sets))
        padded = np.array([(*conditions, *[-1] * (max_size - len(conditions))) for conditions in sets], np.int64)
        _fill_correlations(self._state, node, other, padded.reshape(len(sets), max_size), correlations)
        return [conditions for conditions, value in zip(sets, correlations.tolist(), strict=True) if value <= 0]


@subroutine
def _compute_partial_correlation(state: _MciState, a: int, b: int, count: int) -> float:
    """Return its absolute value given the first `count` members, which must already be factored."""
    state.members[count], state.members[count + 1] = a, b
    extend_factor(state.covariance, state.members, count, state.factor)
    residual_variance = extend_factor(state.covariance, state.members, count + 1, state.factor)
    explained_variance = state.factor[count + 1, count] ** 2
    return math.sqrt(explained_variance / (explained_variance + residual_variance))


@kernel
def _run_pc1(state: _MciState, node: int, candidates: Ints, strengths: Floats, correlations: Floats) -> int:
    """Move the retained candidates to the front, strongest first, and return their count."""
    count, set_size = len(candidates), 0
    while set_size < min(count, _MAX_CONDITIONS):
        _fill_pc1_correlations(state, node, candidates[:count], set_size, correlations)
        retained_count = 0
        for k in range(count):
            if correlations[k] > state.critical_values[set_size]:
                candidate, strength, index = candidates[k], min(strengths[k], correlations[k]), retained_count
                while index and strengths[index - 1] < strength:  # Insertion sort.
                    candidates[index], strengths[index], index = candidates[index - 1], strengths[index - 1], index - 1
                candidates[index], strengths[index], retained_count = candidate, strength, retained_count + 1
        count, set_size = retained_count, set_size + 1
    return count


@subroutine
def _fill_pc1_correlations(state: _MciState, node: int, candidates: Ints, set_size: int, correlations: Floats) -> None:
    for k in range(len(candidates)):
        if k <= set_size:  # All later candidates have the same conditioning set.
            for index in range(set_size):
                state.members[index] = candidates[index + (index >= k)]
            compute_log_determinant(state.covariance, state.members, 0, set_size, state.factor)
        correlations[k] = _compute_partial_correlation(state, node, candidates[k], set_size)


@subroutine
def _add_conditions(state: _MciState, nodes: Ints, count: int, excluded: int) -> int:
    """Append the new `nodes` to the first `count` members, and return the resulting count."""
    for node in nodes:
        is_new = node >= 0 and node != excluded and count < len(state.critical_values) - 1
        for index in range(count):
            is_new &= state.members[index] != node
        if is_new:
            state.members[count] = node
            extend_factor(state.covariance, state.members, count, state.factor)
            count += 1
    return count


@subroutine
def _condition_on_lagged_parents(state: _MciState, node: int, other: int) -> int:
    count = _add_conditions(state, state.lagged_parents[node], 0, other)
    return _add_conditions(state, state.lagged_parents[other], count, other)


@subroutine
def _test_pair(state: _MciState, node: int, other: int, conditions: Ints, count: int) -> float:
    """Return the absolute partial correlation, negated if it is not significant."""
    count = _add_conditions(state, conditions, count, other)
    correlation = _compute_partial_correlation(state, node, other, count)
    return correlation if correlation > state.critical_values[count] else -correlation


@kernel
def _fill_min_correlations(state: _MciState, node: int, others: Ints, sets: Ints, correlations: Floats) -> None:
    for k, other in enumerate(others):
        count, correlations[k] = -1, np.inf
        for conditions in sets:
            needs_test = correlations[k] > 0
            for member in conditions:
                needs_test &= member != other
            if needs_test:
                if count < 0:
                    count = _condition_on_lagged_parents(state, node, other)
                correlations[k] = min(correlations[k], _test_pair(state, node, other, conditions, count))


@kernel
def _fill_correlations(state: _MciState, node: int, other: int, sets: Ints, correlations: Floats) -> None:
    count = _condition_on_lagged_parents(state, node, other)
    for k in range(len(sets)):
        correlations[k] = _test_pair(state, node, other, sets[k], count)
