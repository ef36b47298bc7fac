"""Columns that are fixed, final, randomized or the outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import propter
from propter import Graph, InputError, Knowledge
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.discovery.pipeline import DiscoveryProblem

CHAIN = Graph(["ab", "bc"])
DATA = propter.simulate(graph=CHAIN, rows=1500).data


@pytest.mark.parametrize("method", ["auto", "boss", "fges", "pc", "fci"])
def test_randomized_column_orients_gaussian_chain(method):
    assert propter.discover(DATA, method, randomized=["a"]).graph.parents("b") == ["a"]


def test_only_randomization_excludes_latent_confounder():
    assert ("a", "b", "circle-arrow") in propter.discover(DATA, "fci", fixed=["a"]).graph.edges
    both = propter.discover(DATA[["a", "b"]], "fci", fixed=["a", "b"])
    assert both.graph == Graph([("a", "b", "bidirected")])
    assert not any("knowledge" in note for note in both.notes)
    contradicted = propter.discover(DATA[["a", "b"]], "fci", fixed=["a"], randomized=["b"])
    assert not contradicted.graph.edges
    conflict = contradicted.diagnostics[-1]
    assert (conflict.code, set(conflict.columns)) == ("forbidden_edge_supported", {"a", "b"})


@pytest.mark.parametrize("method", ["auto", "boss", "pc", "fci", "direct-lingam"])
def test_outcome_prior_orients_undirected_edge_and_is_cited(method):
    result = propter.discover(DATA, method, outcome="c")
    assert {("b", "c", "directed"), ("b", "c", "circle-arrow")} & set(result.graph.edges)
    assert "you named 'c' as the outcome" in result.explain("b", "c")


@pytest.mark.parametrize("method", ["auto", "boss", "pc"])
def test_data_overrides_outcome_prior(method):
    truth = Graph(["ay", "by", "yc"])
    assert propter.discover(propter.simulate(graph=truth, rows=3000).data, method, outcome="y").graph == truth


def test_outcome_prior_creates_no_unshielded_collider():
    assert propter.discover(DATA, "pc", outcome="b").graph == CHAIN.cpdag()


def test_flags_toml_and_keywords_agree(tmp_path, cli):
    DATA.to_csv(table := tmp_path / "t.csv", index=False)
    (knowledge_path := tmp_path / "k.toml").write_text('randomized = ["a"]\nfinal = "c"\noutcome = "c"')
    cli("discover", table, "--randomized", "a", "--final", "c", "--outcome", "c", "--out", tmp_path / "out")
    result = propter.discover(table, knowledge=knowledge_path)
    assert result == propter.load(tmp_path / "out") == propter.discover(table, randomized="a", final="c", outcome="c")
    assert result.graph == CHAIN


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tiers": [["a", "b"]]}, "one tier"),
        ({"tiers": [["a"], []]}, "one tier"),
        ({"fixed": ["b"], "required": ["ab"]}, "list of pairs"),
        ({"fixed": ["b"], "required": [("a", "b")]}, "requires and rules out"),
        ({"final": ["a"], "required": [("a", "b")]}, "requires and rules out"),
        ({"randomized": ["a"], "outcome": "a"}, "has no cause"),
    ],
)
def test_inconsistent_knowledge_raises(arguments, message):
    with pytest.raises(InputError, match=message):
        Knowledge(**arguments)


def test_fixed_column_is_allowed_in_later_tier():
    knowledge = Knowledge(tiers=[["c"], ["a"]], fixed=["a"])
    assert propter.discover(DATA, "boss", knowledge=knowledge).graph.parents("b") == ["a"]


def test_temporal_order_is_not_reported_as_user_knowledge():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    result = propter.discover(pd.DataFrame({"x": x, "y": np.roll(x, 1) + noise}), "pc", lags=1)
    assert result.knowledge == Knowledge()
    assert "comes first in time" in result.explain("x[t-1]", "y")


@dataclass(frozen=True)
class CachingMethod(propter.Method):
    name = "caching"

    def fit(self, table, constraints, run):
        cached_value = run.shared("rows", lambda: [table.row_count, run.seed])
        run.report_progress("Caching")
        return propter.Fit(np.zeros((table.column_count,) * 2, np.int8), curves={"cached": cached_value})


def test_cache_is_specific_to_table_and_seed():
    run = Run()
    problem = DiscoveryProblem.from_data(DATA, DataOptions(), Knowledge(), run)

    def get_cached_value(problem, run):
        return problem.fit(CachingMethod(), run)[1].curves["cached"]

    assert get_cached_value(problem, run) is get_cached_value(problem, run)
    assert get_cached_value(problem.with_table(problem.table.take_rows(np.arange(50))), run) == [50, 0]
    assert get_cached_value(problem, Run(7)) == [1500, 7]
    assert run.progress.stage == "Caching"
