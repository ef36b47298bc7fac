"""Tables of figures as Markdown, and their marked blocks in the manual.

A table is a generator: it yields its header, then its rows, so that a long run shows what it has so far.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from propter.core.formatting import format_number

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
Rows = Iterator[Sequence[Any]]


def format_markdown(rows: Rows) -> Iterator[str]:
    header = next(rows)
    yield from (_format_row(header), "|" + "---|" * len(header))
    yield from map(_format_row, rows)


def _format_row(cells: Iterable[Any]) -> str:
    return "| " + " | ".join(map(format_cell, cells)) + " |"


def format_cell(value: Any) -> str:
    return format_number(value) if value is None or isinstance(value, float | np.floating) else str(value)


def mark_if_missed(value: Any, meets_target: bool) -> str:
    """Return the formatted `value`, in bold if it misses its target."""
    return format_cell(value) if meets_target else f"**{format_cell(value)}**"


def record_table(name: str, lines: list[str]) -> None:
    _replace_block(_find_page(name), name, lines)
    _replace_block(README, "headline", format_headline())


def _compile_block_pattern(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)


def _find_page(name: str) -> Path:
    for page in sorted(ROOT.glob("docs/**/*.md")):
        if _compile_block_pattern(name).search(page.read_text("utf-8")):
            return page
    raise LookupError(f"No page has a block for the table {name!r}.")


def _replace_block(path: Path, name: str, lines: list[str]) -> None:
    path.write_text(
        _compile_block_pattern(name).sub(lambda _: "\n".join([*lines, ""]), path.read_text("utf-8"), count=1), "utf-8"
    )


def read_recorded_table(name: str) -> list[dict[str, str]]:
    lines = _compile_block_pattern(name).search(_find_page(name).read_text("utf-8"))[0].replace("**", "").splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def format_headline() -> list[str]:
    """Return the README's figures, from the recorded tables."""
    mean = next(row for row in read_recorded_table("accuracy regimes") if row["regime"].startswith("mean"))
    own_errors, *peer_errors, _ = map(float, list(mean.values())[1:])
    ratios = [float(row["ratio"].removeprefix("over ")) for row in read_recorded_table("race peers")]
    default, with_roots, *peer_rows = read_recorded_table("public peers")
    best_peer, errors_column = max(peer_rows, key=lambda row: float(row["F1"])), "errors an edge (empty graph: 1)"
    kernel_peer_errors = float(read_recorded_table("accuracy nonlinear")[0]["andrey-core pc, kernel test"])
    return [
        f"- On public tables with known graphs, its mean F1 over families is {float(default['F1']):.2f}, with "
        f"{float(default[errors_column]):.2f} errors for each true edge; the empty graph makes 1. "
        f"The best of {len(peer_rows)} peers has {float(best_peer['F1']):.2f} and "
        f"{float(best_peer[errors_column]):.2f}. Told the columns with no cause, it reaches "
        f"{float(with_roots['F1']):.2f}. Its design was chosen on these tables, so expect less on others.",
        f"- On simulations with the mechanisms that it was trained on, it makes {own_errors:.2f} errors for each true "
        f"edge. The best linear peer makes {min(peer_errors):.2f}, and a nonlinear one {kernel_peer_errors:.2f} on "
        "smaller tables.",
        f"- On {len(ratios)} standard jobs it is {min(ratios):.2g} to {max(ratios):.0f} times as fast as the fastest "
        f"peer in Python; the median is {np.median(ratios):.0f}.",
    ]
