"""An estimated effect, as data and as text."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from propter.core import notebook
from propter.core.diagnostics import Diagnostic
from propter.core.extras import require_extra
from propter.core.formatting import format_names, format_number
lazy from propter.effects.plots import plot_effect

UNIT_CHANGE = "1 more"

_MAX_PRINTED_POSSIBILITIES = 3
_CONFOUNDED_VARIABLE_BY_ROUTE = {"instrument": "the instrument", "front door": "the mediator"}
_ESTIMATOR_NAMES = {
    "difference_in_means": "the difference in means",
    "aipw": "augmented inverse propensity weighting (AIPW)",
    "partially_linear": "a partially linear model",
    "dose_response": "a dose-response model",
    "fixed_effects": "fixed-effects regression",
    "difference_in_differences": "difference in differences",
    "synthetic_did": "synthetic difference in differences",
    "two_stage_least_squares": "two-stage least squares",
    "jackknife_iv": "jackknife instrumental variables",
    "front_door": "the front-door formula",
    "mediation": "the mediation formula",
    "cox": "Cox regression",
    "distributed_lags": "distributed-lag regression",
    "interrupted_time_series": "an interrupted time series, allowing for a trend and autocorrelated errors",
    "equilibrium": "the equilibrium of a linear model",
}


class Possibility(NamedTuple):
    """The effect if `condition` holds. `estimate` is None where it is not estimable even then.

    Where the data cannot weigh conditions against each other, they share their probability equally, and
    `is_probability_assumed` is true.
    """

    estimate: float | None
    adjustment: list[str]
    low: float | None = None
    high: float | None = None
    probability: float = 1.0
    condition: str = ""
    is_probability_assumed: bool = False


@dataclass(frozen=True, eq=False)
class Effect:
    """The effect of setting `cause` on `outcome`, in the data's units. It prints as sentences.

    Attributes:
        estimate, low, high: with a 95% confidence interval. None if it is not estimable; `note` then says why.
        standard_error: the sampling error of `estimate`; for a ratio, that of its logarithm.
        estimator: such as "aipw", "partially_linear", "difference_in_differences" or "cox".
        estimand_name: the standard term for what is estimated, such as "average treatment effect (ATE)".
        change: the contrast in the treatment.
        action: the intervention in words, where it is more than setting a column.
        target: the quantity that changes, in words.
        population: the rows over which the effect is averaged, in words. `rows` has their labels.
        scale, horizon, direct, mediators: as requested. `horizon` is the default where one was chosen.
        route: the identification strategy: "adjustment", "instrument", "front door", "parallel trends",
            "equilibrium", or in a series "response". For no effect, "knowledge" if that excludes one, and "graph" if
            the discovered graph only makes one improbable.
        adjustment: the covariates.
        diagnostics: checks of balance, overlap, instrument strength, pre-trends and sensitivity, by name.
        robustness: the robustness value: the fraction of the residual variance of both columns that a latent
            confounder would have to explain, to bring the estimate to zero. None for a randomized treatment.
        possible: where the graph's uncertainty matters, the effect under each condition, with its probability.
            `estimate` is then that of the first, and the interval is that of their mixture.
        dose_response: in a series, the curve of a nonlinear effect or a categorical treatment.
        counterfactual: for an interrupted time series, a frame of time, observed, counterfactual, low and high.
        share_of: the level of the outcome whose probability changes, if it has levels.
        note_diagnostics: the assumptions and caveats, each as a `Diagnostic`. `note` is their text.
    """

    cause: str
    outcome: str
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    standard_error: float | None = None
    estimator: str | None = None
    estimand_name: str = ""
    change: str = UNIT_CHANGE
    action: str = ""
    target: str = ""
    population: str = ""
    scale: str = "difference"
    horizon: float | None = None
    direct: bool = False
    mediators: list[str] = field(default_factory=list)
    route: str | None = None
    adjustment: list[str] = field(default_factory=list)
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    robustness: float | None = None
    possible: list[Possibility] = field(default_factory=list)
    dose_response: pd.DataFrame | None = field(default=None, repr=False)
    counterfactual: pd.DataFrame | None = field(default=None, repr=False)
    rows: pd.Index | None = field(default=None, repr=False)
    share_of: str | None = None
    note_diagnostics: Sequence[Diagnostic] = ()
    _curve: pd.DataFrame | Callable[[], pd.DataFrame | None] | None = field(default=None, repr=False)
    _compute_event_study: Callable[[], pd.DataFrame] | None = field(default=None, repr=False)
    _compute_survival_curves: Callable[[], pd.DataFrame | None] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "target", self.target or repr(self.outcome))

    @property
    def note(self) -> str:
        return " ".join(map(str, self.note_diagnostics))

    @property
    def estimand(self) -> str:
        """What is estimated, in full."""
        kind = "direct" if self.direct else "indirect" if self.mediators else "total"
        scale = "" if self.scale == "difference" else f", as the {self.scale.replace('_', ' ')}"
        population = f", averaged over {self.population}" if self.population else ""
        return f"the {kind} effect of {self._intervention} on {self.target}{self._pathway}{population}{scale}"

    @cached_property
    def curve(self) -> pd.DataFrame | None:
        """The dose-response curve of a nonlinear effect or a categorical treatment; in a series, that by step."""
        return self._curve() if callable(self._curve) else self._curve

    @cached_property
    def event_study(self) -> pd.DataFrame | None:
        """For difference in differences, a frame of period, effect, low and high. Period 0 is the first treated one."""
        return None if self._compute_event_study is None else self._compute_event_study()

    @cached_property
    def survival_curves(self) -> pd.DataFrame | None:
        """For a censored outcome and a discrete treatment, a frame of level, time, survival, low and high."""
        return None if self._compute_survival_curves is None else self._compute_survival_curves()

    def plot(self, axes: Any = None) -> Any:
        """Draw the counterfactual, event study, survival curves, `curve` or interval; return the Matplotlib axes."""
        require_extra("plot", "Effect.plot")
        return plot_effect(self, axes)

    def _repr_html_(self) -> str:
        has_interval = self.estimate is not None and self.route != "knowledge"
        plot = notebook.render_plot(self.plot, f"The effect of {self.cause} on {self.outcome}") if has_interval else ""
        return notebook.render_output(notebook.render_text(str(self)), plot)

    @property
    def headline(self) -> str:
        """The first sentence of the text: the estimate, with its condition if it has one."""
        if self.possible:
            return self._format_possibility(self.possible[0])
        claim = self._format_claim(self.estimate, self.low, self.high)
        return f"{claim[0].upper()}{claim[1:]}."

    def __str__(self) -> str:
        alternatives = [*map(self._format_possibility, self.possible)]
        if self.estimate is None or self.route == "knowledge":
            return " ".join([self.note, *alternatives])
        if (omitted_count := len(alternatives) - _MAX_PRINTED_POSSIBILITIES) > 1:
            alternatives[_MAX_PRINTED_POSSIBILITIES:] = [f"There are {omitted_count} less probable alternatives."]
        sentences = [self.headline, *self._describe_method(), self._describe_sensitivity(), *alternatives[1:]]
        return " ".join(filter(None, [*sentences, self.note]))

    @property
    def _intervention(self) -> str:
        if self.action:
            return self.action
        if self.change.endswith(" more") and " instead of " not in self.change:
            return f"raising {self.cause!r} by {self.change.removesuffix(' more')}"
        return f"setting {self.cause!r} to {self.change}"

    @property
    def _pathway(self) -> str:
        return f" {'other than ' * self.direct}through {format_names(self.mediators)}" if self.mediators else ""

    def _describe_method(self) -> list[str]:
        if self.estimator is None:
            return []
        method = f"This is the {self.estimand_name}, estimated by {_ESTIMATOR_NAMES[self.estimator]}"
        if not self.adjustment:
            return [f"{method}{', with no covariates' * (self.route not in ('response', 'equilibrium'))}."]
        return [f"{method}.", f"Adjusted for {format_names(self.adjustment, len(self.adjustment))}."]

    def _describe_sensitivity(self) -> str:
        main = self.possible[0] if self.possible else self
        null_value = float(self.scale != "difference")
        if main.low is None or main.high is None or main.low <= null_value <= main.high or self.robustness is None:
            return ""
        fraction = f"{self.robustness:.0%}" if 0.01 <= self.robustness <= 0.99 else f"{self.robustness:.1%}"
        confounded = _CONFOUNDED_VARIABLE_BY_ROUTE.get(self.route or "", repr(self.cause))
        return (
            f"To erase this effect, a latent confounder would have to explain {fraction} of the residual variance "
            f"of both {confounded} and {self.outcome!r}."
        )

    def _format_possibility(self, possibility: Possibility) -> str:
        estimate, _, low, high, probability, condition, is_probability_assumed = possibility
        if estimate is None:
            claim = "the effect is not estimable"
        elif low == high == float(self.scale != "difference"):
            claim = f"setting {self.cause!r} leaves {self.outcome!r} as it is"
        elif possibility is next(other for other in self.possible if other.low != other.high or other is possibility):
            claim = self._format_claim(estimate, low, high)
        else:
            claim = f"the effect is {self._format_interval(estimate, low, high)}"
        support = f"probability {probability:.2f}"
        if probability in (0, 1):  # No search is that certain.
            support = "as the graph has it" if probability else "against the graph"
        if not condition:
            return f"With {support}, {claim}."
        instead = "" if possibility is self.possible[0] else "instead "
        return f"If {instead}{condition}{'' if is_probability_assumed else f' ({support})'}, {claim}."

    def _format_claim(self, estimate: float | None, low: float | None, high: float | None) -> str:
        adverb = "directly " * (self.direct and not self.mediators)
        verb = "changes" if self.scale == "difference" else "multiplies"
        population = f", on average over {self.population}" if self.population else ""
        interval = self._format_interval(estimate, low, high)
        return f"{self._intervention} {adverb}{verb} {self.target}{self._pathway} by {interval}{population}"

    def _format_interval(self, *numbers: float | None) -> str:
        factor, unit = (100, " percentage points") if self.share_of and self.scale == "difference" else (1, "")
        scaled = [factor * (number or 0.0) for number in numbers]
        value, low, high = map(format_number, scaled)
        if value in (low, high) and 1e-9 * abs(scaled[0]) < (width := scaled[2] - scaled[1]) < abs(scaled[0]):
            decimals = max(1 - math.floor(math.log10(width)), 0)  # Enough to show a narrow interval.
            value, low, high = (f"{number:,.{decimals}f}" for number in scaled)
        return f"{value}{unit} (95%: {low} to {high})"
