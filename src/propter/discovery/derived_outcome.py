"""An outcome that is computed from other columns. Its parents are known, and a search would be misled by it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from propter.graph.constraints import Constraints
from propter.graph.knowledge import Knowledge
from propter.graph.marks import ARROW, TAIL, Rule
from propter.methods.base import Fit
from propter.preprocessing.derived_columns import DerivedColumn
from propter.preprocessing.series.lag_embedding import get_column_lags
from propter.preprocessing.view import SearchView
from propter.stats.least_squares import fit_edge_coefficients


@dataclass(frozen=True)
class DerivedOutcome:
    """Indices into a view.

    Attributes:
        parts: the columns from which `outcome` is computed.
        searched: every column but `outcome` and its lags.
    """

    outcome: int
    parts: list[int]
    searched: list[int]

    @classmethod
    def from_view(
        cls, view: SearchView, derived_columns: Sequence[DerivedColumn], constraints: Constraints
    ) -> Self | None:
        """Return None if the outcome is not derived, or if `constraints` or an intervention contradict its formula."""
        parts_by_name, outcome = {derived.column: derived.parts for derived in derived_columns}, constraints.outcome
        if outcome is None or view.names[outcome] not in parts_by_name:
            return None
        is_part, pending = np.zeros(view.column_count, np.bool_), list(parts_by_name[view.names[outcome]])
        while pending:
            if (name := pending.pop()) in view.names:
                is_part[view.names.index(name)] = True
            else:
                pending += parts_by_name.get(name, ())
        required, forbidden = constraints.required, constraints.forbidden
        is_contradicted = required[outcome] | np.where(is_part, forbidden[:, outcome], required[:, outcome])
        is_manipulated = view.manipulated is not None and view.manipulated[outcome].any()
        searched = np.flatnonzero(get_column_lags(view)[1] != outcome).tolist()
        if is_contradicted.any() or is_manipulated or not is_part.any() or len(searched) < 2:
            return None
        return cls(outcome, np.flatnonzero(is_part).tolist(), searched)

    def extend_fit(self, fit: Fit, view: SearchView) -> Fit:
        """Return `fit`, which is over the `searched` columns, for all of `view` and with the outcome's edges."""
        shape = (view.column_count,) * 2

        def extend_matrix[T: np.ndarray | None](matrix: T, forward: object = 0, backward: object = 0) -> T:
            if matrix is None:
                return matrix
            extended = np.zeros_like(matrix, shape=shape)
            extended[np.ix_(self.searched, self.searched)] = matrix
            extended[self.parts, self.outcome], extended[self.outcome, self.parts] = forward, backward
            return cast(T, extended)

        is_edge = extend_matrix(np.zeros(fit.marks.shape, np.bool_), True)
        return replace(
            fit,
            marks=extend_matrix(fit.marks, ARROW, TAIL),
            rules=extend_matrix(fit.rules, Rule.KNOWLEDGE),
            weights=extend_matrix(fit.weights, fit_edge_coefficients(view.covariance, is_edge)[is_edge]),
            probabilities=extend_matrix(fit.probabilities, 1),
            measures={name: extend_matrix(matrix) for name, matrix in fit.measures.items()},
            triples={
                kind: [(self.searched[a], self.searched[b], self.searched[c]) for a, b, c in triples]
                for kind, triples in fit.triples.items()
            },
        )

    def extend_knowledge(self, implied: Knowledge, names: list[str]) -> Knowledge:
        """Return `implied`, with the knowledge that the outcome is adjacent to its parts alone."""
        pairs = {j: (name, names[self.outcome]) for j, name in enumerate(names) if j != self.outcome}
        required = [pairs.pop(j) for j in self.parts]
        return replace(implied, required=required, non_adjacent=list(pairs.values()))
