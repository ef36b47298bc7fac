"""Sentences and frames for the findings of a process. `cut` is the fraction by which a cause is reduced."""

from collections.abc import Iterable

import pandas as pd

from propter.core.formatting import format_names, format_number
from propter.effects.effect import UNIT_CHANGE
from propter.processes.changes import ChangeComponent, PeriodComparison
from propter.processes.columns import DURATION, format_occurrence_column
from propter.processes.finding import DEFAULT_REDUCTION, Finding
from propter.processes.summary import AttributeEffect, ProcessSummary
from propter.report.terminal import format_table

MAX_LISTED_ITEMS = 8

_MAX_ATTRIBUTE_EFFECTS, _MAX_STEPS = 4, 12
# For each unit: its count in one hour, and the minimum duration in hours that is expressed in it.
_TIME_UNITS = {"days": (1 / 24, 72), "hours": (1, 1), "minutes": (60, 1 / 60), "seconds": (3600, 0)}
_FINDING_COLUMNS = ["kind", "subject", "outcome", "gain", "low", "high", "total", "affected", "action", "sentence"]
_MULTIPLE_TESTING_FACTOR = 1.3  # Widens the 95% margin of each component of a change, since many are tested.
_MIN_COMPONENT_FRACTION = 0.002  # Of the earlier duration.


def format_percent(fraction: float) -> str:
    return "under 1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


def format_duration(hours: float, summary: ProcessSummary) -> str:
    """Format `hours` in the unit that suits its magnitude. Business hours are never converted to days."""
    units = [unit for unit in _TIME_UNITS if unit != "days" or not summary.business_hours]
    unit = next(unit for unit in units if abs(hours) >= _TIME_UNITS[unit][1])
    return f"{format_number(hours * _TIME_UNITS[unit][0])} {unit}"


def describe_action(finding: Finding, summary: ProcessSummary, cut: float = DEFAULT_REDUCTION) -> str:
    """Return the intervention, in the imperative."""
    name, steps = repr(finding.subject), format_names(finding.steps, limit=4)
    if finding.kind == "staff":
        return f"Add one person to those who do {steps}"
    if summary.has_work_times:
        wait_phrase = f"the wait before {name}"
    else:  # With one timestamp for each step, waiting time and work time are not separable.
        end = " or ".join(steps.rsplit(" and ", len(finding.steps) > 1))
        wait_phrase = (
            f"the time from {finding.after!r} to {end}" if finding.after else f"the time it takes to reach {end}"
        )
    other_steps = [step for step in finding.steps if step != finding.subject]
    route = f" (by way of {format_names(other_steps, limit=3)})" if other_steps else ""
    target = {
        "wait": wait_phrase,
        "work": f"the work on {name}",
        "branch": f"the need for {steps}",
        "rework": f"the need to repeat {name}{route}",
        "return": f"the returns through {steps}",
        "hand-over": f"the hand-overs into {name}",
        "team": f"the gap between {name} and the others at {steps}",
    }[finding.kind]
    return (
        f"Halve {target}"
        if cut == DEFAULT_REDUCTION
        else f"Remove {target}"
        if cut == 1
        else f"Cut {target} by {cut:.0%}"
    )


def describe_gain(finding: Finding, summary: ProcessSummary, cut: float = DEFAULT_REDUCTION) -> str:
    estimate, margin = finding.estimate_gain(cut)
    if finding.outcome == DURATION:
        interval = f"{format_number(estimate - margin)} to {format_number(estimate + margin)}"
        total = format_number(float(f"{estimate * summary.cases:.3g}"))
        return f"saves {format_number(estimate)} hours a case (95%: {interval}), {total} hours in all"
    scale, unit = (100, " percentage points") if summary.level else (1, "")
    size, low, high = _format_magnitude(estimate, margin, scale)
    verb = "raises" if estimate > 0 else "lowers"
    return f"{verb} {_describe_measure(summary)} by {size}{unit} over all cases (95%: {low} to {high})"


def describe_evidence(finding: Finding, summary: ProcessSummary) -> str:
    """Return how many cases the finding affects, and by how much."""
    cases = "every case" if finding.affected > 0.995 else f"{format_percent(finding.affected)} of cases"
    if finding.outcome != DURATION:
        return f"It concerns {cases}."
    cost = format_duration(finding.each, summary)
    text = {
        "wait": f"It is {'nearly always' if finding.is_fixed else 'on average'} {cost}, in {cases}",
        "work": f"It takes {cost} on average, in {cases}",
        "staff": f"The queues for them take {cost} on average, in {cases}",
        "branch": f"It comes up in {cases}, which take {cost} longer than similar cases that go without",
        "rework": f"It comes up in {cases}, which take {cost} longer than similar cases that pass the first time",
        "return": f"They come up in {cases}, and take {cost} once the case is back",
        "hand-over": f"They come up in {cases}, which take {cost} longer there than similar cases kept by one person",
        "team": f"They handle {cases}, which take {cost} longer there than similar cases do with the others",
    }[finding.kind]
    if finding.taken_back:
        offset = format_percent(finding.taken_back)
        return f"{text}; but later steps take back {offset} of any cut, which is allowed for."
    if finding.kind in ("wait", "work"):
        critical_path_fraction = finding.gains[-1] / (finding.each * finding.affected)
        if critical_path_fraction < 0.8:
            return f"{text}; but only {format_percent(critical_path_fraction)} of that holds the case up."
    return f"{text}."


def describe_attribute_effect(effect: AttributeEffect, summary: ProcessSummary) -> str:
    condition = f"whose {effect.attribute!r} is {effect.value} ({format_percent(effect.share)})"
    if effect.value == UNIT_CHANGE:
        condition = f"whose {effect.attribute!r} is higher by 1"
    scale, unit = (100, " percentage points") if summary.level else (1, " hours" if summary.measure == DURATION else "")
    size, low, high = _format_magnitude(effect.difference, effect.margin, scale)
    interval, is_positive = f"(95%: {low} to {high})", effect.difference > 0
    if summary.measure == DURATION:
        return f"Cases {condition} take {size}{unit} {'more' if is_positive else 'less'} than similar cases {interval}."
    difference = f"{size}{unit} {'higher' if is_positive else 'lower'}"
    return f"In cases {condition}, {_describe_measure(summary)} is {difference} than in similar cases {interval}."


def group_findings(summary: ProcessSummary, cut: float = DEFAULT_REDUCTION) -> dict[str, list[Finding]]:
    """Return the top findings for each outcome, by heading."""
    headings = {
        summary.measure: f"What would change {_describe_measure(summary)}",
        DURATION: "What would save the most time",
    }
    findings = _rank_findings(summary, cut)
    return {
        heading: [finding for finding in findings if finding.outcome == outcome][:MAX_LISTED_ITEMS]
        for outcome, heading in headings.items()
    }


def format_overview(summary: ProcessSummary) -> str:
    duration, steps = summary.duration, summary.times
    hours = {
        "rework": sum(step.rework for step in steps),
        "time away before a return": sum(step.away for step in steps),
    }
    if summary.has_work_times:
        hours = {"waiting": sum(step.waiting for step in steps), "work": sum(step.work for step in steps)} | hours
    clauses = [f"{format_percent(total / duration)} is {category}" for category, total in hours.items() if total]
    total, rounded = f"{format_number(duration)} hours", format_duration(duration, summary)
    if summary.business_hours:
        total = f"{format_number(duration)} business hours ({summary.business_hours})"
    elif rounded != total:
        total += f" ({rounded})"
    sentences = [f"The {summary.cases:,} cases take {total} on average."]
    if clauses:
        sentences.append(f"Of that, {' and '.join(filter(None, [', '.join(clauses[:-1]), clauses[-1]]))}.")
    if not summary.has_work_times:
        sentences.append("The log has one time for each step, so its waiting and work count together.")
    return " ".join(sentences)


def tabulate_findings(summary: ProcessSummary, cut: float) -> pd.DataFrame:
    rows = []
    for finding in _rank_findings(summary, cut):
        estimate, margin = finding.estimate_gain(cut)
        numbers = estimate, estimate - margin, estimate + margin, estimate * summary.cases, finding.affected
        texts = describe_action(finding, summary, cut), _describe_finding(finding, summary, cut)
        rows.append((finding.kind, finding.subject, finding.outcome, *numbers, *texts))
    return pd.DataFrame(rows, columns=_FINDING_COLUMNS)


def tabulate_attribute_effects(summary: ProcessSummary) -> pd.DataFrame:
    rows = [
        (
            *effect[:4],
            effect.difference - effect.margin,
            effect.difference + effect.margin,
            describe_attribute_effect(effect, summary),
        )
        for effect in summary.given
    ]
    return pd.DataFrame(rows, columns=["attribute", "value", "share", "difference", "low", "high", "sentence"])


def build_time_table(summary: ProcessSummary) -> tuple[list[str], list[list[str]]]:
    """Return the header and rows of the duration's breakdown by step, longest first. A column may be empty."""
    header = ["step", "cases", "waiting" if summary.has_work_times else "first pass", "work", "rework", "away", "share"]
    min_hours = summary.duration / 10_000
    steps = sorted((step for step in summary.times if step.hours > min_hours), key=lambda step: -step.hours)
    return header, [
        [
            step.step,
            format_percent(step.cases),
            *(format_number(hours if hours > min_hours else None) for hours in step[3:]),
            format_percent(step.hours / summary.duration),
        ]
        for step in steps
    ]


def format_process_summary(summary: ProcessSummary, cut: float = DEFAULT_REDUCTION) -> str:
    """Format the whole summary for the terminal."""
    header, rows = build_time_table(summary)
    remainder = f"\n... and {len(rows) - _MAX_STEPS} more" if len(rows) > _MAX_STEPS else ""
    paragraphs = [
        format_overview(summary),
        "Where the time goes, in hours of the average case",
        format_table(header, rows[:_MAX_STEPS]) + remainder,
    ]
    for heading, findings in group_findings(summary, cut).items():
        lines = [f"{number}. {_describe_finding(finding, summary, cut)}" for number, finding in enumerate(findings, 1)]
        paragraphs += [heading, "\n".join(lines) or "No change has a gain that is clear of chance."]
    paragraphs.append("The gains overlap, so they do not add up.")
    if effects := summary.given[:_MAX_ATTRIBUTE_EFFECTS]:
        bullets = _format_bullets(describe_attribute_effect(effect, summary) for effect in effects)
        paragraphs += ["What cannot be changed", bullets]
    return "\n\n".join(paragraphs)


def tabulate_period_comparison(comparison: PeriodComparison) -> pd.DataFrame:
    rows = [
        (*part[:3], part.hours - part.margin, part.hours + part.margin, _describe_component(part))
        for part in comparison.parts
    ]
    return pd.DataFrame(rows, columns=["kind", "subject", "hours", "low", "high", "sentence"])


def format_period_comparison(comparison: PeriodComparison) -> str:
    """Format the decomposition of the difference in mean duration between two periods."""
    split, before, after, margin, mix_margin, components = comparison
    difference = after.hours - before.hours
    mix_hours = sum(component.hours for component in components if component.kind == "mix")
    min_hours = _MIN_COMPONENT_FRACTION * before.hours
    significant = [
        component
        for component in components
        if abs(component.hours) > max(_MULTIPLE_TESTING_FACTOR * component.margin, min_hours)
    ][:MAX_LISTED_ITEMS]
    paragraphs = [
        f"The {before.cases:,} cases that arrived before {split} took {format_number(before.hours)} hours on "
        f"average, and the {after.cases:,} since then {format_number(after.hours)}: "
        f"{_format_change(difference, margin)}."
    ]
    if mix_margin:
        mix, process = _format_change(mix_hours, mix_margin), _format_with_sign(difference - mix_hours)
        paragraphs.append(f"The mix of cases accounts for {mix}, and the process for {process}.")
    else:
        paragraphs.append("The log has no attributes by which to tell a change in the mix of cases.")
    if significant:
        remainder = _format_with_sign(difference - sum(component.hours for component in significant))
        paragraphs.append(_format_bullets(map(_describe_component, significant)))
        paragraphs.append(f"All the other parts together: {remainder} hours a case.")
    else:
        paragraphs.append("No single step or attribute has changed by more than chance.")
    return "\n\n".join(paragraphs)


def _rank_findings(summary: ProcessSummary, cut: float) -> list[Finding]:
    """Sort by absolute gain, with the findings on the requested outcome before those on the duration."""
    return sorted(
        summary.findings, key=lambda finding: (finding.outcome == DURATION, -abs(finding.estimate_gain(cut).value))
    )


def _describe_finding(finding: Finding, summary: ProcessSummary, cut: float) -> str:
    action, gain = describe_action(finding, summary, cut), describe_gain(finding, summary, cut)
    return f"{action}: {gain}. {describe_evidence(finding, summary)}"


def _describe_component(component: ChangeComponent) -> str:
    has_increased, name = component.hours > 0, repr(component.subject)
    cause = {
        "mix": f"The mix of cases has changed in {name}",
        "how often": f"Similar cases go through {name} {'more' if has_increased else 'less'} often",
        "waiting": f"Similar cases take {'longer' if has_increased else 'less time'} to reach {name}",
        "work": f"Work on {name} takes {'longer' if has_increased else 'less time'} for similar cases",
    }[component.kind]
    return f"{cause}: {_format_change(component.hours, component.margin)}."


def _describe_measure(summary: ProcessSummary) -> str:
    if summary.level is None:
        return repr(summary.measure)
    if summary.level in ("yes", "1"):
        return f"the chance of {summary.measure.removesuffix(format_occurrence_column(''))!r}"
    return f"the chance of {summary.measure!r} being {summary.level!r}"


def _format_magnitude(estimate: float, margin: float, scale: float) -> list[str]:
    """Return the scaled absolute estimate, and its lower and upper confidence limits."""
    return [format_number(scale * (abs(estimate) + offset)) for offset in (0, -margin, margin)]


def _format_with_sign(value: float) -> str:
    return f"{'+' * (value > 0)}{format_number(value)}"


def _format_change(hours: float, margin: float) -> str:
    estimate, low, high = map(_format_with_sign, (hours, hours - margin, hours + margin))
    return f"{estimate} hours a case (95%: {low} to {high})"


def _format_bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {sentence}" for sentence in sentences)
