"""The strings that denote a missing value."""

import re

# Missing in a column of any type.
ALWAYS_MISSING_TOKENS = frozenset(
    ["", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "#N/A", "?", "\\N", "missing"]
)
# The rest are missing in a numeric column. In a text column, "NA" may be a region and "none" a level.
MISSING_TOKENS = ALWAYS_MISSING_TOKENS | {"NA", "na"}
_MISSING_PATTERN = re.compile(r"none|nil|unknown|missing|null|nan|n\.?[/ ]?[ad]\.?|#\S+|[-–—.?*\s]*", re.IGNORECASE)


def is_missing_token(cell: str) -> bool:
    """Return whether `cell` denotes a missing value in a numeric column."""
    return (cell := cell.strip()) in MISSING_TOKENS or bool(_MISSING_PATTERN.fullmatch(cell))
