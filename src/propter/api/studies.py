"""`propter.study`."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from propter.api.supervision import run_supervised
from propter.core.delimited import format_frame_csv, unescape_formula
from propter.core.errors import InputError
from propter.core.files import FilePath, read_bytes
from propter.core.outputs import OutputDirectory, recover_pending_save
from propter.report.study_page import render_study_page
from propter.research.study.plan import StudyPlan
from propter.research.study.runs import TEXT_COLUMNS, execute_plan
from propter.research.study.spec import load_spec
from propter.research.study.summary import select_best_methods, summarize_runs


@dataclass(frozen=True, eq=False)
class Study:
    """The results of a simulation study.

    Attributes:
        runs: one row for each data set, seed, method and setting.
        summary: each method's best, sim_mean, default and worst value of the metric on each data set.
        preferences: for each data set, the method to prefer under each of those scenarios.
    """

    _run_frames: Iterable[pd.DataFrame] = field(repr=False)
    summary: pd.DataFrame

    @cached_property
    def runs(self) -> pd.DataFrame:
        return pd.concat(self._run_frames, ignore_index=True)

    @property
    def preferences(self) -> pd.DataFrame:
        return select_best_methods(self.summary)

    @classmethod
    def read(cls, folder: FilePath) -> Self:
        """Load the output directory of a finished study, from this release or an earlier one."""
        recover_pending_save(folder)
        return cls([_read_table(Path(folder) / "runs.csv")], _read_table(Path(folder) / "summary.csv"))


def study(
    spec: FilePath | Mapping[str, Any],
    out: FilePath | None = None,
    *,
    force: bool = False,
    n_jobs: int = -1,
    scheduler: str | None = None,
    progress: bool = True,
) -> Study:
    """Run every method and setting on every data set.

    Args:
        spec: a TOML file, or a mapping with the same keys. docs/studies.md lists them.
        out: the output directory for runs.csv, summary.csv and report.html. Runs already stored there are not repeated.
        force: replace files of those names even if propter did not write them. An input is never replaced.
        n_jobs: the number of local processes; -1 is one for each core.
        scheduler: the address of a Dask scheduler. By default the runs go to local processes.
        progress: show a progress bar on a terminal.

    Returns:
        A `Study`, with a row for each run and a summary.

    Example:
        >>> spec = {"seeds": 5, "simulations": [{"nodes": [10, 20]}], "methods": ["pc", "boss"]}
        >>> propter.study(spec, "out/first").summary  # doctest: +SKIP
    """
    study_spec = load_spec(spec)
    plan = StudyPlan(study_spec)
    destination = None if out is None else OutputDirectory(out, force, (spec, *plan.inputs))
    if destination:
        destination.check_writable(["runs.csv", "summary.csv", "report.html"])
    runs = run_supervised(lambda run: execute_plan(plan, destination, run, scheduler), 0, n_jobs, None, progress)
    result = Study(runs, summarize_runs(runs, study_spec.metric))
    if destination:
        page = render_study_page(study_spec.title, study_spec.metric, runs, result.summary, result.preferences)
        lines = (format_frame_csv(frame, header=not index) for index, frame in enumerate(runs))
        destination.write({"runs.csv": lines, "summary.csv": format_frame_csv(result.summary), "report.html": page})
    return result


def _read_table(path: Path) -> pd.DataFrame:
    text_dtypes = dict.fromkeys([*TEXT_COLUMNS, "sim_mean_options"], str)
    try:
        table = pd.read_csv(io.BytesIO(read_bytes(path)), dtype=text_dtypes, keep_default_na=False, na_values=[""])
    except (pd.errors.ParserError, pd.errors.EmptyDataError, UnicodeError) as error:
        raise InputError(f"{path} is not a study's table: {error}") from error
    return table.assign(
        **{name: table[name].fillna("").map(unescape_formula) for name in TEXT_COLUMNS if name in table}
    )
