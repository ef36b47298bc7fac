"""The text of a saved report, and its accuracy."""

import re
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import propter
from propter import Graph, Knowledge
from propter.core.diagnostics import Diagnostic
from propter.report.axes import Axis
from propter.report.pages import split_at_names
from propter.report.result_page import render_result_page
from propter.report.study_page import render_study_page
from propter.report.truth import classify_edges
from propter.report.verdict import build_verdict
from propter.research.study.summary import select_best_methods
from tests.report.helpers import read_report_text, simulate_clinic, simulate_survival


def test_binary_claim_names_the_contrast_of_its_sign(tmp_path):
    result = propter.discover(simulate_clinic(), fixed=["age", "treatment"])
    assert "treatment being placebo rather than drug" in read_report_text(result.save(tmp_path), "verdict")
    assert "Where 'treatment' is placebo rather than drug, 'tumour size' is about 8" in result.explain(
        "treatment", "tumour size"
    )


def test_verdict_opens_with_randomized_effect(tmp_path):
    output_directory = propter.discover(simulate_clinic(), randomized=["treatment"], outcome="tumour size").save(
        tmp_path
    )
    assert "What was found Setting treatment to " in read_report_text(output_directory, "verdict")
    assert "What drives tumour size" in read_report_text(output_directory, "effects")


@pytest.mark.parametrize(
    ("arguments", "has_file"),
    [
        ({}, False),
        ({"fixed": ["age"], "outcome": "pain", "seed": 3, "ignore": ["height"]}, False),
        ({"method": "pc", "alpha": 0.2, "resamples": 3, "wild": False, "missing": [98, 99]}, False),
        ({"method": "boss", "group": "treatment", "types": {"age": "continuous"}}, False),
        ({"method": "boss", "lags": 1, "ignore": ["a, b"]}, False),
        ({"knowledge": Knowledge(required=[("pain", "age")], non_adjacent=[("pain", "a, b")]), "outcome": "age"}, True),
        ({"method": "boss", "fixed": ["a, b"]}, True),
    ],
)
def test_reproduction_command_reproduces_result(arguments, has_file, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate_clinic(200).assign(**{"a, b": np.sin(np.arange(200) ** 2)}).to_csv("my data.csv", index=False)
    output_directory = propter.discover("my data.csv", **arguments).save(tmp_path)
    assert (output_directory / "knowledge.toml").exists() == has_file
    program, *command = shlex.split(read_report_text(output_directory, "command"))
    assert (program, cli(*command, "--out", "again")[0]) == ("propter", 0)
    first, second = propter.load(output_directory), propter.load("again")
    pd.testing.assert_frame_equal(first.edges, second.edges)
    assert (first.knowledge, first.options, first.seed) == (second.knowledge, second.options, second.seed)
    assert first.source.options == replace(second.source.options, ignore=[*{*second.source.options.ignore}])
    # The knowledge file is now an input, which a save to the same directory must not replace.
    assert cli(*command, "--out", ".")[0] == 0


def test_edges_are_classified_against_true_graph():
    estimate = Graph(["ab", "bc", "cd", ("d", "e", "undirected")])
    result = propter.fit(propter.simulate(graph=Graph(["ab", "bc", "cd", "de"]), rows=100).data, estimate)
    labels = classify_edges(result, Graph(["ab", "cb", "ed"]))
    assert [*labels.values()] == ["right", "backwards", "not in the truth", "link right"]


def test_report_of_150_columns_is_under_3_mb(tmp_path):
    output_directory = propter.discover(propter.simulate(150, 400, degree=4).data, "boss").save(tmp_path)
    assert (output_directory / "report.html").stat().st_size < 3e6


def test_report_renders_without_data(tmp_path):
    propter.discover(simulate_clinic(), outcome="pain").save(tmp_path / "first")
    assert "affects" in read_report_text(propter.load(tmp_path / "first").save(tmp_path / "second"), "verdict")


@pytest.mark.parametrize(("low", "high"), [(1999.2, 2003.9), (100_000.01, 100_000.05), (-3e-5, 2e-5), (0, 4e7), (5, 5)])
def test_tick_labels_round_trip_to_positions(low, high):
    axis = Axis.from_values(low, high)
    assert len(axis.build_ticks()) >= 2
    for position, label in axis.build_ticks():
        assert axis.to_position(float(label.replace(",", "").replace("−", "-"))) == pytest.approx(position, abs=0.11)


def test_split_at_names_ignores_apostrophes():
    names = ["it's", 'a "b" \\', "x -> y"]
    assert split_at_names("The graph's {!r}, {!r} and {!r} aren't.".format(*names))[1::2] == names


def test_study_page_names_most_robust_method_and_ties():
    summary = pd.DataFrame({"method": ["pc", "boss", "fges"], "best": [1, 3, 3], "worst": [9, 4, 4]})
    summary = summary.assign(dataset="d", sim_mean=3.0, default=3.0, empty=10, failed=0, sim_mean_options=None)
    runs = summary[["method"]].assign(status="done", error="")
    page = render_study_page("Study", "shd", [runs], summary, select_best_methods(summary))
    assert "<b>boss</b> and <b>fges</b> tie as the most robust." in page
    assert "<td>pc</td><td>pc = boss = fges</td><td>pc = boss = fges</td><td>boss = fges</td>" in page


def test_effects_section_has_chart_or_error_for_any_outcome(tmp_path):
    def read_effects_text(data, outcome, **options):
        return read_report_text(propter.discover(data, "boss", outcome=outcome, **options).save(tmp_path), "effects")

    data = simulate_clinic(300)
    graded = data.assign(pain=pd.cut(data.pain, [-99, 12, 22, 99], labels=["low", "mid", "high"]).astype(str))
    assert "the chance that pain is mid" in read_effects_text(graded, "pain", randomized=["treatment"], fixed=["age"])
    numbers = data.select_dtypes("number")
    assert "needs the rows themselves" in read_effects_text(propter.Covariance(numbers.cov(), 300), "pain")
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    assert "Steps since x changed" in read_effects_text(pd.DataFrame({"x": x, "y": np.roll(x, 2) + noise}), "y", lags=2)


def test_report_plots_survival_curves_of_estimate(tmp_path):
    options = {"duration": "spell", "event": "ending=left", "randomized": ["arm"], "outcome": "spell"}
    result = propter.discover(simulate_survival(), "boss", **options)
    page = (result.save(tmp_path) / "report.html").read_text("utf-8")
    final_heights = [150 - int(y) for y in re.findall(r'<polyline points="[^"]* 300,(\d+)"', page)]
    expected = result.effect("arm", "spell").survival_curves.groupby("level").survival.last()
    assert final_heights == pytest.approx([*(150 * expected)], abs=1)


def test_report_plots_event_study_of_policy(tmp_path):
    unit, year = np.divmod(np.arange(240), 6)
    policy = (unit < 20) * (year >= 3) * 1
    sales = unit % 5 + year + 4 * policy + np.random.default_rng(0).normal(0, 0.3, 240)
    data = pd.DataFrame({"unit": unit, "year": year, "policy": policy, "sales": sales})
    result = propter.discover(data, group="unit", time="year", outcome="sales")
    page = (result.save(tmp_path) / "report.html").read_text("utf-8")
    heights = [-float(y) for y in re.findall(r'<circle cx="[\d.]+" cy="([\d.]+)" r="2.6"', page)]
    assert np.corrcoef(heights, result.effect("policy", "sales").event_study.effect)[0, 1] > 0.999
    assert page.count('class="estimate treated"') == page.count('class="estimate unsigned"') == 3


def test_save_preserves_equivalent_knowledge_file(tmp_path):
    (path := tmp_path / "knowledge.toml").write_text(text := '# Mine.\nrequired = [["age", "pain"]]\n')
    propter.discover(simulate_clinic(100), "boss", knowledge=Knowledge.read(path)).save(tmp_path)
    assert path.read_text() == text


def test_bidirected_edge_is_graded_confounded():
    a, b, u = np.random.default_rng(0).normal(size=(3, 300))
    estimate = propter.discover(pd.DataFrame({"a": a + u, "b": b + u}), "boss")
    result = replace(estimate, graph=propter.Graph([("a", "b", "bidirected")]))
    assert build_verdict(result, None, None, []).grades == [("confounded", "a hidden cause", 1)]


@pytest.mark.parametrize(("translation", "expected_count"), [("Use the flag.", 1), ("", 0)])
def test_every_option_in_page_goes_through_translate_hint(translation, expected_count):
    result = propter.discover(simulate_clinic(200), "boss")
    result = replace(result, diagnostics=[Diagnostic.from_note("A note.")])
    assert "resamples=100" in render_result_page(result, None, outcome=None)
    page = render_result_page(result, None, outcome=None, translate_hint=lambda hint: hint and translation)
    assert "resamples=" not in page
    assert page.count("<p>Use the flag.</p>") == expected_count
    assert "<li>A note.</li>" in page
