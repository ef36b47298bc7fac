"""The outcome learner as a function of raw inputs, which mechanisms evaluate on rows that it was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from propter.core.arrays import Floats
from propter.effects.estimators.features import evaluate_terms, list_linear_terms
from propter.effects.estimators.learner import OutcomeLearner, predict_in_batches
from propter.effects.estimators.nuisance import prepend_arm
from propter.effects.estimators.regressions import Regression
from propter.effects.estimators.sample import Covariate, Sample
from propter.stats.glm import Link, fit_glm

_EXACT_TOLERANCE = 1e-6


class InputEncoder:
    """Imputes inputs as in the training rows, with an indicator for each input that was ever missing there.

    An array of inputs has one row for each training covariate. Inputs that were constant are dropped.
    """

    def __init__(self, covariates: Sequence[Covariate], row_count: int) -> None:
        self._fill_values, self._indicated = dict[int, float](), list[int]()
        for index, (_, values, is_categorical) in enumerate(covariates):
            observed = values[~np.isnan(values)]
            if len(observed) and np.ptp(observed):
                self._fill_values[index] = _find_mode(observed) if is_categorical else observed.mean()
            if 0 < len(observed) < row_count:
                self._indicated.append(index)
        templates = [covariates[j] for j in self._fill_values]
        templates += [Covariate(f"{covariates[j].name} is missing", np.empty(0), True) for j in self._indicated]
        self.columns = columns = self.encode_inputs(
            np.reshape([each.values for each in covariates], (len(covariates), row_count))
        )
        self.covariates = [c._replace(values=values) for c, values in zip(templates, columns, strict=True)]
        self.linear_terms = list_linear_terms(self.covariates)
        self.linear_features = evaluate_terms(self.linear_terms, columns, row_count)

    def encode_inputs(self, inputs: Floats) -> Floats:
        imputed = [np.where(np.isnan(inputs[j]), value, inputs[j]) for j, value in self._fill_values.items()]
        return np.vstack([*imputed, 1.0 * np.isnan(inputs[self._indicated])])


@dataclass(frozen=True, eq=False)
class MechanismSample(Sample):
    """A mechanism's training rows. If `has_treatment`, the first covariate is the binary target of an intervention."""

    has_treatment: bool = False
    allows_trees: bool = True


class ConditionalMean:
    """The mean of the outcome given the covariates. Its GLM is unpenalised, since shrinkage attenuates interventions.

    Attributes:
        fitted: its value at each row of the `sample`.
        is_exact: whether the outcome is a linear function of the covariates, as a total is of its parts.
    """

    def __init__(self, sample: MechanismSample) -> None:
        self.sample, outcome = sample, sample.outcome
        self._encoder = encoder = InputEncoder(sample.covariates, sample.row_count)
        is_saturated = len(outcome) <= len(encoder.linear_terms) + 1
        self._linear = fit_glm(encoder.linear_features, outcome, Link.IDENTITY, sample.weights, float(is_saturated))
        self.is_exact = bool(np.std(outcome - self._linear.fitted) <= _EXACT_TOLERANCE * outcome.std())
        self._model: Regression | None = None
        self._arm_levels: Floats | None = None
        if encoder.covariates and np.ptp(outcome) and not (self.is_exact or is_saturated):
            learner = OutcomeLearner(penalties=(), allows_trees=sample.allows_trees)
            encoded = replace(sample, covariates=tuple(encoder.covariates))
            first, *others = encoded.covariates
            if sample.has_treatment and first.name == sample.covariates[0].name:
                self._arm_levels = np.array([first.values.min(), first.values.max()])
                arms = first.values == self._arm_levels[:, None]
                self._model = learner.fit_arms(prepend_arm(replace(encoded, covariates=tuple(others)), arms), arms)
            else:
                self._model = learner.fit(encoded)
        self.fitted = self.predict(sample.stack_covariates())

    def predict(self, inputs: Floats) -> Floats:
        columns = self._encoder.encode_inputs(inputs)
        if self._model is None:
            return self._linear.predict(evaluate_terms(self._encoder.linear_terms, columns, inputs.shape[1]))
        if self._arm_levels is not None:
            columns[0] = columns[0] == self._arm_levels[1]
        return predict_in_batches(self._model, columns)


def _find_mode(values: Floats) -> float:
    levels, counts = np.unique_counts(values)
    return float(levels[counts.argmax()])
