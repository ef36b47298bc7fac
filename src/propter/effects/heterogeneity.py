"""What conditional effects and policies share: the overall estimate, its doubly robust scores, and the modifiers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.data.table import Table
from propter.discovery.record import Discovery
from propter.effects.analysis import Analysis
from propter.effects.conditional_mean import InputEncoder
from propter.effects.effect import Effect
from propter.effects.estimand import Estimand, EstimationOptions
from propter.effects.estimation import find_impossibility, plan_strategies, summarise_readings
from propter.effects.estimators.estimate import ALPHA
from propter.effects.estimators.resampling import subsample_rows
from propter.effects.estimators.sample import Sample
from propter.effects.identification import Route
from propter.effects.observations import read_new_rows
from propter.effects.population import select_population
from propter.effects.readings import estimate_readings
from propter.effects.screening import compute_association
from propter.effects.study import Study, build_covariate
from propter.effects.subgroups import list_modifiers
from propter.effects.substitution import substitute_copies
from propter.stats.lack_of_fit import compute_linear_p_value, compute_nonlinear_p_value

MAX_MODELLED_ROWS = 100_000

_MAX_LEVELS = 100
_MAX_IMBALANCE = 3.0  # In standard errors.


@dataclass(frozen=True, eq=False)
class EffectScores:
    """The overall estimate as a sum over the rows of `analysis`.

    Attributes:
        modifiers: the pre-treatment columns, in name order.
        fractions: each row's weight in the estimate. They sum to 1, and are 0 in rows without overlap.
        scores: each row's unbiased estimate of its conditional effect, times its fraction.
    """

    study: Study
    analysis: Analysis
    overall: Effect
    modifiers: list[int]
    fractions: Floats
    scores: Floats
    diagnostics: list[Diagnostic]

    @cached_property
    def encoder(self) -> InputEncoder:
        return InputEncoder(self.study.build_covariates(self.modifiers, self.analysis.rows), len(self.scores))

    @cached_property
    def design_effect(self) -> float:
        """The factor by which clustering inflates the estimate's variance."""
        estimate = self.analysis.estimate
        return max(estimate.standard_error**2 / (estimate.influence @ estimate.influence or np.inf), 1.0)

    def compute_p_value(self, rows: Ints | None = None) -> float:
        """Test on `rows`, by default all, whether the conditional effect is the same at all values of the modifiers."""
        rows = subsample_rows(self.analysis.sample, self.fractions > 0, MAX_MODELLED_ROWS) if rows is None else rows
        fractions, scores, features = self.fractions[rows], self.scores[rows], self.encoder.linear_features[1:, rows]
        residuals = scores - fractions * scores.sum() / fractions.sum()
        if np.linalg.norm(residuals) <= 1e-9 * np.linalg.norm(scores):  # An exact fit leaves only rounding error.
            return 1.0
        tests = compute_linear_p_value, compute_nonlinear_p_value
        p_values = [test(features, residuals, design_effect=self.design_effect) for test in tests]
        return min(2 * min(p_values), 1.0)

    def build_pseudo_outcome_sample(self) -> tuple[Sample, Ints]:
        """Return the weighted regression of the scores on the modifiers (the DR- or R-learner), and its rows."""
        rows = np.flatnonzero(self.fractions > 1e-9 * self.fractions.mean())
        sample = replace(self.analysis.sample, covariates=tuple(self.encoder.covariates)).take_rows(rows)
        outcome, clusters = self.scores[rows] / self.fractions[rows], self.analysis.estimate.clusters
        sample = replace(sample, outcome=outcome, sample_weight=self.fractions[rows])
        return replace(sample, clusters=tuple(codes[rows] for codes in clusters)), rows

    def read_rows(self, rows: Any, columns: list[int]) -> Table:
        """Return new `rows`, or the table's own for None. Raise if they lack one of `columns` that the table has."""
        table = self.study.table
        new_rows = table if rows is None else read_new_rows(self.study.result, rows)
        for column in columns:
            if np.isnan(new_rows.values[column]).all() and not np.isnan(table.values[column]).any():
                raise InputError(f"The rows have no value of {table.names[column]!r}, which the prediction needs.")
        return new_rows


def compute_effect_scores(result: Discovery, estimand: Estimand, learner: Any = None) -> EffectScores:
    """Estimate the effect as `Result.effect` does, or raise an `InputError` unless that is by adjustment."""
    if result.source.design.lags:
        raise InputError("Conditional effects and policies need rows without lags. For a series, use `effect`.")
    study, options = Study(substitute_copies(result, estimand), estimand), EstimationOptions(learner=learner)
    strategies, population = plan_strategies(study), select_population(study.table, None)
    if reason := study.find_ambiguous_censoring(study.query.outcome) or find_impossibility(study, strategies):
        raise InputError(f"There is no overall effect to break down. {reason}")
    readings = estimate_readings(study, strategies, population, learner)
    overall, analysis = summarise_readings(study, readings, population, options), readings[0].analysis
    if analysis is None or overall.route in (None, "graph"):
        raise InputError(f"There is no overall effect to break down. {overall}")
    if analysis.strategy.route is not Route.ADJUSTMENT:
        raise InputError(
            f"Conditional effects and policies need an effect that adjustment identifies, and this one has the route "
            f"{overall.route!r}. Use `subgroups`."
        )

    estimate, weights = analysis.estimate, analysis.sample.weights
    if estimate.estimator in ("aipw", "difference_in_means"):
        fractions = weights * estimate.retained
    else:  # A regression weights each row by its squared treatment residual.
        assert estimate.outcome_weights is not None
        fractions = estimate.outcome_weights**2 / weights
    fractions = fractions / fractions.sum()
    modifiers, assumed = _select_modifiers(study, analysis, list_modifiers(study, readings))
    diagnostics = list(_diagnose_assumptions(study, analysis, overall, modifiers, assumed))
    scores = fractions * estimate.value + estimate.influence
    return EffectScores(study, analysis, overall, modifiers, fractions, scores, diagnostics)


def describe_heterogeneity(p_value: float) -> Diagnostic:
    return Diagnostic.create("effect_varies" if p_value < ALPHA else "effect_may_be_constant", p_value=p_value)


def _select_modifiers(study: Study, analysis: Analysis, candidates: list[int]) -> tuple[list[int], list[int]]:
    """Return the columns with evidence that they precede the treatment, and those whose only evidence is balance."""
    table, rows, treatment = study.table, analysis.rows, analysis.sample.treatment
    ordered = {*analysis.covariates, *study.structure.find_known_predecessors(study.query.treatment)}
    if study.structure.is_user_graph:
        ordered.update(candidates)

    def is_balanced(column: int) -> bool:
        covariate = build_covariate(table, column, rows)
        missingness = covariate._replace(values=1.0 * np.isnan(covariate.values))
        arms = [1.0 * (treatment == level) for level in study.levels[1:]] if study.levels else [treatment]
        correlation = max(compute_association(each, arm) for each in (covariate, missingness) for arm in arms)
        return bool(correlation * np.sqrt(len(rows)) <= _MAX_IMBALANCE)

    def has_few_levels(column: int) -> bool:
        _, values, is_categorical = build_covariate(table, column, rows)
        return not is_categorical or len(np.unique(values)) <= _MAX_LEVELS

    assumed = [column for column in candidates if study.is_randomized and column not in ordered and is_balanced(column)]
    modifiers = {*analysis.covariates, *ordered.intersection(candidates), *assumed}
    return study.sort_nodes(filter(has_few_levels, modifiers)), [*filter(has_few_levels, assumed)]


def _diagnose_assumptions(
    study: Study, analysis: Analysis, overall: Effect, modifiers: list[int], assumed: list[int]
) -> Iterator[Diagnostic]:
    treatment = study.estimand.treatment
    if overall.possible and overall.possible[0].condition:
        yield Diagnostic.create("conditional_on_graph", condition=overall.possible[0].condition)
    if not modifiers:
        yield Diagnostic.create("no_effect_modifiers", treatment=treatment)
    if assumed:
        yield Diagnostic.create("modifiers_assumed_pre_treatment", study.get_names(assumed), treatment=treatment)
    if trimmed_count := len(analysis.rows) - len(analysis.target_rows):
        yield Diagnostic.create("conditional_effects_lack_overlap", row_count=trimmed_count)
