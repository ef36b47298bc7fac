"""The samples that the estimators compare: cases that reached the same point of the process, with their histories."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.effects.estimators.aipw import estimate_contrast
from propter.effects.estimators.estimate import Estimate, NotEstimableError
from propter.effects.estimators.features import build_linear_features
from propter.effects.estimators.sample import Covariate, Sample
from propter.processes.attributes import AT_START, Feature
from propter.processes.columns import format_occurrence_column, format_repeat_column
from propter.processes.flow import EventFlow
from propter.processes.steps import MIN_GROUP_SIZE
from propter.stats.score_selection import select_by_score_tests

type Covariates = tuple[Covariate, ...]

_MAX_SAMPLE_SIZE = 20_000
_BLOCK_COUNT = 20
_MIN_PRECEDENCE_FRACTION, _MIN_ROWS_PER_FEATURE = 0.9, 5


class MeanEstimate(NamedTuple):
    """An estimate, with the half-width of its 95% confidence interval."""

    value: float
    margin: float

    @classmethod
    def from_estimate(cls, estimate: Estimate) -> Self:
        return cls(estimate.value, (estimate.high - estimate.low) / 2)

    def scale_by(self, factor: float) -> MeanEstimate:
        return MeanEstimate(float(factor * self.value), float(abs(factor) * self.margin))

    def differs_from_zero(self, margin_factor: float = 1) -> bool:
        return abs(self.value) > margin_factor * self.margin + 1e-9


class History(NamedTuple):
    """What was known of each case at some point of the process, and how many hours it had taken to get there."""

    covariates: Covariates
    elapsed: Floats


@dataclass(frozen=True)
class CaseSample:
    """The cases behind the findings: all of them, or evenly spaced time blocks of a large log.

    Attributes:
        weights: inverse probability of censoring weights, which are 0 for open cases.
        features: the attributes, and the conditions on arrival.
    """

    flow: EventFlow
    weights: Floats
    features: list[Feature]

    @classmethod
    def from_flow(cls, flow: EventFlow, weights: Floats, features: list[Feature]) -> Self:
        if flow.case_count <= _MAX_SAMPLE_SIZE:
            return cls(flow, weights, features)
        is_kept = np.arange(flow.case_count) % (flow.case_count / _BLOCK_COUNT) < _MAX_SAMPLE_SIZE / _BLOCK_COUNT
        features = [
            Feature(name, values[is_kept], known_at[is_kept] if isinstance(known_at, np.ndarray) else known_at)
            for name, values, known_at in features
        ]
        return cls(flow.take_cases(is_kept), weights[is_kept], features)

    @cached_property
    def finished(self) -> Bools:
        return self.weights > 0

    @cached_property
    def hours(self) -> Floats:
        """Each case's duration, up to where it first ended."""
        flow = self.flow
        return np.maximum.reduceat(
            np.where(flow.after_return, 0, flow.end - flow.arrival[flow.case]), flow.first_indices
        )

    def estimate_mean(self, values: Floats | Bools) -> MeanEstimate:
        """Return the weighted mean over cases, with the widest of the robust and block-clustered intervals."""
        normalized_weights = self.weights / self.weights.sum()
        mean = float(normalized_weights @ values)
        deviations = normalized_weights * (values - mean)
        # Congestion can outlast a short block, so two block lengths are tried.
        blocks = [np.arange(len(deviations)) * count // len(deviations) for count in (_BLOCK_COUNT, _BLOCK_COUNT // 2)]
        estimates = [Estimate(mean, deviations, "mean", clusters) for clusters in ((), *zip(blocks))]
        return max(map(MeanEstimate.from_estimate, estimates), key=lambda estimate: estimate.margin)

    @cached_property
    def pass_indices(self) -> Ints:
        """For each event, twice its step; plus one if it is not the first time."""
        return 2 * self.flow.step + ~self.flow.is_first

    def format_pass_column(self, pass_index: int) -> str:
        format_column = format_repeat_column if pass_index % 2 else format_occurrence_column
        return format_column(self.flow.steps.names[pass_index // 2])

    @cached_property
    def pass_ends(self) -> Floats:
        """For each pass and case, the hours from arrival until it was over; NaN if it never happened."""
        flow, ends = self.flow, np.full((2 * len(self.flow.steps), self.flow.case_count), np.nan)
        rows = np.flatnonzero(~flow.incidental & (flow.is_first | flow.is_rework))
        ends[self.pass_indices[rows], flow.case[rows]] = flow.end[rows] - flow.arrival[flow.case[rows]]
        return ends

    @cached_property
    def covariates(self) -> dict[str, Covariate]:
        return {feature.name: feature.to_covariate() for feature in self.features}

    def get_arrival_covariates(self, without: Sequence[str | None] = ()) -> Covariates:
        names = [name for name, _, known_at in self.features if np.all(known_at <= AT_START) and name not in without]
        return tuple(self.covariates[name] for name in names)

    def build_sample(self, treatment: Floats, outcome: Floats, covariates: Covariates) -> Sample:
        """Return the finished cases that have a `treatment` and an `outcome`, weighted for censoring."""
        is_usable = self.finished & ~np.isnan(treatment + outcome)
        if is_usable.sum() < 2 * (MIN_GROUP_SIZE + len(covariates)):
            raise NotEstimableError("too few cases have both values")
        return Sample(treatment, outcome, covariates, self.weights).take_rows(is_usable)

    def scatter_to_cases(self, values: Floats, events: Ints) -> Floats:
        """Return the `values` of `events` by case, with NaN for a case that has none of them."""
        case_values = np.full(self.flow.case_count, np.nan)
        case_values[self.flow.case[events]] = values[events]
        return case_values

    def build_history(self, step: int, points: Ints, including: bool = False) -> History:
        """Return the history until the events `points` of `step` were enabled or, if `including`, until they ended."""
        flow, case = self.flow, self.flow.case[points]
        cutoff = flow.end[points] if including else flow.start[points] - flow.wait[points]
        ends = self.pass_ends[:, case]
        observed_counts = (~np.isnan(ends)).sum(axis=1)
        earlier = (
            (ends <= cutoff - flow.arrival[case] + 1e-6).sum(axis=1) >= _MIN_PRECEDENCE_FRACTION * observed_counts
        ) & (observed_counts >= 5)
        earlier &= ~np.repeat(flow.steps.parallel[step], 2)
        earlier[2 * step], earlier[2 * step + 1] = including, False
        elapsed = np.fmax.reduce(self.pass_ends[earlier], axis=0, initial=0)
        covariates = [
            self.covariates[name]
            for name, _, known_at in self.features
            if isinstance(known_at, np.ndarray) and np.mean(known_at[case] <= cutoff + 1e-6) >= _MIN_PRECEDENCE_FRACTION
        ]
        covariates += [
            Covariate(self.format_pass_column(k), 1.0 * np.isnan(self.pass_ends[k]))
            for k in np.flatnonzero(earlier).tolist()
        ]
        covariates.append(Covariate("hours so far", pd.Series(elapsed).rank(pct=True).to_numpy()))
        return History((*self.get_arrival_covariates(), *covariates), elapsed)


def list_varying_names(covariates: Covariates) -> list[str]:
    return [name for name, values, _ in covariates if (values != values[0]).any()]


def take_covariates(covariates: Covariates, rows: Ints) -> Covariates:
    return tuple(covariate._replace(values=covariate.values[rows]) for covariate in covariates)


def compute_att_scores(treated: Bools, outcome: Floats, covariates: Covariates) -> Floats | None:
    """Return each row's AIPW score for the total effect on the treated, or None if most of them lack overlap.

    The scores sum to the estimate, so they can be weighted, and summed by case or by time block.
    """
    if (min_count := min(treated.sum(), (~treated).sum())) < MIN_GROUP_SIZE:
        return None
    features = build_linear_features(covariates, len(treated))
    if len(features) * _MIN_ROWS_PER_FEATURE > min_count:
        # Too many features would separate the arms by chance, so use double selection.
        base, candidates = np.array([features[0], treated]), features[1:]
        selected = {
            *select_by_score_tests(base[:1], candidates, base[1]),
            *select_by_score_tests(base, candidates, outcome),
        }
        covariates = tuple(Covariate(f"{index:05}", candidates[index]) for index in sorted(selected))
    try:
        estimate = estimate_contrast(Sample(1.0 * treated, 1.0 * outcome, covariates), population="treated")
    except NotEstimableError:
        return None
    is_retained = treated if estimate.retained is None else estimate.retained & treated
    if is_retained.sum() < max(MIN_GROUP_SIZE, treated.sum() / 2):
        return None
    # The treated rows without overlap are assumed to have the mean effect of the others.
    return estimate.value * treated + estimate.influence * treated.sum()
