"""The Frisch-Waugh-Lovell step of the linear designs: removal of the covariates and the fixed effects."""

from collections.abc import Sequence

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.features import build_linear_features
from propter.effects.estimators.sample import Covariate, Sample
from propter.stats.fixed_effects import count_absorbed_parameters, remove_group_means
from propter.stats.least_squares import fit_normal_equations

_MIN_RELATIVE_NORM = 1e-5  # A smaller residual is the rounding error of a column that is explained exactly.


def find_complete_rows(columns: Sequence[Covariate]) -> Bools:
    """Return the rows in which none of `columns` is missing."""
    is_complete = ~np.isnan([column.values for column in columns]).any(axis=0)
    if not is_complete.any():
        raise NotEstimableError(f"no row has a value in all of {[column.name for column in columns]}")
    return is_complete


def encode_columns(columns: Sequence[Covariate], rows: Bools) -> Floats:
    """Return the linear features of `columns`, without an intercept, and with 0 outside `rows`."""
    complete_columns = [column._replace(values=column.values[rows]) for column in columns]
    features = build_linear_features(complete_columns, int(rows.sum()))
    encoded = np.zeros((len(features) - 1, len(rows)))
    encoded[:, rows] = features[1:]
    return encoded


def partial_out(sample: Sample, variables: Floats, rows: Bools) -> tuple[Floats, int]:
    """Return the residuals of `variables` on the covariates and fixed effects, and the number of parameters fitted.

    The residuals are multiplied by the root of the sample weights, so that ordinary least squares on them is weighted
    least squares. They are 0 outside `rows`, and throughout a variable that is explained exactly.
    """
    subset = sample.take_rows(rows)
    root_weights, variables = np.sqrt(subset.weights), variables[:, rows]
    variables = variables - variables.mean(axis=1, keepdims=True)
    columns = np.vstack([variables, build_linear_features(subset.covariates, subset.row_count)])
    min_norms = _MIN_RELATIVE_NORM * np.linalg.norm(columns, axis=1)
    columns = remove_group_means(columns, subset.fixed_effects, subset.weights) * root_weights
    count = len(variables)
    features = columns[count:][np.linalg.norm(columns[count:], axis=1) > min_norms[count:]]
    residuals = columns[:count] - fit_normal_equations(columns[:count], features, 1e-10) @ features
    residuals[np.linalg.norm(residuals, axis=1) <= min_norms[:count]] = 0
    padded = np.zeros((count, sample.row_count))
    padded[:, rows] = residuals
    return padded, len(features) + count_absorbed_parameters(subset.fixed_effects, subset.clusters)
