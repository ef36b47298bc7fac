"""Migration of a stored result to the current format, one version at a time."""

import re
from collections.abc import Callable
from typing import Any

type Document = dict[str, Any]


def migrate_document(document: Document) -> Document:
    """Return `document` in the current format. A version that never existed raises a `ValueError`."""
    first_index = range(1, FORMAT_VERSION + 1).index(document["format_version"])
    for migration in _MIGRATIONS[first_index:]:
        document = migration(document)
    return document


def _migrate_from_version_1(document: Document) -> Document:
    evidence, source, knowledge = document["evidence"], document["source"], document["knowledge"]
    evidence["own"] = {}
    if evidence["separations"]:
        evidence["own"]["separations"] = evidence["separations"] | {"names": evidence["names"]}
    if document["models"]:
        evidence["own"]["models"] = document["models"]
    if sum(map(bool, knowledge["tiers"])) < 2:  # A single tier orders nothing, and `Knowledge` rejects it.
        knowledge["tiers"] = []
    # Version 1 lists lagged nodes as variables, after the columns themselves, and its time step is one row.
    columns = document["nodes"][: len(document["nodes"]) // (source["options"]["lags"] + 1)]
    source |= {"lags": list(range(1, source["options"]["lags"] + 1)), "step": None}
    source["kinds"] = {name: source["kinds"][name] for name in columns}
    source["fingerprint"] = {name: _migrate_fingerprint(name, source, document["notes"]) for name in columns}
    resampling_note = re.search(r"frequency in (\d+) halves", " ".join(document["notes"]))
    return document | {"implied": {}, "resamples": int(resampling_note[1]) if resampling_note else 0}


def _migrate_fingerprint(name: str, source: Document, notes: list[str]) -> list[float | None]:
    """Keep the statistics that preprocessing cannot have changed: version 1 fingerprints the preprocessed column."""
    center, scale, signature = source["fingerprint"][name]
    outlier_note = next((note for note in notes if re.match(r"Read \S+ wild value", note)), "")
    if repr(name) in outlier_note or " more as gaps" in outlier_note or source["kinds"][name] == "category":
        return [None] * 4
    return [center, scale, signature, None] if source["options"]["group"] is None else [center, None, None, None]


def _migrate_from_version_2(document: Document) -> Document:
    diagnostics = [
        {"code": "note", "columns": [], "values": {"text": text}, "text": text} for text in document["notes"]
    ]
    return document | {"diagnostics": diagnostics}


_MIGRATIONS: list[Callable[[Document], Document]] = [_migrate_from_version_1, _migrate_from_version_2]
FORMAT_VERSION = len(_MIGRATIONS) + 1
