"""Regression terms of covariates: linear terms, splines and products, which can be evaluated on any rows."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats
from propter.effects.estimators.sample import Covariate

_KNOT_QUANTILES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
_KNOT_NORMAL_SCORES = np.array([-2.33, -1.28, -0.52, 0, 0.52, 1.28, 2.33])
_MIN_POINT_MASS = 0.05  # A minimum that this fraction of rows share, such as no income, may have its own effect.
_MAX_TERMS_IN_PAIRS, _MAX_TERMS_IN_TRIPLES = 8, 4


class Factor(NamedTuple):
    """A function, of about unit scale, of the covariate at index `column`."""

    column: int
    transform: Callable[[Floats], Floats]


type Term = tuple[Factor, ...]
"""A product of factors. The empty product is the intercept."""


def is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def prepare_covariates(covariates: Sequence[Covariate]) -> tuple[Covariate, ...]:
    """Return the non-constant `covariates`, sorted by name, with no missing values.

    A missing category is a level of its own. A missing number is imputed by the mean, and gets an indicator.
    A covariate with two values becomes categorical.
    """
    complete = []
    for name, values, is_categorical in sorted(covariates, key=lambda covariate: covariate.name):
        if (is_missing := np.isnan(values)).all():
            continue
        if is_missing.any():
            observed = values[~is_missing]
            values = np.where(is_missing, observed.min() - 1 if is_categorical else observed.mean(), values)
            complete += [] if is_categorical else [Covariate(f"{name} is missing", 1.0 * is_missing, True)]
        low, high = values.min(), values.max()
        if high - low > 1e-13 * abs(high):
            complete.append(Covariate(name, values, is_categorical or _has_two_values(values)))
    return tuple(complete)


def build_linear_features(covariates: Sequence[Covariate], row_count: int) -> Floats:
    """Return an intercept, standardised numbers, and indicators of levels and of missing values, one in each row."""
    covariates = prepare_covariates(covariates)
    return evaluate_terms(list_linear_terms(covariates), [covariate.values for covariate in covariates], row_count)


def evaluate_terms(terms: Sequence[Term], columns: Sequence[Floats] | Floats, row_count: int) -> Floats:
    """Return a matrix with one row for each term. `columns` are the values of the covariates."""
    evaluate_factor = cache(lambda factor: factor.transform(columns[factor.column]))
    features = np.empty((len(terms), row_count))
    for feature, term in zip(features, terms, strict=True):
        if len(term) == 1:
            feature[:] = term[0].transform(columns[term[0].column])
        else:
            feature[:] = reduce(np.multiply, map(evaluate_factor, term)) if term else 1
    return features


def list_linear_terms(covariates: Sequence[Covariate]) -> list[Term]:
    """Return the intercept, then each number standardised, and an indicator of each level but the most frequent."""
    terms: list[Term] = [()]
    for index, (_, values, is_categorical) in enumerate(covariates):
        if is_categorical:
            levels, counts = np.unique_counts(values)
            terms += [(Factor(index, partial(np.equal, level)),) for level in np.delete(levels, counts.argmax())]
        else:
            # Two values have the scale of an indicator, so that a penalty treats both codings alike.
            centre, scale = _compute_moments(values)
            scale = np.ptp(values) or 1.0 if _has_two_values(values) else scale
            terms.append((Factor(index, partial(standardise_values, centre, scale)),))
    return terms


def list_spline_terms(column: int, values: Floats) -> list[Term]:
    """Return smooth nonlinear terms of a number: its normal and uniform scores, and a natural cubic spline's basis.

    The knots are at quantiles, so a few rare values cannot have a term to themselves.
    """
    quantiles = np.sort(values)[(_KNOT_QUANTILES * (len(values) - 1)).round().astype(int)]
    is_knot = np.concatenate([[True], quantiles[1:] > quantiles[:-1]])
    if len(knots := quantiles[is_knot]) < 3:
        return []
    low, *inner_knots, high = knots.tolist()
    transforms = [partial(_evaluate_natural_spline, low, knot, high) for knot in inner_knots]
    for scores in (_KNOT_NORMAL_SCORES, 3 * _KNOT_QUANTILES):
        transforms.append(partial(np.interp, xp=knots, fp=scores[is_knot]))
    return [(Factor(column, transform),) for transform in transforms]


def list_candidate_terms(
    covariates: Sequence[Covariate], linear_terms: Sequence[Term], importance: Floats
) -> list[Term]:
    """Return every number's nonlinear terms, and the products among the `linear_terms` of the greatest `importance`."""
    rounded = np.round(importance / (importance[1:].max(initial=0) or 1), 7)  # Rounding error must not break ties.
    factors = [factor for index in np.argsort(-rounded, kind="stable") for factor in linear_terms[index]]
    products = [*combinations(factors[:_MAX_TERMS_IN_PAIRS], 2), *combinations(factors[:_MAX_TERMS_IN_TRIPLES], 3)]
    terms: list[Term] = [product for product in products if len({column for column, _ in product}) == len(product)]
    for index, (_, values, is_categorical) in enumerate(covariates):
        if not (is_categorical or _has_two_values(values)):
            terms += _list_transformed_terms(index, values) + list_spline_terms(index, values)
    return terms


def _list_transformed_terms(column: int, values: Floats) -> list[Term]:
    """Return a number's square, its logarithm if it is positive, and an indicator of a frequent minimum."""
    minimum, (centre, scale) = values.min(), _compute_moments(values)
    transforms: list[Callable[[Floats], Floats]] = [lambda values: standardise_values(centre, scale, values) ** 2]
    if minimum > 0:
        transforms.append(lambda values: np.log(np.maximum(values, minimum) / centre))
    if np.count_nonzero(values == minimum) >= _MIN_POINT_MASS * len(values):
        transforms.append(partial(np.greater_equal, minimum))
    return [(Factor(column, transform),) for transform in transforms]


def _compute_moments(values: Floats) -> tuple[float, float]:
    """Return the mean, and the standard deviation or 1 for 0. `np.std` takes several times as long on short arrays."""
    deviations = values - (mean := values.sum() / len(values))
    return mean, math.sqrt(deviations @ deviations / len(values)) or 1.0


def _has_two_values(values: Floats) -> bool:
    return len(set(values[:8].tolist())) <= 2 and not ((values > values.min()) & (values < values.max())).any()


def standardise_values(centre: float, scale: float, values: Floats) -> Floats:
    return (values - centre) / scale


def _evaluate_natural_spline(low: float, knot: float, high: float, values: Floats) -> Floats:
    """Return the basis function for one inner `knot`. It is linear outside `[low, high]` (Royston and Parmar 2002)."""
    position, knot = (values - low) / (high - low), (knot - low) / (high - low)
    inside = np.minimum(np.maximum(position, 0.0), 1.0)
    excess = np.maximum(inside - knot, 0.0)
    cubic = excess * excess * excess - (1 - knot) * inside * inside * inside
    return cubic * (10 / (knot * (1 - knot))) - 30 * np.maximum(position - 1, 0.0)
