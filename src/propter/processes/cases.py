"""One row for each case, with the knowledge that time and the definitions give."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError, create_unknown_name_error
from propter.graph.knowledge import Knowledge
from propter.processes.attributes import AT_END, AT_START, Feature
from propter.processes.columns import (
    ARRIVAL,
    DURATION,
    HAND_OVERS,
    LOAD,
    OTHER_TIME,
    format_occurrence_column,
    format_repeat_column,
    format_rework_column,
    format_wait_column,
    format_work_column,
    list_time_columns,
)
from propter.processes.flow import EventFlow
from propter.processes.steps import MIN_GROUP_SIZE, RARE

_MAX_ACTIVITY_COUNT, _MIN_ACTIVITY_FREQUENCY = 16, 0.02
_MAX_SEARCH_ROW_COUNT = 5000


@dataclass(frozen=True)
class CaseTable:
    """The table of cases.

    Attributes:
        searched: some of its rows. The causes of a step's time show only among the cases that have the step. So the
            others get a resampled time, since a zero would duplicate the step's indicator.
        parts: the columns whose sum is the duration.
        definitions: the edges that hold by construction.
        order: what the order of events rules out.
    """

    table: pd.DataFrame
    search_rows: pd.DataFrame
    duration_components: list[str]
    count_columns: list[str]
    definitions: list[tuple[str, str]]
    order: Knowledge
    outcome: str


def tabulate_cases(
    flow: EventFlow, attributes: list[Feature], is_kept: Bools, outcome: str, diagnostics: list[Diagnostic]
) -> CaseTable:
    groups = _group_steps(flow, is_kept, outcome, diagnostics)
    # Activities come first, so that among copies it is an activity's indicator that is kept.
    by_step = [[*_build_step_features(flow, name, members)] for name, members in groups.items()]
    features = {
        feature.name: feature
        for feature in (
            *(step_features[0] for step_features in by_step),
            *(other for step_features in by_step for other in step_features[1:]),
        )
    }
    parts = [name for step in groups for name in list_time_columns(step)]
    for feature in (*_build_case_features(flow), *attributes):
        features.setdefault(feature.name, feature)
    aliases = {"duration": DURATION} | {activity: format_occurrence_column(activity) for activity in flow.steps.names}
    outcome = outcome if outcome in features else aliases.get(outcome, outcome)
    table = pd.DataFrame({name: feature.values for name, feature in features.items()})[is_kept].reset_index(drop=True)
    table = table[[name for name in table if _has_variation(table[name], 1 if name == outcome else MIN_GROUP_SIZE)]]
    if outcome not in table:
        if outcome in features or outcome in aliases.values():
            raise InputError(
                f"The outcome {outcome!r} hardly varies between cases, so nothing can be said to drive it."
            )
        raise create_unknown_name_error("outcome", outcome, [*table.columns, *aliases])
    parts = [name for name in parts if name in table]
    if DURATION in table and (remainder := (table[DURATION] - table[parts].sum(axis=1)).round(4) + 0.0).nunique() > 1:
        table.insert(table.columns.tolist().index(DURATION), OTHER_TIME, remainder)
        features[OTHER_TIME], parts = Feature(OTHER_TIME, remainder, AT_END / 8), [*parts, OTHER_TIME]
    rows = np.flatnonzero(is_kept)
    if (stride := -(-len(table) // _MAX_SEARCH_ROW_COUNT)) > 1:
        diagnostics.append(Diagnostic.create("cases_subsampled_for_search", case_count=len(table[::stride])))
    searched = table[::stride].reset_index(drop=True)
    known_at = {name: np.broadcast_to(features[name].known_at, is_kept.shape)[rows[::stride]] for name in table}
    definitions = [pair for step in groups for pair in _list_definitional_edges(step) if set(pair) <= set(table)]
    definitions += [(part, DURATION) for part in parts if DURATION in table]
    order = _derive_temporal_knowledge(searched, known_at, flow.arrival[rows[::stride]], definitions)
    counts = [name for name in (*map(format_repeat_column, groups), HAND_OVERS, LOAD) if name in table]
    searched = searched.assign(**{name: _impute_by_resampling(searched[name], table[name]) for name in parts})
    return CaseTable(table.fillna(dict.fromkeys(parts, 0.0)), searched, parts, counts, definitions, order, outcome)


def _list_definitional_edges(step: str) -> list[tuple[str, str]]:
    return [
        *(
            (format_occurrence_column(step), name(step))
            for name in (format_wait_column, format_work_column, format_repeat_column)
        ),
        (format_repeat_column(step), format_rework_column(step)),
    ]


def _impute_by_resampling(values: pd.Series, population: pd.Series) -> pd.Series:
    draws = np.random.default_rng(list(str(values.name).encode())).choice(population.dropna().to_numpy(), len(values))
    return values.where(values.notna(), draws)


def _has_variation(values: pd.Series, min_count: int) -> bool:
    most_frequent = np.bincount(pd.factorize(values)[0] + 1)[1:].max(initial=0)
    return bool(values.count() >= 2 * MIN_GROUP_SIZE and values.count() - most_frequent >= min_count)


def _group_steps(flow: EventFlow, is_kept: Bools, outcome: str, diagnostics: list[Diagnostic]) -> dict[str, list[int]]:
    """Return a group for each common step, and one for all the rare steps."""
    names = flow.steps.names
    cases = np.bincount(flow.step, flow.is_first & is_kept[flow.case], len(names))[:-1]
    most_frequent = np.argsort(-cases, kind="stable")[:_MAX_ACTIVITY_COUNT]
    common = set(
        most_frequent[cases[most_frequent] >= max(_MIN_ACTIVITY_FREQUENCY * is_kept.sum(), MIN_GROUP_SIZE)].tolist()
    )
    common |= {k for k in flow.steps.named if outcome in (names[k], format_occurrence_column(names[k]))}
    rare = [k for k in np.unique(flow.step).tolist() if k not in common]
    if rare:
        case_count = flow.flag_cases(np.isin(flow.step, rare)).sum()
        diagnostics.append(Diagnostic.create("rare_activities_merged", label=RARE, case_count=int(case_count)))
    return {names[k]: [k] for k in sorted(common)} | ({RARE: rare} if rare else {})


def _build_step_features(flow: EventFlow, name: str, members: list[int]) -> Iterator[Feature]:
    """A time counts only while it is on the critical path."""
    rows = np.flatnonzero(np.isin(flow.step, members))
    case, is_rework = flow.case[rows], flow.is_rework[rows]

    def get_case_times(hours: Floats, events: Ints) -> Floats:
        times = np.full(flow.case_count, np.nan)
        times[flow.case[events]] = hours[events]  # Where a case has several, the last one stays.
        return times

    def sum_critical_hours(hours: Floats, is_counted: Bools) -> Floats:
        sums = np.bincount(case, hours * flow.critical[rows] * is_counted, flow.case_count).round(6)
        return np.where(np.bincount(case, is_counted, flow.case_count) > 0, sums, np.nan)

    first_start, first_end, last_rework_end = (
        get_case_times(flow.start, rows[::-1]),
        get_case_times(flow.end, rows[::-1]),
        get_case_times(flow.end, rows[is_rework]),
    )
    count = np.bincount(case, is_rework, flow.case_count).astype(int)
    yield Feature(
        format_occurrence_column(name),
        pd.Categorical.from_codes(1 - np.isnan(first_start), ["no", "yes"]),
        first_start - 2e-6,
    )
    yield Feature(format_wait_column(name), sum_critical_hours(flow.wait[rows], ~is_rework), first_start)
    yield Feature(format_work_column(name), sum_critical_hours(flow.work[rows], ~is_rework), first_end + 2e-6)
    yield Feature(format_repeat_column(name), count, last_rework_end - 2e-6)
    yield Feature(
        format_rework_column(name), sum_critical_hours(flow.wait[rows] + flow.work[rows], is_rework), last_rework_end
    )


def _build_case_features(flow: EventFlow) -> Iterator[Feature]:
    if flow.resource is not None:
        assigned_events = np.flatnonzero(flow.resource.codes >= 0)
        is_hand_over = (np.diff(flow.resource.codes[assigned_events]) != 0) & (np.diff(flow.case[assigned_events]) == 0)
        yield Feature(
            HAND_OVERS, np.bincount(flow.case[assigned_events[1:]], is_hand_over, flow.case_count), AT_END / 4
        )
    yield Feature(DURATION, flow.duration.round(6), AT_END / 2)


def _derive_temporal_knowledge(
    table: pd.DataFrame, known_at: dict[str, Floats], arrival: Floats, definitions: list[tuple[str, str]]
) -> Knowledge:
    def is_later(a: str, b: str) -> bool:
        differences = (known_at[a] - known_at[b])[~np.isnan(known_at[a] + known_at[b])]
        if (
            len(differences) < MIN_GROUP_SIZE
        ):  # They seldom occur in one case, so compare their median times from arrival.
            return bool(np.nanmedian(known_at[a] - arrival) > np.nanmedian(known_at[b] - arrival))
        return bool(np.mean(differences > 5e-6) > min(0.5, 4 * np.mean(differences < -5e-6)) or np.all(differences > 0))

    codes = {name: pd.factorize(table[name])[0] for name in table}

    def is_never_jointly_informative(a: str, b: str) -> bool:
        """A wait exists only where its activity happened, so their dependence cannot be tested."""
        both = (codes[a] >= 0) & (codes[b] >= 0)
        return bool(both.sum() < 2 * MIN_GROUP_SIZE or not np.ptp(codes[a][both]) or not np.ptp(codes[b][both]))

    defined = {frozenset(pair) for pair in definitions}
    non_adjacent = [
        pair for pair in combinations(table, 2) if is_never_jointly_informative(*pair) or frozenset(pair) in defined
    ]
    non_adjacent += [(LOAD, name) for name in table if LOAD in table and known_at[name][0] == AT_START]
    non_adjacent += [(OTHER_TIME, name) for name in table if OTHER_TIME in table and name not in (OTHER_TIME, ARRIVAL)]
    return Knowledge(forbidden=[(a, b) for a, b in permutations(table, 2) if is_later(a, b)], non_adjacent=non_adjacent)
