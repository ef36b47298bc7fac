"""A result over a table that propter derived from the user's data, and that is therefore saved with it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import pandas as pd

from propter.api.result import Result
from propter.core.delimited import format_frame_csv
from propter.core.errors import InputError
from propter.discovery.record import Discovery


@dataclass(frozen=True, eq=False, repr=False)
class DerivedResult(Result):
    table_file: ClassVar[str]

    @classmethod
    def from_table(cls, table: pd.DataFrame, discovery: Discovery) -> Self:
        result = cls.from_discovery(discovery)
        vars(result)["table"] = table
        return result

    @cached_property
    def table(self) -> pd.DataFrame:
        """The derived table. A loaded result reads it from its directory."""
        if (table := self.source.data.table) is None:
            raise InputError(f"This needs the rows of {self.table_file}.")
        return table.to_frame().reset_index(drop=True)

    def _build_extra_files(self, output_directory: Path) -> dict[str, str]:
        files = {self.table_file: format_frame_csv(self.table)}
        self.source.path = (output_directory / self.table_file).resolve()
        return files
