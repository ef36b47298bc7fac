"""Every answer that a saved page offers can be run, and the page merges it as the app does."""

import json
import random
import shlex
from dataclasses import asdict
from importlib.resources import files
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import propter
from propter import Knowledge
from propter.graph.answers import COLUMN_COUNT_BY_KIND, Answer, AnswerRules, Statement, list_statements, merge_answer
from tests.report.helpers import download_file, select_pair, simulate_clinic

# Returns the knowledge file that each enabled answer gives: on a question, a column, an edge's row, or any pair.
COLLECT_KNOWLEDGE_FILES = """async () => {
  const [blobs, findAll] = [[], (selector) => [...document.querySelectorAll(selector)]];
  URL.createObjectURL = (blob) => blobs.push(blob);
  HTMLAnchorElement.prototype.click = () => {};
  const type = (id, value) => Object.assign(document.getElementById(id), { value }).dispatchEvent(new Event("change"));
  const clickEach = () => {
    const selector = "#panel :is(button[aria-pressed], #statements button)";
    for (let index = 0; index < findAll(selector).length; index++) {
      findAll(selector)[index].click();
      for (const id of ["download-knowledge", "undo"]) document.getElementById(id).click();
    }
  };
  for (let skip = { click() {} }; skip; skip = findAll(".question button").find((b) => /Skip|Done/.test(b.innerText)))
    skip.click(), clickEach();
  for (const row of findAll("#edge-table tbody tr")) row.click(), clickEach();
  const names = findAll("#column-names option").map((option) => option.value);
  for (const [index, name] of names.entries()) {
    type("search", name), clickEach();
    for (const other of names.slice(0, index)) type("search", name), type("other-column", other), clickEach();
  }
  return [...new Set(await Promise.all(blobs.map((blob) => blob.text())))];
}"""


def discover_with_tiers():
    simulate_clinic(200).drop(columns="height").rename(columns={"age": "-a $(b), 'c'"}).to_csv("-a b.csv", index=False)
    tiers = [["-a $(b), 'c'", "treatment"], ["pain"]]
    return propter.discover("-a b.csv", "boss", knowledge=Knowledge(tiers=tiers, required=[("tumour size", "pain")]))


def discover_with_feedback():
    weights = np.array([[0, 1.2, 0], [0, 0, 0.8], [0, -0.6, 0]])
    values = np.random.default_rng(0).exponential(size=(1500, 3)) @ np.linalg.inv(np.eye(3) - weights)
    pd.DataFrame(values, columns=[*"xyz"]).round(3).to_csv("loop.csv", index=False)
    return propter.discover("loop.csv", "ling-dg", bootstraps=10)


def discover_in_log():
    log = propter.simulate_process(120).log
    log[log.groupby("case").cumcount() < 3].to_csv("log.csv", index=False)
    return propter.process("log.csv", method="boss")


def assert_graph_satisfies_knowledge(result):
    knowledge, edges = result.knowledge, set(result.graph.edges)
    arcs = {edge[:2] for edge in edges if edge.kind == "directed"}
    assert arcs >= set(knowledge.required)
    assert arcs.isdisjoint(knowledge.forbidden)
    assert not any({*pair} == {*edge[:2]} for pair in knowledge.non_adjacent for edge in edges)
    assert all({(*pair, "bidirected"), (*pair[::-1], "bidirected")} & edges for pair in knowledge.confounded)
    assert not any(
        cause in knowledge.final or effect in knowledge.fixed + knowledge.randomized for cause, effect in arcs
    )


def run_offered_answers(result, page, cli, max_run_count):
    """Run the page's command on a sample of its answers, validate the rest, and return how many there are."""
    page.goto((result.save("out") / "report.html").resolve().as_uri())
    texts, command = page.evaluate(COLLECT_KNOWLEDGE_FILES), shlex.split(page.text_content("#correction-command"))
    random.Random(0).shuffle(texts)
    for index, text in enumerate(texts):
        Path("knowledge.toml").write_text(text, "utf-8")
        knowledge = Knowledge.read("knowledge.toml")
        assert {*knowledge.required}.isdisjoint(result.implied.forbidden + result.implied.non_adjacent)
        if index < max_run_count:
            exit_code, _, stderr = cli(*command[1:])
            assert exit_code == 0, (text, stderr)
            corrected = propter.load(command[-1])
            assert corrected.knowledge == knowledge
            assert_graph_satisfies_knowledge(corrected)
            page_data = Path(command[-1], "report.html").read_text("utf-8").split('type="application/json">')[1]
            assert Knowledge(**json.loads(page_data.split("</script>")[0])["knowledge"]) == knowledge
    return len(texts)


@pytest.mark.parametrize("discover", [discover_with_tiers, discover_with_feedback, discover_in_log])
def test_command_runs_on_offered_answers(discover, page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_offered_answers(discover(), page, cli, max_run_count=3) > 20


def test_answer_against_tiers_is_refused_with_reason(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page.goto((discover_with_tiers().save(tmp_path / "out") / "report.html").as_uri())
    select_pair(page, "pain", "treatment")
    page.click("button:text('pain → treatment')", force=True)
    assert "against your tiers" in page.inner_text("#toast")
    assert page.is_hidden("#answers")


def test_each_row_of_two_way_edge_confirms_its_own_direction(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page.goto((discover_with_feedback().save(tmp_path / "out") / "report.html").as_uri())
    for cause, effect in ("yz", "zy"):
        page.click(f"#edge-table tr:has(td:nth-child(1) :text-is('{cause}')):has(td:nth-child(3):text-is('{effect}'))")
        assert f"For each unit more of {cause}, {effect} is" in page.inner_text("#why")
        assert page.locator("#canvas .edge.selected title").all_text_contents() == [f"{cause} → {effect}"]
        page.click("#panel button:has-text('Confirm')")
        assert Knowledge.read(download_file(page, "#download-knowledge")).required[-1] == (cause, effect)


def test_latent_confounder_and_order_are_answered(page, tmp_path):
    data = propter.simulate(graph=propter.Graph(["ab", "ub", "uc", "dc", "ae", "af"]), rows=2000).data.drop(columns="u")
    page.goto((propter.discover(data, "fci").save(tmp_path) / "report.html").as_uri())
    assert "Which of these come before a?" in page.inner_text("#panel")
    for name, label in [("e", "Before"), ("e", "After"), ("f", "Before")]:
        page.click(f".order [aria-label={name}] button:text('{label}')")
    page.click("#edge-table tr:has-text('↔')")
    page.click("button:text('Confirm the hidden cause')")
    knowledge = Knowledge.read(download_file(page, "#download-knowledge"))
    assert knowledge == Knowledge(forbidden=[("e", "a"), ("a", "f")], confounded=[("b", "c")])
    for method in ("fci", "boss", "enes"):
        assert_graph_satisfies_knowledge(result := propter.discover(data, method, knowledge=knowledge))
        assert result.explain("c", "b").startswith("By your knowledge, 'b' and 'c' share a hidden cause.")


def test_series_accepts_required_cycle():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)) @ np.tri(3), columns=[*"abc"])
    cycle = [("a", "b"), ("b", "c"), ("c", "a")]
    result = propter.discover(data, "boss", lags=1, knowledge=Knowledge(required=cycle))
    assert {edge[:2] for edge in result.summary.edges} >= {*cycle}


def test_page_merges_answers_as_python_does(page):
    rng, cases, expected = random.Random(0), [], []

    def sample_statement():
        kind = rng.choice([*sorted(COLUMN_COUNT_BY_KIND.keys() - {"tiers"}), *["required"] * 3])
        return Statement(kind, tuple(rng.sample("abcd", COLUMN_COUNT_BY_KIND[kind])))

    for _ in range(20):
        knowledge = Knowledge(tiers=rng.choice([(), [["a"], ["d"]]]))
        rules = AnswerRules(rng.random() < 0.5, rng.sample([*permutations("abcd", 2)], 2))
        for _ in range(20):
            withdrawn = [statement for statement in list_statements(knowledge) if rng.random() < 0.05]
            answer = Answer([sample_statement()], withdrawn)
            as_json = {name: [[kind, *columns] for kind, columns in items] for name, items in answer._asdict().items()}
            cases.append([asdict(knowledge), as_json, rules.allows_cycles, [*map("".join, rules.impossible_edges)]])
            try:
                knowledge = merge_answer(knowledge, answer, rules)
                expected.append(knowledge)
            except propter.InputError:
                expected.append(None)
    source = files("propter.report").joinpath("scripts/knowledge.js").read_text("utf-8")
    merged = page.evaluate(
        f"""(cases) => {{ {source}
          return JSON.stringify(JSON.parse(cases).map(([knowledge, answer, allowsCycles, impossible]) => {{
            const isImpossibleEdge = (cause, effect) => impossible.includes(cause + effect);
            try {{ return mergeAnswer(knowledge, answer, {{ allowsCycles, isImpossibleEdge }}); }}
            catch (error) {{ if (!(error instanceof AnswerError)) throw error; }}
          }}));
        }}""",
        json.dumps(cases),
    )
    assert [fields and Knowledge(**fields) for fields in json.loads(merged)] == expected
    assert 10 < expected.count(None) < 100
