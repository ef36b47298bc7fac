"""The commands that evaluate, explain and export a saved result."""

from pathlib import Path

import click

import propter
from propter.cli import flags
from propter.cli.json_output import print_document
from propter.cli.messages import print_message, translate_to_flags
from propter.core.errors import get_by_name
lazy from propter.core.outputs import OutputDirectory
lazy from propter.documents import builders, schema
lazy from propter.documents.encoding import create_document
lazy from propter.graph.formats import WRITERS
lazy from propter.report.picture import IMAGE_FORMATS, draw_graph
lazy from propter.report.terminal import format_evaluation, format_table


@click.command()
@click.argument("graph")
@click.argument("truth")
def evaluate(graph: str, truth: str) -> None:
    """Score a graph file or a saved result against the true graph."""
    evaluation = propter.evaluate(graph, truth)
    click.echo(format_evaluation(evaluation))
    print_document(lambda: create_document(schema.EvaluationDocument, evaluation))


@click.command("markov-blanket")
@click.argument("result_directory", metavar="DIR")
@click.argument("column")
def markov_blanket(result_directory: str, column: str) -> None:
    """The columns that hold all that the others can tell about COLUMN."""
    names = propter.load(result_directory).markov_blanket(column)
    click.echo(format_table(["column"], ([name] for name in names)) or f"No column is linked to {column!r}.")
    print_document(lambda: create_document(schema.NamesDocument, names=names))


@click.command()
@click.argument("result_directory", metavar="DIR")
@click.argument("a")
@click.argument("b")
@flags.data
def explain(result_directory: str, a: str, b: str, data: str | None) -> None:
    """Why A and B have an edge, or have none."""
    result = propter.load(result_directory, data)
    print_message(result.explain(a, b))
    print_document(lambda: builders.build_explanation_document(result, a, b, translate_to_flags))


@click.command()
@click.argument("result_directory", metavar="DIR")
@click.argument("file")
@click.option("--format", help="csv, matrix, tetrad, dagitty, dot, graphml, gml or bif. By default FILE's suffix.")
@flags.combine_decorators(flags.force, flags.data)
def export(result_directory: str, file: str, format: str | None, force: bool, data: str | None) -> None:
    """Write the graph for another program, or draw it as SVG, PNG or PDF. BIF holds the fitted model too."""
    result, path = propter.load(result_directory, data), Path(file)
    suffix = path.suffix.lower().lstrip(".")
    if suffix in IMAGE_FORMATS:
        content: str | bytes = draw_graph(result, suffix)
    elif (format or suffix) == "bif":
        content = result.to_bif()
    else:
        content = get_by_name("graph format", format or suffix, WRITERS)(result.graph.edge_list)
    inputs = Path(result_directory), Path(result_directory, "result.json"), result.source.path
    OutputDirectory(path.parent, force, inputs).write({path.name: content})
    print_document(lambda: builders.build_files_document([path]))
