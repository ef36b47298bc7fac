"""Each lag-0 node's best regression, given the contemporaneous neighbours that precede it in a causal order."""

from dataclasses import replace
from functools import cache

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.run import Run
from propter.data.schema import Kind
from propter.graph.constraints import Constraints
from propter.graph.marks import Rule
from propter.preprocessing.moments import compute_moments, expand_features
from propter.preprocessing.series.lag_embedding import get_column_lags
from propter.preprocessing.view import SearchView
from propter.stats.autocorrelation import estimate_variance_inflation
from propter.stats.cholesky import VARIANCE_FLOOR
from propter.stats.entropy import allocate_histogram, estimate_negentropy
from propter.stats.least_squares import solve_ridge
from propter.stats.selection import CandidateFeatures, Selection, compute_inclusion_probabilities, select_features

_NONLINEAR_TERM_COUNT = 3
_MAX_FEATURES, _MAX_FEATURES_WITH_MISSING = 5000, 100
_MAX_IMPUTED_FRACTION = 0.05
_SCREENING_THRESHOLD = 0.01  # An inclusion probability.
_MAX_NEIGHBOURS = 10
_MAX_PREDICTORS = 20  # The cost of an equation grows with the cube of this.
_MAX_RESPONSES = 4  # Of a categorical node, each of which has its own equation.
_FIT_OVERHEAD = 100_000  # The fixed cost of fitting an equation, in multiplications.
_MAX_PENALISED_LAG = 10  # Longer lags have the same prior odds as this one.
_MAX_RESIDUAL_ROWS = 4000
_NULL_NEGENTROPY_GAIN = 30.0  # The deviance that the histogram of a Gaussian sample can gain by sampling error.
_REQUIRED_PENALTY = -1e6
_NONLINEAR_R_SQUARED_WEIGHT = 0.1
_FACTOR_TAIL_RATIO = 5  # The dependence left by latent factors is far stronger in a few pairs than in the median one.

type Predecessors = frozenset[int]


class StructuralEquations:
    """Stepwise regressions of the lag-0 nodes, memoised for sampling over causal orders.

    Attributes:
        current_nodes: the nodes at lag 0.
        neighbours: for each of them, the candidates for a contemporaneous edge.
        cost: the approximate number of multiplications spent on fitting equations so far.
    """

    def __init__(self, table: SearchView, constraints: Constraints, run: Run) -> None:
        self.table, self._constraints, self._grid = table, constraints, allocate_histogram()
        features, block_sizes = _build_features(table)
        self._moments = compute_moments(table, features, block_sizes)
        self._feature_nodes = np.repeat(np.arange(table.column_count), block_sizes)
        self._lags, self._variables = get_column_lags(table)
        self._max_selected = int(np.clip(table.median_effective_row_count // 5, 1, _MAX_PREDICTORS))
        self._subsample = np.nan_to_num(
            table.remove_fixed_effects(features)[:, :: -(-table.row_count // _MAX_RESIDUAL_ROWS)]
        )
        self._subsample -= self._subsample.mean(axis=1, keepdims=True)
        self.current_nodes: list[int] = np.flatnonzero(self._lags == 0).tolist()
        self._responses = {node: self._select_responses(node) for node in self.current_nodes}

        screening = np.zeros((table.column_count, table.column_count))  # Indexed by effect and cause.
        for index, probabilities in enumerate(run.map(self._screen_causes, self.current_nodes)):
            run.report_progress("Screening the causes", index, len(self.current_nodes))
            screening[self.current_nodes[index]] = probabilities * (not run.stopped)
        self.neighbours = self._select_neighbours(screening)
        # Variance inflation factors, indexed alike. Only the first includes the allowance for latent factors.
        self._total_inflation, self._inflation = np.ones((2, *screening.shape))
        self._pools = {node: self._build_pool(node, screening) for node in self.current_nodes}
        inflations = [
            self._total_inflation[node, other] for node, others in self.neighbours.items() for other in others
        ]
        self._temperature = float(np.median([*inflations, 1]))

        self.cost = 0
        self.get_score = cache(self._compute_score)
        self._get_equation = cache(self._fit_equation)
        self._get_negentropy_gain = cache(self._compute_negentropy_gain)

    def compute_parent_probabilities(self, node: int, predecessors: Predecessors) -> Floats:
        """Return each node's probability of being a parent of `node`, tempered by its variance inflation."""
        probabilities = self._compute_node_probabilities(node, *self._get_equation(node, predecessors))
        included, excluded = (p ** (1 / self._total_inflation[node]) for p in (probabilities, 1 - probabilities))
        return included / (included + excluded)

    def compute_median_inflation(self, dag: Bools) -> float:
        """Return the median variance inflation of the edges of `dag`, which is about 1 if the model holds."""
        return float(np.median([*self._inflation.T[dag], 1]))

    def compute_partial_r_squared(self, dag: Bools) -> Floats:
        """Return, for each edge, the partial R² of all lags of its source together.

        Nonlinear fits are down-weighted, since they also fit bursts. The value is 1 where R² does not measure effect
        size: for an autoregressive edge, and for a discrete or count target.
        """
        r_squared = np.ones(dag.shape)
        for node in (node for node in self.current_nodes if self.table.columns[node].kind == Kind.CONTINUOUS):
            causes = np.flatnonzero(dag[:, node]).tolist()
            linear_features = [feature for cause in causes for feature in self._get_linear_features(cause)]
            selected_features = _get_selected_features(*self._get_equation(node, frozenset(causes)))
            for cause in (cause for cause in causes if self._variables[cause] != node):
                linear, nonlinear = (
                    self._compute_variable_r_squared(node, np.array(features, np.int64), cause)
                    for features in (linear_features, selected_features)
                )
                r_squared[cause, node] = max(linear, _NONLINEAR_R_SQUARED_WEIGHT * nonlinear)
        return r_squared

    def attribute_directions(self, dag: Bools) -> Ints:
        """Return the `Rule` for each edge that nonlinearity, or non-Gaussian noise at either endpoint, identifies."""
        is_nonlinear, is_non_gaussian = np.zeros_like(dag), np.zeros(len(dag), np.bool_)
        for node in self.current_nodes:
            candidates, selections = self._get_equation(node, frozenset(np.flatnonzero(dag[:, node]).tolist()))
            is_non_gaussian[node] = self._get_negentropy_gain(node, _get_selected_features(candidates, selections)) > 0
            for selected, _ in selections:
                nodes = candidates.nodes[selected]
                is_nonlinear[nodes[candidates.features[selected] != self._moments.offsets[nodes]], node] = True
        noise_rules = Rule.NOISE_SHAPE * (is_non_gaussian | is_non_gaussian[:, None])
        return dag * np.where(is_nonlinear, Rule.NONLINEARITY, noise_rules)

    def _get_linear_features(self, node: int) -> range:
        """Return the features of `node` that are its value if it is numeric, or its contrasts if it is categorical."""
        start, stop = self._moments.offsets[node : node + 2]
        return range(start, stop if self.table.columns[node].kind == Kind.CATEGORY else start + 1)

    def _select_responses(self, node: int) -> list[int]:
        """Return the first linear feature of `node`, and the others that correlate most with another variable."""
        first, *others = self._get_linear_features(node)
        covariances = self._get_covariance(node)[others][:, self._variables[self._feature_nodes] != node]
        by_strength = np.argsort(-np.abs(covariances).max(axis=1, initial=0), kind="stable")
        return [first, *(others[index] for index in by_strength[: _MAX_RESPONSES - 1])]

    def _get_covariance(self, node: int) -> Floats:
        return self._moments.covariance[self._moments.regime[node]]

    def _fit_coefficients(self, node: int, features: Ints) -> Floats:
        covariance = self._get_covariance(node)
        return solve_ridge(covariance[np.ix_(features, features)], covariance[features, self._moments.offsets[node]])

    def _compute_residual_variance(self, node: int, features: Ints) -> float:
        target = self._moments.offsets[node]
        covariances = self._get_covariance(node)[target]
        return max(covariances[target] - covariances[features] @ self._fit_coefficients(node, features), VARIANCE_FLOOR)

    def _compute_variable_r_squared(self, node: int, features: Ints, cause: int) -> float:
        reduced = features[self._variables[self._feature_nodes[features]] != self._variables[cause]]
        return 1 - self._compute_residual_variance(node, features) / self._compute_residual_variance(node, reduced)

    def _build_candidates(self, node: int, is_allowed: Bools) -> CandidateFeatures:
        """Penalise each edge by the BIC plus its prior log odds: a series has few causes, and fewer at long lags."""
        features = np.flatnonzero((is_allowed & self._constraints.allowed_parents[node])[self._feature_nodes])
        nodes, moments = self._feature_nodes[features], self._moments
        sample_sizes = np.broadcast_to(moments.effective_sample_sizes, (self.table.column_count,) * 2)[node, nodes]
        sample_sizes = np.maximum(sample_sizes * moments.row_counts[node] / self.table.row_count, 2)
        is_autoregressive = self._variables[nodes] == self._variables[node]
        odds_against = (
            np.where(is_autoregressive, 1, len(self.current_nodes))
            * self._lags[nodes].clip(1, _MAX_PENALISED_LAG) ** 2
            * np.where(features == moments.offsets[nodes], 1, 2 * _NONLINEAR_TERM_COUNT)
        )
        is_required = self._constraints.required[nodes, node]
        penalties = np.where(is_required, _REQUIRED_PENALTY, np.log(sample_sizes) + 2 * np.log(odds_against))
        extra_penalty = float(np.log(sample_sizes.max(initial=2)) + 2)
        return CandidateFeatures(features, nodes, sample_sizes, penalties, extra_penalty)

    def _select_predictors(self, node: int, candidates: CandidateFeatures) -> list[Selection]:
        covariance, targets = self._get_covariance(node), self._responses[node]
        return [select_features(covariance, target, candidates, self._max_selected) for target in targets]

    def _compute_node_probabilities(
        self, node: int, candidates: CandidateFeatures, selections: list[Selection]
    ) -> Floats:
        """Return each node's maximum inclusion probability, over its features and the responses for `node`."""
        probabilities, covariance = np.zeros(self.table.column_count), self._get_covariance(node)
        for target, selection in zip(self._responses[node], selections, strict=True):
            inclusion = compute_inclusion_probabilities(covariance, target, candidates, selection.selected)
            np.maximum.at(probabilities, candidates.nodes, inclusion)
        return probabilities

    def _screen_causes(self, node: int) -> Floats:
        """Return each node's higher inclusion probability, of those without and with the contemporaneous nodes."""
        pools = (self._build_candidates(node, is_allowed) for is_allowed in (self._lags > 0, self._lags >= 0))
        return np.maximum(
            *(self._compute_node_probabilities(node, pool, self._select_predictors(node, pool)) for pool in pools)
        )

    def _select_neighbours(self, screening: Floats) -> dict[int, list[int]]:
        required, is_current = self._constraints.required, self._lags == 0
        strengths = screening * is_current
        strengths += strengths.T + 2 * (required | required.T) * is_current
        ranks = np.argsort(np.argsort(-strengths[self.current_nodes], axis=1, kind="stable"), axis=1)
        is_kept = np.zeros(strengths.shape, np.bool_)
        is_kept[self.current_nodes] = (ranks < _MAX_NEIGHBOURS) & (strengths[self.current_nodes] > _SCREENING_THRESHOLD)
        return {node: np.flatnonzero(is_kept[node] | is_kept[:, node]).tolist() for node in self.current_nodes}

    def _build_pool(self, node: int, screening: Floats) -> CandidateFeatures:
        """Return the candidates for `node` under any order, and record their variance inflation.

        They include its neighbours' parents, without which a wrong order would be scored too low.
        """
        is_allowed = (screening[node] > _SCREENING_THRESHOLD) | (screening[self.neighbours[node]] > 0.5).any(axis=0)
        is_allowed &= self._lags > 0
        is_allowed[self.neighbours[node]] = True
        pool = self._build_candidates(node, is_allowed)
        inflation, timeline = self._estimate_inflation(node, pool), self.table.timeline
        factor_inflation = 0 if timeline is None else _FACTOR_TAIL_RATIO * timeline.excess_dependence
        self._total_inflation[node, pool.nodes] = inflation + factor_inflation
        self._inflation[node, pool.nodes] = inflation
        # Inflation tempers every edge. Among the many lags above 1 it also causes false positives, so penalise those.
        multipliers = np.where(self._lags[pool.nodes] > 1, inflation, 1) + factor_inflation
        return pool._replace(
            entry_penalties=pool.entry_penalties * multipliers,
            extra_penalty=pool.extra_penalty * (1 + factor_inflation),
        )

    def _estimate_inflation(self, node: int, pool: CandidateFeatures) -> Floats:
        """Return, for each candidate, the variance inflation of its node's linear term in the pool's best equation."""
        selected = pool.features[self._select_predictors(node, pool)[0].selected]
        pool_nodes, node_indices = np.unique(pool.nodes, return_inverse=True)
        covariance, linear_terms = self._get_covariance(node), self._moments.offsets[[node, *pool_nodes]]
        precision, regressors = np.linalg.inv(covariance[np.ix_(selected, selected)]), self._subsample[selected]
        residuals = self._subsample[linear_terms] - covariance[np.ix_(linear_terms, selected)] @ precision @ regressors
        # A selected term is residualised on the other selected features only, up to scale.
        term_indices, selected_indices = np.nonzero(linear_terms[:, None] == selected)
        residuals[term_indices] = precision[selected_indices] @ regressors
        return estimate_variance_inflation(residuals[0], residuals[1:])[node_indices]

    def _fit_equation(self, node: int, predecessors: Predecessors) -> tuple[CandidateFeatures, list[Selection]]:
        is_allowed, pool = self._lags > 0, self._pools[node]
        is_allowed[list(predecessors)] = True
        candidates = pool.take_subset(is_allowed[pool.nodes])
        selections = self._select_predictors(node, candidates)
        self.cost += sum(_FIT_OVERHEAD + len(candidates.nodes) * len(selected) ** 3 for selected, _ in selections)
        return candidates, selections

    def _compute_score(self, node: int, predecessors: Predecessors) -> float:
        """Return twice the tempered log posterior of the node's best equation, allowing for non-Gaussian noise."""
        candidates, selections = self._get_equation(node, predecessors)
        gain = sum(selection.gain for selection in selections)
        negentropy_gain = self._get_negentropy_gain(node, _get_selected_features(candidates, selections))
        return (gain + negentropy_gain) / self._temperature

    def _compute_negentropy_gain(self, node: int, selected_features: tuple[int, ...]) -> float:
        sample_sizes = self._pools[node].sample_sizes
        if self.table.columns[node].is_discrete or not len(sample_sizes):
            return 0.0
        target, features = self._moments.offsets[node], np.array(selected_features, np.int64)
        residuals = self._subsample[target] - self._fit_coefficients(node, features) @ self._subsample[features]
        row_count = min(float(np.median(sample_sizes)), len(residuals))
        return max(
            2 * row_count * estimate_negentropy(residuals.astype(np.float32), self._grid) - _NULL_NEGENTROPY_GAIN, 0
        )


def _get_selected_features(candidates: CandidateFeatures, selections: list[Selection]) -> tuple[int, ...]:
    """Return the first response's features as a cache key, since many orders lead to the same equation."""
    return tuple(sorted(candidates.features[selections[0].selected].tolist()))


def _build_features(table: SearchView) -> tuple[Floats, Ints]:
    """Return each node's linear and nonlinear terms, and their counts.

    Missing values are expensive to handle, so a few are imputed, and many restrict a wide table to linear terms.
    """
    if table.has_missing and np.isnan(table.values).mean() < _MAX_IMPUTED_FRACTION:
        table = replace(table, values=table.imputed_values)
    max_features = _MAX_FEATURES_WITH_MISSING if table.has_missing else _MAX_FEATURES
    is_within_limit = table.column_count * (_NONLINEAR_TERM_COUNT + 1) <= max_features
    return expand_features(table, table.ranked_values, _NONLINEAR_TERM_COUNT if is_within_limit else 0)
