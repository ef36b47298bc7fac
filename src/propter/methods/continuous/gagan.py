"""GAGAN. Adversarial training alone finds the edges; post-processing only prunes them or leaves them undirected."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.extras import require_extra
from propter.core.options import ChoiceOption, IntegerOption
from propter.core.run import Run, limit_blas_threads
from propter.graph.constraints import Constraints
from propter.graph.marks import compute_edge_fractions, convert_adjacency_to_marks
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.continuous import additive_game, linear_game
from propter.methods.continuous.game import TrainingResult
from propter.methods.continuous.thresholding import EQUAL_VARIANCES_ASSUMED, threshold_to_dag
from propter.methods.directions import unorient_reversible_edges
from propter.methods.lingam.orientation import build_linear_score, get_validated_values, orient_by_non_gaussianity
from propter.methods.order.noise_models import build_additive_models, compute_additive_penalty, mark_nonlinear_edges
from propter.methods.order.search import select_parents, sort_by_incoming_weight
from propter.preprocessing.view import SearchView
from propter.scores.score import Score
lazy from propter.methods.continuous import neural_game

_MAX_DIVERGENCE_RATIO = 3  # A generator fits if its divergence is at most this multiple of the true model's.
_MIN_NEURAL_THRESHOLD = 0.1  # Above the error that minibatches leave in a weight.
_LINEAR_GENERATOR_SELECTED = Diagnostic("linear_generator_selected")
_GENERATOR_MISFIT = Diagnostic("generator_misfit")


@dataclass(frozen=True)
class Gagan(Method):
    """Trains a structural model against a discriminator: closed-form, or a network on generated rows (Moss)."""

    name = "gagan"
    assumptions = ("additive noise", "no hidden causes", "no feedback")
    grid: ClassVar = {"l1": (0.01, 0.04, 0.1), "threshold": (None, 0.1, 0.3)}
    late_options = ("threshold",)
    max_columns = 100

    discriminator: str | None = ChoiceOption(
        "A network on generated rows, or Fisher's discriminant with no sampling. By default a network only for "
        "a linear generator with Gaussian noise.",
        choices=("neural", "closed-form"),
    )(None)
    noise: str | None = ChoiceOption(
        "The generator's noise: shapes learnt from the residuals, or if units are kept, Gaussian with equal variances.",
        choices=("learnt", "gaussian"),
    )(None)
    generator: str = ChoiceOption("The form of each effect.", choices=("linear", "nonlinear"))("linear")
    l1: float | None = options.l1(None)
    threshold: float | None = options.threshold(None)
    iterations: int | None = options.iterations(None)
    seeds: int = IntegerOption("How many generators are trained side by side.", 1, 64)(4)

    def resolve(self, table: SearchView) -> tuple[Method, list[Diagnostic]]:
        is_neural = self._is_neural(table)
        diagnostic = Diagnostic("neural_discriminator_used" if is_neural else "closed_form_discriminator_used")
        return replace(self, discriminator="neural" if is_neural else "closed-form"), [diagnostic]

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        get_validated_values(table, repr(self.name))
        with limit_blas_threads(1):  # The matrices are small, and threads would change the rounding.
            if self._is_neural(table):
                return self._fit_neural(table, constraints, run)
            if self.generator == "nonlinear":
                return self._fit_additive(not self._is_noise_gaussian(table), table, constraints, run)
            return self._fit_linear(table, constraints, run)[0]

    def _is_noise_gaussian(self, table: SearchView) -> bool:
        return self.noise == "gaussian" or (self.noise is None and table.keeps_units)

    def _is_neural(self, table: SearchView) -> bool:
        """Return whether the discriminator is neural, after checking that it supports `generator` and `noise`."""
        match self.discriminator, self.generator, self.noise:
            case "neural", "nonlinear", _:
                raise InputError("discriminator=neural needs generator=linear. Use discriminator=closed-form.")
            case "closed-form", "linear", "gaussian":
                raise InputError("noise=gaussian needs discriminator=neural or generator=nonlinear.")
            case None, "linear", _:
                return self._is_noise_gaussian(table)
        return self.discriminator == "neural"

    def _fit_linear(self, table: SearchView, constraints: Constraints, run: Run) -> tuple[Fit, Bools]:
        """Return the fit of the linear generator with the least penalised divergence, and its DAG."""
        step_count, score = self.iterations or linear_game.STEPS, build_linear_score(table, None)
        subsample = table.thin_rows(linear_game.MAX_ROWS)
        training = run.shared(
            self.costly_part,
            lambda: linear_game.train_generators(subsample, constraints, self.l1, step_count, self.seeds, run),
        )
        dags = [self._prune_edges(weights, score, table, constraints, run) for weights in training.strengths]
        pairs = constraints.allowed_parents | constraints.allowed_parents.T
        edge_penalty = score.edge_penalty / (2 * table.row_count)
        divergences = np.array([linear_game.compute_dag_divergence(dag, subsample, pairs) for dag in dags])
        best = int(np.argmin(divergences + edge_penalty * np.sum(dags, axis=(1, 2))))
        fit = _combine_seeds(
            [orient_by_non_gaussianity(table, constraints, run, dag, None, None) for dag in dags], best, training
        )
        fit.notes += _diagnose_misfit(dags[best], subsample, pairs, edge_penalty, run)
        return fit, dags[best]

    def _fit_additive(self, is_noise_learnt: bool, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        models = build_additive_models(table)
        game, score = additive_game.AdditiveGame(models), models.build_score(compute_additive_penalty(table))
        edge_penalty, step_count = score.edge_penalty / (2 * table.row_count), self.iterations or additive_game.STEPS
        l1, units = edge_penalty if self.l1 is None else self.l1, None if is_noise_learnt else table.units
        training = run.shared(
            self.costly_part, lambda: game.train_generators(constraints, l1, units, step_count, self.seeds, run)
        )
        if not is_noise_learnt:
            dags = [threshold_to_dag(strengths, self.threshold, constraints) for strengths in training.strengths]
            fits = [_orient_by_variances(dag, table, constraints) for dag in dags]
            return _combine_seeds(fits, _find_typical_seed(dags), training)
        dags = [self._prune_edges(strengths, score, table, constraints, run) for strengths in training.strengths]
        # A linear effect with skewed noise has a nonlinear reverse regression, which biases the gates against it.
        linear_fit, linear_dag = replace(self, generator="linear")._fit_linear(table, constraints, run)
        *costs, linear_cost = (game.compute_divergence(dag) + edge_penalty * dag.sum() for dag in [*dags, linear_dag])
        if _GENERATOR_MISFIT not in linear_fit.notes and linear_cost < min(costs):
            return replace(linear_fit, notes=[_LINEAR_GENERATOR_SELECTED, *linear_fit.notes])
        fits = [unorient_reversible_edges(dag, table, constraints, mark_nonlinear_edges(models, dag)) for dag in dags]
        return _combine_seeds(fits, int(np.argmin(costs)), training)

    def _fit_neural(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        """Fit the published form. Its edges are the generator's thresholded weights, and no score prunes them."""
        require_extra("neural", f"The neural discriminator of {self.name!r}")
        is_gaussian, subsample = self._is_noise_gaussian(table), table.thin_rows(linear_game.MAX_ROWS)
        noise = neural_game.NoiseModel(is_gaussian, table.units if is_gaussian and table.keeps_units else None)
        rows, allowed = subsample.centred_imputed_values.T, constraints.allowed_parents.T
        step_count = self.iterations or neural_game.STEPS
        training = run.shared(
            self.costly_part,
            lambda: neural_game.train_generators(rows, allowed, noise, self.l1, step_count, self.seeds, run),
        )
        default_threshold = max(3 / subsample.median_effective_row_count**0.5, _MIN_NEURAL_THRESHOLD)
        threshold = default_threshold if self.threshold is None else self.threshold
        dags = [threshold_to_dag(strengths, threshold, constraints) for strengths in training.strengths]
        best = _find_typical_seed(dags)
        if is_gaussian:
            return _combine_seeds([_orient_by_variances(dag, table, constraints) for dag in dags], best, training)
        fits = [orient_by_non_gaussianity(table, constraints, run, dag, None, None) for dag in dags]
        fits[best].notes += _diagnose_misfit(dags[best], subsample, allowed | allowed.T, threshold**2, run)
        return _combine_seeds(fits, best, training)

    def _prune_edges(
        self, strengths: Floats, score: Score, table: SearchView, constraints: Constraints, run: Run
    ) -> Bools:
        """Return the generator's edges that exceed `threshold`, or by default those that improve `score`."""
        if self.threshold is None:
            support = threshold_to_dag(strengths, 0.0, constraints)
            order = sort_by_incoming_weight(support * 1.0, constraints.precedes)
            dag = select_parents(table, replace(score, candidates=support.T), constraints, order, run)
            if not run.stopped:
                return dag
        return threshold_to_dag(strengths, self.threshold, constraints)


def _diagnose_misfit(dag: Bools, table: SearchView, pairs: Bools, tolerance: float, run: Run) -> list[Diagnostic]:
    """Return a diagnostic if no linear generator fits `dag`. `tolerance` is the divergence of one pruned edge."""
    max_divergence = _MAX_DIVERGENCE_RATIO * linear_game.compute_null_divergence(table, pairs) + tolerance
    is_misfit = not run.stopped and linear_game.compute_dag_divergence(dag, table, pairs) > max_divergence
    return [_GENERATOR_MISFIT] if is_misfit else []


def _orient_by_variances(dag: Bools, table: SearchView, constraints: Constraints) -> Fit:
    """Return `dag` if units are kept, because equal noise variances identify it, and else its equivalence class."""
    if table.keeps_units:
        return Fit(convert_adjacency_to_marks(dag), notes=[EQUAL_VARIANCES_ASSUMED])
    return unorient_reversible_edges(dag, table, constraints)


def _find_typical_seed(dags: list[Bools]) -> int:
    """Return the index of the graph that is nearest to the mean of `dags`."""
    return int(np.abs(dags - np.mean(dags, axis=0)).sum(axis=(1, 2)).argmin())


def _combine_seeds(fits: list[Fit], best: int, training: TrainingResult) -> Fit:
    """Return `fits[best]`, with each edge's frequency over all seeds as its probability."""
    frequencies = np.mean([compute_edge_fractions(fit.marks) for fit in fits], axis=0)
    return replace(fits[best], probabilities=frequencies, curves=training.curves)
