"""LiNG-DG: linear, non-Gaussian models that may have cycles (Lacerda, Spirtes, Ramsey and Hoyer 2008)."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.options import ChoiceOption, IntegerOption
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import ARROW, Rule, convert_adjacency_to_marks
from propter.graph.types import GraphType
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.constraint.pc import orient_by_constraints
from propter.methods.lingam.enumeration import enumerate_models
from propter.methods.lingam.orientation import get_validated_values
from propter.methods.lingam.permutations import find_best_assignment
from propter.methods.lingam.recordings import denoise_recordings
from propter.methods.lingam.resampling import bootstrap_unmixing, refit_equations
from propter.methods.order.boss import Boss
from propter.preprocessing.normality import flag_gaussian, is_mostly_gaussian
from propter.preprocessing.view import SearchView
from propter.stats.correlation import compute_correlation
from propter.stats.ica import fit_ica
from propter.stats.quantiles import compute_critical_z

# A weight's magnitude is measured with both of its noise terms scaled to variance 1. Tuned on benchmarks/feedback.py.
_MIN_WEIGHT, _MIN_WEIGHT_IF_AUTOCORRELATED = 0.1, 0.25
_RESIDUAL_CORRELATION_CRITICAL_Z = 5.0


class _Sources(NamedTuple):
    """The independent components, in the order of the variables that they are assigned to."""

    unmixing: Floats
    bootstrap_unmixings: Floats
    is_gaussian: Bools


@dataclass(frozen=True)
class LingDg(Method):
    """Finds every linear model, with or without feedback, that explains the data (Lacerda et al. 2008)."""

    name = "ling-dg"
    assumptions = ("linear effects", "non-Gaussian noise", "no hidden causes", "rows are equilibria", "no self-loops")
    allows_feedback = True
    grid: ClassVar = {"threshold": (0, 0.05, 0.1, 0.15, 0.2, 0.3)}
    late_options = ("alpha", "threshold", "search")
    max_columns = 500

    alpha: float = options.alpha(0.01)
    threshold: float | None = options.threshold(None)
    bootstraps: int = IntegerOption("The resamples behind the test for zero weights.", 10)(100)
    search: str = ChoiceOption("How to list the permutations.", choices=("rooks", "k-best"))("rooks")
    iterations: int = options.iterations(500)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        get_validated_values(table, repr(self.name))
        denoised = denoise_recordings(table)
        sources = run.shared(self.costly_part, lambda: self._estimate_sources(denoised, constraints, run))
        if isinstance(sources, Diagnostic):
            fit = replace(_fit_skeleton(table, constraints, run), notes=[sources])
        else:
            fit = self._fit_equations(sources, denoised, constraints)
            if sources.is_gaussian.sum() > 1:
                fit = _unorient_gaussian_variables(fit, sources.is_gaussian, table, constraints, run)
        return replace(fit, graph_type=GraphType.CYCLIC)

    def _estimate_sources(self, table: SearchView, constraints: Constraints, run: Run) -> _Sources | Diagnostic:
        """Return each variable's noise term by ICA, or the reason why ICA cannot identify them."""
        values = table.centred_imputed_values
        run.report_progress("Separating the noise")
        components = fit_ica(values, run, self.iterations)
        if run.stopped:
            return Diagnostic("ling_dg_ica_timed_out")
        is_gaussian = flag_gaussian(components.unmixing @ values, table, from_ica=True)
        if is_mostly_gaussian(is_gaussian):
            return Diagnostic("ling_dg_noise_gaussian")
        if not components.converged and is_gaussian.sum() < 2:
            return Diagnostic("ling_dg_ica_not_converged")
        replicates = bootstrap_unmixing(values, components.unmixing, table.block_length, self.bootstraps, run)
        assignment = _assign_sources(components.unmixing, constraints)
        return _Sources(components.unmixing[assignment], replicates[:, assignment], is_gaussian[assignment])

    def _fit_equations(self, sources: _Sources, table: SearchView, constraints: Constraints) -> Fit:
        support, diagnostics = self._select_support(sources, table)
        support = (support & ~constraints.forbidden.T) | constraints.required.T
        equations = refit_equations(
            sources.unmixing, support | np.eye(table.column_count, dtype=np.bool_), table.covariance
        )
        fit = enumerate_models(equations, table, constraints, use_rooks=self.search == "rooks")
        fit.notes += diagnostics
        return fit

    def _select_support(self, sources: _Sources, table: SearchView) -> tuple[Bools, list[Diagnostic]]:
        """Return the entries of the unmixing matrix that pass a bootstrap test and exceed a minimum magnitude.

        The minimum is needed because, with many rows, measurement artefacts pass the test.
        """
        unmixing, replicates, _ = sources
        magnitudes = np.abs(unmixing / np.diag(unmixing)) * ~np.eye(table.column_count, dtype=np.bool_)
        if self.threshold is not None:
            lower, upper = np.quantile(replicates, [self.alpha / 2, 1 - self.alpha / 2], axis=0)
            return (lower * upper > 0) & (magnitudes > self.threshold), []
        # The paper's percentile interval is noisy with few resamples. This z test is Bonferroni-corrected by equation.
        is_significant = np.abs(unmixing) > compute_critical_z(self.alpha, table.column_count) * replicates.std(axis=0)
        # Autocorrelated rows suggest slow sensors, which mix one column into another.
        min_weight = _MIN_WEIGHT if table.autocorrelation is None else _MIN_WEIGHT_IF_AUTOCORRELATED
        support = _add_missed_edges(is_significant & (magnitudes > min_weight), unmixing, table, min_weight)
        if dropped_count := np.count_nonzero(is_significant & (magnitudes > _MIN_WEIGHT) & ~support):
            return support, [Diagnostic.create("small_weights_dropped", weight_count=dropped_count)]
        return support, []


def _add_missed_edges(support: Bools, unmixing: Floats, table: SearchView, min_correlation: float) -> Bools:
    """Add an edge wherever two noise terms remain correlated, in the direction that ICA favours.

    With nearly Gaussian noise, a weight can fail the bootstrap test although the covariances alone show its edge.
    """
    support, magnitudes = support | np.eye(table.column_count, dtype=np.bool_), np.abs(unmixing / np.diag(unmixing))
    threshold = np.maximum(min_correlation, _RESIDUAL_CORRELATION_CRITICAL_Z / np.sqrt(table.effective_row_counts))
    for _ in range(2 * table.column_count):
        equations = refit_equations(unmixing, support, table.covariance)
        noise_correlation = np.abs(compute_correlation(equations @ table.covariance @ equations.T))
        candidate_weights = magnitudes * (noise_correlation > threshold) * ~(support | support.T)
        if not candidate_weights.any():
            break
        support.flat[np.argmax(candidate_weights * noise_correlation)] = True
    return support


def _assign_sources(unmixing: Floats, constraints: Constraints) -> Ints:
    """Return each variable's source, penalising assignments that would give it a forbidden parent."""
    magnitudes = np.abs(unmixing) / np.linalg.norm(unmixing, axis=0)
    return find_best_assignment(magnitudes * np.exp(-10 * magnitudes @ constraints.forbidden))


def _fit_skeleton(table: SearchView, constraints: Constraints, run: Run) -> Fit:
    """Return the skeleton that BOSS finds, oriented by `constraints` alone."""
    graph = orient_by_constraints(Boss().fit(table, constraints, run).marks != 0, constraints)
    return Fit(graph.marks, graph.rules)


def _unorient_gaussian_variables(
    fit: Fit, is_gaussian: Bools, table: SearchView, constraints: Constraints, run: Run
) -> Fit:
    """Replace the edges into variables with Gaussian noise by those of the skeleton.

    Gaussian sources are identified only up to a rotation, so the equations of their variables are not identified.
    """
    skeleton = _fit_skeleton(table, constraints, run).marks * (is_gaussian | is_gaussian[:, None])
    identified = (fit.marks & ARROW > 0) & ~is_gaussian
    marks = np.where(identified | identified.T, convert_adjacency_to_marks(identified), skeleton)
    columns = sorted(table.names[j] for j in np.flatnonzero(is_gaussian))
    diagnostic = Diagnostic.create("ling_dg_noise_partly_gaussian", columns)
    return Fit(marks.astype(np.int8), identified * np.int8(Rule.NOISE_SHAPE), notes=[diagnostic])
