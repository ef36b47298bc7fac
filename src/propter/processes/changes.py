"""What changed between two periods: the mix of cases, or how the process treats similar cases.

It is the decomposition of Oaxaca and Blinder. Cases of one period show how each step's hours depend on their
attributes. The difference that this predicts is due to the mix, and the rest to the step.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.effects.estimators.features import build_linear_features
from propter.io.logs.calendars import TimeZone
from propter.io.times import parse_timestamps, parse_utc_offsets
from propter.processes.analysis import MIN_CASES, Process
from propter.processes.attributes import AT_START
from propter.processes.columns import ARRIVAL
from propter.processes.flow import EventFlow
from propter.stats.least_squares import solve_ridge

_BLOCK_COUNT, _T_QUANTILE = 20, 2.024  # Student's t for 95%, from the blocks of both periods.
_MAX_DATE_CORRELATION = 0.8


class Period(NamedTuple):
    cases: int
    hours: float


class ChangeComponent(NamedTuple):
    """`kind` is "mix", with an attribute as its subject; or "how often", "waiting" or "work", with a step."""

    kind: str
    subject: str
    hours: float
    margin: float


class PeriodComparison(NamedTuple):
    split: str
    before: Period
    after: Period
    margin: float
    mix_margin: float
    parts: list[ChangeComponent]


class _BlockMoments(NamedTuple):
    """For each block of a period's cases, the weighted products of the attributes with themselves and the measures."""

    xx: Floats
    xy: Floats

    def sum_without_block(self, block: int | None) -> tuple[Floats, Floats]:
        is_kept = np.arange(len(self.xx)) != block
        return self.xx[is_kept].sum(axis=0), self.xy[is_kept].sum(axis=0)


def compare_periods(
    process: Process, split: Any, day_first: bool | None, diagnostics: list[Diagnostic]
) -> PeriodComparison:
    flow, arrival, time_zone = process.flow, process.arrival_utc, process.time_zone
    split_hours = arrival[flow.case_count // 2] if split is None else _parse_split(split, time_zone, day_first)
    local_minutes = round((split_hours + float(time_zone.get_offsets(split_hours))) * 60)
    label = str(pd.Timestamp(local_minutes * 60, unit="s"))[:16].removesuffix(" 00:00")
    periods = arrival < split_hours, arrival >= split_hours
    for cases, side in zip(periods, ("before", "from"), strict=True):
        if (count := np.count_nonzero(cases & ~process.follow_up.is_open)) < MIN_CASES:
            raise InputError(
                f"Too few finished cases arrived {side} {label}: {count}, where {MIN_CASES} are needed. "
                "Choose another split=."
            )
    if flow.returns.any():
        diagnostics.append(Diagnostic.create("returns_excluded_from_comparison"))
    blocks = _encode_attributes(process)
    x, y = np.column_stack([np.ones(flow.case_count), *blocks.values()]), _compute_step_measures(flow)
    attribute_indices = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks.values()])
    before, after = (_compute_block_moments(x, y, process.follow_up.compute_weights(cases), cases) for cases in periods)

    def decompose_without(before_block: int | None, after_block: int | None) -> Floats:
        return _decompose_change(
            before.sum_without_block(before_block), after.sum_without_block(after_block), attribute_indices, len(blocks)
        )

    # A block jackknife, since cases that arrive together are dependent.
    replicates = [
        np.array([decompose_without(*((k, None) if first else (None, k))) for k in range(_BLOCK_COUNT)])
        for first in (True, False)
    ]
    margins = _T_QUANTILE * np.sqrt((_BLOCK_COUNT - 1) * sum(replicate.var(axis=0) for replicate in replicates))
    names = [
        *(("mix", name) for name in blocks),
        *((kind, step) for kind in ("how often", "waiting", "work") for step in flow.steps.names),
    ]
    components = [
        ChangeComponent(*name, float(hours), float(margin))
        for name, hours, margin in zip(names, decompose_without(None, None), margins, strict=False)
    ]
    summaries = [
        Period(int(cases.sum()), _compute_mean_hours(*sums.sum_without_block(None)))
        for cases, sums in zip(periods, (before, after), strict=True)
    ]
    ranked = sorted((part for part in components if abs(part.hours) > 1e-9), key=lambda part: -abs(part.hours))
    return PeriodComparison(label, summaries[0], summaries[1], float(margins[-1]), float(margins[-2]), ranked)


def _parse_split(split: Any, time_zone: TimeZone, day_first: bool | None) -> float:
    """Return `split` in UTC hours. Unless it states its own offset, it is in `time_zone`."""
    column = pd.Series([str(split)], name="split")
    try:
        hours = float(parse_timestamps(column, day_first)[0]) / 3600
    except InputError:
        hours = np.nan
    if np.isnan(hours):
        raise InputError(f"split= must be a date or a time, such as 2024-03-31, not {split!r}.")
    return float(time_zone.convert_to_utc(hours)) if np.isnan(parse_utc_offsets(column)[0]) else hours


def _encode_attributes(process: Process) -> dict[str, Floats]:
    """Encode the attributes known on arrival, except proxies of the date, which would absorb the whole change."""
    day = next(feature.values for feature in process.features if feature.name == ARRIVAL)
    return {
        feature.name: build_linear_features([feature.to_covariate()], len(day))[1:].T
        for feature in process.features
        if feature.known_at is AT_START
        and (feature.values.dtype == "category" or not abs(feature.values.corr(day)) > _MAX_DATE_CORRELATION)
    }


def _compute_step_measures(flow: EventFlow) -> Floats:
    """Return three blocks of columns for each case: each step's visit count, waiting hours and work hours."""
    cell, count = flow.case * len(flow.steps) + flow.step, flow.case_count * len(flow.steps)
    counts = ~flow.after_return
    event_measures = (
        counts & ~flow.incidental,
        flow.wait * (flow.critical & counts),
        flow.work * (flow.critical & counts),
    )
    return np.hstack([np.bincount(cell, values, count).reshape(flow.case_count, -1) for values in event_measures])


def _compute_block_moments(x: Floats, y: Floats, weights: Floats, cases: Bools) -> _BlockMoments:
    blocks = np.array_split(np.flatnonzero(cases), _BLOCK_COUNT)
    return _BlockMoments(
        *(np.array([(x[rows].T * weights[rows]) @ other[rows] for rows in blocks]) for other in (x, y))
    )


def _compute_mean_hours(xx: Floats, xy: Floats) -> float:
    return float(xy[0].reshape(3, -1)[1:].sum() / xx[0, 0])


def _decompose_change(
    before: tuple[Floats, Floats], after: tuple[Floats, Floats], attribute_indices: Floats, attribute_count: int
) -> Floats:
    """Return the hours due to each attribute, to each step in three ways, to the mix, and in total."""
    (xx, xy), (later_xx, later_xy) = before, after
    within_xx, within_xy = (
        sum(
            moments[k][1:] - np.outer(moments[0][1:, 0], moments[k][0]) / moments[0][0, 0]
            for moments in (before, after)
        )
        for k in (0, 1)
    )
    slopes = solve_ridge(np.asarray(within_xx)[:, 1:], np.asarray(within_xy), 1)
    shift = (later_xx[0] / later_xx[0, 0] - xx[0] / xx[0, 0])[1:]
    mix = np.bincount(
        attribute_indices,
        shift * slopes.reshape(len(attribute_indices), 3, xy.shape[1] // 3)[:, 1:].sum(axis=(1, 2)),
        attribute_count,
    )
    expected, observed = (
        (xy[0] / xx[0, 0] + shift @ slopes).reshape(3, -1),
        (later_xy[0] / later_xx[0, 0]).reshape(3, -1),
    )
    # Extra visits are valued at the first period's hours per visit, or for a new step at the second's.
    is_old = (xy[0].reshape(3, -1)[0] > 0) & (expected[0] > 0)
    hours_per_visit = np.where(
        is_old, expected[1:] / np.maximum(expected[0], 1e-12), observed[1:] / np.maximum(observed[0], 1e-12)
    )
    frequency_effect = hours_per_visit * (observed[0] - expected[0])
    parts = np.concatenate(
        [mix, frequency_effect.sum(axis=0), (observed[1:] - expected[1:] - frequency_effect).ravel()]
    )
    return np.append(parts, [mix.sum(), parts.sum()])
