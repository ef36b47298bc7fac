"""A node is a variable at a lag. Its name encodes both: `x` is the present, and `x[t-2]` two steps earlier."""

import re
from typing import NamedTuple, Self
from unicodedata import normalize

_LAGGED_NAME = re.compile(r"(.+)\[t-([1-9]\d{0,8})\]", re.DOTALL | re.ASCII)


class Node(NamedTuple):
    variable: str
    lag: int = 0

    @classmethod
    def parse(cls, name: str) -> Self:
        match = _LAGGED_NAME.fullmatch(name)
        return cls(match[1], int(match[2])) if match else cls(name)

    @property
    def name(self) -> str:
        return f"{self.variable}[t-{self.lag}]" if self.lag else self.variable


def normalize_name(name: str) -> str:
    """Return a key shared by visually identical names: Unicode NFC, with no-break spaces replaced by spaces."""
    return normalize("NFC", name).replace("\u00a0", " ")
