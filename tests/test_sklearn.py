"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import propter
from propter.sklearn import CausalDiscovery, MarkovBlanketSelector

pytestmark = pytest.mark.filterwarnings("ignore:No features were selected")  # The checks use random targets.

TRUTH = propter.Graph(
    [("grandparent", "parent"), ("parent", "y"), ("y", "child"), ("spouse", "child"), ("child", "grandchild")]
)


@parametrize_with_checks([CausalDiscovery("pc"), MarkovBlanketSelector()])
def test_estimator_passes_scikit_learn_check(estimator, check):
    check(estimator)


def test_selector_finds_markov_blanket_in_pipeline():
    features = propter.simulate(graph=TRUTH).data
    target = features.pop("y")
    pipeline = make_pipeline(MarkovBlanketSelector(), LinearRegression()).set_output(transform="pandas")
    assert set(pipeline.fit(features, target)[-1].feature_names_in_) == {"parent", "child", "spouse"}
    expected = features.columns.isin(["parent", "child", "spouse"]).tolist()
    for table in (features.to_numpy(), pl.from_pandas(features), features.rename(columns={"parent": "target"})):
        assert MarkovBlanketSelector().fit(table, target).get_support().tolist() == expected
    check_dataframe_column_names_consistency("MarkovBlanketSelector", MarkovBlanketSelector("pc"))


def test_selector_maps_categories_and_merged_indicators_to_features():
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"region": rng.choice([*"abc"], 400), "noise": rng.normal(size=400)})
    target = 2 * (features.region == "b") + rng.normal(size=400)
    assert MarkovBlanketSelector().fit(features, target).get_feature_names_out().tolist() == ["region"]
    selector = MarkovBlanketSelector().fit(pd.get_dummies(features), target)
    assert selector.get_feature_names_out().tolist() == ["region_a", "region_b", "region_c"]


def test_selector_keeps_signal_of_rows_sorted_by_class():
    features, target = load_iris(return_X_y=True, as_frame=True)
    assert "petal width (cm)" in MarkovBlanketSelector().fit(features, target).get_feature_names_out()


def test_selector_keeps_copy_and_summands_of_target():
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=[*"abc"])
    for target, expected in [(features.a, ["a"]), (features.a + features.b, ["a", "b"])]:
        assert MarkovBlanketSelector().fit(features, target).get_feature_names_out().tolist() == expected


def test_discovery_ends_pipeline_with_feature_names():
    data = propter.simulate(graph=TRUTH).data
    estimator = CausalDiscovery("boss", knowledge=propter.Knowledge(fixed=["grandparent"]), options={"penalty": 4})
    make_pipeline(StandardScaler(), estimator).set_output(transform="pandas").fit(data)
    assert estimator.graph_ == TRUTH
    arcs = {tuple(data.columns[pair]) for pair in np.argwhere(estimator.adjacency_matrix_)}
    assert arcs == {edge[:2] for edge in TRUTH.edges}
