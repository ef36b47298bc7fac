"""The record of a discovery run, indexed by column name."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from propter.core.diagnostics import Diagnostic
from propter.core.errors import create_unknown_name_error
from propter.discovery.graph_with_data import GraphWithData
from propter.discovery.source import DataSource
from propter.discovery.stationary import get_edge_lag
from propter.graph.edges import SYMMETRIC_KINDS, Edge
from propter.graph.graph import Graph
from propter.graph.knowledge import Knowledge
from propter.graph.metrics import Evaluation, compare_graphs, compare_lagged_graphs
from propter.graph.nodes import Node
from propter.graph.types import GraphType
from propter.methods.evidence import LATENT_CONFOUNDER_MEASURE, MethodEvidence
lazy from propter.methods.lingam.models import EquivalentModels

type Pair = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a method recorded besides its graph.

    Attributes:
        rules: for (a, b), the name of the `Rule` that set the mark at b's end.
        measures: numbers for each edge, by name, in the order of the graph's edges.
        triples: "ambiguous" for CPC, SGS and PCMCI+; "underlined" and "dotted" for CCD.
        curves: training curves, by name.
        method_specific: the records that only some methods have, such as separating sets.
    """

    rules: dict[Pair, str] = field(default_factory=dict)
    measures: dict[str, list[float]] = field(default_factory=dict)
    triples: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    method_specific: list[MethodEvidence] = field(default_factory=list)

    def find(self, key: str) -> Any:
        """Return the method-specific record with this `key`, or None."""
        return next((record for record in self.method_specific if record.key == key), None)

    def separating_set(self, a: str, b: str) -> list[str] | None:
        """Return the columns given which a non-adjacent pair is independent, or None if the method records none."""
        separations = self.find("separations")
        return None if separations is None else separations.get_separating_names(a, b)


@dataclass(frozen=True, eq=False, repr=False)
class Discovery:
    """The data behind a `Result`, which documents the attributes."""

    graph: Graph
    method: str
    output: GraphType
    options: dict[str, Any]
    seed: int
    knowledge: Knowledge
    implied: Knowledge
    diagnostics: list[Diagnostic]
    weights: list[float]
    probabilities: pd.DataFrame | None
    score: float | None
    evidence: Evidence
    source: DataSource
    resamples: int = 0

    @property
    def notes(self) -> list[str]:
        return [*map(str, self.diagnostics)]

    @property
    def models(self) -> EquivalentModels | None:
        return self.evidence.find("models")

    @cached_property
    def with_data(self) -> GraphWithData:
        return GraphWithData(self.source, self.graph)

    @cached_property
    def edge_indices(self) -> dict[Edge, int]:
        return {edge: index for index, edge in enumerate(self.graph.edges)}

    @cached_property
    def edge_probabilities(self) -> list[float]:
        """For each edge: of its direction, of adjacency if it has none, or of confounding if it is bidirected."""
        if self.probabilities is None:
            return [np.nan] * len(self.graph.edges)
        matrix, index = self.probabilities.to_numpy(), self.graph.index
        endpoints = ((index(a), index(b), kind in SYMMETRIC_KINDS) for a, b, kind in self.graph.edges)
        direct = [
            round(min(float(matrix[a, b] + is_symmetric * matrix[b, a]), 1.0), 4) for a, b, is_symmetric in endpoints
        ]
        confounding = self.evidence.measures.get(LATENT_CONFOUNDER_MEASURE, direct)
        return [(confounding if edge.kind == "bidirected" else direct)[k] for k, edge in enumerate(self.graph.edges)]

    @property
    def edges(self) -> pd.DataFrame:
        frame = pd.DataFrame(list(self.graph.edges), columns=["source", "target", "kind"], dtype=str)
        frame = frame.assign(probability=np.array(self.edge_probabilities), weight=np.array(self.weights))
        lags = np.array([get_edge_lag(a, b) for a, b, _ in self.graph.edges], np.int64)
        return frame.assign(lag=lags) if self.source.options.lags else frame

    @cached_property
    def summary(self) -> Graph:
        return self.graph.summary() if self.source.design.lags else self.graph

    def compare(self, truth: Graph) -> Evaluation:
        """Score the graph against `truth`. With lags the summary graph is scored, unless `truth` has lagged nodes."""
        columns = dict.fromkeys([*self.graph.nodes, *self.source.excluded_columns])
        missing_names = (name for edge in truth.edges for name in edge[:2] if name not in columns)
        if unknown_names := [name for name in missing_names if Node.parse(name).variable not in columns]:
            raise create_unknown_name_error("column in the true graph,", unknown_names[0], columns)
        return (
            compare_lagged_graphs(self.graph, truth) if self.source.options.lags else compare_graphs(self.graph, truth)
        )
