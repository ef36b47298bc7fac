"""Two more simulated processes, beside `propter.simulate_process`, which share no code with the analysis.

Each draws every case's random numbers once, so it can be replayed under a change. A change is named as a finding would
name it, by its kind and subject. The logs stop at the last arrival, so their last cases are unfinished.
"""

import heapq
from abc import ABC, abstractmethod
from copy import copy
from typing import ClassVar

import numpy as np
import pandas as pd

_EXEMPTING_CHANGES = ("branch", "rework", "hand-over")
EPOCH = pd.Timestamp("2025-01-01")


class SimulatedProcess(ABC):
    """One seed gives the same strengths for any number of cases."""

    changes: ClassVar

    def __init__(self, cases, seed):
        self.cases, self.strength = cases, np.random.default_rng(seed).uniform(0.8, 1.2, 12)
        rng = np.random.default_rng([seed, 0])
        self.arrival = np.cumsum(rng.exponential(1, cases))
        self.uniforms, self.durations = rng.random((12, cases)), rng.gamma(3, 1 / 3, (18, cases))
        self.is_complex = rng.random(cases) < 0.35
        self.region = rng.choice(["east", "north", "south"], cases)

    @abstractmethod
    def replay(self, change=None, reduction=0.5):
        """Return rows of case, activity, start, end and resource."""

    def select_exempt_cases(self, reduction):
        return self.uniforms[11] < reduction

    def replay_events(self, change=None, reduction=0.5):
        return pd.DataFrame(self.replay(change, reduction), columns=["case", "activity", "start", "end", "resource"])

    def compute_mean_duration(self, change=None, reduction=0.5):
        return self.replay_events(change, reduction).groupby("case").end.max().mean() - self.arrival.mean()

    def savings(self, reduction=0.5, changes=None):
        """A change that exempts random cases is averaged over antithetic draws."""
        baseline, opposite = self.compute_mean_duration(), copy(self)
        opposite.uniforms = np.vstack([self.uniforms[:11], 1 - self.uniforms[11]])
        variants = {
            change: (self, opposite) if change[0] in _EXEMPTING_CHANGES else (self,)
            for change in changes or self.changes
        }
        return {
            change: baseline
            - np.mean([variant.compute_mean_duration(change, reduction) for variant in variants[change]])
            for change in variants
        }

    @property
    def log(self):
        rows = self.replay_events()
        rows = rows[rows.end <= self.arrival[-1]]
        times = {name: EPOCH + pd.to_timedelta((3600 * rows[name]).round(), "s") for name in ("start", "end")}
        complexity = np.where(self.is_complex, "high", "low")
        return rows.assign(**times, complexity=complexity[rows.case], region=self.region[rows.case])


class Claims(SimulatedProcess):
    """Three pools of staff, each with one queue for several steps. Complex claims take longer, and more steps."""

    STAFF: ClassVar = {"clerk": 2, "assessor": 4, "manager": 1}
    POOL: ClassVar = {
        "Register": "clerk",
        "Assess": "assessor",
        "Second opinion": "assessor",
        "Approve": "manager",
        "Correct": "clerk",
        "Pay": "clerk",
    }
    changes: ClassVar = [
        *(("work", step) for step in POOL),
        *(("staff", step) for step in ("Register", "Assess", "Approve")),
        *[("wait", "Pay"), ("branch", "Second opinion"), ("rework", "Approve")],
    ]

    def build_routes(self, change, reduction):
        """Return each claim's steps, each with its hours of delay and of work."""
        strength, uniforms, durations, is_complex = self.strength, self.uniforms, self.durations, self.is_complex
        has_second_opinion = (uniforms[0] < 0.12 + 0.35 * is_complex) & ~(
            (change == ("branch", "Second opinion")) & self.select_exempt_cases(reduction)
        )
        is_reworked = (uniforms[2] < 0.12 + 0.2 * is_complex) & ~(
            (change == ("rework", "Approve")) & self.select_exempt_cases(reduction)
        )
        all_cases = np.ones(self.cases, bool)
        steps = [
            ("Register", all_cases, 0, 0.45 * strength[0] * durations[0]),
            ("Assess", all_cases, 0, 1.7 * strength[1] * (1 + 0.8 * is_complex) * durations[1]),
            ("Second opinion", has_second_opinion, 0, 2.8 * strength[2] * durations[2]),
            ("Approve", all_cases, 0, 0.55 * strength[3] * durations[3]),
            ("Correct", is_reworked, 0, 1.2 * strength[4] * durations[4]),
            ("Approve", is_reworked, 0, 0.55 * strength[3] * durations[5]),
            ("Pay", all_cases, 2 * strength[5] * durations[6], 0.35 * strength[6] * durations[7]),
        ]
        paths = [[] for _ in range(self.cases)]
        for name, is_taken, delay, work in steps:
            delay = (delay * all_cases * (1 - reduction * (change == ("wait", name)))).tolist()
            work = (work * (1 - reduction * (change == ("work", name)))).tolist()
            for case in np.flatnonzero(is_taken).tolist():
                paths[case].append((name, delay[case], work[case]))
        return paths

    def replay(self, change=None, reduction=0.5):
        paths = self.build_routes(change, reduction)
        rows = [(case, "Receive", time, time, None) for case, time in enumerate(self.arrival.tolist())]
        extra = self.POOL[change[1]] if change and change[0] == "staff" else None
        idle = {pool: [f"{pool} {n + 1}" for n in range(size + (pool == extra))] for pool, size in self.STAFF.items()}
        queues = {pool: [] for pool in idle}
        event_queue = [(time, case, 0, "") for case, time in enumerate(self.arrival.tolist())]
        while event_queue:
            now, case, step_index, worker = heapq.heappop(event_queue)
            pool = self.POOL[paths[case][step_index][0]]
            if not worker:
                queues[pool].append((case, step_index))
            else:
                idle[pool].append(worker)
                if step_index + 1 < len(paths[case]):
                    heapq.heappush(event_queue, (now + paths[case][step_index + 1][1], case, step_index + 1, ""))
            if queues[pool] and idle[pool]:
                (case, step_index), person = queues[pool].pop(0), idle[pool].pop(0)
                name, _, work = paths[case][step_index]
                rows.append((case, name, now, now + work, person))
                heapq.heappush(event_queue, (now + work, case, step_index, person))
        return rows


class Orders(SimulatedProcess):
    """A credit check runs beside picking and packing, and shipping waits for both. Its long wait often has slack.

    One team of pickers is slow, and packing waits longer when the order changes hands.
    """

    STEPS = ("Accept", "Check credit", "Pick", "Pack", "Inspect", "Repack", "Customs", "Ship")
    changes: ClassVar = [
        *((kind, name) for name in STEPS for kind in ("wait", "work")),
        *[("branch", "Customs"), ("rework", "Inspect"), ("team", "night shift"), ("hand-over", "Pack")],
    ]

    def replay(self, change=None, reduction=0.5):
        strength, uniforms, durations, is_complex, rows = (
            self.strength,
            self.uniforms,
            iter(self.durations),
            self.is_complex,
            [],
        )
        all_cases = np.ones(self.cases, bool)

        def get_remaining_fraction(*named):
            return 1 - reduction * (change == named)

        def run_step(name, enabled, wait, work, is_taken=all_cases, resource="office"):
            start = enabled + wait * get_remaining_fraction("wait", name) * next(durations)
            end = start + work * get_remaining_fraction("work", name) * next(durations)
            parts = np.arange(self.cases), np.full(self.cases, name), start, end, np.broadcast_to(resource, self.cases)
            rows.append(pd.DataFrame(dict(enumerate(parts)))[is_taken])
            return np.where(is_taken, end, enabled)

        night = uniforms[0] < 0.25 + 0.2 * is_complex
        picker = np.where(night, "night shift", np.where(uniforms[1] < 0.5, "early shift", "late shift"))
        is_handed_over = (uniforms[2] < 0.4) & ~(
            (change == ("hand-over", "Pack")) & self.select_exempt_cases(reduction)
        )
        is_reworked = (uniforms[4] < 0.12 + 0.25 * is_complex) & ~(
            (change == ("rework", "Inspect")) & self.select_exempt_cases(reduction)
        )
        customs = (uniforms[6] < np.where(self.region == "east", 0.5, 0.1)) & ~(
            (change == ("branch", "Customs")) & self.select_exempt_cases(reduction)
        )
        accepted = run_step("Accept", self.arrival, 0, 0.5)
        checked = run_step("Check credit", accepted, 12 * strength[0], 1)
        picking = 3 * strength[1] * (1 + 0.6 * is_complex) + 9 * strength[2] * night * get_remaining_fraction(
            "team", "night shift"
        )
        picked = run_step("Pick", accepted, 3 * strength[3], picking, resource=picker)
        packed = run_step(
            "Pack",
            picked,
            1 + 4 * strength[4] * is_handed_over,
            1,
            resource=np.where(is_handed_over, "packers", picker),
        )
        inspected = run_step("Inspect", np.maximum(checked, packed), 1.5 * strength[5], 0.5)
        repacked = run_step("Repack", inspected, 4 * strength[6], 6 * strength[7], is_reworked)
        inspected = run_step("Inspect", repacked, 1.5 * strength[5], 0.5, is_reworked)
        cleared = run_step("Customs", inspected, 4 * strength[8], 3 * strength[9], customs)
        run_step("Ship", cleared, 7 * strength[10], 1)
        return pd.concat(rows, ignore_index=True).set_axis(["case", "activity", "start", "end", "resource"], axis=1)
