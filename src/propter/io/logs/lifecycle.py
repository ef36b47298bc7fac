"""Pairing of start and complete events into activity instances, by the standard and BPAF lifecycles of XES."""

import re
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.io.columns import get_first_values


class _Transition(IntEnum):
    """Lifecycle transitions, in the order that breaks ties between equal timestamps."""

    PLANNED = 0
    START = 1
    SUSPEND = 2
    RESUME = 3
    COMPLETE = 4
    ABORT = 5


# The first match applies. A BPAF state, such as Open.Running.InProgress, stands for the transition into it.
_PATTERNS = {
    _Transition.SUSPEND: r"suspend(ed)?|open\..*suspended.*",
    _Transition.PLANNED: r"scheduled?|(re)?assign(ed)?|autoskip|manualskip|open\.notrunning.*",
    _Transition.START: r"start(ed)?|begin|open\.running.*",
    _Transition.RESUME: r"resumed?",
    _Transition.COMPLETE: r"completed?|end(ed)?|finish(ed)?|(closed\.)?completed(\..*)?",
    _Transition.ABORT: r"ate_abort|pi_abort|withdraw|closed\.cancell?ed.*",
}


class ActivityInstances(NamedTuple):
    """For each instance: its opening and closing rows, its hours of suspension, and whether it never completed."""

    opening: Ints
    closing: Ints
    suspended_hours: Floats
    is_incomplete: Bools


def is_lifecycle_column(column: pd.Series) -> bool:
    transitions = {_parse_transition(cell) for cell in set(get_first_values(column, 2000))}
    return None not in transitions and {_Transition.START, _Transition.COMPLETE} <= transitions


def _parse_transition(cell: object, default: _Transition | None = None) -> _Transition | None:
    text = str(cell).strip().lower()
    return next((transition for transition, pattern in _PATTERNS.items() if re.fullmatch(pattern, text)), default)


def pair_lifecycle_rows(column: pd.Series, task_ids: Ints, times: Floats, hours: Floats) -> ActivityInstances:
    """Return the activity instances. A row with a missing or unknown transition is a complete instance.

    Args:
        task_ids: identifies each row's pair of case and activity.
        times: orders the rows.
        hours: the clock on which suspensions are measured.
    """
    codes, cells = pd.factorize(column)
    transition = np.array([_parse_transition(cell, _Transition.COMPLETE) for cell in (*cells, None)], np.int8)[codes]
    order = np.lexsort((transition, times, task_ids))
    transition, task_ids = transition[order], task_ids[order]
    # A suspension lasts until the task's next transition, other than a reassignment. BPAF resumes by a start.
    state_rows = np.maximum.accumulate(np.arange(len(order)) * (transition != _Transition.PLANNED))
    was_suspended = np.append(False, (transition[state_rows] == _Transition.SUSPEND)[:-1])
    was_suspended[1:] &= task_ids[state_rows[:-1]] == task_ids[1:]
    transition[was_suspended & (transition == _Transition.START)] = _Transition.RESUME
    cumulative_suspension = np.cumsum(np.diff(hours[order], prepend=0) * was_suspended)
    opening, closing = _match_starts_to_ends(
        np.flatnonzero((transition == _Transition.START) | (transition >= _Transition.COMPLETE)), transition, task_ids
    )
    is_unpaired = (transition == _Transition.START) | (transition == _Transition.COMPLETE)
    is_unpaired[opening] = is_unpaired[closing] = False
    opening, closing = (np.append(rows, np.flatnonzero(is_unpaired)) for rows in (opening, closing))
    return ActivityInstances(
        order[opening],
        order[closing],
        cumulative_suspension[closing] - cumulative_suspension[opening],
        transition[closing] == _Transition.START,
    )


def _match_starts_to_ends(rows: Ints, transition: Ints, task_ids: Ints) -> tuple[Ints, Ints]:
    """Match first in, first out if the starts and ends of a task balance. Otherwise match only adjacent pairs."""
    is_start = transition[rows] == _Transition.START
    group_ids = np.cumsum(np.diff(task_ids[rows], prepend=-1) != 0)
    sign = np.where(is_start, 1, -1)
    open_count = pd.Series(sign).groupby(group_ids).cumsum().to_numpy()
    is_balanced = ((np.bincount(group_ids, sign) == 0) & (np.bincount(group_ids, open_count < 0) == 0))[group_ids]
    adjacent = np.flatnonzero(is_start[:-1] & ~is_start[1:] & (np.diff(group_ids) == 0) & ~is_balanced[1:])
    return (
        np.append(rows[is_balanced & is_start], rows[adjacent]),
        np.append(rows[is_balanced & ~is_start], rows[adjacent + 1]),
    )
