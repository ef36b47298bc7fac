"""What causes an outcome other than delay, such as a rating or a readmission."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.partially_linear import estimate_slope
from propter.processes.column_effects import ColumnEffect
from propter.processes.columns import format_wait_column, format_work_column
from propter.processes.comparison import CaseSample, MeanEstimate, list_varying_names
from propter.processes.detours import Detour
from propter.processes.disparities import find_disparities
from propter.processes.finding import Finding
from propter.stats.quantiles import compute_bonferroni_factor

_TEST_COUNT = 5  # Every interval has a Bonferroni correction for this many tests.
_MAX_CORRELATION = 0.95


@dataclass(frozen=True)
class CaseOutcome:
    """A number for each case, NaN where there is none.

    Attributes:
        level: if the number says whether the outcome is at some level, that level.
        earlier: for each step, whether it comes before the outcome.
        step: the step to which the outcome belongs, if any.
    """

    name: str
    values: Floats
    level: str | None
    earlier: Bools
    step: int | None


def find_outcome_causes(
    sample: CaseSample, outcome: CaseOutcome, detours: list[Detour], team_column: str | None
) -> tuple[list[Finding], list[ColumnEffect]]:
    """Return findings in descending size, and the effects behind them. Neither says whether more is good or bad."""
    flow, y, findings, effects = sample.flow, outcome.values, [], list[ColumnEffect]()
    names, observed_fraction = flow.steps.names, sample.estimate_mean(~np.isnan(y)).value

    def add_finding(
        kind: str, subject: str, steps: list[int], cases: Bools, total: MeanEstimate, margin_factor: float = 1
    ) -> None:
        """`total` is the effect on the mean over all cases."""
        if total.differs_from_zero(margin_factor) and not _is_duplicate_of(cases, y):
            affected, step_names = sample.estimate_mean(cases).value, [names[k] for k in steps]
            finding = Finding(kind, subject, step_names, affected, total.value / affected, outcome=outcome.name)
            findings.append(finding.with_linear_gains(total.scale_by(-1)))

    for detour in detours:
        # A loop that ends after the outcome's step may be its effect, or the same thing by another name.
        comes_first = outcome.step is None or (
            outcome.earlier[detour.steps].all() and _ends_before(sample, detour, outcome.step)
        )
        # Nor is a step a cause because the process allows the outcome only after it, as a reminder before a writ.
        is_a_precondition = outcome.step is not None and not y[detour.eligible & ~detour.taken].any()
        if comes_first and not is_a_precondition and (scores := detour.compute_att_scores(y)) is not None:
            total = _widen_interval(sample.estimate_mean(scores / observed_fraction))
            add_finding(detour.kind, names[detour.step], detour.steps, detour.taken, total)
            effects += detour.list_effects(sample, outcome.name, total)
    for step in np.flatnonzero((outcome.earlier & ~(flow.timed | flow.returns | flow.steps.routine))[:-1]).tolist():
        points = np.flatnonzero(sample.pass_indices == 2 * step)
        for kind, event_hours, format_column in (
            ("wait", flow.wait, format_wait_column),
            ("work", flow.work, format_work_column),
        ):
            if not event_hours[points].any():
                continue
            hours, history = sample.scatter_to_cases(event_hours, points), sample.build_history(step, points)
            adjustment = list_varying_names(history.covariates)
            with suppress(NotEstimableError):
                estimate = estimate_slope(sample.build_sample(hours, y, history.covariates))
                slope = _widen_interval(MeanEstimate.from_estimate(estimate))
                total = slope.scale_by(sample.estimate_mean(np.nan_to_num(hours)).value)
                add_finding(kind, names[step], [step], ~np.isnan(hours), total)
                effects.append(ColumnEffect(format_column(names[step]), outcome.name, kind, *slope, adjustment))
    measure = np.where(flow.is_first & outcome.earlier[flow.step], y[flow.case], np.nan)
    for disparity in find_disparities(sample, measure, team_column, signs=(1, -1)):
        cases = np.isin(np.arange(flow.case_count), flow.case[disparity.events])
        total = _widen_interval(sample.estimate_mean(disparity.scores / observed_fraction))
        add_finding(disparity.kind, disparity.subject, [disparity.step], cases, total, disparity.margin_factor)
    effects = [effect._replace(test_count=_TEST_COUNT) for effect in effects]
    ranked = sorted(findings, key=lambda finding: -abs(finding.estimate_gain().value))
    # A team that does several steps of a case would be blamed for its outcome at each of them.
    largest = {(finding.kind, finding.subject): finding for finding in reversed(ranked)}
    return [finding for finding in ranked if largest[finding.kind, finding.subject] is finding], effects


def _widen_interval(estimate: MeanEstimate) -> MeanEstimate:
    return MeanEstimate(estimate.value, compute_bonferroni_factor(_TEST_COUNT) * estimate.margin)


def _ends_before(sample: CaseSample, detour: Detour, step: int) -> bool:
    flow, end_times = sample.flow, np.full(sample.flow.case_count, np.nan)
    end_times[flow.case[detour.events]] = (flow.end - flow.arrival[flow.case])[detour.events]
    differences = sample.pass_ends[2 * step] - end_times
    return bool(np.sum(differences < 0) <= 0.1 * np.sum(differences >= 0))


def _is_duplicate_of(cases: Bools, outcome: Floats) -> bool:
    is_observed = ~np.isnan(outcome)
    return bool(
        np.ptp(cases[is_observed].astype(int))
        and abs(np.corrcoef(cases[is_observed], outcome[is_observed])[0, 1]) > _MAX_CORRELATION
    )
