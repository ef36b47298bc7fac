"""Graphical identification: by which route, and given which covariates, each plausible graph identifies an effect."""

from enum import StrEnum
from typing import NamedTuple

from propter.effects.structure import Structure
from propter.graph.layers import EdgeLayers
from propter.graph.marks import ARROW
from propter.graph.separation import DirectedGraph

type Nodes = frozenset[int]

NO_NODES: Nodes = frozenset()


class Route(StrEnum):
    ADJUSTMENT = "adjustment"
    INSTRUMENT = "instrument"
    FRONT_DOOR = "front door"
    PARALLEL_TRENDS = "parallel trends"
    REVERSED = "reversed"  # The outcome is an ancestor of the treatment.
    CONFOUNDED = "confounded"  # There is no causal path, only a latent confounder.
    UNIDENTIFIED = "unidentified"

    @property
    def implies_no_effect(self) -> bool:
        return self in (Route.REVERSED, Route.CONFOUNDED)

    @property
    def has_estimator(self) -> bool:
        return not self.implies_no_effect and self is not Route.UNIDENTIFIED


class Identification(NamedTuple):
    """How one graph identifies an effect.

    Attributes:
        required: a valid adjustment set. In a discovered graph, it has evidence of preceding the treatment.
        efficient: the valid adjustment set with the least variance.
        pre_treatment: the nodes that may be added, with evidence of preceding the treatment.
        unordered: the nodes that may be added only if the graph has missed no path from the treatment to them.
        auxiliaries: the instruments, or the mediators of a front door.
        reason: why the effect is not identified.
    """

    route: Route
    required: Nodes = NO_NODES
    efficient: Nodes = NO_NODES
    pre_treatment: Nodes = NO_NODES
    unordered: Nodes = NO_NODES
    auxiliaries: Nodes = NO_NODES
    reason: str = ""


class Query(NamedTuple):
    """An estimand's nodes. With `mediators` it is a natural effect, for which `is_controlled_direct` is false."""

    treatment: int
    outcome: int
    mediators: Nodes = NO_NODES
    is_controlled_direct: bool = False


def identify_effect(structure: Structure, query: Query) -> list[Identification]:
    """Return one identification for each of the equally probable graphs."""
    is_total = not (query.mediators or query.is_controlled_direct)
    if is_total and structure.constraints.randomized[query.treatment] and not structure.is_user_graph:
        # Randomisation needs no adjustment, so none is risked on the evidence of a search.
        predecessors = structure.find_known_predecessors(query.treatment) - {query.outcome}
        return [Identification(Route.ADJUSTMENT, pre_treatment=frozenset(predecessors))]
    if structure.output.is_ancestral:
        return [_identify_in_pag(structure, query)]
    knowledge = _OrderKnowledge.from_structure(structure, query.treatment)
    return [_identify_in_dag(structure, dag, query, knowledge) for dag in structure.sampled_dags]


def identify_against_graph(structure: Structure, query: Query) -> Identification:
    """Return the adjustment for the case that the graph is wrong to deny a causal path from treatment to outcome."""
    graph, (a, b) = structure.possibly_directed_graph, query[:2]
    eligible = frozenset(structure.nodes - graph.find_descendants([a, b]) - structure.find_known_successors(a))
    parents, ancestors = eligible.intersection(graph.parents[a]), eligible & graph.find_ancestors([a])
    pre_treatment = eligible if structure.is_user_graph else ancestors | eligible & structure.find_known_predecessors(a)
    efficient = parents | eligible.intersection(graph.parents[b])
    return Identification(Route.ADJUSTMENT, parents, efficient, pre_treatment, eligible - pre_treatment)


def identify_with_instruments(structure: Structure, query: Query, instruments: Nodes) -> Identification:
    """Return the covariates for instruments whose validity the user asserts."""
    graph, (a, b) = structure.directed_graph, query[:2]
    eligible = structure.nodes - graph.find_descendants([a, b, *instruments])
    if structure.is_user_graph:
        covariates = eligible & graph.find_ancestors([a, b, *instruments])
    elif structure.constraints.randomized[list(instruments)].all():
        covariates = structure.nodes.intersection(*map(structure.find_known_predecessors, instruments))
    else:
        predecessors = structure.find_known_predecessors(a)
        predecessors.difference_update(*map(structure.find_known_successors, instruments))
        covariates = eligible & graph.find_ancestors([a, *instruments]) | predecessors
    covariates -= {a, b, *instruments}
    return Identification(Route.INSTRUMENT, covariates, covariates, auxiliaries=instruments)


class _OrderKnowledge(NamedTuple):
    """What is known about the treatment's position, whichever DAG is true."""

    predecessors: set[int]
    successors: set[int]

    @classmethod
    def from_structure(cls, structure: Structure, treatment: int) -> _OrderKnowledge:
        # A bidirected edge is evidence that neither node causes the other.
        siblings = {node for node in structure.nodes if structure.layers.confounded[treatment, node]}
        predecessors = structure.find_known_predecessors(treatment) | structure.find_named_predecessors(treatment)
        return cls(predecessors | siblings, structure.find_known_successors(treatment))


def _identify_in_dag(
    structure: Structure, dag: DirectedGraph, query: Query, knowledge: _OrderKnowledge
) -> Identification:
    a, b, mediators, is_direct = query
    descendants, outcome_descendants = dag.find_descendants([a]), dag.find_descendants([b])
    if a in outcome_descendants and b not in descendants:
        return Identification(Route.REVERSED)
    non_descendants = structure.nodes - descendants - outcome_descendants - dag.find_descendants(mediators)
    eligible = non_descendants if is_direct or mediators else non_descendants - knowledge.successors
    controlled = (structure.nodes & descendants & set(dag.parents[b])) - outcome_descendants - {a} if is_direct else ()
    # The other parents of the nodes on causal paths minimise the variance (Henckel, Perković and Maathuis 2022).
    causal_nodes = {b} if is_direct else (descendants & dag.find_ancestors([b])) - {a} | {b} | mediators
    efficient = (eligible & {parent for node in causal_nodes for parent in dag.parents[node]}).union(controlled)
    pre_treatment = eligible
    if not structure.is_user_graph:
        pre_treatment = eligible & (dag.find_ancestors([a]) | knowledge.predecessors)
    # Only a total effect is identified by the treatment's parents alone.
    is_total = not (is_direct or mediators)
    required = efficient & pre_treatment if is_total else efficient
    if not structure.is_user_graph:  # A search may have missed the edge from one of these to the outcome.
        required |= non_descendants.intersection(dag.parents[a])

    latents = range(len(structure), len(dag.parents))
    if latents or structure.output.allows_feedback:
        backdoor_graph = dag.copy_without_edges([a], [b] if is_direct else None)
        ancestors = non_descendants & dag.find_ancestors([a, b])
        candidates = (required, required | efficient, ancestors.union(controlled))
        valid_sets = [nodes for nodes in candidates if backdoor_graph.is_d_separated(a, b, nodes)]
        if not valid_sets:
            if is_total and (found := _identify_without_adjustment(dag, backdoor_graph, query, ancestors, structure)):
                return found
            if b not in descendants:
                return Identification(Route.CONFOUNDED)
            if descendants.intersection(dag.parents[a]):
                return _refuse("the treatment lies on a feedback loop, and the graph offers no instrument")
            return _refuse("a latent confounder opens a backdoor path that no observed column blocks")
        required = valid_sets[0]
        efficient = efficient if backdoor_graph.is_d_separated(a, b, efficient) else required
        # Conditioning on a latent confounder's descendant can open a path. After a search, a missed edge is riskier.
        if structure.is_user_graph or not backdoor_graph.is_d_separated(a, b, required | eligible):
            eligible -= dag.find_descendants(latents)
    mediator_backdoors = dag.copy_without_edges(mediators)
    if not all(mediator_backdoors.is_d_separated(mediator, b, required | {a}) for mediator in mediators):
        return _refuse("the mediator and the outcome have a confounder that is latent, or that the treatment affects")
    return Identification(Route.ADJUSTMENT, required, efficient, eligible & pre_treatment, eligible - pre_treatment)


def _identify_without_adjustment(
    dag: DirectedGraph, backdoor_graph: DirectedGraph, query: Query, ancestors: Nodes, structure: Structure
) -> Identification | None:
    """Search for instruments, and then for a front door. `ancestors` are the observed pre-treatment ancestors."""
    a, b = query[:2]
    for conditioning_set in (ancestors, NO_NODES):
        parents = ancestors.intersection(dag.parents[a])
        instruments = frozenset(z for z in parents if backdoor_graph.is_d_separated(z, b, conditioning_set - {z}))
        covariates = conditioning_set - instruments
        if instruments and all(backdoor_graph.is_d_separated(z, b, covariates) for z in instruments):
            return Identification(Route.INSTRUMENT, covariates, covariates, auxiliaries=instruments)
    intermediates = (structure.nodes & dag.find_descendants([a]) & dag.find_ancestors([b])) - {a, b}
    for mediators in (intermediates.intersection(dag.children[a]), intermediates.intersection(dag.parents[b])):
        mediator_backdoors = dag.copy_without_edges(mediators)
        is_unconfounded = (
            backdoor_graph.is_d_separated(a, mediator, ancestors)
            and mediator_backdoors.is_d_separated(mediator, b, ancestors | {a})
            for mediator in mediators
        )
        if mediators and b not in mediator_backdoors.find_descendants([a]) and all(is_unconfounded):
            return Identification(Route.FRONT_DOOR, ancestors, ancestors, auxiliaries=mediators)
    return None


def _identify_in_pag(structure: Structure, query: Query) -> Identification:
    """Apply the generalised adjustment criterion (Perković, Textor, Kalisch and Maathuis 2018)."""
    layers, graph, (a, b) = structure.layers, structure.possibly_directed_graph, query[:2]
    descendants = graph.find_descendants([a])
    if b not in descendants and (layers.adjacent[a, b] or a in structure.directed_graph.find_descendants([b])):
        return Identification(Route.CONFOUNDED if layers.confounded[a, b] else Route.REVERSED)
    if query.is_controlled_direct or query.mediators:
        return _refuse("this graph gives ancestral relations, and not which effects are direct")
    if b in descendants and structure.output.allows_feedback:
        return _refuse("with feedback, it needs the model that 'ling-dg' finds from non-Gaussian noise")
    first_steps = set(graph.children[a]) & graph.copy_without_edges([a]).find_ancestors([b])
    if not all(is_visible(layers, a, node) for node in first_steps):
        return _refuse("a latent confounder may lie behind an edge out of the treatment")
    efficient = frozenset(graph.find_ancestors([a, b]) - descendants - {b})
    backdoor_graph = structure.output.build_separation_graph(layers).copy_without_edges([a], first_steps)
    for required in (efficient & graph.find_ancestors([a]), efficient):
        if backdoor_graph.is_d_separated(a, b, required):
            return Identification(Route.ADJUSTMENT, required, efficient, required, efficient - required)
    return _refuse("latent confounders open a backdoor path that no observed column blocks")


def _refuse(reason: str) -> Identification:
    return Identification(Route.UNIDENTIFIED, reason=reason)


def is_visible(layers: EdgeLayers, a: int, b: int) -> bool:
    """Return whether a -> b is shown to be unconfounded, by an arrowhead from a node that is not adjacent to b."""
    is_parent = layers.directed[:, b]
    colliders = DirectedGraph(layers.confounded & is_parent).find_descendants([a])
    has_arrowhead = ((layers.marks == ARROW) | layers.confounded)[:, list(colliders)].any(axis=1)
    has_arrowhead[b] = False
    return bool(is_parent[a] and (has_arrowhead & ~layers.adjacent[:, b]).any())
