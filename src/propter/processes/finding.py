"""A change that a manager could make, with what it would gain."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from propter.processes.columns import DURATION
from propter.processes.comparison import MeanEstimate

DEFAULT_REDUCTION = 0.5
REDUCTION_FRACTIONS = (0.1, 0.25, DEFAULT_REDUCTION, 0.75, 1.0)
KINDS = ("wait", "work", "staff", "branch", "rework", "return", "hand-over", "team")


@dataclass(frozen=True)
class Finding:
    """What would be gained, on average over all cases, by cutting one thing.

    Attributes:
        kind: one of `KINDS`.
        subject: the step, or the team.
        steps: the steps that it involves.
        affected: the fraction of cases that it affects.
        each: for each of those, what it costs as things are.
        gains: for a cut by each of `REDUCTION_FRACTIONS`. Hours saved; or for another outcome, its change.
        margin: half the width of the 95% interval, as a fraction of the gain.
        after: the step that usually comes before, if there is one.
        taken_back: the fraction of a cut that later steps would lose again, already allowed for.
        is_fixed: whether a wait is nearly always the same, as if set by a rule.
    """

    kind: str
    subject: str
    steps: Sequence[str]
    affected: float
    each: float
    gains: Sequence[float] = field(default_factory=list)
    margin: float = 0
    outcome: str = DURATION
    after: str | None = None
    taken_back: float = 0
    is_fixed: bool = False

    def estimate_gain(self, fraction: float = DEFAULT_REDUCTION) -> MeanEstimate:
        value = (
            self.gains[-1]
            if self.kind == "staff"
            else float(np.interp(fraction, [0, *REDUCTION_FRACTIONS], [0, *self.gains]))
        )
        return MeanEstimate(value, abs(value) * self.margin)

    def with_linear_gains(self, total: MeanEstimate) -> Self:
        """Return the finding with gains proportional to the reduction, up to `total`."""
        return replace(
            self,
            gains=[fraction * total.value for fraction in REDUCTION_FRACTIONS],
            margin=total.margin / abs(total.value),
        )
