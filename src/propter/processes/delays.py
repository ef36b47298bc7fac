"""What causes the delay, and the hours that cutting each cause would save."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.features import build_linear_features
from propter.effects.estimators.partially_linear import estimate_slope
from propter.processes.column_effects import ColumnEffect
from propter.processes.columns import DURATION, format_occurrence_column, format_wait_column, format_work_column
from propter.processes.comparison import CaseSample, MeanEstimate, list_varying_names, take_covariates
from propter.processes.detours import Detour
from propter.processes.disparities import Disparity, find_disparities
from propter.processes.finding import DEFAULT_REDUCTION, REDUCTION_FRACTIONS, Finding
from propter.processes.flow import EventFlow
from propter.processes.replay import QueueReplay, Replay
from propter.stats.least_squares import compute_residuals

_MIN_GAIN_FRACTION = 0.005  # Of the duration.
_MARGIN_FACTOR = 1.5  # Times the width of a 95% interval, so about three standard errors.
_MAX_FIXED_WAIT_SPREAD, _MIN_PREDECESSOR_FRACTION = 0.05, 0.6
_CRITICAL_Z = 2.5  # Standard errors.


@dataclass(frozen=True)
class _Intervention:
    """A reducible source of delay.

    Attributes:
        compute_saving: maps a fractional reduction to each case's score for the hours saved.
        step: where a replay makes the cut, if it is the replay alone that says what later steps do.
        effects: those of the columns that mark it, on a case's own duration.
    """

    finding: Finding
    compute_saving: Callable[[float], Floats]
    step: int | None = None
    margin_factor: float = 1
    effects: Sequence[ColumnEffect] = ()


def find_delay_causes(
    sample: CaseSample, replay: Replay, detours: list[Detour], team_column: str | None
) -> tuple[list[Finding], list[ColumnEffect]]:
    """Return the findings whose gain is significant, in descending order of gain; and the effects behind them."""
    interventions = [
        *_list_wait_interventions(sample, replay),
        *_list_work_interventions(sample, replay),
        *_list_staff_interventions(sample, replay),
        *_list_return_interventions(sample),
        *(intervention for detour in detours for intervention in _list_detour_interventions(sample, replay, detour)),
        *_list_resource_interventions(sample, replay, team_column),
    ]
    min_gain, findings = _MIN_GAIN_FRACTION * sample.estimate_mean(sample.hours).value, []
    effects = [effect for intervention in interventions for effect in intervention.effects]
    estimate_retained_fraction = cache(partial(_estimate_retained_fraction, sample))
    for intervention in interventions:
        half_gain = sample.estimate_mean(intervention.compute_saving(DEFAULT_REDUCTION))
        if half_gain.value <= min_gain or not half_gain.differs_from_zero(intervention.margin_factor):
            continue
        retained, adjustment = MeanEstimate(1, 0), list[str]()
        if intervention.step is not None and not isinstance(replay, QueueReplay):
            retained, adjustment = estimate_retained_fraction(intervention.step) or (retained, adjustment)
        if adjustment and (kind := intervention.finding.kind) in ("wait", "work"):
            column = (format_wait_column if kind == "wait" else format_work_column)(intervention.finding.subject)
            effects.append(ColumnEffect(column, DURATION, kind, *retained, adjustment))
        gain = half_gain.value * retained.value
        if gain > max(
            min_gain, margin := float(np.hypot(half_gain.margin * retained.value, half_gain.value * retained.margin))
        ):
            gains = [
                retained.value
                * (
                    half_gain
                    if fraction == DEFAULT_REDUCTION
                    else sample.estimate_mean(intervention.compute_saving(fraction))
                ).value
                for fraction in REDUCTION_FRACTIONS
            ]
            findings.append(
                replace(intervention.finding, gains=gains, margin=margin / gain, taken_back=1 - retained.value)
            )
    return sorted(findings, key=lambda finding: -finding.estimate_gain().value), effects


def _estimate_retained_fraction(sample: CaseSample, step: int) -> tuple[MeanEstimate, list[str]] | None:
    """Return the fraction of a cut at `step` that remains, with its covariates; or None if later steps take none back.

    A later step that keeps to a date, such as closing a month after opening, just waits longer for a quick case.
    That shows as a negative slope. A positive one more likely shows cases that are slow at everything.
    """
    flow = sample.flow
    hours = (flow.wait + flow.work) * ~(flow.incidental | flow.after_return)
    points = np.flatnonzero(sample.pass_indices == 2 * step)
    if not (later := flow.sum_by_case(hours * flow.steps.precedes[step][flow.step])).any():
        return None
    with suppress(NotEstimableError):
        covariates = sample.build_history(step, points).covariates
        slope = estimate_slope(sample.build_sample(sample.scatter_to_cases(hours, points), later, covariates))
        compensation = MeanEstimate.from_estimate(slope)
        if compensation.value < 0 and compensation.differs_from_zero(_MARGIN_FACTOR):
            return MeanEstimate(1 + compensation.value, compensation.margin), list_varying_names(covariates)
    return None


def _build_finding(
    sample: CaseSample, kind: str, subject: str, steps: list[int], events: Bools, hours: Floats
) -> Finding:
    """`hours` are each case's, and `events` those concerned."""
    flow = sample.flow
    affected = sample.estimate_mean(flow.flag_cases(events)).value
    previous = flow.previous_step[events] + 1
    counts, waits = np.bincount(previous, minlength=1), np.bincount(previous, flow.wait[events], 1)
    source = int(counts.argmax()) - 1
    is_dominant = source in flow.steps.named and source not in steps
    is_dominant &= all(values[source + 1] >= _MIN_PREDECESSOR_FRACTION * values.sum() for values in (counts, waits))
    hours_per_case, names = sample.estimate_mean(hours).value / (affected or 1), flow.steps.names
    return Finding(
        kind, subject, [names[k] for k in steps], affected, hours_per_case, after=names[source] if is_dominant else None
    )


def _list_wait_interventions(sample: CaseSample, replay: Replay) -> Iterator[_Intervention]:
    flow = sample.flow
    # With one time for each step, the time before a repeat is the rework itself.
    waits = ~flow.incidental & (flow.has_work_times | flow.is_first)

    def build_intervention(steps: list[int]) -> _Intervention:
        events = waits & np.isin(flow.step, steps)
        low, median, high = np.quantile(replay.delay[events], [0.1, 0.5, 0.9])
        finding = _build_finding(
            sample, "wait", flow.steps.names[steps[0]], steps, events, flow.sum_by_case(replay.delay * events)
        )
        finding = replace(finding, is_fixed=bool(high - low < _MAX_FIXED_WAIT_SPREAD * median))
        return _Intervention(finding, lambda fraction: replay.compute_saving(fraction * events), steps[0])

    has_wait = np.bincount(flow.step, replay.delay * waits, len(flow.steps)) > 0
    steps = [k for k in flow.steps.named if has_wait[k] and not (flow.timed | flow.returns | flow.steps.routine)[k]]
    return map(build_intervention, _merge_rare_end_steps(flow, steps))


def _merge_rare_end_steps(flow: EventFlow, steps: list[int]) -> list[list[int]]:
    """Where a stage ends in one common way and some rare ones, such as kinds of discharge, its time is one finding."""
    count = len(flow.steps)
    cases, ended = np.bincount(flow.step, flow.is_first, count), np.bincount(flow.step[flow.endings], minlength=count)
    source = {k: np.bincount(flow.previous_step[flow.step == k] + 1).argmax() for k in steps}
    endings = sorted(
        (k for k in steps if ended[k] > 0.9 * cases[k] and not flow.has_work_times), key=lambda k: -cases[k]
    )
    groups = {k: [k] for k in steps}
    for ending in endings:
        main = next(k for k in endings if source[k] == source[ending])
        if cases[ending] < cases[main] / 5:
            groups[main] += groups.pop(ending)
    return list(groups.values())


def _list_work_interventions(sample: CaseSample, replay: Replay) -> Iterator[_Intervention]:
    flow = sample.flow

    def build_intervention(step: int) -> _Intervention:
        events = (flow.step == step) & ~flow.incidental
        finding = _build_finding(
            sample, "work", flow.steps.names[step], [step], events, flow.sum_by_case(flow.work * events)
        )
        return _Intervention(finding, lambda fraction: replay.compute_saving(work_reduction=fraction * events), step)

    has_work = np.bincount(flow.step, flow.work * ~flow.incidental, len(flow.steps)) > 0
    return (build_intervention(step) for step in flow.steps.named if has_work[step])


def _list_staff_interventions(sample: CaseSample, replay: Replay) -> Iterator[_Intervention]:
    flow = sample.flow

    def build_intervention(queues: QueueReplay, pool: Bools) -> _Intervention:
        events, saved_hours = pool[flow.step], queues.compute_extra_staff_saving(pool)
        steps = np.flatnonzero(pool).tolist()
        queuing = flow.sum_by_case((flow.wait - replay.delay) * events)
        return _Intervention(
            _build_finding(sample, "staff", flow.steps.names[steps[0]], steps, events, queuing), lambda _: saved_hours
        )

    if isinstance(replay, QueueReplay):
        yield from (build_intervention(replay, pool) for pool in replay.pools)


def _list_return_interventions(sample: CaseSample) -> Iterator[_Intervention]:
    """The time away is no part of the gain: only what is done for the case once it is back."""
    flow = sample.flow
    if steps := np.flatnonzero(flow.returns).tolist():
        hours = flow.sum_by_case(
            (flow.wait * ~flow.returns[flow.step] + flow.work) * (flow.after_return & flow.critical)
        )
        finding = _build_finding(sample, "return", flow.steps.names[steps[0]], steps, flow.after_return, hours)
        effects = []
        for step in steps:
            returned = sample.estimate_mean(has_returned := flow.flag_cases(flow.step == step)).value
            added = sample.estimate_mean((flow.duration - sample.hours) * has_returned).scale_by(1 / (returned or 1))
            column = format_occurrence_column(flow.steps.names[step])
            effects.append(ColumnEffect(column, DURATION, "return", *added, (), "yes", "no", returned))
        yield _Intervention(finding, lambda fraction: fraction * hours, effects=effects)


def _list_detour_interventions(sample: CaseSample, replay: Replay, detour: Detour) -> Iterator[_Intervention]:
    """Combine the detour's ATT on a case's own time with its effect on the queues, from a replay."""
    flow, remaining = sample.flow, np.maximum(sample.hours - detour.history.elapsed, 0)
    later = (
        flow.critical
        & ~flow.after_return
        & (flow.end - flow.arrival[flow.case] > detour.history.elapsed[flow.case] + 1e-6)
    )
    remaining = np.maximum(remaining - flow.sum_by_case((flow.wait - replay.delay) * later), 0)
    if (scores := detour.compute_att_scores(remaining)) is None:
        return
    # Unaffected steps add only noise. Removing them refines the estimate; the interval is kept as it was.
    noise = _sum_unaffected_hours(sample, detour, (replay.delay + flow.work) * (later & ~detour.events))
    if noise.any() and (precise_scores := detour.compute_att_scores(remaining - noise)) is not None:
        scores = scores + sample.estimate_mean(precise_scores - scores).value
    # No case can save more time than it had left.
    scores *= min(
        1, sample.estimate_mean(remaining * detour.taken).value / max(sample.estimate_mean(scores).value, 1e-9)
    )

    def compute_saving(fraction: float) -> Floats:
        if not isinstance(replay, QueueReplay):
            return fraction * scores
        # The exempt cases are random, so average two antithetic draws.
        uniforms, independent_replay = _draw_uniforms(flow.case_count)[flow.case], Replay(flow, replay.delay)
        exempt_events = [detour.events & (side < fraction) for side in (uniforms, 1 - uniforms)]
        return fraction * scores + np.mean(
            [
                replay.compute_saving(values, values) - independent_replay.compute_saving(values, values)
                for values in exempt_events
            ],
            axis=0,
        )

    finding = _build_finding(sample, detour.kind, flow.steps.names[detour.step], detour.steps, detour.events, scores)
    effects = list(detour.list_effects(sample, DURATION, sample.estimate_mean(scores)))
    yield _Intervention(finding, compute_saving, effects=effects)


def _sum_unaffected_hours(sample: CaseSample, detour: Detour, hours: Floats) -> Floats:
    """Return each case's hours in the passes on which the detour has no significant effect, singly or jointly."""
    flow, rows = sample.flow, np.flatnonzero(detour.eligible)
    by_pass = np.bincount(sample.pass_indices * flow.case_count + flow.case, hours, sample.pass_ends.size).reshape(
        -1, flow.case_count
    )
    by_pass = by_pass[by_pass.any(axis=1)]
    features = build_linear_features(take_covariates(detour.history.covariates, rows), len(rows))[1:]
    residuals = compute_residuals(np.vstack([detour.taken[rows], by_pass[:, rows]]), features)
    products = residuals[1:] * residuals[0] * sample.weights[rows]

    def is_insignificant(scores: Floats) -> Any:
        return np.abs(scores.sum(axis=-1)) < _CRITICAL_Z * np.linalg.norm(scores, axis=-1)

    is_unaffected = is_insignificant(products)
    return by_pass[is_unaffected].sum(axis=0) * is_insignificant(products[is_unaffected].sum(axis=0))


def _draw_uniforms(count: int) -> Floats:
    return np.random.default_rng(0).random(count)


def _list_resource_interventions(
    sample: CaseSample, replay: Replay, team_column: str | None
) -> Iterator[_Intervention]:
    """A team's steps are taken together."""
    flow, groups = sample.flow, defaultdict(list)
    hours = replay.delay + flow.work
    for disparity in find_disparities(
        sample, np.where((flow.returns | flow.steps.routine)[flow.step], np.nan, hours), team_column
    ):
        groups[disparity.kind, disparity.subject].append(disparity)

    def build_intervention(disparities: list[Disparity]) -> _Intervention:
        reduction = np.zeros(len(hours))
        for disparity in disparities:
            spent = sample.weights[flow.case[disparity.events]] @ hours[disparity.events]
            reduction[disparity.events] = min(sample.weights @ disparity.scores / (spent + 1e-9), 1)
        scores, planned = (
            sum((disparity.scores for disparity in disparities), np.zeros(flow.case_count)),
            flow.sum_by_case(reduction * hours),
        )

        def compute_saving(fraction: float) -> Floats:
            """Propagate the disparity's sampling error to the saving, in proportion."""
            # A team closes part of its disparity in every case. A hand-over either happens or does not.
            uniforms = _draw_uniforms(len(reduction))
            parts: list[Any] = (
                [uniforms < fraction, 1 - uniforms < fraction] if disparities[0].kind == "hand-over" else [fraction]
            )
            saved = np.mean([replay.compute_saving(reduction * part, reduction * part) for part in parts], axis=0)
            score_deviations = scores - planned - sample.estimate_mean(scores - planned).value
            return saved + score_deviations * sample.estimate_mean(saved).value / (
                sample.estimate_mean(planned).value or 1
            )

        steps = [
            disparity.step
            for disparity in sorted(disparities, key=lambda disparity: -sample.estimate_mean(disparity.scores).value)
        ]
        finding = _build_finding(sample, disparities[0].kind, disparities[0].subject, steps, reduction != 0, planned)
        return _Intervention(finding, compute_saving, steps[0], disparities[0].margin_factor)

    for disparities in groups.values():
        significant = [
            disparity
            for disparity in disparities
            if (mean := sample.estimate_mean(disparity.scores)).value > mean.margin
        ]
        total = sample.estimate_mean(sum((disparity.scores for disparity in disparities), np.zeros(flow.case_count)))
        if significant and total.value > 0:
            yield build_intervention(significant)
