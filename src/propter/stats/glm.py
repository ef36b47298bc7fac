"""Ridge-penalised generalised linear models, and their leave-one-out predictions."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from propter.core.arrays import Floats, Ints

_WEAK_PENALTY = 0.02  # Keeps coefficients finite under separation.
_MAX_LEVERAGE = 1 - 1e-6
_MAX_ITERATIONS = 60
_TOLERANCE = 1e-4  # On the Newton decrement, before a last full step.


class Link(Enum):
    """The canonical links of the Gaussian, Poisson and binomial families, and the Gaussian family's log link."""

    IDENTITY = auto()
    LOG = auto()
    LOGIT = auto()
    GAUSSIAN_LOG = auto()

    @property
    def is_logarithmic(self) -> bool:
        return self in (Link.LOG, Link.GAUSSIAN_LOG)

    def compute_mean(self, predictor: Floats) -> Floats:
        if self is Link.IDENTITY:
            return predictor
        return 1 / (1 + np.exp(-predictor.clip(-35, 35))) if self is Link.LOGIT else np.exp(predictor.clip(-150, 150))

    def compute_variance(self, mean: Floats) -> Floats:
        """Return the derivative of the mean by the linear predictor: for a canonical link, the variance function."""
        if self is Link.IDENTITY:
            return np.ones_like(mean)
        return mean * (1 - mean) if self is Link.LOGIT else mean

    def compute_information(self, mean: Floats) -> Floats:
        """Return each observation's Fisher information about its linear predictor."""
        return mean**2 if self is Link.GAUSSIAN_LOG else self.compute_variance(mean)

    def compute_score(self, mean: Floats, response: Floats) -> Floats:
        """Return the derivative of each observation's log likelihood by its linear predictor."""
        return (response - mean) * mean if self is Link.GAUSSIAN_LOG else response - mean

    def compute_deviance(self, mean: Floats, response: Floats) -> Floats:
        """Return each observation's deviance. A binomial `response` is 0 or 1."""
        if self in (Link.IDENTITY, Link.GAUSSIAN_LOG):
            return (response - mean) ** 2
        if self is Link.LOGIT:
            return -2 * np.log(np.abs(1 - response - mean))
        return 2 * (response * np.log(np.where(response > 0, response, 1) / mean) - response + mean)


@dataclass(frozen=True, eq=False)
class GlmFit:
    """A fitted model with its training data. `inverse_hessian` is that of half the penalised deviance."""

    link: Link
    features: Floats
    response: Floats
    weights: Floats
    coefficients: Floats
    inverse_hessian: Floats
    ridge: Floats

    @cached_property
    def fitted(self) -> Floats:
        return self.predict(self.features)

    @cached_property
    def leverage(self) -> Floats:
        distances = np.einsum("ij,ij->j", self._directions, self.features)
        return (distances * self.weights * self.link.compute_information(self.fitted)).clip(0, _MAX_LEVERAGE)

    @cached_property
    def leave_one_out(self) -> Floats:
        """Each observation's prediction by a fit without it."""
        return self.predict_leave_one_out(self.features)

    @cached_property
    def covariance(self) -> Floats:
        """The coefficients' HC3 covariance, plus the squared bias that the penalty, as a prior, expects."""
        scores = self.weights * self.link.compute_score(self.fitted, self.response) / (1 - self.leverage.clip(max=0.9))
        dispersion = scores @ scores / (self.weights**2 @ self.link.compute_information(self.fitted))
        influence = self._directions * scores
        return influence @ influence.T + dispersion * (self.inverse_hessian * self.ridge) @ self.inverse_hessian

    def predict(self, features: Floats) -> Floats:
        return self.link.compute_mean(self.coefficients @ features)

    def predict_leave_one_out(self, features: Floats, observations: Ints | None = None) -> Floats:
        """Return the prediction at column i of `features` by a fit without `observations[i]`: i by default, none if -1.

        It is exact for the identity link, and otherwise one Newton step (Rad and Maleki 2020).
        """
        steps = self.weights * self.link.compute_score(self.fitted, self.response) / (1 - self.leverage)
        if observations is None:
            shifts = np.einsum("ij,ij->j", self._directions, features) * steps
        else:
            shifts = np.einsum("ij,ij->j", self._directions.take(observations, axis=1), features)
            shifts *= np.append(steps, 0)[observations]
        return self.link.compute_mean(self.coefficients @ features - shifts)

    @cached_property
    def _directions(self) -> Floats:
        return self.inverse_hessian @ self.features


def fit_glm(
    features: Floats,
    response: Floats,
    link: Link,
    weights: Floats | None = None,
    penalty: Floats | float = 0.0,
    start: Floats | None = None,
) -> GlmFit:
    """Fit by Fisher scoring with step halving.

    Args:
        features: of about unit scale. The first is the intercept, which is not penalised.
        penalty: a ridge penalty for all features or for each, added to one that only prevents divergence.
        start: initial coefficients for the first features.
    """
    weights = np.ones(len(response)) if weights is None else weights
    total_weight = float(weights.sum())
    average = float(weights @ response) / total_weight
    scale = {Link.LOG: average, Link.GAUSSIAN_LOG: average**2}.get(link, 1.0)  # The unit of the deviance.
    weak_penalty = 1e-10 * total_weight if link is Link.IDENTITY else _WEAK_PENALTY
    ridge = scale * (weak_penalty + penalty + np.zeros(len(features)))
    ridge[0] = 0
    coefficients = np.zeros(len(features))
    if link is Link.IDENTITY:
        coefficients[0] = average
    elif start is None:
        probability = (average * total_weight + 0.5) / (total_weight + 1)
        coefficients[0] = np.log(probability / (1 - probability) if link is Link.LOGIT else average)
    else:
        coefficients[: len(start)] = start

    def compute_loss(coefficients: Floats) -> tuple[Floats, float]:
        mean = link.compute_mean(coefficients @ features)
        return mean, float(weights @ link.compute_deviance(mean, response) + ridge @ coefficients**2)

    mean, loss = compute_loss(coefficients)
    for _ in range(_MAX_ITERATIONS):
        scaled = features * np.sqrt(weights * link.compute_information(mean))
        inverse_hessian = np.linalg.inv(scaled @ scaled.T + np.diag(ridge))
        gradient = features @ (weights * link.compute_score(mean, response)) - ridge * coefficients
        step = inverse_hessian @ gradient
        while link is not Link.IDENTITY and step @ gradient > _TOLERANCE * scale:
            mean, trial_loss = compute_loss(coefficients + step)
            if trial_loss <= loss:
                break
            step /= 2
        else:
            coefficients += step
            break
        coefficients, loss = coefficients + step, trial_loss
    return GlmFit(link, features, response, weights, coefficients, inverse_hessian, ridge)
