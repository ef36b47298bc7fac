"""A baseline that tests marginal Pearson correlations."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.independence.significance import choose_alpha
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.constraint.adjacency import AdjacencySearch
from propter.methods.constraint.pc import Pc, orient_by_constraints
from propter.preprocessing.requirements import require_numeric_columns
from propter.preprocessing.view import SearchView

_DEFAULT_ALPHA = 0.001


@dataclass(frozen=True)
class Pearson(Method):
    """Links every significantly correlated pair. A baseline: it finds no directions, and keeps indirect links."""

    name = "pearson"
    assumptions = ("linear effects",)
    grid: ClassVar = {"alpha": options.STUDY_GRID}

    alpha: float | None = options.alpha(None)
    threshold: float = options.threshold(0.0)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        require_numeric_columns(table, "'pearson'")
        marginal_pc = Pc(choose_alpha(table, self.alpha, _DEFAULT_ALPHA), "fisher-z", depth=0)
        search = AdjacencySearch(marginal_pc, table, constraints, run, constraints.excluded_pairs)
        search.find_skeleton()
        is_retained = (np.abs(table.covariance) >= self.threshold) | constraints.required | constraints.required.T
        graph = orient_by_constraints(search.adjacent & is_retained, constraints)
        return Fit(graph.marks, graph.rules, weights=table.covariance)
