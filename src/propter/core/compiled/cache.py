"""The disk cache of compiled kernels. Numba's own returns stale code when a callee in another file changes."""

import hashlib
import logging
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from propter.core.compiled.environment import compute_build_digest, get_cache_directories
from propter.core.compiled.fingerprint import compute_fingerprint

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):  # type: ignore[misc]
    """A content-addressed cache with one file for each signature, which processes and checkouts can share."""

    def __init__(self, kernel: Callable[..., Any]) -> None:
        self._kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._get_entry_paths(signature, context.codegen()):
            if entry := _read_entry(path):
                # Numba would first import all of its compiler, and SciPy with it.
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(entry))
        _log_compilation_once()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses that are valid only in this process.
            return
        entry = dumps(compiled._reduce())
        for path in self._get_entry_paths(signature, compiled.codegen):
            with suppress(OSError):  # With no writable directory, each process compiles.
                _write_entry(path, entry)
                return

    def _get_entry_paths(self, signature: Any, codegen: Any) -> list[Path]:
        identity = repr((compute_fingerprint(self._kernel, signature), codegen.magic_tuple(), _compute_policy_digest()))
        name = f"{self._kernel.__name__}.{hashlib.sha256(identity.encode()).hexdigest()[:32]}.nbc"
        return [directory / name for directory in get_cache_directories()]


@cache
def _compute_policy_digest() -> str:
    """Return a hash of this package's compiler options and hooks, which a kernel's fingerprint omits."""
    return compute_build_digest(Path(__file__).parent.glob("*.py"))


def _read_entry(path: Path) -> bytes | None:
    """Return the entry, or None if it is missing or fails its checksum."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, entry = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return entry if hashlib.sha256(entry).digest() == checksum else None


def _write_entry(path: Path, entry: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        temporary_path.write_bytes(hashlib.sha256(entry).digest() + entry)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@cache
def _log_compilation_once() -> None:
    logging.getLogger("propter").warning("Compiling for this machine. This happens once for each method.")
