"""From a log to its table of cases and its findings."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from propter.core.arrays import Floats
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.io.logs.calendars import TimeZone
from propter.io.logs.events import read_event_log
from propter.io.logs.options import LogOptions
from propter.processes.attributes import AT_START, Feature, build_arrival_features, read_attributes
from propter.processes.cases import CaseTable, tabulate_cases
from propter.processes.censoring import FollowUp, compute_follow_up
from propter.processes.column_effects import estimate_attribute_effects
from propter.processes.columns import (
    DURATION,
    HAND_OVERS,
    format_occurrence_column,
    format_repeat_column,
    list_time_columns,
)
from propter.processes.comparison import CaseSample
from propter.processes.delays import find_delay_causes
from propter.processes.detours import find_detours
from propter.processes.flow import EventFlow, trace_flow
from propter.processes.outcomes import CaseOutcome, find_outcome_causes
from propter.processes.replay import QueueReplay, select_replay
from propter.processes.summary import ProcessSummary, build_process_edges, decompose_duration, select_given_attributes

MIN_CASES = 50


@dataclass(frozen=True)
class Process:
    """An analysed event log. `features` are the conditions on arrival and the attributes.

    The last four fields are those of `EventLog`.
    """

    flow: EventFlow
    follow_up: FollowUp
    features: list[Feature]
    team_column: str | None
    arrival_utc: Floats
    time_zone: TimeZone
    business_hours: str | None

    @classmethod
    def from_log(cls, log: Any, options: LogOptions, outcome: str, diagnostics: list[Diagnostic]) -> Self:
        events = read_event_log(log, options, diagnostics)
        _require_min_case_count(len(events.arrival))
        flow = trace_flow(events, diagnostics)
        censoring = compute_follow_up(events, flow)
        _require_min_case_count(int(np.count_nonzero(~censoring.is_open)))
        if count := int(censoring.is_open.sum()):
            diagnostics.append(Diagnostic.create("censored_cases", case_count=count))
        features = [
            *build_arrival_features(events, censoring.is_open),
            *read_attributes(events, options, outcome, diagnostics),
        ]
        return cls(
            flow, censoring, features, events.team_column, events.arrival_utc, events.time_zone, events.business_hours
        )

    def build_case_table(self, outcome: str, diagnostics: list[Diagnostic]) -> CaseTable:
        is_kept = self.follow_up.select_cohort(MIN_CASES)
        if late_count := int(np.count_nonzero(~is_kept & ~self.follow_up.is_open)):
            diagnostics.append(Diagnostic.create("late_cases_excluded", case_count=late_count))
        return tabulate_cases(self.flow, self.features, is_kept, outcome, diagnostics)

    def summarize(self, outcome: str, command: str, diagnostics: list[Diagnostic]) -> ProcessSummary:
        flow, weights = self.flow, self.follow_up.compute_weights()
        sample = CaseSample.from_flow(flow, weights, self.features)
        if sample.flow.case_count < flow.case_count:
            diagnostics.append(Diagnostic.create("cases_subsampled_for_findings", case_count=sample.flow.case_count))
        replay, detours = select_replay(sample.flow), list(find_detours(sample))
        if isinstance(replay, QueueReplay):
            diagnostics.append(Diagnostic.create("queues_replayed"))
        attributes = [name for name, _, known_at in self.features if known_at is AT_START and name != self.team_column]
        findings, effects = find_delay_causes(sample, replay, detours, self.team_column)
        effects += (attribute_effects := estimate_attribute_effects(sample, attributes, DURATION, sample.hours))
        if (outcome_values := _encode_outcome(sample, outcome)) is not None:
            outcome_findings, outcome_effects = find_outcome_causes(sample, outcome_values, detours, self.team_column)
            attribute_effects = estimate_attribute_effects(sample, attributes, outcome, outcome_values.values)
            findings, effects = outcome_findings + findings, effects + outcome_effects + attribute_effects
        return ProcessSummary(
            cases=flow.case_count,
            open_cases=int(self.follow_up.is_open.sum()),
            has_work_times=flow.has_work_times,
            outcome=outcome,
            measure=DURATION if outcome_values is None else outcome,
            level=None if outcome_values is None else outcome_values.level,
            times=decompose_duration(flow, weights),
            links=build_process_edges(flow, weights),
            findings=findings,
            given=select_given_attributes(attribute_effects),
            effects=effects,
            attributes=attributes,
            business_hours=self.business_hours,
            command=command,
        )


def _require_min_case_count(count: int) -> None:
    if count < MIN_CASES:
        raise InputError(f"The log has too few cases: {count} finished, where at least {MIN_CASES} are needed.")


def _encode_outcome(sample: CaseSample, outcome: str) -> CaseOutcome | None:
    """Return None for a duration or the hand-over count, which the delay findings and the graph cover."""
    flow = sample.flow
    for step in flow.steps.named:
        name, earlier = flow.steps.names[step], flow.steps.precedes[:, step]
        if outcome == format_occurrence_column(name):
            return CaseOutcome(outcome, 1.0 * flow.flag_cases(flow.step == step), "yes", earlier, step)
        if outcome == format_repeat_column(name):
            return CaseOutcome(outcome, flow.sum_by_case(flow.is_rework & (flow.step == step)), None, earlier, step)
        if outcome in list_time_columns(name):
            return None
    values = next((feature.values for feature in sample.features if feature.name == outcome), None)
    if values is None or outcome in (DURATION, HAND_OVERS):
        return None
    every_step = np.ones(len(flow.steps), np.bool_)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return CaseOutcome(
            outcome, values.to_numpy(), "1" if set(values.dropna()) == {0, 1} else None, every_step, None
        )
    levels = values.value_counts().index.tolist()
    level = "yes" if "yes" in levels else levels[len(levels) == 2]
    return CaseOutcome(outcome, np.where(values.isna(), np.nan, values == level), level, every_step, None)
