"""The members of the outcome learner's stack: a GLM with selected terms, boosted trees, and a user's estimator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
lazy import lightgbm
lazy from sklearn.base import clone, is_classifier
lazy from sklearn.utils.validation import has_fit_parameter

from propter.core.arrays import Floats, Ints
from propter.core.errors import InputError
from propter.effects.estimators.features import Term, evaluate_terms, is_binary, list_candidate_terms, list_linear_terms
from propter.effects.estimators.resampling import assign_folds, hash_rows
from propter.effects.estimators.sample import Sample
from propter.stats.glm import GlmFit, Link, fit_glm
from propter.stats.lack_of_fit import screen_products
from propter.stats.score_selection import select_by_score_tests

PENALTIES = (1.0, 10.0, 100.0, 1000.0)
FOLD_COUNT = 5

_MIN_VARIATION_FOR_LOG = 0.25  # At a lower coefficient of variation, additive and multiplicative effects look alike.
_MAX_NEGATIVE_FRACTION = 0.05  # Of a response's sum. Larger negative values are more than noise about a positive mean.
_MAX_LOG_LINK_GROWTH = 20  # An exponential is extrapolated up to this multiple of the largest fitted value.
_MAX_TREE_COUNT, _MAX_STALLED_TREES = 300, 10
_BOOSTING_PARAMETERS: dict[str, Any] = {
    "num_leaves": 4,
    "learning_rate": 0.2,
    "min_data_in_leaf": 20,
    "feature_fraction": 0.5,
    "linear_tree": True,  # A line in each leaf follows smooth surfaces with fewer trees, and extrapolates.
    "linear_lambda": 10,
    "max_bin": 63,
    "num_threads": 1,
    "force_col_wise": True,
    "verbosity": -1,
}


class Regression(Protocol):
    def predict(self, columns: Floats, rows: Ints | None = None) -> Floats:
        """Return the conditional mean at `columns`, which has one row for each covariate.

        If `rows` gives their indices in the sample, no prediction uses its own row's response.
        """


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The `rows` of a `sample` that a model is fitted to. The response is `sample.outcome`.

    Attributes:
        subset: those rows, with weights that undo any subsampling.
        has_treatment: whether the first covariate is the indicator of a treatment arm.
    """

    sample: Sample
    rows: Ints
    subset: Sample
    has_treatment: bool = False

    @cached_property
    def columns(self) -> Floats:
        return self.subset.stack_covariates()


@dataclass(frozen=True, eq=False)
class GlmRegression:
    """A GLM. Its folds are single rows, in closed form; only the choice of terms, link and penalty uses them all."""

    terms: list[Term]
    fit: GlmFit
    training: TrainingSet
    linear_term_count: int

    def predict(self, columns: Floats, rows: Ints | None = None) -> Floats:
        features, fit = evaluate_terms(self.terms, columns, columns.shape[1]), self.fit
        if rows is None:
            means = fit.predict(features)
            return np.minimum(means, _MAX_LOG_LINK_GROWTH * fit.fitted.max()) if fit.link.is_logarithmic else means
        observations = np.full(self.training.sample.row_count, -1)
        observations[self.training.rows] = np.arange(len(self.training.rows))
        return _clip_to_range(fit.predict_leave_one_out(features, observations[rows]), fit.response)

    def predict_variance(self, columns: Floats) -> Floats:
        """Return the squared standard error of each prediction, by the delta method."""
        features = evaluate_terms(self.terms, columns, columns.shape[1])
        gradients = features * self.fit.link.compute_variance(self.predict(columns))
        return np.einsum("ij,ij->j", self.fit.covariance @ gradients, gradients)

    @property
    def covariate_features(self) -> Floats:
        """The linear terms of the training rows, without the intercept and any treatment."""
        return self.fit.features[1 + self.training.has_treatment : self.linear_term_count]

    @property
    def residuals(self) -> Floats:
        """Those of the training rows, multiplied by their weights."""
        return self.fit.weights * (self.fit.response - self.fit.fitted)


def fit_glm_regression(training: TrainingSet, penalties: Sequence[float] = PENALTIES) -> GlmRegression:
    """Fit linear terms in every covariate, and the link, splines and products that predict better.

    A treatment is unpenalised, and may interact with every other covariate.
    """
    subset, columns = training.subset, training.columns
    response, weights, row_count = subset.outcome, subset.weights, subset.row_count
    terms = list_linear_terms(subset.covariates)
    features = evaluate_terms(terms, columns, row_count)
    deviations = features.std(axis=1)
    tune_penalty = partial(_tune_penalty, has_treatment=training.has_treatment, penalties=penalties)

    def fit_link(link: Link) -> GlmRegression:
        fit = tune_penalty(fit_glm(features, response, link, weights))
        importance = np.abs(fit.coefficients) * deviations
        candidate_terms = list_candidate_terms(subset.covariates, terms, importance)
        candidate_terms += [terms[1] + term for term in terms[2:] if training.has_treatment]
        pairs = screen_products(features[1:], weights * (response - fit.fitted))
        candidate_terms += [terms[1 + a] + terms[1 + b] for a, b in pairs]
        information = link.compute_information(fit.fitted)
        roots = np.sqrt(weights * (information / information.mean() + 1e-4))
        working_residuals = weights * link.compute_score(fit.fitted, response) / roots
        candidates = evaluate_terms(candidate_terms, columns, row_count)
        candidates *= roots
        if selected := select_by_score_tests(features * roots, candidates, working_residuals, subset.clusters):
            extended = np.vstack([features, candidates[selected] / roots])
            fit = tune_penalty(fit_glm(extended, response, link, weights, start=fit.coefficients))
        return GlmRegression(terms + [candidate_terms[index] for index in selected], fit, training, len(terms))

    if is_binary(response):
        return fit_link(Link.LOGIT)
    best, is_amount = fit_link(Link.IDENTITY), response.min() >= 0
    is_positive = -weights @ response.clip(max=0) < _MAX_NEGATIVE_FRACTION * (weights @ response)
    if not is_positive or response.std() < _MIN_VARIATION_FOR_LOG * response.mean():
        return best
    if is_amount and _is_better((poisson := fit_link(Link.LOG)).fit, best.fit):
        best = poisson
    # Multiplicative effects can have additive noise, which may make the response negative.
    if best.fit.link is Link.LOG or not is_amount:
        return gaussian if _is_better((gaussian := fit_link(Link.GAUSSIAN_LOG)).fit, best.fit) else best
    return best


def _tune_penalty(fit: GlmFit, has_treatment: bool, penalties: Sequence[float]) -> GlmFit:
    """Raise the penalty while that lowers the leave-one-out deviance by more than an average row's."""

    def compute_loss(fit: GlmFit) -> float:
        return float(fit.weights @ fit.link.compute_deviance(fit.leave_one_out, fit.response))

    is_penalised = np.arange(len(fit.features)) > has_treatment
    for penalty in penalties:
        trial = fit_glm(fit.features, fit.response, fit.link, fit.weights, penalty * is_penalised, fit.coefficients)
        if compute_loss(trial) >= compute_loss(fit) * (1 - 1 / len(fit.response)):
            break
        fit = trial
    return fit


def _is_better(challenger: GlmFit, incumbent: GlmFit) -> bool:
    """Return whether `challenger` has lower leave-one-out Pearson residuals, by more than a standard error."""
    response = challenger.response
    errors = [(response - _clip_to_range(fit.leave_one_out, response)) ** 2 for fit in (incumbent, challenger)]
    variances = challenger.fitted + 0.1 * response.mean() if challenger.link is Link.LOG else 1
    gains = challenger.weights * (errors[0] - errors[1]) / variances
    return bool(gains.sum() > np.linalg.norm(gains))


def _clip_to_range(predictions: Floats, response: Floats) -> Floats:
    """Limit extrapolation from an outlying covariate to half of the response's range on each side."""
    low, high = response.min(), response.max()
    return predictions.clip(low - (high - low) / 2, high + (high - low) / 2)


@dataclass(frozen=True, eq=False)
class FoldEnsemble:
    """One model for each of the sample's `folds`, fitted without it. A new row gets their mean."""

    terms: list[Term]
    folds: Ints
    predictors: Sequence[Callable[[Floats], Floats]]

    def predict(self, columns: Floats, rows: Ints | None = None) -> Floats:
        features = _build_matrix(self.terms, columns)
        if rows is None:
            return np.mean([predict(features) for predict in self.predictors], axis=0)
        means = np.empty(len(rows))
        for fold in np.unique(folds := self.folds[rows]):
            means[folds == fold] = self.predictors[fold](features[folds == fold])
        return means


def fit_boosted_trees(training: TrainingSet) -> FoldEnsemble:
    """Fit gradient-boosted trees, as many as lower the cross-validated loss. A treatment's effect is additive."""
    terms, order = list_linear_terms(training.subset.covariates)[1:], np.argsort(hash_rows(training.subset))
    features, subset = _build_matrix(terms, training.columns)[order], training.subset.take_rows(order)
    folds = np.zeros(training.sample.row_count, np.intp)  # Every model is out of fold for the other rows.
    folds[training.rows[order]] = np.arange(len(order)) % FOLD_COUNT
    is_probability, mean = is_binary(subset.outcome), np.average(subset.outcome, weights=subset.weights)
    deviation = np.sqrt(np.average((subset.outcome - mean) ** 2, weights=subset.weights))
    # LightGBM's thresholds on gains and coefficients are absolute, so the response is standardised.
    centre, scale = (0.0, 1.0) if is_probability else (mean, deviation)
    parameters = _BOOSTING_PARAMETERS | {"objective": "binary" if is_probability else "l2"}
    if training.has_treatment:
        parameters["interaction_constraints"] = [[0], list(range(1, len(terms)))]
    held_out = folds[training.rows[order]] == np.arange(FOLD_COUNT)[:, None]
    ensemble = lightgbm.cv(
        parameters,
        lightgbm.Dataset(features, (subset.outcome - centre) / scale, weight=subset.weights),
        _MAX_TREE_COUNT,
        [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held_out],
        callbacks=[lightgbm.early_stopping(_MAX_STALLED_TREES, verbose=False)],
        return_cvbooster=True,
    )["cvbooster"]

    def predict_fold(booster: Any, features: Floats) -> Floats:
        return centre + scale * booster.predict(features, num_threads=1)

    return FoldEnsemble(terms, folds, [partial(predict_fold, booster) for booster in ensemble.boosters])


def can_predict(learner: Any, response: Floats) -> bool:
    """Return whether `learner` suits `response`. A classifier leaves a numeric response to the built-in learner."""
    if learner is not None and (
        isinstance(learner, type) or not hasattr(learner, "get_params") or not hasattr(learner, "predict")
    ):
        raise InputError(f"learner= must be an instance of a scikit-learn regressor or classifier; it is {learner!r}.")
    return learner is not None and (not is_classifier(learner) or is_binary(response))


def fit_estimator(training: TrainingSet, learner: Any) -> FoldEnsemble:
    """Cross-fit a scikit-learn estimator. Unset seeds are fixed."""
    terms, keys = list_linear_terms(training.subset.covariates)[1:] or [()], hash_rows(training.sample)
    folds, order = assign_folds(training.sample, keys, FOLD_COUNT), np.argsort(keys[training.rows])
    features, subset = _build_matrix(terms, training.columns), training.subset
    seeds = {name: 0 for name, value in learner.get_params().items() if name.endswith("random_state") and value is None}
    is_weighted = np.ptp(subset.weights) > 0 and has_fit_parameter(learner, "sample_weight")

    def fit_fold(fold: int) -> Callable[[Floats], Floats]:
        rows = order[folds[training.rows[order]] != fold]
        if len(np.unique(subset.outcome[rows])) < 2:
            return lambda features: np.full(len(features), subset.outcome[rows if len(rows) else order].mean())
        options = {"sample_weight": subset.weights[rows]} if is_weighted else {}
        model = clone(learner).set_params(**seeds).fit(features[rows], subset.outcome[rows], **options)
        predict = getattr(model, "predict_proba", model.predict)
        return lambda features: np.reshape(predict(features), (len(features), -1))[:, -1]

    return FoldEnsemble(terms, folds, [*map(fit_fold, range(FOLD_COUNT))])


def _build_matrix(terms: Sequence[Term], columns: Floats) -> Floats:
    """Single precision hides the rounding error of standardisation, which would otherwise move a tree's splits."""
    return evaluate_terms(terms, columns, columns.shape[1]).T.astype(np.float32).astype(np.float64)
