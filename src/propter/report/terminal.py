"""Aligned plain text for standard output."""

import math
from collections.abc import Iterable, Sequence

import pandas as pd
lazy from rich.cells import cell_len

from propter.core.formatting import format_count, format_number
from propter.discovery.explanation import list_column_names
from propter.discovery.graph_with_data import USER_GRAPH_METHOD
from propter.discovery.record import Discovery
from propter.graph.formats.tetrad import EDGE_SYMBOLS
from propter.graph.graph import Graph
from propter.graph.metrics import Evaluation
from propter.methods import METHODS, load_method_class

_MAX_EDGES = 200


def replace_unprintable(text: str) -> str:
    """Replace each unprintable character, such as a terminal escape, with a space."""
    return "".join(character if character.isprintable() else " " for character in text)


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Format a table with aligned columns, omitting the empty ones. Unprintable characters become spaces."""
    printable_rows = [[*map(replace_unprintable, row)] for row in (header, *rows)]
    columns = [_pad_cells(column) for column in zip(*printable_rows, strict=True) if any(column[1:])]
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def format_cell(cell: object) -> str:
    return format_number(cell) if isinstance(cell, float) else "" if cell is None or cell is pd.NaT else str(cell)


def format_frame(frame: pd.DataFrame) -> str:
    return format_table(list(frame.columns), ([*map(format_cell, row)] for row in frame.itertuples(index=False)))


def format_result_heading(result: Discovery) -> str:
    origin = "your graph" if result.method == USER_GRAPH_METHOD else result.method
    edges, columns = (
        format_count(len(result.graph.edges), "edge"),
        format_count(len(list_column_names(result)), "column"),
    )
    return f"{origin}: {edges} among {columns}{' and their past' * bool(result.source.design.lags)}"


def format_edges(result: Discovery, shorten: bool) -> str:
    """Format the edges under a heading. With `shorten`, list only the first `_MAX_EDGES`."""
    records = zip(result.graph.edges, result.edge_probabilities, result.weights, strict=True)
    rows = [
        (
            source,
            EDGE_SYMBOLS[kind],
            target,
            "" if math.isnan(probability) else f"{probability:.2f}",
            format_number(weight),
        )
        for (source, target, kind), probability, weight in records
    ]
    listed = rows[:_MAX_EDGES] if shorten else rows
    remainder = f"... and {len(rows) - len(listed):,} more, in edges.csv" if len(listed) < len(rows) else ""
    table = format_table(("source", "", "target", "probability", "weight"), listed)
    return "\n\n".join(filter(None, (format_result_heading(result), table, remainder)))


def list_metrics(evaluation: Evaluation) -> list[tuple[str, str]]:
    """Return the name and the formatted value of each metric that is defined."""
    metrics = [
        ("SHD", evaluation.shd),
        ("SHD of the empty graph", evaluation.empty_shd),
        ("strict SHD", evaluation.strict_shd),
        ("SHD between equivalence classes", evaluation.class_shd),
        ("true positives", evaluation.tp),
        ("precision", evaluation.precision),
        ("recall", evaluation.recall),
        ("F1", evaluation.f1),
        ("accuracy", evaluation.accuracy),
        ("adjacency F1", evaluation.adjacency.f1),
        ("arrowhead F1", evaluation.arrowhead.f1),
    ]
    return [(name, f"{round(value, 3):g}") for name, value in metrics if value is not None]


def format_evaluation(evaluation: Evaluation) -> str:
    return format_table(("against the truth", ""), list_metrics(evaluation))


def format_robust_edges(robust_graph: Graph) -> str:
    rows = [(source, EDGE_SYMBOLS[kind], target) for source, target, kind in robust_graph.edges]
    table = format_table(("source", "", "target"), rows)
    return f"Every plausible setting finds {format_count(len(rows), 'edge')}\n\n{table}".rstrip()


def format_method_list() -> str:
    return format_table(("method", ""), ((name, load_method_class(name).summary()) for name in METHODS))


def format_method_help(name: str) -> str:
    """Format one method's summary, assumptions and options."""
    method = load_method_class(name)
    defaults = method().options
    rows = [
        (
            key,
            "" if defaults[key] is None else str(defaults[key]),
            f"{option.help} {' | '.join(option.accepted_values)}",
        )
        for key, option in method.declared_options().items()
    ]
    assumptions = f"Assumes: {'; '.join(method.assumptions)}." if method.assumptions else ""
    table = format_table(("option", "default", ""), rows)
    return "\n\n".join(filter(None, [f"{name}: {method.summary()}", assumptions, table]))


def _pad_cells(cells: Sequence[str]) -> list[str]:
    display_width = max(map(cell_len, cells))
    return [cell + " " * (display_width - cell_len(cell)) for cell in cells]
