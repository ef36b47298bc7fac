"""Tests of the user's background knowledge against the data. A conflict is reported; the knowledge still applies."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from propter.core.arrays import Ints
from propter.core.diagnostics import Diagnostic
from propter.graph.constraints import Constraints
from propter.graph.marks import find_parents
from propter.independence import build_test_factory, run_independence_test
from propter.preprocessing.view import SearchView

CONFLICT_CODES = ("required_edge_unsupported", "forbidden_edge_supported", "known_direction_contradicted")

_DEPENDENCE_ALPHA = 1e-4
_MIN_INDEPENDENCE_P_VALUE = 0.1
_MAX_TESTED_PAIRS = 2000  # For each kind of constraint.
_MAX_CONFLICTS = 12


def find_knowledge_conflicts(table: SearchView, constraints: Constraints, marks: Ints) -> list[Diagnostic]:
    """Return the required edges, forbidden edges and directions that independence tests contradict."""
    return list(islice(_iterate_conflicts(table, constraints, marks), _MAX_CONFLICTS))


def _iterate_conflicts(table: SearchView, constraints: Constraints, marks: Ints) -> Iterator[Diagnostic]:
    test, names = build_test_factory(table, "mixed")(), table.names

    def compute_p_value(a: int, b: int, *children: int, include: tuple[int, ...] = (), exclude: int = -1) -> float:
        """Test `a` against `b`, conditional on the parents of `children`."""
        conditioning_set = {*find_parents(marks, children), *include} - {a, b, exclude}
        return run_independence_test(test, a, b, sorted(conditioning_set))

    for a, b in np.argwhere(constraints.required)[:_MAX_TESTED_PAIRS].tolist():
        if (p_value := compute_p_value(a, b, b)) > _MIN_INDEPENDENCE_P_VALUE:
            yield Diagnostic.create("required_edge_unsupported", [names[a], names[b]], p_value=p_value)

    forbidden = constraints.explicitly_forbidden
    for a, b in np.argwhere(np.triu((forbidden | forbidden.T) & (marks == 0), 1))[:_MAX_TESTED_PAIRS].tolist():
        p_values = [compute_p_value(a, b), compute_p_value(a, b, a), compute_p_value(a, b, b)]
        p_values += [compute_p_value(a, b, include=tuple(np.flatnonzero(marks[end]).tolist())) for end in (a, b)]
        if max(p_values) < _DEPENDENCE_ALPHA:
            yield Diagnostic.create("forbidden_edge_supported", [names[a], names[b]])

    is_oriented = (constraints.orientation_rules > 0) & (marks != 0) & ~constraints.confounded
    for a, b in np.argwhere(is_oriented)[:_MAX_TESTED_PAIRS].tolist():
        for c in np.flatnonzero(marks[a]).tolist():
            if (  # The data shows the collider b -> a <- c.
                c != b
                and compute_p_value(b, c, b, c, exclude=a) > _MIN_INDEPENDENCE_P_VALUE
                and compute_p_value(b, c, b, c, include=(a,)) < _DEPENDENCE_ALPHA
            ):
                yield Diagnostic.create("known_direction_contradicted", [names[a], names[b], names[c]])
                break
