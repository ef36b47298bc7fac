"""The MCP server, through the SDK's own client."""

import asyncio
import json
import os
import sys
from annotationlib import Format, get_annotations

import numpy as np
import pandas as pd
import pytest
from mcp import Client, StdioServerParameters

import propter
from propter.api.options import DataKeywords, MethodKeywords, ReadKeywords
from propter.mcp.inputs import PATH_OPTIONS
from propter.mcp.server import create_server
from tests.documents.test_schema import parse_document

DOCTORS = ["Ada Lovelace", "Grace Hopper", "Alan Turing"]
RARE_LEVEL, OUTLIER = "kuru", 987.654


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Return the server's directory. Its sibling, whose name has the same prefix, is outside."""
    parent, rng, row_count = tmp_path_factory.mktemp("mcp"), np.random.default_rng(0), 600
    age, noise, doctor = rng.normal(size=row_count), rng.normal(size=(2, row_count)), rng.integers(3, size=row_count)
    dose = age + noise[0]
    data = pd.DataFrame({"age": age, "dose": dose, "cure": 2 * dose - 3 * age + noise[1]})
    people = data.assign(
        doctor=np.array(DOCTORS)[doctor],
        illness=[RARE_LEVEL, *rng.choice(["flu", "cold"], row_count - 1)],
        cure=data.cure + 3 * doctor,
        step=range(row_count),
    )
    people.loc[row_count - 1, "cure"] = OUTLIER
    for directory in (parent / "root", parent / "root-outside"):
        directory.mkdir()
        data.to_csv(directory / "data.csv", index=False)
        (directory / "knowledge.toml").write_text('fixed = ["age"]')
        (directory / "dictionary.json").write_text('{"cure": "recovery score"}')
    people.to_csv(parent / "root" / "people.csv", index=False)
    people.assign(age=people.age.astype(object).mask(people.step < 40, people.doctor)).to_csv(
        parent / "root" / "mixed.csv", index=False
    )
    return parent / "root"


async def call_tool(client, name, **arguments):
    response = await client.call_tool(name, arguments)
    document = parse_document(response.content[0].text)
    assert response.is_error == (document["type"] == "error")
    assert response.structured_content == (None if response.is_error else document)
    return document


@pytest.fixture(scope="module")
def call(root):
    """Return a function that calls a tool of one in-process server, and returns its document."""
    server = create_server([root])

    async def connect_and_call(name, **arguments):
        async with Client(server) as client:
            return await call_tool(client, name, **arguments)

    return lambda name, **arguments: asyncio.run(connect_and_call(name, **arguments))


def list_edges(document):
    return {(edge["source"], edge["target"]) for edge in document["edges"] if edge["kind"] == "directed"}


def test_client_goes_from_file_to_corrected_graph_and_effect_over_stdio(root):
    async def run_session():
        command = StdioServerParameters(
            command=sys.executable, args=["-m", "propter", "mcp", str(root)], env=os.environ
        )
        async with Client(command) as client:
            assert all(tool.description and tool.output_schema for tool in (await client.list_tools()).tools)
            (path,) = (await call_tool(client, "list_files", pattern="data.*"))["paths"]
            profile = await call_tool(client, "profile_table", path=path)
            assert [column["name"] for column in profile["columns"]] == ["age", "dose", "cure"]

            wrong_knowledge = {"forbidden": [["age", "cure"], ["cure", "age"]], "required": [["cure", "dose"]]}
            first = await call_tool(client, "discover", path=path, method="boss", knowledge=wrong_knowledge)
            assert ("cure", "dose") in list_edges(first)
            (conflict,) = (await call_tool(client, "check_result", result_id=first["result_id"]))["knowledge_conflicts"]
            assert (conflict["code"], {*conflict["columns"]}) == ("forbidden_edge_supported", {"age", "cure"})

            corrected = await call_tool(
                client,
                "update_knowledge",
                result_id=first["result_id"],
                added={"required": [["dose", "cure"]], "tiers": [["age"], ["dose"], ["cure"]]},
                withdrawn={"forbidden": wrong_knowledge["forbidden"]},
            )
            assert list_edges(corrected) == {("age", "dose"), ("age", "cure"), ("dose", "cure")}
            result_id = corrected["result_id"]
            assert (await call_tool(client, "check_result", result_id=result_id))["knowledge_conflicts"] == []
            return await call_tool(client, "estimate_effect", result_id=result_id, cause="dose", outcome="cure")

    effect = asyncio.run(run_session())
    assert effect["low"] < 2 < effect["high"] < effect["low"] + 0.3
    assert effect["adjustment"] == ["age"]


def test_saved_result_can_be_loaded_and_corrected(call, root):
    files = {"knowledge": "knowledge.toml", "descriptions": "dictionary.json"}
    first = call("discover", path="data.csv", method="pc", options={"alpha": 0.01}, **files)
    assert call("save_result", result_id=first["result_id"], output_directory="out")["paths"][0].endswith("report.html")
    assert propter.load(root / "out").source.options.descriptions == {"cure": "recovery score"}
    loaded = call("load_result", directory="out")
    assert loaded | {"result_id": None} == first | {"result_id": None}
    corrected = call("update_knowledge", result_id=loaded["result_id"], added={"final": ["cure"]})
    assert (corrected["knowledge"]["fixed"], corrected["knowledge"]["final"]) == (["age"], ["cure"])


def test_paths_outside_the_roots_are_refused(call, root):
    outside = root.with_name("root-outside")
    (root / "link.csv").symlink_to(outside / "data.csv")
    (root / "linked").symlink_to(outside)
    (root / "parts").mkdir()
    pd.read_csv(outside / "data.csv").to_parquet(outside / "part.parquet")
    (root / "parts" / "part.parquet").symlink_to(outside / "part.parquet")
    propter.discover(outside / "data.csv", "pc").save(root / "foreign")
    result_id = call("discover", path="data.csv", method="pc")["result_id"]
    for name, arguments in [
        ("profile_table", {"path": str(outside / "data.csv")}),
        ("profile_table", {"path": "../root-outside/data.csv"}),
        ("profile_table", {"path": "link.csv"}),
        ("profile_table", {"path": "linked/data.csv"}),
        ("profile_table", {"path": "parts"}),
        ("profile_table", {"path": "data.csv", "options": {"descriptions": "linked/dictionary.json"}}),
        ("discover", {"path": "data.csv", "knowledge": "linked/knowledge.toml"}),
        ("discover", {"path": "data.csv", "method": "enes", "options": {"weights": "linked/weights.npz"}}),
        ("find_root_causes", {"path": "link.csv", "start": 1}),
        ("save_result", {"result_id": result_id, "output_directory": "linked/out"}),
        ("load_result", {"directory": "foreign"}),
        ("load_result", {"directory": "foreign", "data": "link.csv"}),
    ]:
        assert "the server" in call(name, **arguments)["message"], arguments
    assert not (outside / "out").exists()
    assert not [path for path in call("list_files")["paths"] if "link" in path or "part" in path]
    assert call("load_result", directory="foreign", data="data.csv")["type"] == "result"

    stored = json.loads((root / "foreign" / "result.json").read_text())
    stored["source"]["options"]["descriptions"] = str(outside / "dictionary.json")
    (root / "foreign" / "result.json").write_text(json.dumps(stored))
    assert "damaged" in call("load_result", directory="foreign", data="data.csv")["message"]


def test_every_option_that_takes_a_path_is_resolved():
    annotations = [get_annotations(each, format=Format.STRING) for each in (ReadKeywords, DataKeywords, MethodKeywords)]
    names = {name for by_name in annotations for name, annotation in by_name.items() if "Path" in annotation}
    assert names == {*PATH_OPTIONS} - {"knowledge"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "own_module:Method"}, "Unknown method"),
        ({"method": "pc", "options": {"test": "own_module:test"}}, "Unknown test"),
        ({"options": {"scheduler": "local"}}, "Unknown option"),
        ({"knowledge": {"fixed": ["agee"]}}, "Did you mean 'age'"),
        ({"knowlege": {}}, "Did you mean 'knowledge'"),
        ({"method": "enes", "options": {"weights": ["a"]}}, "must be the path"),
        ({"path": "-"}, "Cannot read"),
    ],
)
def test_invalid_argument_returns_an_error_document(arguments, message, call):
    assert message in call("discover", **{"path": "data.csv", **arguments})["message"]


def test_no_tool_returns_a_person_a_rare_level_or_a_cell(call):
    knowledge = {"tiers": [["doctor", "illness", "age"], ["dose"], ["cure"]]}
    result = call("discover", path="people.csv", method="boss", knowledge=knowledge)
    result_id, pivot = result["result_id"], {"time": "step", "metric_column": "doctor", "value_column": "cure"}
    graph = [["age", "dose"], ["dose", "cure"], ["doctor", "cure"]]
    answers = [
        result,
        profile := call("profile_table", path="people.csv"),
        call("check_result", result_id=result_id),
        call("explain_edge", result_id=result_id, a="doctor", b="cure"),
        call("estimate_effect", result_id=result_id, cause="doctor", outcome="cure"),
        call("estimate_effect", result_id=result_id, cause="dose", outcome="cure", among={"age": {"low": 0}}),
        call("rank_drivers", result_id=result_id, outcome="cure"),
        call("learn_policy", result_id=result_id, cause="illness", outcome="cure"),
        causes := call("find_root_causes", path="people.csv", start=599, graph=graph, options={"time": "step"}),
    ]
    errors = [
        call("rank_drivers", result_id=result_id, outcome="doctor"),
        call("profile_table", path="mixed.csv"),
        call("profile_table", path="people.csv", options=pivot),
        call("profile_table", path="people.csv", options={"duration": "step", "event": "doctor"}),
        call("discover", path="data.csv", knowledge="people.csv"),
    ]
    assert [answer for answer in answers if answer["type"] == "error"] == []
    assert {error["type"] for error in errors} == {"error"}
    text = json.dumps([answers, errors])
    assert [secret for secret in (*DOCTORS, RARE_LEVEL, str(OUTLIER)) if secret in text] == []
    assert causes["causes"][0]["column"] == "cure"
    levels = {column["name"]: [*column["levels"]] for column in profile["columns"]}
    assert (levels["doctor"], levels["illness"]) == ([], ["cold", "flu"])
