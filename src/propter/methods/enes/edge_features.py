"""The candidate edges, and their features from correlations and from the searches."""

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.methods.constraint.adjacency_lists import AdjacencyLists, concatenate_ranges
from propter.methods.enes.named_features import NamedFeatures, compute_fisher_z, prefix_features
from propter.methods.enes.searches import SearchEnsemble, SearchResult
from propter.preprocessing.view import SearchView
from propter.stats.correlation import compute_correlation
from propter.stats.least_squares import invert_ridge

_MAX_RANKED_NEIGHBOURS = 16  # An edge's strength is ranked among at most this many of a node's strongest.


class EdgeList:
    """Directed edges, sorted by effect, with their features from correlations.

    Attributes:
        cause, effect: each edge's endpoints.
        reverse: the index of each edge's reverse.
        causes_by_effect: the same edges, as adjacency lists.
    """

    def __init__(self, table: SearchView, dependence: Floats, is_candidate: Bools) -> None:
        self._table, self._dependence = table, dependence
        self.causes_by_effect = AdjacencyLists.from_matrix(is_candidate)
        self.effect, self.cause = self.causes_by_effect.row_indices, self.causes_by_effect.items.astype(np.intp)
        self._edge_indices = np.full(is_candidate.shape, -1, np.int32)
        self._edge_indices[self.cause, self.effect] = np.arange(len(self.cause))
        self.reverse = self._edge_indices[self.effect, self.cause]

    def __len__(self) -> int:
        return len(self.cause)

    def get_entries(self, matrix: Floats) -> Floats:
        """Return `matrix[cause, effect]` for each edge. `matrix` is broadcast, so it may be 1 by 1."""
        return np.broadcast_to(matrix, self._edge_indices.shape)[self.cause, self.effect]

    def compute_rank_features(self, strengths: Floats, at_cause: bool = False) -> NamedFeatures:
        """Compare each edge with the others at its effect, or at its cause. Each row's maximum must be its diagonal."""
        strength, endpoint = self.get_entries(strengths), self.cause if at_cause else self.effect
        descending = np.sort(strengths, axis=1)[:, -2 : -min(len(strengths), _MAX_RANKED_NEIGHBOURS) - 1 : -1][endpoint]
        stronger_count = (descending > strength[:, None] + 1e-9).sum(axis=1)
        return {"against strongest": strength / (descending[:, 0] + 1e-9), "stronger links": np.log1p(stronger_count)}

    def compute_correlation_features(self, correlation: Floats) -> NamedFeatures:
        column_count, row_count = len(correlation), self._table.median_effective_row_count
        precision = invert_ridge(correlation, 1e-6 + min(column_count / row_count, 1) ** 3)
        marginal, partial = self.get_entries(correlation), -self.get_entries(compute_correlation(precision))
        return {
            **prefix_features("correlation", self.describe_correlation(marginal, self.cause, self.effect)),
            **prefix_features("partial correlation", self.describe_correlation(partial, self.cause, self.effect)),
            "signs agree": np.tanh(100 * marginal * partial),
            **self.compute_rank_features(compute_fisher_z(correlation)),
            "effect's precision": np.log(np.diag(precision))[self.effect],
        }

    def compute_indirect_path_features(self, correlation: Floats) -> NamedFeatures:
        """Compare each edge with the paths of length two: a mediator is more correlated with both of its endpoints."""
        strengths = (compute_fisher_z(correlation) * ~np.eye(len(correlation), dtype=np.bool_)).astype(np.float32)
        start, direct = self.causes_by_effect.offsets, self.get_entries(strengths)
        max_indirect, stronger_counts = [], []
        for effect in range(len(correlation)):
            incoming = slice(start[effect], start[effect + 1])
            indirect = np.minimum(strengths[self.cause[incoming]], strengths[effect])
            max_indirect.append(indirect.max(axis=1))
            stronger_counts.append((indirect > direct[incoming, None] + 1e-6).sum(axis=1))
        return {
            "lead over detours": np.arcsinh(10 * (direct - np.concatenate(max_indirect))),
            "better detours": np.log1p(np.concatenate(stronger_counts)),
        }

    def build_triplets(self, correlations: dict[str, Floats], max_per_edge: int) -> tuple[Ints, NamedFeatures]:
        """Pair each edge a -> b with the `max_per_edge` strongest edges c -> b. Return the triplets and features."""
        dependence, start = self._dependence, self.causes_by_effect.offsets
        by_strength = np.lexsort((-self.get_entries(dependence).round(9), self.effect))
        counts = np.minimum(self.causes_by_effect.lengths, max_per_edge)[self.effect]
        first = np.repeat(np.arange(len(counts)), counts)
        second = by_strength[start[self.effect[first]] + concatenate_ranges(counts)]
        first, second = first[first != second], second[first != second]
        a, b, c = self.cause[first], self.effect[first], self.cause[second]
        features = {"ends' dependence": np.arcsinh(10 * dependence[a, c])}
        for scale, correlation in correlations.items():
            ab, bc, ac = correlation[a, b], correlation[b, c], correlation[a, c]
            ac_given_b = (ac - ab * bc) / np.sqrt((1 - ab**2) * (1 - bc**2) + 1e-12)
            ab_given_c = (ab - ac * bc) / np.sqrt((1 - ac**2) * (1 - bc**2) + 1e-12)
            features |= {
                **prefix_features(f"{scale} ends", self.describe_correlation(ac, a, c)),
                **prefix_features(f"{scale} ends given middle", self.describe_correlation(ac_given_b, a, c)),
                f"{scale} edge given other": np.arcsinh(5 * compute_fisher_z(ab_given_c)),
                f"{scale} explaining away": np.arcsinh(10 * ac_given_b * np.sign(ab * bc)),
            }
        return np.column_stack([first, second, self._edge_indices[a, c]]), features

    def describe_correlation(self, correlation: Floats, a: Ints, b: Ints) -> NamedFeatures:
        """Return the correlation between `a` and `b` as an effect size and as a test statistic."""
        z = compute_fisher_z(correlation)
        row_counts = np.broadcast_to(self._table.effective_row_counts, self._edge_indices.shape)[a, b]
        return {"size": np.arcsinh(5 * z), "statistic": np.arcsinh(z * np.sqrt(row_counts) / 2)}


class CandidateEdges(EdgeList):
    """The candidate edges of a `SearchEnsemble`, with their features from its searches."""

    def __init__(self, searches: SearchEnsemble, is_candidate: Bools) -> None:
        super().__init__(searches.table, searches.dependence, is_candidate)
        self._searches = searches

    def compute_graph_features(self, result: SearchResult) -> NamedFeatures:
        return {"edge": self.get_entries(result.dag), "compelled": self.get_entries(result.rules) > 0}

    def compute_score_features(self, result: SearchResult) -> NamedFeatures:
        """Return the graph features, each edge's score gain, and its advantage in gain over the reverse edge."""
        table = self._searches.table if result.score.is_score_equivalent else self._searches.sample
        row_counts = self.get_entries(table.effective_row_counts)
        marginal, conditional = (
            self._searches.compute_gains(result, self.causes_by_effect) * row_counts / table.row_count
        )
        ranks = np.argsort(result.state.order)
        gain = np.where(ranks[self.cause] < ranks[self.effect], conditional, conditional[self.reverse])
        advantage = conditional - conditional[self.reverse]
        features = self.compute_graph_features(result) | {
            "gain": np.arcsinh(gain / 10),
            "gain a row": np.arcsinh(30 * gain / row_counts),
            "advantage": np.arcsinh(advantage / 5),
            "advantage a row": np.arcsinh(50 * advantage / row_counts),
        }
        if result.score.is_score_equivalent:
            return features
        marginal_advantage = marginal - marginal[self.reverse]
        return features | {
            "gain alone a row": np.arcsinh(30 * marginal / row_counts),
            "advantage alone": np.arcsinh(marginal_advantage / 5),
            "advantage alone a row": np.arcsinh(50 * marginal_advantage / row_counts),
        }
