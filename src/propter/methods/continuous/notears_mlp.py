"""NOTEARS-MLP. It needs JAX, and uses a GPU if JAX has one."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from propter.core.arrays import Bools, Floats
from propter.core.extras import require_extra
from propter.core.options import IntegerOption, NumberOption
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import convert_adjacency_to_marks
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.continuous.thresholding import EQUAL_VARIANCES_ASSUMED, threshold_to_dag
from propter.methods.continuous.warm_start import diagnose_warm_start
from propter.methods.directions import unorient_reversible_edges
from propter.methods.order.noise_models import build_additive_models, compute_additive_penalty, mark_nonlinear_edges
from propter.methods.order.search import search_orders, select_parents, sort_by_incoming_weight
from propter.preprocessing.requirements import require_numeric_rows
from propter.preprocessing.view import SearchView
from propter.scores.score import Score
lazy from propter.methods.continuous.perceptrons import fit_perceptrons


@dataclass(frozen=True)
class NotearsMlp(Method):
    """NOTEARS with a small network for each column, by default from a search's graph (Zheng et al. 2020)."""

    name = "notears-mlp"
    assumptions = ("additive noise", "no hidden causes", "no feedback")
    grid: ClassVar = {"l1": (0.001, 0.01, 0.1), "threshold": (0.1, 0.3, 0.5)}
    late_options = ("threshold",)
    max_columns = 200

    l1: float = options.l1(0.01)
    l2: float = NumberOption("The weight of the ridge penalty.")(0.01)
    threshold: float | None = options.threshold(None)
    units: int = IntegerOption("The hidden units of each network.", 1, 256)(10)
    loss: str | None = options.loss(None)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        require_extra("neural", repr(self.name))
        require_numeric_rows(table, repr(self.name))
        is_published_loss, models = (
            options.is_least_squares_loss(self.loss, table.keeps_units),
            build_additive_models(table),
        )
        score = models.build_score(compute_additive_penalty(table))
        train = partial(self._train_networks, table, constraints, run, None if is_published_loss else score)
        strengths, initial_dag = run.shared(self.costly_part, train)
        dag = threshold_to_dag(strengths, self.threshold, constraints)
        if not is_published_loss and self.threshold is None:
            support = threshold_to_dag(strengths, 0.0, constraints)
            pruned = select_parents(
                table, score, constraints, sort_by_incoming_weight(support * 1.0, constraints.precedes), run
            )
            dag = dag if run.stopped else pruned
        if is_published_loss and table.keeps_units:
            return Fit(convert_adjacency_to_marks(dag), notes=[EQUAL_VARIANCES_ASSUMED])
        diagnostics = diagnose_warm_start("mlp_warm_start_retained", initial_dag, dag)
        return replace(
            unorient_reversible_edges(dag, table, constraints, mark_nonlinear_edges(models, dag)), notes=[*diagnostics]
        )

    def _train_networks(
        self, table: SearchView, constraints: Constraints, run: Run, score: Score | None
    ) -> tuple[Floats, Bools | None]:
        """Return the edge strengths, and the DAG of the warm start: the best by `score`, or None without a `score`."""
        initial_dag = None if score is None else search_orders(table, score, constraints, run, restarts=3).to_dag()
        rows, allowed = table.centred_imputed_values.T * table.units, constraints.allowed_parents.T
        return fit_perceptrons(rows, allowed, initial_dag, self.l1, self.l2, self.units, run), initial_dag
