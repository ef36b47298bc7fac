"""The interface of scores. A family is one child and a set of parents that a search edits.

A score is a deviance plus a penalty, so lower is better. Every family class is a NamedTuple with these members:

- `head[CHILD]` and `head[PARENT_COUNT]`;
- `parents`, a buffer whose first `head[PARENT_COUNT]` slots are in use;
- `allowed[child]`, the mask of the variables that may become parents;
- `clone()`, which returns a second family for the same thread.
"""

from typing import Any

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import interface, subroutine

Family = Any

CHILD, PARENT_COUNT = range(2)
# A smaller score difference is a tie, which goes to the lower index, so that rounding errors decide nothing.
TOLERANCE = 1e-4
_CHUNK_SIZE = 64


@interface
def reset_family(family: Family, child: int) -> None:
    """Set the child, and clear the parents."""


@interface
def add_parent(family: Family, parent: int) -> None:
    """Append `parent`."""


@interface
def remove_parent(family: Family, slot: int) -> None:
    """Remove `parents[slot]`, and move the last parent into `slot`."""


@interface
def compute_family_score(family: Family) -> float:
    raise NotImplementedError


@interface
def compute_addition_delta(family: Family, parent: int) -> float:
    """Return the change in score if `parent` were added."""
    raise NotImplementedError


@interface
def compute_removal_delta(family: Family, slot: int) -> float:
    """Return the change in score if `parents[slot]` were removed."""
    raise NotImplementedError


@interface
def find_best_addition(family: Family, candidates: Bools) -> int:
    """Return the allowed candidate that would improve the score most, or -1 if none would."""
    raise NotImplementedError


@interface
def flag_improving_parents(family: Family, flags: Ints) -> None:
    """Set `flags` to 1 for each variable whose addition might improve the score, and to 0 where it cannot."""


@subroutine
def load_family(family: Family, child: int, parents: Ints) -> None:
    reset_family(family, child)
    for parent in parents:
        add_parent(family, parent)


@subroutine
def find_parent_slot(family: Family, parent: int) -> int:
    """Return the index of `parent` in `family.parents`, or -1."""
    for slot in range(family.head[PARENT_COUNT]):
        if family.parents[slot] == parent:
            return slot
    return -1


@subroutine
def find_argmin_below(values: Floats, upper_bound: float, tolerance: float) -> int:
    """Return the index of the minimum below `upper_bound`, or -1. Ties within `tolerance` go to the lower index."""
    best_index, bound = -1, upper_bound - tolerance
    for start in range(0, len(values), _CHUNK_SIZE):
        chunk, has_lower = values[start : start + _CHUNK_SIZE], False
        for k in range(len(chunk)):  # This loop vectorises, and lets most chunks skip the next one.
            has_lower |= chunk[k] < bound
        for k in range(len(chunk) if has_lower else 0):
            if chunk[k] < bound:
                best_index, bound = start + k, chunk[k] - tolerance
    return best_index


@subroutine
def is_full(family: Family) -> bool:
    return family.head[PARENT_COUNT] == len(family.parents)


@subroutine
def grow_and_shrink(family: Family, candidates: Bools, required: Bools) -> None:
    """Alternate greedy addition and greedy removal of parents until neither improves the score."""
    for _ in range(len(candidates)):
        while not is_full(family):
            parent = find_best_addition(family, candidates)
            if parent < 0:
                break
            add_parent(family, parent)
        grown_count = family.head[PARENT_COUNT]
        slot = _find_best_removal(family, required)
        while slot >= 0:
            remove_parent(family, slot)
            slot = _find_best_removal(family, required)
        if family.head[PARENT_COUNT] == grown_count:
            return


@subroutine
def _find_best_removal(family: Family, required: Bools) -> int:
    best_slot, best_delta = -1, 0.0
    for slot in range(family.head[PARENT_COUNT]):
        if not required[family.parents[slot]]:
            delta = compute_removal_delta(family, slot)
            if delta < best_delta - TOLERANCE:
                best_slot, best_delta = slot, delta
    return best_slot
