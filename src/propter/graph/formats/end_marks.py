"""The matrices of causal-learn and pcalg, in which a number is the mark at one end of an edge."""

from collections.abc import Sequence

import numpy as np

from propter.core.arrays import Floats
from propter.graph.edges import Edge, convert_marks_to_edges
from propter.graph.marks import ARROW, CIRCLE, NONE, TAIL

# causal-learn gives the mark at the row's end. 4 and 5 are a tail and an arrow, plus a bidirected edge.
_CAUSAL_LEARN_MARKS = {0: NONE, -1: TAIL, 1: ARROW, 2: CIRCLE, 4: TAIL, 5: ARROW}
_DOUBLE_EDGE_CODES = (4, 5)
# pcalg's amat.pag, which Tetrad also writes, gives the mark at the column's end.
_PCALG_MARKS = {0: NONE, 1: CIRCLE, 2: ARROW, 3: TAIL}


def decode_end_marks(codes: Floats, nodes: Sequence[str]) -> list[Edge] | None:
    """Return the edges, or None if `codes` are not marks. Unlike most weights, marks are nonzero at both ends."""
    distinct_codes, has_second_edge = set(np.unique(codes).tolist()), np.isin(codes, _DOUBLE_EDGE_CODES)
    if distinct_codes <= {0, 1} or ((codes != 0) != (codes.T != 0)).any() or codes.diagonal().any():
        return None
    if distinct_codes <= _CAUSAL_LEARN_MARKS.keys() and (has_second_edge == has_second_edge.T).all():
        bidirected = [Edge(nodes[a], nodes[b], "bidirected") for a, b in np.argwhere(np.triu(has_second_edge))]
        return convert_marks_to_edges(np.vectorize(_CAUSAL_LEARN_MARKS.get)(codes.T), nodes) + bidirected
    return (
        convert_marks_to_edges(np.vectorize(_PCALG_MARKS.get)(codes), nodes)
        if distinct_codes <= _PCALG_MARKS.keys()
        else None
    )
