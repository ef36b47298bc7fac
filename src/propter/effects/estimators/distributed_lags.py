"""The response of a series to a change in another, through a system of distributed-lag equations."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats
from propter.effects.estimators.dynamic_regression import Equation
from propter.effects.estimators.estimate import Estimate, NotEstimableError
from propter.effects.estimators.series_sample import SeriesSample, Term
from propter.stats.autocorrelation import find_dependent_blocks

_MAX_RESPONSE = 1e60  # Prevents overflow in an explosive system.
_MAX_UNIDENTIFIED_FRACTION = 1e-3


class Response(NamedTuple):
    """The outcome's change at each step, with its derivative by each equation's parameters, by step and parameter."""

    sample: SeriesSample
    equations: Sequence[Equation]
    values: Floats
    gradients: Sequence[Floats]

    def estimate_mean(self, steps: slice) -> Estimate:
        """Return the mean over `steps`, with influence values by the delta method."""
        sample = self.sample
        influence, leverage = np.zeros((2, sample.step_count))
        for equation, weights in zip(self.equations, self.compute_outcome_weights(steps), strict=True):
            influence[equation.steps] += weights * equation.fit.innovations
            leverage[equation.steps] = np.maximum(leverage[equation.steps], equation.leverage)
        outcome_weights = np.zeros(sample.step_count)
        outcome_weights[equation.steps] = weights
        clusters = sample.clusters
        if not clusters and (blocks := find_dependent_blocks(influence)) is not None:
            clusters = (blocks,)
        return Estimate(
            float(self.values[steps].mean()),
            influence / np.sqrt(sample.efficiency),
            "distributed_lags",
            clusters,
            leverage=None if len(sample.fixed_effects) else leverage,
            parameter_count=equation.parameter_count,
            outcome_weights=outcome_weights,
        )

    def compute_outcome_weights(self, steps: slice) -> list[Floats]:
        """Return the derivative of the mean over `steps` by each innovation of each equation."""
        return [
            gradient[steps].mean(axis=0) @ equation.covariance @ equation.fit.jacobian
            for equation, gradient in zip(self.equations, self.gradients, strict=True)
        ]


def compute_response(
    sample: SeriesSample,
    equations: Sequence[Equation],
    inputs: Mapping[Term, Floats],
    step_count: int,
    impulse: tuple[int, float] | None = None,
) -> Response:
    """Return the response of the last equation's column. The others are mediators, linearised at their mean slopes.

    Args:
        inputs: for terms at lag 0 of columns without an equation, the change in their features, by feature and step.
        impulse: a column with an equation, and by how much it is higher at step 0. It then follows that equation.
    """
    indices = {equation.response: index for index, equation in enumerate(equations)}
    max_lag = max((term.lag for equation in equations for term in equation.terms), default=0)
    slopes, shocks = np.zeros((max_lag + 1, len(indices), len(indices))), np.zeros((step_count, len(indices)))
    mean_slopes = {}
    for target, equation in enumerate(equations):
        for term in equation.terms:
            coefficients = sample.get_scale(equation.response) * equation.get_coefficients(term)
            if term.column in indices:
                mean_slopes[term] = sample.compute_mean_slope(term)
                slopes[term.lag, indices[term.column], target] += coefficients @ mean_slopes[term]
            elif (changes := inputs.get(term._replace(lag=0))) is not None:
                shocks[:, target] += _delay_values(coefficients @ changes, term.lag)
    if impulse is not None:
        shocks[0, indices[impulse[0]]] = impulse[1]
    forward, outcome_impulse = _propagate_shocks(slopes, shocks), np.zeros_like(shocks)
    outcome_impulse[0, -1] = 1
    backward = _propagate_shocks(slopes.transpose(0, 2, 1), outcome_impulse)

    # The derivative by a coefficient is its feature's change, convolved with the outcome's response to its equation.
    gradients = [np.zeros((step_count, len(equation.fit.parameters))) for equation in equations]
    for target, (equation, gradient) in enumerate(zip(equations, gradients, strict=True)):
        for term in equation.terms:
            if term.column in indices:
                changes = np.outer(mean_slopes[term], forward[:, indices[term.column]])
            elif (changes := inputs.get(term._replace(lag=0))) is None:
                continue
            for index, change in enumerate(changes, equation.slices[term].start):
                derivative = np.convolve(change, backward[:, target])[:step_count]
                gradient[:, index] = sample.get_scale(equation.response) * _delay_values(derivative, term.lag)
        _validate_identification(equation, gradient[-1])
    return Response(sample, equations, forward[:, -1], gradients)


def _validate_identification(equation: Equation, gradient: Floats) -> None:
    """Raise unless `gradient` lies in the row space of the regressors, as that of an estimable function does."""
    residual = gradient - gradient @ equation.covariance @ equation.fit.jacobian @ equation.fit.jacobian.T
    if residual @ residual > _MAX_UNIDENTIFIED_FRACTION * (gradient @ gradient):
        raise NotEstimableError("its changes coincide with those of a covariate, a trend or a season")


def _delay_values(values: Floats, lag: int) -> Floats:
    return np.append(np.zeros(lag), values)[: len(values)]


def _propagate_shocks(slopes: Floats, shocks: Floats) -> Floats:
    """Return every column's response at each step. `slopes` is by lag, source and target."""
    max_lag, column_count = len(slopes) - 1, slopes.shape[1]
    instantaneous = np.linalg.inv(np.eye(column_count) - slopes[0])
    transitions = slopes[:0:-1].reshape(-1, column_count) @ instantaneous
    responses = np.vstack([np.zeros((max_lag, column_count)), shocks @ instantaneous])
    for step in range(max_lag, len(responses) if transitions.any() else 0):
        carried = responses[step - max_lag : step].ravel() @ transitions
        responses[step] += np.minimum(np.maximum(carried, -_MAX_RESPONSE), _MAX_RESPONSE)
    return responses[max_lag:]
