"""Causal mechanisms: the distribution of a variable given its inputs, in one model for each kind of variable.

A counterfactual value keeps the row's noise as far as the factual value determines it, and samples the remainder.
Every array of inputs has one row for each of the covariates that the mechanism was fitted to.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Floats
from propter.data.schema import DISCRETE_KINDS, Kind
from propter.effects.conditional_mean import ConditionalMean, InputEncoder, MechanismSample
from propter.effects.estimators.features import evaluate_terms
from propter.stats.survival import compute_cumulative_hazard, fit_cox

_MIN_POINT_MASS = 0.05  # This fraction of the rows at an end of the range indicates a bound.
_MIN_POSITIVE_COUNT = 10
_MIN_RELATIVE_SCALE = 1e-3
_COX_RIDGE, _MAX_LOG_RISK = 0.02, 30


class Mechanism(Protocol):
    def predict_mean(self, inputs: Floats) -> Floats: ...

    def sample_counterfactual(self, values: Floats, inputs: Floats, new_inputs: Floats, rng: Generator) -> Floats:
        """Return what `values`, observed under `inputs`, would have been under `new_inputs`."""


def fit_mechanism(kind: Kind, sample: MechanismSample) -> Mechanism:
    """Fit the mechanism that suits `sample.outcome`, a variable of this `kind`, given `sample.covariates`."""
    if kind in (Kind.BINARY, Kind.CATEGORY):
        return DiscreteMechanism(sample, is_ordered=False)
    values, mean = sample.outcome, ConditionalMean(sample)
    if mean.is_exact:
        return DeterministicMechanism(mean)
    if kind in DISCRETE_KINDS:
        return DiscreteMechanism(sample, is_ordered=True)
    has_many_zeros = values.min() == 0 and np.mean(values == 0) >= _MIN_POINT_MASS
    if has_many_zeros and np.count_nonzero(values) >= _MIN_POSITIVE_COUNT:
        return HurdleMechanism(sample)
    return ContinuousMechanism(mean)


class DeterministicMechanism:
    """A linear function of the inputs with no noise, such as a total."""

    def __init__(self, mean: ConditionalMean) -> None:
        self.predict_mean = mean.predict

    def sample_counterfactual(self, values: Floats, inputs: Floats, new_inputs: Floats, rng: Generator) -> Floats:
        return values + self.predict_mean(new_inputs) - self.predict_mean(inputs)


class ContinuousMechanism:
    """Additive or multiplicative noise, whichever has the higher Laplace likelihood. It keeps bounds and integers."""

    def __init__(self, mean: ConditionalMean) -> None:
        self.predict_mean, values = mean.predict, mean.sample.outcome
        low, high = values.min(), values.max()
        self._is_integer = bool((values == values.round()).all())
        positive_bound = min(low, 1) if self._is_integer else _MIN_RELATIVE_SCALE * low
        self._low = low if np.mean(values == low) >= _MIN_POINT_MASS else -np.inf if low < 0 else positive_bound
        self._high = high if np.mean(values == high) >= _MIN_POINT_MASS else np.inf
        self._overall_mean, self._is_multiplicative = values.mean(), False
        if low >= 0 and not mean.is_exact:
            errors = np.abs(values - mean.fitted)
            means = np.maximum(mean.fitted, _MIN_RELATIVE_SCALE * self._overall_mean)
            self._is_multiplicative = np.log(np.mean(errors / means) / errors.mean()) + np.log(means).mean() < -1e-9

    def compute_noise_scale(self, means: Floats) -> Floats | float:
        """Return the scale of the noise at these conditional `means`, relative to that at the overall mean."""
        return np.maximum(means / self._overall_mean, _MIN_RELATIVE_SCALE) if self._is_multiplicative else 1.0

    def sample_counterfactual(self, values: Floats, inputs: Floats, new_inputs: Floats, rng: Generator) -> Floats:
        means, new_means = self.predict_mean(inputs), self.predict_mean(new_inputs)
        if self._is_multiplicative:
            new_values = values * self.compute_noise_scale(new_means) / self.compute_noise_scale(means)
        else:
            new_values = values + new_means - means
        new_values = new_values.clip(np.minimum(self._low, values), np.maximum(self._high, values))
        return np.floor(new_values + rng.random(len(values))) if self._is_integer else new_values


class DiscreteMechanism:
    """A continuation-ratio model: a logistic model of each level, given that no earlier level was taken."""

    def __init__(self, sample: MechanismSample, is_ordered: bool) -> None:
        levels, counts = np.unique_counts(sample.outcome)
        self.levels = levels if is_ordered else levels[np.argsort(-counts, kind="stable")]
        self._min_probability, self._models = 0.5 / sample.row_count, []
        for level in self.levels[:-1]:
            self._models.append(ConditionalMean(replace(sample, outcome=1.0 * (sample.outcome == level))))
            sample = sample.take_rows(sample.outcome != level)

    def predict_probabilities(self, inputs: Floats) -> Floats:
        """Return an array with one row for each of `levels`."""
        probabilities = np.array([*(model.predict(inputs) for model in self._models), np.ones(inputs.shape[1])])
        probabilities = probabilities.clip(0, 1)  # An exact or a saturated model is linear.
        probabilities[1:] *= np.cumprod(1 - probabilities[:-1], axis=0)
        return probabilities

    def predict_mean(self, inputs: Floats) -> Floats:
        return self.levels @ self.predict_probabilities(inputs)

    def sample_counterfactual(self, values: Floats, inputs: Floats, new_inputs: Floats, rng: Generator) -> Floats:
        """Sample each row's quantile uniformly within its factual level, and invert the new distribution there."""
        probabilities, new_probabilities = map(self.predict_probabilities, (inputs, new_inputs))
        cells = np.abs(values - self.levels[:, None]).argmin(axis=0), np.arange(len(values))
        quantiles = probabilities.cumsum(axis=0)[cells] - rng.random(len(values)) * probabilities[cells]
        # A level with less than half an expected row in the whole sample is a structural zero.
        cumulative = np.where(new_probabilities < self._min_probability, 0, new_probabilities).cumsum(axis=0)
        return self.levels[(cumulative[:-1] < quantiles * cumulative[-1]).sum(axis=0)]


class HurdleMechanism:
    """One model of whether the value is positive, and one of the positive values."""

    def __init__(self, sample: MechanismSample) -> None:
        is_positive, positive = 1.0 * (sample.outcome > 0), sample.take_rows(sample.outcome > 0)
        self._hurdle = DiscreteMechanism(replace(sample, outcome=is_positive), is_ordered=True)
        self._amount = ContinuousMechanism(ConditionalMean(positive))
        self._donors, self._donor_inputs = positive, positive.stack_covariates()

    def predict_mean(self, inputs: Floats) -> Floats:
        return self._hurdle.predict_mean(inputs) * self._amount.predict_mean(inputs)

    def sample_counterfactual(self, values: Floats, inputs: Floats, new_inputs: Floats, rng: Generator) -> Floats:
        """A zero has no amount, so it takes the noise of a random positive row."""
        is_positive, row_count = values > 0, self._donors.row_count
        donors = rng.choice(row_count, len(values), p=self._donors.weights / row_count)
        amounts = self._amount.sample_counterfactual(
            np.where(is_positive, values, self._donors.outcome[donors]),
            np.where(is_positive, inputs, self._donor_inputs[:, donors]),
            new_inputs,
            rng,
        )
        return amounts * self._hurdle.sample_counterfactual(1.0 * is_positive, inputs, new_inputs, rng)


class SurvivalMechanism:
    """A Cox model of the time to an event. The censoring time does not depend on the inputs."""

    def __init__(self, sample: MechanismSample, events: Floats) -> None:
        self._encoder, is_event = InputEncoder(sample.covariates, sample.row_count), events == 1
        features = self._encoder.linear_features[1:]
        self._coefficients = fit_cox(sample.outcome, is_event, features, sample.weights, ridge=_COX_RIDGE).coefficients
        self._times, ranks = np.unique_inverse(sample.outcome)
        risks = self._predict_risks(sample.stack_covariates())
        self._hazard = np.append(0, compute_cumulative_hazard(ranks, is_event, sample.weights, risks))
        self._censoring_hazard = np.append(0, compute_cumulative_hazard(ranks, ~is_event, sample.weights))

    def sample_counterfactual(
        self, durations: Floats, events: Floats, inputs: Floats, new_inputs: Floats, rng: Generator
    ) -> tuple[Floats, Floats]:
        """Return the new durations and events. Each row keeps its cumulative hazard at the event, and its censoring."""
        starts, ends = (np.searchsorted(self._times, durations, side) for side in ("left", "right"))
        is_event, risks, times = events == 1, self._predict_risks(inputs), np.append(self._times, np.inf)
        low = risks * self._hazard[np.where(is_event, starts, ends)]
        high = np.where(is_event, risks * self._hazard[ends], np.inf)
        exposures = low - np.log1p(rng.random(len(low)) * np.expm1(low - high))  # A truncated unit exponential.
        event_times = times[np.searchsorted(self._hazard[1:], exposures / self._predict_risks(new_inputs))]
        censoring_exposures = self._censoring_hazard[starts] + rng.exponential(size=len(low))
        later_times = self._times[np.searchsorted(self._censoring_hazard[1:-1], censoring_exposures)]
        censoring_times = np.where(is_event, np.maximum(later_times, durations), durations)
        return np.minimum(event_times, censoring_times), 1.0 * (event_times <= censoring_times)

    def _predict_risks(self, inputs: Floats) -> Floats:
        features = evaluate_terms(self._encoder.linear_terms[1:], self._encoder.encode_inputs(inputs), inputs.shape[1])
        return np.exp((self._coefficients @ features).clip(-_MAX_LOG_RISK, _MAX_LOG_RISK))
