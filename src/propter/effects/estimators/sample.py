"""The input of every estimator: aligned arrays with one element for each row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from propter.core.arrays import Bools, Floats, Ints


class Covariate(NamedTuple):
    """A named column. A categorical one holds codes. NaN is a missing value."""

    name: str
    values: Floats
    is_categorical: bool = False


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of one study. Only `covariates` may have missing values.

    Attributes:
        treatment: numbers, or the codes of levels.
        outcome: numbers. A categorical outcome is the 0/1 indicator of one level.
        covariates: the adjustment set.
        sample_weight: positive sampling weights, or None for equal weights.
        fixed_effects: non-negative integer codes for each grouping whose group means are removed.
        clusters: non-negative integer codes for each grouping within which errors may be dependent.
    """

    treatment: Floats
    outcome: Floats
    covariates: tuple[Covariate, ...] = ()
    sample_weight: Floats | None = None
    fixed_effects: tuple[Ints, ...] = ()
    clusters: tuple[Ints, ...] = ()

    @property
    def row_count(self) -> int:
        return len(self.outcome)

    @cached_property
    def weights(self) -> Floats:
        """`sample_weight` scaled to a mean of 1, or ones."""
        return np.ones(self.row_count) if self.sample_weight is None else self.sample_weight / self.sample_weight.mean()

    def stack_covariates(self) -> Floats:
        """Return a matrix with one row for each covariate."""
        return np.reshape([covariate.values for covariate in self.covariates], (len(self.covariates), self.row_count))

    def take_rows(self, rows: Ints | Bools) -> Self:
        """Return the sample restricted to `rows`. Group codes are not renumbered."""
        return replace(
            self,
            treatment=self.treatment[rows],
            outcome=self.outcome[rows],
            covariates=tuple(covariate._replace(values=covariate.values[rows]) for covariate in self.covariates),
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
            fixed_effects=tuple(codes[rows] for codes in self.fixed_effects),
            clusters=tuple(codes[rows] for codes in self.clusters),
        )
