"""The manifest of SHA-256 digests that distinguishes the files that propter wrote from the user's."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from propter.core.outputs.atomic import compute_file_digest

MANIFEST_NAME = ".propter-files.json"


def read_manifest(directory: Path) -> dict[str, str | None]:
    """Return the recorded digests by file name. A missing or corrupt manifest records none."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return dict(json.loads((directory / MANIFEST_NAME).read_bytes())["sha256"])
    return {}


def format_manifest(digests: Mapping[str, str | None]) -> str:
    return json.dumps({"format_version": 1, "sha256": digests}, indent=1, sort_keys=True) + "\n"


def matches_manifest(path: Path) -> bool:
    """Return whether `path` is unmodified since propter wrote it. A symbolic link never matches."""
    if path.is_symlink() or not path.is_file():
        return False
    return compute_file_digest(path) == read_manifest(path.parent).get(path.name)
