"""What is to be estimated, and the user's choices about how."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, get_args

from propter.core.errors import InputError, create_unknown_name_error
from propter.effects.estimators.estimate import Scale

SCALES: tuple[Scale, ...] = get_args(Scale.__value__)


@dataclass(frozen=True)
class Estimand:
    """A causal quantity, stated without reference to a graph or an estimator.

    Attributes:
        outcome_level: for a categorical outcome, the level whose probability is contrasted.
        step: for a numeric treatment, the size of the contrast; None for the slope.
        population: "treated", "untreated", or conditions on columns; None for all rows.
        horizon: a number of periods in a series or a panel, or a time for a censored outcome.
        mediators: if any, the estimand is the natural indirect effect through them.
        is_direct: the natural direct effect if there are `mediators`, and otherwise the controlled direct effect.
    """

    treatment: str
    outcome: str
    outcome_level: str | None = None
    step: float | None = None
    population: str | Mapping[str, Any] | None = None
    scale: Scale = "difference"
    horizon: float | None = None
    mediators: tuple[str, ...] = ()
    is_direct: bool = False

    def __post_init__(self) -> None:
        if self.scale not in SCALES:
            raise create_unknown_name_error("scale", self.scale, SCALES)
        if self.horizon is not None and not (isinstance(self.horizon, Real) and 0 <= self.horizon < math.inf):
            raise InputError(f"horizon= must be a number of at least 0; it is {self.horizon!r}.")

    @property
    def null_value(self) -> float:
        """The value that means no effect."""
        return float(self.scale != "difference")


@dataclass(frozen=True)
class EstimationOptions:
    """The user's overrides of identification and of the nuisance models.

    Attributes:
        adjustment_set: the exact covariates, or None to select them from the graph.
        learner: a scikit-learn estimator, or None for the built-in models.
    """

    adjustment_set: tuple[str, ...] | None = None
    instruments: tuple[str, ...] = ()
    learner: Any = None

    def __post_init__(self) -> None:
        if self.learner is not None and (isinstance(self.learner, type) or not hasattr(self.learner, "fit")):
            raise InputError(f"learner= must be an instance of a scikit-learn estimator; it is {self.learner!r}.")


def parse_names(option: str, names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return the value of an option that takes one column name or several, without duplicates."""
    if not isinstance(names, str | None) and not hasattr(names, "__iter__"):
        raise InputError(f"{option}= takes a column name or a list of them; it is {names!r}.")
    return tuple(dict.fromkeys([names] if isinstance(names, str) else () if names is None else names))
