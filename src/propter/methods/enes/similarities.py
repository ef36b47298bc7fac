"""The inputs of the paper's form of Enes: Pearson correlations and cosine similarities, with no search.

As in `features`, a released feature must keep its name and its meaning.
"""

from dataclasses import dataclass

import numpy as np

from propter.core.arrays import Floats
from propter.methods.enes.edge_features import EdgeList
from propter.methods.enes.features import FeatureNames, assemble_features, compute_similarity_input
from propter.methods.enes.named_features import NamedFeatures, prefix_features
from propter.methods.enes.network import Features
from propter.methods.screening import select_top_entries
from propter.preprocessing.view import SearchView
from propter.stats.correlation import compute_correlation
from propter.stats.ranks import compute_normal_scores


@dataclass(frozen=True)
class SimilaritySettings:
    """Weights are valid only for their own settings, and store them by field name.

    Attributes:
        neighbour_count: the number of most similar columns with which each column is paired.
        max_triplets: the maximum number of triplets for each edge.
        max_rows: the maximum sample size.
    """

    neighbour_count: int = 6
    max_triplets: int = 10
    max_rows: int = 20_000


def compute_similarity_features(
    table: SearchView, settings: SimilaritySettings, names: FeatureNames | None = None
) -> tuple[Features, FeatureNames]:
    """Return the features in `names`, or by default all of them, together with their names.

    The linear expert reads the correlations of the values. The nonlinear one reads those of the normal scores and of
    their magnitudes. `mixed` pairs one column's scores with another's magnitudes, so it is not symmetric.
    """
    table, column_count = table.thin_rows(settings.max_rows), table.column_count
    scores = np.array([compute_normal_scores(row) for row in table.values])
    joint = compute_correlation(table.compute_covariance(np.vstack([scores, np.sqrt(1 + scores**2)])))
    (ranks, mixed), (_, magnitudes) = np.nan_to_num(joint).reshape(2, column_count, 2, column_count).swapaxes(1, 2)
    values = compute_correlation(table.covariance)
    correlations = {"values": values, "ranks": ranks}
    dependence = ranks**2 + (mixed**2 + mixed.T**2) / 2
    is_candidate = select_top_entries(dependence, settings.neighbour_count)
    edges = EdgeList(table, dependence, is_candidate | is_candidate.T)
    triplets, triplet_features = edges.build_triplets(correlations, settings.max_triplets)

    def describe_edges(scale: str, correlation: Floats) -> NamedFeatures:
        return prefix_features(
            scale, edges.describe_correlation(edges.get_entries(correlation), edges.cause, edges.effect)
        )

    inputs: dict[str, NamedFeatures] = {
        "similarity": compute_similarity_input(edges, correlations),
        "shared": edges.compute_rank_features(dependence),
        "linear": describe_edges("values", values),
        "nonlinear": describe_edges("ranks", ranks)
        | describe_edges("mixed", mixed)
        | describe_edges("magnitudes", magnitudes),
        "table": {"rows": [np.log(table.median_effective_row_count)], "columns": [np.log(column_count)]},
        "triplet_features": triplet_features,
    }
    return assemble_features(edges, triplets, inputs, names)
