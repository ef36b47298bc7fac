"""Right-censored times: finding each duration and its event indicator, and merging them into one variable."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.data.options import DataOptions
from propter.data.schema import MIN_ROWS, Kind
from propter.data.table import CensoredTime, Table
from propter.names.model import NameKind, predict_kinds, split_words
from propter.preprocessing.columns import Column, infer_numeric_kind
from propter.preprocessing.view import SearchView
from propter.stats.log_rank import compute_log_rank_scores
from propter.stats.profile import standardise_columns

_NEUTRAL_WORDS = {"to", "of", "is", "in", "follow", "up", "vital", "observed"}
_WORD_KINDS = NameKind.DURATION, NameKind.UNIT, NameKind.EVENT, NameKind.CENSORING
_EVENT_LABELS = {"yes", "y", "true", "event", "dead", "died", "death", "deceased", "failed", "failure", "relapse"}
_CENSORED_LABELS = {"no", "n", "false", "censored", "alive", "living"}
_MIN_DISTINCT_DURATIONS = 10


def find_censored_times(
    table: Table, options: DataOptions, separate_names: Collection[str], diagnostics: list[Diagnostic]
) -> tuple[CensoredTime, ...]:
    """Return the pair that `options` declares, and those that the names and values show.

    No pair is inferred whose event is in `types=`, or whose two columns are both in `separate_names`.
    """
    pairs = [] if options.duration is None else [_read_declared_pair(table, options)]
    can_infer = options.prepare and options.use_names and not options.is_time_ordered
    for duration, event in _find_candidate_pairs(table) if can_infer else ():
        is_taken = any({duration, event} & {pair.duration, pair.event} for pair in pairs)
        if is_taken or event in options.types or (duration in separate_names and event in separate_names):
            continue
        # Both codings of a column such as "censored" are in common use.
        event_value = None if _Words.from_name(event).censoring else _infer_event_value(table, event)
        if event_value is not None:
            pairs.append(CensoredTime(duration, event, event_value))
        else:
            diagnostics.append(Diagnostic.create("event_coding_ambiguous", duration=duration, event=event))
    for pair in pairs:
        events = table.get_events(pair)
        diagnostics.append(
            Diagnostic.create(
                "censored_time_declared" if pair.duration == options.duration else "censored_time_inferred",
                [pair.duration, pair.event],
                level=_get_levels(table, pair.event)[pair.event_value],
                event_count=np.count_nonzero(events == 1),
                censored_count=np.count_nonzero(events == 0),
            )
        )
    return tuple(pairs)


def merge_censored_times(view: SearchView, table: Table) -> SearchView:
    """Return `view` with log-rank scores in place of each censored duration, and without its event column."""
    pairs = [pair for pair in table.roles.censored_times if pair.duration in view.names]
    if not pairs:
        return view
    scores = np.array([compute_log_rank_scores(table.get_values(p.duration), table.get_events(p)) for p in pairs])
    values, columns = view.values.copy(), list(view.columns)
    for pair, row, profile, levels in zip(pairs, scores, *standardise_columns(scores), strict=True):
        index, kind = view.names.index(pair.duration), infer_numeric_kind(profile, levels)
        kind = kind if kind == Kind.BINARY else Kind.CONTINUOUS
        values[index], columns[index] = row, Column(pair.duration, kind, profile, levels)
    event_indices = [view.names.index(pair.event) for pair in pairs if pair.event in view.names]
    return replace(view, columns=tuple(columns), values=values).drop_columns(event_indices)


def _read_declared_pair(table: Table, options: DataOptions) -> CensoredTime:
    assert options.duration is not None
    assert options.event is not None
    event, level = options.split_event(table.names)
    if not _is_duration(table, options.duration):
        raise InputError(f"duration= needs times of at least 0, which column {options.duration!r} does not hold.")
    levels = _get_levels(table, event)
    values_by_label = {label: value for value, label in levels.items()}
    event_value = _infer_event_value(table, event) if level is None else values_by_label.get(level)
    if event_value is None:
        raise InputError(
            f"Column {event!r} holds {format_names(values_by_label)}. "
            f"Name the one that marks an event, as in event='{event}={levels[max(levels)]}'."
        )
    pair = CensoredTime(options.duration, event, event_value)
    if np.count_nonzero(table.get_values(pair.duration)[table.get_events(pair) == 1] >= 0) < MIN_ROWS:
        raise InputError(f"Column {event!r} must mark an event in at least {MIN_ROWS} rows that have a duration.")
    return pair


def _get_levels(table: Table, name: str) -> dict[float, str]:
    """Return the label of each distinct value of a column."""
    values, labels = table.get_values(name), table.variables[table.get_column_index(name)].labels
    return {x: labels[int(x)] if labels else f"{x:.12g}" for x in np.unique(values[values == values]).tolist()}


def _infer_event_value(table: Table, name: str) -> float | None:
    """Return the value that marks an event in a conventional coding: 0/1, 1/2, no/yes or alive/dead."""
    levels = {value: label.casefold() for value, label in _get_levels(table, name).items()}
    if [*levels.values()] in (["0", "1"], ["1", "2"], ["1"]):
        return max(levels)
    uncensored = [value for value, label in levels.items() if label not in _CENSORED_LABELS]
    return (
        uncensored[0] if len(uncensored) == 1 and (len(levels) > 1 or levels[uncensored[0]] in _EVENT_LABELS) else None
    )


def _is_duration(table: Table, name: str) -> bool:
    variable = table.variables[table.get_column_index(name)]
    return not variable.labels and variable.kind != Kind.DATE and bool(np.nanmin(table.get_values(name)) >= 0)


class _Words(NamedTuple):
    """The words of a column name, and those of them that are of each kind."""

    all: set[str]
    durations: set[str]
    units: set[str]
    events: set[str]
    censoring: set[str]

    @classmethod
    def from_name(cls, name: str) -> _Words:
        words = {"time"} if (parts := split_words(name)) == ["follow", "up"] else {*parts} - _NEUTRAL_WORDS
        kinds = {word: predict_kinds(word) for word in words if not word.isdigit()}
        return cls(words, *({word for word in kinds if kind in kinds[word]} for kind in _WORD_KINDS))


def _find_candidate_pairs(table: Table) -> Iterator[tuple[str, str]]:
    """Yield the names of each likely duration and its event, where neither has a second equally likely partner."""
    words = {name: _Words.from_name(name) for name in table.names}
    durations = [name for name, each in words.items() if each.durations or each.units or "outcome" in each.all]
    events = [v.name for v in table.variables if v.kind == Kind.BINARY or words[v.name].events]
    ranks = {
        (duration, event): rank
        for duration in durations
        if _is_duration(table, duration) and _is_follow_up(table.get_values(duration))
        for event in events
        if (rank := _rank_pair(table, duration, event, words[duration], words[event]))
    }
    for pair, rank in sorted(ranks.items()):
        if all(ranks[other] < rank for other in ranks if other != pair and set(other) & set(pair)):
            yield pair


def _rank_pair(table: Table, duration: str, event: str, duration_words: _Words, event_words: _Words) -> int:
    """Return the strength of the evidence that two columns are a duration and its event, or 0 if there is none."""
    durations, events = table.get_values(duration), table.get_values(event)
    if duration == event or len(np.unique(events[events == events])) not in (2, 3, 4):
        return 0
    qualifiers = duration_words.all - duration_words.durations - duration_words.units
    if (not qualifiers or event_words.events) and _has_fixed_end(durations, events):
        return 4
    if duration_words.all == {"outcome"}:  # A generic name, so the values must start just above 0, as event times do.
        return int(event_words.all == {"event"} and 0 < 20 * np.nanmin(durations) < np.nanmedian(durations))
    if not (duration_words.durations and (event_words.events or event_words.censoring)):
        return 0
    # Any further word must be in both names, as in "os_time" and "os_status", or be an initial, as in "dtime".
    if not qualifiers <= {"event", *event_words.all, *(word[0] for word in event_words.all)}:
        return 0
    if not event_words.all <= {"survival", *duration_words.all, *event_words.events, *event_words.censoring}:
        return 0
    return 3 if qualifiers else 1 if event_words.censoring else 2


def _is_follow_up(durations: Floats) -> bool:
    """Return whether `durations` can be times since entry. A clock is evenly spaced, or starts far from 0."""
    values, counts = np.unique(durations[durations == durations], return_counts=True)
    if len(values) < _MIN_DISTINCT_DURATIONS or values[0] > values[-1] / 2:
        return False
    steps = np.diff(values)
    is_uniform = np.allclose(steps, steps[0]) and counts.var() <= 2 * counts.mean()  # No more than Poisson noise.
    return not is_uniform


def _has_fixed_end(durations: Floats, events: Floats) -> bool:
    """Return whether follow-up ends at one time: in most rows with event 0, and in few rows with event 1."""
    is_at_end = durations == np.nanmax(durations)
    censored, observed = is_at_end[events == 0], is_at_end[events == 1]
    return min(len(censored), len(observed)) >= MIN_ROWS and censored.mean() >= 0.8 and observed.mean() <= 0.1
