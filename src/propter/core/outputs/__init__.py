"""Output that never overwrites a user's file. docs/saving.md states the rules."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
lazy import tempfile

from propter.core.errors import InputError
from propter.core.files import FilePath, translate_io_errors
from propter.core.outputs.atomic import (
    Content,
    begin_transaction,
    compute_file_digest,
    recover_pending_save,
    write_files,
)
from propter.core.outputs.manifest import MANIFEST_NAME, format_manifest, matches_manifest, read_manifest

__all__ = ["OutputDirectory", "create_directory", "recover_pending_save", "write_files"]


@dataclass(frozen=True)
class OutputDirectory:
    """A directory in which propter chooses the file names, and therefore checks existing files before it writes.

    Attributes:
        force: also replace files that propter did not write, or that were modified since.
        inputs: the files that the computation reads, which are never replaced. Values that are not paths, such as
            frames or None, are ignored, so a function can pass its arguments unfiltered.
    """

    path: FilePath
    force: bool = False
    inputs: Iterable[object] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", tuple(path for path in self.inputs if isinstance(path, str | os.PathLike)))

    def check_writable(self, names: Iterable[str]) -> Path:
        """Create the directory and return it, or raise `InputError` if the files `names` cannot be saved in it."""
        directory = create_directory(self.path)
        recover_pending_save(directory)
        with translate_io_errors("write to the directory", directory):
            for name in names:
                self._check_replaceable(directory / name)
        return directory

    def write(self, contents: Mapping[str, Content]) -> Path:
        """Save all of the files or none, and return the directory."""
        directory = create_directory(self.path)
        with translate_io_errors("write to the directory", directory), begin_transaction(directory) as transaction:
            digests = {name: transaction.stage(name, content) for name, content in contents.items()}
            for name in contents:
                if compute_file_digest(directory / name) == digests[name]:
                    transaction.unstage(name)
                else:
                    self._check_replaceable(directory / name)
            transaction.stage(MANIFEST_NAME, format_manifest(read_manifest(directory) | digests))
        return directory

    def _check_replaceable(self, path: Path) -> None:
        if not os.path.lexists(path):
            return
        if any(_is_same_file(path, input_path) for input_path in self.inputs):
            raise InputError(f"{path} is an input, so it is never replaced. Save to another directory.")
        if path.is_dir():
            raise InputError(f"Cannot write {path}: a directory has that name.")
        if not self.force and not matches_manifest(path):
            raise InputError(
                f"{path} was not written by propter, or has been changed since. "
                "Save to another directory, or replace it with force=True."
            )


def _is_same_file(path: Path, input_path: object) -> bool:
    with suppress(OSError, ValueError):  # The input may have been deleted, or be a string that is not a path.
        input_stat = os.fstat(0) if input_path == "-" else Path(input_path).stat()  # type: ignore[arg-type]
        return os.path.samestat(path.stat(), input_stat)
    return False


def create_directory(path: FilePath) -> Path:
    """Create the directory `path` if it does not exist, and check that it is writable."""
    directory = Path(path)
    with translate_io_errors("write to the directory", directory):
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    return directory
