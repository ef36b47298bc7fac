"""Graph traversals outside Numba kernels. In an adjacency matrix, an edge runs from the row to the column.

Only `find_strong_components` imports SciPy. The others run in inner loops, or on every call of `discover`, where
importing `scipy.sparse` and converting the graph would take longer than the traversal.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
lazy from scipy.sparse.csgraph import connected_components

from propter.core.arrays import Bools, Ints

type SuccessorFunction[Node] = Callable[[Node], Iterable[Node]]


def find_reachable[Node: Hashable](get_successors: SuccessorFunction[Node], sources: Iterable[Node]) -> set[Node]:
    """Return `sources` and every node to which a path leads from one of them."""
    reachable = set(sources)
    stack = list(reachable)
    while stack:
        unvisited = set(get_successors(stack.pop())) - reachable
        reachable |= unvisited
        stack += unvisited
    return reachable


def has_path[Node: Hashable](get_successors: SuccessorFunction[Node], source: Node, target: Node) -> bool:
    """Return whether a path, possibly empty, leads from `source` to `target`. The search stops at `target`."""
    return target in _traverse_breadth_first(get_successors, source)


def compute_transitive_closure(adjacency: Bools, intermediates: Iterable[int] | None = None) -> Bools:
    """Return whether a non-empty path leads from the row to the column (Warshall's algorithm).

    Paths may pass only through `intermediates`, by default every node. A diagonal entry is true only on a cycle.
    """
    closure = adjacency.copy()
    for node in range(len(adjacency)) if intermediates is None else intermediates:
        closure |= np.outer(closure[:, node], closure[node])
    return closure


def find_connected_components(neighbours: Mapping[int, Sequence[int]]) -> list[list[int]]:
    """Return the components of an undirected graph, each in breadth-first order from its smallest node."""
    components, unvisited = [], set(neighbours)
    while unvisited:
        component = list(_traverse_breadth_first(neighbours.__getitem__, min(unvisited)))
        components.append(component)
        unvisited.difference_update(component)
    return components


def find_strong_components(adjacency: Bools) -> list[Ints]:
    """Return the sorted nodes of each strongly connected component, single nodes included."""
    component_count, labels = connected_components(adjacency, connection="strong")
    return [np.flatnonzero(labels == label) for label in range(component_count)]


def sort_topologically[Node: Hashable](parents: Mapping[Node, Iterable[Node]]) -> list[Node]:
    """Return the nodes, each after its parents. Ties depend only on the iteration order of `parents`.

    Raises:
        graphlib.CycleError: if the graph has a directed cycle.
    """
    return list(TopologicalSorter(parents).static_order())


def find_cycle[Node: Hashable](edges: Iterable[Sequence[Node]]) -> list[Node]:
    """Return the nodes of one directed cycle, with the first repeated at the end, or [] if there is none."""
    sorter = TopologicalSorter[Node]()
    for source, target in edges:
        sorter.add(target, source)
    try:
        sorter.prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def _traverse_breadth_first[Node: Hashable](get_successors: SuccessorFunction[Node], source: Node) -> Iterator[Node]:
    yield source
    queue, visited = [source], {source}
    for node in queue:  # The list grows during the iteration.
        for successor in get_successors(node):
            if successor not in visited:
                yield successor
                visited.add(successor)
                queue.append(successor)
