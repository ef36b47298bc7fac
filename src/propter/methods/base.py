"""The method interface: a frozen dataclass of hyperparameters, whose `fit` returns a `Fit`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.options import ValidatedOptions
from propter.core.run import Run
from propter.graph.knowledge import PAIR_KINDS, ROLE_KINDS
from propter.graph.types import GraphType
from propter.methods.evidence import MethodEvidence
lazy from propter.graph.constraints import Constraints
lazy from propter.preprocessing.view import SearchView

ALL_KNOWLEDGE_KINDS = frozenset({*PAIR_KINDS, *ROLE_KINDS, "tiers"})


@dataclass
class Fit:
    """A graph over a table's variables, and the evidence for it. Entry [i, j] of each matrix is about i -> j.

    Attributes:
        marks: the graph; see `propter.graph.marks`.
        rules: the `Rule` that set each mark.
        weights: standardised edge coefficients. If None, they are estimated by regression.
        probabilities: the probability of each directed edge.
        measures: additional per-edge statistics, by name.
        triples: triples of variables by label, such as "ambiguous".
        evidence: method-specific results, such as separating sets.
        curves: training curves, by name.
        score: the optimised score, where there is one. Lower is better.
        notes: diagnostics for the user, as `Diagnostic` records or plain text.
        graph_type: the class of graph, which defines the meaning of `marks`.
    """

    marks: Ints
    rules: Ints | None = None
    weights: Floats | None = None
    probabilities: Floats | None = None
    measures: dict[str, Floats] = field(default_factory=dict)
    triples: dict[str, list[tuple[int, int, int]]] = field(default_factory=dict)
    evidence: list[MethodEvidence] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)
    score: float | None = None
    notes: list[str | Diagnostic] = field(default_factory=list)
    graph_type: GraphType = GraphType.PDAG


@dataclass(frozen=True)
class Method(ValidatedOptions, ABC):
    """A causal discovery algorithm. The first line of a subclass's docstring is its summary in `propter methods`.

    Attributes:
        allows_feedback: whether its graph, and therefore the required edges, may be cyclic.
        grid: the default hyperparameter grid of a study or of `tune`.
        late_options: the post-processing options. Settings that differ only in these share the expensive computation.
        accepts: the kinds of background knowledge that it supports. The pipeline rejects the others.
        needs_lags: whether it applies to time series only.
        uses_experiments: whether it reads `SearchView.manipulated`. If not, it gets the observational rows.
        weighs_outcome: whether it reads `Constraints.outcome`. If not, undirected edges are oriented into the outcome.
    """

    name: ClassVar[str]
    assumptions: ClassVar[Sequence[str]] = ()
    allows_feedback: ClassVar[bool] = False
    grid: ClassVar[Mapping[str, Sequence[Any]]] = {}
    late_options: ClassVar[Collection[str]] = ()
    accepts: ClassVar[frozenset[str]] = ALL_KNOWLEDGE_KINDS
    needs_lags: ClassVar[bool] = False
    uses_experiments: ClassVar[bool] = False
    weighs_outcome: ClassVar[bool] = False
    max_columns: ClassVar[int] = 5000

    @abstractmethod
    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        """Return a graph over the variables of `table` that satisfies `constraints`."""

    def resolve(self, table: SearchView) -> tuple[Method, list[Diagnostic]]:
        """Return the method that will run on `table`, and the diagnostics that explain the selection."""
        return self, []

    @classmethod
    def summary(cls) -> str:
        return (cls.__doc__ or "").strip().splitlines()[0]

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.declared_options()}

    @property
    def costly_part(self) -> str:
        """The cache key for `Run.shared`, equal for settings that differ only in `late_options`."""
        return repr((type(self), [value for name, value in self.options.items() if name not in self.late_options]))
