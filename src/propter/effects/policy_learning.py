"""Policy learning from doubly robust scores: the tree, its cross-fitted value, and the Qini curve."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.core.errors import InputError
from propter.core.options import BooleanOption, IntegerOption, NumberOption
from propter.core.run import limit_blas_threads
from propter.data.schema import Kind
from propter.data.table import Table
from propter.discovery.record import Discovery
from propter.effects.estimand import Estimand
from propter.effects.estimators.estimate import ALPHA, Estimate
from propter.effects.estimators.learner import OutcomeLearner, predict_in_batches
from propter.effects.estimators.regressions import FOLD_COUNT
from propter.effects.estimators.resampling import assign_folds, hash_rows, subsample_rows
from propter.effects.heterogeneity import MAX_MODELLED_ROWS, EffectScores, compute_effect_scores, describe_heterogeneity
from propter.effects.policy import Policy, PolicyNode, Quantity
from propter.effects.values import format_value, has_levels
from propter.stats.policy_tree import Tree, fit_policy_tree

_MIN_LEAF_SIZE = 30
_MIN_ROWS = 50
_MAX_SPLITS = 200
_SPLIT_PENALTY = 0.5  # In standard errors of the total reward.
_MIN_LEAF_CONTRAST = 3.0  # In standard errors. The split is the best of many.
_THRESHOLD_QUANTILES = np.linspace(0.05, 0.95, 19)
_MAX_QINI_STEPS, _MIN_ROWS_PER_QINI_STEP = 20, 10


class _Split(NamedTuple):
    """The condition that a column is at most `value`; or, if `is_equality`, is `value`, which NaN makes "missing"."""

    column: int
    value: float
    is_equality: bool

    def evaluate(self, values: Floats) -> Bools:
        if math.isnan(self.value):
            return np.isnan(values[self.column])
        return values[self.column] == self.value if self.is_equality else values[self.column] <= self.value

    def format_branches(self, table: Table) -> tuple[str, str]:
        """Return the condition and its negation."""
        variable, values = table.variables[self.column], table.values[self.column]
        name = repr(variable.name)
        if math.isnan(self.value):
            return f"{name} is missing", f"{name} is not missing"
        label, has_missing = format_value(variable, self.value), bool(np.isnan(values).any())
        if not self.is_equality:
            label = str(pd.Timestamp(self.value, unit="D").date()) if variable.kind == Kind.DATE else label
            return f"{name} is at most {label}", f"{name} is over {label}{' or missing' * has_missing}"
        if variable.kind == Kind.BINARY and not has_missing:
            return f"{name} is {label}", f"{name} is {format_value(variable, values[values != self.value][0])}"
        return f"{name} is {label}", f"{name} is not {label}"


def learn_policy(
    result: Discovery,
    estimand: Estimand,
    cost: float = 0.0,
    depth: int = 2,
    minimize: bool | None = False,
    learner: Any = None,
) -> Policy:
    """Implement `Result.learn_policy`. If `minimize` is None, the goal is the direction of the overall effect."""
    cost, depth = NumberOption().check("cost", cost), IntegerOption(low=1, high=3).check("depth", depth)
    with limit_blas_threads(1):
        scores = compute_effect_scores(result, estimand, learner)
        if scores.analysis.estimate.levels is None:
            raise InputError(f"A policy needs a treatment with levels, and {estimand.treatment!r} is numeric.")
        if (row_count := np.count_nonzero(scores.fractions)) < _MIN_ROWS:
            raise InputError(f"A policy needs at least {_MIN_ROWS} rows with overlap, and there are {row_count}.")
        minimize = (
            scores.analysis.estimate.value < 0 if minimize is None else BooleanOption().check("minimize", minimize)
        )
        return _PolicyLearner(scores, cost, depth, minimize).build_policy()


class _PolicyLearner:
    """Arrays have one element for each row with overlap."""

    def __init__(self, scores: EffectScores, cost: float, depth: int, minimize: bool) -> None:
        self._scores, self._cost, self._depth, self._sign = scores, cost, depth, -1 if minimize else 1
        self._sample, self._rows = scores.build_pseudo_outcome_sample()
        self._fractions, self._effects = scores.fractions[self._rows], scores.scores[self._rows]
        self._rewards = self._sign * self._effects - cost * self._fractions
        # Rows are hashed by their observed values, since the scores depend on the rows' order through rounding error.
        self._observed = scores.analysis.sample.take_rows(self._rows)
        keys = hash_rows(replace(self._observed, covariates=self._sample.covariates))
        self._folds = assign_folds(self._sample, keys, FOLD_COUNT)
        values = scores.study.table.values[:, scores.analysis.rows[self._rows]]
        self._splits = [
            split for column in scores.modifiers for split in _list_splits(scores.study.table, values, column)
        ]
        self._conditions = _evaluate_splits(self._splits, values)

    def build_policy(self) -> Policy:
        scores, overall, estimate = self._scores, self._scores.overall, self._scores.analysis.estimate
        assert estimate.levels is not None
        assert estimate.baseline is not None
        everyone = np.ones(len(self._rows), np.bool_)
        tree, p_value = self._fit_tree(everyone), scores.compute_p_value()
        is_treated = tree.predict(self._conditions)
        # A single leaf is not cross-fitted: the interval of the average effect covers its gain, whichever action won.
        for fold in range(FOLD_COUNT if tree.children else 0):
            is_held_out = self._folds == fold
            is_treated[is_held_out] = self._fit_tree(~is_held_out).predict(self._conditions[:, is_held_out])
        baselines = self._fractions * estimate.baseline.value + estimate.baseline.influence[self._rows]
        return Policy(
            cause=overall.cause,
            outcome=overall.outcome,
            treated_level=scores.study.format_level(estimate.levels[1]),
            control_level=scores.study.format_level(estimate.levels[0]),
            target=overall.target,
            share_of=overall.share_of,
            cost=self._cost,
            minimize=self._sign < 0,
            tree=self._describe_tree(tree, "", everyone),
            treated_fraction=float(self._fractions @ tree.predict(self._conditions)),
            value=_to_quantity(self._estimate_mean(baselines + self._sign * is_treated * self._rewards)),
            gain_over_all=_to_quantity(self._estimate_mean(~is_treated * -self._rewards)),
            gain_over_none=_to_quantity(self._estimate_mean(is_treated * self._rewards)),
            qini=self._compute_qini_curve(),
            p_value=p_value,
            modifiers=scores.study.get_names(scores.modifiers),
            diagnostics=[describe_heterogeneity(p_value), *scores.diagnostics],
            _predict=partial(_apply_tree, scores, self._splits, tree),
        )

    def _fit_tree(self, is_training: Bools) -> Tree:
        """Return a single leaf unless the effect varies significantly."""
        rows = subsample_rows(self._observed, is_training, MAX_MODELLED_ROWS)
        rewards, fractions = self._rewards[rows], self._fractions[rows]
        if self._scores.compute_p_value(self._rows[rows]) >= ALPHA:
            return Tree(bool(self._rewards[is_training].sum() > 0))
        residuals, conditions = rewards - fractions * rewards.sum() / fractions.sum(), self._conditions[:, rows]
        strengths = np.array(
            [abs(residuals @ mask) / math.sqrt(mask.sum() * (~mask).sum() or 1) for mask in conditions]
        )
        indices = np.sort(np.argsort(-strengths.astype(np.float32), kind="stable")[:_MAX_SPLITS])
        penalty = _SPLIT_PENALTY * math.sqrt(self._scores.design_effect * (residuals @ residuals))
        tree = fit_policy_tree(conditions[indices], rewards, self._depth, penalty, _MIN_LEAF_SIZE)
        return self._prune_tree(tree, indices, is_training)

    def _prune_tree(self, tree: Tree, split_indices: Ints, rows: Bools) -> Tree:
        """Merge sibling leaves whose effects do not clearly differ, and renumber the splits by `split_indices`."""
        if not tree.children:
            return tree
        split = int(split_indices[tree.split])
        sides = rows & self._conditions[split], rows & ~self._conditions[split]
        left, right = (
            self._prune_tree(child, split_indices, side) for child, side in zip(tree.children, sides, strict=True)
        )
        if not (left.children or right.children):
            first, second = (self._estimate_mean(self._effects, side) for side in sides)
            error = math.hypot(first.standard_error, second.standard_error)
            if left.treats == right.treats or abs(first.value - second.value) < _MIN_LEAF_CONTRAST * error:
                return Tree(tree.treats)
        return Tree(tree.treats, split, (left, right))

    def _estimate_mean(self, terms: Floats, is_included: Bools | bool = True) -> Estimate:
        """Return the mean over the included rows of a quantity whose `terms` are multiplied by the rows' fractions."""
        total = np.sum(self._fractions * is_included)
        mean = float(np.sum(terms * is_included) / total) + 0.0
        influence = is_included * (terms - mean * self._fractions) / total
        leverage = None if (leverage := self._scores.analysis.estimate.leverage) is None else leverage[self._rows]
        return Estimate(mean, influence, "aipw", self._sample.clusters, leverage=leverage)

    def _describe_tree(self, tree: Tree, condition: str, rows: Bools) -> PolicyNode:
        children: tuple[PolicyNode, ...] = ()
        if tree.children:
            texts, holds = (
                self._splits[tree.split].format_branches(self._scores.study.table),
                self._conditions[tree.split],
            )
            children = tuple(map(self._describe_tree, tree.children, texts, (rows & holds, rows & ~holds), strict=True))
        effect = _to_quantity(self._estimate_mean(self._effects, rows))
        return PolicyNode(condition, tree.treats, int(rows.sum()), effect, children)

    def _compute_qini_curve(self) -> pd.DataFrame:
        """Rank each fold by effects that were learned from the other folds (Yadlowsky et al. 2025)."""
        (starts, widths), columns = np.empty((2, len(self._rows))), self._sample.stack_covariates()
        for fold in range(FOLD_COUNT):
            rows = np.flatnonzero(self._folds == fold)
            effects = predict_in_batches(OutcomeLearner().fit(self._sample, self._folds != fold), columns[:, rows])
            ranks = np.unique_inverse(-self._sign * effects.astype(np.float32)).inverse_indices
            masses = np.bincount(ranks, self._fractions[rows]) / self._fractions[rows].sum()
            starts[rows], widths[rows] = (masses.cumsum() - masses)[ranks], masses[ranks]
        fractions = np.linspace(0, 1, min(_MAX_QINI_STEPS, len(self._rows) // _MIN_ROWS_PER_QINI_STEP) + 1)
        probabilities = (((fraction - starts) / widths).clip(0, 1) for fraction in fractions)  # Ties are randomised.
        gains = [self._estimate_mean(self._sign * self._effects * each) for each in probabilities]
        curve = pd.DataFrame([*map(_to_quantity, gains)], columns=["gain", "low", "high"])
        curve.insert(0, "fraction", fractions)
        return curve.assign(random=fractions * gains[-1].value)


def _list_splits(table: Table, values: Floats, column: int) -> Iterator[_Split]:
    """Yield a split at each level, or at rounded quantiles, so that no threshold is the exact value of one row."""
    variable, observed = table.variables[column], values[column][~np.isnan(values[column])]
    if len(observed) < values.shape[1]:
        yield _Split(column, math.nan, True)
    if not len(observed) or not np.ptp(observed):
        return
    if has_levels(variable):
        yield from (_Split(column, level, True) for level in np.unique(observed).tolist())
        return
    thresholds = np.quantile(observed, _THRESHOLD_QUANTILES, method="inverted_cdf")
    spread = np.ptp(thresholds) or np.ptp(observed)
    decimals = 1 - np.floor(np.log10(np.clip(np.abs(thresholds), spread / 100, spread))).astype(int)
    rounded = map(round, thresholds.tolist(), decimals.tolist(), strict=True)
    yield from (_Split(column, threshold, False) for threshold in sorted(set(rounded)))


def _evaluate_splits(splits: list[_Split], values: Floats) -> Bools:
    return np.reshape([split.evaluate(values) for split in splits], (len(splits), values.shape[1])).astype(np.bool_)


def _to_quantity(estimate: Estimate) -> Quantity:
    return Quantity(estimate.value, estimate.low, estimate.high)


def _apply_tree(scores: EffectScores, splits: list[_Split], tree: Tree, rows: Any) -> pd.Series:
    def list_columns(tree: Tree) -> list[int]:
        return (
            [splits[tree.split].column, *(j for child in tree.children for j in list_columns(child))]
            if tree.children
            else []
        )

    table = scores.read_rows(rows, list_columns(tree))
    return pd.Series(tree.predict(_evaluate_splits(splits, table.values)), table.index, name="treat")
