"""The directories under which the server reads and writes."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from propter.core.errors import InputError
from propter.core.files import FilePath, translate_io_errors
from propter.core.formatting import format_names


class RootDirectories:
    """Every path that comes from a client, or from a file that a client names, passes through `resolve_path`."""

    def __init__(self, directories: Iterable[FilePath]) -> None:
        self.directories = [Path(directory).resolve(strict=True) for directory in directories]

    def resolve_path(self, path: FilePath) -> Path:
        """Return `path` without symbolic links. A relative path starts at the first root.

        Raises:
            InputError: if it is outside the roots, or is a special file, or is a directory with a link that is either.
        """
        if "\0" in str(path):
            raise InputError(f"{path!r} is not a valid path.")
        with translate_io_errors("access", path):
            resolved = (self.directories[0] / path).resolve()
            if not self._contains(resolved):
                roots = format_names(map(str, self.directories))
                raise InputError(f"{path} is outside the directories that the server was started with: {roots}.")
            if resolved.is_dir():  # A reader may open any file in it, as that of partitioned Parquet does.
                for entry in resolved.rglob("*"):
                    if not (self._is_readable_file(entry) or (entry.is_dir() and not entry.is_symlink())):
                        raise InputError(f"{entry} is not a regular file under the server's directories.")
            elif resolved.exists() and not resolved.is_file():
                raise InputError(f"{path} is not a regular file.")
        return resolved

    def iterate_files(self, pattern: str) -> Iterator[Path]:
        """Yield the files that end in the glob `pattern`, except for hidden ones."""
        for root in self.directories:
            for directory, subdirectories, names in root.walk():
                subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
                paths = (directory / name for name in sorted(names) if not name.startswith("."))
                yield from (
                    path for path in paths if fnmatch(str(path), f"*/{pattern}") and self._is_readable_file(path)
                )

    def _is_readable_file(self, path: Path) -> bool:
        return self._contains(path.resolve()) and path.is_file()

    def _contains(self, resolved_path: Path) -> bool:
        return any(map(resolved_path.is_relative_to, self.directories))
