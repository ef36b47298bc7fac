"""The features must match those that the weights were trained on. Run this module to regenerate the golden file."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import propter
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.graph.constraints import Constraints
from propter.methods.enes.distribution_features import DistributionFeatures
from propter.methods.enes.edge_features import CandidateEdges
from propter.methods.enes.model import TrainedNetwork, load_pretrained_network
from propter.methods.enes.network import INPUT_NAMES
from propter.methods.enes.searches import SearchEnsemble, SearchSettings
from propter.preprocessing.pipeline import prepare_data
from propter.research.training.examples import FeatureSpec, build_labelled_table, get_default_feature_spec
from propter.simulation.training.example import Example
from propter.stats.ranks import compute_uniform_scores
from tests.helpers import STORED

GOLDEN_PATH = Path(__file__).with_name("golden.json")
DATA, TRUTH = propter.simulate(8, 500, degree=3, mechanism="additive", noise="gumbel", seed=11)


def compute_feature_means(example, knowledge=None):
    """Return each feature's mean over the true edges, their reverses and the other edges, so direction matters."""
    names = load_pretrained_network().feature_names
    features, is_true, *_ = build_labelled_table(
        example, FeatureSpec(load_pretrained_network().settings, names), knowledge
    )
    edge_classes = is_true + 2 * is_true[features.reverse]
    classes_by_input = {"table": np.zeros(1), "triplet_features": edge_classes[features.triplets[:, 0]]}
    feature_means = {}
    for input_name in INPUT_NAMES:
        rows, classes = getattr(features, input_name).astype(float), classes_by_input.get(input_name, edge_classes)
        means = np.array([rows[classes == value].mean(axis=0) for value in np.unique(classes)]).round(3)
        for name, values in zip(names[input_name], means.T.tolist(), strict=True):
            feature_means[f"{input_name}: {name}"] = values
    return feature_means


def compute_golden_values():
    """Use a table with groups, interventions and knowledge for the features that are zero without them."""
    rng, (cause, effect, _) = np.random.default_rng(0), TRUTH.edges[0]
    site, is_treated = rng.integers(6, size=500), rng.random(500) < 0.3
    context_data = (DATA + rng.normal(size=(6, 8))[site]).assign(site=site, set=np.where(is_treated, cause, ""))
    context_data.loc[is_treated, [cause, effect]] += 1
    means = compute_feature_means(Example(DATA, TRUTH.adjacency()))
    context_means = compute_feature_means(
        Example(context_data, TRUTH.adjacency(), targets="set", group="site"),
        propter.Knowledge(final=[effect], outcome=effect),
    )
    context_names = [name for name, values in means.items() if name.startswith("shared") and not any(values)]
    return means | {name: context_means[name] for name in context_names}


def test_features_match_golden_values():
    """If this fails, a change reached the network's inputs: revert it, or retrain and regenerate the golden file."""
    actual, golden = compute_golden_values(), json.loads(GOLDEN_PATH.read_text())
    assert actual.keys() == golden.keys()
    assert [name for name in golden if actual[name] != pytest.approx(golden[name], abs=0.02)] == []


def test_shipped_weights_read_every_feature():
    assert (
        FeatureSpec(load_pretrained_network().settings, load_pretrained_network().feature_names)
        == get_default_feature_spec()
    )


def test_version_1_weights_keep_their_feature_subset_through_save_and_load(tmp_path):
    network = TrainedNetwork.load(STORED / "version1" / "weights.npz")
    network.save(tmp_path / "resaved.npz")
    assert TrainedNetwork.load(tmp_path / "resaved.npz").feature_names == network.feature_names
    assert network.feature_names != load_pretrained_network().feature_names
    first, second = (
        propter.discover(DATA, "enes", weights=path)
        for path in (STORED / "version1/weights.npz", tmp_path / "resaved.npz")
    )
    pd.testing.assert_frame_equal(first.probabilities, second.probabilities)


def test_weights_with_unknown_feature_are_rejected(tmp_path):
    replace(
        load_pretrained_network(),
        feature_names=load_pretrained_network().feature_names | {"table": ["unknown feature"]},
    ).save(tmp_path / "later.npz")
    with pytest.raises(propter.InputError, match="'unknown feature'"):
        propter.discover(DATA, "enes", weights=tmp_path / "later.npz")


def test_slice_features_match_per_slice_linear_regression():
    searches = build_searches(DATA.iloc[:, :2].mask(np.eye(500, 2, dtype=bool)))
    table, edges = searches.table, CandidateEdges(searches, ~np.eye(2, dtype=bool))
    actual = DistributionFeatures(searches, edges).compute_slice_features()
    x, y = (row * np.sign(np.nanmean(row**3)) for row in table.values[[edges.cause[0], edges.effect[0]]])
    spreads = []
    for k in range(6):
        rows = (np.floor(compute_uniform_scores(x) * 6) == k) & ~np.isnan(y)
        spreads.append(np.abs(y[rows] - np.polyval(np.polyfit(x[rows], y[rows], 1), x[rows])).mean())
        assert actual[f"slice mean {k + 1}"][0] == pytest.approx(np.arcsinh(y[rows].mean()), abs=0.01)
    assert actual["usual slice spread"][0] == pytest.approx(np.log(spreads).mean(), abs=0.02)


def build_searches(data, **settings):
    table = prepare_data(data, DataOptions(prepare=False)).view
    return SearchEnsemble(table, Constraints(propter.Knowledge(), table.names), Run(), SearchSettings(**settings))


@pytest.mark.parametrize("mechanism", ["linear", "additive", "heteroscedastic"])
def test_searches_of_wide_table_share_orders_only_if_it_is_linear(mechanism):
    data = propter.simulate(40, 600, degree=3, mechanism=mechanism, noise="mixed").data
    searches = build_searches(data, restart_width=10)
    is_shared = np.array_equal(searches.additive.state.order, searches.gaussian_on_values[0].state.order)
    assert searches.is_wide_and_linear == is_shared == (mechanism == "linear")


if __name__ == "__main__":
    lines = [f" {json.dumps(name)}: {means}" for name, means in compute_golden_values().items()]
    GOLDEN_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
