"""A help desk with a known causal graph: a queue, routing, rework and a rating at the end."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from propter.core.arrays import Floats
from propter.core.errors import InputError, create_unknown_name_error
from propter.graph.graph import Graph
from propter.processes.columns import (
    DURATION,
    HAND_OVERS,
    LOAD,
    format_occurrence_column,
    format_repeat_column,
    format_rework_column,
    format_wait_column,
)
from propter.processes.finding import DEFAULT_REDUCTION

_ASK, _ESCALATE, _REWORK = (
    format_occurrence_column("Ask customer"),
    format_occurrence_column("Escalate"),
    format_repeat_column("Resolve"),
)
_PARENTS = {
    format_wait_column("Triage"): [LOAD, "priority"],
    _ASK: ["channel"],
    _ESCALATE: ["complexity", "priority"],
    format_wait_column("Ask customer"): [_ASK],
    format_wait_column("Escalate"): ["priority", _ESCALATE],
    format_wait_column("Resolve"): ["complexity", _ESCALATE],
    _REWORK: ["complexity", _ASK],
    HAND_OVERS: [_ESCALATE, _REWORK],
    format_rework_column("Resolve"): [_REWORK],
    DURATION: [
        *map(format_wait_column, ("Triage", "Ask customer", "Escalate", "Resolve", "Close")),
        format_rework_column("Resolve"),
    ],
    "satisfaction": [DURATION, _REWORK],
}
_ATTRIBUTES = ("priority", "complexity", "channel", "region")  # The region affects nothing.
_ACTIVITIES = ("Open", "Triage", "Ask customer", "Escalate", "Resolve", "Resolve", "Resolve", "Close")
_MEAN_OPEN_CASE_COUNT, _MAX_CASE_COUNT = 12, 20_000_000


@dataclass(frozen=True)
class ProcessSimulation:
    """An event log, and the true graph over the columns that `propter.process` derives. It unpacks as `log, truth`."""

    log: pd.DataFrame
    truth: Graph
    _desk: _HelpDesk = field(repr=False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.log, self.truth))

    def intervene(self, do: Mapping[str, Any]) -> pd.DataFrame:
        """Return each case's counterfactual under the intervention `do`, with the same load on arrival."""
        settable = [*_ATTRIBUTES, LOAD, _ASK, _ESCALATE, _REWORK]
        for name in do:
            if name not in settable:
                raise create_unknown_name_error("column to set,", name, settable)
        return self._desk.replay(do)[0]

    def savings(self, cut: float = DEFAULT_REDUCTION) -> dict[tuple[str, str], float]:
        """Return the true hours per case that each change would save, by the `kind` and `subject` of its finding."""
        desk, baseline = self._desk, self._desk.replay({})[0][DURATION]
        detours: dict[tuple[str, str], dict[str, Any]] = {
            ("branch", "Ask customer"): {_ASK: "no"},
            ("branch", "Escalate"): {_ESCALATE: "no"},
            ("rework", "Resolve"): {_REWORK: 0},
        }
        saved = {change: cut * (baseline - desk.replay(do)[0][DURATION]).mean() for change, do in detours.items()}
        for step in dict.fromkeys(_ACTIVITIES[1:]):
            wait_scale = np.where(np.arange(len(_ACTIVITIES)) == _ACTIVITIES.index(step), 1 - cut, 1)
            saved["wait", step] = (baseline - desk.replay({}, wait_scale)[0][DURATION]).mean()
        return saved


class _HelpDesk:
    """Each case's noise is drawn once, so that it can be replayed under an intervention."""

    def __init__(self, case_count: int, rng: np.random.Generator) -> None:
        self._strength = rng.uniform(0.75, 1.3, 10)
        self._uniforms, self._delay = rng.random((8, case_count)), rng.gamma(4, 0.25, (8, case_count))
        self._satisfaction_noise = rng.standard_normal(case_count)
        self.exogenous: dict[str, Any] = {
            "priority": rng.choice(["high", "normal"], case_count, p=[0.3, 0.7]),
            "complexity": rng.choice(5, case_count, p=[0.2, 0.25, 0.25, 0.2, 0.1]) + 1,
            "channel": rng.choice(["email", "phone", "web"], case_count),
            "region": rng.choice(["east", "north", "south", "west"], case_count),
            LOAD: np.zeros(case_count),
        }
        # The wait for triage is linear in the load, so two replays give any case's duration at any load.
        idle, busy = (self.replay({LOAD: load})[0][DURATION].to_numpy() for load in (0, 1))
        self.arrival = np.cumsum(
            rng.exponential((idle + _MEAN_OPEN_CASE_COUNT * (busy - idle)).mean() / _MEAN_OPEN_CASE_COUNT, case_count)
        )
        departures: list[float] = []
        for case, now in enumerate(self.arrival.tolist()):
            while departures and departures[0] <= now:
                heapq.heappop(departures)
            self.exogenous[LOAD][case] = load = len(departures)
            heapq.heappush(departures, now + idle[case] + load * (busy[case] - idle[case]))

    def replay(self, do: Mapping[str, Any], wait_scale: Floats | float = 1) -> tuple[pd.DataFrame, Floats, Floats]:
        """Return the cases; the wait before each step, or NaN if it is skipped; and whether it is a hand-over."""
        strength, uniforms, delay = self._strength, self._uniforms, self._delay
        case = pd.DataFrame(self.exogenous).assign(**do)

        def assign_column(name: str, natural_value: Any) -> Any:
            case[name] = do.get(name, natural_value)
            return case[name].to_numpy()

        high, complexity = (case.priority == "high").to_numpy(), case.complexity.to_numpy() - 3
        asked = (
            assign_column(
                _ASK, np.where(uniforms[0] < 0.15 + 0.35 * strength[0] * (case.channel == "email"), "yes", "no")
            )
            == "yes"
        )
        odds = np.exp(-1.2 + 0.7 * strength[1] * complexity + strength[2] * high)
        escalated = assign_column(_ESCALATE, np.where(uniforms[1] < odds / (1 + odds), "yes", "no")) == "yes"
        odds = np.exp(-1.0 + 0.5 * strength[3] * complexity - strength[4] * asked)
        rework_count = assign_column(_REWORK, (uniforms[2:4] < odds / (1 + odds)).sum(axis=0))
        triage = (0.5 + 0.45 * strength[5] * case[LOAD].to_numpy()) * np.where(high, 0.45, 1)
        resolve = 6 + 1.5 * strength[6] * complexity + 3 * strength[7] * escalated
        always = np.ones(len(case))
        never, escalation, reworks = (
            0 * always,
            np.where(high, 2, 5) * escalated,
            (5 * (rework_count > 0), 5 * (rework_count > 1)),
        )
        baseline = np.array([never, triage, 6 * asked, escalation, resolve, *reworks, always])
        waits = np.where(baseline > 0, baseline * delay * np.reshape(wait_scale, (-1, 1)), np.nan)
        waits[0] = 0
        is_hand_over = np.array(
            [never, uniforms[4] < 0.7, never, always, uniforms[5] < 0.3, *(uniforms[6:] < 0.7), never]
        )
        is_hand_over *= ~np.isnan(waits)
        case[HAND_OVERS], case[DURATION] = is_hand_over.sum(axis=0), np.nansum(waits, axis=0)
        latent_satisfaction = (
            4.6
            - 0.06 * strength[8] * case[DURATION]
            - 0.5 * strength[9] * rework_count
            + 0.7 * self._satisfaction_noise
        )
        case["satisfaction"] = np.clip(np.round(latent_satisfaction), 1, 5)
        return case, waits, is_hand_over


def simulate_process(cases: int = 2500, *, seed: int = 0) -> ProcessSimulation:
    """Simulate a help desk's event log. It stops at the last arrival, so the last few cases are unfinished.

    Args:
        cases: how many tickets arrive.
        seed: fixes every random choice.

    Returns:
        A `ProcessSimulation`, which unpacks as the log and the true graph over its table of cases.

    Example:
        >>> log, truth = simulate_process(100)
        >>> log["case"].nunique() <= 100, truth.is_dag
        (True, True)
    """
    if not 2 <= cases <= _MAX_CASE_COUNT or seed < 0:
        raise InputError(f"cases= must be from 2 to {_MAX_CASE_COUNT:,} and seed= at least 0, not {cases} and {seed}.")
    desk = _HelpDesk(cases, np.random.default_rng(seed))
    table, waits, is_hand_over = desk.replay({})
    hours = desk.arrival + np.nancumsum(waits, axis=0)
    case, step = np.nonzero((~np.isnan(waits) & (hours <= desk.arrival[-1])).T)
    agent = (case + np.cumsum(is_hand_over, axis=0)[step, case].astype(int)) % 12 + 1
    log = pd.DataFrame(
        {
            "case": case + 1,
            "activity": np.array(_ACTIVITIES)[step],
            "timestamp": pd.Timestamp("2025-01-01") + pd.to_timedelta((3600 * hours[step, case]).round(), "s"),
            "resource": np.char.add("agent ", agent.astype(str)),
            **{name: table[name].to_numpy()[case] for name in _ATTRIBUTES},
            "satisfaction": np.where(step == len(_ACTIVITIES) - 1, table.satisfaction.to_numpy()[case], np.nan),
        }
    )
    truth = Graph([(parent, child) for child, parents in _PARENTS.items() for parent in parents])
    return ProcessSimulation(log.sort_values("timestamp", kind="stable", ignore_index=True), truth, desk)
