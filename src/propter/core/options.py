"""Declaration and validation of options.

A message spells an option as `name=`. The command line rewrites that as the flag.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar

from propter.core.errors import InputError, create_unknown_name_error

_BOOLEAN_STRINGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Option(ABC):
    """The type and help text of an option. Calling it with a default returns a field for `ValidatedOptions`."""

    help: str = ""

    def __call__(self, default: Any) -> Any:
        metadata = {"option": self, "optional": default is None}
        if isinstance(default, dict):
            return field(default_factory=default.copy, metadata=metadata)
        return field(default=default, metadata=metadata)

    @property
    def accepted_values(self) -> Sequence[str]:
        """The strings that it accepts, for help texts. Empty unless it is an enumeration."""
        return ()

    @abstractmethod
    def check(self, name: str, value: Any) -> Any:
        """Return `value` in canonical form, or raise an `InputError` that names the option `name`."""

    def _create_error(self, name: str, expected: str, value: Any) -> InputError:
        return InputError(f"{name}= must be {expected}, not {value!r}.")


class AnyOption(Option):
    def check(self, name: str, value: Any) -> Any:
        return value


class BooleanOption(Option):
    def check(self, name: str, value: Any) -> bool:
        boolean = _BOOLEAN_STRINGS.get(value.lower()) if isinstance(value, str) else value
        if isinstance(boolean, Iterable) or boolean not in (True, False):
            raise self._create_error(name, "true or false", value)
        return bool(boolean)


@dataclass(frozen=True)
class NumberOption(Option):
    low: float = 0
    high: float = math.inf
    is_integer: ClassVar[bool] = False

    def check(self, name: str, value: Any) -> Any:
        is_number = isinstance(value, Integral if self.is_integer else Real) and not isinstance(value, bool)
        if not (is_number and self.low <= value <= self.high and abs(value) < math.inf):
            bounds = f"of at least {self.low:g}" if self.high == math.inf else f"from {self.low:g} to {self.high:g}"
            raise self._create_error(name, f"a {'whole ' * self.is_integer}number {bounds}", value)
        return int(value) if self.is_integer else float(value)


class IntegerOption(NumberOption):
    is_integer = True


@dataclass(frozen=True)
class ChoiceOption(Option):
    choices: Sequence[str] = ()
    allows_callable: bool = False

    @property
    def accepted_values(self) -> Sequence[str]:
        return self.choices

    def check(self, name: str, value: Any) -> Any:
        if (self.allows_callable and callable(value)) or (isinstance(value, str) and value in self.choices):
            return value
        raise create_unknown_name_error(name, value, self.choices)


class NameOption(Option):
    """A name, such as a column's. A number is converted to a string, since a frame may have numeric labels."""

    def check(self, name: str, value: Any) -> str:
        if not isinstance(value, str | Real):
            raise self._create_error(name, "a name", value)
        return str(value)


class NameListOption(Option):
    """A sequence of names. A single name is accepted as a sequence of length one."""

    def check(self, name: str, value: Any) -> tuple[str, ...]:
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(NameOption().check(name, item) for item in items)


@dataclass(frozen=True)
class MappingOption(Option):
    """A mapping from column names to values, each of which `value_option` validates."""

    value_option: Option = field(default_factory=AnyOption)

    @property
    def accepted_values(self) -> Sequence[str]:
        return self.value_option.accepted_values

    def check(self, name: str, value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise self._create_error(name, "a mapping from columns to values", value)
        return {NameOption().check(name, key): self.value_option.check(name, item) for key, item in value.items()}


@dataclass(frozen=True)
class ValidatedOptions:
    """A dataclass that validates its fields on construction. A field may be None only if that is its default."""

    def __post_init__(self) -> None:
        for name, (option, optional) in self._get_option_fields().items():
            if (value := getattr(self, name)) is not None or not optional:
                object.__setattr__(self, name, option.check(name, value))

    @classmethod
    def declared_options(cls) -> dict[str, Option]:
        """Return the options by field name."""
        return {name: option for name, (option, _) in cls._get_option_fields().items()}

    @classmethod
    @cache
    def _get_option_fields(cls) -> dict[str, tuple[Option, bool]]:
        """Return each field's option, and whether the field may be None."""
        return {
            option_field.name: (
                option_field.metadata.get("option", AnyOption()),
                option_field.metadata.get("optional", True),
            )
            for option_field in fields(cls)
        }


def check_integer(name: str, value: Any, minimum: float = 0) -> int:
    return IntegerOption(low=minimum).check(name, value)


def check_timeout(name: str, value: Any) -> float | None:
    """Return a positive number of seconds, or None for no timeout."""
    return None if value is None else NumberOption(low=1e-6).check(name, value)
