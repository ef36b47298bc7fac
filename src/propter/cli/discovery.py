"""The commands that discover a graph."""

from typing import Any

import click

import propter
from propter.cli import flags
from propter.cli.json_output import print_document
from propter.cli.output import present_result, validate_paths
lazy from propter.api.warmup import warm_up
lazy from propter.documents import builders, schema
lazy from propter.documents.encoding import create_document
lazy from propter.methods import METHODS
lazy from propter.report.terminal import format_frame, format_method_help, format_method_list, format_robust_edges


@click.command()
@click.argument("data")
@click.option("--method", default="auto", metavar="NAME", help="See `propter methods`.")
@click.option("--cycles", is_flag=True, default=None, help="Allow feedback loops.")
@click.option("--hidden", is_flag=True, default=None, help="Allow for hidden common causes.")
@click.option("--resamples", type=int, help="Refit on this many halves of the rows, for edge frequencies.")
@flags.combine_decorators(
    flags.search_flags, flags.scheduler, flags.table_flags, flags.truth, flags.outcome, flags.out, flags.force
)
@flags.include_rows
def discover(data: str, out: str | None, force: bool, include_rows: bool, truth: str | None, **options: Any) -> None:
    """Find the causal graph behind a table.

    DATA is a CSV, Excel, Parquet, Feather, JSON, SQLite, Stata, SPSS or SAS file, or - for standard input.
    """
    validate_paths(out, force, data, truth, options)
    present_result(
        propter.discover(data, **flags.build_keywords(options)), out, force, truth, options["outcome"], include_rows
    )


@click.command()
@click.argument("data")
@click.option("--method", metavar="NAME", multiple=True, help="A method to tune. Give several to choose among them.")
@click.option("--grid", metavar="KEY=A,B,C", multiple=True, help="The values to try for an option.")
@click.option("--criterion", help="enes, bic, prediction, stability, markov or simulation.")
@flags.combine_decorators(
    flags.search_flags, flags.scheduler, flags.table_flags, flags.truth, flags.outcome, flags.out, flags.force
)
@flags.include_rows
def tune(
    data: str,
    grid: tuple[str, ...],
    out: str | None,
    force: bool,
    include_rows: bool,
    truth: str | None,
    **options: Any,
) -> None:
    """Choose a method's settings, or the method too, from the data alone."""
    validate_paths(out, force, data, truth, options)
    grid_values = {
        key: [*map(flags.parse_literal, text.split(","))]
        for key, text in flags.parse_assignments(grid, "--grid").items()
    }
    tuning = propter.tune(data, grid=grid_values or None, **flags.build_keywords(options))
    click.echo(f"{format_frame(tuning.ranking)}\n\n{format_robust_edges(tuning.robust)}\n")
    present_result(tuning.result, out, force, truth, options["outcome"], include_rows, tuning)


@click.command()
@click.argument("name", required=False)
def methods(name: str | None) -> None:
    """List the methods, or show one's assumptions and options."""
    click.echo(format_method_help(name) if name else format_method_list())
    print_document(lambda: builders.build_methods_document([name] if name else METHODS))


@click.command()
@click.argument("names", nargs=-1)
def warmup(names: tuple[str, ...]) -> None:
    """Compile now, so that no later run has to. By default, for every method."""
    compiled_names = []
    for name in warm_up(names):
        click.echo(f"{name} is ready.", err=True)
        compiled_names.append(name)
    print_document(lambda: create_document(schema.NamesDocument, names=compiled_names))
