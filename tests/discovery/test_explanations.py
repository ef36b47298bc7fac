from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import propter
from propter import Graph, Knowledge
from propter.discovery.record import Evidence


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        ("ac", "collider"),
        ("cd", "would make 'c' a collider"),
        ("ad", "once 'c' is held fixed"),
        ("ab", "look independent ("),
        ("ef", "direction is open"),
    ],
)
def test_explanation_cites_rule_or_separating_set(pair, expected):
    data = propter.simulate(graph=Graph(["ac", "bc", "cd", "ef"]), rows=2000, seed=1).data
    assert expected in propter.discover(data, "pc").explain(*pair)


def test_explanation_cites_reason_for_orientation():
    def explain_edge(method, knowledge=None, **settings):
        data = propter.simulate(graph=Graph(["ab"]), rows=3000, seed=2, **settings).data
        return propter.discover(data, method, knowledge=knowledge).explain("b", "a")

    assert "noise is not Gaussian" in explain_edge("auto", noise="exponential")
    assert "a curve fits" in explain_edge("auto", mechanism="products")
    assert "your knowledge" in explain_edge("boss", Knowledge(tiers=[["a"], ["b"]]))
    assert "The probability is" in explain_edge("auto")


def test_explanation_attributes_fitted_graph_to_user():
    data = propter.simulate(graph=Graph(["ab", "bc", "ac"]), rows=2000, seed=1).data
    result = propter.fit(data, Graph(["ab", "bc", "ub"]))
    assert result.explain("b", "a").startswith("Your graph says that 'a' causes 'b'. For each unit more of 'a'")
    assert result.explain("u", "b") == "Your graph says that 'u' causes 'b'."
    assert result.explain("a", "c").endswith("so your graph may lack an edge.")


def test_explanation_describes_non_monotonic_and_categorical_links():
    rng = np.random.default_rng(0)
    dose, site = rng.uniform(0, 3, 1000), rng.choice(["east", "north", "west"], 1000)
    growth = -((dose - 1.9) ** 2) + (site == "north") - (site == "west") + rng.normal(0, 0.3, 1000)
    data = pd.DataFrame({"dose": dose, "site": site, "growth": growth})
    result = propter.fit(data, Graph([("dose", "growth"), ("site", "growth")]))
    assert "'growth' rises, then falls, so the link has no single sign" in result.explain("dose", "growth")
    assert "higher where 'site' is north than where it is west" in result.explain("site", "growth")


@pytest.mark.parametrize(
    ("probability", "expected"), [(0.49, "may cause"), (0.8, "probably causes"), (0.99, "very probably causes")]
)
def test_hedge_matches_edge_probability(probability, expected):
    discovered = propter.discover(propter.simulate(graph=Graph(["ab"]), rows=500).data, fixed=["a"])
    result = replace(discovered, probabilities=probability * (discovered.probabilities > 0))
    assert result.explain("a", "b").startswith(f"'a' {expected} 'b'.")


def test_collider_rule_is_not_cited_for_node_with_one_parent():
    discovered = propter.discover(propter.simulate(graph=Graph(["ab"]), rows=500).data, fixed=["a"])
    assert "collider" not in replace(discovered, evidence=Evidence({("a", "b"): "collider"})).explain("a", "b")
    hinted = replace(discovered, evidence=Evidence({("a", "b"): "noise_shape"}))
    assert "One hint is that the noise" in hinted.explain("a", "b")


def test_time_series_columns_are_explained_at_every_lag():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    explanation = propter.discover(pd.DataFrame({"x": x, "y": np.roll(x, 1) + noise}), "boss", lags=1).explain("y", "x")
    assert "'x[t-1]' comes first in time" in explanation
    assert "knowledge" not in explanation
