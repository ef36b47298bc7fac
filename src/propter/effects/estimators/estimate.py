"""The output of every estimator, and the one function that derives standard errors and confidence intervals from it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.stats.robust_variance import compute_cluster_variance, compute_effective_count, count_groups

ALPHA = 0.05
_MAX_LEVERAGE = 0.99

type Scale = Literal["difference", "risk_ratio", "odds_ratio", "hazard_ratio"]


class NotEstimableError(Exception):
    """The sample cannot identify the estimand. The message is a lower-case clause that gives the reason."""


class Interval(NamedTuple):
    """A confidence interval. For a ratio, `standard_error` is that of its logarithm."""

    standard_error: float
    low: float
    high: float


class DeferredCurve(Mapping[float, "Estimate"]):
    """A curve that is computed when it is first read, since on a long table it costs more than the estimate."""

    def __init__(self, compute_points: Callable[[], dict[float, Estimate]]) -> None:
        self._compute_points = compute_points

    @cached_property
    def _points(self) -> dict[float, Estimate]:
        return self._compute_points()

    def __getitem__(self, dose: float) -> Estimate:
        return self._points[dose]

    def __iter__(self) -> Iterator[float]:
        return iter(self._points)

    def __len__(self) -> int:
        return len(self._points)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A point estimate with its influence values. Every array has one element for each row of the `Sample`.

    Attributes:
        value: the estimate, on `scale`.
        influence: terms whose sum is the first-order error of `value`, or of its logarithm for a ratio. They include
            the sample weights and the factor `1 / row_count`, and are 0 in unused rows.
        estimator: the estimator's name, such as "aipw".
        clusters: codes for each grouping within which `influence` may be dependent.
        retained: the rows that the estimate averages over, or None for all.
        leverage: the diagonal of the hat matrix. If given, independent rows get the HC3 correction instead of HC1.
        parameter_count: the number of fitted coefficients, without fixed effects that are nested in `clusters`.
        outcome_weights: the derivative of `value` by each outcome. If given, the degrees of freedom are
            Satterthwaite's, which are few where a few rows or clusters dominate.
        max_degrees: a bound on the degrees of freedom, where the variance depends on uncertain parameters.
        test_count: the number of contrasts that this one was selected from. The interval is Bonferroni-corrected.
        explicit_interval: replaces the Wald interval, as that of Anderson and Rubin does.
        excluded_range: where the confidence set is two rays, the values between them. The interval is then infinite.
        baseline: the mean outcome at the reference level, which `convert_scale` needs.
        levels: the contrasted values of the treatment, the reference first, or None for a slope.
        curve: the effect of each treatment value against the reference value.
        checks: named statistics for `Effect.diagnostics`.
        diagnostics: the estimator's decisions.
    """

    value: float
    influence: Floats
    estimator: str
    clusters: tuple[Ints, ...] = ()
    retained: Bools | None = None
    leverage: Floats | None = None
    parameter_count: int = 1
    outcome_weights: Floats | None = None
    max_degrees: float = math.inf
    test_count: int = 1
    explicit_interval: Interval | None = None
    excluded_range: tuple[float, float] | None = None
    scale: Scale = "difference"
    baseline: Estimate | None = None
    levels: tuple[float, float] | None = None
    curve: Mapping[float, Estimate] = field(default_factory=dict)
    checks: Mapping[str, float] = field(default_factory=dict)
    diagnostics: tuple[Diagnostic, ...] = ()

    @cached_property
    def interval(self) -> Interval:
        """The 95% confidence interval."""
        return self.explicit_interval or compute_interval(self)

    @property
    def standard_error(self) -> float:
        return self.interval.standard_error

    @property
    def low(self) -> float:
        return self.interval.low

    @property
    def high(self) -> float:
        return self.interval.high


def compute_interval(estimate: Estimate, alpha: float = ALPHA) -> Interval:
    """Return the sandwich standard error and the `1 - alpha` Student's t interval, on the log scale for a ratio.

    With clusters, the variance is multiway CRV1 with `G - 1` degrees of freedom, for the smallest cluster count `G`.
    Without, it is HC3 if the leverage is known and otherwise HC1. The interval is infinite if `G` is 1.
    """
    influence, is_used = estimate.influence, estimate.influence != 0
    row_count = int(np.count_nonzero(is_used))
    residual_degrees = max(row_count - estimate.parameter_count, 1)
    if estimate.clusters and row_count:
        degrees: float = min(count_groups(codes[is_used]) for codes in estimate.clusters) - 1
        correction = max(row_count - 1, 1) / residual_degrees * (degrees + 1) / degrees if degrees else math.inf
        variance = correction * compute_cluster_variance(influence, estimate.clusters) if degrees else math.inf
    elif estimate.leverage is None:
        degrees, variance = residual_degrees, row_count / residual_degrees * float(influence @ influence)
    else:
        influence = influence / (1 - np.minimum(estimate.leverage, _MAX_LEVERAGE))
        degrees, variance = residual_degrees, float(influence @ influence)
    if estimate.outcome_weights is not None:
        degrees = min(degrees, max(compute_effective_count(estimate.outcome_weights, estimate.clusters) - 1, 2))
    standard_error = math.sqrt(variance)
    margin = standard_error * float(
        stdtrit(max(min(degrees, estimate.max_degrees), 1), 1 - alpha / 2 / estimate.test_count)
    )
    if estimate.scale == "difference":
        return Interval(standard_error, estimate.value - margin, estimate.value + margin)
    factor = math.exp(margin) if margin < 700 else math.inf
    return Interval(standard_error, estimate.value / factor, estimate.value * factor)


def convert_scale(estimate: Estimate, scale: Scale) -> Estimate:
    """Return a difference in means, and its curve, as a risk ratio or an odds ratio, by the delta method.

    Raises:
        InputError: if `estimate` has no `baseline`, or `scale` is not a function of two means.
        NotEstimableError: if either mean lies outside the ratio's domain.
    """
    if scale == estimate.scale:
        return estimate
    if estimate.baseline is None or scale not in {"risk_ratio", "odds_ratio"}:
        raise InputError(f"scale={scale!r} is not available for the estimator {estimate.estimator!r}.")
    means = estimate.baseline.value + np.array([0, estimate.value])
    complements = 1 - means if scale == "odds_ratio" else np.ones(2)
    if min(*means, *complements) <= 0:
        domain = "between 0 and 1" if scale == "odds_ratio" else "positive"
        raise NotEstimableError(
            f"scale={scale!r} needs mean outcomes {domain}; they are {means[0]:.3g} and {means[1]:.3g}"
        )
    reference, treated = means / complements
    reference_gradient, treated_gradient = 1 / (means * complements)
    influence = (
        treated_gradient * estimate.influence + (treated_gradient - reference_gradient) * estimate.baseline.influence
    )
    ratio = replace(
        estimate,
        value=float(treated / reference),
        influence=influence,
        scale=scale,
        explicit_interval=None,
        baseline=None,
        curve={level: convert_scale(point, scale) for level, point in estimate.curve.items()},
    )
    return replace(ratio, checks={**ratio.checks, **compute_e_values(ratio, is_rare=means.max() < 0.15)})


def compute_e_values(ratio: Estimate, is_rare: bool) -> dict[str, float]:
    """Return the E-values of a ratio and of its confidence limit nearer to 1 (VanderWeele and Ding 2017).

    Unless the outcome `is_rare` (under 15%), an odds or hazard ratio is first converted to an approximate risk ratio.
    """
    limit = min(max(1.0, ratio.low), ratio.high)
    ratios = np.exp(np.abs(np.log([ratio.value, limit])))
    if ratio.scale == "odds_ratio" and not is_rare:
        ratios = np.sqrt(ratios)
    elif ratio.scale == "hazard_ratio" and not is_rare:
        ratios = (1 - 0.5 ** np.sqrt(ratios)) / (1 - 0.5 ** np.sqrt(1 / ratios))
    e_values = ratios + np.sqrt(ratios * (ratios - 1))
    return {"e_value": float(e_values[0]), "e_value_of_limit": float(e_values[1])}


def subtract_means(mean: Estimate, baseline: Estimate) -> Estimate:
    """Return the difference between two mean potential outcomes of one sample."""
    assert mean.outcome_weights is not None
    return replace(
        mean,
        value=mean.value - baseline.value,
        influence=mean.influence - baseline.influence,
        outcome_weights=mean.outcome_weights - baseline.outcome_weights,
        baseline=baseline,
    )


def clip_risk_difference(estimate: Estimate) -> Estimate:
    """Return a difference in probabilities, and its curve, with values and intervals limited to [-1, 1]."""
    value, low, high = np.clip([estimate.value, estimate.low, estimate.high], -1, 1).tolist()
    curve = {level: clip_risk_difference(point) for level, point in estimate.curve.items()}
    interval = None if (low, high) == estimate.interval[1:] else Interval(estimate.standard_error, low, high)
    return replace(estimate, value=value, explicit_interval=interval, curve=curve)
