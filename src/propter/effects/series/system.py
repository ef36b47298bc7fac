"""The fitted equations between a treatment and an outcome, and the outcome's response to each contrast."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.effects.estimators.distributed_lags import compute_response
from propter.effects.estimators.estimate import ALPHA, Estimate, Interval
from propter.effects.estimators.interrupted_time_series import estimate_step_effect
from propter.effects.estimators.series_sample import Term
from propter.effects.series.identification import SeriesQuery, specify_system
from propter.effects.series.model import SeriesModel
from propter.stats.quantiles import compute_critical_z, compute_mixture_interval

_MIN_SEGMENT_STEPS = 8

type Contrast = tuple[float, float] | float | None
"""A reference value and another value; or the size of an increase; or None for the slope."""

type MeanEstimator = Callable[[slice], Estimate]
"""Returns the mean of a response over some of its steps."""


class DynamicSystem:
    """`outcome` has the outcome's values, or the indicator of one level. `start` is the step of an interruption."""

    def __init__(self, model: SeriesModel, query: SeriesQuery, dag: Bools, outcome: Floats, start: int | None) -> None:
        self._query, self._ramp = query, None if start is None else Term(len(model.names), 0)
        specifications, values = specify_system(model, query, dag), None
        if start is not None or not np.array_equal(outcome, model.sample.values[query.outcome], equal_nan=True):
            values = model.sample.values.copy()
            values[query.outcome] = outcome
        if start is not None and values is not None and self._ramp is not None:
            elapsed = model.time_index.time_indices - model.time_index.time_indices[start]
            values = np.vstack([values, np.maximum(elapsed, 0)])
            if min(start, len(elapsed) - start) >= _MIN_SEGMENT_STEPS:  # The slope may change too.
                specifications[-1] = specifications[-1]._replace(optional=specifications[-1].optional | {self._ramp})
        self._is_step, self.sample = (
            specifications[-1].is_step,
            model.build_sample(specifications, values, query.outcome),
        )
        self.equations = [
            model.fit_equation(self.sample, each, [query.treatment] * (each.response == query.outcome))
            for each in specifications
        ]

    def compute_response(self, contrast: Contrast, step_count: int) -> tuple[Floats, MeanEstimator]:
        """Return the outcome's change at each step, and its estimator.

        If the outcome's equation has a plausible alternative, the intervals cover the mixture of the two.
        """
        sample, (*others, main) = self.sample, self.equations
        alternatives = [(main, 1 - sum(probability for _, probability in main.alternatives)), *main.alternatives]
        if self._query.lag:
            size = contrast[1] - contrast[0] if isinstance(contrast, tuple) else contrast or 1
            inputs, impulse = {}, (self._query.treatment, size)
        else:
            inputs, impulse = self._build_inputs(contrast, step_count), None
        responses = [compute_response(sample, [*others, each], inputs, step_count, impulse) for each, _ in alternatives]
        estimators = [
            partial(estimate_step_effect, each) if self._is_step else each.estimate_mean for each in responses
        ]

        def estimate_mean(steps: slice) -> Estimate:
            estimates = [estimator(steps) for estimator in estimators]
            intervals = np.array([(each.low, each.value, each.high) for each in estimates])
            if len(estimates) == 1 or not np.isfinite(intervals).all():
                return estimates[0]
            low, high = compute_mixture_interval(intervals, np.array([weight for _, weight in alternatives]), ALPHA)
            standard_error = (high - low) / 2 / compute_critical_z(ALPHA)
            return replace(estimates[0], explicit_interval=Interval(standard_error, low, high))

        return responses[0].values, estimate_mean

    def _build_inputs(self, contrast: Contrast, step_count: int) -> dict[Term, Floats]:
        sample, treatment, inputs = self.sample, self._query.treatment, {}
        for term in (Term(treatment, 0), *[Term(treatment, 0, True)] * bool(len(sample.get_knots(treatment)))):
            if isinstance(contrast, tuple):
                change = np.diff(sample.evaluate_term(term, np.array(contrast)))[:, 0]
            else:
                change = (contrast or 1) * sample.compute_mean_slope(term, contrast)
            inputs[term] = np.outer(change, np.ones(step_count))
        if self._ramp is not None:
            inputs[self._ramp] = np.outer(sample.compute_mean_slope(self._ramp), np.arange(step_count, dtype=float))
        return inputs
