"""Right-censored cases, which are open when the log ends. Dropping them would bias durations downwards."""

from dataclasses import dataclass

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.io.logs.events import EventLog
from propter.processes.flow import EventFlow

_LOG_END_QUANTILE = 0.9995  # A mistyped year must not move the end of the log.
_SLOW_QUANTILE, _MIN_PLATEAU, _MIN_COHORT_FRACTION = 0.98, 0.3, 0.3


@dataclass(frozen=True)
class FollowUp:
    """How far the log follows each case.

    Attributes:
        observed: the case's duration, or for an open case its hours so far.
        available: the hours from its arrival to the end of the log.
    """

    is_open: Bools
    observed: Floats
    available: Floats

    def compute_weights(self, among: Bools | None = None) -> Floats:
        """Return Kaplan-Meier weights, by redistribution to the right.

        Each open case's weight is divided equally among the cases that have lasted longer than it has. Those that have
        outlasted every finished case go to the longest.
        """
        rows = np.arange(len(self.observed)) if among is None else np.flatnonzero(among)
        rows = rows[np.lexsort((self.is_open[rows], self.observed[rows]))]
        is_open, at_risk_counts = self.is_open[rows], np.maximum(np.arange(len(rows))[::-1], 1)
        weights = np.zeros(len(self.observed))
        weights[rows] = np.cumprod(1 + is_open / at_risk_counts) * ~is_open
        if not is_open.all():
            weights[rows[~is_open][-1]] += len(rows) - weights.sum()
        return weights

    def select_cohort(self, min_count: int) -> Bools:
        """Select the finished cases among those that arrived early enough for a slow one to finish too."""
        if not self.is_open.any():
            return ~self.is_open
        order = np.argsort(self.observed)
        slow_duration = self.observed[order][
            np.searchsorted(np.cumsum(self.compute_weights()[order]), _SLOW_QUANTILE * len(order))
        ]
        early = np.cumsum(~self.is_open) <= max(min_count, _MIN_COHORT_FRACTION * (~self.is_open).sum())
        return ~self.is_open & (early | (self.available >= slow_duration))


def compute_follow_up(events: EventLog, flow: EventFlow) -> FollowUp:
    last_event_time = flow.end[flow.last_indices]
    idle_hours = np.maximum(np.quantile(flow.end, _LOG_END_QUANTILE, method="higher") - last_event_time, 0)
    is_open = events.is_incomplete[flow.last_indices] | _predict_open_cases(flow, idle_hours)
    return FollowUp(is_open, flow.duration + is_open * idle_hours, flow.duration + idle_hours)


def _predict_open_cases(flow: EventFlow, idle_hours: Floats) -> Bools:
    """Fit a Kaplan-Meier curve of the time to the next event after each step, whose plateau is the cure fraction.

    A case is open if most cases that have been idle so long after that step have another event.
    """
    is_open = np.zeros(flow.case_count, np.bool_)
    hours, is_censored = np.append(np.diff(flow.end), 0), np.zeros(len(flow.end), np.bool_)
    hours[flow.last_indices], is_censored[flow.last_indices] = idle_hours, True
    for step in np.unique(flow.step[flow.last_indices]):
        rows = np.flatnonzero(flow.step == step)
        rows = rows[np.lexsort((is_censored[rows], hours[rows]))]
        censored = is_censored[rows]
        if censored.all():
            continue
        survival = np.cumprod(1 - ~censored / np.arange(len(rows), 0, -1))
        # A log that is short for these waits cuts the curve off above zero, although no case has ended.
        has_plateau = (
            hours[rows[-1]] > 2 * np.quantile(hours[rows[~censored]], _SLOW_QUANTILE) or survival[-1] > _MIN_PLATEAU
        )
        is_open[flow.case[rows[censored]]] = survival[censored] > 2 * survival[-1] * has_plateau
    return is_open
