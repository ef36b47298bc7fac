"""Names as a prior on directions, from the options to the explanation."""

import json
import shlex

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import propter
from propter.data.options import DataOptions
from propter.graph.constraints import Constraints
from propter.methods.name_prior import apply_name_prior
from propter.report.reproduction import build_reproduction_command
from propter.stats.special import compute_logistic
from tests.preprocessing.helpers import get_diagnostic_codes, prepare_frame

DESCRIPTIONS = {"q1": "Years of schooling", "q2": "Hourly wage, in dollars"}


def simulate_gaussian_pair(names):
    """Return a pair whose direction the values cannot identify."""
    values = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 300)
    return pd.DataFrame(values, columns=names)


def apply_prior(edges, data_log_odds, knowledge=None):
    """Return the posterior log odds of each of `edges`, for which the values give `data_log_odds`, and the notes."""
    names = [name for edge in edges for name in edge]
    view = prepare_frame(dict(zip(names, np.random.default_rng(0).normal(size=(len(names), 50)), strict=True))).view
    sources, targets = (np.array([view.names.index(edge[end]) for edge in edges]) for end in (0, 1))
    probabilities = np.zeros((len(names), len(names)))
    probabilities[sources, targets] = 0.9 * compute_logistic(np.array(data_log_odds))
    probabilities[targets, sources] = 0.9 - probabilities[sources, targets]
    constraints = Constraints(knowledge or propter.Knowledge(), view.names)
    posterior, _, diagnostics = apply_name_prior(
        probabilities, np.zeros(probabilities.shape, np.int8), view, constraints
    )
    np.testing.assert_allclose(posterior + posterior.T, probabilities + probabilities.T)
    return np.log(posterior[sources, targets] / posterior[targets, sources]), get_diagnostic_codes(diagnostics)


def test_names_orient_unidentifiable_edge_and_explanation_says_so():
    table = simulate_gaussian_pair(["wage", "education"])
    result = propter.discover(table)
    assert result.graph.edges == (("education", "wage", "directed"),)
    assert "names" in result.explain("wage", "education")


def test_meaningless_names_equal_use_names_false():
    ignored = propter.discover(simulate_gaussian_pair(["wage", "education"]), use_names=False)
    meaningless = propter.discover(simulate_gaussian_pair(["v0", "col_1"]))
    np.testing.assert_array_equal(ignored.probabilities, meaningless.probabilities)
    assert "names" not in ignored.explain("wage", "education")


def test_strong_evidence_overrules_names():
    assert apply_prior([("wage", "sex")], [1])[0] < 0 < apply_prior([("wage", "sex")], [6])[0]


def test_contradicted_names_are_trusted_less():
    edges = [("age", "wage"), *((f"sex{index}", f"death{index}") for index in range(6))]
    agreeing, agreeing_codes = apply_prior(edges, [0] + [6] * 6)
    contradicted, contradicted_codes = apply_prior(edges, [0] + [-6] * 6)
    assert contradicted[0] < 0.2 < 2 < agreeing[0]
    assert (agreeing_codes, contradicted_codes) == ([], ["names_contradict_values"])


def test_prior_skips_pairs_that_knowledge_orients():
    log_odds, _ = apply_prior([("wage", "sex")], [1], propter.Knowledge(fixed=["wage"]))
    np.testing.assert_allclose(log_odds, 1)


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.json", json.dumps(DESCRIPTIONS)),
        ("a.json", json.dumps([{"name": name, "label": text} for name, text in DESCRIPTIONS.items()])),
        ("a.json", json.dumps({name: {"unit": "", "description": text} for name, text in DESCRIPTIONS.items()})),
        ("a.toml", 'q1 = "Years of schooling"\nq2 = "Hourly wage, in dollars"'),
        ("a.csv", 'q1,Years of schooling\nq2,"Hourly wage, in dollars"'),
        (
            "a.tsv",
            "No\tVariable\tType\tDescription\n1\tq1\tint\tYears of schooling\n2\tq2\treal\tHourly wage, in dollars",
        ),
    ],
)
def test_data_dictionary_formats(tmp_path, file_name, content):
    (tmp_path / file_name).write_text(content)
    assert DataOptions(descriptions=tmp_path / file_name).descriptions == DESCRIPTIONS


@pytest.mark.parametrize(
    ("descriptions", "message"),
    [({"q11": "Age"}, "Did you mean 'q1'"), ({"q1": 3}, "text for each"), (["Age"], "a mapping"), ("no.csv", "no.csv")],
)
def test_invalid_descriptions_raise(descriptions, message):
    with pytest.raises(propter.InputError, match=message):
        prepare_frame(simulate_gaussian_pair(["q1", "q2"]), descriptions=descriptions)


@pytest.mark.parametrize(("suffix", "write"), [("dta", pyreadstat.write_dta), ("sav", pyreadstat.write_sav)])
def test_variable_labels_are_descriptions(tmp_path, suffix, write):
    write(simulate_gaussian_pair(["q2", "q1"]), path := tmp_path / f"table.{suffix}", column_labels=DESCRIPTIONS)
    assert propter.discover(path).graph.edges == (("q1", "q2", "directed"),)


def test_saved_result_reproduces_without_its_data_dictionary(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate_gaussian_pair(["q2", "q1"]).to_csv("table.csv", index=False)
    (dictionary_path := tmp_path / "dictionary.json").write_text(json.dumps(DESCRIPTIONS | {"q3": "a=b"}))
    assert cli("discover", "table.csv", "--descriptions", dictionary_path, "--out", "first")[0] == 0
    dictionary_path.unlink()
    first = propter.load("first")
    assert first.graph.edges == (("q1", "q2", "directed"),)
    assert "described_columns_absent" in get_diagnostic_codes(first.diagnostics)
    assert cli(*shlex.split(build_reproduction_command(first, None))[1:], "--out", "second")[0] == 0
    pd.testing.assert_frame_equal(propter.load("second").probabilities, first.probabilities)
