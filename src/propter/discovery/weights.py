"""The weight of each edge, in the data's units."""

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import kernel
from propter.data.schema import Kind
from propter.graph.marks import ARROW
from propter.methods.base import Fit
from propter.preprocessing.moments import compute_linear_moments, compute_moments, expand_features
from propter.preprocessing.view import SearchView
from propter.stats.cholesky import compute_log_determinant
from propter.stats.moments import Moments, append_block

_MAX_FEATURES = 256


def compute_edge_weights(table: SearchView, fit: Fit, sources: Ints, targets: Ints) -> Floats:
    """Return the method's weights, or else the source's OLS slope adjusted for the target's other parents.

    An undirected edge is treated as source -> target. A bidirected edge, or one at a categorical column, gets NaN.
    """
    if fit.weights is not None:
        slopes = fit.weights[sources, targets]
    else:
        if table.category_names:
            moments = compute_moments(table, *expand_features(table, table.values, 0))
        else:
            moments = compute_linear_moments(table, use_ranks=False)
        slopes, marks = np.empty(len(sources)), np.ascontiguousarray(fit.marks.T, np.int8)
        scratch = np.empty(_MAX_FEATURES, np.int64), np.empty((_MAX_FEATURES, _MAX_FEATURES))
        _compute_slopes(moments, marks, sources, targets, slopes, *scratch)
    is_category = np.array([column.kind == Kind.CATEGORY for column in table.columns])
    is_confounded = (fit.marks[sources, targets] == ARROW) & (fit.marks[targets, sources] == ARROW)
    is_undefined = is_category[sources] | is_category[targets] | is_confounded
    return np.where(is_undefined, np.nan, slopes * table.scales[targets] / table.scales[sources])


@kernel
def _compute_slopes(
    moments: Moments, incoming_marks: Ints, sources: Ints, targets: Ints, slopes: Floats, features: Ints, factor: Floats
) -> None:
    """Read each slope from the Cholesky factor of the covariance of (other parents, source, target)."""
    start = moments.offsets
    for edge in range(len(sources)):
        source, target, count = sources[edge], targets[edge], 0
        for other in range(len(incoming_marks)):
            has_capacity = count + start[other + 1] - start[other] + 2 <= len(features)
            if incoming_marks[target, other] & ARROW and other != source and has_capacity:
                count = append_block(start, other, features, count)
        features[count], features[count + 1] = start[source], start[target]
        compute_log_determinant(moments.covariance[moments.regime[target]], features, 0, count + 2, factor)
        slopes[edge] = factor[count + 1, count] / factor[count, count]
