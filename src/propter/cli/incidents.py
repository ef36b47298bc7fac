"""The command that ranks the root causes of an incident."""

from typing import Any

import click

import propter
from propter.cli import flags
from propter.cli.json_output import print_document
from propter.cli.messages import print_notes, translate_to_flags
from propter.core.errors import InputError
lazy from propter.api.incidents import SAVED_FILES
lazy from propter.core.outputs import OutputDirectory
lazy from propter.documents import builders
lazy from propter.report.answers import format_root_causes


@click.command("root-causes")
@click.argument("source", metavar="DATA")
@click.argument("incident", required=False)
@click.option("--start", metavar="TIME", help="When the incident began, or shortly before.")
@click.option("--end", metavar="TIME", help="When it was over. Later rows are ignored.")
@click.option("--outcome", metavar="COLUMN", help="The column whose change is to be explained.")
@click.option("--graph", metavar="FILE", help="The system's graph. By default it is discovered.")
@flags.combine_decorators(flags.table_flags, flags.out, flags.force, flags.include_rows, flags.data)
def root_causes(
    source: str,
    incident: str | None,
    outcome: str | None,
    out: str | None,
    force: bool,
    include_rows: bool,
    data: str | None,
    **options: Any,
) -> None:
    """Which column's own behaviour changed in an incident.

    DATA is a file with normal operation before --start. Or it is a saved result's directory, and INCIDENT is a file of
    anomalous rows.
    """
    keywords = flags.build_keywords(options)
    if incident is not None and (keywords or out):
        raise InputError("With a saved result and an INCIDENT file, only --outcome and --data apply.")
    if incident is not None:
        ranking = propter.load(source, data).root_causes(incident, outcome)
        click.echo(format_root_causes(ranking))
        print_document(lambda: builders.build_root_causes_document(ranking))
        return
    if "start" not in keywords:
        raise InputError("Give the time at which the incident began, as --start TIME.")
    if out:
        OutputDirectory(out, force, (source, options["graph"])).check_writable(SAVED_FILES)
    causes = propter.find_root_causes(source, outcome=outcome, **keywords)
    print_notes(causes.diagnostics)
    click.echo(format_root_causes(causes))
    if out:
        output_directory = causes.save(out, force=force, include_rows=include_rows)
        click.echo(f"\nThe report is at {output_directory / 'report.html'}", err=True)
    print_document(lambda: builders.build_root_causes_document(causes, causes.diagnostics, translate_to_flags, out))
