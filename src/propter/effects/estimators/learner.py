"""The outcome learner of nuisance models, mechanisms and conditional effects: a cross-validated stack.

It starts as one GLM. Boosted trees, and a model for each treatment arm, are fitted only if score tests find that the
GLM lacks fit, and are weighted by their out-of-fold predictions (Breiman 1996; van der Laan, Polley and Hubbard 2007).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.effects.estimators.features import is_binary
from propter.effects.estimators.groupings import find_assignment_clusters
from propter.effects.estimators.regressions import (
    PENALTIES,
    GlmRegression,
    Regression,
    TrainingSet,
    can_predict,
    fit_boosted_trees,
    fit_estimator,
    fit_glm_regression,
)
from propter.effects.estimators.resampling import MAX_TRAINING_ROWS, subsample_rows
from propter.effects.estimators.sample import Sample
from propter.stats.lack_of_fit import compute_linear_p_value, compute_nonlinear_p_value
from propter.stats.simplex import fit_simplex_weights

_ALPHA = 0.05
_MIN_ROWS_FOR_TREES = 200
_MIN_ROWS_FOR_ARM_MODEL = 30
_MIN_EXPLAINED_FRACTION = 0.01  # Trees are worth their time if one pattern explains this much of the residuals.
_BATCH_SIZE = 20_000


@dataclass(frozen=True, eq=False)
class Stack:
    """A convex combination of regressions."""

    members: Sequence[Regression]
    weights: Floats

    def predict(self, columns: Floats, rows: Ints | None = None) -> Floats:
        return self.weights @ np.array([member.predict(columns, rows) for member in self.members])


@dataclass(frozen=True, eq=False)
class ArmRegressions:
    """A regression for each value of the first covariate, which is 0 or 1."""

    members: Sequence[Regression]

    def predict(self, columns: Floats, rows: Ints | None = None) -> Floats:
        means = np.empty(columns.shape[1])
        for arm, member in enumerate(self.members):
            if (is_in_arm := (columns[0] > 0.5) == arm).any():
                means[is_in_arm] = member.predict(columns[:, is_in_arm], None if rows is None else rows[is_in_arm])
        return means


@dataclass(frozen=True)
class OutcomeLearner:
    """Fits the conditional mean of a sample's outcome, given its covariates, which have no missing values.

    Attributes:
        estimator: a scikit-learn estimator that replaces the stack.
        penalties: the ridge penalties that the GLM of all the rows may choose from, besides none.
        max_row_count: the stack is fitted to a subsample of this size.
        is_thorough: also separate the arms for weak heterogeneity, and then fit their trees with no score test.
        allows_trees: if false, only GLMs are fitted.
    """

    estimator: Any = None
    penalties: Sequence[float] = PENALTIES
    max_row_count: int = MAX_TRAINING_ROWS
    is_thorough: bool = False
    allows_trees: bool = True

    def fit(self, sample: Sample, is_training: Bools | None = None) -> Regression:
        is_training = np.ones(sample.row_count, np.bool_) if is_training is None else is_training
        if can_predict(self.estimator, sample.outcome[is_training]):
            rows = np.flatnonzero(is_training)
            return fit_estimator(TrainingSet(sample, rows, sample.take_rows(rows)), self.estimator)
        strata = [is_training]
        if is_binary(sample.outcome[is_training]):
            strata = [is_training & (sample.outcome == value) for value in (0, 1)]
        glm = fit_glm_regression(self.draw_training_set(sample, strata), self.penalties)
        return _stack_members(glm.training, self._add_trees(glm))

    def fit_arms(self, sample: Sample, arms: Bools) -> Regression:
        """Fit to two `arms`, which are masks of rows. The first covariate must be the indicator of the second arm.

        The arms share one model, unless a score test finds that the effect varies.
        """
        if can_predict(self.estimator, sample.outcome[arms.any(axis=0)]):
            return ArmRegressions([self.fit(sample, arm) for arm in arms])
        training = replace(self.draw_training_set(sample, list(arms)), has_treatment=True)
        pooled = fit_glm_regression(training, self.penalties)
        is_small = training.subset.clusters or arms.sum(axis=1).min() < _MIN_ROWS_FOR_ARM_MODEL
        if is_small or not _has_interactions(pooled, self.is_thorough):
            return _stack_members(training, self._add_trees(pooled))
        members = [(glm.training, self._add_trees(glm, self.is_thorough)) for glm in self.fit_arm_glms(sample, arms)]
        return ArmRegressions([_stack_members(training, [pooled, *own]) for training, own in members])

    def fit_arm_glms(self, sample: Sample, arms: Bools) -> list[GlmRegression]:
        return [fit_glm_regression(self.draw_training_set(sample, [arm])) for arm in arms]

    def draw_training_set(self, sample: Sample, strata: Sequence[Bools]) -> TrainingSet:
        """Subsample each stratum, so that a rare one stays whole."""
        sample = replace(sample, fixed_effects=(), clusters=tuple(find_assignment_clusters(sample)))
        draws = [subsample_rows(sample, stratum, self.max_row_count // len(strata)) for stratum in strata]
        weights = [
            sample.weights[rows] * mask.sum() / max(len(rows), 1) for rows, mask in zip(draws, strata, strict=True)
        ]
        rows = np.concatenate(draws)
        return TrainingSet(sample, rows, replace(sample.take_rows(rows), sample_weight=np.concatenate(weights)))

    def _add_trees(self, glm: GlmRegression, is_forced: bool = False) -> list[Regression]:
        # Where treatment is assigned by cluster, trees would learn the clusters from their covariates.
        if not self.allows_trees or len(glm.residuals) < _MIN_ROWS_FOR_TREES or glm.training.subset.clusters:
            return [glm]
        p_value = (
            0
            if is_forced
            else compute_nonlinear_p_value(glm.covariate_features, glm.residuals, _MIN_EXPLAINED_FRACTION)
        )
        return [glm, fit_boosted_trees(glm.training)] if p_value < _ALPHA else [glm]


def predict_in_batches(model: Regression, columns: Floats, *, is_out_of_fold: bool = False) -> Floats:
    """Return the predictions in bounded memory. If `is_out_of_fold`, `columns` are those of all the sample's rows."""
    rows = np.arange(columns.shape[1])
    batches = (slice(start, start + _BATCH_SIZE) for start in range(0, max(len(rows), 1), _BATCH_SIZE))
    return np.concatenate(
        [model.predict(columns[:, batch], rows[batch] if is_out_of_fold else None) for batch in batches]
    )


def predict_arms(model: Regression, columns: Floats, *, is_out_of_fold: bool = False) -> Floats:
    """Return the mean outcome in each arm of a model from `fit_arms`. `columns` omit the arm's indicator."""
    inputs = (np.vstack([np.full(columns.shape[1], arm), columns]) for arm in (0.0, 1.0))
    return np.array([predict_in_batches(model, each, is_out_of_fold=is_out_of_fold) for each in inputs])


def _has_interactions(pooled: GlmRegression, is_thorough: bool) -> bool:
    """Return whether the treatment is in a selected product, or the residuals depend on one."""
    if any(len(term) > 1 and any(factor.column == 0 for factor in term) for term in pooled.terms):
        return True
    treatment_residuals = pooled.fit.inverse_hessian[1] @ pooled.fit.features  # Up to scale (Frisch-Waugh-Lovell).
    features, products = pooled.covariate_features, pooled.residuals * treatment_residuals
    if is_thorough:
        return min(compute_linear_p_value(features, products), compute_nonlinear_p_value(features, products)) < _ALPHA
    return compute_nonlinear_p_value(features, products, _MIN_EXPLAINED_FRACTION) < _ALPHA


def _stack_members(training: TrainingSet, members: Sequence[Regression]) -> Regression:
    """Return the convex combination with the least out-of-fold squared error."""
    if len(members) == 1:
        return members[0]
    subset, columns = training.subset, training.columns
    predictions, roots = np.array([member.predict(columns, training.rows) for member in members]), subset.weights**0.5
    weights = fit_simplex_weights(roots * subset.outcome, roots * predictions, ridge=0)
    return Stack([*compress(members, weights > 0)], weights[weights > 0])
