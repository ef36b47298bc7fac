"""The diagnostic for an optimiser whose result comes mostly from its warm start."""

import numpy as np

from propter.core.arrays import Bools
from propter.core.diagnostics import Diagnostic


def diagnose_warm_start(code: str, initial_dag: Bools | None, dag: Bools) -> list[Diagnostic]:
    """Return a diagnostic with this `code` if most adjacencies of `dag` were already in `initial_dag`."""
    if initial_dag is None:
        return []
    inherited_count, edge_count = np.count_nonzero(dag & (initial_dag | initial_dag.T)), dag.sum()
    if inherited_count <= edge_count / 2:
        return []
    return [Diagnostic.create(code, inherited_count=inherited_count, edge_count=edge_count)]
