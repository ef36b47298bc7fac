"""Compressed files: their content as a stream, and its size, measured in bounded memory."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import AbstractContextManager, contextmanager
from pathlib import PurePath
from typing import IO, Any

from propter.core.formatting import format_names
from propter.core.table_sizes import TABLE_SIZE_COUNTERS, WORKBOOK_SUFFIXES

DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)

_STREAM_OPENERS: dict[str, Callable[[IO[bytes]], AbstractContextManager[Any]]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zstd": zstd.open,
}
_CHUNK_BYTES = 2**20
_ZIP_SIGNATURE = b"PK"


@contextmanager
def open_content(stream: IO[bytes], name: PurePath) -> Iterator[tuple[IO[bytes], str]]:
    """Yield the decompressed content of the file `name`, and the content's suffix: ".csv" for table.csv.gz."""
    suffix = name.suffix.lower()
    stream.seek(0)
    if suffix == ".zip":
        with _open_archive(stream) as archive, archive.open(member := _get_only_member(archive)) as content:
            yield content, PurePath(member.filename).suffix.lower()
    elif suffix in _STREAM_OPENERS:
        with _STREAM_OPENERS[suffix](stream) as content:
            yield content, PurePath(name.stem).suffix.lower()
    else:
        yield stream, suffix


def iter_decompressed_sizes(stream: IO[bytes], name: PurePath, max_bytes: int) -> Iterator[int]:
    """Yield byte counts whose sum is the decompressed size of `stream`. An uncompressed file yields nothing.

    A file such as table.parquet.gz counts both layers. The caller must stop once the sum exceeds `max_bytes`.
    """
    with open_content(stream, name) as (content, suffix):
        if content is not stream:
            yield from _iter_chunk_sizes(content)
            content.seek(0)
            is_archive = content.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE or suffix in WORKBOOK_SUFFIXES
            if not is_archive and suffix not in TABLE_SIZE_COUNTERS:
                return
            content.seek(0)
            stream = io.BytesIO(content.read())  # Each backward seek in `content` would decompress it again.
    if suffix in TABLE_SIZE_COUNTERS:
        yield from TABLE_SIZE_COUNTERS[suffix](stream, max_bytes)
    elif zipfile.is_zipfile(stream):  # By content, as the readers of workbooks and weights ignore the suffix.
        yield from _iter_zip_sizes(stream)


def _iter_chunk_sizes(stream: IO[bytes]) -> Iterator[int]:
    while chunk := stream.read(_CHUNK_BYTES):
        yield len(chunk)


def _iter_zip_sizes(stream: IO[bytes]) -> Iterator[int]:
    """Decompress every member, since its declared size may be false."""
    with _open_archive(stream) as archive:
        for member in archive.infolist():
            member.file_size = sys.maxsize  # Or zipfile stops at the declared size.
            with archive.open(member) as content:
                yield from _iter_chunk_sizes(content)


def _open_archive(stream: IO[bytes]) -> zipfile.ZipFile:
    """Open a zip archive, after checking that every member can be decompressed in bounded memory."""
    try:
        archive = zipfile.ZipFile(stream)
        for member in archive.infolist():
            # zipfile decompresses a block of any other method whole.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile(f"{member.filename!r} uses a compression method other than deflate")
            archive.open(member).close()
    except (RuntimeError, UnicodeError) as error:  # Encryption, an unsupported version, or an invalid name.
        raise zipfile.BadZipFile("the zip archive is encrypted or corrupt") from error
    return archive


def _get_only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Return the archive's one file, ignoring the hidden files that macOS adds."""
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePath(member.filename).name.startswith(".")
    ]
    if not members:
        raise zipfile.BadZipFile("the zip archive is empty")
    if len(members) > 1:
        names = format_names([member.filename for member in members])
        raise zipfile.BadZipFile(f"the zip archive holds {names}. Extract the file to read")
    return members[0]
