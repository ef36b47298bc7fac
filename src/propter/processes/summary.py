"""What a log says about its process, as plain data that is stored with the result."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.effects.effect import UNIT_CHANGE
from propter.methods.evidence import MethodEvidence
from propter.processes.column_effects import ColumnEffect
from propter.processes.columns import DURATION
from propter.processes.finding import Finding
from propter.processes.flow import EventFlow
from propter.processes.queries import LogQueries


class StepTime(NamedTuple):
    """The fraction of cases that have a step and that repeat it, and its hours in the average case's duration.

    `waiting` and `work` are the first time's, `rework` is all later times, and `away` is the time before a return.
    """

    step: str
    cases: float
    repeated: float
    waiting: float
    work: float
    rework: float
    away: float

    @property
    def hours(self) -> float:
        return self.waiting + self.work + self.rework + self.away


class ProcessEdge(NamedTuple):
    """An edge of the process map, with its fraction of the cases and their mean wait. None is the start or end."""

    source: str | None
    target: str | None
    cases: float
    wait: float


class AttributeEffect(NamedTuple):
    """The effect of arriving with `attribute` at `value`, as `share` of the cases do. `UNIT_CHANGE` marks a slope."""

    attribute: str
    value: str
    share: float
    difference: float
    margin: float


@dataclass(frozen=True)
class ProcessSummary(MethodEvidence):
    """The findings about a log.

    Attributes:
        outcome: the column that was asked about.
        measure: what `given` is about: the outcome, or for an outcome that is a time, the duration.
        level: if findings about it are on the probability of one of its levels, that level.
        given: the significant effects of the attributes known on arrival.
        command: the command line that reproduces the result.
        names_teams: whether the subject of a "team" finding is a team. Otherwise it is a person.
        effects: every effect that was estimated, significant or not. None in format versions 1 and 2.
        attributes: the columns known on arrival.
        business_hours: the weekly schedule that the hours count, or None for calendar hours.
    """

    key: ClassVar[str] = "process"

    cases: int
    open_cases: int
    has_work_times: bool
    outcome: str
    measure: str
    level: str | None
    times: list[StepTime]
    links: list[ProcessEdge]
    findings: list[Finding]
    given: list[AttributeEffect]
    command: str
    names_teams: bool = False
    effects: list[ColumnEffect] | None = None
    attributes: list[str] = field(default_factory=list)
    business_hours: str | None = None

    @property
    def duration(self) -> float:
        return sum(step.hours for step in self.times)

    @cached_property
    def queries(self) -> LogQueries | None:
        """None for a result that was stored without its effects."""
        levels, steps = {DURATION: None, self.measure: self.level}, [step.step for step in self.times]
        return None if self.effects is None else LogQueries(self.effects, levels, steps, self.attributes)

    def attach_names(self, names: list[str], order: list[str]) -> Self:
        return self

    def to_document(self) -> dict[str, Any]:
        parts = [part for part in ("times", "links", "given", "effects") if getattr(self, part) is not None]
        return asdict(self) | {part: [row._asdict() for row in getattr(self, part)] for part in parts}

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        kinds = {"times": StepTime, "links": ProcessEdge, "given": AttributeEffect, "findings": Finding}
        kinds |= {} if document.get("effects") is None else {"effects": ColumnEffect}
        records: dict[str, Any] = {part: [kind(**row) for row in document[part]] for part, kind in kinds.items()}
        return cls(**document | records)


def select_given_attributes(effects: list[ColumnEffect]) -> list[AttributeEffect]:
    return [
        AttributeEffect(
            effect.cause,
            UNIT_CHANGE if effect.level is None else repr(effect.level),
            effect.fraction,
            effect.estimate,
            effect.margin,
        )
        for effect in effects
        if effect.is_significant
    ]


def decompose_duration(flow: EventFlow, weights: Floats) -> list[StepTime]:
    weights_by_event, count = (weights / weights.sum())[flow.case], len(flow.steps)
    is_away = flow.returns[flow.step]
    parts = (
        flow.wait * ~(flow.is_rework | is_away),
        flow.work * ~flow.is_rework,
        (flow.wait * ~is_away + flow.work) * flow.is_rework,
        flow.wait * is_away,
    )
    hours = [np.bincount(flow.step, part * flow.critical * weights_by_event, count) for part in parts]
    cases = [
        _compute_case_frequencies(flow, np.flatnonzero(rows), weights_by_event)
        for rows in (flow.is_first, flow.is_rework)
    ]
    rows = zip(flow.steps.names, *(column.tolist() for column in (*cases, *hours)), strict=True)
    return [step for step in map(StepTime._make, rows) if step.cases > 0]


def build_process_edges(flow: EventFlow, weights: Floats) -> list[ProcessEdge]:
    """Link from each event's enablers to it, so that parallel branches split and join."""
    weights_by_event, names = (weights / weights.sum())[flow.case], [*flow.steps.names, None]
    outside, count = len(flow.steps), len(names)
    is_shown = ~flow.incidental | flow.is_first
    event, branch = np.nonzero(((flow.enablers >= 0) | (np.arange(flow.enablers.shape[1]) == 0)) & is_shown[:, None])
    enabler = flow.enablers[event, branch]
    is_last = ~flow.incidental
    is_last[enabler[(enabler >= 0) & ~flow.returns[flow.step[event]]]] = False
    lasts = np.flatnonzero(is_last)
    link = np.append(
        np.where(enabler < 0, outside, flow.step[enabler]) * count + flow.step[event],
        flow.step[lasts] * count + outside,
    )
    waits = np.append(
        flow.start[event] - np.where(enabler < 0, flow.arrival[flow.case[event]], flow.end[enabler]), 0 * lasts
    )
    event = np.append(event, lasts)
    first_occurrences = np.unique(flow.case[event] * count**2 + link, return_index=True)[1]
    cases = np.bincount(link[first_occurrences], weights_by_event[event[first_occurrences]], count**2)
    mean_wait = np.bincount(link, waits * weights_by_event[event], count**2) / (
        np.bincount(link, weights_by_event[event], count**2) + 1e-300
    )
    return [
        ProcessEdge(names[k // count], names[k % count], float(cases[k]), float(mean_wait[k]))
        for k in np.flatnonzero(cases)
    ]


def _compute_case_frequencies(flow: EventFlow, rows: Ints, weights_by_event: Floats) -> Floats:
    """Return, for each step, the fraction of cases that have it among the events `rows`."""
    rows = rows[np.unique(flow.case[rows] * len(flow.steps) + flow.step[rows], return_index=True)[1]]
    return np.bincount(flow.step[rows], weights_by_event[rows], len(flow.steps))
