"""Shared by both caches: their directories, and a hash of the build environment that affects machine code."""

import hashlib
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import llvmlite
import numba
import numpy as np

_NUMBA_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")


def get_cache_directories() -> list[Path]:
    """Return the candidate directories, in order of preference."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "propter")]
    directories = [Path(__file__).with_name("__pycache__")]
    with suppress(RuntimeError):  # The user has no home directory.
        directories.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "propter"))
    return directories


def compute_build_digest(sources: Iterable[Path]) -> str:
    """Return a hash of the files `sources`, the versions of Python and the compilers, and Numba's settings."""
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
    settings = [getattr(numba.config, name, None) for name in _NUMBA_SETTINGS]
    digest = hashlib.sha256(repr((versions, settings)).encode())
    for path in sorted(sources):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:32]
