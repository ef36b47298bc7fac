"""Evidence that one count is a binomial thinning of another, as each stage of a funnel is of the previous one."""

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.data.schema import Kind
from propter.preprocessing.view import SearchView

_INTEGER_TOLERANCE = 1e-6
_ELASTICITY_SCALE = 0.25


def compute_thinning_evidence(table: SearchView, is_candidate: Bools) -> Floats:
    """Return a value in [0, 1] for each candidate edge i -> j.

    It is 1 if both are counts, j never exceeds i, and the elasticity of j with respect to i is 1.
    """
    counts, evidence = {}, np.zeros(is_candidate.shape, np.float32)
    for index, (column, values) in enumerate(zip(table.columns, table.values, strict=True)):
        if column.kind not in (Kind.BINARY, Kind.CATEGORY) and column.profile.center > 0:
            original = column.unstandardise(values)
            if not (np.abs(original - np.maximum(original.round(), 0)) > _INTEGER_TOLERANCE).any():
                counts[index] = original.round()
    for a, b in np.argwhere(is_candidate).tolist():
        if a in counts and b in counts and not (counts[b] > counts[a]).any():
            cause, effect = table.columns[a].profile, table.columns[b].profile
            slope = table.covariance[a, b] / table.covariance[a, a] * effect.scale / cause.scale
            evidence[a, b] = np.exp(-(((slope * cause.center / effect.center - 1) / _ELASTICITY_SCALE) ** 2))
    return evidence
