"""A family for any local score, with a direct-mapped cache: searches evaluate the same parent sets many times."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import implements, interface, subroutine
from propter.scores import family as families
from propter.scores.family import CHILD, PARENT_COUNT, TOLERANCE

LocalScore = Any

_HASH = 2  # The index into `head` of the family's hash.
_AS_CHILD, _AS_PARENT = range(2)  # Rows of `zobrist_keys`.


@interface
def compute_local_score(score: LocalScore, child: int, parents: Ints) -> float:
    """Return the deviance of `child` given `parents`, which are sorted, plus their penalty."""
    raise NotImplementedError


class MemoisedFamily(NamedTuple):
    head: Ints
    parents: Ints
    allowed: Bools
    score: LocalScore
    sorted_parents: Ints
    zobrist_keys: Ints  # A random word for each variable in each role. A family's hash is the XOR of its words.
    cached_hashes: Ints
    cached_scores: Floats

    def clone(self) -> Self:
        return self._replace(head=self.head.copy(), parents=self.parents.copy())


def build_memoised_family_factory(
    create_score: Callable[[], LocalScore], allowed: Bools, capacity: int
) -> Callable[[], MemoisedFamily]:
    variable_count = len(allowed)
    zobrist_keys = np.random.default_rng(0).integers(1, 2**63, (2, variable_count))
    cache_size = 1 << int(np.clip(np.log2(variable_count**2) + 8, 10, 21))
    return lambda: MemoisedFamily(
        np.zeros(3, np.int64),
        np.zeros(capacity, np.int32),
        allowed,
        create_score(),
        np.zeros(capacity + 1, np.int32),
        zobrist_keys,
        cached_hashes=np.zeros(cache_size, np.int64),
        cached_scores=np.zeros(cache_size),
    )


@subroutine
def _compute_toggled_score(family: MemoisedFamily, toggled: int) -> float:
    """Return the score with variable `toggled` added or removed, or the current score if `toggled` is -1."""
    family_hash = family.head[_HASH] ^ (family.zobrist_keys[_AS_PARENT, toggled] if toggled >= 0 else 0)
    bucket = family_hash & (len(family.cached_hashes) - 1)
    if family.cached_hashes[bucket] != family_hash:
        count, is_addition = 0, toggled >= 0
        for parent in family.parents[: family.head[PARENT_COUNT]]:
            if parent == toggled:
                is_addition = False
            else:
                count = _insert_sorted(family.sorted_parents, count, parent)
        if is_addition:
            count = _insert_sorted(family.sorted_parents, count, toggled)
        parents = family.sorted_parents[:count]
        family.cached_scores[bucket] = compute_local_score(family.score, family.head[CHILD], parents)
        family.cached_hashes[bucket] = family_hash
    return family.cached_scores[bucket]


@subroutine
def _insert_sorted(buffer: Ints, count: int, value: int) -> int:
    index = count
    while index and buffer[index - 1] > value:
        buffer[index] = buffer[index - 1]
        index -= 1
    buffer[index] = value
    return count + 1


@implements(families.reset_family, MemoisedFamily)
@subroutine
def _reset_family(family: MemoisedFamily, child: int) -> None:
    family.head[CHILD], family.head[PARENT_COUNT], family.head[_HASH] = child, 0, family.zobrist_keys[_AS_CHILD, child]


@implements(families.add_parent, MemoisedFamily)
@subroutine
def _add_parent(family: MemoisedFamily, parent: int) -> None:
    family.parents[family.head[PARENT_COUNT]] = parent
    family.head[PARENT_COUNT] += 1
    family.head[_HASH] ^= family.zobrist_keys[_AS_PARENT, parent]


@implements(families.remove_parent, MemoisedFamily)
@subroutine
def _remove_parent(family: MemoisedFamily, slot: int) -> None:
    family.head[PARENT_COUNT] -= 1
    family.head[_HASH] ^= family.zobrist_keys[_AS_PARENT, family.parents[slot]]
    family.parents[slot] = family.parents[family.head[PARENT_COUNT]]


@implements(families.compute_family_score, MemoisedFamily)
@subroutine
def _compute_family_score(family: MemoisedFamily) -> float:
    return _compute_toggled_score(family, -1)


@implements(families.compute_addition_delta, MemoisedFamily)
@subroutine
def _compute_toggle_delta(family: MemoisedFamily, variable: int) -> float:
    return _compute_toggled_score(family, variable) - _compute_family_score(family)


@implements(families.compute_removal_delta, MemoisedFamily)
@subroutine
def _compute_removal_delta(family: MemoisedFamily, slot: int) -> float:
    return _compute_toggle_delta(family, family.parents[slot])


@implements(families.find_best_addition, MemoisedFamily)
@subroutine
def _find_best_addition(family: MemoisedFamily, candidates: Bools) -> int:
    allowed = family.allowed[family.head[CHILD]]
    best_parent, best_score = -1, _compute_family_score(family)
    for j in range(len(candidates)):
        if candidates[j] and allowed[j] and families.find_parent_slot(family, j) < 0:
            score = _compute_toggled_score(family, j)
            if score < best_score - TOLERANCE:
                best_parent, best_score = j, score
    return best_parent


@implements(families.flag_improving_parents, MemoisedFamily)
@subroutine
def _flag_improving_parents(family: MemoisedFamily, flags: Ints) -> None:
    allowed = family.allowed[family.head[CHILD]]
    for j in range(len(flags)):
        flags[j] = allowed[j]
