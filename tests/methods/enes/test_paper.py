"""The paper's form of Enes."""

import numpy as np
import pandas as pd
import pytest

import propter
from propter.methods.enes.model import TrainedNetwork
from propter.research.training.examples import get_default_feature_spec
from tests.methods.helpers import get_diagnostic_codes


def test_paper_form_runs_no_search_and_beats_the_pearson_baseline(monkeypatch):
    monkeypatch.delattr("propter.methods.enes.searches.search_orders")
    tables = [propter.simulate(11, mechanism="michaelis-menten", seed=seed) for seed in range(3)]
    results = [propter.discover(data, "enes", weights="paper") for data, _ in tables]
    assert all("enes_paper_form" in get_diagnostic_codes(result) for result in results)
    errors = sum(result.compare(truth).shd for result, (_, truth) in zip(results, tables, strict=True))
    assert errors < sum(propter.discover(data, "pearson").compare(truth).shd for data, truth in tables) / 2


def test_paper_form_orients_a_collider_and_honours_knowledge():
    a, b, noise = np.random.default_rng(0).standard_normal((3, 2000))
    data = pd.DataFrame({"a": a, "b": b, "c": a + b + noise})
    assert propter.discover(data, "enes", weights="paper").graph == propter.Graph(["ac", "bc"], ["a", "b", "c"])
    assert not propter.discover(data, "enes", weights="paper", fixed="c").graph.parents("c")


def test_paper_weights_read_the_features_that_training_computes():
    shipped = TrainedNetwork.load("paper")
    assert get_default_feature_spec(is_paper_form=True) == (shipped.settings, shipped.feature_names)


def test_training_rejects_paper_together_with_start(tmp_path):
    with pytest.raises(propter.InputError, match="not both"):
        propter.train(tmp_path, paper=True, start="paper")
