"""The files and code that a run's key covers, and the check that a worker has the same ones."""

import hashlib
import inspect
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from propter.core.errors import InputError
from propter.core.outputs.atomic import compute_file_digest
from propter.methods.base import Method

Digests = Mapping[str, str | None]


class StaleCopyError(InputError):
    """A worker lacks something that the run's key covers. The run itself may be valid."""

    def __init__(self, name: str) -> None:
        super().__init__(f"The worker's copy of {name} is missing, or is not the one that the study began with.")


def hash_file_if_readable(path: str | Path) -> str | None:
    """Return None for text that names no readable file."""
    with suppress(OSError, ValueError):
        return compute_file_digest(Path(path))
    return None


def list_option_paths(method: Method) -> list[str]:
    """Any text among the options may name a file, such as Enes's weights, that changes while its name does not."""
    return [os.fspath(value) for value in method.options.values() if isinstance(value, str | os.PathLike)]


def list_code_objects(method: Method) -> list[Any]:
    """Return the classes and functions behind the method, and behind any test or score of the user's own."""
    parts = [method, *filter(callable, method.options.values())]
    return [part if inspect.isclass(part) or inspect.isfunction(part) else type(part) for part in parts]


def compute_source_digest(code: Any) -> str | None:
    with suppress(OSError, TypeError):
        return hashlib.sha256(inspect.getsource(code).encode()).hexdigest()
    return None


def list_imported_code(method: Method) -> dict[str, Any]:
    """Return, by name, the code that a worker imports for itself. A script's or a notebook's is sent with the task."""
    code_by_name = {f"{code.__module__}:{code.__qualname__}": code for code in list_code_objects(method)}
    return {name: code for name, code in code_by_name.items() if not name.startswith("__main__:") and "<" not in name}


def check_copies(method: Method, expected: Digests, study_id: str) -> None:
    """Raise `StaleCopyError` unless this process has the files and the code that the study expects."""
    for path in list_option_paths(method):
        if _compute_cached_file_digest(path, _stat_file(path), study_id) != expected[path]:
            raise StaleCopyError(Path(path).name)
    for name, code in list_imported_code(method).items():
        if name in expected and _compute_cached_source_digest(code) != expected[name]:
            raise StaleCopyError(name)


def _stat_file(path: str) -> tuple[int, ...] | None:
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


@lru_cache(256)
def _compute_cached_file_digest(path: str, *_cache_key: object) -> str | None:
    return hash_file_if_readable(path)


# A worker goes on running the code that it imported, whatever happens to the file.
_compute_cached_source_digest = cache(compute_source_digest)
