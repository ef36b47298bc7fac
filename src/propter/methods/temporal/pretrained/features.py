"""The network's inputs for time series. Its nodes are the variables, and its edges are those of the summary graph.

A weights file lists the features that it reads, so a released feature must keep its name and its meaning. None depends
on a column's units.
"""

from dataclasses import replace

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.run import Run
from propter.data.schema import Kind
from propter.graph.constraints import Constraints
from propter.graph.equivalence import compute_equivalence_class
from propter.graph.knowledge import Knowledge
from propter.graph.marks import compute_edge_fractions, convert_adjacency_to_marks
from propter.methods.enes.features import FeatureNames, stack_features
from propter.methods.enes.named_features import NamedFeatures, prefix_features
from propter.methods.enes.network import Features
from propter.methods.order.search import search_orders
from propter.methods.screening import select_top_entries
from propter.methods.temporal.dbn import Posterior
from propter.methods.temporal.pretrained.lagged_moments import (
    LaggedMoments,
    average_lags,
    compute_cross_moments,
    compute_relative_strengths,
)
from propter.preprocessing.series.lag_embedding import count_variables, get_column_lags
from propter.preprocessing.view import SearchView
from propter.scores import build_score
from propter.stats.missing_data import interpolate_missing_values
from propter.stats.ranks import compute_normal_scores

_MAX_STEPS = 20_000
_COARSE_STEP = 5
_CANDIDATE_COUNT = 6  # For each variable, besides those that select it, and the edges of `dbn`.
_MAX_TRIPLETS_PER_EDGE = 7
_SEARCH_PENALTY, _MAX_SEARCH_ROWS, _RESTART_COUNT = 2.0, 1000, 3


def compute_series_features(
    table: SearchView, posterior: Posterior | None, run: Run, names: FeatureNames | None = None
) -> tuple[Features, FeatureNames]:
    """Return the features in `names`, or by default all of them, together with their names.

    Most training tables have no `posterior`, and their `table` needs only a timeline.
    """
    current = table.select_columns(range(count_variables(table)))
    series, has_previous, series_codes = _read_series(current, get_column_lags(table)[0].max())
    channels = _build_channels(series, has_previous, series_codes)
    pair_features = _summarise_posterior(table, posterior) | _compute_event_features(series, has_previous)
    node_features = _describe_sampling(current, series)
    for name, moments in channels.items():
        pair_features |= prefix_features(name, moments.compute_pair_features())
        node_features |= prefix_features(name, moments.compute_node_features())
    correlations = {
        "rank level": channels["rank"].level_correlation,
        "rank innovation": channels["rank"].innovation_correlation,
        "value level": channels["value"].level_correlation,
        "value innovation": channels["value"].innovation_correlation,
    }
    for name, correlation in correlations.items():
        pair_features[f"{name} search"] = _search_same_step(current, correlation, series.shape[1], run)

    strengths = (
        _compute_strengths(channels, series.shape[1]) + pair_features["posterior"] + pair_features["posterior"].T
    )
    is_candidate = select_top_entries(strengths + 1e-6, _CANDIDATE_COUNT) | (pair_features["posterior"] > 0.9)
    np.fill_diagonal(is_candidate, False)
    effect, cause = np.nonzero(is_candidate | is_candidate.T)
    edge_indices = np.full(strengths.shape, -1, np.int32)
    edge_indices[cause, effect] = np.arange(len(cause))
    triplets = _build_triplets(edge_indices, strengths, cause, effect)
    triplet_nodes = cause[triplets[:, 0]], effect[triplets[:, 0]], cause[triplets[:, 1]]
    inputs = {
        "similarity": {name: np.abs(correlations[name][cause, effect]) for name in ("value level", "rank level")},
        "shared": {name: values[cause] for name, values in node_features.items()},
        "linear": {name: values[cause, effect] for name, values in pair_features.items()},
        "nonlinear": {"strength": strengths[cause, effect]},
        "table": _compute_table_features(table, posterior, node_features, correlations, series_codes),
        "triplet_features": _compute_triplet_features(correlations, *triplet_nodes),
    }
    names = names or {input_name: list(features) for input_name, features in inputs.items()}
    features = Features(
        endpoints=np.column_stack([cause, effect]).astype(np.int32),
        reverse=edge_indices[effect, cause],
        table_indices=np.zeros(len(cause), np.int32),
        triplets=triplets,
        **{input_name: stack_features(features, names[input_name]) for input_name, features in inputs.items()},
    )
    return features, names


def maximise_over_lags(table: SearchView, matrix: Floats) -> Floats:
    """Reduce a matrix over the nodes of `table` to one over its variables."""
    variables, count = get_column_lags(table)[1], count_variables(table)
    reduced = np.zeros((count, count))
    np.maximum.at(reduced, variables, matrix[:, :count])
    return reduced


def _read_series(current: SearchView, max_lag: int) -> tuple[Floats, Bools, Ints]:
    """Return the variables at the latest steps, whether each step has a usable predecessor, and each step's series.

    A step that a subsample omits serves only as the past of others.
    """
    assert current.timeline is not None
    time_index, steps = current.timeline.time_index, slice(-_MAX_STEPS, None)
    series = np.array([current.timeline.series[name] for name in current.names])
    is_sampled = time_index.elapsed_steps < max_lag
    is_sampled[current.timeline.steps] = True
    return series[:, steps], (is_sampled & (time_index.find_lagged_steps(1) >= 0))[steps], time_index.series[steps]


def _build_channels(series: Floats, has_previous: Bools, series_codes: Ints) -> dict[str, LaggedMoments]:
    """Return the moments of the values, their normal scores, the sizes of their changes, and their slow variation."""
    is_observed = ~np.isnan(series)
    is_observed &= np.roll(is_observed, 1, axis=1) & has_previous
    series = np.where(np.isnan(series).all(axis=1, keepdims=True), 0, series)
    codes = series_codes - series_codes[0]

    def centre_series(rows: Floats) -> Floats:
        return rows - np.array([np.bincount(codes, row) for row in rows])[:, codes] / np.bincount(codes)[codes]

    values = centre_series(interpolate_missing_values(series))
    ranks = centre_series(interpolate_missing_values(np.array([compute_normal_scores(row) for row in series])))
    changes = np.sqrt(np.abs(np.diff(values, prepend=0, axis=1)).round(9))
    mean_changes = (changes * is_observed).sum(axis=1, keepdims=True) / is_observed.sum(axis=1, keepdims=True).clip(1)
    coarse_steps = slice(min(_COARSE_STEP, len(codes)) - 1, None, _COARSE_STEP)
    coarse, coarse_coverage = (average_lags(x, 0, _COARSE_STEP - 1)[:, coarse_steps] for x in (values, is_observed))
    return {
        "value": LaggedMoments(values, is_observed),
        "rank": LaggedMoments(ranks, is_observed),
        "change": LaggedMoments(np.where(is_observed, changes, mean_changes), is_observed),
        "coarse": LaggedMoments(coarse, coarse_coverage > 0.5),
    }


def _summarise_posterior(table: SearchView, posterior: Posterior | None) -> NamedFeatures:
    lags, zeros = get_column_lags(table)[0][:, None], np.zeros((table.column_count,) * 2)
    probabilities, r_squared = (posterior.probabilities, posterior.r_squared) if posterior else (zeros, zeros)
    summary, r_squared = (maximise_over_lags(table, x) for x in (probabilities, r_squared * (r_squared < 1)))
    return {
        "posterior": summary,
        "posterior log odds": np.log((summary + 1e-4) / (1.0001 - summary)) * bool(posterior),
        "posterior at lag 0": maximise_over_lags(table, probabilities * (lags == 0)),
        "posterior at lag 1": maximise_over_lags(table, probabilities * (lags == 1)),
        "posterior at later lags": maximise_over_lags(table, probabilities * (lags > 1)),
        "posterior r squared": np.arcsinh(5 * np.sqrt(r_squared)),
        "posterior r squared at effect": compute_relative_strengths(np.sqrt(r_squared), table.row_count)[1],
    }


def _compute_event_features(series: Floats, has_previous: Bools) -> NamedFeatures:
    """Return how often a large rise or fall of the effect accompanies or follows one of the cause, and the converse."""
    steps = np.nan_to_num(np.diff(series, prepend=np.nan, axis=1)) * has_previous
    is_onset = np.abs(steps) > 2 * steps.std(axis=1, keepdims=True) + 1e-9
    onsets, is_observed = is_onset * 1.0, ~np.isnan(series) * 1.0
    rates = onsets.mean(axis=1) + 2 / series.shape[1]
    features = {"overlap": compute_cross_moments(is_observed, is_observed)}
    for first_lag, last_lag in (0, 0), (1, 1), (0, 3), (1, 10):
        is_recent = (average_lags(onsets, first_lag, last_lag) > 1e-9) * 1.0
        excess = compute_cross_moments(is_recent - is_recent.mean(axis=1, keepdims=True), onsets)
        features[f"effect's onsets explained at lags {first_lag} to {last_lag}"] = excess / rates
        features[f"cause's onsets followed at lags {first_lag} to {last_lag}"] = np.minimum(excess / rates[:, None], 2)
    return features


def _describe_sampling(current: SearchView, series: Floats) -> NamedFeatures:
    return {
        "observed fraction": np.mean(series == series, axis=1),
        "unchanged fraction": np.mean(np.abs(series - np.roll(series, 1, axis=1)) < 1e-9, axis=1),
        "floor fraction": np.mean(series < np.fmin.reduce(series, axis=1)[:, None] + 1e-9, axis=1),
        "is binary": np.array([column.kind == Kind.BINARY for column in current.columns]),
        "is category": np.array([column.kind == Kind.CATEGORY for column in current.columns]),
    }


def _search_same_step(current: SearchView, correlation: Floats, row_count: int, run: Run) -> Floats:
    """Return the equivalence class that the order search finds for `correlation`, with 0.5 for an undirected edge."""
    columns = tuple(replace(column, kind=Kind.CONTINUOUS) for column in current.columns)
    shrunk = 0.99 * correlation + np.diag(1 - 0.99 * correlation.diagonal())
    view = SearchView(columns, np.empty((len(columns), 0)), summary=(shrunk, min(row_count, _MAX_SEARCH_ROWS)))
    score, constraints = build_score(view, "gaussian", _SEARCH_PENALTY), Constraints(Knowledge(), view.names)
    dag = search_orders(view, score, constraints, run, _RESTART_COUNT).to_dag()
    marks = compute_equivalence_class(convert_adjacency_to_marks(dag)).marks
    return compute_edge_fractions(marks)


def _compute_strengths(channels: dict[str, LaggedMoments], row_count: int) -> Floats:
    """Return a symmetric score for screening, from each pair's relative strength under every dependence."""
    relative = [
        compute_relative_strengths(values, row_count)[1] ** 3
        for moments in channels.values()
        for values in moments.dependences.values()
    ]
    strengths = np.mean(relative, axis=0)
    return 2 * (strengths + strengths.T)


def _build_triplets(edge_indices: Ints, strengths: Floats, cause: Ints, effect: Ints) -> Ints:
    """Pair each edge a -> b with the strongest edges c -> b."""
    strongest = np.argsort(-(strengths + 1) * (edge_indices >= 0), axis=1, kind="stable")[:, :_MAX_TRIPLETS_PER_EDGE]
    others = strongest[effect]
    second = edge_indices[others, effect[:, None]]
    first, rank = np.nonzero((second >= 0) & (others != cause[:, None]))
    third = edge_indices[cause[first], others[first, rank]]
    return np.column_stack([first, second[first, rank], third]).astype(np.int32)


def _compute_triplet_features(correlations: dict[str, Floats], a: Ints, b: Ints, c: Ints) -> NamedFeatures:
    features = {}
    for name, correlation in correlations.items():
        ab, bc, ac = correlation[a, b], correlation[b, c], correlation[a, c]
        ac_given_b = (ac - ab * bc) / np.sqrt(np.maximum((1 - ab**2) * (1 - bc**2), 1e-9))
        ab_given_c = (ab - ac * bc) / np.sqrt(np.maximum((1 - ac**2) * (1 - bc**2), 1e-9))
        features[f"{name} ends"] = np.arcsinh(10 * ac * np.sign(ab * bc))
        features[f"{name} ends given middle"] = np.arcsinh(10 * ac_given_b * np.sign(ab * bc))
        features[f"{name} edge given other"] = np.arcsinh(10 * ab_given_c * np.sign(ab))
    return features


def _compute_table_features(
    table: SearchView,
    posterior: Posterior | None,
    nodes: NamedFeatures,
    correlations: dict[str, Floats],
    series_codes: Ints,
) -> NamedFeatures:
    assert table.timeline is not None
    lags, count = get_column_lags(table)[0], count_variables(table)
    features = {
        "variables": np.log(count),
        "steps": np.log(len(series_codes)),
        "series length": np.log(table.timeline.time_index.median_series_length),
        "lags": np.log(len(np.unique(lags))),
        "has factors": table.timeline.factor_count > 0,
        "excess dependence": np.log1p(table.timeline.excess_dependence),
        "has posterior": bool(posterior),
        "inflation": np.log(posterior.inflation) if posterior else 0,
        "posterior density": np.log1p(posterior.probabilities.sum() / count) if posterior else 0,
        **{f"{name} eigenvalue": np.linalg.eigvalsh(values)[-1] / count for name, values in correlations.items()},
        **{f"mean {name}": np.mean(values) for name, values in nodes.items()},
    }
    return {name: [value] for name, value in features.items()}
