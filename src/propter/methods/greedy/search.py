"""The greedy loop: apply the best operator, then rescore only the nodes that it affected."""

from typing import Any, NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.core.run import Run
from propter.graph.equivalence import apply_meek_rules, reduce_to_pattern
from propter.graph.pdag import Pdag, clear_visited, get_neighbours, visit_descendants, visit_node
from propter.methods.greedy.operators import (
    DELETE,
    INSERT,
    REVERSE,
    OperatorScores,
    apply_operator,
    score_operators,
    score_parent_removals,
)
from propter.scores.family import TOLERANCE, Family, find_argmin_below

# Each phase lists its kinds of operator by priority, and runs until none of them improves the score.
SCHEDULES: dict[str, list[tuple[int, ...]]] = {"xges": [(DELETE, REVERSE, INSERT)], "ges": [(INSERT,), (DELETE,)]}
_STEPS_PER_CALL = 200


class GreedyWorkspace(NamedTuple):
    fixed_directions: Ints  # The `Rule` of each direction that background knowledge or an experiment determines.
    has_fixed_directions: bool
    stale_operators: Bools  # The nodes whose operators must be scored again.
    affected_nodes: Ints
    stale_removals: Bools  # The nodes whose parents may have changed since `score_parent_removals`.
    fingerprints: Ints  # A hash of the edges at each node.
    stop: Bools


def run_greedy_search(
    graph: Pdag, family: Family, required: Bools, fixed_directions: Ints, schedule: str, run: Run
) -> None:
    """Improve a completed PDAG in place, until no operator in `schedule` improves the score."""
    node_count = len(graph.marks)
    operators = OperatorScores(
        family,
        required,
        score_changes=np.zeros((3, node_count)),
        best_x=np.zeros(3, np.int64),
        best_clique=np.zeros((3, node_count + 1), np.int32),
        neighbours=np.zeros(node_count, np.int32),
        clique_indices=np.zeros(node_count, np.int64),
        candidates=np.zeros(node_count, np.bool_),
        removal_changes=np.zeros((node_count, node_count)),
    )
    workspace = GreedyWorkspace(
        fixed_directions,
        has_fixed_directions=bool(fixed_directions.any()),
        stale_operators=np.ones(node_count, np.bool_),
        affected_nodes=np.zeros(node_count, np.int32),
        stale_removals=np.ones(node_count, np.bool_),
        fingerprints=np.zeros(node_count, np.int64),
        stop=run.stop,
    )
    visited_states: set[int] = set()
    while not run.stopped:
        # A change can make a distant operator valid, so stop only when rescoring all nodes finds none.
        workspace.stale_operators[:] = True
        step_count = 0
        for phase in SCHEDULES[schedule]:
            while applied_count := _apply_best_operators(graph, operators, workspace, np.array(phase), _STEPS_PER_CALL):
                step_count += applied_count
                run.report_progress("Adding and removing edges", int(graph.degree.sum()) // 2)
                # Under background knowledge an operator's score change is approximate, so the search could cycle.
                if (state_hash := hash(workspace.fingerprints.tobytes())) in visited_states:
                    return
                visited_states.add(state_hash)
        if not step_count:
            return


@kernel
def _apply_best_operators(
    graph: Pdag, operators: OperatorScores, workspace: GreedyWorkspace, phase: Ints, max_steps: int
) -> int:
    """Apply up to `max_steps` operators of the kinds in `phase`, and return their count."""
    step_count = 0
    while step_count < max_steps:
        for y in range(len(workspace.stale_operators)):
            if workspace.stale_removals[y] and not workspace.stop[0]:
                score_parent_removals(graph, operators, y)
                workspace.stale_removals[y] = False
        for y in range(len(workspace.stale_operators)):
            if workspace.stale_operators[y] and not workspace.stop[0]:
                score_operators(graph, operators, y)
                workspace.stale_operators[y] = False
        kind, y = _select_operator(operators.score_changes, phase)
        if y < 0 or workspace.stop[0]:
            break
        cached_change = operators.score_changes[kind, y]
        score_operators(graph, operators, y)
        if operators.score_changes[kind, y] < min(cached_change + TOLERANCE, 0.0):
            _apply_and_complete(graph, operators, workspace, kind, y)
            step_count += 1
    return step_count


@subroutine
def _select_operator(score_changes: Floats, phase: Ints) -> tuple[int, int]:
    """Return the kind and y of the best operator of the first kind that improves the score. If none does, y is -1."""
    for kind in phase:
        y = find_argmin_below(score_changes[kind], 0.0, TOLERANCE)
        if y >= 0:
            return kind, y
    return 0, -1


@subroutine
def _apply_and_complete(graph: Pdag, operators: OperatorScores, workspace: GreedyWorkspace, kind: int, y: int) -> None:
    # Only edges into the possible descendants of x and y can become directed or undirected.
    affected_count = visit_descendants(
        graph, 0, visit_node(graph, y, visit_node(graph, operators.best_x[kind], 0)), True
    )
    clear_visited(graph, affected_count)
    affected_nodes = workspace.affected_nodes[:affected_count]
    for index in range(affected_count):
        affected_nodes[index] = graph.queue[index]
    apply_operator(graph, operators, kind, y)
    reduce_to_pattern(graph, affected_nodes, workspace.fixed_directions)
    apply_meek_rules(graph, affected_nodes, workspace.has_fixed_directions)
    for node in affected_nodes:
        fingerprint = 0
        for other in get_neighbours(graph, node):
            edge_code: Any = 9 * np.int64(other) + 3 * graph.marks[node, other] + graph.marks[other, node]
            fingerprint += edge_code * edge_code * edge_code * 0x1E3779B97F4A7C15
        if fingerprint != workspace.fingerprints[node] or node == y:
            workspace.fingerprints[node] = fingerprint
            workspace.stale_operators[node] = workspace.stale_removals[node] = True
            for other in get_neighbours(graph, node):
                workspace.stale_operators[other] = True
