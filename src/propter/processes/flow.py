"""The partial order of each case's events, with their waiting times and critical path."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.io.logs.events import CaseSortedEvents, EncodedLabels, EventLog
from propter.processes.kernels import find_enablers, mark_critical_paths
from propter.processes.steps import MIN_GROUP_SIZE, Steps, find_steps

_MAX_ENABLER_COUNT = 4
_MAX_TIMER_SPREAD = 0.05


@dataclass(frozen=True)
class EventFlow(CaseSortedEvents):
    """A log's events, as in `EventLog`, each with its predecessors in its case.

    Attributes:
        enablers: the events that had to end first, the latest first, and -1 for none.
        wait: the hours from the end of the latest enabler, or from the case's arrival, to the start.
        is_rework: whether the case has done this activity before, unless the activity is a routine or iterative.
        incidental: whether the event is a timer or a routine repeat, which delays nothing.
        timed: for each step, whether it comes whenever a case has waited a fixed time, like a reminder.
        returns: for each step, whether it brings back a case that had ended, like a readmission.
    """

    step: Ints
    start: Floats
    end: Floats
    wait: Floats
    is_rework: Bools
    is_first: Bools
    incidental: Bools
    enablers: Ints
    resource: EncodedLabels | None
    team: EncodedLabels | None
    arrival: Floats
    steps: Steps
    timed: Bools
    returns: Bools

    @property
    def case_count(self) -> int:
        return len(self.arrival)

    @cached_property
    def work(self) -> Floats:
        return self.end - self.start

    @cached_property
    def has_work_times(self) -> bool:
        return bool(self.work.any())

    @cached_property
    def duration(self) -> Floats:
        return self.end[self.last_indices] - self.arrival

    @cached_property
    def critical(self) -> Bools:
        """Whether each event is on its critical path. That path's waits and work sum to the duration."""
        critical = np.zeros(len(self.case), np.bool_)
        mark_critical_paths(self.last_indices, self.enablers, critical)
        return critical

    @cached_property
    def previous_step(self) -> Ints:
        """-1 for the case's arrival."""
        return np.where(self.enablers[:, 0] < 0, -1, self.step[self.enablers[:, 0]])

    @cached_property
    def after_return(self) -> Bools:
        """The events from a case's return onwards."""
        returned = np.cumsum(self.returns[self.step])
        return returned > (returned - self.returns[self.step])[self.first_indices][self.case]

    @cached_property
    def endings(self) -> Ints:
        """For each case, the last event that was not a routine repeat, before any return."""
        is_routine = self.steps.routine[self.step] & ~self.is_first
        candidate_indices = np.arange(len(self.step)) * ~(self.after_return | is_routine)
        return np.maximum(np.maximum.reduceat(candidate_indices, self.first_indices), self.first_indices)

    def sum_by_case(self, values: Floats) -> Floats:
        """Return the sum over each case's events."""
        return np.bincount(self.case, values, self.case_count)

    def flag_cases(self, events: Bools) -> Bools:
        has_event = np.zeros(self.case_count, np.bool_)
        has_event[self.case[events]] = True
        return has_event

    def take_cases(self, cases: Bools) -> Self:
        is_kept = cases[self.case]
        rows, new_indices = np.flatnonzero(is_kept), np.append(np.cumsum(is_kept) - 1, -1)
        by_event = {part.name: getattr(self, part.name)[rows] for part in fields(self)[:_EVENT_FIELD_COUNT]}
        by_event |= {"case": (np.cumsum(cases) - 1)[self.case[rows]], "enablers": new_indices[self.enablers[rows]]}
        resource, team = (labels and labels.take(rows) for labels in (self.resource, self.team))
        return replace(self, **by_event, resource=resource, team=team, arrival=self.arrival[cases])


_EVENT_FIELD_COUNT = [part.name for part in fields(EventFlow)].index("enablers")


def trace_flow(events: EventLog, diagnostics: list[Diagnostic]) -> EventFlow:
    steps, step, is_repeat = find_steps(events)
    no_steps = np.zeros(len(steps), np.bool_)

    def build_flow(timed: Bools) -> EventFlow:
        incidental = (is_repeat & steps.routine[step]) | timed[step]
        incidental[events.last_indices] = False
        enablers, start = np.full((len(step), _MAX_ENABLER_COUNT), -1), events.start.copy()
        find_enablers(events.case, step, start, events.end, steps.parallel, incidental, enablers)
        enabled = np.where(enablers[:, 0] < 0, events.arrival[events.case], events.end[enablers[:, 0]])
        return EventFlow(
            case=events.case,
            step=step,
            start=start,
            end=events.end,
            wait=start - enabled,
            is_rework=is_repeat & ~(steps.routine | steps.iterative | timed)[step],
            is_first=~is_repeat,
            incidental=incidental,
            enablers=enablers,
            resource=events.resource,
            team=events.team,
            arrival=events.arrival,
            steps=steps,
            timed=timed,
            returns=no_steps,
        )

    flow = build_flow(no_steps)
    if (timed := np.array([*(_is_timed(flow, k) for k in steps.named), False])).any():
        flow = build_flow(timed)
    flow = replace(flow, returns=np.array([*(_is_return(flow, k) for k in steps.named), False]))
    for code, is_step in (
        ("routine_activities", steps.routine),
        ("iterative_activities", steps.iterative),
        ("timer_activities", flow.timed),
        ("return_activities", flow.returns),
    ):
        if activities := [steps.names[k] for k in steps.named if is_step[k]]:
            diagnostics.append(Diagnostic.create(code, activities=activities))
    return flow


def _is_timed(flow: EventFlow, step: int) -> bool:
    """Return whether `step` follows a fixed wait, and is skipped by exactly the cases that move on sooner."""
    events_of_step = np.flatnonzero((flow.step == step) & flow.is_first)
    low, median, high = np.quantile(flow.wait[events_of_step], [0.25, 0.5, 0.75])
    if high - low >= _MAX_TIMER_SPREAD * median:
        return False
    source = np.bincount(flow.previous_step[events_of_step] + 1).argmax() - 1
    others = flow.wait[(flow.previous_step == source) & (flow.step != step)]
    return bool(len(others) >= 5 and median / 2 < np.quantile(others, 0.95) <= high and np.ptp(others) > median / 4)


def _is_return(flow: EventFlow, step: int) -> bool:
    """Return whether `step` follows a common end step, after a wait longer than the case's elapsed time."""
    events_of_step = np.flatnonzero((flow.step == step) & flow.is_first & (flow.previous_step >= 0))
    if len(events_of_step) < MIN_GROUP_SIZE:
        return False
    ended, visited = (
        np.bincount(flow.step[rows], minlength=len(flow.steps)) for rows in (flow.last_indices, flow.is_first)
    )
    elapsed = flow.start[events_of_step] - flow.wait[events_of_step] - flow.arrival[flow.case[events_of_step]]
    return bool(
        np.mean((ended > visited / 2)[flow.previous_step[events_of_step]] & (flow.wait[events_of_step] > elapsed)) > 0.5
    )
