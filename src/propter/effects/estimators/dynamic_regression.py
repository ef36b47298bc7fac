"""One column's regression on distributed lags, with autoregressive errors, and the selection of its terms.

A column's autocorrelation is either carry-over, which prolongs the effects of its causes, or belongs to its errors,
which does not. So a stepwise search starts from each reading, and BIC chooses between the two results.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.special import expit

from propter.core.arrays import Floats, Ints
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.series_sample import ERROR, SeriesSample, Term
from propter.stats.autoregressive_errors import (
    RCOND,
    AutoregressiveFit,
    compute_score_bias,
    fit_autoregressive_errors,
    fit_generalised_least_squares,
)
from propter.stats.fixed_effects import count_absorbed_parameters, remove_group_means
from propter.stats.least_squares import build_orthonormal_basis

_FIRST_ERROR_LAG = Term(ERROR, 1)
_MIN_RESIDUAL_DEGREES = 5
_MIN_RETAINED_FRACTION = 0.6  # Of the usable steps, once the optional terms' lags must be observed too.
_MAX_MOVES = 24
_SEARCH_PENALTY = 4.0  # In deviance, for each of the many lags that nothing but the search suggests.
_CARRY_OVER_PRIOR, _COMMON_FACTOR_PRIOR, _UNIT_ROOT_PRIOR = 2.0, 10.0, 16.0  # In deviance.
_DICKEY_FULLER_T = 2.9
_MIN_ALTERNATIVE_PROBABILITY = 0.05


class Specification(NamedTuple):
    """The terms that an equation must have, those that it starts with, and those that it may gain.

    `is_step` says that the cause of interest seldom changes. The data then says little about carry-over, and too few
    residuals bear on the cause for a sandwich variance.
    """

    response: int
    required: frozenset[Term]
    initial: frozenset[Term] = frozenset()
    optional: frozenset[Term] = frozenset()
    is_step: bool = False


@dataclass(frozen=True, eq=False)
class Equation:
    """A fitted equation of the standardised response.

    Attributes:
        slices: the position of each term's coefficients in `fit.parameters`.
        steps: the steps that it was fitted to.
        features: the regressors at those steps, as `fit_autoregressive_errors` takes them.
        parameter_count: with the fixed effects that are not nested in a cluster.
        alternatives: the other reading of the response's autocorrelation with its probability, if that is sizeable.
    """

    response: int
    slices: dict[Term, slice]
    steps: Ints
    features: Floats
    fit: AutoregressiveFit
    parameter_count: int
    alternatives: tuple[tuple[Equation, float], ...] = ()

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of the parameters, for innovations of unit variance."""
        return self.fit.invert_information()

    @cached_property
    def leverage(self) -> Floats:
        return np.einsum("kn,kn->n", self.covariance @ self.fit.jacobian, self.fit.jacobian)

    @property
    def terms(self) -> list[Term]:
        """The terms other than the error's lags."""
        return [term for term in self.slices if term.column != ERROR]

    def get_coefficients(self, term: Term) -> Floats:
        return self.fit.parameters[self.slices[term]]

    def sum_coefficients(self, column: int) -> float:
        """Return the sum over the lags of the response, or of `ERROR`."""
        return float(sum(self.get_coefficients(term)[0] for term in self.slices if term.column == column))

    def may_have_unit_root(self, critical_value: float) -> bool:
        """Return whether the carry-over is less than `critical_value` standard errors below 1."""
        own_lags = [block.start for term, block in self.slices.items() if term.column == self.response]
        variance = (
            self.covariance[np.ix_(own_lags, own_lags)].sum() * self.fit.residual_sum_of_squares / len(self.steps)
        )
        return bool(self.sum_coefficients(self.response) + critical_value * np.sqrt(abs(variance)) >= 1)


def fit_equation(sample: SeriesSample, specification: Specification, baseline: Floats) -> Equation:
    """Select the terms and fit them, with the deterministic regressors `baseline`, or raise `NotEstimableError`."""
    specification = _limit_lags(sample, specification)
    response, required, initial, optional, is_step = specification
    terms, candidates = required | initial, (initial | optional) - required

    def refit_equation(terms: frozenset[Term]) -> Equation:
        if not any(term.column in (response, ERROR) for term in terms):  # A pretest would miss weak autocorrelation.
            terms |= optional & {_FIRST_ERROR_LAG}
        design = _Design(sample, response, terms, baseline)
        return design.correct_bias(design.fit_terms(terms))

    design = _Design(sample, response, required | candidates, baseline)
    own_lags = {term for term in candidates if term.column == response}
    # The search underestimates autocorrelation, which inflates the statistics of a step's terms most.
    penalty = _SEARCH_PENALTY * (1 + is_step)
    results = [
        _search_terms(design, terms - own_lags | candidates & {_FIRST_ERROR_LAG}, candidates - own_lags, penalty)
    ]
    if own_lags:
        results.append(_search_terms(design, terms | candidates & {Term(response, 1)}, candidates, penalty))
    criteria = {frozenset(equation.slices): _compute_criterion(equation, is_step) for equation in results}
    best, *others = sorted(criteria, key=criteria.__getitem__)
    probabilities = {other: float(expit((criteria[best] - criteria[other]) / 2)) for other in others}
    alternatives = (
        (refit_equation(other), p) for other, p in probabilities.items() if p >= _MIN_ALTERNATIVE_PROBABILITY
    )
    return replace(refit_equation(best), alternatives=tuple(alternatives))


def _limit_lags(sample: SeriesSample, specification: Specification) -> Specification:
    """Drop the longest optional lags, until enough steps have the values of all terms."""
    response, required, initial, optional, _ = specification
    min_count = _MIN_RETAINED_FRACTION * sample.find_complete_steps(response, required | initial).sum()
    while optional and sample.find_complete_steps(response, required | initial | optional).sum() < min_count:
        longest = max((term.lag, term.column == ERROR) for term in optional)
        optional = frozenset(term for term in optional if (term.lag, term.column == ERROR) != longest)
    return specification._replace(optional=optional)


def _compute_criterion(equation: Equation, is_step: bool) -> float:
    """Return BIC with priors.

    They favour carry-over, whose interval is the wider, so that mistaking it for errors costs more. They oppose it if
    it only mimics errors; or if it may have a unit root, since errors often drift but few effects grow without bound.
    """
    row_count, fit = len(equation.steps), equation.fit
    own_lag_count = sum(term.column == equation.response for term in equation.slices)
    prior = _CARRY_OVER_PRIOR * (own_lag_count if is_step else len(equation.slices) - own_lag_count)
    prior += _COMMON_FACTOR_PRIOR * _has_common_factor(equation)
    prior += _UNIT_ROOT_PRIOR * equation.may_have_unit_root(_DICKEY_FULLER_T)
    return float(
        row_count * np.log(fit.residual_sum_of_squares + RCOND) + len(fit.parameters) * np.log(row_count) + prior
    )


def _has_common_factor(equation: Equation) -> bool:
    """Return whether a cause's next lag cancels its carry-over, as autoregressive errors imply (Sargan 1964)."""
    slopes = {term: equation.get_coefficients(term)[0] for term in equation.terms if not term.is_spline}
    carry_over = slopes.get(Term(equation.response, 1), 0)
    return any(
        abs(slopes.get(term._replace(lag=term.lag + 1), 0) + carry_over * slope) < abs(carry_over * slope) / 2
        for term, slope in slopes.items()
        if term.column != equation.response
    )


def _search_terms(design: _Design, start: frozenset[Term], candidates: frozenset[Term], penalty: float) -> Equation:
    """Add terms by score tests and drop them by Wald tests, until the extended BIC favours neither."""
    equation, visited = design.fit_terms(start), {start}
    for _ in range(_MAX_MOVES):
        terms = frozenset(equation.slices)
        gains = dict(
            design.score_moves(equation, [term for term in sorted(candidates) if terms ^ {term} not in visited])
        )
        for term in gains.keys() - start - {Term(ERROR, 1), Term(ERROR, 2)}:
            gains[term] += penalty if term in terms else -penalty
        additions = [term for term in gains if term not in terms and gains[term] > 0]
        if (move := max(additions or gains, key=gains.__getitem__, default=None)) is None or gains[move] <= 0:
            break
        visited.add(terms ^ {move})
        equation = design.fit_terms(terms ^ {move}, equation)
    return equation


class _Design:
    """Weighted features without their fixed effects, at the steps that have all of `terms`."""

    def __init__(self, sample: SeriesSample, response: int, terms: Collection[Term], baseline: Floats) -> None:
        self._sample, self._response, self._baseline = sample, response, baseline
        self._steps = steps = np.flatnonzero(sample.find_complete_steps(response, terms))
        if len(steps) < 2 * _MIN_RESIDUAL_DEGREES:
            raise NotEstimableError(f"only {len(steps)} steps have all the values that the equation needs")
        self._groupings = [np.unique_inverse(codes[steps]).inverse_indices for codes in sample.fixed_effects]
        self._absorbed_count = 1 + count_absorbed_parameters(self._groupings)
        self._cache: dict[tuple[Term | None, int], Floats] = {}

    def fit_terms(self, terms: Iterable[Term], previous: Equation | None = None) -> Equation:
        """Fit `terms`, starting from the autoregressive coefficients of `previous`."""
        terms = sorted(terms, key=lambda term: (term.column == ERROR, term))
        responses, features = self._stack_features(terms)
        sizes = [1 if term.column == ERROR else len(self._get_features(term, 0)) for term in terms]
        ends = len(self._baseline) + np.cumsum([0, *sizes])
        if len(self._steps) - self._absorbed_count - ends[-1] < _MIN_RESIDUAL_DEGREES and previous is None:
            raise NotEstimableError(
                f"{len(self._steps)} steps are too few for an equation with {ends[-1]} coefficients"
            )
        known = {term: previous.get_coefficients(term)[0] for term in previous.slices} if previous else {}
        phi = np.array([known.get(term, 0.0) for term in terms if term.column == ERROR])
        fit = fit_autoregressive_errors(responses, features, phi)
        clusters = [codes[self._steps] for codes in self._sample.clusters]
        count = 1 + int(ends[-1]) + count_absorbed_parameters(self._groupings, clusters)
        slices = {term: slice(*ends[k : k + 2]) for k, term in enumerate(terms)}
        return Equation(self._response, slices, self._steps, features, fit, count)

    def score_moves(self, equation: Equation, candidates: Iterable[Term]) -> Iterator[tuple[Term, float]]:
        """Yield the approximate reduction in BIC from adding each candidate, or from dropping it if it is a term."""
        fit, row_count = equation.fit, len(self._steps)
        degrees = row_count - self._absorbed_count - len(fit.parameters)
        variance = (fit.residual_sum_of_squares + RCOND * row_count) / max(degrees, 1)
        phi = {term.lag: equation.get_coefficients(term)[0] for term in equation.slices if term.column == ERROR}
        basis = build_orthonormal_basis(fit.jacobian)
        for term in candidates:
            if (block := equation.slices.get(term)) is not None:
                if term.is_spline or term._replace(is_spline=True) not in equation.slices:
                    values = fit.parameters[block]
                    statistic = values @ np.linalg.pinv(equation.covariance[block, block]) @ values / variance
                    yield term, len(values) * np.log(row_count) - statistic
            elif degrees > 2 * _MIN_RESIDUAL_DEGREES and (
                not term.is_spline or term._replace(is_spline=False) in equation.slices
            ):
                if term.column == ERROR:
                    response, features = self._get_lagged_arrays(equation.terms, term.lag)
                    direction = (response - fit.parameters[: len(features)] @ features)[None]
                else:
                    direction = self._get_features(term, 0) - sum(phi[k] * self._get_features(term, k) for k in phi)
                scores = build_orthonormal_basis(direction - direction @ basis.T @ basis) @ fit.innovations
                yield term, scores @ scores / variance - len(direction) * np.log(row_count)

    def correct_bias(self, equation: Equation) -> Equation:
        """Remove the first-order downward bias of the coefficients of the response's lags and of the error's."""
        fit, series = equation.fit, self._sample.time_index.series[self._steps]
        is_dynamic, scores = np.zeros(len(fit.parameters), np.bool_), np.zeros(len(fit.parameters))
        lags = [[term for term in equation.slices if term.column == column] for column in (self._response, ERROR)]
        indices = [[equation.slices[term].start for term in terms] for terms in lags]
        is_dynamic[[*indices[0], *indices[1]]] = True
        if self._sample.is_short_panel or not is_dynamic.any():
            return equation
        series_count = len(np.unique_values(series))
        length = len(series) // series_count
        bases = build_orthonormal_basis(fit.jacobian[~is_dynamic]), np.full((1, length), (series_count / length) ** 0.5)
        for terms, rows in zip(lags, indices, strict=True):
            scores[rows] = sum(
                compute_score_bias(basis, [term.lag for term in terms], fit.parameters[rows]) for basis in bases
            )
        variance = fit.residual_sum_of_squares / max(len(series) - self._absorbed_count - len(fit.parameters), 1)
        correction = variance * equation.covariance @ scores
        # An asymptotic correction that exceeds the standard errors by far is not to be trusted.
        correction /= max(1.0, float(np.sqrt(correction @ scores / 4)))
        responses, features = self._stack_features(list(equation.slices))
        parameters, is_free = fit.parameters + correction, ~is_dynamic[: features.shape[1]]
        slopes, phi = np.split(parameters, [features.shape[1]])
        refit = fit_generalised_least_squares(
            responses - slopes[~is_free] @ features[:, ~is_free], features[:, is_free], phi
        )
        parameters[~is_dynamic] = refit.parameters[: is_free.sum()]
        jacobian = np.vstack([np.tensordot(np.append(1, -phi), features, 1), refit.jacobian[is_free.sum() :]])
        return replace(equation, fit=AutoregressiveFit(parameters, refit.innovations, jacobian))

    def _stack_features(self, terms: list[Term]) -> tuple[Floats, Floats]:
        regressors = [term for term in terms if term.column != ERROR]
        lags = [0, *(term.lag for term in terms if term.column == ERROR)]
        responses, features = zip(*(self._get_lagged_arrays(regressors, lag) for lag in lags), strict=True)
        return np.array(responses), np.array(features)

    def _get_lagged_arrays(self, terms: list[Term], lag: int) -> tuple[Floats, Floats]:
        features = np.vstack([self._get_features(term, lag) for term in (None, *terms)])
        return self._get_features(Term(self._response, 0), lag)[0], features

    def _get_features(self, term: Term | None, lag: int) -> Floats:
        """Return the features of `term`, or of the baseline for None, a further `lag` steps back."""
        key = (None, lag) if term is None else (term._replace(lag=0), term.lag + lag)
        if key not in self._cache:
            sample, weights = self._sample, self._sample.weights[self._steps]
            values = (
                self._baseline if term is None else sample.evaluate_term(term, sample.get_column(term.column, key[1]))
            )
            values = sample.shift_values(values, key[1])[:, self._steps]
            if len(values):
                values = remove_group_means(values, self._groupings, weights)
                values = (values - np.average(values, 1, weights, keepdims=True)) * np.sqrt(weights)
            self._cache[key] = values
        return self._cache[key]
