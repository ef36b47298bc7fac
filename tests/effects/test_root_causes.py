import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import propter
from propter import Graph

EDGES = [("disk", "database"), ("database", "site"), ("site", "sales"), ("cache", "site")]


def simulate_system(row_count, seed=0, **faults):
    noise = np.random.default_rng(seed).normal(size=(6, row_count))
    terms = {
        name: values + faults.get(name, 0)
        for name, values in zip(["disk", "database", "cache", "site", "sales", "mail"], noise, strict=True)
    }
    database = 2 * terms["disk"] + terms["database"]
    site = 2 * database + terms["cache"] + terms["site"]
    return pd.DataFrame(terms | {"database": database, "site": site, "sales": terms["sales"] - site})


def fit_baseline(edges=EDGES, **extra_columns):
    baseline = simulate_system(1500).assign(**extra_columns)
    return propter.fit(baseline, Graph(edges, baseline.columns))


@pytest.mark.parametrize("row_count", [1, 30])
@pytest.mark.parametrize("root", ["disk", "database", "site", "sales", "mail"])
def test_shifted_mechanism_ranks_first_and_symptoms_score_low(root, row_count):
    ranking = fit_baseline().root_causes(simulate_system(row_count, 1, **{root: 8}))
    assert (ranking.column[0], ranking.score[0]) == (root, pytest.approx(8, abs=2))
    assert ranking.score[1] < 3


def test_variance_change_is_detected():
    incident = simulate_system(100, 1, database=3 * np.random.default_rng(2).normal(size=100))
    assert fit_baseline().root_causes(incident).column[0] == "database"


@pytest.mark.parametrize("replacement", [[], [("site", "database")], [("site", "database", "undirected")]])
def test_ranking_survives_missing_reversed_or_undirected_edge(replacement):
    graph = [edge for edge in EDGES if edge != ("database", "site")] + replacement
    assert fit_baseline(graph).root_causes(simulate_system(20, 1, database=8), "sales").column[0] == "database"


def test_outcome_discounts_larger_unrelated_fault():
    incident = simulate_system(10, 1, database=6, mail=30)
    assert [fit_baseline().root_causes(incident, outcome).column[0] for outcome in (None, "sales")] == [
        "mail",
        "database",
    ]


def test_missing_constant_and_new_values():
    edges = [*EDGES, ("errors", "retries"), ("version", "cache")]
    result = fit_baseline(edges, errors=0, retries=0, version=["a", "b"] * 750)
    normal_values = {"errors": 0, "retries": 0, "version": "a"}
    assert (
        result.root_causes(simulate_system(5, 1, disk=20).assign(**normal_values).drop(columns="database")).column[0]
        == "disk"
    )
    assert (
        result.root_causes(simulate_system(5, 1).assign(**normal_values | {"errors": 3, "retries": 9})).column[0]
        == "errors"
    )
    ranking = result.root_causes(simulate_system(5, 1, cache=9).assign(**normal_values | {"version": "c"}))
    assert (ranking.column[0], ranking.observed[0]) == ("version", "c")
    assert (
        result.root_causes(simulate_system(50, 1).assign(**normal_values | {"version": ["a", "b"] * 25})).score.max()
        < 1
    )


def test_lagged_nodes_are_not_candidates():
    def simulate_series(row_count, fault):
        x, noise = np.random.default_rng(row_count).normal(size=(2, row_count))
        return pd.DataFrame({"x": x + fault, "y": 3 * np.roll(x + fault, 1) + noise / 3})

    result = propter.fit(simulate_series(500, 0), Graph([("x[t-1]", "y")], ["x", "x[t-1]", "y"]))
    assert result.root_causes(simulate_series(30, 5)).column.tolist() == ["x", "y"]


def test_persistent_fault_is_not_explained_by_own_lags():
    rng = np.random.default_rng(0)
    cpu, delay = lfilter([1], [1, -0.95], rng.normal(size=1100)), rng.normal(size=1100)
    data = pd.DataFrame({"cpu": 100 + cpu, "delay": delay, "time": range(1100)})
    result = propter.discover(data[:1000], time="time")
    incident = data[1000:].assign(cpu=lambda rows: rows.cpu + 40, delay=lambda rows: rows.delay + 3.5)
    assert result.root_causes(incident).column.tolist() == ["cpu", "delay"]


def test_incident_is_scored_against_its_own_group():
    host = np.arange(1000) % 5
    data = simulate_system(1000).assign(host=host, mail=lambda rows: rows.mail + 10 * host)
    result = propter.fit(data, Graph(EDGES, data.columns[:-1]), group="host")
    incident = simulate_system(30, 1, mail=20, sales=2).assign(host=1)
    ranking = result.root_causes(incident)
    assert (ranking.column[0], ranking.usual[0]) == ("mail", pytest.approx(10, abs=0.3))
    assert result.root_causes(incident.drop(columns="host")).column[0] == "sales"


def test_two_faults_on_one_path_are_both_found():
    """One fault in database, under the reversed edge, would give the same means."""
    result = propter.fit(simulate_system(1500)[["disk", "database"]], Graph(EDGES[:1]))
    scores = result.root_causes(simulate_system(200, 1, disk=3, database=1.5)).set_index("column").score
    assert (scores.disk, scores.database) == (pytest.approx(3, abs=0.5), pytest.approx(1.5, abs=0.6))


def test_broken_exact_relation_within_the_usual_range_does_not_outrank_a_fault():
    def add_echo(rows, sign):
        return rows.assign(echo=sign * rows.mail + np.random.default_rng(0).normal(0, 1e-3, len(rows)))

    result = propter.fit(add_echo(simulate_system(1500), 1), Graph([*EDGES, ("mail", "echo")]))
    ranking = result.root_causes(add_echo(simulate_system(100, 1, disk=30), -1))
    assert (ranking.column[:2].tolist(), ranking.score[1] > 3) == (["disk", "echo"], True)


def test_exponential_extrapolation_from_a_parent_does_not_explain_a_fault():
    load, noise = np.random.default_rng(0).normal(size=(2, 1000))
    data = pd.DataFrame({"load": load, "delay": np.exp(load + noise / 4)})
    result = propter.discover(data, "boss", fixed=["load"])
    assert result.root_causes({"load": 12, "delay": 5000}).column[0] == "delay"
