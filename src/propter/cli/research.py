"""The commands for simulation, studies and training."""

import sys
from pathlib import Path
from typing import Any

import click

import propter
from propter.cli import flags
from propter.cli.json_output import print_document
lazy from propter.core.extras import import_object
lazy from propter.core.outputs import OutputDirectory
lazy from propter.documents import builders, schema
lazy from propter.documents.encoding import create_document
lazy from propter.graph.formats import WRITERS
lazy from propter.report.terminal import format_frame


@click.command()
@click.option("--nodes", type=int, default=10, show_default=True)
@click.option("--rows", type=int, default=1000, show_default=True, help="With --log, the number of cases.")
@click.option("--degree", type=float, help="The mean number of edges at a node; 2 by default.")
@click.option("--graph", help="random, scale-free, layers, cyclic, or a graph file.")
@click.option("--mechanism", help="linear, additive, gaussian-process, mlp, michaelis-menten, and more.")
@click.option("--noise", help="gaussian, uniform, laplace, exponential, gumbel, mixed, and more.")
@click.option("--hidden", type=int, help="How many hidden causes to add.")
@click.option("--measurement-noise", type=float, help="As a fraction of each column's standard deviation.")
@click.option("--do", metavar="COLUMN=VALUE", multiple=True, help="Intervene on a column.")
@click.option("--lags", type=int, help="Make a series, whose edges have lags up to this.")
@click.option("--memory", type=float, help="In a series, the autoregressive coefficient; 0.5 by default.")
@click.option("--season", type=int, help="Add to a series a trend, and a season of so many steps.")
@click.option("--groups", type=int, help="Make a panel of so many series.")
@click.option("--standardize/--no-standardize", default=True)
@click.option("--shuffle/--no-shuffle", default=True)
@click.option("--log", is_flag=True, help="Simulate a help desk's event log instead.")
@flags.seed
@click.option("--out", metavar="DIR", help="Write data.csv and truth.csv here. By default the table is printed.")
@flags.force
def simulate(out: str | None, force: bool, do: tuple[str, ...], log: bool, graph: str | None, **options: Any) -> None:
    """Make a table with a known causal graph."""
    if log:
        data, truth = propter.simulate_process(options["rows"], seed=options["seed"])
    else:
        graph_or_family = propter.Graph.read(graph) if graph and Path(graph).is_file() else graph
        interventions = {name: flags.parse_literal(text) for name, text in flags.parse_assignments(do, "--do").items()}
        data, truth = propter.simulate(do=interventions, **flags.build_keywords(options | {"graph": graph_or_family}))
    if out is None:
        click.echo(data.to_csv(index=False), nl=False)
        print_document(lambda: builders.build_table_document(data))
        return
    files = {"data.csv": data.to_csv(index=False), "truth.csv": WRITERS["csv"](truth.edge_list)}
    OutputDirectory(out, force, inputs=[graph]).write(files)
    click.echo(f"Wrote data.csv and truth.csv to {out}", err=True)
    print_document(lambda: builders.build_files_document(Path(out, name) for name in files))


@click.command()
@click.argument("spec")
@click.option(
    "--out", metavar="DIR", help="By default a directory named after SPEC. Runs stored there are not repeated."
)
@flags.combine_decorators(flags.force, flags.jobs, flags.scheduler)
def study(spec: str, out: str | None, force: bool, n_jobs: int, scheduler: str | None) -> None:
    """Run methods, over grids of settings, on tables with known graphs."""
    _add_working_directory_to_path()
    output_directory = Path(out or f"{Path(spec).stem}-study")
    summary = propter.study(spec, output_directory, force=force, n_jobs=n_jobs, scheduler=scheduler).summary
    click.echo(format_frame(summary.drop(columns="sim_mean_options")))
    click.echo(f"\nThe report is at {output_directory / 'report.html'}", err=True)
    print_document(lambda: create_document(schema.StudyDocument, rows=summary, output_directory=output_directory))


@click.command()
@click.option(
    "--out", metavar="DIR", default="enes-training", show_default=True, help="An interrupted run resumes from here."
)
@click.option("--series", is_flag=True, help="Train the network for time series.")
@click.option("--simulator", metavar="MODULE:FUNCTION", help="Fine-tune on your own simulator.")
@click.option("--labelled", nargs=2, metavar="DATA TRUTH", multiple=True, help="Fine-tune on a table and its graph.")
@click.option("--paper", is_flag=True, help="Train the paper's form, which reads similarities alone.")
@click.option("--start", metavar="FILE", help="The initial weights.")
@click.option("--tables", type=int, help="How many tables to learn from.")
@click.option("--epochs", type=int)
@flags.combine_decorators(flags.force, flags.seed, flags.jobs)
def train(simulator: str | None, **options: Any) -> None:
    """Train Enes from scratch, or fine-tune it."""
    _add_working_directory_to_path()
    path = propter.train(simulator=import_object(simulator) if simulator else None, **flags.build_keywords(options))
    click.echo(path)
    print_document(lambda: builders.build_files_document([path]))


def _add_working_directory_to_path() -> None:
    """Make a user's method or simulator, which is given by module name, importable from the working directory."""
    sys.path.append(str(Path.cwd()))
