"""A bound on the memory that a workbook expands to, checked before calamine allocates it.

calamine stores every cell of a sheet's extent, with its own copy of its text. Far-apart cells, repeated cells and
shared strings therefore let a file of one kilobyte take gigabytes.
"""

import zipfile
from collections import Counter
from functools import lru_cache
from typing import IO
from xml.parsers import expat

from propter.core.errors import InputError
from propter.core.files import FilePath

_CELL_BYTES = 32
# A full sheet takes about as many bytes in memory as in XML.
_BASE_BYTES, _BYTES_PER_XML_BYTE = 100_000_000, 50


def check_workbook_size(stream: IO[bytes], path: FilePath) -> None:
    """Raise `InputError` if an XML workbook's cells take far more memory than its decompressed bytes."""
    if not zipfile.is_zipfile(stream):
        return
    counter, xml_bytes = _CellCounter(), 0
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            with archive.open(member) as content:
                try:
                    counter.parse(content)
                except (expat.ExpatError, ValueError, LookupError) as error:
                    if member.filename.lower().endswith(".xml") and member.file_size:
                        raise InputError(f"{path} is not a workbook: in {member.filename}, {error}.") from error
            xml_bytes += member.file_size
    if (byte_count := counter.count_bytes()) > _BASE_BYTES + _BYTES_PER_XML_BYTE * xml_bytes:
        row_count, column_count = max(counter.extents, key=lambda extent: extent[0] * extent[1])
        raise InputError(
            f"{path} would take {byte_count / 1e6:,.0f} MB in memory, nearly all for empty or repeated cells: a sheet "
            f"extends to row {row_count:,} and column {column_count:,}. Delete the cells outside the table, or save "
            "it as CSV."
        )


class _CellCounter:
    """Streams the XML of Excel and OpenDocument sheets. A cell that has only a style is empty, as in calamine."""

    def __init__(self) -> None:
        self.extents = [(0, 0)]  # The last used row and column of each sheet.
        self._text_bytes = 0
        self._shared_string_sizes: list[int] = []
        self._shared_string_uses = Counter[int]()
        self._row = self._column = 0
        self._row_repeats = self._column_repeats = 1
        self._is_shared = False
        self._text: list[str] = []

    def count_bytes(self) -> int:
        shared_bytes = sum(size * self._shared_string_uses[i] for i, size in enumerate(self._shared_string_sizes))
        return _CELL_BYTES * sum(rows * columns for rows, columns in self.extents) + self._text_bytes + shared_bytes

    def parse(self, stream: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._handle_start, self._handle_end
        parser.CharacterDataHandler = self._text.append
        parser.ParseFile(stream)

    def _handle_start(self, tag: str, attributes: dict[str, str]) -> None:
        match tag.rpartition(":")[2]:
            case "c":
                letters = (reference := attributes.get("r", "")).rstrip("0123456789")
                self._row = int(reference[len(letters) :] or self._row)
                self._column = _parse_column_letters(letters) or self._column + 1
                self._is_shared = attributes.get("t") == "s"
            case "v" | "is" | "si" | "p":
                self._text.clear()
            case "row":
                self._row, self._column = _parse_count(attributes, "r", self._row + 1), 0
            case "table-cell" | "covered-table-cell":
                self._column_repeats = _parse_count(attributes, "table:number-columns-repeated", 1)
                self._column += self._column_repeats
                if any(key.startswith("office:") or key == "table:formula" for key in attributes):
                    self._add_cell(len(attributes.get("office:string-value", "")))
            case "table-row":
                self._row_repeats = _parse_count(attributes, "table:number-rows-repeated", 1)
                self._row, self._column = self._row + self._row_repeats, 0
            case "s" if "text:c" in attributes:  # A run of spaces.
                self._add_cell(_parse_count(attributes, "text:c", 1))
            case "sheetData" | "table":
                self.extents.append((0, 0))
                self._row = self._column = 0

    def _handle_end(self, tag: str) -> None:
        match tag.rpartition(":")[2]:
            case "v" | "is" if self._text:
                self._add_cell(0)
                if self._is_shared:
                    self._shared_string_uses[int("".join(self._text))] += 1
            case "p" if tag == "text:p":
                self._add_cell(sum(map(len, self._text)))
            case "si":
                self._shared_string_sizes.append(sum(map(len, self._text)))

    def _add_cell(self, text_bytes: int) -> None:
        row_count, column_count = self.extents[-1]
        self.extents[-1] = max(row_count, self._row), max(column_count, self._column)
        self._text_bytes += text_bytes * self._row_repeats * self._column_repeats


def _parse_count(attributes: dict[str, str], key: str, default: int) -> int:
    return max(int(attributes.get(key, default)), 1)


@lru_cache(2**14)
def _parse_column_letters(letters: str) -> int:
    """Return the one-based index of a column such as AB, or 0 if there are no letters."""
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper())))
