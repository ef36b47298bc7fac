"""`propter.evaluate`."""

from os import PathLike
from pathlib import Path

from propter.api.result import Result, load
from propter.core.files import FilePath
from propter.graph.graph import Graph, load_graph
from propter.graph.metrics import Evaluation, compare_lagged_graphs


def evaluate(estimate: Result | Graph | FilePath, truth: Graph | FilePath) -> Evaluation:
    """Score an estimate against the true graph.

    Args:
        estimate: a result, a graph, a graph file or the directory of a saved result.
        truth: a graph, or a graph file. If it names no lagged node, a series is scored by its summary graph.

    Returns:
        The SHD, precision, recall and F1 among others, with the empty graph's SHD as a baseline.

    Example:
        >>> from propter import Graph, evaluate
        >>> evaluate(Graph([("a", "b", "undirected")]), Graph([("a", "b")])).shd
        0.5
    """
    if isinstance(estimate, str | PathLike) and (Path(estimate).is_dir() or Path(estimate).suffix == ".json"):
        estimate = load(estimate)
    if isinstance(estimate, Result):
        return estimate.compare(load_graph(truth))
    return compare_lagged_graphs(load_graph(estimate), load_graph(truth))
