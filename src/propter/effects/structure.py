"""A result's graph over its table's variables, with a sample of the DAGs that it leaves plausible."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from propter.core.arrays import Bools
from propter.core.errors import InputError, create_unknown_name_error
from propter.core.formatting import format_names
from propter.discovery.graph_with_data import USER_GRAPH_METHOD
from propter.discovery.record import Discovery
from propter.discovery.stationary import expand_knowledge_to_lags
from propter.graph.constraints import Constraints
from propter.graph.graph import Graph
from propter.graph.knowledge import Knowledge
from propter.graph.layers import EdgeLayers
from propter.graph.marks import ARROW, TAIL
from propter.graph.nodes import Node
from propter.graph.projection import compute_latent_projection
from propter.graph.separation import DirectedGraph
from propter.methods.decoding import build_acyclic_subgraph
from propter.preprocessing.derived_columns import DerivedColumn

_DAG_SAMPLE_SIZE, _EXTENSION_SAMPLE_SIZE = 100, 48
_MIN_NAME_LOG_ODDS = np.log(4)  # For the names alone to count as evidence that a column precedes another.


class Structure:
    """Nodes are indices into `names`. In a sampled DAG, the latent confounders have the indices after those.

    Attributes:
        is_user_graph: whether the graph was given to `fit`, and not discovered.
        nodes: the variables that are in the graph.
        derived_columns: the totals and copies that were excluded from the graph, each after its parts.
        user_constraints: the user's knowledge.
        constraints: that, together with what time or an event log implies.
    """

    def __init__(self, result: Discovery, names: list[str]) -> None:
        self.names, self.output, self.is_user_graph = names, result.output, result.method == USER_GRAPH_METHOD
        self.derived_columns = _sort_derived_columns(result, names)
        defining_edges = [(part, derived.column) for derived in self.derived_columns for part in derived.parts]
        self.layers = Graph([*compute_latent_projection(result.graph, names).edges, *defining_edges], names).layers()
        knowledge = expand_knowledge_to_lags(result.knowledge, result.source.data.view)
        self.user_constraints = Constraints(knowledge, names)
        self.constraints = Constraints(knowledge, names, result.implied)
        self._tier_constraints = Constraints(Knowledge(tiers=knowledge.tiers), names)
        self.has_probabilities = result.probabilities is not None
        self._indices, self._graph_nodes = {name: index for index, name in enumerate(names)}, result.graph.nodes
        self.nodes = frozenset(self._indices[name] for name in self._graph_nodes if name in self._indices)
        self._probabilities, self._excluded_columns = result.probabilities, result.source.excluded_columns
        self._view = result.source.data.view
        self._trusts_names = not any(each.code == "names_contradict_values" for each in result.diagnostics)
        self._name_order = np.argsort(names)  # Sampling in this order makes it independent of the column order.

    def __len__(self) -> int:
        return len(self.names)

    def get_node_index(self, name: str, as_outcome: bool = False) -> int:
        """Outside the graph, an exogenous column is still a valid treatment, and a derived one a valid outcome."""
        for derived in self.derived_columns:
            if derived.column == name and not as_outcome:
                raise InputError(
                    f"{name!r} is computed from {format_names(derived.parts)}, so it cannot be set on its own."
                )
            if derived.column == name:
                return self._indices[name]
        if (index := self._indices.get(name)) is not None and (index in self.nodes or self.constraints.fixed[index]):
            return index
        if index is not None and any(Node.parse(node).variable == name for node in self._graph_nodes):
            return index  # The graph has only its lags.
        if name in self._graph_nodes:
            raise InputError(f"{name!r} is in the graph, but the data has no values of it.")
        if name in self._excluded_columns:
            raise InputError(f"Column {name!r} is not in the graph. The result's notes say why.")
        raise create_unknown_name_error("column", name, self._graph_nodes)

    @cached_property
    def directed_graph(self) -> DirectedGraph:
        return DirectedGraph(self.layers.directed)

    @cached_property
    def possibly_directed_graph(self) -> DirectedGraph:
        """Every edge along which an effect could propagate."""
        return DirectedGraph(self.layers.possibly_directed)

    def forbids_effect(self, constraints: Constraints, a: int, b: int) -> bool:
        """Return whether `constraints` exclude every directed path from a to b."""
        if not constraints:
            return False
        if constraints.precedes[b, a] and (constraints.forbidden[a, b] or not self.output.allows_feedback):
            return True
        is_forbidden = constraints.forbidden
        return bool(is_forbidden[a, b]) and b not in DirectedGraph(~is_forbidden).find_descendants([a])

    def find_known_predecessors(self, a: int) -> set[int]:
        """Return the nodes that a cannot affect, by knowledge alone."""
        constraints = self.constraints
        is_predecessor = (constraints.precedes[:, a] | constraints.fixed) & constraints.forbidden[a]
        return set(np.flatnonzero(is_predecessor).tolist()) & self.nodes

    def find_named_predecessors(self, a: int) -> set[int]:
        """Return the nodes whose names suggest that they precede a, as age precedes a treatment."""
        view = self._view
        if self.is_user_graph or view.timeline or not self._trusts_names or self.names[a] not in view.names:
            return set()
        indices = np.flatnonzero(view.name_log_odds[:, view.names.index(self.names[a])] >= _MIN_NAME_LOG_ODDS)
        return {self._indices[view.names[j]] for j in indices} & self.nodes

    def find_known_successors(self, a: int) -> set[int]:
        """Return the nodes that a may cause, and that may not cause a. A missed edge would make one a mediator."""
        return set(np.flatnonzero(self.constraints.forbidden[:, a] & ~self.constraints.forbidden[a]).tolist())

    def is_declared_before(self, a: int, b: int) -> bool:
        """Return whether the user put a before b: by tiers, or by declaring a fixed or randomized, or b final."""
        return bool(self.user_constraints.precedes[a, b] and not self.user_constraints.forbidden[a, b])

    def is_in_earlier_tier(self, a: int, b: int) -> bool:
        return bool(self._tier_constraints.precedes[a, b])

    @cached_property
    def sampled_dags(self) -> list[DirectedGraph]:
        """Equally probable graphs: sampled from the edge probabilities, or else the `dag_extensions`."""
        layers, order = self.layers, self._name_order
        if self._probabilities is None or not self.output.is_class_of_dags:
            return [DirectedGraph(layers.add_latent_nodes(adjacency)) for adjacency in self.dag_extensions]
        probabilities = self._probabilities.reindex(index=self.names, columns=self.names).to_numpy()
        # An edge that the search did not score, such as one into a derived column, is certain.
        probabilities = np.where(np.isnan(probabilities), layers.directed, probabilities).round(4)
        a, b = order[np.array(np.nonzero(np.triu((probabilities + probabilities.T)[np.ix_(order, order)])))]
        # Latin hypercube sampling: each edge's frequency in the sample is its probability.
        strata = np.tile((np.arange(_DAG_SAMPLE_SIZE)[:, None] + 0.5) / _DAG_SAMPLE_SIZE, len(a))
        dags = []
        for uniforms in np.random.default_rng(0).permuted(strata, axis=0):
            is_forward = uniforms < probabilities[a, b]
            is_adjacent = uniforms < probabilities[a, b] + probabilities[b, a]
            sources, targets = np.where(is_forward, a, b)[is_adjacent], np.where(is_forward, b, a)[is_adjacent]
            priority = np.argsort(-probabilities[sources, targets], kind="stable")
            dag = build_acyclic_subgraph(sources[priority], targets[priority], len(self))
            if layers.confounded.any():  # A discovered latent confounder is the alternative to an edge on its pair.
                dag = EdgeLayers(layers.marks, layers.confounded & ~(dag | dag.T)).add_latent_nodes(dag)
            dags.append(DirectedGraph(dag))
        return dags

    @cached_property
    def dag_extensions(self) -> list[Bools]:
        """Distinct orientations of the graph's undirected edges, as adjacency matrices. Directed cycles are kept."""
        layers, rng = self.layers, np.random.default_rng(0)
        if not (layers.undirected | layers.circle_marked).any():
            return [layers.directed]
        extensions = (self._orient_edges(layers, rng) for _ in range(_EXTENSION_SAMPLE_SIZE))
        return list({np.packbits(adjacency).tobytes(): adjacency for adjacency in extensions}.values())

    def orient_away_from(self, sources: Collection[int]) -> Bools:
        """Return the extension in which undirected edges point away from `sources`, wherever they can."""
        layers = self.layers
        if not layers.undirected.any():
            return layers.directed
        marks = layers.marks.copy()
        for a in sorted(sources, key=self.names.__getitem__):
            is_directed = (marks == ARROW) & (marks.T == TAIL)
            is_orientable = (marks[a] == TAIL) & (marks[:, a] == TAIL)
            is_orientable[list(DirectedGraph(is_directed).find_ancestors([a]))] = False
            marks[a, is_orientable] = ARROW
        return self._orient_edges(EdgeLayers(marks, layers.confounded))

    def _orient_edges(self, layers: EdgeLayers, rng: np.random.Generator | None = None) -> Bools:
        """Return an extension that keeps every directed edge, even if no DAG without a new collider does."""
        permutation, inverse = (np.ix_(order, order) for order in (self._name_order, np.argsort(self._name_order)))
        layers = EdgeLayers(layers.marks[permutation], layers.confounded[permutation])
        adjacency = layers.find_dag_extension(rng) & ~layers.directed.T | layers.directed
        if not self.output.allows_feedback:
            a, b = np.nonzero(adjacency)
            priority = np.argsort(~layers.directed[a, b], kind="stable")
            acyclic = build_acyclic_subgraph(a[priority], b[priority], len(adjacency))
            adjacency = acyclic | (adjacency & ~acyclic).T
        return adjacency[inverse]


def _sort_derived_columns(result: Discovery, names: list[str]) -> list[DerivedColumn]:
    """Return the derived columns that are not in the graph, in topological order."""
    available, ordered = set(result.graph.nodes).intersection(names), list[DerivedColumn]()
    while computable := [
        derived
        for derived in result.source.data.derived_columns
        if derived.column not in available and available.issuperset(derived.parts)
    ]:
        ordered += computable
        available.update(derived.column for derived in computable)
    return ordered
