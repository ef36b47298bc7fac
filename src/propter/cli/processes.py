"""The commands for event logs and surveys."""

from typing import Any

import click

import propter
from propter.cli import flags
from propter.cli.json_output import print_document
from propter.cli.messages import print_notes, translate_to_flags
from propter.cli.output import present_result, save_and_announce, validate_paths
from propter.io.logs.options import LogOptions
lazy from propter.api.processes import CUT_FRACTION
lazy from propter.documents import builders
lazy from propter.report.process_text import format_process_summary
lazy from propter.report.terminal import format_table

_log_flags = flags.combine_decorators(
    *(flags.create_option_flag(*item) for item in LogOptions.declared_options().items())
)
_method = click.option("--method", default="auto", metavar="NAME", help="See `propter methods`.")


@click.command()
@click.argument("log")
@click.option("--outcome", metavar="NAME", help="An attribute, an activity, or 'duration' (the default).")
@click.option(
    "--cut", type=float, default=0.5, metavar="FRACTION", help="Print the gain of a cut by this fraction, not half."
)
@flags.combine_decorators(_log_flags, _method, flags.search_flags, flags.out, flags.force)
@flags.include_rows
def process(log: str, cut: float, out: str | None, force: bool, include_rows: bool, **options: Any) -> None:
    """Find where the time goes in an event log, and what to change.

    LOG is an XES file or a table in any format that `discover` reads, compressed or not.
    """
    CUT_FRACTION.check("cut", cut)
    validate_paths(out, force, log, None, options, "cases.csv", "findings.csv")
    result = propter.process(log, **flags.build_keywords(options))
    print_notes(result.diagnostics)
    click.echo(format_process_summary(result.process, cut))
    if out:
        save_and_announce(result, out, force=force, include_rows=include_rows)
    print_document(lambda: builders.build_result_document(result, translate_to_flags, output_directory=out, cut=cut))


@click.command("what-changed")
@click.argument("log")
@click.option("--split", metavar="DATE", help="When the later period starts. By default, after half of the cases.")
@_log_flags
def what_changed(log: str, split: str | None, **options: Any) -> None:
    """Compare two periods of an event log: is it the mix of cases, or a step?"""
    changes = propter.what_changed(log, split, **flags.build_keywords(options))
    print_notes(changes.diagnostics)
    click.echo(changes)
    print_document(lambda: builders.build_changes_document(changes, translate_to_flags))


@click.command()
@click.argument("data")
@click.option(
    "--construct", "constructs", metavar="NAME=A,B,C", multiple=True, help="A construct and its items. Repeat for each."
)
@click.option("--method", metavar="NAME", help="See `propter methods`. By default, boss.")
@click.option("--resamples", type=int, help="Refit on this many halves of the respondents. By default, 30.")
@flags.survey_flags
@flags.combine_decorators(flags.search_flags, flags.truth, flags.outcome, flags.out, flags.force)
@flags.include_rows
def survey(
    data: str,
    constructs: tuple[str, ...],
    out: str | None,
    force: bool,
    include_rows: bool,
    truth: str | None,
    **options: Any,
) -> None:
    """Find the causal graph among the constructs that a survey's items measure.

    DATA has a row for each respondent. Without --construct, the items' names group them, or else the answers.
    """
    validate_paths(out, force, data, truth, options, "scores.csv")
    items_by_construct = {
        name: [item.strip() for item in items.split(",")]
        for name, items in flags.parse_assignments(constructs, "--construct").items()
    }
    result = propter.survey(data, items_by_construct or None, **flags.build_keywords(options))
    reliabilities = result.measurement.reliabilities
    if rows := [(name, f"{reliabilities[name]:.2f}", ", ".join(items)) for name, items in result.constructs.items()]:
        click.echo(format_table(("construct", "reliability", "items"), rows))
        click.echo(f"\n{result.measurement.describe_fit()}\n")
    present_result(result, out, force, truth, options["outcome"], include_rows)
