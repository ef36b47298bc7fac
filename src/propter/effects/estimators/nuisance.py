"""Out-of-fold predictions of the nuisance functions of an estimator, by the outcome learner."""

from dataclasses import replace
from typing import Any

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.effects.estimators.features import build_linear_features, is_binary
from propter.effects.estimators.learner import OutcomeLearner, predict_arms, predict_in_batches
from propter.effects.estimators.resampling import MAX_TRAINING_ROWS
from propter.effects.estimators.sample import Covariate, Sample
from propter.stats.glm import Link, fit_glm

_MIN_TRAINING_ROWS, _TRAINING_ROWS_PER_COVARIATE, _MIN_TRAINING_FRACTION = 3000, 300, 0.25


def predict_response(sample: Sample, response: Floats, learner: Any = None, training: Bools | None = None) -> Floats:
    """Return each row's mean `response` given the prepared covariates, from fits on the other `training` rows."""
    training = np.ones(sample.row_count, np.bool_) if training is None else training
    if np.ptp(response[training]) == 0:
        return np.full(sample.row_count, response[training][0])
    model = _create_learner(sample, learner).fit(replace(sample, outcome=response), training)
    predictions = predict_in_batches(model, sample.stack_covariates(), is_out_of_fold=True)
    if learner is None or hasattr(learner, "predict_proba") or not is_binary(response[training]):
        return predictions
    # A regressor's output is no probability, and clipping it would give extreme inverse weights: use Platt scaling.
    scores = build_linear_features([Covariate("prediction", predictions)], sample.row_count)
    return fit_glm(scores[:, training], response[training], Link.LOGIT, sample.weights[training]).predict(scores)


def predict_potential_outcomes(sample: Sample, arms: Bools, learner: Any = None) -> Floats:
    """Return every row's out-of-fold mean outcome in each of two `arms`, which are masks of rows."""
    model = _create_learner(sample, learner).fit_arms(prepend_arm(sample, arms), arms)
    return predict_arms(model, sample.stack_covariates(), is_out_of_fold=True)


def _create_learner(sample: Sample, estimator: Any) -> OutcomeLearner:
    """Errors in nuisance models are of second order in a doubly robust estimate, so a subsample is enough for them."""
    row_counts = _TRAINING_ROWS_PER_COVARIATE * len(sample.covariates), int(_MIN_TRAINING_FRACTION * sample.row_count)
    return OutcomeLearner(estimator, max_row_count=min(max(_MIN_TRAINING_ROWS, *row_counts), MAX_TRAINING_ROWS))


def prepend_arm(sample: Sample, arms: Bools) -> Sample:
    """Return `sample` with the indicator of the second of two `arms` as its first covariate."""
    return replace(sample, covariates=(Covariate("arm", 1.0 * arms[1], True), *sample.covariates))
