"""Atomic writes of one file, or of a set of files.

No file system renames several files atomically. So a set is staged in a hidden directory, and one rename of that
directory commits it. Before the commit the old set is intact. After it, any process can finish moving the files in.
"""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from propter.core.files import FilePath, translate_io_errors

if sys.platform != "win32":
    import fcntl

type Content = str | bytes | Iterable[str]

_STAGING_NAME, _COMMITTED_NAME = ".propter-draft", ".propter-ready"
_JOURNAL_NAME = ".replaced.json"


def write_files(contents: Mapping[Path, Content]) -> None:
    """Replace each path atomically, whoever wrote it. A failure leaves the old file intact."""
    for path, content in contents.items():
        staged_path = path.parent / f".{path.name}{_STAGING_NAME}"
        with translate_io_errors("write", path), _lock_directory(path.parent):
            try:
                staged_path.unlink(missing_ok=True)
                _write_staged_file(staged_path, content, path)
                staged_path.replace(path)
            finally:
                staged_path.unlink(missing_ok=True)


class Transaction:
    """The staged files of an uncommitted save.

    Attributes:
        journal: by file name, the digest of the file that the staged one replaces, or None if there is none.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.journal: dict[str, str | None] = {}

    def stage(self, name: str, content: Content) -> str | None:
        """Write `content` to the staging directory, and return its digest."""
        staged_path, target_path = self._directory / _STAGING_NAME / name, self._directory / name
        with translate_io_errors("write", target_path):
            _write_staged_file(staged_path, content, target_path)
            self.journal[name] = compute_file_digest(target_path)
            return compute_file_digest(staged_path)

    def unstage(self, name: str) -> None:
        del self.journal[name]


@contextmanager
def begin_transaction(directory: Path) -> Iterator[Transaction]:
    """Commit the files staged in the block when it ends, or roll back if it raises."""
    with _lock_directory(directory):
        _move_committed_files(directory)
        _remove_staged_files(directory)
        try:
            (directory / _STAGING_NAME).mkdir()
            yield (transaction := Transaction(directory))
            _write_staged_file(
                directory / _STAGING_NAME / _JOURNAL_NAME, json.dumps(transaction.journal), directory / _JOURNAL_NAME
            )
            (directory / _STAGING_NAME).rename(directory / _COMMITTED_NAME)
            _move_committed_files(directory)
        except BaseException:
            with suppress(OSError):
                _remove_staged_files(directory)
                _move_committed_files(directory)
            raise


def recover_pending_save(directory: FilePath) -> None:
    """Finish a save that was interrupted after its commit. Call this before reading a set of files.

    A save that was interrupted before its commit has changed nothing. A read-only directory is left unchanged.
    """
    with suppress(OSError):
        if (Path(directory) / _COMMITTED_NAME).exists():
            with _lock_directory(Path(directory)):
                _move_committed_files(Path(directory))


def compute_file_digest(path: Path) -> str | None:
    """Return the SHA-256 of a file's content, or None if there is no such file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_staged_file(staged_path: Path, content: Content, target_path: Path) -> None:
    chunks = [content] if isinstance(content, str | bytes) else content
    with staged_path.open("xb") as file:
        with suppress(OSError):  # A replaced file keeps its permissions.
            shutil.copymode(target_path, staged_path)
        file.writelines(chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks)
        file.flush()
        os.fsync(file.fileno())  # Some file systems report a full disk only here.


def _move_committed_files(directory: Path) -> None:
    committed = directory / _COMMITTED_NAME
    if not committed.is_dir() or committed.is_symlink():
        return
    with suppress(FileNotFoundError, ValueError):  # Without its journal, the directory was already being removed.
        journal = json.loads((committed / _JOURNAL_NAME).read_bytes())
        paths = [path for path in sorted(committed.iterdir(), reverse=True) if path.name in journal]
        # A file that the user has modified since the interruption is kept. All digests are computed first, to
        # minimise the time between the renames.
        for path in [
            path for path in paths if compute_file_digest(directory / path.name) in (None, journal[path.name])
        ]:
            path.replace(directory / path.name)
    shutil.rmtree(committed)


def _remove_staged_files(directory: Path) -> None:
    shutil.rmtree(directory / _STAGING_NAME, ignore_errors=True)
    for staged_path in directory.glob(f".*{_STAGING_NAME}"):
        staged_path.unlink()


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, where the system supports one. It is released if the process dies."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            with suppress(OSError):
                stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A forked child would otherwise keep it.
        yield
