"""The part of a trial's report on whom to treat. It holds only aggregates: rules, gains and the Qini curve."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from propter.core.errors import InputError
from propter.discovery.record import Discovery
from propter.effects.estimand import Estimand
from propter.effects.estimators.estimate import ALPHA
from propter.effects.policy import Policy
from propter.effects.policy_learning import learn_policy
from propter.report.effects_chart import build_line_chart


def build_policy_charts(result: Discovery, outcome: str, translate_hint: Callable[[str], str]) -> list[dict[str, Any]]:
    """Return the values of `parts/policy.html` for each randomized treatment that has a policy to learn."""
    charts = []
    for treatment in result.knowledge.randomized:
        with suppress(InputError):  # Such as a numeric treatment, or too few rows.
            policy = learn_policy(result, estimand := Estimand(treatment, outcome), minimize=None)
            # If a free treatment suits everyone, the rules for a cost of the average effect show who gains most.
            if policy.p_value < ALPHA and not policy.tree.children:
                cost = float(f"{abs(policy.tree.effect.estimate):.2g}")
                costly = learn_policy(result, estimand, cost, minimize=None)
                policy = costly if costly.tree.children else policy
            if policy.modifiers:
                charts.append(build_policy_chart(policy, translate_hint))
    return charts


def build_policy_chart(policy: Policy, translate_hint: Callable[[str], str]) -> dict[str, Any]:
    curve = policy.qini.rename(columns={"gain": "effect", "random": "reference"})
    qini = build_line_chart(curve.assign(value=100 * curve.fraction), 100 if policy.share_of else 1)
    notes = [diagnostic.format_message(translate_hint) for diagnostic in policy.diagnostics]
    return {"policy": policy, "qini": qini, "notes": notes}
