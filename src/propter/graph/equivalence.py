"""Markov equivalence classes: orientation by unshielded colliders, then by Meek's (1995) rules."""

import numpy as np

from propter.core.arrays import Ints
from propter.core.compiled import kernel, subroutine
from propter.graph.marks import NONE, TAIL, Rule, find_nonzero_indices
from propter.graph.pdag import Pdag, get_neighbours, is_ancestor, is_directed, is_undirected, set_directed_edge


def compute_equivalence_class(marks: Ints, fixed_rules: Ints | None = None) -> Pdag:
    """Return the CPDAG of `marks`, which is a maximally oriented PDAG if `fixed_rules` is given.

    `fixed_rules[a, b]` is the `Rule` by which an edge a -> b keeps its orientation, or 0.
    """
    graph = Pdag.from_marks(marks)
    fixed_rules = np.zeros_like(graph.rules) if fixed_rules is None else fixed_rules
    reduce_to_pattern(graph, graph.nodes, fixed_rules)
    apply_meek_rules(graph, graph.nodes, True)
    return graph


def orient_and_propagate(graph: Pdag, a: int, b: int, rule: Rule) -> bool:
    """Orient a -> b and apply Meek's rules. Return whether that orientation was possible."""
    return _orient_in_sequence(graph, graph.nodes, np.array([[a, b]], np.int64), int(rule))


def find_dag_extension(marks: Ints, rng: np.random.Generator | None = None) -> Ints:
    """Return the marks of one DAG in the class. Undirected edges are oriented in random order if `rng` is given."""
    graph = Pdag.from_marks(marks)
    edges = np.column_stack(find_nonzero_indices(graph.marks == TAIL))
    edges = edges[graph.marks[edges[:, 1], edges[:, 0]] == TAIL]
    endpoints = np.flatnonzero(np.bincount(edges[:, 0])).astype(np.int32)
    _orient_in_sequence(graph, endpoints, edges if rng is None else rng.permutation(edges), Rule.OPEN.value)
    return graph.marks


@kernel
def _orient_in_sequence(graph: Pdag, nodes: Ints, edges: Ints, rule: int) -> bool:
    """Return whether every orientation was possible. `nodes` must include the endpoints of every undirected edge."""
    is_consistent = True
    for a, b in edges:
        was_undirected = is_undirected(graph.marks, a, b)
        if not orient_edge(graph, a, b, rule):
            is_consistent = False
        elif was_undirected:
            apply_meek_rules(graph, nodes, True)
    return is_consistent


@kernel
def can_orient(graph: Pdag, a: int, b: int) -> bool:
    return is_directed(graph.marks, a, b) or (is_undirected(graph.marks, a, b) and not is_ancestor(graph, b, a))


@kernel
def orient_edge(graph: Pdag, a: int, b: int, rule: int) -> bool:
    """Orient a -> b and return True, unless the edge is absent, is b -> a or would close a cycle."""
    is_possible = can_orient(graph, a, b)
    if is_possible and is_undirected(graph.marks, a, b):
        set_directed_edge(graph, a, b, rule)
    return is_possible


@kernel
def reduce_to_pattern(graph: Pdag, nodes: Ints, fixed_rules: Ints) -> None:
    """Unorient each edge into `nodes` that is neither in `fixed_rules` nor part of an unshielded collider."""
    marks = graph.marks
    for b in nodes:
        for a in get_neighbours(graph, b):
            if not is_directed(marks, a, b):
                continue
            graph.rules[a, b] = fixed_rules[a, b]
            for c in get_neighbours(graph, b):
                if not fixed_rules[a, b] and c != a and is_directed(marks, c, b) and marks[a, c] == NONE:
                    graph.rules[a, b] = Rule.COLLIDER.value
            if graph.rules[a, b] == Rule.OPEN.value:
                marks[a, b] = TAIL


@kernel
def apply_meek_rules(graph: Pdag, nodes: Ints, check_cycles: bool) -> None:
    """Apply Meek's rules to the edges at `nodes` until none applies.

    Marks estimated independently can contradict each other; `check_cycles` keeps the result acyclic.
    """
    has_changed = True
    while has_changed:
        has_changed = False
        for b in nodes:
            for a in get_neighbours(graph, b):
                if is_undirected(graph.marks, a, b):
                    rule = _find_meek_rule(graph, a, b)
                    if rule != Rule.OPEN.value and not (check_cycles and is_ancestor(graph, b, a)):
                        set_directed_edge(graph, a, b, rule)
                        has_changed = True


@subroutine
def _find_meek_rule(graph: Pdag, a: int, b: int) -> int:
    """Return the rule that orients a - b as a -> b, or `Rule.OPEN`. Under each, b -> a creates a collider or cycle."""
    marks = graph.marks
    for c in get_neighbours(graph, a):
        if is_directed(marks, c, a) and marks[c, b] == NONE:
            return Rule.NO_NEW_COLLIDER.value  # R1: c -> a - b
        if not is_directed(marks, c, b):
            continue
        if is_directed(marks, a, c):
            return Rule.NO_CYCLE.value  # R2: a -> c -> b
        for e in get_neighbours(graph, a):
            if e == b or e == c or not is_undirected(marks, a, e):
                continue
            if is_undirected(marks, a, c) and is_directed(marks, e, b) and marks[c, e] == NONE:
                return Rule.DOUBLE_TRIANGLE.value  # R3: a - c -> b <- e - a
            if is_directed(marks, e, c) and marks[e, b] == NONE:
                return Rule.CHAIN_TRIANGLE.value  # R4: a - e -> c -> b
    return Rule.OPEN.value
