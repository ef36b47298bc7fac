"""The paper's form of Enes: the network classifies triplets from similarities, with no search and no calibration."""

import numpy as np

from propter.core.diagnostics import Diagnostic
from propter.graph.constraints import Constraints
from propter.methods.base import Fit
from propter.methods.decoding import apply_constraints, decode_with_rules
from propter.methods.enes.model import TrainedNetwork
from propter.methods.enes.network import FORWARD
from propter.methods.enes.similarities import SimilaritySettings, compute_similarity_features
from propter.preprocessing.view import SearchView


def fit_paper_form(
    network: TrainedNetwork, table: SearchView, constraints: Constraints, min_probability: float | None
) -> Fit:
    """Decode the network's own probabilities. It does not read `constraints`, which are applied to its output."""
    assert isinstance(network.settings, SimilaritySettings)
    features, _ = compute_similarity_features(table, network.settings, network.feature_names)
    probabilities, gate = np.zeros((2, table.column_count, table.column_count))
    if len(features.endpoints):
        output, edges = network.predict(features), tuple(features.endpoints.T)
        probabilities[edges], gate[edges] = np.exp(output.edge_log_probabilities[:, FORWARD]), output.gate
    no_rules = np.zeros(gate.shape, np.int8)
    fit = decode_with_rules(apply_constraints(probabilities, constraints), no_rules, constraints, min_probability)
    fit.measures, fit.notes = {"nonlinear expert": gate}, [Diagnostic("enes_paper_form")]
    return fit
