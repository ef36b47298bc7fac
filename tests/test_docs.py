"""The documentation's examples run, and its reference is the registry's. Run this module to regenerate it."""

import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks.page import README, format_headline, read_recorded_table
from benchmarks.suites import list_tables
from propter.methods import METHODS, load_method_class

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
REFERENCE, HEADING = ROOT / "docs" / "reference.md", "## Methods\n"


def format_methods_reference():
    lines, declared_options = [], {}
    for name in METHODS:
        method = load_method_class(name)
        settings = [f"`{key}`" if value is None else f"`{key}={value}`" for key, value in method().options.items()]
        limit = "" if name == "auto" else f"{method.max_columns:,}"
        lines.append(
            f"| `{name}` | {method.summary()} | {'; '.join(method.assumptions)} | {', '.join(settings)} | {limit} |"
        )
        declared_options |= method.declared_options()
    table = ["", "| Method | Summary | Assumes | Options | Most columns |", "|---|---|---|---|---|", *lines]
    options = [
        f"| `{key}` | {declared_options[key].help} | {', '.join(declared_options[key].accepted_values)} |"
        for key in sorted(declared_options)
    ]
    return "\n".join([*table, "", "| Option | Meaning | Choices |", "|---|---|---|", *options, ""])


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_methods_reference_matches_registry():
    assert REFERENCE.read_text("utf-8").split(HEADING)[1] == format_methods_reference()


def test_readme_headline_matches_recorded_benchmarks():
    assert "\n".join(format_headline()) in README.read_text("utf-8")


@pytest.mark.parametrize("name", list_tables())
def test_every_benchmark_table_is_recorded(name):
    assert read_recorded_table(name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve_and_examples_run(page, tmp_path, monkeypatch, cli):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        assert (linked := page.parent / (target or page.name)).exists(), target
        assert not anchor or anchor in list_anchors(linked), f"{target}#{anchor}"
    for directory in ("examples", "studies"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    monkeypatch.chdir(tmp_path)
    scope = {}
    for language, requirement, code in re.findall(r"```(python|sh) ?(\w*)\n(.*?)```", text, re.DOTALL):
        if language == "python" and (not requirement or find_spec(requirement)):
            exec(compile(code, page.name, "exec"), scope)
        for line in code.splitlines() if language == "sh" and not requirement else ():
            assert not line.startswith("propter ") or cli(*shlex.split(line)[1:])[0] == 0, line


if __name__ == "__main__":
    REFERENCE.write_text(REFERENCE.read_text("utf-8").split(HEADING)[0] + HEADING + format_methods_reference(), "utf-8")
