"""The sufficient statistics through which kernels read a table's second moments.

Missing values, groups, dependent rows and interventions change these statistics, and never the searches.
"""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import subroutine


class Moments(NamedTuple):
    """Second moments of variables that are each a block of one or more features.

    Attributes:
        covariance: of the features, for each regime. Regime 0 is all rows; each other one omits the rows that
            intervene on one variable.
        regime: for each variable, the regime in which it follows its own structural equation.
        row_counts: for each variable, the number of rows in that regime.
        offsets: the features of variable v are `offsets[v]:offsets[v + 1]`.
        effective_sample_sizes: for each pair of variables; 1 by 1 if the same for all.
    """

    covariance: Floats
    regime: Ints
    row_counts: Floats
    offsets: Ints
    effective_sample_sizes: Floats

    @property
    def block_sizes(self) -> Ints:
        return np.diff(self.offsets)


@subroutine
def get_pair_value(matrix: Floats, a: int, b: int) -> float:
    """Return `matrix[a, b]`, broadcasting a 1 by 1 `matrix`."""
    return matrix[a, b] if len(matrix) > 1 else matrix[0, 0]


@subroutine
def append_block(offsets: Ints, variable: int, members: Ints, count: int) -> int:
    """Write the feature indices of `variable` after the first `count` members, and return the new count."""
    for feature in range(offsets[variable], offsets[variable + 1]):
        members[count] = feature
        count += 1
    return count
