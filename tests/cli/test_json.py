"""`--json`: every command prints one document of the documented schema, and nothing else."""

import shlex
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import propter
from propter.cli import cli as root_command
from tests.documents.test_schema import parse_document

TRUTH = propter.Graph([("age", "dose"), ("age", "cure"), ("dose", "cure")])
DOCUMENT_TYPE_BY_COMMAND = {
    "discover data.csv --method pc --outcome cure --truth truth.csv --out found": "result",
    "fit data.csv truth.csv": "result",
    "tune data.csv --method boss --grid penalty=2,4 --criterion bic": "result",
    "survey survey.csv --resamples 0": "result",
    "process log.csv --method boss": "result",
    "what-changed log.csv": "changes",
    "methods": "methods",
    "warmup pearson": "names",
    "evaluate saved truth.csv": "evaluation",
    "markov-blanket saved cure": "names",
    "explain saved dose cure": "explanation",
    "export saved graph.dot": "files",
    "effect saved dose cure": "effect",
    "subgroups saved dose cure": "subgroups",
    "predict-effects saved dose cure": "table",
    "learn-policy saved dose cure --cost 2": "policy",
    "drivers saved cure": "drivers",
    "intervene saved dose=1": "intervention",
    "intervene saved age=99 --rows 3": "table",
    "counterfactual saved data.csv dose=0": "table",
    "root-causes saved data.csv": "root_causes",
    "root-causes series.csv --time step --start 150 --graph truth.csv --lags 0": "root_causes",
    "simulate --nodes 3 --rows 5": "table",
    "simulate --nodes 3 --rows 5 --out simulated": "files",
    "study study.toml": "study",
    "train": "files",
    "app --no-browser": "server",
    "mcp absent": "error",
}


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("json"), np.random.default_rng(0)
    age = rng.normal(size=200)
    dose = (age + 2 * rng.normal(size=200) > 0).astype(int)
    data = pd.DataFrame({"age": age, "dose": dose, "cure": age + 2 * dose + rng.normal(size=200)})
    items = {f"{name}{number}": data[name] + rng.normal(size=200) for name in ("age", "cure") for number in (1, 2, 3)}
    tables = {
        "data": data,
        "series": data.assign(step=range(200), cure=data.cure + 9 * (data.index >= 150)),
        "survey": pd.DataFrame(items),
        "log": propter.simulate_process(160).log,
        "truth": pd.DataFrame([edge[:2] for edge in TRUTH.edges], columns=["source", "target"]),
    }
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    propter.fit(directory / "data.csv", TRUTH).save(directory / "saved")
    return directory


@pytest.fixture
def run_json(cli, input_directory, monkeypatch):
    """Return a function from a command line to its exit code and document. The slow calls are stubs."""
    server = SimpleNamespace(address="http://127.0.0.1:1/", run=lambda: print("serving"))
    monkeypatch.chdir(input_directory)
    monkeypatch.setattr("propter.cli.servers.open_server", lambda *_: nullcontext(server))
    monkeypatch.setattr("propter.cli.servers.signal.signal", lambda *_: None)
    summary = pd.DataFrame({"method": ["pc"], "best": [np.nan], "sim_mean_options": ["alpha=0.01"]})
    monkeypatch.setattr(propter, "study", lambda *_, **__: SimpleNamespace(summary=summary))
    monkeypatch.setattr(propter, "train", lambda out, **_: Path(out, "weights.npz"))

    def run_command(command):
        code, stdout, _ = cli(*shlex.split(command), "--json")
        return code, parse_document(stdout)

    return run_command


def test_every_command_has_a_case():
    assert {command.split()[0] for command in DOCUMENT_TYPE_BY_COMMAND} == set(root_command.commands)


@pytest.mark.parametrize(("command", "document_type"), DOCUMENT_TYPE_BY_COMMAND.items())
def test_command_prints_one_valid_document(command, document_type, run_json):
    code, document = run_json(command)
    assert (code, document["type"]) == (2 * (document_type == "error"), document_type), document


def test_documents_have_the_values_of_the_python_objects(run_json):
    result = propter.load("saved")
    effect, document = result.effect("dose", "cure"), run_json("effect saved dose cure")[1]
    assert [document[name] for name in ("estimate", "low", "high")] == [effect.estimate, effect.low, effect.high]
    assert (document["adjustment"], document["checks"]) == (["age"], effect.diagnostics)
    edges = run_json("fit data.csv truth.csv")[1]["edges"]
    assert [(edge["weight"], edge["probability"]) for edge in edges] == [(weight, None) for weight in result.weights]


def test_diagnostics_are_structured_and_name_flags(run_json):
    pd.read_csv("data.csv").assign(cure=lambda data: np.exp(data.cure)).to_csv("skewed.csv", index=False)
    diagnostics = {each["code"]: each for each in run_json("discover skewed.csv --method pc")[1]["diagnostics"]}
    assert diagnostics["skewed_columns_ranked"]["columns"] == ["cure"]
    assert "--no-ranks" in diagnostics["skewed_columns_ranked"]["message"]
    assert [each["code"] for each in run_json("effect saved cure dose")[1]["diagnostics"]] == [
        "effect_reversed_in_user_graph"
    ]


@pytest.mark.parametrize(
    ("command", "error_code", "message"),
    [
        ("discover absent.csv", "input", "Cannot read absent.csv"),
        ("discover data.csv --jobs 0", "input", "--jobs must be"),
        ("discover data.csv --type cure", "input", "NAME=VALUE"),
        ("discover data.csv --seed x", "usage", "not a valid integer"),
        ("discover data.csv --unknown", "usage", "No such option"),
        ("discover", "usage", "Missing argument"),
        ("discovr", "usage", "No such command"),
        ("", "usage", "No such option"),
    ],
)
def test_error_is_a_document(command, error_code, message, run_json):
    code, document = run_json(command)
    assert (code, document["code"]) == (2, error_code)
    assert message in document["message"]


def test_unexpected_exception_is_a_document_and_is_raised(run_json, monkeypatch, capsys):
    monkeypatch.setattr(propter, "discover", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_json("discover data.csv")
    assert parse_document(capsys.readouterr().out)["code"] == "internal"
