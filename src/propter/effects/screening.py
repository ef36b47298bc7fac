"""Fast least-squares proxies of an effect, by which many adjustment sets are compared before any is estimated."""

import math
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtrc

from propter.core.arrays import Floats, Ints
from propter.effects.estimators.groupings import resolve_groupings
from propter.effects.estimators.sample import Covariate
from propter.effects.study import Study
from propter.stats.bases import build_indicator_basis
from propter.stats.fixed_effects import remove_group_means
from propter.stats.least_squares import solve_ridge
from propter.stats.survival import compute_cumulative_hazard

_MAX_LEVELS = 20
_MAX_Z_SCORE = 3.0  # The squared term is clipped here, so that outliers do not dominate it.
_MIN_VARIANCE = 1e-9


class ProxyFit(NamedTuple):
    """A regression of the standardised outcome on the standardised treatment and some covariates."""

    slope: float
    standard_error: float
    treatment_variance: float  # Given the covariates.
    residual_variance: float


class RegressionScreen:
    """Regressions from one correlation matrix, in which each covariate has a linear and a quadratic term."""

    def __init__(self, study: Study, nodes: Iterable[int]) -> None:
        self._study, self._nodes = study, study.sort_nodes(nodes)
        self._rows = np.flatnonzero(study.is_usable)

    def fit_proxy(self, covariates: Collection[int]) -> ProxyFit:
        (treatment_variance, covariance), (_, outcome_variance) = self._partial_out([0, 1], covariates)
        treatment_variance = max(treatment_variance, _MIN_VARIANCE)
        slope = covariance / treatment_variance
        residual_variance = max(outcome_variance - slope * covariance, _MIN_VARIANCE)
        standard_error = math.sqrt(residual_variance / treatment_variance / self._count_degrees(covariates))
        return ProxyFit(slope, standard_error, treatment_variance, residual_variance)

    def compute_imbalance(self, covariates: frozenset[int], additions: Collection[int]) -> float:
        """Return the z statistic of Hausman's test that the treatment is unrelated to the additions' prognostic score.

        It pools evidence that is too weak for an edge to any one of them.
        """
        short, long = self.fit_proxy(covariates), self.fit_proxy(covariates.union(additions))
        score_variance = max(short.residual_variance - long.residual_variance, _MIN_VARIANCE)
        null_variance = score_variance / short.treatment_variance / self._count_degrees(covariates)
        return abs(short.slope - long.slope) / math.sqrt(null_variance)

    def compute_p_values(self, covariates: Collection[int], candidates: Iterable[int]) -> dict[int, float]:
        """Test whether each candidate predicts the outcome, given the treatment and `covariates`."""
        candidates = self._study.sort_nodes(candidates)
        if not candidates:
            return {}
        correlation, blocks = self._moments
        partial = self._partial_out(list(range(len(correlation))), covariates, 0)
        statistics = []
        for block in (blocks[node] for node in candidates):
            explained = partial[1, block] @ solve_ridge(partial[np.ix_(block, block)], partial[block, 1], 1e-7)
            statistics.append(self._count_degrees(covariates) * explained / max(partial[1, 1], _MIN_VARIANCE))
        p_values = chdtrc([max(len(blocks[node]), 1) for node in candidates], np.maximum(statistics, 0))
        return dict(zip(candidates, p_values.tolist(), strict=True))

    def select_predictors(self, covariates: frozenset[int], candidates: Collection[int], alpha: float) -> list[int]:
        """Return the `candidates` that predict the outcome, by forward selection at a family-wise level of `alpha`."""
        selected = list[int]()
        while p_values := self.compute_p_values(covariates.union(selected), {*candidates} - {*covariates, *selected}):
            best = min(p_values, key=p_values.__getitem__)
            if p_values[best] > alpha / len(candidates):
                break
            selected.append(best)
        return selected

    def _count_degrees(self, covariates: Collection[int]) -> int:
        return max(len(self._rows) - 2 - sum(len(self._moments[1][node]) for node in covariates), 1)

    def _partial_out(self, targets: list[int], covariates: Collection[int], *features: int) -> Floats:
        correlation, blocks = self._moments
        given = [*features, *(index for node in self._study.sort_nodes(covariates) for index in blocks[node])]
        cross = correlation[given][:, targets]
        return correlation[targets][:, targets] - cross.T @ solve_ridge(correlation[given][:, given], cross, 1e-9)

    @cached_property
    def _moments(self) -> tuple[Floats, dict[int, Ints]]:
        """The correlation of the treatment, the outcome and the covariates' terms, and each covariate's indices."""
        study, sample = self._study, resolve_groupings(self._study.build_sample(self._rows))
        treatment, outcome = sample.treatment, build_outcome_proxy(study.outcome, study.events, self._rows)
        if study.levels is not None and len(study.levels) > 2:
            codes = np.unique_inverse(treatment).inverse_indices
            treatment = (np.bincount(codes, outcome) / np.bincount(codes))[codes]
        terms = [_build_terms(*study.build_covariates([node], self._rows)) for node in self._nodes]
        ends = np.cumsum([2, *map(len, terms)])
        features = np.vstack([treatment, outcome, *terms])
        features -= features.mean(axis=1, keepdims=True)
        features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-300)
        features = remove_group_means(features, sample.fixed_effects)
        return features @ features.T, dict(zip(self._nodes, starmap(np.arange, pairwise(ends)), strict=True))


def build_outcome_proxy(outcome: Floats, events: Floats | None, rows: Ints) -> Floats:
    """Return the outcome in `rows`; for a censored one, its martingale residual, which is the log-rank score."""
    if events is None:
        return outcome[rows]
    ranks = np.unique_inverse(outcome[rows]).inverse_indices
    return events[rows] - compute_cumulative_hazard(ranks, events[rows] == 1, np.ones(len(rows)))[ranks]


def compute_association(covariate: Covariate, outcome: Floats) -> float:
    """Return the largest absolute correlation of `outcome` with a term of `covariate`, rounded to break no ties."""
    terms, centred = _build_terms(covariate), outcome - outcome.mean()
    terms -= terms.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(terms, axis=1) * np.linalg.norm(centred)
    return round(float(np.max(np.abs(terms @ centred) / np.maximum(norms, 1e-300), initial=0)), 9)


def _build_terms(covariate: Covariate) -> Floats:
    """Return indicators of the most frequent levels, or a z-score and its square. A missing value is the mean."""
    values = covariate.values
    observed = values[~np.isnan(values)]
    if not len(observed) or (low := observed.min()) == (high := observed.max()):
        return np.empty((0, len(values)))
    if covariate.is_categorical:
        levels, counts = np.unique(observed, return_counts=True)
        return build_indicator_basis(values, levels[np.argsort(-counts, kind="stable")[:_MAX_LEVELS][1:]])
    z_scores = np.nan_to_num((values - observed.mean()) / observed.std())
    is_binary = not ((observed > low) & (observed < high)).any()
    return np.array([z_scores] if is_binary else [z_scores, z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE) ** 2])
