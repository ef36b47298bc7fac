"""The stored form of a result. docs/formats.md describes it; every release must open every earlier one."""

import json
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from propter.api.storage.migrations import FORMAT_VERSION, migrate_document
from propter.core.delimited import format_csv
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.data.options import DataOptions
from propter.data.schema import Kind
from propter.discovery.record import Discovery, Evidence
from propter.discovery.source import DataSource
from propter.discovery.stationary import get_edge_lag
from propter.graph.graph import Graph
from propter.graph.knowledge import Knowledge
from propter.graph.types import GraphType
from propter.methods.evidence import load_evidence_class
from propter.preprocessing.series.lag_structure import LagStructure

_EDGE_FIELDS = ("source", "target", "kind", "probability", "weight")


def _iterate_edge_rows(result: Discovery) -> Iterable[tuple[Any, ...]]:
    for edge, *numbers in zip(result.graph.edges, result.edge_probabilities, result.weights, strict=True):
        yield *edge, *map(_replace_non_finite, numbers)


def _replace_non_finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def format_edges_csv(result: Discovery) -> str:
    if not result.source.design.lags:
        return format_csv([_EDGE_FIELDS, *_iterate_edge_rows(result)])
    return format_csv([(*_EDGE_FIELDS, "lag"), *((*row, get_edge_lag(*row[:2])) for row in _iterate_edge_rows(result))])


def to_json(result: Discovery, directory: Path | None = None) -> str:
    """Serialise `result`. The data's path is stored relative to `directory`, and omitted if that is None."""
    evidence, source = result.evidence, result.source
    document = {
        "format_version": FORMAT_VERSION,
        "method": result.method,
        "output": result.output,
        "options": result.options,
        "seed": result.seed,
        "resamples": result.resamples,
        "knowledge": asdict(result.knowledge),
        "implied": asdict(result.implied),
        "notes": result.notes,
        "diagnostics": [asdict(diagnostic) | {"text": str(diagnostic)} for diagnostic in result.diagnostics],
        "nodes": result.graph.nodes,
        "edges": [dict(zip(_EDGE_FIELDS, row, strict=True)) for row in _iterate_edge_rows(result)],
        "probabilities": None if result.probabilities is None else _list_nonzero_cells(result.probabilities),
        "score": _replace_non_finite(result.score),
        "evidence": {
            "rules": [[*pair, rule] for pair, rule in evidence.rules.items()],
            "measures": evidence.measures,
            "triples": evidence.triples,
            "curves": evidence.curves,
            "own": {record.key: record.to_document() for record in evidence.method_specific},
        },
        "source": {
            "path": _make_relative_path(source.path, directory),
            "options": asdict(source.options),
            "lags": source.design.lags,
            "step": source.design.step,
            "rows": source.row_count,
            "kinds": source.kinds,
            "fingerprint": source.fingerprint,
            "left_out": source.excluded_columns,
        },
    }
    lines = (f" {json.dumps(key)}: {json.dumps(value, default=_encode_object)}" for key, value in document.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _encode_object(value: Any) -> Any:
    """Convert a NumPy value to its JSON type, and a user-defined test or score to its name."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else getattr(value, "__name__", str(value))


def _list_nonzero_cells(matrix: pd.DataFrame) -> list[tuple[int, int, float]]:
    rows, columns = np.nonzero(values := matrix.to_numpy())
    return list(zip(rows.tolist(), columns.tolist(), values[rows, columns].tolist(), strict=True))


def _make_relative_path(path: Path | None, directory: Path | None) -> str | None:
    if path is not None and directory is not None:
        with suppress(ValueError):  # On Windows, no relative path leads to another drive.
            return Path(os.path.relpath(path, directory.resolve())).as_posix()
    return None


def _locate_data(stored_path: str | None, directory: Path) -> Path | None:
    """Resolve `stored_path` against `directory`, falling back to its file name in `directory` or in its parent."""
    if stored_path is None:
        return None
    candidates = [
        (directory / stored_path).resolve(),
        directory / Path(stored_path).name,
        directory.parent / Path(stored_path).name,
    ]
    return next(filter(Path.exists, candidates), candidates[0])


def from_json(content: bytes, path: Path) -> Discovery:
    try:
        document = json.loads(content)
        if not document["format_version"] > FORMAT_VERSION:
            with np.errstate(all="raise"):
                return _decode_document(migrate_document(document), path.resolve().parent)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, OSError) as error:
        raise InputError(f"{path} is not a saved result, or is damaged ({error!r}).") from error
    raise InputError(f"{path} was saved by a later release of propter. Upgrade to open it.")


def _decode_diagnostic(stored: dict[str, Any]) -> Diagnostic:
    """Fall back to the stored text if this release has no message for the code, or none that fits the values."""
    diagnostic = Diagnostic(stored["code"], tuple(stored["columns"]), stored["values"])
    try:
        diagnostic.format_message()
    except LookupError, TypeError, ValueError:
        return Diagnostic.from_note(str(stored["text"]))
    return diagnostic


def _decode_document(document: dict[str, Any], directory: Path) -> Discovery:
    nodes, edges, evidence, source = (document[key] for key in ("nodes", "edges", "evidence", "source"))
    graph = Graph([[edge[field] for field in _EDGE_FIELDS[:3]] for edge in edges], nodes)
    weights = {(edge["source"], edge["target"], edge["kind"]): edge["weight"] for edge in edges}
    probabilities = None
    if document["probabilities"] is not None:
        matrix, cells = np.zeros((len(nodes),) * 2), np.reshape(document["probabilities"], (-1, 3))
        matrix[tuple(cells[:, :2].T.astype(int))] = cells[:, 2]
        probabilities = pd.DataFrame(matrix, nodes, nodes)
    return Discovery(
        graph=graph,
        method=document["method"],
        output=GraphType(document["output"]),
        options=document["options"],
        seed=document["seed"],
        resamples=document["resamples"],
        knowledge=Knowledge(**document["knowledge"]),
        implied=Knowledge(**document["implied"]),
        diagnostics=[*map(_decode_diagnostic, document["diagnostics"])],
        weights=[np.nan if weights[edge] is None else weights[edge] for edge in graph.edges],
        probabilities=probabilities,
        score=document["score"],
        evidence=Evidence(
            rules={(a, b): rule for a, b, rule in evidence["rules"]},
            measures=evidence["measures"],
            triples={kind: list(map(tuple, triples)) for kind, triples in evidence["triples"].items()},
            curves=evidence["curves"],
            method_specific=[load_evidence_class(key).from_document(record) for key, record in evidence["own"].items()],
        ),
        source=DataSource(
            path=_locate_data(source["path"], directory),
            # As a path, `descriptions` would make loading read a file that the document chooses.
            options=DataOptions(**source["options"] | {"descriptions": {**source["options"].get("descriptions", {})}}),
            design=LagStructure(tuple(map(int, source["lags"])), source["step"] and float(source["step"])),
            row_count=source["rows"],
            kinds={name: Kind(kind) for name, kind in source["kinds"].items()},
            fingerprint=source["fingerprint"],
            excluded_columns=source["left_out"],
        ),
    )
