"""Options that describe a file's format and select its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from propter.core.options import BooleanOption, ChoiceOption, NameListOption, NameOption, ValidatedOptions

ENCODING_HINT = (
    "Save it as UTF-8, or name its encoding, such as encoding='cp1250' (Central European), 'cp1251' (Cyrillic), "
    "'cp932' (Japanese), 'gb18030' (Chinese), 'cp949' (Korean) or 'mac_roman'."
)


class EncodingOption(NameOption):
    def check(self, name: str, value: Any) -> str:
        try:
            "a".encode(value)
        except LookupError, TypeError, ValueError:
            raise self._create_error(name, "the name of an encoding, such as 'cp1252'", value) from None
        return str(value)


@dataclass(frozen=True)
class ReadOptions(ValidatedOptions):
    columns: Sequence[str] | None = NameListOption("Use only these columns.")(None)
    ignore: Sequence[str] = NameListOption("Leave these columns out.")(())
    decimal: str | None = ChoiceOption("The decimal mark, where 1,234 could be either number.", (".", ","))(None)
    day_first: bool | None = BooleanOption("Whether 01/02/2024 is in February, for a file that never settles it.")(None)
    sheet: str | None = NameOption("The sheet of a workbook, or the table of a SQLite database.")(None)
    encoding: str | None = EncodingOption("The encoding of a file that is neither Unicode nor cp1252.")(None)
    header: bool | None = BooleanOption("Whether a file's first row names the columns. By default its cells decide.")(
        None
    )
