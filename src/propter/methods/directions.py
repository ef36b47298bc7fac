"""Conversion of a fitted DAG to the reported PDAG, which keeps only the identified directions."""

import numpy as np

from propter.core.arrays import Bools, Ints
from propter.graph.constraints import Constraints
from propter.graph.equivalence import compute_equivalence_class
from propter.graph.marks import Rule, convert_adjacency_to_marks
from propter.methods.base import Fit
from propter.preprocessing.view import SearchView


def compute_direction_rules(table: SearchView, constraints: Constraints) -> Ints:
    """Return the `Rule` by which knowledge or an intervention would orient each edge i -> j, or 0."""
    if table.manipulated is None:
        return constraints.orientation_rules
    # An intervention on exactly one endpoint of an edge identifies its direction.
    regimes = np.unique(table.manipulated, axis=1).astype(np.float32)
    targets_one_endpoint = regimes @ (1 - regimes).T > 0
    intervention_rules = (targets_one_endpoint | targets_one_endpoint.T) * np.int8(Rule.EXPERIMENT)
    return np.where(constraints.orientation_rules > 0, constraints.orientation_rules, intervention_rules)


def unorient_reversible_edges(
    dag: Bools, table: SearchView, constraints: Constraints, model_rules: Ints | None = None
) -> Fit:
    """Return the equivalence class of `dag`, given the knowledge and the interventions.

    `model_rules` holds the `Rule` for each edge whose direction the method's model identifies.
    """
    rules = compute_direction_rules(table, constraints)
    if model_rules is not None:
        rules = np.where(rules > 0, rules, model_rules).astype(np.int8)
    graph = compute_equivalence_class(convert_adjacency_to_marks(dag), rules)
    return Fit(graph.marks, graph.rules)
