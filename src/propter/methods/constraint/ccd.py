"""Richardson's (1996) cyclic causal discovery, steps A to F."""

from dataclasses import dataclass, replace
from itertools import chain, combinations, islice

import numpy as np

from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import ARROW, CIRCLE, TAIL, Rule
from propter.graph.types import GraphType
from propter.methods.base import ALL_KNOWLEDGE_KINDS, Fit
from propter.methods.constraint.adjacency import AdjacencySearch, ConstraintMethod
from propter.methods.constraint.pag import Pag
from propter.preprocessing.view import SearchView

type Triple = tuple[int, int, int]

_MAX_SETS_PER_COLLIDER = 2048


@dataclass(frozen=True)
class Ccd(ConstraintMethod):
    """Independence reasoning that allows feedback; marks speak of ancestry (Richardson 1996)."""

    name = "ccd"
    assumptions = ("no hidden causes", "linear effects, where there is feedback", "faithfulness")
    allows_feedback = True
    # In a cyclic graph, a forbidden edge implies nothing about ancestry, which is all that the marks express.
    accepts = ALL_KNOWLEDGE_KINDS - {"forbidden"}
    max_columns = 1000

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        search = AdjacencySearch(self, table, constraints, run, excluded=constraints.excluded_pairs)
        search.find_skeleton()  # Step A. Later steps rely on its separating sets being minimal.
        triples = search.score_triples(search.adjacent, update_separating_sets=False)
        pag = Pag(search.adjacent)
        pag.apply_knowledge(constraints)
        # Without latent confounders, one endpoint of every edge is an ancestor of the other.
        for a, b in pag.iterate_circles():
            if pag[b][a] == ARROW:
                pag.set_mark(a, b, TAIL, Rule.KNOWLEDGE)
        # Step B. A middle node that is an ancestor of neither endpoint can be omitted from a separating set.
        is_omitted = [b not in search.separations.get_separating_set(a, c) for a, b, c in triples.nodes.tolist()]
        is_collider = np.array(is_omitted, np.bool_) & (triples.p_without_middle > search.alpha)
        for first, middle, last in triples.rank_colliders(is_collider).tolist():
            if TAIL not in (pag[first][middle], pag[last][middle]):
                pag.orient_edge(first, middle, Rule.COLLIDER)
                pag.orient_edge(last, middle, Rule.COLLIDER)
        run.report_progress("Orienting edges")
        _orient_by_non_adjacent_nodes(pag, search)
        colliders = [(a, b, c) for a, b, c in triples.nodes.tolist() if pag.is_parent(a, b) and pag.is_parent(c, b)]
        supsets = _find_supsets(pag, search, colliders)
        _orient_by_supsets(pag, search, supsets)
        # Required edges come last, because the data may show that one lies on a cycle.
        for a, b in np.argwhere(constraints.required).tolist():
            pag.orient_edge(a, b, Rule.KNOWLEDGE)
        return replace(
            pag.to_fit(GraphType.CYCLIC_PAG),
            evidence=[search.separations],
            triples={"underlined": list(map(tuple, triples.nodes[~is_collider].tolist())), "dotted": list(supsets)},
            notes=[*search.diagnostics],
        )


def _orient_by_non_adjacent_nodes(pag: Pag, search: AdjacencySearch) -> None:
    """Apply step C: if a depends on y's neighbour x given the separating set of a and y, x is no ancestor of y."""
    bonferroni_alpha = search.alpha / len(pag)  # Every a is tested, and one false positive would set the mark.
    for y, x in pag.iterate_circles():
        for a in range(len(pag)):
            if a in pag[x] or a in pag[y] or search.run.stopped:
                continue
            separating_set = search.separations.get_separating_set(a, y)
            if (
                x not in separating_set
                and search.compute_p_value(a, x, separating_set) <= bonferroni_alpha
                and search.is_separated(a, y, separating_set)
            ):
                pag.orient_edge(y, x, Rule.ANCESTRY)
                break


def _find_supsets(pag: Pag, search: AdjacencySearch, colliders: list[Triple]) -> dict[Triple, list[int]]:
    """Apply step D: return, for each collider that has one, a smallest separating set that contains its middle node.

    Richardson calls that set the Supset, and marks the triple with a dotted underline.
    """
    local_sets = [set(pag[node]) for node in range(len(pag))]
    for a, _, c in colliders:
        local_sets[a].add(c)
        local_sets[c].add(a)
    supsets = {}
    for a, b, c in colliders:
        candidate_lists = [sorted(local_sets[endpoint] - {a, b, c}) for endpoint in (a, c)]
        sizes = range(min(max(map(len, candidate_lists)), search.depth) + 1)
        subsets = chain.from_iterable(combinations(nodes, size) for size in sizes for nodes in candidate_lists)
        for subset in islice(subsets, 0 if search.run.stopped else _MAX_SETS_PER_COLLIDER):
            if search.is_separated(a, c, [b, *subset]):
                supsets[a, b, c] = [b, *subset]
                break
    return supsets


def _orient_by_supsets(pag: Pag, search: AdjacencySearch, supsets: dict[Triple, list[int]]) -> None:
    """Apply steps E and F to the other edges at the middle node of each dotted triple."""
    for (a, b, c), supset in supsets.items():
        for d in (d for d in pag[b] if d not in (a, c) and CIRCLE in (pag[b][d], pag[d][b])):
            if pag.is_parent(a, d) and pag.is_parent(c, d):  # Step E.
                if d in supset:
                    pag.set_mark(b, d, TAIL, Rule.ANCESTRY)
                else:
                    pag.orient_edge(b, d, Rule.ANCESTRY)
            elif not (d in supset or (d in pag[a] and d in pag[c]) or search.is_separated(a, c, [*supset, d])):
                pag.orient_edge(b, d, Rule.ANCESTRY)  # Step F.
