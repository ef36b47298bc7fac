"""Discovering the suites, and computing their tables."""

import logging
import pkgutil
from collections.abc import Callable, Iterable
from importlib import import_module

from threadpoolctl import threadpool_limits

import benchmarks
from benchmarks.page import format_markdown
from benchmarks.tables import NoPublicDataError

# The tables that report time or memory, by the start of their names.
_TIMED = (
    "effects speed",
    "estimators speed",
    "feedback large",
    "heterogeneity public",
    "heterogeneity speed",
    "papers gagan",
    "papers study",  # Its runs have a time limit.
    "processes speed",
    "questions correction",
    "race",
    "reading",
    "scale",
    "series race",
    "series scale",
    "tuning speed",
)

_MODULES = [
    import_module(f"benchmarks.{module_info.name}")
    for module_info in pkgutil.iter_modules(benchmarks.__path__)
    if module_info.name not in ("__main__", "suites")
]
# A suite is a module with `TABLES`. Its docstring's first line says what it measures.
SUITES = {module.__name__.rpartition(".")[2]: module for module in _MODULES if hasattr(module, "TABLES")}


def list_tables(suites: Iterable[str] = SUITES) -> dict[str, Callable]:
    """Return the table generators by the name of their block in the manual."""
    return {f"{suite} {name}": table for suite in suites for name, table in SUITES[suite].TABLES.items()}


def is_timed(name: str) -> bool:
    return name.startswith(_TIMED)


def compute_table(name: str, jobs: int, **options: int) -> list[str]:
    """Return the table's lines, or none if its data is absent. A table that runs alone is printed row by row."""
    logging.getLogger("propter").setLevel(logging.ERROR)
    lines: list[str] = []
    try:
        with threadpool_limits(1 if jobs > 1 else None):
            for line in format_markdown(list_tables()[name](**options)):
                lines.append(line)
                if jobs == 1:
                    print(line, flush=True)
    except NoPublicDataError as error:
        print(f"Skipped: {error}")
        return []
    if jobs > 1:
        print("\n".join(lines), flush=True)
    return lines
