"""Bivariate methods, which orient each edge from its two columns alone."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.options import ChoiceOption, IntegerOption
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import ARROW, Rule
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.constraint.adjacency import AdjacencySearch
from propter.methods.constraint.pc import Pc
from propter.methods.decoding import apply_constraints, decode_graph
from propter.methods.order.boss import Boss
from propter.preprocessing.moments import build_feature_block
from propter.preprocessing.requirements import require_numeric_rows
from propter.preprocessing.view import SearchView
from propter.stats.bases import build_legendre_basis
from propter.stats.cross_covariance import compute_cross_covariance_p_value
from propter.stats.least_squares import fit_least_squares
from propter.stats.ranks import compute_normal_scores
from propter.stats.special import compute_chi_square_tail

type Pair = tuple[int, int]
type DirectionScores = tuple[float, float]  # Goodness of fit of x -> y and of y -> x. Higher is better.

_MIN_ROWS = 10
_TIED_SCORES = (1.0, 1.0)
_MIN_P_VALUE_RATIO = 100
_NONLINEARITY_ALPHA = 1e-3


@dataclass(frozen=True)
class _PairwiseMethod(Method):
    max_columns = 1000

    links: str = ChoiceOption(
        "'direct' orients the adjacencies that a search finds. 'dependent' orients every dependent pair, as the "
        "bivariate rule does, and drops a pair that fits in neither direction.",
        choices=("direct", "dependent"),
    )("direct")

    @abstractmethod
    def _score_directions(self, table: SearchView, pair: Pair, x: Floats, y: Floats) -> DirectionScores: ...

    def _accept_directions(self, forward_score: float, backward_score: float) -> tuple[bool, bool]:
        return forward_score >= backward_score, backward_score >= forward_score

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        require_numeric_rows(table, repr(self.name))
        scores_by_pair = run.shared(self.costly_part, lambda: self._score_pairs(table, constraints, run))
        probabilities = np.zeros((table.column_count, table.column_count))
        for (a, b), scores in scores_by_pair.items():
            forward, backward = self._accept_directions(*scores)
            if forward or backward or self.links == "direct":
                probabilities[a, b], probabilities[b, a] = (0.5, 0.5) if forward == backward else (forward, backward)
        fit = decode_graph(apply_constraints(probabilities, constraints), constraints, None)
        rules = np.where(constraints.orientation_rules > 0, Rule.KNOWLEDGE, Rule.NONLINEARITY) * (fit.marks == ARROW)
        return replace(fit, probabilities=None, rules=rules.astype(np.int8))

    def _score_pairs(self, table: SearchView, constraints: Constraints, run: Run) -> dict[Pair, DirectionScores]:
        skeleton = run.shared(("links", self.links), lambda: self._estimate_skeleton(table, constraints, run))
        pairs = [(a, b) for a, b in np.argwhere(np.triu(skeleton)).tolist()]
        values = table.remove_fixed_effects(table.values)

        def score_pair(index: int) -> DirectionScores:
            run.report_progress("Orienting the edges", index, len(pairs))
            pair_values = values[list(pairs[index])]
            x, y = pair_values.compress(~np.isnan(pair_values).any(axis=0), axis=1)
            is_usable = len(x) >= _MIN_ROWS and np.ptp(x) > 0 and np.ptp(y) > 0 and not run.stopped
            return self._score_directions(table, pairs[index], x, y) if is_usable else _TIED_SCORES

        return dict(zip(pairs, run.map(score_pair, range(len(pairs))), strict=True))

    def _estimate_skeleton(self, table: SearchView, constraints: Constraints, run: Run) -> Bools:
        if self.links == "direct":
            return Boss(score="additive", restarts=5).fit(table, constraints, run).marks != 0
        search = AdjacencySearch(Pc(test="kernel", depth=0), table, constraints, run, constraints.excluded_pairs)
        search.find_skeleton()
        return search.adjacent


@dataclass(frozen=True)
class Anm(_PairwiseMethod):
    """Orients a search's edges so that the regression residual is independent of the cause (Hoyer et al. 2009)."""

    name = "anm"
    assumptions = ("additive noise", "no common causes of a linked pair", "no feedback")
    grid: ClassVar = {"alpha": options.STUDY_GRID}
    late_options = ("alpha",)

    alpha: float = options.alpha(0.01)

    def _score_directions(self, table: SearchView, pair: Pair, x: Floats, y: Floats) -> DirectionScores:
        effective_row_count = len(x) * np.broadcast_to(table.effective_fraction, (table.column_count,) * 2)[pair]

        def compute_p_value(cause: int, predictor: Floats, effect: int, response: Floats) -> float:
            basis = build_feature_block(
                table.columns[cause], predictor, int(np.clip(np.cbrt(len(x)), 2, 12))
            )  # Orthonormal.
            residuals = response - response.mean() - (basis @ response / len(x)) @ basis
            cause_features = build_feature_block(table.columns[cause], compute_normal_scores(predictor), 3)
            residual_features = build_feature_block(table.columns[effect], compute_normal_scores(residuals), 3)
            return compute_cross_covariance_p_value(cause_features, residual_features, effective_row_count)

        return compute_p_value(pair[0], x, pair[1], y), compute_p_value(pair[1], y, pair[0], x)

    def _accept_directions(self, forward_score: float, backward_score: float) -> tuple[bool, bool]:
        if (forward_score > self.alpha) == (backward_score > self.alpha):
            return (forward_score > self.alpha,) * 2
        # Two similar p-values on opposite sides of alpha are no evidence of a direction.
        return forward_score > backward_score / _MIN_P_VALUE_RATIO, backward_score > forward_score / _MIN_P_VALUE_RATIO


@dataclass(frozen=True)
class Reci(_PairwiseMethod):
    """Orients a search's edges by the lower regression error, after min-max scaling (Blöbaum et al. 2018)."""

    name = "reci"
    assumptions = ("nonlinear effects", "little noise", "no common causes of a linked pair", "no feedback")
    grid: ClassVar = {"degree": (2, 3, 4, 5, 6, 7, 8)}

    degree: int = IntegerOption("The degree of the polynomials.", 1, 30)(3)

    def _score_directions(self, table: SearchView, pair: Pair, x: Floats, y: Floats) -> DirectionScores:
        errors, linear_errors = (np.array(compute_regression_errors(x, y, degree)) for degree in (self.degree, 1))
        # If the relation is linear, the two errors differ only through the sample ranges, so test for nonlinearity.
        likelihood_ratio = table.median_effective_row_count * np.log(linear_errors / errors).max()
        if compute_chi_square_tail(likelihood_ratio, self.degree - 1.0) > _NONLINEARITY_ALPHA:
            return _TIED_SCORES
        return -errors[0], -errors[1]


def compute_regression_errors(x: Floats, y: Floats, degree: int) -> tuple[float, float]:
    """Return the mean squared errors of the polynomial regressions of y on x and of x on y, after min-max scaling."""

    def compute_error(cause: Floats, effect: Floats) -> float:
        basis = build_legendre_basis(cause, degree)
        return float(np.var(effect - fit_least_squares(effect, basis) @ basis) / np.ptp(effect) ** 2) + 1e-30

    return compute_error(x, y), compute_error(y, x)
