import sys

import pytest

from propter.cli import main
from propter.core.diagnostics import Diagnostic


@pytest.fixture(scope="session", autouse=True)
def validate_diagnostics():
    """Format each diagnostic as it is created, so that an unknown code or a missing value fails the test."""
    create = Diagnostic.create

    def create_and_format(*arguments, **values):
        diagnostic = create(*arguments, **values)
        diagnostic.format_message()
        return diagnostic

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Diagnostic, "create", create_and_format)
        yield


@pytest.fixture
def cli(monkeypatch, capsys):
    """Return a function that runs the command line in this process, and returns (exit code, stdout, stderr)."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["propter", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command
