"""The command line and the saved files."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import pygraphviz
import pytest

import propter
from propter.methods import METHODS
from tests.helpers import EXAMPLES

SACHS = EXAMPLES / "sachs.csv"
SPECIAL_NAMES = ["=cmd|' /C calc'!A0", '"><script>alert(1)</script>', "größe \\N &amp;", "温度", "{{ 7 * 7 }}</svg>"]


@pytest.fixture(scope="module")
def result_with_special_names(tmp_path_factory):
    data = propter.simulate(5, 120, degree=3, noise="uniform").data.set_axis(SPECIAL_NAMES, axis=1)
    result = propter.discover(data, min_probability=0.05)
    return result, result.save(tmp_path_factory.mktemp("special_names"))


def test_discover_evaluate_and_export_sachs(tmp_path, cli):
    code, stdout, stderr = cli("discover", SACHS, "--truth", EXAMPLES / "sachs_truth.csv", "--out", tmp_path)
    assert code == 0
    assert "SHD of the empty graph" in stdout
    assert str(tmp_path / "report.html") in stderr
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"edges.csv", "result.json", "graph.svg", "report.html"}
    result_scores, csv_scores = (
        cli("evaluate", graph, EXAMPLES / "sachs_truth.csv")[1].split("accuracy")[0]
        for graph in (tmp_path, tmp_path / "edges.csv")
    )
    assert result_scores == csv_scores
    assert propter.load(tmp_path).graph == propter.discover(propter.datasets.sachs().data).graph
    for name, signature in [("g.png", b"\x89PNG"), ("g.pdf", b"%PDF"), ("g.dot", b"digraph")]:
        assert cli("export", tmp_path, tmp_path / name)[0] == 0
        assert (tmp_path / name).read_bytes().startswith(signature)


def test_packaged_dataset_matches_examples_directory():
    assert all(
        (Path(propter.datasets.__file__).with_name(path.name)).read_bytes() == path.read_bytes()
        for path in EXAMPLES.glob("sachs*.csv")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.csv"], "Cannot read nowhere.csv"),
        ([SACHS, "--method", "bos"], "Did you mean 'boss'"),
        ([SACHS, "--method", "boss", "--set", "penalti=2"], "Did you mean 'penalty'"),
        ([SACHS, "--method", "pc", "--set", "alpha=lots"], "--set alpha must be a number"),
        ([SACHS, "--set", "lags=many"], "--lags must be"),
        ([SACHS, "--set", "wild=perhaps"], "--wild must be true or false"),
        ([SACHS, "--jobs", "0"], "--jobs must be"),
        ([SACHS, "--ignore", "seed=1"], "Unknown column 'seed=1'"),
        ([SACHS, "--ignore", "raff"], "Did you mean 'Raf'"),
        ([SACHS, "--out", SACHS / "inside"], "Cannot write to the directory"),
        ([SACHS, "--truth", SACHS], "not a graph"),
    ],
)
def test_invalid_argument_prints_one_error_line(arguments, message, cli):
    code, stdout, stderr = cli("discover", *arguments)
    assert (code, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr


def test_simulate_tune_methods_and_warmup(tmp_path, cli):
    assert cli("simulate", "--nodes", 6, "--noise", "uniform", "--out", tmp_path)[0] == 0
    stdout = cli(
        "tune", tmp_path / "data.csv", "--method", "boss", "--grid", "penalty=2,400", "--truth", tmp_path / "truth.csv"
    )[1]
    assert stdout.index("penalty=2.0") < stdout.index("penalty=400.0")
    assert all(name in cli("methods")[1] and "option" in cli("methods", name)[1] for name in METHODS)
    assert cli("warmup", "pearson")[::2] == (0, "pearson is ready.\n")


def test_special_characters_in_names_are_escaped(result_with_special_names, tmp_path):
    result, output_directory = result_with_special_names
    cells = {
        cell for row in csv.reader((output_directory / "edges.csv").read_text("utf-8").splitlines()) for cell in row[:2]
    }
    assert cells == {"source", "target", "'" + SPECIAL_NAMES[0], *SPECIAL_NAMES[1:]}
    assert propter.Graph.read(output_directory / "edges.csv") == result.graph
    result.graph.write(tmp_path / "g.dot")
    for picture in (result._repr_svg_(), pygraphviz.AGraph(tmp_path / "g.dot").draw(format="svg", prog="dot")):
        texts = {element.text for element in ElementTree.fromstring(picture).iter("{http://www.w3.org/2000/svg}text")}
        assert texts == set(SPECIAL_NAMES)
