"""The live app, served by the test on a free loopback port."""

import gzip
import http.client
import json
import random
import re
import sqlite3
import threading
import zipfile
from base64 import b64encode
from contextlib import closing, contextmanager
from functools import partial
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import pytest

import propter
from propter.app import settings
from propter.app.guard import TOKEN_HEADER
from propter.app.hints import translate_error
from propter.app.server import open_server
from propter.app.session import Session
from propter.core.run import Run
from propter.graph.answers import Answer, Statement, list_statements
from propter.report.progress import display_progress
from tests.io.helpers import TABLE_WRITERS, zip_members
from tests.io.test_files import TABLE
from tests.report.helpers import download_file, search_column, select_pair, simulate_clinic, simulate_survival

CLINIC = simulate_clinic(300)
CLINIC_CSV = CLINIC.to_csv(index=False)
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))


@contextmanager
def run_server(data=None):
    with open_server(data, port=0, max_upload_megabytes=1) as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()


@pytest.fixture(scope="module")
def server():
    with run_server() as server:
        yield server


@pytest.fixture(autouse=True)
def search_gate(monkeypatch):
    """Search by a fast method, and return an event that holds each search at 25% while it is cleared."""
    gate = threading.Event()
    gate.set()

    def discover(data, **options):
        def wait_for_gate():
            run.report_progress("Searching", 1, 4)
            while not (run.stopped or gate.wait(0.02)):
                pass

        run = Run()
        with display_progress(False) as on_progress:
            run.supervise(wait_for_gate, on_progress=on_progress)
        return propter.discover(data, "auto" if "time" in options else "boss", **options)

    monkeypatch.setattr(settings, "discover", discover)
    monkeypatch.setattr(settings, "process", partial(propter.process, method="boss"))
    yield gate
    gate.set()


def send_request(server, path, body=None, method="POST", **headers):
    """Send a request as the page would. `headers` override the defaults, and a value of None omits one."""
    address = urlsplit(server.address)
    headers = {TOKEN_HEADER: parse_qs(address.query)["token"][0]} | headers
    connection = http.client.HTTPConnection(address.hostname, address.port, timeout=120)
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request(method, path, body, {name: value for name, value in headers.items() if value is not None})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def read_state(server, screen="graph"):
    return json.loads(send_request(server, "/state", {"screen": screen})[1])


def read_knowledge(server):
    return propter.Knowledge(**read_state(server)["knowledge"])


def drop_file(page, name, content):
    page.wait_for_selector("h1")
    with page.expect_response("**/upload?*"):
        page.evaluate(
            """([name, bytes]) => {
              const dataTransfer = new DataTransfer();
              dataTransfer.items.add(new File([Uint8Array.fromBase64(bytes)], name));
              document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
            }""",
            [name, b64encode(content if isinstance(content, bytes) else content.encode()).decode()],
        )


def open_file(server, page, name="clinic.csv", content=CLINIC_CSV):
    assert send_request(server, f"/upload?name={name}", content)[0] == 200
    page.goto(server.address)


def set_field(page, label, value):
    with page.expect_response(re.compile("/(role|type|option)$")):
        page.get_by_label(label).select_option(value)


def click_answer(page, label):
    with page.expect_response("**/answer"):
        page.click(f"#panel button:text-is({json.dumps(label, ensure_ascii=False)})")


def wait_for_graph(server, page):
    """Wait until no search is running, and the tab shows the document's graph."""
    server._session.wait_for_search()
    page.evaluate("dispatchEvent(new Event('focus'))")
    page.wait_for_selector(f"#page[data-id='{read_state(server)['screenId']}'] #save:enabled")


def find_causes(server, page):
    with page.expect_response("**/search"):
        page.click("#find")
    wait_for_graph(server, page)


def load_saved_result(page, directory):
    zipfile.ZipFile(download_file(page, "#save")).extractall(directory)
    return propter.load(directory / "result")


def run_what_if(page, column, operation, value):
    page.select_option("#what-if [name=column]", column)
    page.select_option("#what-if [name=operation]", operation)
    page.fill("#what-if [name=value]", value)
    page.press("#what-if [name=value]", "Enter")
    page.wait_for_selector("#what-if-answer :is(h3, .error)")
    return " ".join(page.inner_text("#what-if-answer").split())


def test_upload_search_correct_and_save_end_to_end(server, page, tmp_path):
    page.goto(f"{server.address}&screen=start")
    drop_file(page, "clinic.csv", CLINIC_CSV)
    assert page.get_by_label("Type of treatment").locator("option:checked").inner_text() == "Two values"
    for name, role in {"treatment": "randomized", "age": "fixed", "height": "ignore"}.items():
        set_field(page, f"Role of {name}", role)
    page.reload()
    assert page.get_by_label("Role of height").input_value() == "ignore"
    find_causes(server, page)
    page.go_back()
    assert page.get_by_label("Role of age").input_value() == "fixed"
    page.go_forward()

    page.click("#edge-table tr:has-text('pain')")
    page.wait_for_selector("#claim:has-text('causes pain'), #claim:has-text('cause pain')")
    assert page.locator(".pair-plot .row-point").count() == 300
    click_answer(page, "Remove")
    page.wait_for_selector("#why:has-text('Your knowledge rules one out')")
    page.click("#undo")
    click_answer(page, "Confirm")
    page.wait_for_selector("#claim:has-text('By your knowledge')")
    page.select_option("#outcome", "pain")
    assert "treatment" in page.inner_text("#drivers")

    result = load_saved_result(page, tmp_path)
    assert '"samples":{}' in (tmp_path / "result" / "report.html").read_text("utf-8")
    (tmp_path / "clinic.csv").write_text(CLINIC_CSV)
    knowledge = propter.Knowledge(required=[("tumour size", "pain")], fixed=["age"], randomized=["treatment"])
    assert result.knowledge == knowledge == propter.Knowledge.read(tmp_path / "result" / "knowledge.toml")
    assert result.graph == propter.discover(CLINIC, "boss", knowledge=knowledge, ignore=["height"]).graph
    assert propter.load(tmp_path / "result").explain("pain", "tumour size").startswith("By your knowledge")
    hosts = {urlsplit(url).netloc for url in page.requested_urls if not url.startswith("blob:")}
    assert hosts == {urlsplit(server.address).netloc}


def test_what_if_reads_numbers_as_written_and_counts_category_codes(server, page):
    codes = np.where(CLINIC.age < 45, 10, np.where(CLINIC["tumour size"] < 35, 30, 20))
    open_file(server, page, content=CLINIC.assign(ward=codes).to_csv(index=False))
    set_field(page, "Type of ward", "category")
    set_field(page, "Role of age", "fixed")
    find_causes(server, page)
    assert f"{1.2 * CLINIC.age.mean():.1f}" in run_what_if(page, "age", "add", "20%")
    text = run_what_if(page, "age", "add", "2,5")
    assert text.startswith("If age were changed by +2.5 ")
    assert float(page.inner_text("#what-if-answer tr:has-text('size') td:last-child")) == pytest.approx(0.75, abs=0.1)
    assert f"ward is 10 {100 * np.mean(codes == 10):.1f}%" in text


def test_other_file_keeps_graph_corrections_and_undo(server, page):
    open_file(server, page)
    find_causes(server, page)
    select_pair(page, "height", "pain")
    click_answer(page, "height → pain")
    wait_for_graph(server, page)
    for name, content, message in [("a.png", PNG, "a.png is not a text file."), ("b.csv", "1" * 1_000_001, "limit")]:
        drop_file(page, name, content)
        page.wait_for_selector(f"#toast:has-text('{message}')")
        assert page.is_enabled("#undo")
        assert page.inner_text("#claim").startswith("By your knowledge")
    for name in ("second.csv", "third.csv"):
        drop_file(page, name, CLINIC_CSV)
    page.wait_for_selector("h1:has-text('third.csv')")
    page.click("#back")
    page.wait_for_selector("#statements:has-text('height causes pain')")
    assert [path.name for path in server._directory.glob("*/*.csv")] == ["clinic.csv"]


def test_search_survives_reload_and_takes_further_answers(server, page, search_gate):
    open_file(server, page)
    find_causes(server, page)
    search_gate.clear()
    search_column(page, "age")
    click_answer(page, "Nothing here causes it")
    page.reload()
    page.wait_for_selector("#stage:has-text('Searching')")
    assert page.get_attribute("#progress", "value") == "0.25"
    assert page.is_disabled("#save")
    search_column(page, "pain")
    click_answer(page, "It causes nothing here")
    page.click("#cancel")
    page.wait_for_selector("#notice:has-text('does not have your latest changes')")
    search_gate.set()
    with page.expect_response("**/search"):
        page.click("#notice button")
    assert server._session.wait_for_search().analysis.result.knowledge == propter.Knowledge(
        fixed=["age"], final=["pain"]
    )


def test_role_change_keeps_every_edge_that_it_does_not_contradict(server, page):
    open_file(server, page)
    find_causes(server, page)
    edges = [(cause, "pain") for cause in ("age", "height", "treatment")]
    server._session.apply_answer(Answer([Statement("required", edge) for edge in edges]))
    page.click("#edit-columns")
    for name, role in [("age", "outcome"), ("pain", "outcome"), ("height", "ignore")]:
        set_field(page, f"Role of {name}", role)
    find_causes(server, page)
    assert read_knowledge(server) == propter.Knowledge(required=edges, outcome="pain")
    assert "height causes pain (not in this graph)" in page.inner_text("#statements")
    page.click("#edit-columns")
    set_field(page, "Role of pain", "fixed")
    page.wait_for_selector("#toast:has-text('That replaces “age causes pain”')")


def test_outdated_tab_cannot_edit_or_save_another_file(server, page, second_page):
    open_file(server, page)
    find_causes(server, page)
    second_page.goto(server.address)
    search_column(second_page, "age")
    second_page.route("**/state", lambda route: None)  # Its polls get no response, so it stays out of date.
    open_file(server, page, "other.csv")
    find_causes(server, page)
    click_answer(second_page, "Nothing here causes it")
    second_page.wait_for_selector("#toast:has-text('a different file')")
    second_page.click("#save")
    second_page.wait_for_selector("#toast:has-text('The graph has changed')")
    assert read_knowledge(server) == propter.Knowledge()
    second_page.unroute_all(behavior="ignoreErrors")
    wait_for_graph(server, second_page)
    assert second_page.inner_text("h1").endswith("other.csv")


def is_contradiction(first, second):
    """Return whether the search would refuse the two statements together. This does not use `merge_answer`."""
    fields = {}
    for kind, columns in (first, second):
        fields.setdefault(kind, []).append(columns if len(columns) == 2 else columns[0])
    outcome, *other_outcomes = fields.pop("outcome", [None])
    try:
        propter.Knowledge(**fields, outcome=outcome).check_acyclic()
    except propter.InputError:
        return True
    return bool(other_outcomes)


def normalize_statement(statement):
    kind, *columns = statement
    return kind, tuple(sorted(columns) if kind == "non_adjacent" else columns)


def read_statements(knowledge):
    return {normalize_statement([kind, *columns]) for kind, columns in list_statements(knowledge)}


def click_panel_button(tab, names, index):
    """Click an answer about one or two columns. Return what the tab sent, or nothing if the answer was refused."""
    select_pair(tab, *names) if len(names) == 2 else search_column(tab, *names)
    if (button := tab.locator("#panel .choices button").nth(index)).get_attribute("aria-disabled"):
        return {}
    with tab.expect_response("**/answer") as response:
        button.dispatch_event("click")
    return response.value.request.post_data_json if response.value.ok else {}


def run_random_session(server, tabs, search_gate, directory, seed, round_count):
    rng, names, expected = random.Random(seed), ["age", "tumour size", "pain", "height"], set()
    roles = ["fixed", "final", "randomized", "outcome"]
    open_file(server, tabs[0])
    find_causes(server, tabs[0])
    tabs[1].goto(server.address)
    actions = ["edge", "edge", "edge", "role", "columns", "reload", "bad file", "cancel"] * round_count
    for action in rng.sample(actions, len(actions)):
        tab, (name, other), role, added = rng.choice(tabs), rng.sample(names, 2), rng.choice(roles), {}
        (search_gate.set if rng.random() < 0.5 else search_gate.clear)()
        match action:
            case "edge":
                request = click_panel_button(tab, [name, other], rng.randrange(3))
            case "role":
                request = click_panel_button(tab, [name], rng.randrange(4))
            case "columns":
                tab.click("#edit-columns")
                set_field(tab, f"Role of {name}", role)
                tab.click("#back")
                withdrawn = [[kind, name] for kind in roles if (role, kind) != ("outcome", "final")]
                request = {"added": [[role, name]], "withdrawn": withdrawn}
            case "reload":
                tab.reload()
            case "bad file":
                drop_file(tab, "picture.png", PNG)
            case "cancel":
                send_request(server, "/cancel")
        expected -= set(map(normalize_statement, request.get("withdrawn", [])))
        for added in map(normalize_statement, request.get("added", [])):
            expected = {old for old in expected if not is_contradiction(old, added)} | {added}
        assert read_statements(read_knowledge(server)) == expected
    search_gate.set()
    server._session.start_search()
    for tab in tabs:
        wait_for_graph(server, tab)
        tab.press("#canvas", "Escape")
        assert tab.locator("#statements li").count() == len(expected)
    assert read_statements(load_saved_result(tabs[1], directory).knowledge) == expected
    return expected


def test_random_actions_in_two_tabs_lose_no_correction(server, page, second_page, search_gate, tmp_path):
    assert len(run_random_session(server, [page, second_page], search_gate, tmp_path, seed=0, round_count=2)) > 3


def test_censored_outcome_gets_roles_and_survival_curves(server, page):
    open_file(server, page, content=simulate_survival().to_csv(index=False))
    for name, role in {"arm": "randomized", "spell": "duration", "ending": "event"}.items():
        set_field(page, f"Role of {name}", role)
    page.click("#find")
    page.wait_for_selector("#notice:has-text('as in “An event is marked by”')")
    page.get_by_label("An event is marked by").fill("left")
    page.keyboard.press("Enter")
    find_causes(server, page)
    page.wait_for_selector(".survival")
    assert page.locator(".survival .key span").all_inner_texts() == ["control", "offer"]


def test_policy_follows_goal_and_cost(server, page):
    open_file(
        server,
        page,
        content=CLINIC.assign(pain=CLINIC.pain + 16 * (CLINIC.treatment == "drug") * (CLINIC.age > 55))
        .drop(columns="tumour size")
        .to_csv(index=False),
    )
    for name, role in {"treatment": "randomized", "age": "fixed", "pain": "outcome"}.items():
        set_field(page, f"Role of {name}", role)
    find_causes(server, page)
    page.get_by_label("Goal").select_option("lower")
    page.get_by_label("Cost").fill("0,5")
    page.keyboard.press("Enter")
    assert page.inner_text("#policy-answer .policy-columns p").startswith("To lower pain, at a cost of 0.5 for")
    assert page.inner_text("#policy-answer li").startswith("If age")


def test_file_problems_are_solved_with_controls(server, page, tmp_path):
    open_file(server, page, content=CLINIC_CSV.replace("height", "体重").encode("cp932"))
    assert page.inner_text("#problem").endswith("choose its “Encoding”.")
    set_field(page, "Encoding", "cp932")
    page.wait_for_selector("b:text('体重')")

    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        CLINIC.to_sql("visits", connection, index=False)
        CLINIC.assign(pain=CLINIC.pain.mask(CLINIC.index % 40 == 0, -999)).to_sql("<b>", connection, index=False)
    open_file(server, page, "t.db", (tmp_path / "t.db").read_bytes())
    assert page.inner_text("#problem").endswith("Select one with “Sheet”.")
    set_field(page, "Sheet", "<b>")
    page.wait_for_selector("li:has-text('“Outliers and odd codes: keep”')")
    set_field(page, "Outliers and odd codes", "false")
    page.wait_for_selector("li:has-text('-999')", state="detached")


def test_long_table_gets_its_roles_and_incident_its_root_cause(server, page):
    wide = CLINIC[["age", "pain"]].assign(pain=CLINIC.pain + 50 * (CLINIC.index >= 270))
    wide = wide.assign(timestamp=pd.date_range("2026-01-01", periods=len(CLINIC), freq="min"))
    open_file(server, page, content=wide.melt("timestamp", var_name="metric").to_csv(index=False))
    roles = [page.get_by_label(f"Role of {name}").input_value() for name in ("timestamp", "metric", "value")]
    assert roles == ["time", "metric_column", "value_column"]
    set_field(page, "Steps back", "1")
    find_causes(server, page)
    assert page.locator("#outcome option").all_inner_texts()[1:] == ["age", "pain"]
    page.get_by_label("Start").fill("2025-01-01")
    page.keyboard.press("Enter")
    page.wait_for_selector("#incident-answer:has-text('“Start” needs at least')")
    page.get_by_label("Start").fill("2026-01-01 04:30")
    page.keyboard.press("Enter")
    assert page.inner_text("#ranking td").startswith("pain")
    assert "<h1>Incident at 2026-01-01 04:30" in download_file(page, "[data-save-report]").read_text("utf-8")


@pytest.mark.parametrize(
    ("knowledge", "allow", "expected"),
    [
        (propter.Knowledge(required=[("a", "b"), ("b", "a")]), None, "or choose “Allow for feedback loops”."),
        (propter.Knowledge(forbidden=[("a", "b")]), "cycles", "Withdraw those answers, or allow for plain causes."),
    ],
)
def test_answers_that_method_refuses_get_remedy_in_controls(knowledge, allow, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "discover", propter.discover)
    path = tmp_path / "t.csv"
    pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=[*"ab"]).to_csv(path, index=False)
    request = settings.SearchRequest(path, settings.ColumnSettings(allow=allow), knowledge)
    with pytest.raises(propter.InputError) as raised:
        request.run()
    assert translate_error(raised.value, path, request.settings).endswith(expected)


def test_log_keeps_corrections_when_its_roles_change(tmp_path):
    session = Session(tmp_path)
    log = propter.simulate_process(150).log
    log.assign(weight=log.groupby("case").ngroup() % 7 / 2).to_csv(path := session.create_upload_path("a.csv"))
    session.open_file(path)
    session.start_search()
    assert "What would save the most time" in session.wait_for_search().analysis.markup
    edges = [("weight", "duration (hours)"), ("duration (hours)", "no longer derived")]
    session.apply_answer(Answer([Statement("non_adjacent", edge) for edge in edges]))
    session.set_role("resource", "ignore")
    session.start_search()
    revision = session.wait_for_search()
    assert revision.request.knowledge.non_adjacent == tuple(edges)
    assert revision.analysis.result.knowledge.non_adjacent == tuple(edges[:1])


def test_server_rejects_wrong_token_host_or_origin(server):
    address = urlsplit(server.address)
    assert address.hostname == server._listener.getsockname()[0] == "127.0.0.1"
    assert send_request(server, "/cancel", Origin=f"http://{address.netloc}")[0] == 200
    for headers in (
        {TOKEN_HEADER: None},
        {TOKEN_HEADER: "wrong é"},
        {"Host": f"elsewhere.invalid:{address.port}"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "null"},
    ):
        assert send_request(server, "/cancel", **headers)[0] == 403
    assert send_request(server, f"/?{address.query}", method="GET")[0] == 200
    assert send_request(server, f"/?{address.query}", method="GET", Host="elsewhere.invalid")[0] == 403
    assert send_request(server, "/?token=wrong", method="GET")[0] == 403
    assert send_request(server, f"/undo?{address.query}", method="GET")[0] == 405


def test_requests_cannot_name_paths_and_uploads_are_deleted_on_exit(tmp_path):
    (private := tmp_path / "private.toml").write_text('fixed = ["age"]')
    (tmp_path / "first.csv").write_text(CLINIC_CSV)
    with run_server(tmp_path / "first.csv") as server:
        assert "Check the columns of first.csv" in read_state(server)["html"]
        assert send_request(server, f"/upload?name={tmp_path}/../up.csv", CLINIC_CSV)[0] == 200
        assert send_request(server, "/upload?name=..", CLINIC_CSV)[0] == 422
        assert send_request(server, "/upload?name=big.csv", iter([b"1" * 1_000_001]))[0] == 413
        assert [path.name for path in server._directory.glob("*/*")] == ["up.csv"]
        file = {"file_id": read_state(server)["fileId"]}
        for path, body in [
            ("/option", file | {"name": "knowledge", "value": str(private)}),
            ("/option", file | {"name": "roles", "value": {str(private): "knowledge"}}),
            ("/role", file | {"column": "age", "value": "knowledge"}),
            ("/role", file | {"column": str(private), "value": "time"}),
            ("/search", file | {"data": str(private)}),
            ("/answer", file | {"added": [["fixed"]], "withdrawn": []}),
            ("/explain", {"analysis_id": "", "fields": []}),
            ("/search", "[not JSON"),
        ]:
            assert send_request(server, path, body)[0] == 422
    assert not server._directory.exists()
    assert not (tmp_path.parent / "up.csv").exists()


def test_upload_limit_counts_decompressed_bytes(server):
    status, message = send_request(server, "/upload?name=table.csv.gz", gzip.compress(b"a,b\n" + b"1,2\n" * 300_000))
    assert status == 422
    assert message.startswith("table.csv.gz decompresses to more than the limit of 1 MB.")
    assert "--max-upload" in message
    assert send_request(server, "/upload?name=clinic.csv.gz", gzip.compress(CLINIC_CSV.encode()))[0] == 200


@pytest.mark.parametrize("suffix", [".dta", ".sqlite", ".jsonl"])
def test_upload_of_zipped_table_lists_its_columns(suffix, server, tmp_path):
    TABLE_WRITERS[suffix](TABLE.rename(columns={"x": "dosage"}), path := tmp_path / f"t{suffix}")
    assert send_request(server, "/upload?name=t.zip", zip_members({path.name: path.read_bytes()}))[0] == 200
    assert "dosage" in read_state(server)["html"]
