"""A learned treatment policy, as data and as text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from propter.core import notebook
from propter.core.diagnostics import Diagnostic
from propter.core.extras import require_extra
from propter.core.formatting import format_count, format_number
lazy from propter.effects.plots import plot_qini_curve


class Quantity(NamedTuple):
    """An estimate with its 95% confidence interval."""

    estimate: float
    low: float
    high: float


class PolicyNode(NamedTuple):
    """The rows that satisfy `condition` and those of the node's ancestors. A leaf has no `children`.

    `effect` is their average effect, before the cost. The same rows chose the splits, so it is somewhat optimistic.
    """

    condition: str
    treats: bool
    row_count: int
    effect: Quantity
    children: tuple[PolicyNode, ...] = ()


@dataclass(frozen=True, eq=False)
class Policy:
    """A decision tree of whom to treat. It prints as sentences and rules.

    Every value and gain is a mean over all the rows, net of the cost. If the tree has splits, it is cross-fitted: each
    row is treated or not by a tree that was learned without it.

    Attributes:
        treated_level, control_level: the two values of `cause`.
        target: the quantity that the policy raises or, with `minimize`, lowers; in words.
        share_of: the level of the outcome whose probability that is, if it has levels.
        treated_fraction: of the rows, under `tree`.
        value: the mean outcome under the policy.
        gain_over_all, gain_over_none: its improvement on treating every row, and no row. Positive is better.
        qini: a frame of fraction, gain, low, high and random. `gain` is from treating that fraction of the rows, in
            the order of their predicted effects and before the cost, and `random` is from a random order.
        p_value: of the hypothesis that the effect is the same for all rows.
        modifiers: the pre-treatment columns that the tree could split on.
    """

    cause: str
    outcome: str
    treated_level: str
    control_level: str
    target: str
    share_of: str | None
    cost: float
    minimize: bool
    tree: PolicyNode
    treated_fraction: float
    value: Quantity
    gain_over_all: Quantity
    gain_over_none: Quantity
    qini: pd.DataFrame = field(repr=False)
    p_value: float
    modifiers: list[str]
    diagnostics: list[Diagnostic]
    _predict: Callable[[Any], pd.Series] = field(repr=False)

    def predict(self, rows: Any = None) -> pd.Series:
        """Return whether to treat each of `rows`: a frame, a file or one row; by default, the table's own."""
        return self._predict(rows)

    def plot(self, axes: Any = None) -> Any:
        """Draw the Qini curve, and return the Matplotlib axes."""
        require_extra("plot", "Policy.plot")
        return plot_qini_curve(self, axes)

    def _repr_html_(self) -> str:
        plot = notebook.render_plot(self.plot, "The Qini curve") if self.modifiers else ""
        return notebook.render_output(notebook.render_text(str(self)), plot)

    @property
    def headline(self) -> str:
        """The goal, and how many to treat."""
        cost = f", at a cost of {self._format_amount(self.cost)} for each treatment" * bool(self.cost)
        rows = "every row" if self.tree.treats else "no row"
        rows = f"{self.treated_fraction:.0%} of the rows" if self.tree.children else rows
        return (
            f"To {'lower' if self.minimize else 'raise'} {self.target}{cost}, treat {rows}. "
            f"To treat is to set {self.cause!r} to {self.treated_level} instead of {self.control_level}."
        )

    @property
    def evaluation(self) -> str:
        """The cross-fitted gains, as a sentence."""
        over_none, over_all = map(self.format_quantity, (self.gain_over_none, self.gain_over_all))
        gains = [f"{over_none} over treating none", f"{over_all} over treating all"]
        gains = [text for text, gain in zip(gains, (self.gain_over_none, self.gain_over_all), strict=True) if any(gain)]
        subject = "On held-out rows, the" if self.tree.children else "The"
        return f"{subject} policy's mean gain{', net of the cost,' * bool(self.cost)} is {', and '.join(gains) or 0}."

    def format_quantity(self, quantity: Quantity) -> str:
        low, high = (format_number(100 * limit if self.share_of else limit) for limit in quantity[1:])
        return f"{self._format_amount(quantity.estimate)} (95%: {low} to {high})"

    def __str__(self) -> str:
        rules = "\n".join(self._format_rules(self.tree, ""))
        return "\n\n".join(
            filter(None, [self.headline, rules, " ".join([self.evaluation, *map(str, self.diagnostics)])])
        )

    def _format_amount(self, amount: float) -> str:
        return f"{format_number(100 * amount)} percentage points" if self.share_of else format_number(amount)

    def _format_rules(self, parent: PolicyNode, indent: str) -> Iterator[str]:
        for node in parent.children:
            action = "treat" if node.treats else "do not treat"
            details = (
                f" {action}. Effect {self.format_quantity(node.effect)}, in {format_count(node.row_count, 'row')}."
            )
            yield f"{indent}If {node.condition}:{details * (not node.children)}"
            yield from self._format_rules(node, f"{indent}    ")
