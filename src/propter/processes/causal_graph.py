"""The causal graph over the table of cases: the edges of a search, of the definitions and of the findings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from propter.core.diagnostics import Diagnostic
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.discovery.knowledge_input import KnowledgeInput
from propter.discovery.pipeline import DiscoveryProblem
from propter.discovery.record import Discovery
from propter.discovery.source import DataSource
from propter.graph.constraints import Constraints
from propter.graph.layers import EdgeLayers
from propter.graph.marks import ARROW, NONE, TAIL, Rule
from propter.graph.separation import DirectedGraph
from propter.methods.base import Fit, Method
from propter.methods.evidence import LATENT_CONFOUNDER_MEASURE
from propter.preprocessing.pipeline import prepare_data
from propter.processes.cases import CaseTable
from propter.processes.column_effects import ColumnEffect
from propter.processes.columns import ARRIVAL, DURATION

Pair = tuple[str, str]


def discover_among_cases(
    cases: CaseTable, effects: Sequence[ColumnEffect], method: Method, stated: KnowledgeInput, run: Run
) -> Discovery:
    """The search reads `cases.searched`, and every later question the whole table."""
    # Long waits are real, and no time is set aside because the others and the duration imply it.
    types = {name: "continuous" for name in (*cases.duration_components, DURATION, ARRIVAL) if name in cases.table}
    types |= dict.fromkeys(cases.count_columns, "count")
    options = DataOptions(wild=False, types=types)
    problem = DiscoveryProblem.from_data(cases.search_rows, options, stated, run, implied=cases.order)
    fitted_method, fit = problem.fit(method, run)
    names = problem.table.names
    _orient_by_time(fit, Constraints(problem.knowledge, names, cases.order))
    definitions, removed_pairs = _add_definitional_edges(
        fit, names, cases.definitions, Constraints(problem.knowledge, names)
    )
    _add_effect_edges(fit, names, cases, effects, Constraints(problem.knowledge, names, cases.order))
    # A method's diagnostics of dependent noise or missing edges would mostly be about the definitions.
    fit.notes = [*method.resolve(problem.table)[1]]
    discovery = problem.build_discovery(fitted_method, fit, run)
    source = DataSource.from_data(cases.table, prepare_data(cases.table, options, stored_kinds=problem.source.kinds))
    source.other_inputs = problem.source.other_inputs
    defined = {frozenset(pair) for pair in definitions}
    implied = replace(
        cases.order,
        required=definitions,
        forbidden=[pair for pair in cases.order.forbidden if pair not in definitions],
        non_adjacent=[pair for pair in (*cases.order.non_adjacent, *removed_pairs) if frozenset(pair) not in defined],
    )
    weights = [
        _compute_definitional_weight(cases.table, *edge[:2]) if edge[:2] in definitions else weight
        for edge, weight in zip(discovery.graph.edges, discovery.weights, strict=True)
    ]
    # Preprocessing's diagnostics are about a derived table, and about options that a log does not have.
    diagnostics = [diagnostic for diagnostic in discovery.diagnostics if diagnostic not in problem.data.diagnostics]
    if excluded := problem.data.excluded_columns:
        diagnostics.append(Diagnostic.create("redundant_case_columns", excluded))
    return replace(discovery, source=source, implied=implied, weights=weights, diagnostics=diagnostics)


def _orient_by_time(fit: Fit, constraints: Constraints) -> None:
    """Where one of a pair comes first, replace Enes's bidirected edge by a directed one, with half of its probability.

    Enes tells the two apart by the distributions in ordinary tables, which the derived columns of a log do not have.
    """
    if fit.probabilities is None or fit.rules is None or LATENT_CONFOUNDER_MEASURE not in fit.measures:
        return
    for a, b in np.argwhere(
        (fit.marks == ARROW) & (fit.marks.T == ARROW) & constraints.forbidden.T & ~constraints.forbidden
    ).tolist():
        if a not in DirectedGraph(EdgeLayers.from_marks(fit.marks).directed).find_descendants([b]):
            fit.marks[b, a], fit.rules[a, b] = TAIL, Rule.KNOWLEDGE
            fit.probabilities[a, b] += (
                min(fit.measures[LATENT_CONFOUNDER_MEASURE][a, b], 1 - fit.probabilities[a, b]) / 2
            )


def _add_definitional_edges(
    fit: Fit, names: list[str], definitions: list[Pair], stated: Constraints
) -> tuple[list[Pair], list[Pair]]:
    """Add `definitions`, and remove the duration's other parents. Return the edges added and the pairs removed."""
    index_by_name = {name: j for j, name in enumerate(names)}
    added = [
        (a, b)
        for a, b in definitions
        if a in index_by_name and b in index_by_name and not stated.forbidden[index_by_name[a], index_by_name[b]]
    ]
    removed = []
    if DURATION in index_by_name:
        duration_index = index_by_name[DURATION]
        is_later = (fit.marks[duration_index] == ARROW) & (fit.marks[:, duration_index] != ARROW)
        earlier = [j for j in range(len(names)) if j != duration_index and not is_later[j]]
        for j in (j for j in earlier if not stated.required[j, duration_index]):
            if fit.marks[j, duration_index] != NONE or (
                fit.probabilities is not None and fit.probabilities[j, duration_index] > 0.01
            ):
                removed.append((names[j], DURATION))
            _set_edge(fit, j, duration_index, 0)
    for a, b in added:
        _set_edge(fit, index_by_name[a], index_by_name[b], 1)
    return added, removed


def _add_effect_edges(
    fit: Fit, names: list[str], cases: CaseTable, effects: Sequence[ColumnEffect], constraints: Constraints
) -> None:
    """Give each significant effect a path. One on the duration leads to the part that covaries most with its cause.

    A log cannot tell an effect from latent confounding, so the probability of such an edge is a half, or the search's.
    """
    index_by_name = {name: j for j, name in enumerate(names)}
    for effect in effects:
        is_summand = effect.outcome == DURATION and effect.cause in cases.duration_components
        indirect_effect = effect.estimate - is_summand
        if effect.cause not in index_by_name or abs(indirect_effect) <= effect.margin:
            continue
        a, graph = index_by_name[effect.cause], DirectedGraph(EdgeLayers.from_marks(fit.marks).directed)
        target_names = cases.duration_components if effect.outcome == DURATION else [effect.outcome]
        targets = {index_by_name[name] for name in target_names if name in index_by_name} - {a}
        if targets & graph.find_descendants([a]):
            continue
        treatment = pd.Series(effect.encode(cases.table[effect.cause]) * np.sign(indirect_effect))
        if allowed := sorted(b for b in targets - graph.find_ancestors([a]) if not constraints.forbidden[a, b]):
            b = allowed[0]
            if len(allowed) > 1:
                b = max(allowed, key=lambda part: treatment.cov(cases.table[names[part]]))
            probability = 0.5 if fit.probabilities is None else max(fit.probabilities[a, b], 0.5)
            _set_edge(fit, a, b, probability)


def _set_edge(fit: Fit, a: int, b: int, probability: float) -> None:
    """Draw a -> b, or remove the edge between them if `probability` is 0."""
    fit.marks[a, b], fit.marks[b, a] = (ARROW, TAIL) if probability else (NONE, NONE)
    if fit.probabilities is not None:
        fit.probabilities[a, b], fit.probabilities[b, a] = probability, 0
    if fit.rules is not None:
        fit.rules[a, b], fit.rules[b, a] = Rule.KNOWLEDGE * bool(probability), Rule.OPEN


def _compute_definitional_weight(table: pd.DataFrame, cause: str, effect: str) -> float:
    """Return the mean effect of one unit of `cause`: 1 for the duration, and otherwise a step's mean hours."""
    if effect == DURATION:
        return 1.0
    count = table[cause] == "yes" if table[cause].dtype == "category" else table[cause]
    return float(table[effect].sum() / np.sum(count))
