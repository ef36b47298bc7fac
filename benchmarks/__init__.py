"""Benchmarks. Run `python -m benchmarks --help` from the root of a checkout."""

from collections.abc import Callable, Iterable
from importlib import import_module

SUITES = {
    "race": "speed and accuracy beside the fastest peer, on the jobs that peers are known for",
    "scale": "every method and command on small and large inputs",
    "accuracy": "the default method against the peers, over simulated regimes; its calibration",
    "public": "public data with known answers",
    "papers": "the papers' tables and figures",
    "ablation": "what each part of Enes contributes",
    "feedback": "LiNG-DG on simulated cyclic models",
    "tuning": "the criteria of tune, each method's default, and the speed of a study",
    "answers": "the coverage of effects, and simulated processes",
}


def every_table(suites: Iterable[str] = SUITES) -> dict[str, Callable]:
    """By the name of its place in docs/benchmarks.md."""
    modules = {suite: import_module(f"{__name__}.{suite}") for suite in suites}
    return {f"{suite} {name}": table for suite, module in modules.items() for name, table in module.TABLES.items()}
