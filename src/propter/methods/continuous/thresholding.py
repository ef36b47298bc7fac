"""From a matrix of fitted strengths to a DAG. A threshold alone does not guarantee acyclicity."""

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.graph.constraints import Constraints
from propter.methods.decoding import build_acyclic_subgraph

_PUBLISHED_THRESHOLD = 0.3
EQUAL_VARIANCES_ASSUMED = Diagnostic("equal_variances_assumed")


def threshold_to_dag(strengths: Floats, threshold: float | None, constraints: Constraints) -> Bools:
    """Add the edges above `threshold` (by default the published one), strongest first, unless they close a cycle."""
    if not np.isfinite(strengths).all():
        raise InputError("The optimiser diverged: its weights are not finite. Standardise the table, or use 'boss'.")
    strengths = np.where(constraints.required, np.inf, np.abs(strengths) * ~constraints.forbidden)
    causes, effects = np.nonzero(strengths > (_PUBLISHED_THRESHOLD if threshold is None else threshold))
    order = np.argsort(-strengths[causes, effects], kind="stable")
    return build_acyclic_subgraph(causes[order], effects[order], len(strengths))
