"""Formatting of names, counts and numbers in messages."""

from collections.abc import Iterable


def format_names(names: Iterable[str], limit: int = 8) -> str:
    """Return `names` quoted and joined, as in 'a', 'b' and 'c'. Those after the first `limit` are only counted."""
    quoted = [repr(str(name)) for name in names]
    if len(quoted) > limit:
        quoted[limit:] = [f"{len(quoted) - limit} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def format_count(count: int, noun: str) -> str:
    """Return `count` with its pluralised `noun`: 1 edge, or 1,200 edges."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_number(value: float | None) -> str:
    """Return `value` to three significant digits, or as an integer from a thousand to a billion. NaN gives ""."""
    if value is None or value != value:
        return ""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"
