"""The DAG along which an intervention propagates, derived from a graph that may be uncertain, confounded or cyclic."""

from collections.abc import Iterator

import numpy as np

from propter.core.arrays import Bools
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.data.schema import Kind
from propter.discovery.record import Discovery
from propter.effects.equations import Equation, get_equation_set
from propter.effects.estimand import Estimand
from propter.effects.estimation import plan_strategies
from propter.effects.identification import is_visible
from propter.effects.model import get_causal_model
from propter.effects.screening import compute_association
from propter.effects.study import Study, build_covariate
from propter.effects.values import format_value, list_levels
from propter.graph.separation import DirectedGraph
from propter.graph.traversal import find_strong_components, sort_topologically

_MIN_ASSOCIATION_Z = 4


class InterventionGraph:
    """A DAG for an intervention on `targets`. Construction raises an `InputError` if its effect is not identified.

    Attributes:
        order: the nodes in a topological order that does not depend on the order of the columns.
        affected_nodes: the descendants of the targets' children, which must be recomputed.
        diagnostics: the orientations that were assumed.
    """

    def __init__(self, result: Discovery, targets: set[int]) -> None:
        self._result, model = result, get_causal_model(result)
        self._model, self._targets, self._structure = model, targets, model.structure
        self._names, self._is_confounded = model.structure.names, model.structure.layers.confounded
        if self._structure.output.is_ancestral:
            self._validate_visible_edges()
        adjacency = self._structure.orient_away_from(targets).copy()
        if self._structure.output.allows_feedback:
            adjacency = self._make_acyclic(adjacency)
        self.diagnostics = list(self._describe_assumed_directions(adjacency))
        if not self._structure.is_user_graph:
            self._add_undetected_edges(adjacency)
        self._bypass_censored_mediators(adjacency)
        self.adjacency = adjacency
        self.dag = dag = DirectedGraph(adjacency)
        nodes = model.sort_by_name(self._structure.nodes | targets)
        self.order = sort_topologically({node: model.sort_by_name(dag.parents[node]) for node in nodes})
        self.affected_nodes = dag.find_descendants(child for target in targets for child in dag.children[target])

    def get_equation(self, node: int) -> Equation:
        """Return the equation of `node`, with a control function for the ancestors in its confounded component."""
        equations, dag = get_equation_set(self._model), self.dag
        parents, confounded_ancestors = set(dag.parents[node]), list[int]()
        if self._is_confounded[node].any():
            is_ancestor = np.isin(np.arange(len(self._names)), list(dag.find_ancestors([node])))
            component = DirectedGraph(self._is_confounded & is_ancestor).find_descendants([node])
            confounded_ancestors = self._model.sort_by_name(component - {node})
        for parent in parents.intersection(confounded_ancestors) & (self.affected_nodes | self._targets):
            if parents.issuperset(dag.parents[parent]):
                raise InputError(
                    f"The data cannot tell how {self._names[node]!r} responds to {self._names[parent]!r}: they share "
                    "a hidden cause, and the graph offers no instrument."
                )
        controls = [equations.get_equation(j, dag.parents[j]) for j in confounded_ancestors]
        targets = [] if controls else self._model.sort_by_name(parents & self._targets)
        treatment = next((j for j in targets if self._model.table.variables[j].kind == Kind.BINARY), None)
        return equations.get_equation(node, parents, controls, treatment=treatment)

    def _add_undetected_edges(self, adjacency: Bools) -> None:
        """Add the edges from each target and from its confounders that a search may have missed, as `effect` does."""
        model, structure = self._model, self._structure
        confounded_nodes = np.flatnonzero(self._is_confounded.any(axis=0))
        for target in model.sort_by_name(self._targets):
            ancestors = DirectedGraph(adjacency).find_ancestors([target])
            adjacency[target, self._select_declared_outcomes(target, structure.nodes - ancestors)] = True
            dag = DirectedGraph(adjacency)
            candidates = structure.nodes - dag.find_descendants([target, *confounded_nodes.tolist()])
            if structure.constraints.randomized[target]:
                candidates &= structure.find_known_predecessors(target)
            candidates -= structure.find_known_successors(target)
            for child in structure.nodes.intersection(dag.children[target]):
                covariates = {*dag.parents[target], *self._select_covariates(target, child)}
                adjacency[list(candidates & covariates), child] = True

    def _select_covariates(self, target: int, child: int) -> frozenset[int]:
        """Return the adjustment set of the main estimate of the effect of `target` on `child`."""
        variable, values = self._model.table.variables[child], self._model.table.values[child]
        level = format_value(variable, list_levels(values)[0]) if variable.kind == Kind.CATEGORY else None
        return plan_strategies(Study(self._result, Estimand(self._names[target], variable.name, level)))[0].covariates

    def _select_declared_outcomes(self, target: int, nodes: frozenset[int]) -> list[int]:
        """Return the `outcome=`, and those of `nodes` that the user's knowledge puts after `target`.

        A column does not follow `target` merely because that is exogenous, since a trial also records baseline
        covariates. So it must then be correlated with `target`.
        """
        structure, constraints = self._structure, self._structure.user_constraints
        outcomes = [node for node in nodes if structure.is_declared_before(target, node)]
        if constraints.fixed[target]:
            outcomes = [
                node
                for node in outcomes
                if constraints.final[node]
                or structure.is_in_earlier_tier(target, node)
                or self._are_associated(target, node)
            ]
        if (node := constraints.outcome) in nodes and not (
            structure.constraints.forbidden[target, node] or self._is_confounded[target, node]
        ):
            outcomes.append(node)
        return outcomes

    def _are_associated(self, target: int, node: int) -> bool:
        table = self._model.table
        rows = np.flatnonzero(~np.isnan(table.values[node] + table.values[target]))
        correlation = compute_association(build_covariate(table, target, rows), table.values[node, rows])
        return bool(correlation * np.sqrt(len(rows)) > _MIN_ASSOCIATION_Z)

    def _bypass_censored_mediators(self, adjacency: Bools) -> None:
        """Link the parents of each affected censored time to its children, since its true value is not observed."""
        table = self._model.table
        for node in (table.get_column_index(pair.duration) for pair in table.roles.censored_times):
            if node in DirectedGraph(adjacency).find_descendants(self._targets):
                adjacency[np.ix_(adjacency[:, node], adjacency[node])] = True
                adjacency[node] = False

    def _make_acyclic(self, adjacency: Bools) -> Bools:
        """Make each node of a cycle a child of all the cycle's outside parents, as it is at equilibrium."""
        acyclic = adjacency.copy()
        for component in find_strong_components(adjacency):
            for target in self._targets.intersection(component.tolist()) if len(component) > 1 else ():
                raise InputError(
                    f"{self._names[target]!r} lies on a feedback loop, so the data cannot tell what setting it does. "
                    "That needs the model that 'ling-dg' finds from non-Gaussian noise."
                )
            acyclic[:, component] = adjacency[:, component].any(axis=1, keepdims=True)
            acyclic[np.ix_(component, component)] = False
        return acyclic

    def _describe_assumed_directions(self, adjacency: Bools) -> Iterator[Diagnostic]:
        is_assumed = adjacency & self._structure.layers.undirected
        for target in self._model.sort_by_name(self._targets):
            if names := sorted(self._names[node] for node in np.flatnonzero(is_assumed[target])):
                yield Diagnostic.create("intervention_direction_assumed", names, target=self._names[target])

    def _validate_visible_edges(self) -> None:
        """In an ancestral graph, only a visible edge or one from a randomized node is known to be unconfounded."""
        structure, graph = self._structure, self._structure.possibly_directed_graph
        for a in self._model.sort_by_name(graph.find_descendants(self._targets)):
            for b in graph.children[a]:
                is_unconfounded = structure.constraints.randomized[a] or is_visible(structure.layers, a, b)
                if structure.output.allows_feedback or not (is_unconfounded and structure.layers.directed[a, b]):
                    raise InputError(
                        f"This graph does not say how {self._names[b]!r} would respond to {self._names[a]!r}: "
                        "a hidden cause or a loop may lie behind their link."
                    )
