"""Control of the expected number of false edges when every pair of variables is tested."""


def count_pairs(variable_count: int) -> float:
    """Return the number of unordered pairs, and at least 1."""
    return max(variable_count * (variable_count - 1) / 2, 1)


def compute_pairwise_alpha(variable_count: int, sample_size: float, max_false_edges: float) -> float:
    """Return the level at which independent variables are expected to yield at most `max_false_edges` edges.

    A small `sample_size` lowers that allowance, to `(sample_size / 100) ** 2`.
    """
    false_edge_count = min((sample_size / 100) ** 2, max_false_edges)
    return min(false_edge_count / count_pairs(variable_count), 0.5)
