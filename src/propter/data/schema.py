"""The types that a variable can have, and the size of the smallest usable table."""

from enum import StrEnum

MIN_ROWS = 4


class Kind(StrEnum):
    """A variable's measurement type. A rating is ordinal, and a category is nominal."""

    CONTINUOUS = "continuous"
    COUNT = "count"
    RATING = "rating"
    BINARY = "binary"
    CATEGORY = "category"
    DATE = "date"


DISCRETE_KINDS = frozenset({Kind.RATING, Kind.BINARY, Kind.CATEGORY})
