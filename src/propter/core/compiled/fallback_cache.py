"""Numba's own cache, made safe through public settings alone, for the versions that the hooks are not tested on.

It is invalidated only by a change in the kernel's file, so its directory is named by a hash of all of propter's source.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

from propter.core.compiled.environment import compute_build_digest, get_cache_directories


def compile_with_fallback_cache(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    original_directory = numba.config.CACHE_DIR
    for directory in _prepare_directories():
        numba.config.CACHE_DIR = str(directory)
        try:
            dispatcher = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Numba found no writable directory.
            continue
        finally:
            numba.config.CACHE_DIR = original_directory
        if Path(dispatcher.stats.cache_path).is_relative_to(directory):  # Otherwise Numba fell back to its default.
            return dispatcher
    return numba.njit(**options)(function)


@cache
def _prepare_directories() -> list[Path]:
    name = compute_build_digest(Path(__file__).parents[2].rglob("*.py"))
    directories = [parent / name for parent in get_cache_directories()]
    for directory in directories:
        with suppress(OSError):
            _remove_truncated_entries(directory)
    return directories


def _remove_truncated_entries(directory: Path) -> None:
    """Numba compiles again if a file is missing, but fails if one is truncated."""
    for path in directory.rglob("*.nb[ci]"):
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - 1, 0))
            is_complete = file.read() == pickle.STOP
        if not is_complete:
            path.unlink(missing_ok=True)
