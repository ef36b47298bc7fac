"""Each interface words a hint for its own user."""

import html
import io
import re
import zipfile
from pathlib import Path

import click
import numpy as np
import pytest

import propter
from propter.api.hints import find_options
from propter.app.hints import translate_error, translate_hint_to_controls
from propter.app.queries import explain_pair
from propter.app.session import Session
from propter.app.settings import ColumnSettings
from propter.cli import cli as root_command
from propter.cli.messages import translate_to_flags
from propter.core.diagnostics import load_messages
from propter.io.options import ENCODING_HINT

PYTHON_OPTION = re.compile(r"\b(ranks|wild|resamples)=")


@pytest.fixture(scope="module")
def skewed_data():
    return propter.simulate(graph=propter.Graph(["ab"]), rows=500).data.assign(b=lambda data: np.exp(1.5 * data.b))


@pytest.fixture
def discover_context():
    with click.Context(root_command) as root, click.Context(root_command.commands["discover"], root):
        yield


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        ("Use ranks=False.", "Use --no-ranks."),
        ("Give group=, or lags='auto'.", "Give --group, or --lags 'auto'."),
        ("Give time={columns[0]!r}.", "Give --time {columns[0]!r}."),
        ("threshold=0 keeps them.", "--set threshold=0 keeps them."),
        ("The column 'seed=1' is text.", "The column 'seed=1' is text."),
    ],
)
def test_command_line_respells_options_as_flags(hint, expected, discover_context):
    assert translate_to_flags(hint) == expected


@pytest.mark.parametrize(
    ("hint", "is_log", "expected"),
    [
        ("Give time=.", False, "Give the role “The time of each row”."),
        ("Give time=.", True, "Give the role “When it happened”."),
        ("Use header=False.", False, "Use “First row: data”."),
        ("Give group=.", True, ""),
        ("wild=False keeps them.", False, "“Outliers and odd codes: keep” keeps them."),
        ("Give time=, or use seed=1.", False, ""),
        ("'boss' uses every row.", False, ""),
    ],
)
def test_app_names_its_control_or_omits_hint(hint, is_log, expected):
    assert translate_hint_to_controls(hint, is_log) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/tmp/a=b.db has 'sheet=. x'. Select one with sheet=.", "a=b.db has 'sheet=. x'. Select one with “Sheet”."),
        (f"It is not UTF-8. {ENCODING_HINT}", "It is not UTF-8. Save it as UTF-8, or choose its “Encoding”."),
        ("It has too many columns. Select some with columns=.", "It has too many columns."),
        ("duration= needs times.", "The role “Time to an event” needs times."),
        ("horizon= is too long.", "“horizon” is too long."),
    ],
)
def test_app_error_names_controls(message, expected):
    assert translate_error(propter.InputError(message), Path("/tmp/a=b.db"), ColumnSettings()) == expected


def test_no_hint_keeps_python_spelling_after_translation(discover_context):
    for code, message in load_messages().items():
        hint = message.get("hint", "")
        assert not find_options(re.sub(r"--set \w+=", "", translate_to_flags(hint))), code
        assert all("=" not in translate_hint_to_controls(hint, is_log) for is_log in (False, True)), code


def test_python_report_names_keyword_arguments(skewed_data, tmp_path):
    page = (propter.discover(skewed_data, "pc").save(tmp_path) / "report.html").read_text("utf-8")
    assert {"ranks", "resamples"} <= set(PYTHON_OPTION.findall(page))


def test_command_line_names_flags_on_terminal_and_in_report(skewed_data, tmp_path, cli):
    skewed_data.to_csv(path := tmp_path / "data.csv", index=False)
    stderr = cli("discover", path, "--method", "pc", "--out", tmp_path / "out")[2]
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "--no-ranks" in stderr
    assert "--no-ranks" in page
    assert "--resamples 100" in page
    assert "--resamples 100" in cli("explain", tmp_path / "out", "a", "b")[1]
    assert not PYTHON_OPTION.search(stderr + page)
    assert "ranks=False" in " ".join(propter.load(tmp_path / "out").notes)


def test_app_never_names_keyword_arguments(skewed_data, tmp_path):
    session = Session(tmp_path)
    skewed_data.to_csv(path := session.create_upload_path("data.csv"), index=False)
    session.open_file(path)
    session.set_option("allow", "hidden")
    session.start_search()
    revision = session.wait_for_search()
    screens = [revision.preview.markup, revision.analysis.markup]
    assert "resamples" not in str(explain_pair(revision.analysis.result, "a", "b"))
    with zipfile.ZipFile(io.BytesIO(session.build_archive())) as archive:
        screens.append(archive.read("result/report.html").decode())
    for screen in map(html.unescape, screens):
        assert "skewed" in screen
        assert not PYTHON_OPTION.search(screen)
