"""File input: decompression within a size limit, text decoding, and I/O errors as `InputError`."""

import codecs
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

lazy import chardet

from propter.core.decompression import DECOMPRESSION_ERRORS, iter_decompressed_sizes, open_content
from propter.core.errors import InputError

FilePath = str | os.PathLike[str]

_LIMIT_VARIABLE = "PROPTER_MAX_DECOMPRESSED_MB"
_DEFAULT_LIMIT_MEGABYTES = 16_000  # The largest simulation: two billion cells of 8 bytes.
# Unrestricted, chardet takes the few non-ASCII bytes of a Western table for Thai or Chinese.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252"]
_ENCODING_SAMPLE_BYTES = 2**16


@contextmanager
def translate_io_errors(action: str, path: FilePath) -> Iterator[None]:
    """Re-raise an I/O or decompression error as the `InputError` "Cannot <action> <path>: <reason>"."""
    try:
        yield
    except (OSError, *DECOMPRESSION_ERRORS) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot {action} {path}: {reason}.") from error


def get_max_decompressed_bytes() -> int:
    """Return the limit that every reader applies."""
    megabytes = os.environ.get(_LIMIT_VARIABLE) or _DEFAULT_LIMIT_MEGABYTES
    try:
        return round(1e6 * float(megabytes))
    except (ValueError, OverflowError) as error:
        raise InputError(f"{_LIMIT_VARIABLE} must be a number of megabytes, not {megabytes!r}.") from error


def check_total_size(
    sizes: Iterable[int], path: FilePath, max_bytes: int | None = None, setting: str = _LIMIT_VARIABLE
) -> None:
    """Raise `InputError` once the sum of `sizes` exceeds `max_bytes`. `setting` names the option that raises it."""
    max_bytes, byte_count = get_max_decompressed_bytes() if max_bytes is None else max_bytes, 0
    for size in sizes:
        if (byte_count := byte_count + size) > max_bytes:
            raise InputError(
                f"{Path(path).name} decompresses to more than the limit of {max_bytes / 1e6:,g} MB. "
                f"If you trust the file, raise the limit with {setting}."
            )


def check_decompressed_size(stream: IO[bytes], path: FilePath, max_bytes: int, setting: str) -> None:
    """Raise `InputError` if `stream`, the content of `path`, decompresses to over `max_bytes`."""
    with translate_io_errors("read", path):
        check_total_size(iter_decompressed_sizes(stream, Path(path), max_bytes), path, max_bytes, setting)


@contextmanager
def open_binary(path: FilePath) -> Iterator[tuple[IO[bytes], str]]:
    """Yield the decompressed, seekable content of `path`, and the content's suffix. "-" is standard input.

    Every reader opens its file here, so that none decompresses more than `get_max_decompressed_bytes()`.
    """
    with translate_io_errors("read", path), _open_seekable(path) as stream:
        check_decompressed_size(stream, path, get_max_decompressed_bytes(), _LIMIT_VARIABLE)
        with open_content(stream, Path(path)) as content_and_suffix:
            yield content_and_suffix


def get_content_suffix(path: FilePath) -> str:
    """Return the suffix that `open_binary(path)` yields, without decompressing the file or consuming a pipe."""
    with (
        translate_io_errors("read", path),
        Path(path).open("rb") if Path(path).suffix.lower() == ".zip" else io.BytesIO() as stream,
        open_content(stream, Path(path)) as (_, suffix),
    ):
        return suffix


def _open_seekable(path: FilePath) -> IO[bytes]:
    if path == "-":
        return io.BytesIO(sys.stdin.buffer.read())
    return io.BytesIO(Path(path).read_bytes()) if Path(path).is_fifo() else Path(path).open("rb")


def read_bytes(path: FilePath) -> bytes:
    """Return the whole content of `open_binary(path)`."""
    with open_binary(path) as (stream, _):
        return stream.read()


def read_text(path: FilePath, encoding: str | None = None, hint: str = "Save it as UTF-8.") -> str:
    """Return the text of `path`, with universal newlines. `hint` ends the message of a decoding error."""
    return decode_text(read_bytes(path), path, encoding, hint)


def detect_encoding(stream: IO[bytes], default: str | None) -> str:
    """Return the encoding of `stream`, and rewind it. `default` overrides all but a byte-order mark or null bytes."""
    # The first non-ASCII character of a table may lie far beyond the prefix that chardet samples.
    while (sample := stream.read(_ENCODING_SAMPLE_BYTES)) and b"\0" not in sample:
        if not sample.isascii():
            sample += stream.readline(_ENCODING_SAMPLE_BYTES)  # Complete the last character.
            break
    stream.seek(0)
    detected = sample and chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    encoding = codecs.lookup(detected or "utf-8").name
    return default if default and encoding in ("utf-8", "cp1252") else encoding


def decode_text(content: bytes, path: FilePath, encoding: str | None, hint: str) -> str:
    encoding = detect_encoding(io.BytesIO(content), encoding)
    try:
        return io.StringIO(content.decode(encoding), newline=None).read()
    except UnicodeDecodeError as error:
        if b"\0" in content:
            raise InputError(f"{path} is not a text file.") from error
        line_number = len(content[: error.start + 1].splitlines())
        raise InputError(
            f"Line {line_number} of {path} is not in the encoding {encoding.upper().removesuffix('-SIG')}. {hint}"
        ) from error
