"""The order searches whose results are Enes's features. Each assumes a different class of mechanisms."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import kernel
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.equivalence import compute_equivalence_class, find_dag_extension
from propter.graph.marks import ARROW, Rule, convert_adjacency_to_marks
from propter.methods.constraint.adjacency_lists import AdjacencyLists
from propter.methods.directions import compute_direction_rules
from propter.methods.order.moves import FittedOrder
from propter.methods.order.search import fit_fixed_order, search_orders, sort_by_incoming_weight
from propter.methods.screening import select_top_entries
from propter.preprocessing.moments import compute_linear_moments
from propter.preprocessing.view import SearchView
from propter.scores import SCORES, build_bic_score, choose_default_score
from propter.scores.family import (
    Family,
    compute_addition_delta,
    compute_removal_delta,
    find_parent_slot,
    load_family,
    reset_family,
)
from propter.scores.noise import NoiseModels, fill_residuals
from propter.scores.penalties import Penalty, compute_excess_penalty
from propter.scores.score import Score
from propter.stats.factors import fit_leading_factor
from propter.stats.least_squares import fit_edge_coefficients
from propter.stats.moments import Moments

_MAX_RESTARTS = 60
_TIE_TOLERANCE = 1e-3  # In deviance.
_POWER_ITERATIONS = 40
# Of the test for nonlinear effects. A few columns fail it in a linear table, where the Gaussian search has erred.
_MAX_TESTED_ROWS, _MAX_LINEAR_Z_SCORE, _MAX_NONLINEAR_FRACTION = 2000, 5.5, 0.1


@dataclass(frozen=True)
class SearchSettings:
    """The searches' hyperparameters. Weights are valid only for their own settings, and store them by field name.

    Attributes:
        linear_rows, nonlinear_rows: the maximum sample sizes of the linear Gaussian searches and of the others.
        penalties: the BIC penalty multipliers of the linear Gaussian searches. The first is the primary one.
        linear_restarts, nonlinear_restarts: the minimum restart counts.
        restart_width: the maximum column count at which searches restart. In a wider table they share orders.
        rows_a_curve: the rows needed for each nonlinear basis function of a column.
        most_curves: the maximum number of such basis functions for a column.
        most_features: the maximum total size of the bases, whose covariance dominates a wide table's memory use.
        closest: the number of most dependent columns that screening proposes as a column's parents.
        most_candidates, most_parents: the maximum numbers of screened candidates and of parents, for each column.
        most_triplets: the maximum number of triplets for each edge.
        restart_budget: restarts times squared column count. Narrow tables use it up, so the seed does not matter.
    """

    linear_rows: int = 20_000
    nonlinear_rows: int = 4000
    penalties: tuple[float, ...] = (2.0, 1.0, 4.0)
    linear_restarts: int = 5
    nonlinear_restarts: int = 2
    restart_width: int = 150
    rows_a_curve: int = 60
    most_curves: int = 6
    most_features: int = 10_000
    closest: int = 8
    most_candidates: int = 12
    most_parents: int = 7
    most_triplets: int = 10
    restart_budget: int = 6000


class SearchResult(NamedTuple):
    """The best graph of one search."""

    score: Score
    state: FittedOrder
    dag: Bools
    rules: Ints  # The `Rule` that orients each edge in the CPDAG, or 0 if it is undirected.

    @property
    def cpdag_weights(self) -> Floats:
        """1 for each compelled edge, and 0.5 in both directions for each undirected one."""
        is_undirected = self.dag & (self.rules == 0)
        return np.where(is_undirected | is_undirected.T, np.float32(0.5), self.dag)


class SearchEnsemble:
    """Runs every search. The linear Gaussian ones consider all pairs, and help to screen the pairs for the others.

    Attributes:
        table, sample: the rows for the linear Gaussian searches, and the subsample for the others.
        gaussian_on_values, gaussian_on_ranks: linear Gaussian, on values and on normal scores, one for each penalty.
        deflated: linear Gaussian, on normal scores with the leading factor removed.
        loadings: each column's loading on that factor, by probabilistic PCA.
        non_gaussian: linear, with any noise distribution.
        additive, additive_ranked: additive models with Gaussian noise, on values and on normal scores.
        additive_non_gaussian: an additive model with any noise distribution.
        heteroscedastic, heteroscedastic_ranked: the same, with a noise scale that depends on the parents.
        discrete: for a categorical table, the searches with multinomial scores, by feature prefix.
        is_wide_and_linear: whether the table is wide and shows no nonlinear effects, so that searches share orders.
        dependence: a nonlinear measure of each pair's marginal dependence.
        candidates: the pairs that pass screening.
        averaged_cpdag: each edge's weighted frequency among linear Gaussian graphs from the other searches' orders.
    """

    def __init__(self, table: SearchView, constraints: Constraints, run: Run, settings: SearchSettings) -> None:
        self.table = table.thin_rows(settings.linear_rows)
        self.sample = self.table.thin_rows(settings.nonlinear_rows)
        self.constraints, self.run, self.settings = constraints, run, settings
        self._direction_rules = compute_direction_rules(self.table, constraints)
        # Without this penalty, the searches fill a wide or short table with false edges, and take minutes to do so.
        self._extra_edge_penalty = compute_excess_penalty(self.table)
        self._is_wide = table.column_count > settings.restart_width

        run.report_progress("Searching with linear models")
        self.value_moments = compute_linear_moments(self.table, use_ranks=False)
        self.rank_moments = compute_linear_moments(self.table, use_ranks=True)
        self.gaussian_on_values = self._run_gaussian_searches(self.value_moments, None)
        is_linear = self.is_wide_and_linear = self._is_wide and not has_nonlinear_effects(
            self.sample, self.gaussian_on_values[0]
        )
        shared_start = self.gaussian_on_values[0] if is_linear else None
        self.gaussian_on_ranks = self._run_gaussian_searches(self.rank_moments, shared_start)
        self.loadings, deflated_moments = _remove_leading_factor(self.rank_moments)
        deflated_score = self._build_gaussian_score(deflated_moments, settings.penalties[0])
        self.deflated = self._run_search(self.table, deflated_score, self.gaussian_on_ranks[0], self._is_wide)

        run.report_progress("Building nonlinear bases")
        # Each column also has two linear features: its value and its normal score.
        max_basis_size = min(settings.most_curves, settings.most_features // self.table.column_count - 2)
        basis_size = max(int(min(self.sample.median_effective_row_count // settings.rows_a_curve, max_basis_size)), 1)
        self.additive_models = NoiseModels(self.sample, 1 if is_linear else basis_size, include_ranks=True)
        self.dependence = _compute_basis_dependence(self.additive_models)
        self.candidates = self._screen_pairs()

        run.report_progress("Searching with nonlinear models")
        self._run_noise_searches(is_linear)
        self.averaged_cpdag = self._average_cpdags()

    @property
    def gaussian(self) -> list[SearchResult]:
        return [*self.gaussian_on_values, *self.gaussian_on_ranks]

    @property
    def nonlinear(self) -> dict[str, SearchResult]:
        """The nonlinear searches, by feature prefix."""
        return {
            "additive": self.additive,
            "additive shaped": self.additive_non_gaussian,
            "additive ranked": self.additive_ranked,
            "scaled": self.heteroscedastic,
            "scaled ranked": self.heteroscedastic_ranked,
        }

    @property
    def results(self) -> list[SearchResult]:
        return [*self.gaussian, self.deflated, self.non_gaussian, *self.nonlinear.values(), *self.discrete.values()]

    @cached_property
    def adjacency_counts(self) -> Ints:
        """The number of searches in which each pair is adjacent."""
        return sum((result.dag | result.dag.T for result in self.results), np.zeros(self.dependence.shape, np.int8))

    def compute_residuals(self, result: SearchResult) -> Floats:
        """Return each variable's residuals on `sample`, given its parents in `result`."""
        residuals = np.empty((self.sample.column_count, self.additive_models.features.shape[1]), np.float32)
        family = result.score.build_family_factory(self.candidates, 1)()
        fill_residuals(family.score, result.state.parents, result.state.parent_count, residuals)
        return residuals

    def compute_gains(self, result: SearchResult, causes: AdjacencyLists) -> Floats:
        """Return the score gain of each of `causes`: marginal in row 0, and given the other parents in row 1."""
        gains = np.zeros((2, len(causes.items)))
        family = result.score.build_family_factory(self.candidates, result.state.parents.shape[1] + 1)()
        _fill_gains(family, result.state, causes, gains)
        return np.nan_to_num(gains, posinf=0, neginf=0)

    def _build_penalty(self, per_parameter: float, per_edge: float = 0.0) -> Penalty:
        return Penalty(per_parameter, per_edge + self._extra_edge_penalty)

    def _build_gaussian_score(self, moments: Moments, penalty: float) -> Score:
        return build_bic_score(self.table, moments, self._build_penalty(penalty))

    def _run_gaussian_searches(self, moments: Moments, shared_start: SearchResult | None) -> list[SearchResult]:
        scores = [self._build_gaussian_score(moments, penalty) for penalty in self.settings.penalties]
        primary = self._run_search(self.table, scores[0], shared_start, shared_start is not None)
        return [primary, *(self._run_search(self.table, score, primary, self._is_wide) for score in scores[1:])]

    def _run_noise_searches(self, is_linear: bool) -> None:
        """Run the searches on `sample`. If `is_linear`, only those that can use the noise's shape move any node."""
        models, penalty, gaussian = self.additive_models, self._build_penalty, self.gaussian_on_values[0]

        def run_searches(*tasks: tuple[Score, SearchResult], keeps_order: bool = False) -> list[SearchResult]:
            return self.run.map(lambda task: self._run_search(self.sample, *task, keeps_order), tasks)

        (self.additive,) = run_searches((models.build_score(penalty(0.5, 1.0)), gaussian), keeps_order=is_linear)
        self._add_residual_candidates(self.additive)
        self.non_gaussian, self.additive_non_gaussian = run_searches(
            (NoiseModels(self.sample, 0).build_score(penalty(1.0, 1.0), non_gaussian=True), gaussian),
            (models.build_score(penalty(0.5, 1.5), non_gaussian=True), self.additive),
        )
        start = self.additive_non_gaussian if is_linear else self.additive
        build_scaled_score = partial(models.build_score, penalty(0.8, 1.5), non_gaussian=True, heteroscedastic=True)
        self.heteroscedastic, self.heteroscedastic_ranked, self.additive_ranked = run_searches(
            (build_scaled_score(), start),
            (build_scaled_score(use_ranks=True), start),
            (models.build_score(penalty(0.5, 1.0), use_ranks=True), self.gaussian_on_ranks[0]),
            keeps_order=is_linear,
        )
        self.discrete: dict[str, SearchResult] = {}
        if choose_default_score(self.table) == "discrete":
            self.discrete["counts"], self.discrete["bdeu"] = run_searches(
                (SCORES["discrete"](self.table, penalty(0.7, 0.5)), self.additive),
                (SCORES["bdeu"](self.table, penalty(0.0)), self.additive),
            )

    def _run_search(
        self, table: SearchView, score: Score, warm_start: SearchResult | None, keeps_order: bool
    ) -> SearchResult:
        """If `keeps_order`, only select parents along the order of `warm_start`, which is far cheaper."""
        settings, order = self.settings, warm_start and warm_start.state.order
        if score.is_expensive:
            # Noisy measurements of one quantity all predict each other, and the cost grows fast with the parent count.
            score = replace(score, max_parents=settings.most_parents, candidates=self.candidates)
        if keeps_order and order is not None:
            return self._build_result(score, fit_fixed_order(table, score, self.constraints, order, self.run))
        if self._is_wide:
            return self._optimise_order(table, score, order, 0)
        restarts = settings.nonlinear_restarts if score.is_expensive else settings.linear_restarts * (not warm_start)
        restarts = max(restarts, min(settings.restart_budget // table.column_count**2, _MAX_RESTARTS))
        return self._canonicalise_result(table, self._optimise_order(table, score, order, restarts))

    def _canonicalise_result(self, table: SearchView, result: SearchResult) -> SearchResult:
        """Break ties between equally scored graphs and orders, so that the result does not depend on the seed."""
        is_discrete = np.array([column.is_discrete for column in table.columns])
        can_tie = np.outer(is_discrete, is_discrete) | result.score.is_score_equivalent
        rules = np.where(can_tie, self._direction_rules, np.int8(Rule.NOISE_SHAPE))
        canonical_dag = (
            find_dag_extension(compute_equivalence_class(convert_adjacency_to_marks(result.dag), rules).marks) == ARROW
        )
        if (canonical_dag != result.dag).any():
            order = sort_by_incoming_weight(1.0 * canonical_dag, self.constraints.precedes)
            alternative = self._optimise_order(table, result.score, order, 0)
            if alternative.state.scores.sum() < result.state.scores.sum() + _TIE_TOLERANCE:
                result = alternative
        return result._replace(
            state=result.state._replace(order=sort_by_incoming_weight(1.0 * result.dag, self.constraints.precedes))
        )

    def _optimise_order(self, table: SearchView, score: Score, order: Ints | None, restarts: int) -> SearchResult:
        run = replace(self.run, threads=1)
        return self._build_result(score, search_orders(table, score, self.constraints, run, restarts, order))

    def _build_result(self, score: Score, state: FittedOrder) -> SearchResult:
        dag = state.to_dag()
        return SearchResult(
            score, state, dag, compute_equivalence_class(convert_adjacency_to_marks(dag), self._direction_rules).rules
        )

    def _average_cpdags(self) -> Floats:
        """Average the CPDAGs with softmax weights, at a temperature of one edge's penalty."""
        primary = self.gaussian_on_ranks[0]
        starts = [] if self._is_wide else [self.non_gaussian, *self.nonlinear.values()]
        results = [primary, *(self._optimise_order(self.table, primary.score, s.state.order, 0) for s in starts)]
        scores = np.array([result.state.scores.sum() for result in results])
        weights = np.exp((scores.min() - scores) / primary.score.edge_penalty)
        return np.average([result.cpdag_weights for result in results], axis=0, weights=weights)

    def _screen_pairs(self) -> Bools:
        """Return each column's candidate parents: its neighbours in the Gaussian searches, and the most dependent."""
        sizes = self.additive_models.moments.block_sizes
        null_mean = np.outer(sizes, sizes) / 3
        z_scores = (self.dependence * self.sample.effective_row_counts - null_mean) / np.sqrt(2 * null_mean)
        votes = 2.0 * select_top_entries(np.where(z_scores > 2, self.dependence, 0), self.settings.closest)
        for result in self.gaussian:
            votes += result.dag | result.dag.T
        is_candidate = select_top_entries(
            (votes + np.tanh(self.dependence)) * (votes > 0), self.settings.most_candidates
        )
        return is_candidate | is_candidate.T

    def _add_residual_candidates(self, result: SearchResult) -> None:
        """Add the candidates that explain the residuals, since strong parents can mask a weak one in screening."""
        residuals, start = self.compute_residuals(result), self.additive_models.moments.offsets
        residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-12
        projections = residuals @ self.additive_models.features[: start[-1]].T
        chi_squares = np.add.reduceat(projections**2, start[:-1], axis=1)
        ranks = np.argsort(result.state.order)
        is_eligible = (chi_squares > 12 + 2 * np.diff(start)) & ~self.candidates & (ranks < ranks[:, None])
        is_added = select_top_entries(chi_squares * is_eligible, 2)
        self.candidates = self.candidates | is_added | is_added.T


def has_nonlinear_effects(table: SearchView, gaussian: SearchResult) -> bool:
    """Return whether the mean or scale of many linear residuals depends on a variable that is earlier in the order.

    Variables with an undirected edge are not tested: a reversed linear effect with non-Gaussian noise is nonlinear.
    """
    is_tested, ranks = ~(gaussian.cpdag_weights == 0.5).any(axis=0), np.argsort(gaussian.state.order)
    values = table.centred_imputed_values[:, :: -(-table.row_count // _MAX_TESTED_ROWS)].astype(np.float32)
    coefficients = fit_edge_coefficients(table.covariance, gaussian.dag & is_tested)[:, is_tested].astype(np.float32)
    residuals = values[is_tested] - coefficients.T @ values
    responses, bases = np.array([residuals, np.abs(residuals)]), np.array([np.cos(1.5 * values), np.sin(1.5 * values)])
    for features in (responses, bases):
        features -= features.mean(axis=2, keepdims=True)
        features /= np.linalg.norm(features, axis=2, keepdims=True) + np.float32(1e-9)
    correlations = np.abs(responses[:, None] @ bases.mT).max(axis=(0, 1)) * (ranks < ranks[is_tested, None])
    z_scores = correlations.max(axis=1, initial=0) * np.sqrt(min(values.shape[1], table.median_effective_row_count))
    return bool((z_scores > _MAX_LINEAR_Z_SCORE).sum() >= _MAX_NONLINEAR_FRACTION * is_tested.sum())


def _remove_leading_factor(moments: Moments) -> tuple[Floats, Moments]:
    """Return the loadings of the first covariance matrix, and `moments` with each matrix's leading factor removed."""
    loadings = np.array([fit_leading_factor(covariance, _POWER_ITERATIONS) for covariance in moments.covariance])
    return loadings[0], moments._replace(covariance=moments.covariance - loadings[:, :, None] * loadings[:, None])


def _compute_basis_dependence(models: NoiseModels) -> Floats:
    """Return each pair's mean R² of one's value on the other's basis, plus a fifth of their squared correlations."""
    start = models.moments.offsets
    covariance = models.moments.covariance[0, : start[-1], : start[-1]]
    feature_r_squared = np.array([np.add.reduceat(row**2, start[:-1]) for row in covariance])
    value_r_squared = feature_r_squared[start[:-1]]
    return (value_r_squared + value_r_squared.T) / 2 + np.add.reduceat(feature_r_squared, start[:-1], axis=0) / 5


@kernel
def _fill_gains(family: Family, state: FittedOrder, causes: AdjacencyLists, gains: Floats) -> None:
    for child in range(len(state.order)):
        entries = range(causes.offsets[child], causes.offsets[child + 1])
        reset_family(family, child)
        for entry in entries:
            gains[0, entry] = -compute_addition_delta(family, causes.items[entry])
        load_family(family, child, state.parents[child, : state.parent_count[child]])
        for entry in entries:
            slot = find_parent_slot(family, causes.items[entry])
            if slot >= 0:
                gains[1, entry] = compute_removal_delta(family, slot)
            else:
                gains[1, entry] = -compute_addition_delta(family, causes.items[entry])
