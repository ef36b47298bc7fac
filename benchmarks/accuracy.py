"""The default method's SHD per true edge against the peers', and the calibration of its probabilities."""

import numpy as np
import pandas as pd

import propter
from benchmarks import peers
from benchmarks.page import Rows, mark_if_missed
from benchmarks.tables import HELD_OUT, REGIMES, sample_bayesian_network, shuffle_columns, simulate_tables
from propter.simulation.training import GENERATOR_WEIGHTS
from propter.simulation.training.example import label_example

CONTINUOUS_PEERS = [
    peers.Flopsearch(restarts=20),
    peers.make_andrey_peer("pc", alpha=0.01),
    peers.make_andrey_peer("xges", lambda_value=2.0),
    peers.make_andrey_peer("direct_lingam"),
]
DISCRETE_PEERS = [
    peers.make_andrey_peer("pc", alpha=0.01, indep_test="chisq"),
    peers.make_andrey_peer("ges", score_func="local_score_BDeu"),
]
CONFOUNDED_REGIMES = {
    "linear non-Gaussian": {"noise": "mixed"},
    "additive": {"mechanism": "additive"},
    "linear Gaussian": {},
}


def compare_regimes(seeds: int = 12) -> Rows:
    available_peers = [peer for peer in CONTINUOUS_PEERS if peer.is_installed]
    yield "regime", "propter", *(peer.name for peer in available_peers), "empty graph"
    shd_by_regime = {
        name: compute_relative_shd(simulate_tables(settings, seeds), available_peers)
        for name, settings in REGIMES.items()
    }
    yield from ((name, *values) for name, values in shd_by_regime.items())
    yield "mean of the above", *np.mean(list(shd_by_regime.values()), axis=0)
    yield from (
        (name, *compute_relative_shd(simulate_tables(settings, seeds), available_peers))
        for name, settings in HELD_OUT.items()
    )


def drop_bidirected_edges(graph: propter.Graph) -> propter.Graph:
    """A simulation's truth omits latent confounders, so bidirected edges are scored separately."""
    return propter.Graph([edge for edge in graph.edges if edge.kind != "bidirected"], graph.nodes)


def compare_with_nonlinear_peer(seeds: int = 2) -> Rows:
    """Use small tables, since a kernel test is slow."""
    yield "nine regimes, 10 columns by 600 rows", "propter", "andrey-core pc, kernel test", "empty graph"
    if (peer := peers.make_andrey_peer("pc", alpha=0.01, indep_test="rcot")).is_installed:
        jobs = [(seed, settings) for settings in REGIMES.values() for seed in range(seeds)]
        tables = (propter.simulate(10, 600, degree=3, seed=7000 + seed, **settings) for seed, settings in jobs)
        yield "errors for each true edge", *compute_relative_shd(tables, [peer])


def compare_on_training_generators(seeds: int = 6) -> Rows:
    available_peers = [peer for peer in CONTINUOUS_PEERS[:2] if peer.is_installed]
    yield "world", "propter", *(peer.name for peer in available_peers), "empty graph"
    yield from (
        (
            generator.__name__.removeprefix("simulate_"),
            *compute_relative_shd(_sample_unseen_tables(generator, seeds), available_peers),
        )
        for generator in GENERATOR_WEIGHTS
    )


def _sample_unseen_tables(generator, count: int):
    """Omit the columns that name groups or experiments, which the peers cannot use."""
    for seed in range(count):
        rng = np.random.default_rng([78, seed])
        data, adjacency, *_ = generator(int(rng.integers(8, 21)), int(rng.integers(500, 2001)), rng)
        data = data.iloc[:, : len(adjacency)]
        truth = propter.Graph.from_matrix(pd.DataFrame(adjacency, data.columns, data.columns))
        yield shuffle_columns(data.loc[:, data.nunique() > 1], seed), truth


def score_latent_confounders(seeds: int = 12) -> Rows:
    yield "15 columns, 3 hidden causes", "F1 on the pairs that share one", "F1 on direct edges"
    for name, settings in CONFOUNDED_REGIMES.items():
        predicted_count = true_count = true_positive_count = 0
        direct_edge_f1 = []
        for seed in range(seeds):
            simulation = propter.simulate(15, 1500, degree=2.5, hidden=3, seed=900 + seed, **settings)
            result = propter.discover(simulation.data, progress=False)
            is_bidirected, is_confounded = (
                result.graph.adjacency("bidirected"),
                label_example(simulation.data, simulation.model.adjacency, simulation._node_indices).confounded,
            )
            predicted_count, true_count, true_positive_count = (
                predicted_count + is_bidirected.sum(),
                true_count + is_confounded.sum(),
                true_positive_count + (is_bidirected & is_confounded).sum(),
            )
            direct_edge_f1.append(propter.evaluate(drop_bidirected_edges(result.graph), simulation.truth).f1)
        confounded_pair_f1 = 2 * true_positive_count / (predicted_count + true_count)
        yield (
            name,
            mark_if_missed(confounded_pair_f1, confounded_pair_f1 >= 0.7),
            mark_if_missed(np.mean(direct_edge_f1), np.mean(direct_edge_f1) >= 0.9),
        )


def compare_on_bayesian_networks(seeds: int = 3) -> Rows:
    available_peers = [peer for peer in DISCRETE_PEERS if peer.is_installed]
    yield "network, 2,000 rows", "propter", *(peer.name for peer in available_peers), "empty graph"
    for name in ("asia", "child", "insurance", "alarm"):
        own_shd, *peer_shds = compute_relative_shd(
            (sample_bayesian_network(name, 2000, seed) for seed in range(seeds)), available_peers
        )
        yield name, mark_if_missed(own_shd, own_shd <= min(peer_shds)), *peer_shds


def compute_calibration(seeds: int = 12) -> Rows:
    yield "probability", "ordered pairs", "mean stated", "share true"
    tables = (table for settings in REGIMES.values() for table in simulate_tables(settings, seeds))
    predicted, true = np.concatenate([_pair_probabilities_with_truth(*table) for table in tables], axis=1)
    bin_indices = np.minimum(predicted * 5, 4).astype(int)
    for bin_index in range(5):
        mean, frequency = predicted[bin_indices == bin_index].mean(), true[bin_indices == bin_index].mean()
        bin_label = f"{bin_index / 5:g} to {(bin_index + 1) / 5:g}"
        yield (
            bin_label,
            np.sum(bin_indices == bin_index),
            mean,
            mark_if_missed(frequency, abs(frequency - mean) <= 0.05),
        )


def _pair_probabilities_with_truth(data, truth):
    probabilities = propter.discover(data, progress=False).probabilities
    true = truth.to_matrix().reindex_like(probabilities).fillna(0)
    return np.array([probabilities, true])[:, ~np.eye(len(true), dtype=bool)]


def compute_relative_shd(tables, available_peers) -> list[float]:
    totals = np.zeros(len(available_peers) + 2)
    for data, truth in tables:
        graphs = [
            drop_bidirected_edges(propter.discover(data, progress=False).graph),
            *(peers.run_or_return_empty(peer, data) for peer in available_peers),
        ]
        totals += [propter.evaluate(graph, truth).shd for graph in [*graphs, propter.Graph()]]
    return list(totals / totals[-1])


def measure_false_positives(seeds: int = 12) -> Rows:
    yield "check", "share"
    false_edge_rates = [
        len(propter.discover(data).graph.edges) / (data.shape[1] * (data.shape[1] - 1) / 2)
        for noise in ("gaussian", "mixed")
        for data, _ in (propter.simulate(15, 800, degree=0, noise=noise, seed=seed) for seed in range(seeds))
    ]
    yield "unrelated pairs that get an edge", np.mean(false_edge_rates)
    is_confident = []
    for data, truth in simulate_tables({}, 3 * seeds):
        probabilities = propter.discover(data).probabilities
        undirected_edges = [edge for edge in truth.cpdag().edges if edge.kind != "directed"]
        is_confident += [max(probabilities.loc[a, b], probabilities.loc[b, a]) > 0.9 for a, b, _ in undirected_edges]
    yield (
        "open edges of a linear Gaussian class given a direction above 0.9",
        mark_if_missed(np.mean(is_confident), not any(is_confident)),
    )


TABLES = {
    "regimes": compare_regimes,
    "nonlinear": compare_with_nonlinear_peer,
    "worlds": compare_on_training_generators,
    "hidden": score_latent_confounders,
    "calibration": compute_calibration,
    "restraint": measure_false_positives,
    "networks": compare_on_bayesian_networks,
}
