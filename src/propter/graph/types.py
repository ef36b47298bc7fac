"""The types of graph. The same edges mean different things in each, so every fit declares its own."""

from enum import StrEnum
from typing import Self

from propter.core.arrays import Bools
from propter.graph.edges import Edge
from propter.graph.graph import Graph
from propter.graph.layers import EdgeLayers
from propter.graph.separation import DirectedGraph


class GraphType(StrEnum):
    PDAG = "pdag"  # Direct causes, acyclic. An edge may be undirected, or bidirected for a latent confounder.
    CYCLIC = "cyclic"  # The same, with feedback.
    PAG = "pag"  # Ancestry, with latent confounders allowed anywhere (Zhang 2008).
    CYCLIC_PAG = "cyclic-pag"  # Ancestry, with feedback allowed (Richardson 1996).

    @classmethod
    def from_graph(cls, graph: Graph) -> Self:
        """Return the most restrictive type that allows `graph`, for a graph with no declared type."""
        if any(map(_has_circle, graph.edges)):
            return cls(cls.PAG if graph.is_acyclic else cls.CYCLIC_PAG)
        return cls(cls.PDAG if graph.is_acyclic else cls.CYCLIC)

    @property
    def allows_feedback(self) -> bool:
        return self in (GraphType.CYCLIC, GraphType.CYCLIC_PAG)

    @property
    def is_ancestral(self) -> bool:
        """Whether a mark says which end is an ancestor of the other, and not which is a direct cause."""
        return self in (GraphType.PAG, GraphType.CYCLIC_PAG)

    @property
    def is_class_of_dags(self) -> bool:
        """Whether the graph represents the DAGs obtained by orienting its undirected edges."""
        return self is GraphType.PDAG

    @property
    def is_undirected_edge_feedback(self) -> bool:
        """Whether two tails mean that each end is an ancestor of the other, rather than an unknown orientation."""
        return self is GraphType.CYCLIC_PAG

    def allows_graph(self, graph: Graph) -> bool:
        return (self.allows_feedback or graph.is_acyclic) and (
            self.is_ancestral or not any(map(_has_circle, graph.edges))
        )

    def find_unoriented_edges(self, layers: EdgeLayers) -> Bools:
        """Return the mask of the pairs whose orientation an experiment could still determine."""
        return layers.circle_marked if self.is_undirected_edge_feedback else layers.circle_marked | layers.undirected

    def build_separation_graph(self, layers: EdgeLayers) -> DirectedGraph:
        """Return a directed graph, with latent nodes appended, whose d-separations `layers` implies."""
        return DirectedGraph(
            layers.add_latent_nodes(layers.possibly_directed if self.allows_feedback else layers.find_dag_extension())
        )


def _has_circle(edge: Edge) -> bool:
    return edge.kind.startswith("circle")
