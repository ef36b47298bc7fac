"""The loops over every event: what each one waited for, and a replay of the log with other times."""

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import kernel, subroutine

# Beyond this many events back, only the search for a first enabler goes on, so that a long case costs no more.
_MAX_LOOKBACK = 32


@kernel
def find_enablers(
    case: Ints, step: Ints, start: Floats, end: Floats, parallel: Bools, incidental: Bools, enablers: Ints
) -> None:
    """Find, for each event, the last one of each branch that had to end before it could start, the latest first.

    Where consecutive steps overlap, the later one's `start` is moved to the end of the earlier, so no work is waiting.
    """
    previous = -1  # The latest event that is not incidental.
    for event in range(len(case)):
        count, other, scanned_count = 0, previous, 0
        while other >= 0 and case[other] == case[event] and count < enablers.shape[1]:
            is_enabler = start[other] <= start[event] and not (incidental[other] or parallel[step[event], step[other]])
            for k in range(count):
                enabler = enablers[event, k]
                is_enabler = is_enabler and (parallel[step[enabler], step[other]] or end[other] > start[enabler])
            if is_enabler:
                enablers[event, count] = other
                count += 1
            other, scanned_count = other - 1, scanned_count + 1
            if scanned_count > (_MAX_LOOKBACK if count else _MAX_LOOKBACK**2):
                break
        if count:
            start[event] = max(start[event], end[enablers[event, 0]])
        if not incidental[event]:
            previous = event


@kernel
def mark_critical_paths(lasts: Ints, enablers: Ints, critical: Bools) -> None:
    for last in lasts:
        event = last
        while event >= 0:
            critical[event] = True
            event = enablers[event, 0]


@kernel
def replay_events(enablers: Ints, hours: Floats, ends: Floats) -> None:
    """Compute when each event would end, counted from its case's arrival, if it took `hours` from being enabled."""
    for event in range(len(hours)):
        enabled = 0.0
        for k in range(enablers.shape[1]):
            if enablers[event, k] >= 0:
                enabled = max(enabled, ends[enablers[event, k]])
        ends[event] = enabled + hours[event]


@kernel
def replay_with_staff(
    followers: tuple[Ints, Ints],
    staff: tuple[Ints, Ints],
    step: Ints,
    delay: Floats,
    work: Floats,
    pending: Ints,
    ready: Floats,
    free_at: Floats,
    heap: Ints,
    ends: Floats,
) -> None:
    """First come, first served, by whoever is free soonest among the staff of the step.

    `followers` of each event and `staff` of each step are lists in compressed rows. `pending` counts each event's
    enablers, and `ready` holds its case's arrival; both are overwritten.
    """
    size = 0
    for event in range(len(step)):
        if pending[event] == 0:
            ready[event] += delay[event]
            size = _push_heap(heap, size, ready, event)
    while size:
        event = heap[0]
        size = _pop_heap(heap, size, ready)
        server, earliest_free = -1, np.inf
        for k in range(staff[0][step[event]], staff[0][step[event] + 1]):
            if free_at[staff[1][k]] < earliest_free:
                server, earliest_free = staff[1][k], free_at[staff[1][k]]
        ends[event] = ready[event] + work[event]
        if server >= 0 and work[event] > 0:
            ends[event] = free_at[server] = max(ready[event], earliest_free) + work[event]
        for k in range(followers[0][event], followers[0][event + 1]):
            follower = followers[1][k]
            ready[follower] = max(ready[follower], ends[event])
            pending[follower] -= 1
            if pending[follower] == 0:
                ready[follower] += delay[follower]
                size = _push_heap(heap, size, ready, follower)


@subroutine
def _push_heap(heap: Ints, size: int, key: Floats, item: int) -> int:
    index = size
    while index and key[heap[(index - 1) // 2]] > key[item]:
        heap[index] = heap[(index - 1) // 2]
        index = (index - 1) // 2
    heap[index] = item
    return size + 1


@subroutine
def _pop_heap(heap: Ints, size: int, key: Floats) -> int:
    size -= 1
    item, index = heap[size], 0
    while 2 * index + 1 < size:
        child = 2 * index + 1
        if child + 1 < size and key[heap[child + 1]] < key[heap[child]]:
            child += 1
        if key[heap[child]] >= key[item]:
            break
        heap[index], index = heap[child], child
    heap[index] = item
    return size
