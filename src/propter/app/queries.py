"""The queries that the live page makes of a result."""

import warnings
from dataclasses import asdict
from typing import Any

import numpy as np
from markupsafe import Markup

from propter.api.incidents import find_root_causes
from propter.api.result import Result
from propter.app.hints import create_hint_translator
from propter.core.errors import InputError, get_by_name
from propter.core.formatting import format_number
from propter.data.schema import Kind
from propter.discovery.explanation import build_explanations
from propter.io.numbers import detect_decimal_mark, parse_number
from propter.report.answers import tabulate_mean_changes
from propter.report.effects_chart import build_effects_chart, format_signed
from propter.report.incident_page import build_incident_values
from propter.report.pages import render_template, split_sentences, translate_options
from propter.report.policy_chart import build_policy_chart

_SAMPLE_ROW_COUNT = 20_000


def explain_pair(result: Result, a: str, b: str) -> list[list[list[str]]]:
    return [
        split_sentences(sentences, create_hint_translator(result)) for sentences in build_explanations(result, a, b)
    ]


def render_effects(result: Result, outcome: str) -> Markup:
    chart = build_effects_chart(result, outcome, True, create_hint_translator(result))
    return render_template("parts/effects.html", effects=chart)


def render_intervention(result: Result, column: str, operation: str, value: str) -> Markup:
    """Render each column's mean before and after an intervention. `operation` is "set", "add" or "percent"."""
    intervention, description = _parse_intervention(result, column, operation, value)
    with warnings.catch_warnings(action="ignore"):  # The page shows the warnings, from `attrs["notes"]`.
        intervened = result.intervene({column: intervention}, _SAMPLE_ROW_COUNT)
    changes, rows = tabulate_mean_changes(result.intervene({}, _SAMPLE_ROW_COUNT), intervened, result.source.kinds), []
    for name, mean_before, mean_after, change in changes.itertuples(index=False):
        scale, unit = (1, "") if name in intervened else (100, "%")
        means = [f"{format_number(scale * mean)}{unit}" for mean in (mean_before, mean_after)]
        rows.append((name, *means, format_signed(scale * change) + " points" * bool(unit)))
    notes = [translate_options(note, create_hint_translator(result)) for note in intervened.attrs["notes"]]
    return render_template("app/what_if.html", column=column, description=description, rows=rows, notes=notes)


def render_policy(result: Result, treatment: str, outcome: str, goal: str, cost: str) -> Markup:
    """Render the rules of whom to treat. `goal` is "raise" or "lower". A `cost` of 5% is 0.05 of a probability."""
    amount = _parse_amount(result, cost.strip() or "0")
    if not 0 <= amount < np.inf:
        raise InputError(f"The cost must be a number of at least 0, not {cost!r}.")
    if "%" in cost and result.source.kinds.get(outcome) == Kind.BINARY:
        amount /= 100
    policy = result.learn_policy(treatment, outcome, amount, minimize=goal == "lower")
    return render_template(
        "parts/policy.html", chart=build_policy_chart(policy, create_hint_translator(result)), live=True
    )


def render_root_causes(result: Result, start: str, end: str, outcome: str) -> Markup:
    """Rank the root causes of an incident. The graph is found again from the rows before `start`."""
    options: dict[str, Any] = asdict(result.source.options) | {"knowledge": result.knowledge, "progress": False}
    causes = find_root_causes(
        result.source.path, start=start, end=end.strip() or None, outcome=outcome or None, **options
    )
    values, _ = build_incident_values(causes, causes._incident, causes._clock, causes.diagnostics, include_rows=True)
    return render_template("app/incident.html", saved_page=causes.build_files()["report.html"], **values)


def _parse_amount(result: Result, text: str) -> float:
    """Return a number that is written as in a file, such as 20% or 2,5; or NaN."""
    return parse_number(text, detect_decimal_mark([text]) or result.source.options.decimal or ".")


def _parse_intervention(result: Result, column: str, operation: str, value: str) -> tuple[Any, str]:
    """Return the intervention, and how `value` was read."""
    kind, value = result.source.kinds.get(column), value.strip()
    has_levels = kind in (Kind.CATEGORY, Kind.BINARY)
    amount = _parse_amount(result, value)
    if operation == "set" and (has_levels or kind == Kind.DATE or np.isnan(amount)):
        return value, f"set to {value}"
    if has_levels:
        raise InputError(f"{column!r} has levels, so it can only be set to one of them.")
    if not np.isfinite(amount):
        raise InputError(f"The change must be a number, such as -20, not {value!r}.")
    interventions = {
        "set": (amount, f"set to {amount:,.10g}"),
        "add": (lambda values: values + amount, f"changed by {amount:+,.10g}"),
        "percent": (lambda values: values * (1 + amount / 100), f"changed by {amount:+,.10g}%"),
    }
    return get_by_name("kind of change", "percent" if operation == "add" and "%" in value else operation, interventions)
