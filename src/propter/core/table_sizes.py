"""The decoded size of the table formats that compress their cells, measured in bounded memory."""

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from io import SEEK_END
from typing import IO, NamedTuple

lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.parquet as pq
lazy import pyreadstat

PARQUET_SUFFIXES = (".parquet", ".pq")
FEATHER_SUFFIXES = (".feather", ".arrow", ".ipc")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
READSTAT_FUNCTION_NAMES = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
CELL_BYTES = 8  # A float64, or the offset of a string.

_MAX_BATCH_ROWS = 2**16
_MAX_READSTAT_ROWS = 2**31 - 1
_ARROW_SIGNATURE = b"ARROW1"


def _iter_parquet_sizes(stream: IO[bytes], max_bytes: int) -> Iterator[int]:
    with suppress(ValueError, pa.ArrowException):  # The reader reports a corrupt file.
        yield from _iter_column_chunk_sizes(stream, max_bytes)


def _iter_column_chunk_sizes(stream: IO[bytes], max_bytes: int) -> Iterator[int]:
    """Take the size of fixed-width columns from the footer, and decode only the strings whose encoding can expand."""
    metadata = pq.read_metadata(stream)
    for group_index in range(metadata.num_row_groups):
        row_group = metadata.row_group(group_index)
        for column_index in range(row_group.num_columns):
            chunk = row_group.column(column_index)
            if chunk.physical_type != "BYTE_ARRAY":
                cell_bytes = max(CELL_BYTES, metadata.schema.column(column_index).length or 0)
                yield max(chunk.num_values * cell_bytes, chunk.total_uncompressed_size)
                continue
            yield chunk.num_values * CELL_BYTES + chunk.total_uncompressed_size
            encodings = " ".join(chunk.encodings)
            if "DELTA_BYTE_ARRAY" in encodings:  # Prefix compression: any one value may be as long as the chunk.
                file = pq.ParquetFile(stream, metadata=metadata)
                batch_rows = min(max(max_bytes // max(chunk.total_uncompressed_size, 1), 1), _MAX_BATCH_ROWS)
            elif "DICTIONARY" in encodings:
                file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=[chunk.path_in_schema])
                batch_rows = _MAX_BATCH_ROWS
            else:
                continue
            batches = file.reader.iter_batches(batch_rows, [group_index], [column_index])
            yield from _skip_bytes((_count_string_bytes(batch[0]) for batch in batches), chunk.total_uncompressed_size)


def _skip_bytes(sizes: Iterator[int], counted_bytes: int) -> Iterator[int]:
    """Yield `sizes` less the first `counted_bytes` of their sum."""
    for size in sizes:
        yield max(size - counted_bytes, 0)
        counted_bytes = max(counted_bytes - size, 0)


def _count_string_bytes(array: pa.Array) -> int:
    """Return the total length of the strings in `array`, without expanding a dictionary."""
    if isinstance(array, pa.ExtensionArray):
        return _count_string_bytes(array.storage)
    if pa.types.is_struct(array.type):
        return sum(map(_count_string_bytes, array.flatten()))
    if pa.types.is_nested(array.type):
        return _count_string_bytes(array.values)
    if pa.types.is_dictionary(array.type):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices), min_count=0).as_py())
    return int(array.nbytes)


class _FlatTable(NamedTuple):
    """A FlatBuffers table, in which Arrow stores the buffer sizes that pyarrow does not expose."""

    buffer: bytes
    offset: int = 0

    def get_root(self) -> _FlatTable:
        return _FlatTable(self.buffer, self._follow_pointer(0))

    def get_table(self, field: int) -> _FlatTable | None:
        offset = self._locate_field(field)
        return _FlatTable(self.buffer, self._follow_pointer(offset)) if offset else None

    def get_structs(self, field: int, layout: str) -> Iterator[tuple[int, ...]]:
        if offset := self._locate_field(field):
            start = self._follow_pointer(offset) + 4
            byte_count = self._unpack("<I", start - 4) * struct.calcsize(layout)
            yield from struct.iter_unpack(layout, self.buffer[start : start + byte_count])

    def _locate_field(self, field: int) -> int | None:
        vtable, slot = self.offset - self._unpack("<i", self.offset), 4 + 2 * field
        relative_offset = self._unpack("<H", vtable + slot) if slot < self._unpack("<H", vtable) else 0
        return self.offset + relative_offset if relative_offset else None

    def _follow_pointer(self, offset: int) -> int:
        return offset + self._unpack("<I", offset)

    def _unpack(self, layout: str, offset: int) -> int:
        return struct.unpack_from(layout, self.buffer, offset)[0]


def _iter_feather_sizes(stream: IO[bytes], max_bytes: int) -> Iterator[int]:
    """Yield the size of each batch. The field numbers are those of File.fbs and Message.fbs in Arrow's format."""
    file_size = stream.seek(0, SEEK_END)

    def read_range(offset: int, byte_count: int) -> bytes:
        if not 0 <= offset <= offset + byte_count <= file_size:
            raise struct.error("offset out of range")
        stream.seek(offset)
        return stream.read(byte_count)

    try:
        footer_size, signature = struct.unpack("<i6s", read_range(file_size - 10, 10))
        if signature != _ARROW_SIGNATURE:  # Version 1 has no compression.
            return
        footer = _FlatTable(read_range(file_size - 10 - footer_size, footer_size)).get_root()
        for field, is_dictionary in ((2, True), (3, False)):
            for offset, metadata_size, _ in footer.get_structs(field, "<qi4xq"):
                metadata = read_range(offset, metadata_size).removeprefix(b"\xff" * 4)[4:]
                header = _FlatTable(metadata).get_root().get_table(2)
                if not (batch := header.get_table(1) if header and is_dictionary else header):
                    continue
                cell_count = sum(max(length, 0) for length, _ in batch.get_structs(1, "<qq"))
                # A compressed buffer starts with its decompressed size.
                buffers = batch.get_structs(2, "<qq") if batch.get_table(3) else ()
                prefixes = (read_range(offset + metadata_size + start, 8) for start, size in buffers if size)
                yield max(cell_count * CELL_BYTES, sum(max(*struct.unpack("<q", prefix), 0) for prefix in prefixes))
    except struct.error as error:
        raise OSError("it is not a valid Feather file") from error


def _iter_readstat_sizes(function_name: str, stream: IO[bytes], max_bytes: int) -> Iterator[int]:
    """Yield the row count times the row width, from the header of a Stata, SPSS or SAS file."""
    read = getattr(pyreadstat, function_name)
    with suppress(ValueError, TypeError, pyreadstat.ReadstatError, pyreadstat.PyreadstatError):  # The reader reports.
        _, metadata = read(stream, metadataonly=True)
        row_bytes = sum(max(width, CELL_BYTES) for width in metadata.variable_storage_width.values())
        row_count = metadata.number_rows
        if row_count is None:  # Test only whether there is a row beyond the limit.
            max_rows = min(max_bytes // max(row_bytes, 1), _MAX_READSTAT_ROWS)
            stream.seek(0)
            row_count = (max_rows + 1) * len(read(stream, row_offset=max_rows, row_limit=1)[0])
        yield row_count * row_bytes


TABLE_SIZE_COUNTERS: dict[str, Callable[[IO[bytes], int], Iterator[int]]] = {
    **dict.fromkeys(PARQUET_SUFFIXES, _iter_parquet_sizes),
    **dict.fromkeys(FEATHER_SUFFIXES, _iter_feather_sizes),
    **{suffix: partial(_iter_readstat_sizes, name) for suffix, name in READSTAT_FUNCTION_NAMES.items()},
}
