"""Each traversal against NetworkX, on random directed graphs with and without cycles."""

from graphlib import CycleError
from itertools import pairwise, product

import networkx as nx
import numpy as np
import pytest

from propter.graph.traversal import (
    compute_transitive_closure,
    find_connected_components,
    find_cycle,
    find_reachable,
    find_strong_components,
    has_path,
    sort_topologically,
)


@pytest.fixture(params=range(12))
def graph(request):
    return nx.gnp_random_graph(10, 0.04 + 0.02 * request.param, seed=request.param, directed=True)


def test_reachable_nodes_are_sources_and_descendants(graph):
    assert find_reachable(graph.successors, [0, 3]) == {0, 3} | nx.descendants(graph, 0) | nx.descendants(graph, 3)


def test_has_path_matches_networkx(graph):
    for source, target in product(graph, repeat=2):
        assert has_path(graph.successors, source, target) == nx.has_path(graph, source, target)


def test_transitive_closure_matches_networkx(graph):
    expected = nx.to_numpy_array(nx.transitive_closure(graph), dtype=bool)
    assert np.array_equal(compute_transitive_closure(nx.to_numpy_array(graph, dtype=bool)), expected)


def test_transitive_closure_passes_only_through_intermediates():
    closure = compute_transitive_closure(np.eye(4, k=1, dtype=bool), intermediates=[1])
    assert np.argwhere(closure).tolist() == [[0, 1], [0, 2], [1, 2], [2, 3]]


def test_connected_components_are_in_breadth_first_order(graph):
    undirected = graph.to_undirected()
    roots = sorted(map(min, nx.connected_components(undirected)))
    expected = [list(nx.bfs_tree(undirected, root)) for root in roots]
    assert find_connected_components(nx.to_dict_of_lists(undirected)) == expected


def test_strong_components_match_networkx(graph):
    components = find_strong_components(nx.to_numpy_array(graph, dtype=bool))
    expected = sorted(map(sorted, nx.strongly_connected_components(graph)))
    assert sorted(component.tolist() for component in components) == expected


def test_topological_order_puts_parents_first(graph):
    dag = nx.relabel_nodes(nx.DiGraph(edge for edge in graph.edges if edge[0] > edge[1]), str)
    order = sort_topologically(dag.pred)
    assert sorted(order) == sorted(dag)
    assert all(order.index(source) < order.index(target) for source, target in dag.edges)


def test_topological_sort_rejects_cycle():
    with pytest.raises(CycleError):
        sort_topologically({0: [1], 1: [0]})


def test_find_cycle_returns_closed_path_only_for_cyclic_graph(graph):
    cycle = find_cycle(graph.edges)
    assert bool(cycle) != nx.is_directed_acyclic_graph(graph)
    assert cycle[:1] == cycle[-1:]
    assert all(graph.has_edge(*edge) for edge in pairwise(cycle))
