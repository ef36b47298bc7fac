"""Graphs as tables: edge lists and labelled matrices."""

import csv
import io
from typing import Any

import numpy as np
import pandas as pd

from propter.core.delimited import detect_delimiter, format_csv, unescape_formula
from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.graph.edges import END_MARKS, SYMMETRIC_KINDS, Edge, EdgeList
from propter.graph.formats.end_marks import decode_end_marks
from propter.graph.formats.tetrad import parse_edge_symbol
from propter.graph.nodes import normalize_name

_EDGE_HEADERS = [("source", "target"), ("from", "to"), ("cause", "effect"), ("parent", "child")]
_WEIGHT_BY_TOKEN = {"": 0, "na": 0, "nan": 0, "false": 0, "true": 1}
NumberedRows = list[tuple[int, list[str]]]


def format_edge_list(graph: EdgeList) -> str:
    """Return CSV text. An isolated node gets a row with no target, so that a round trip preserves it."""
    connected = {name for edge in graph.edges for name in edge[:2]}
    isolated = [(node, "", "") for node in graph.nodes if node not in connected]
    return format_csv([("source", "target", "kind"), *graph.edges, *isolated])


def format_matrix(graph: EdgeList) -> str:
    return format_csv([("", *graph.nodes), *to_matrix(graph).itertuples()])


def parse_table(text: str) -> EdgeList:
    separator = detect_delimiter(text)
    lines = [line.strip(" ") for line in io.StringIO(text)] if separator == " " else io.StringIO(text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [unescape_formula(cell.rstrip("\0").strip()) for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is not CSV: {error}.") from error
    rows = [(line, row) for line, row in rows if any(row) and not row[0].startswith("```")]
    for row_index, (_, row) in enumerate(rows):
        header, body = [cell.lower() for cell in row], rows[row_index + 1 :]
        for names in _EDGE_HEADERS:
            # A matrix may have nodes with these names, but it has zeros on its diagonal.
            if set(names) <= set(header) and not _is_matrix(row, [cells for _, cells in body]):
                return _parse_edges(header, names, body)
    if not rows:
        raise InputError("the file is empty.")
    return _parse_matrix(_select_matrix_columns([row for _, row in rows]))


def _select_matrix_columns(rows: list[list[str]]) -> list[list[str]]:
    """If one column labels the rows with names from the header, move it first and drop any column of remarks."""
    if len(rows) < 3 or len(set(map(len, rows))) > 1:
        return rows
    columns = list(zip(*rows, strict=True))
    labels = next((column for column in columns if not column[0] and set(column[1:]) <= set(rows[0]) - {""}), None)
    if labels is None:
        return rows
    entries = [
        column
        for column in columns
        if column[0] and (column[0] in labels or any(cell and _is_matrix_entry(cell) for cell in column[1:]))
    ]
    return [list(row) for row in zip(labels, *entries, strict=True)]


def _parse_edges(header: list[str], endpoint_headers: tuple[str, str], rows: NumberedRows) -> EdgeList:
    padded_rows = [(line, [*row, *[""] * (len(header) - len(row))]) for line, row in rows]
    endpoint_indices = [header.index(name) for name in endpoint_headers]
    # A column that holds only edge kinds is the kind column, whatever its header.
    kind_indices = (
        j
        for j in range(len(header))
        if j not in endpoint_indices and _is_kind_column({row[j] for _, row in padded_rows} - {""})
    )
    kind_index = header.index("kind") if "kind" in header else next(kind_indices, None)
    nodes, edges = dict[str, str](), []
    for line, row in padded_rows:
        source, target = (row[index] for index in endpoint_indices)
        if (source.lower(), target.lower()) == endpoint_headers:  # Concatenated files repeat their header.
            continue
        if not source:
            raise InputError(f"line {line} has no source.")
        source, target = (name and nodes.setdefault(normalize_name(name), name) for name in (source, target))
        if target:
            kind = "" if kind_index is None else row[kind_index].lower()
            edges.append(parse_edge_symbol(source, kind, target) or Edge(source, target, kind or "directed"))
    return EdgeList(edges, list(nodes.values()))


def _is_kind_column(cells: set[str]) -> bool:
    return bool(cells) and all(cell.lower() in END_MARKS or parse_edge_symbol("a", cell, "b") for cell in cells)


def _is_matrix(header: list[str], body: list[list[str]]) -> bool:
    if len(header) - len(body) not in (0, 1) or len(body) < 2 or any(len(row) < len(body) for row in body):
        return False
    return all(_parse_weight(row[i - len(body)]) == 0 for i, row in enumerate(body))


def _parse_matrix(rows: list[list[str]]) -> EdgeList:
    """Parse a square matrix with row and column labels, column labels only, or none. Title rows may precede it."""
    if all(len(row) > 1 and not row[-1] for row in rows):
        rows = [row[:-1] for row in rows]
    column_count = len(rows[-1])
    if 1 < column_count <= len(rows):
        header, *body = rows[-column_count:]
        if all(len(row) == column_count for row in body) and len(header) in (column_count - 1, column_count):
            names, labels = header[1 - column_count :], [row[0] for row in body]
            if len(set(header)) == len(header) and set(names) == set(_match_labels(names, labels)):
                return from_matrix(pd.DataFrame([row[1:] for row in body], labels, names))
            if len(rows) == len(header) == column_count and all(_is_matrix_entry(cell) for row in rows for cell in row):
                return _parse_unlabelled_matrix(rows)
            _check_row_labels(names, _match_labels(names, labels))
    if 0 < column_count < len(rows) and all(len(row) == column_count for row in rows[-column_count - 1 :]):
        header, *body = rows[-column_count - 1 :]
        # The last rows of a data table also form a square, but a full row precedes them.
        titles = rows[: -column_count - 1]
        if all(_is_matrix_entry(row[0]) for row in body) and not any(
            sum(map(bool, row)) == column_count for row in titles
        ):
            return from_matrix(pd.DataFrame(body, header, header))
    raise InputError(
        f"this is not a graph, but a table of {len(rows)} by {column_count} cells. Give an edge list with the columns "
        "'source' and 'target', a square matrix with the same names in its first row and first column and no other "
        "cells, or Tetrad or dagitty text."
    )


def _check_row_labels(names: list[str], labels: list[str]) -> None:
    """Reject row labels that match no column, if other labels do match and so identify the table as a matrix."""
    text_labels = {label.casefold() for label in labels if not _is_matrix_entry(label)}
    if (unmatched := [label for label in labels if label not in names]) and text_labels & {
        name.casefold() for name in names
    }:
        raise InputError(
            f"the matrix has a row {unmatched[0]!r} but no such column. Its columns are {format_names(names)}."
        )


def _is_matrix_entry(text: str) -> bool:
    return text in END_MARKS or not np.isnan(_parse_weight(text))


def _parse_unlabelled_matrix(rows: list[list[str]]) -> EdgeList:
    """Parse causal-learn's matrix, which holds only the marks. Its nodes are named X1, X2 and so on."""
    nodes = [f"X{i + 1}" for i in range(len(rows))]
    codes = np.array([[_parse_weight(cell) for cell in row] for row in rows])
    edges = decode_end_marks(codes, nodes) if codes.any() else []
    if edges is None:
        raise InputError("a matrix needs the nodes' names in its first row.")
    return EdgeList(edges, nodes)


def to_matrix(graph: EdgeList) -> pd.DataFrame:
    index = {node: i for i, node in enumerate(graph.nodes)}
    cells: Any = np.zeros((len(index),) * 2, int)
    for source, target, kind in sorted(graph.edges, key=lambda edge: edge.kind != "directed"):
        a, b = index[source], index[target]
        if kind == "directed":
            cells[a, b] = 1
        elif cells[a, b] or cells[b, a]:
            raise InputError(f"A matrix cannot hold both edges between {source!r} and {target!r}.")
        else:
            cells = cells.astype(object, copy=False)
            cells[a, b], cells[b, a] = kind, kind if kind in SYMMETRIC_KINDS else 0
    return pd.DataFrame(cells, list(graph.nodes), list(graph.nodes))


def _match_labels(names: list[str], labels: list[str]) -> list[str]:
    """Return `labels`, each replaced by the visually identical one of `names`, if there is one."""
    name_set, name_by_key = set(names), {normalize_name(str(name)): name for name in names}
    return [label if label in name_set else name_by_key.get(normalize_name(str(label)), label) for label in labels]


def from_matrix(matrix: pd.DataFrame) -> EdgeList:
    nodes = list(matrix.columns)
    matrix = matrix.set_axis(_match_labels(nodes, list(matrix.index)))
    if set(matrix.index) != set(matrix.columns) or matrix.index.has_duplicates or matrix.columns.has_duplicates:
        raise InputError("A graph's matrix needs the same names on its rows and its columns, each once.")
    cells = matrix.loc[nodes].to_numpy()
    weights = np.array([[_parse_weight(cell) for cell in row] for row in cells.tolist()]).reshape(cells.shape)
    if (edges := decode_end_marks(weights, nodes)) is not None:
        return EdgeList(edges, nodes)
    edges = []
    for a, b in np.argwhere(weights != 0):
        if np.isnan(weights[a, b]) and cells[a, b] not in END_MARKS:
            raise InputError(f"the cell from {nodes[a]!r} to {nodes[b]!r} holds {cells[a, b]!r}, not a number.")
        edges.append(Edge(nodes[a], nodes[b], cells[a, b] if np.isnan(weights[a, b]) else "directed"))
    return EdgeList(edges, nodes)


def _parse_weight(cell: Any) -> float:
    """Return the number in `cell`: 0 if it is missing, and NaN if it is not numeric."""
    if not isinstance(cell, str):
        return 0 if pd.isna(cell) else float(cell)
    try:
        return float(_WEIGHT_BY_TOKEN.get(cell.lower(), cell.replace(",", ".")))
    except ValueError:
        return np.nan
