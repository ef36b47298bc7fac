"""Validation, printing and saving, shared by the commands that produce a result."""

from typing import Any

import click

import propter
from propter.cli.json_output import print_document
from propter.cli.messages import print_notes, translate_to_flags
lazy from propter.api.result import SAVED_FILES, Result, save_result
lazy from propter.api.tuning import Tuning
lazy from propter.core.outputs import OutputDirectory
lazy from propter.documents import builders
lazy from propter.report.answers import format_drivers
lazy from propter.report.terminal import format_edges, format_evaluation


def validate_paths(
    out: str | None, force: bool, data: str, truth: str | None, options: dict[str, Any], *extra_files: str
) -> None:
    """Fail before a long search if `truth` is unreadable, or the result and `extra_files` cannot be saved in `out`."""
    if truth:
        propter.Graph.read(truth)
    if out:
        OutputDirectory(out, force, (data, truth, options.get("knowledge"))).check_writable(
            [*extra_files, *SAVED_FILES]
        )


def present_result(
    result: Result,
    out: str | None,
    force: bool,
    truth: str | None,
    outcome: str | None,
    include_rows: bool,
    tuning: Tuning | None = None,
) -> None:
    """Print the diagnostics, the edges, the drivers of `outcome` and the scores against `truth`; then save to `out`."""
    print_notes(result.diagnostics)
    click.echo(format_edges(result, shorten=bool(out)))
    try:
        if outcome:
            click.echo("\n" + format_drivers(result.drivers(outcome), outcome))
        if evaluation := propter.evaluate(result, truth) if truth else None:
            click.echo("\n" + format_evaluation(evaluation))
    except propter.InputError:
        if out:  # A misspelt name must not discard the result of the search.
            save_result(result, out, force=force, include_rows=include_rows, translate_hint=translate_to_flags)
        raise
    if out:
        save_and_announce(result, out, truth, outcome, force=force, include_rows=include_rows)
    print_document(
        lambda: builders.build_result_document(
            result, translate_to_flags, output_directory=out, outcome=outcome, evaluation=evaluation, tuning=tuning
        )
    )


def save_and_announce(
    result: Result, out: str, truth: str | None = None, outcome: str | None = None, *, force: bool, include_rows: bool
) -> None:
    output_directory = save_result(
        result, out, truth, outcome, force=force, include_rows=include_rows, translate_hint=translate_to_flags
    )
    click.echo(f"\nThe report is at {output_directory / 'report.html'}", err=True)
