"""Latent projection: the graph over a subset of the nodes when the others are unobserved."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, product

from propter.graph.graph import Graph
from propter.graph.traversal import find_reachable


def compute_latent_projection(graph: Graph, names: Sequence[str]) -> Graph:
    """Return the latent projection onto `names` (Verma and Pearl 1990). A name not in `graph` is an isolated node.

    A directed path through latent nodes becomes a directed edge, and a latent common cause a bidirected one. An
    unoriented edge with a latent endpoint is conservatively treated as bidirected.
    """
    observed = set(names)
    observed_edges = [edge for edge in graph.edges if edge.source in observed and edge.target in observed]
    if len(observed_edges) == len(graph.edges):
        return Graph(observed_edges, names)
    parents, confounded_pairs = defaultdict[str, set[str]](set), []
    for a, b, kind in graph.edges:
        if kind == "directed":
            parents[b].add(a)
        elif kind == "bidirected" or not observed.issuperset((a, b)):
            confounded_pairs.append((a, b))
    unoriented = {frozenset((a, b)) for a, b, kind in observed_edges if kind not in ("directed", "bidirected")}
    edges = list[tuple[str, str, str]](observed_edges)
    observed_effects = defaultdict[str, set[str]](set)  # Of each node, along paths with no observed node in between.
    for name in names:
        for node in find_reachable(lambda child: parents[child] - observed, [name]):
            observed_effects[node].add(name)
            edges += [(a, name, "directed") for a in parents[node] & observed if {a, name} not in unoriented]
    pairs = [pair for node in observed_effects.keys() - observed for pair in combinations(observed_effects[node], 2)]
    pairs += [pair for a, b in confounded_pairs for pair in product(observed_effects[a], observed_effects[b])]
    edges += [(a, b, "bidirected") for a, b in pairs]
    return Graph([edge for edge in edges if edge[0] != edge[1]], names)
