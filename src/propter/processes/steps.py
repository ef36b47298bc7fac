"""The steps of a process, and their ordering relations: sequential, concurrent, or outside the flow of work."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.io.logs.events import EventLog

RARE = "a rare activity"
MIN_GROUP_SIZE = 15  # Cases, below which a proportion or a mean is not worth reporting.
MAX_OPTIONAL_FRACTION = 2 / 3  # A step or a repeat that more of its cases have is the process itself.

_MAX_STEP_COUNT, _MAX_SAMPLE_SIZE = 60, 5000
_MAX_REVERSED_FRACTION = 0.05
_MAX_ROUTINE_WORK_FRACTION = 0.1  # Of the time from one instance's end to the next.


@dataclass(frozen=True)
class Steps:
    """The common activities, in their usual order, and last of all one step for the rare ones together.

    Attributes:
        precedes: whether, where both happen, the row's step is nearly always done before the column's begins.
        parallel: whether two steps overlap or come in either order, so that neither waits for the other.
        routine: done again and again while a case is open, like a daily blood test. Its repeats are no rework.
        iterative: usually done in several runs, like machining a batch. Every run is work, and none is rework.
    """

    names: list[str]
    precedes: Bools
    parallel: Bools
    routine: Bools
    iterative: Bools

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def named(self) -> range:
        """All but the rare ones."""
        return range(len(self.names) - 1)


def find_steps(events: EventLog) -> tuple[Steps, Ints, Bools]:
    """Return the steps; and for each event its step, and whether its case has done that activity before."""
    activity, names = events.activity
    is_repeat = np.ones(len(activity), np.bool_)
    is_repeat[np.unique(events.case * len(names) + activity, return_index=True)[1]] = False
    first = ~is_repeat
    cases = np.bincount(activity[first], minlength=len(names))
    common = np.argsort(-cases, kind="stable")[:_MAX_STEP_COUNT]
    common = common[cases[common] >= min(MIN_GROUP_SIZE, len(events.arrival) / 10)]
    position = np.arange(len(activity)) - events.first_indices[events.case]
    common = common[np.argsort(np.bincount(activity[first], position[first])[common] / cases[common], kind="stable")]
    step_of = np.full(len(names), len(common))
    step_of[common] = np.arange(len(common))
    step = step_of[activity]
    precedes, parallel = _infer_ordering_relations(events, step, is_repeat, len(common) + 1)
    routine = _flag_routine_steps(events, step, is_repeat, parallel)
    iterative = _flag_iterative_steps(events, step, is_repeat, routine)
    step_names = [*(names[k] for k in common), RARE]
    return Steps(step_names, precedes, parallel, routine & ~iterative, iterative), step, is_repeat


def _infer_ordering_relations(events: EventLog, step: Ints, is_repeat: Bools, count: int) -> tuple[Bools, Bools]:
    stride = -(-len(events.arrival) // _MAX_SAMPLE_SIZE)
    sampled = events.case % stride == 0
    starts, ends = np.full((2, count, events.case[-1] // stride + 1), np.nan)
    first, repeat_events = (np.flatnonzero(sampled & (is_repeat == repeated)) for repeated in (False, True))
    starts[step[first], events.case[first] // stride] = events.start[first]
    ends[step[first], events.case[first] // stride] = events.end[first]
    both, before = _count_precedences(starts, ends)
    precedes = (before > before.T) & (before.T + _count_overlaps(starts, ends) <= 2 * _MAX_REVERSED_FRACTION * both)
    # A loop also puts steps in either order, so only the cases that do each step once can show concurrency.
    starts[step[repeat_events], events.case[repeat_events] // stride] = np.nan
    both, before = _count_precedences(starts, ends)
    parallel = np.minimum(before, before.T) + _count_overlaps(starts, ends) >= np.maximum(
        _MAX_REVERSED_FRACTION * both, 5
    )
    np.fill_diagonal(parallel, False)
    parallel[-1] = parallel[:, -1] = precedes[-1] = precedes[:, -1] = False
    return precedes & ~parallel, parallel


def _count_precedences(starts: Floats, ends: Floats) -> tuple[Floats, Floats]:
    """Count, for each pair of steps, the cases with both, and those in which the first strictly precedes."""
    present = ~np.isnan(starts)
    before = [((end <= starts) & (start < ends)).sum(axis=1) for start, end in zip(starts, ends, strict=True)]
    return present.astype(float) @ present.T, np.array(before)


def _count_overlaps(starts: Floats, ends: Floats) -> Floats:
    return np.array([((start < ends) & (starts < end)).sum(axis=1) for start, end in zip(starts, ends, strict=True)])


def _flag_routine_steps(events: EventLog, step: Ints, is_repeat: Bools, parallel: Bools) -> Bools:
    """Rework is the exception, and has its place in the process. A routine is the rule, or comes along with one."""
    repeats, cases = (np.bincount(step, is_counted, len(parallel)) for is_counted in (is_repeat, ~is_repeat))
    routine = repeats > np.where(parallel.any(axis=1), 1, 2) * cases
    timestamp_group = np.cumsum((np.diff(events.end, prepend=0) != 0) | (np.diff(events.case, prepend=0) != 0))
    with_a_routine = np.bincount(timestamp_group, routine[step])[timestamp_group] > 0
    return routine | (np.bincount(step, is_repeat & with_a_routine, len(parallel)) > repeats / 2)


def _flag_iterative_steps(events: EventLog, step: Ints, is_repeat: Bools, routine: Bools) -> Bools:
    """Flag the steps whose repeats are the rule, and whose work is a sizeable part of the time between them."""
    iterative = np.zeros(len(routine), np.bool_)
    for k in np.unique(step[is_repeat & (events.end > events.start)]):
        rows = np.flatnonzero(step == k)
        repeats, end = np.flatnonzero(is_repeat[rows[1:]]) + 1, events.end[rows]
        is_work = (end - events.start[rows])[repeats] > _MAX_ROUTINE_WORK_FRACTION * (end[repeats] - end[repeats - 1])
        is_usual = np.sum(~is_repeat[rows[repeats - 1]]) > MAX_OPTIONAL_FRACTION * (len(rows) - len(repeats))
        iterative[k] = (routine[k] or is_usual) and is_work.mean() > 0.5
    return iterative
