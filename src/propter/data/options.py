"""The options that describe a table. Each is a keyword of `propter.discover`, and a command-line flag."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from propter.core.options import BooleanOption, ChoiceOption, MappingOption, NameListOption
from propter.data.design_options import DesignOptions
from propter.data.schema import Kind
from propter.io.options import ReadOptions
lazy from propter.io.data_dictionary import read_data_dictionary

TYPE_NAMES = tuple(kind.value for kind in Kind)


class MissingCodes(NameListOption):
    """Missing-value codes, stored as text. A mapping by column becomes entries of the form `column=code`."""

    def check(self, name: str, value: Any) -> tuple[str, ...]:
        if isinstance(value, Mapping):
            return tuple(
                f"{column}={code}" for column, codes in value.items() for code in NameListOption().check(name, codes)
            )
        return super().check(name, value)


class Descriptions(MappingOption):
    """A description for each column. A data dictionary is read at once, so that a saved result does not need it."""

    def check(self, name: str, value: Any) -> dict[str, str]:
        if not isinstance(value, str | PathLike | Mapping):
            raise self._create_error(name, "a mapping from columns to text, or the path of a data dictionary", value)
        texts = value if isinstance(value, Mapping) else read_data_dictionary(value)
        for text in texts.values():
            if not isinstance(text, str):
                raise self._create_error(name, "text for each column", text)
        return super().check(name, texts)


@dataclass(frozen=True)
class DataOptions(DesignOptions):
    types: Mapping[str, str] = MappingOption(
        "A type for a column, which is then never set aside as an identifier, a date or a definition.",
        ChoiceOption(choices=TYPE_NAMES),
    )({})
    missing: Sequence[str] = MissingCodes(
        "Numbers or words that stand for a missing value; COLUMN=CODE in one column."
    )(())
    descriptions: Mapping[str, str] = Descriptions("What the columns mean: a data dictionary, or COLUMN=TEXT.")({})
    use_names: bool = BooleanOption("Let the columns' names inform how they are read, and which way edges point.")(True)
    wild: bool = BooleanOption("Recognise codes such as -999, and keep outliers from swaying the search.")(True)
    ranks: bool | None = BooleanOption("Correlate skewed columns by their normal scores. By default the data decides.")(
        None
    )
    dependent: bool | None = BooleanOption("Allow for dependent neighbouring rows. By default the data decides.")(None)
    prepare: bool = BooleanOption("Audit the table and correct for its flaws.")(True)
    standardize: bool = BooleanOption("Hide the table's units from the methods that depend on them.")(True)


DATA_OPTIONS = list(DataOptions.declared_options())
SURVEY_OPTIONS = [*ReadOptions.declared_options(), "types", "missing", "use_names", "wild", "sample_weight", "cluster"]
