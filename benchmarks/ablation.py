"""An ablation of Enes's components. Every variant is trained briefly on the same tables, kept in enes-training/."""

import os
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import propter
from benchmarks.page import Rows
from benchmarks.tables import REGIMES, simulate_tables
from propter.core.outputs import create_directory
from propter.core.run import Run, resolve_thread_count
from propter.graph.constraints import Constraints
from propter.methods.decoding import decode_graph
from propter.methods.enes.model import TrainedNetwork, load_pretrained_network
from propter.methods.enes.network import FORWARD, Architecture
from propter.methods.pairwise import compute_regression_errors
from propter.research.training.examples import FeatureSpec, build_labelled_table
from propter.research.training.fitting import Schedule, fit_network, initialize_weights
from propter.research.training.pipeline import collect_training_tables
from propter.simulation.training import draw_example, simulate_equations
from propter.simulation.training.example import Example

TRAINING_TABLES, SCHEDULE = 1500, Schedule(epochs=3)
VARIANTS = {
    "all parts": ({}, {}),
    "linear expert alone": ({"experts": ("linear",)}, {}),
    "nonlinear expert alone": ({"experts": ("nonlinear",)}, {}),
    "no triplets": ({"triplets": False}, {}),
    "no acyclicity penalty": ({}, {"acyclicity": 0}),
    "no Pearson penalty": ({}, {"pearson": 0}),
    "no cosine penalty": ({}, {"cosine": 0}),
    "no Langevin noise": ({}, {"temperature": 0}),
    "the paper's inputs alone": ({"paper_inputs_only": True}, {}),
}


def run_ablation(seeds: int = 4) -> Rows:
    yield "variant", "errors for each true edge", "log loss for each candidate edge"
    inputs, run = (
        FeatureSpec(load_pretrained_network().settings, load_pretrained_network().feature_names),
        Run(threads=resolve_thread_count(-1)),
    )
    directory = create_directory(os.environ.get("ENES_TRAINING", "enes-training"))
    training = collect_training_tables(
        directory, {partial(draw_example, simulate_equations): 1}, TRAINING_TABLES, inputs, run
    )
    tables = [table for regime in REGIMES.values() for table in simulate_tables(regime, seeds)]
    test_examples = [build_labelled_table(Example(data, truth.adjacency()), inputs) for data, truth in tables]
    yield "shipped weights, trained in full", *evaluate_network(load_pretrained_network(), test_examples)
    for name, (architecture_options, loss_weights) in VARIANTS.items():
        architecture, schedule = Architecture(members=1, **architecture_options), replace(SCHEDULE, **loss_weights)
        weights = fit_network(initialize_weights(training, architecture, 0), training, architecture, schedule, run)
        yield name, *evaluate_network(TrainedNetwork(weights, architecture, *inputs), test_examples)
    for name, baseline in {
        "polynomial": run_polynomial_baseline,
        "mutual information": run_mutual_information_baseline,
    }.items():
        scores = [propter.evaluate(baseline(data, len(truth.edges)), truth) for data, truth in tables]
        yield f"{name} baseline", sum(s.shd for s in scores) / sum(s.empty_shd for s in scores), None


def evaluate_network(model: TrainedNetwork, test_examples) -> tuple[float, float]:
    errors, losses = 0.0, []
    for features, forward, *_, true_edges in test_examples:
        output, pair_indices = model.predict(features), tuple(features.endpoints.T)
        names = [str(node) for node in range(features.endpoints.max() + 1)]
        probabilities, truth = np.zeros((2, len(names), len(names)))
        probabilities[pair_indices], truth[pair_indices] = np.exp(output.edge_log_probabilities[:, FORWARD]), forward
        estimate = propter.Graph.from_marks(
            decode_graph(probabilities, Constraints(propter.Knowledge(), names), None).marks, names
        )
        errors += propter.evaluate(estimate, propter.Graph.from_matrix(pd.DataFrame(truth, names, names))).shd
        errors += true_edges[0] - forward.sum()
        backward = forward[features.reverse]
        losses += list(
            -(np.column_stack([forward, backward, 1 - forward - backward]) * output.edge_log_probabilities).sum(axis=1)
        )
    return errors / sum(example.true_edge_count[0] for example in test_examples), float(np.mean(losses))


def _select_top_pairs(data, edge_count, score_pair):
    """Both baselines are told how many edges there are, which favours them."""
    scored_pairs = [score_pair(data[a], data[b]) for k, a in enumerate(data) for b in data.columns[:k]]
    return propter.Graph([edge for _, edge in sorted(scored_pairs)[-edge_count:]], data.columns)


def run_polynomial_baseline(data, edge_count):
    def score_pair(x, y):
        forward, backward = compute_regression_errors(x.to_numpy(), y.to_numpy(), 3)
        residual_fraction = min(forward * np.ptp(y) ** 2 / y.var(), backward * np.ptp(x) ** 2 / x.var())
        return -residual_fraction, (x.name, y.name) if forward < backward else (y.name, x.name)

    return _select_top_pairs(data, edge_count, score_pair)


def run_mutual_information_baseline(data, edge_count):
    def score_pair(x, y):
        joint = np.histogram2d(x, y, 8)[0] / len(x) + 1e-12
        return (joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum(), (x.name, y.name, "undirected")

    return _select_top_pairs(data.rank(), edge_count, score_pair)


TABLES = {"parts": run_ablation}
