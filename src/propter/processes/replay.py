"""A replay of the log with some of its times changed, which estimates what a change would save.

An hour cut from one branch saves nothing while a parallel branch is slower. An hour cut from the work of busy staff
saves more than an hour, as every case behind it in the queue gains too.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.processes import kernels
from propter.processes.flow import EventFlow
from propter.processes.steps import MIN_GROUP_SIZE

_QUEUE_TOLERANCE_HOURS = (
    1 / 60
)  # Hours. Work that starts this soon after the same person's last was queuing for that person.
_MIN_FRACTION = 0.05
_MAX_RELATIVE_ERROR = 0.15


@dataclass(frozen=True)
class Replay:
    """Replays each case independently, with its observed waits.

    Attributes:
        delay: for each event, the part of its wait that is its own, and not a queue for staff.
    """

    flow: EventFlow
    delay: Floats

    def compute_durations(self, delay: Floats, work: Floats) -> Floats:
        flow, ends = self.flow, np.empty(len(delay))
        kernels.replay_events(flow.enablers, delay + work, ends)
        return self._compute_case_ends(ends)

    def _compute_case_ends(self, ends: Floats) -> Floats:
        return np.maximum.reduceat(np.where(self.flow.incidental, 0, ends), self.flow.first_indices)

    @cached_property
    def baseline(self) -> Floats:
        return self.compute_durations(self.delay, self.flow.work)

    def compute_saving(
        self, delay_reduction: Floats | Bools | float = 0, work_reduction: Floats | Bools | float = 0
    ) -> Floats:
        """Return each case's hours saved if each event's delay and work are reduced by these fractions."""
        return self.baseline - self.compute_durations(
            self.delay * (1.0 - delay_reduction), self.flow.work * (1.0 - work_reduction)
        )


@dataclass(frozen=True)
class QueueReplay(Replay):
    """Replays all cases together, queuing for the same staff. `staff` says, for each step, who can do it."""

    staff: Bools

    def compute_durations(self, delay: Floats, work: Floats, staff: Bools | None = None) -> Floats:
        flow, staff = self.flow, self.staff if staff is None else staff
        arrival, ends = flow.arrival[flow.case] - flow.arrival[0], np.empty(len(delay))
        rosters = np.append(0, np.cumsum(staff.sum(axis=1))), np.ascontiguousarray(np.nonzero(staff)[1])
        scratch = self._enabler_counts.copy(), arrival.copy(), np.zeros(staff.shape[1]), np.empty(len(delay), np.int64)
        kernels.replay_with_staff(self._followers, rosters, flow.step, delay, work, *scratch, ends)
        return self._compute_case_ends(ends - arrival)

    @cached_property
    def _enabler_counts(self) -> Ints:
        return (self.flow.enablers >= 0).sum(axis=1)

    @cached_property
    def _followers(self) -> tuple[Ints, Ints]:
        follower, index = np.nonzero(self.flow.enablers >= 0)
        enabler = self.flow.enablers[follower, index]
        starts = np.append(0, np.cumsum(np.bincount(enabler, minlength=len(self.delay))))
        return starts, follower[np.argsort(enabler, kind="stable")]

    @property
    def pools(self) -> list[Bools]:
        """The sets of steps that have the same staff."""
        return _find_pools(self.staff)

    def compute_extra_staff_saving(self, pool: Bools) -> Floats:
        return self.baseline - self.compute_durations(self.delay, self.flow.work, np.column_stack([self.staff, pool]))


def select_replay(flow: EventFlow) -> Replay:
    """Return a `QueueReplay` if the log shows queuing, and that replay reproduces the observed waits."""
    independent = Replay(flow, flow.wait)
    if flow.resource is None or not flow.has_work_times:
        return independent
    staff, queued = _infer_staff_and_queues(flow, flow.resource.codes)
    if queued.mean() < _MIN_FRACTION:
        return independent
    delay = _estimate_intrinsic_delays(flow, staff, queued)
    with_queues = QueueReplay(flow, delay, staff)
    error = abs(with_queues.baseline.mean() - independent.baseline.mean())
    return (
        with_queues
        if error <= _MAX_RELATIVE_ERROR * (flow.wait - delay) @ flow.critical / flow.case_count
        else independent
    )


def _estimate_intrinsic_delays(flow: EventFlow, staff: Bools, queued: Bools) -> Floats:
    """A queue hides any delay that came before it. But a job joined the queue between those served around it."""
    count = len(flow.steps)
    delayed = (
        np.bincount(flow.step, ~queued & (flow.wait > _QUEUE_TOLERANCE_HOURS), count)
        > np.bincount(flow.step, ~queued, count) / 2
    )
    delay, is_masked = np.where(queued, 0, flow.wait), queued & delayed[flow.step]
    joined = flow.start - flow.wait + delay
    for pool in _find_pools(staff):
        jobs = np.flatnonzero(pool[flow.step])
        jobs = jobs[np.argsort(flow.start[jobs], kind="stable")]
        is_observed = ~is_masked[jobs]
        earliest = np.maximum(np.maximum.accumulate(np.where(is_observed, joined[jobs], -np.inf)), joined[jobs])
        latest = np.minimum.accumulate(np.where(is_observed, joined[jobs], flow.start[jobs])[::-1])[::-1]
        estimate = np.clip((earliest + latest) / 2 - joined[jobs], 0, flow.wait[jobs])
        delay[jobs[~is_observed]] = estimate[~is_observed]
    return delay


def _find_pools(staff: Bools) -> list[Bools]:
    rosters, pool = np.unique(staff, axis=0, return_inverse=True)
    return [pool == k for k, roster in enumerate(rosters) if roster.any()]


def _infer_staff_and_queues(flow: EventFlow, resource: Ints) -> tuple[Bools, Bools]:
    """Return each step's single-tasking resources, and the events that queued for one of them."""
    jobs = np.flatnonzero((resource >= 0) & (flow.work > 0))
    jobs = jobs[np.lexsort((flow.start[jobs], resource[jobs]))]
    idle = np.full(len(resource), np.inf)
    idle[jobs[1:]] = np.where(np.diff(resource[jobs]) == 0, flow.start[jobs[1:]] - flow.end[jobs[:-1]], np.inf)
    job_counts = np.zeros((len(flow.steps), max(resource.max(), 0) + 1))
    np.add.at(job_counts, (flow.step[jobs], resource[jobs]), 1)
    is_multitasking = np.bincount(
        resource[jobs], idle[jobs] < -_QUEUE_TOLERANCE_HOURS, job_counts.shape[1]
    ) > _MIN_FRACTION * job_counts.sum(axis=0)
    is_limited = job_counts[:, ~is_multitasking].sum(axis=1) > (1 - _MIN_FRACTION) * np.bincount(
        flow.step, minlength=len(job_counts)
    )
    staff = (
        (job_counts >= np.minimum(MIN_GROUP_SIZE, job_counts.max(axis=1, keepdims=True) / 4))
        & ~is_multitasking
        & is_limited[:, None]
    )
    return staff, (np.abs(idle) <= _QUEUE_TOLERANCE_HOURS) & (flow.wait > _QUEUE_TOLERANCE_HOURS) & is_limited[
        flow.step
    ]
