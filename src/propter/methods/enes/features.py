"""The network's inputs: named features for each candidate edge, each edge-node-edge triplet, and the table.

Unbounded statistics pass through `arcsinh`, which is linear near zero and logarithmic beyond.

A weights file lists the features that it reads. A feature may therefore be added, but a released one must keep its
name and its meaning. tests/methods/enes/test_features.py holds the golden values that enforce this.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.errors import InputError
from propter.graph.marks import Rule
from propter.methods.directions import compute_direction_rules
from propter.methods.enes.context_features import (
    compute_constraint_features,
    compute_group_features,
    compute_intervention_features,
    compute_intervention_responses,
    compute_response_features,
)
from propter.methods.enes.distribution_features import DistributionFeatures
from propter.methods.enes.edge_features import CandidateEdges, EdgeList
from propter.methods.enes.named_features import NamedFeatures, enumerate_features, prefix_features
from propter.methods.enes.network import Features
from propter.methods.enes.searches import SearchEnsemble
from propter.methods.screening import select_top_entries
from propter.stats.correlation import compute_correlation
from propter.stats.entropy import estimate_negentropies

type FeatureNames = Mapping[str, Sequence[str]]  # For each of the network's inputs, its features in order.

_MAX_UNSCREENED_COLUMNS = 5  # Up to this many columns, every pair is a candidate.
_SCREENED_NEIGHBOUR_COUNT = 3
_MIN_RESPONSE = 2.0
_SCORE_FEATURES = ("edge", "compelled", "gain", "gain a row", "advantage", "advantage a row")


def compute_features(searches: SearchEnsemble, names: FeatureNames | None = None) -> tuple[Features, FeatureNames]:
    """Return the features in `names`, or by default all of them, together with their names."""
    responses = compute_intervention_responses(searches.sample)
    edges = CandidateEdges(searches, _select_candidate_pairs(searches, responses))
    distributions = DistributionFeatures(searches, edges)
    correlations = {
        "values": compute_correlation(searches.value_moments.covariance[0]),
        "ranks": compute_correlation(searches.rank_moments.covariance[0]),
    }
    node_features = distributions.compute_node_features()
    endpoint_features = node_features | distributions.compute_quantile_features() | _compute_centrality(searches)
    triplets, triplet_features = edges.build_triplets(correlations, searches.settings.most_triplets)
    inputs = {
        "similarity": compute_similarity_input(edges, correlations),
        "shared": _compute_shared_input(searches, edges, endpoint_features, responses),
        "linear": _compute_linear_input(searches, edges, correlations),
        "nonlinear": _compute_nonlinear_input(searches, edges, distributions),
        "table": {name: [value] for name, value in _compute_table_input(searches, node_features).items()},
        "triplet_features": triplet_features,
    }
    return assemble_features(edges, triplets, inputs, names)


def assemble_features(
    edges: EdgeList, triplets: Ints, inputs: Mapping[str, NamedFeatures], names: FeatureNames | None
) -> tuple[Features, FeatureNames]:
    """Return the network's input arrays, with the features in `names` or by default all of `inputs`, and the names."""
    names = names or {input_name: list(features) for input_name, features in inputs.items()}
    features = Features(
        endpoints=np.column_stack([edges.cause, edges.effect]).astype(np.int32),
        reverse=edges.reverse.astype(np.int32),
        table_indices=np.zeros(len(edges), np.int32),
        triplets=triplets.astype(np.int32),
        **{input_name: stack_features(features, names[input_name]) for input_name, features in inputs.items()},
    )
    return features, names


def stack_features(features: NamedFeatures, names: Sequence[str]) -> Floats:
    """Return a finite matrix with one column for each of `names`."""
    for name in set(names) - features.keys():
        raise InputError(f"The weights read the feature {name!r}, which this release lacks. Upgrade to use them.")
    return np.nan_to_num(np.array([features[name] for name in names], np.float32).T, posinf=20, neginf=-20)


def _select_candidate_pairs(searches: SearchEnsemble, responses: Floats) -> Bools:
    """Return the adjacencies of any search, and each column's most dependent columns and most influential targets."""
    is_candidate = select_top_entries(searches.dependence * searches.candidates, _SCREENED_NEIGHBOUR_COUNT)
    is_candidate |= searches.table.column_count <= _MAX_UNSCREENED_COLUMNS
    for result in searches.results:
        is_candidate |= result.dag
    if responses.any():
        is_candidate |= select_top_entries(responses.T * (responses.T > _MIN_RESPONSE), _SCREENED_NEIGHBOUR_COUNT)
    np.fill_diagonal(is_candidate, False)
    return is_candidate | is_candidate.T


def _compute_centrality(searches: SearchEnsemble) -> NamedFeatures:
    """Return each column's dependence on the others, which is higher for a regulator than for any of its targets."""
    descending = np.sort(searches.dependence * ~np.eye(searches.table.column_count, dtype=np.bool_), axis=1)[:, ::-1]
    return {
        "closest dependence": np.arcsinh(5 * descending[:, 0]),
        "nearby dependence": np.arcsinh(descending[:, :4].sum(axis=1)),
        "total dependence": np.arcsinh(descending.sum(axis=1)),
        "factor loading": np.abs(searches.loadings),
    }


def compute_similarity_input(edges: EdgeList, correlations: dict[str, Floats]) -> NamedFeatures:
    profiles = correlations["ranks"] / np.linalg.norm(correlations["ranks"], axis=1, keepdims=True)
    return {
        "pearson": np.abs(edges.get_entries(correlations["values"])),
        "cosine": np.abs(edges.get_entries(profiles @ profiles.T)),
    }


def _compute_shared_input(
    searches: SearchEnsemble, edges: CandidateEdges, node_features: NamedFeatures, responses: Floats
) -> NamedFeatures:
    features = prefix_features("effect's", {name: values[edges.effect] for name, values in node_features.items()})
    for name in ("evenness", "total dependence"):  # For these, even a small difference between the endpoints matters.
        values = node_features[name]
        features[f"cause's lead in {name}"] = np.arcsinh(8 * (values[edges.cause] - values[edges.effect]))
    rules = compute_direction_rules(searches.table, searches.constraints)
    features["revealed by experiment"] = edges.get_entries(rules) == Rule.EXPERIMENT
    zeros = dict.fromkeys(_SCORE_FEATURES, np.zeros(len(edges)))
    for name in ("counts", "bdeu"):
        score_features = edges.compute_score_features(searches.discrete[name]) if searches.discrete else zeros
        features |= prefix_features(name, score_features)
    return {
        **features,
        **compute_constraint_features(searches.constraints, edges),
        **compute_intervention_features(searches, edges),
        **compute_group_features(searches, edges),
        **compute_response_features(responses, edges),
    }


def _compute_linear_input(
    searches: SearchEnsemble, edges: CandidateEdges, correlations: dict[str, Floats]
) -> NamedFeatures:
    features = prefix_features("ranks", edges.compute_indirect_path_features(correlations["ranks"]))
    for scale, (first, *others) in {"values": searches.gaussian_on_values, "ranks": searches.gaussian_on_ranks}.items():
        features |= prefix_features(scale, edges.compute_correlation_features(correlations[scale]))
        features |= prefix_features(scale, edges.compute_score_features(first))
        for number, result in enumerate(others, 2):
            features |= prefix_features(f"{scale} search {number}", edges.compute_graph_features(result))
    return {
        **features,
        **prefix_features("shaped", edges.compute_score_features(searches.non_gaussian)),
        **prefix_features("without factor", edges.compute_score_features(searches.deflated)),
        "share of near-best graphs": edges.get_entries(searches.averaged_cpdag),
    }


def _compute_nonlinear_input(
    searches: SearchEnsemble, edges: CandidateEdges, distributions: DistributionFeatures
) -> NamedFeatures:
    features: NamedFeatures = {}
    for name, result in searches.nonlinear.items():
        features |= prefix_features(name, edges.compute_score_features(result))
    return {
        **features,
        **distributions.compute_harmonic_features(),
        **distributions.compute_slice_features(),
        **distributions.compute_tail_features(),
    }


def _compute_table_input(searches: SearchEnsemble, node_features: NamedFeatures) -> NamedFeatures:
    """Return the gate's features: the table's size, and the differences in deviance between the model classes."""
    table, models = searches.table, searches.additive_models
    flexible_results = (searches.non_gaussian, *searches.nonlinear.values())
    linear, ranked = (
        results[0].state.scores.mean() / table.row_count
        for results in (searches.gaussian_on_values, searches.gaussian_on_ranks)
    )
    non_gaussian, additive, additive_non_gaussian, additive_ranked, heteroscedastic, heteroscedastic_ranked = (
        result.state.scores.mean() / searches.sample.row_count for result in flexible_results
    )
    marginal_negentropy = 2 * estimate_negentropies(models.features[models.moments.offsets[:-1]]).mean()
    contrasts = {
        "of lines": linear,
        "from ranks": ranked - linear,
        "from shapes beyond the columns' own": non_gaussian + marginal_negentropy - linear,
        "from shapes": non_gaussian - linear,
        "from curves": additive - linear,
        "from curves given shapes": additive_non_gaussian - non_gaussian,
        "from shapes given curves": additive_non_gaussian - additive,
        "from curves on ranks": additive_ranked - ranked,
        "from scales": heteroscedastic - additive_non_gaussian,
        "from scales on ranks": heteroscedastic_ranked - additive_ranked,
    }

    def compute_log_density(dag: Bools) -> float:
        return np.log(0.1 + dag.sum() / table.column_count)

    log_densities = [compute_log_density(result.dag) for result in (*searches.gaussian, *flexible_results)]
    return {
        "rows": np.log(table.median_effective_row_count),
        "rows discounted": np.log(table.row_count / table.median_effective_row_count),
        "columns": np.log(table.column_count),
        "is counted": bool(searches.discrete),
        **prefix_features("deviance", {name: np.arcsinh(20 * value) for name, value in contrasts.items()}),
        **enumerate_features("density", log_densities),
        **prefix_features("mean", {name: np.float32(values).mean() for name, values in node_features.items()}),
        "density without factor": compute_log_density(searches.deflated.dag),
        **enumerate_features("loading quartile", np.quantile(np.abs(searches.loadings), [0.25, 0.5, 0.75])),
        "share fixed": searches.constraints.fixed.mean(),
        "has experiments": table.manipulated is not None,
        "has groups": table.groups is not None,
    }
