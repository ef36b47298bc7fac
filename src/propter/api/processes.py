"""`propter.process` and `propter.what_changed`."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self, override

import pandas as pd

from propter.api.derived import DerivedResult
from propter.api.supervision import run_supervised
from propter.core.delimited import format_frame_csv
from propter.core.diagnostics import Diagnostic
from propter.core.errors import create_unknown_name_error
from propter.core.files import FilePath
from propter.core.options import NameOption, NumberOption
from propter.core.outputs import write_files
from propter.core.run import Run
from propter.data.schema import Kind
from propter.discovery.knowledge_input import KnowledgeInput
from propter.discovery.source import select_file_paths
from propter.effects.effect import Effect
from propter.effects.estimand import Estimand, EstimationOptions
from propter.effects.estimation import estimate_effect
from propter.graph.knowledge import Knowledge
from propter.io.logs.options import LogOptions
from propter.methods import make_method
from propter.methods.base import Method
from propter.processes.analysis import Process
from propter.processes.causal_graph import discover_among_cases
from propter.processes.changes import PeriodComparison, compare_periods
from propter.processes.finding import DEFAULT_REDUCTION
from propter.processes.summary import ProcessSummary
from propter.report import process_text
from propter.report.commands import Flag, format_command
from propter.report.privacy import deidentify_process, is_person_column
lazy from propter.report.process_map import draw_map
lazy from propter.report.process_page import build_process_page_values

CUT_FRACTION = NumberOption(low=0.01, high=1)


@dataclass(frozen=True, eq=False, repr=False)
class ProcessResult(DerivedResult):
    """A `Result` over one row for each case, with what a manager could change. Saving also writes cases.csv.

    Attributes:
        findings: a frame of the changes that would gain most, each a cut by half. See `gains`.
        time: a frame of where the average case's hours go, step by step. Its `hours` add up to the duration.
        given: a frame of the attributes that cases arrive with, which cannot be intervened on.
        map: a frame of the arrows of the process map, each with its fraction of the cases and their mean wait.
        table: one row for each case.
        outcome: the column that was asked about.
    """

    table_file = "cases.csv"

    @property
    def process(self) -> ProcessSummary:
        """The same findings, as plain records."""
        return self.evidence.find(ProcessSummary.key)

    @property
    def outcome(self) -> str:
        return self.process.outcome

    @property
    def findings(self) -> pd.DataFrame:
        return self.gains(DEFAULT_REDUCTION)

    def gains(self, cut: float) -> pd.DataFrame:
        """Return the findings for a cut by another fraction, such as 0.2; or 1, to remove each cause altogether.

        `gain` is for the average case, between `low` and `high`, and `total` is for all the cases of the log. They
        are hours saved; or where `outcome` is not the duration, the change in that outcome.
        """
        return process_text.tabulate_findings(self.process, CUT_FRACTION.check("cut", cut))

    @property
    def time(self) -> pd.DataFrame:
        return pd.DataFrame(self.process.times).assign(hours=[step.hours for step in self.process.times])

    @property
    def given(self) -> pd.DataFrame:
        return process_text.tabulate_attribute_effects(self.process)

    @property
    def map(self) -> pd.DataFrame:
        return pd.DataFrame(self.process.links)

    def draw_map(self, path: FilePath) -> None:
        """Save the process map as SVG, PNG or PDF, according to the suffix."""
        write_files({Path(path): draw_map(self.process, Path(path).suffix.lower().lstrip("."))})

    @override
    def intervene(self, do: Mapping[str, Any], rows: int = 1000, seed: int = 0) -> pd.DataFrame:
        return self._calibrate_what_if(do, partial(super().intervene, rows=rows, seed=seed))

    @override
    def counterfactual(self, rows: Any, do: Mapping[str, Any], seed: int = 0) -> pd.DataFrame:
        return self._calibrate_what_if(do, partial(super().counterfactual, rows, seed=seed))

    def _calibrate_what_if(self, do: Mapping[str, Any], simulate_rows: Callable[..., pd.DataFrame]) -> pd.DataFrame:
        queries = self.process.queries
        return queries.calibrate_what_if(self, do, simulate_rows) if queries else simulate_rows(do)

    def _estimate_effect(self, estimand: Estimand, options: EstimationOptions) -> Effect:
        queries = self.process.queries
        return (queries.estimate_effect if queries else estimate_effect)(self, estimand, options)

    def _remove_identifiers(self) -> Self:
        evidence = [
            deidentify_process(self.process) if item is self.process else item for item in self.evidence.method_specific
        ]
        result = copy(self)  # Unlike `replace`, this keeps the cached `table`.
        vars(result)["evidence"] = replace(self.evidence, method_specific=evidence)
        return result

    def _build_extra_files(self, output_directory: Path) -> dict[str, str]:
        return super()._build_extra_files(output_directory) | {"findings.csv": format_frame_csv(self.findings)}

    def _get_page_options(self, outcome: str | None) -> dict[str, Any]:
        # The drivers of a category are those of one level, which the findings have already chosen.
        has_drivers = self.source.kinds.get(self.outcome, Kind.CATEGORY) != Kind.CATEGORY
        return {"outcome": outcome or (self.outcome if has_drivers else None)} | build_process_page_values(self.process)


def process(
    log: Any,
    outcome: str = "duration",
    *,
    method: str | Method = "auto",
    fixed: Sequence[str] = (),
    final: Sequence[str] = (),
    randomized: Sequence[str] = (),
    knowledge: Knowledge | FilePath | None = None,
    seed: int = 0,
    n_jobs: int = -1,
    time_limit: float | None = None,
    progress: bool = True,
    **options: Any,
) -> ProcessResult:
    """Find where the time goes in an event log, and what to change.

    Args:
        log: a frame with a row for each event, or the path of an XES file or of any table that propter reads.
        outcome: an attribute, an activity, a derived column, or "duration".

    Keyword Args:
        case, activity, resource, team: those columns, if their names are ambiguous.
        time: the column of timestamps, or a list of the columns of a date and a time of day.
        start, end: the same, for a log that says when work started and ended.
        lifecycle: the column that says whether a row starts or completes its activity.
        business_hours: count only these hours, such as "Mon-Fri 09:00-17:00"; or "auto", to infer them.
        late: attributes that appear on a case's first event, but were filled in only at its end.
        columns, ignore: use only these attributes, or leave these out.

    The other arguments are those of `discover`.

    Returns:
        A `ProcessResult`: the `findings`, the split of the `time`, and a causal graph over a `table` of cases.

    Example:
        >>> import propter
        >>> result = propter.process(propter.simulate_process(400).log, method="boss")
        >>> result.outcome, result.findings.kind[0]
        ('duration (hours)', 'wait')
    """
    log_options = LogOptions(**{name: options.pop(name) for name in options.keys() & LogOptions.declared_options()})
    configured_method = make_method(method, options, extra_suggestions=list(LogOptions.declared_options()))
    knowledge_input = KnowledgeInput(knowledge, Knowledge(fixed=fixed, final=final, randomized=randomized))
    outcome = NameOption().check("outcome", outcome)
    path = fspath(log) if isinstance(log, str | PathLike) else "LOG"
    command = format_command("process", path, [("outcome", outcome), *_list_flags(log_options)])

    def run_analysis(run: Run) -> ProcessResult:
        run.report_progress("Reading the log")
        diagnostics: list[Diagnostic] = []
        analysis = Process.from_log(log, log_options, outcome, diagnostics)
        cases = analysis.build_case_table(outcome, diagnostics)
        run.report_progress("Weighing the changes")
        summary = analysis.summarize(cases.outcome, command, diagnostics)
        discovery = discover_among_cases(cases, summary.effects or (), configured_method, knowledge_input, run)
        discovery.source.other_inputs += select_file_paths(log)
        names_teams = analysis.team_column is not None and not is_person_column(analysis.team_column)
        discovery.evidence.method_specific.append(replace(summary, names_teams=names_teams))
        diagnostics += discovery.diagnostics
        return ProcessResult.from_table(cases.table, replace(discovery, diagnostics=diagnostics))

    return run_supervised(run_analysis, seed, n_jobs, time_limit, progress)


@dataclass(frozen=True, repr=False)
class Changes:
    """Why cases took longer, or less long, in a later period than in an earlier one. It prints as a summary.

    Attributes:
        before, after: the mean hours of a case in each period.
        parts: a frame of `kind` (mix, how often, waiting, work), `subject`, `hours`, `low` and `high`. The hours add
            up to the difference.
        diagnostics: each decision taken about the log, as a `Diagnostic`.
        notes: the text of each diagnostic.
    """

    comparison: PeriodComparison
    diagnostics: list[Diagnostic]

    @property
    def notes(self) -> list[str]:
        return [*map(str, self.diagnostics)]

    @property
    def before(self) -> float:
        return self.comparison.before.hours

    @property
    def after(self) -> float:
        return self.comparison.after.hours

    @property
    def parts(self) -> pd.DataFrame:
        return process_text.tabulate_period_comparison(self.comparison)

    def __repr__(self) -> str:
        return process_text.format_period_comparison(self.comparison)


def what_changed(log: Any, split: Any = None, **options: Any) -> Changes:
    """Compare two periods of an event log, and attribute the difference to the mix of cases or to steps.

    Args:
        log: as for `process`, whose options for reading a log also apply.
        split: the date or time at which the later period starts. By default half of the cases arrive before it.

    Returns:
        The `Changes`.

    Example:
        >>> import propter
        >>> changes = propter.what_changed(propter.simulate_process(400).log, "2025-01-15")
        >>> bool(abs(changes.parts.hours.sum() - (changes.after - changes.before)) < 1e-6)
        True
    """
    for name in options.keys() - LogOptions.declared_options():
        raise create_unknown_name_error("option", name, LogOptions.declared_options())
    log_options, diagnostics = LogOptions(**options), list[Diagnostic]()
    comparison = compare_periods(
        Process.from_log(log, log_options, "", diagnostics), split, log_options.day_first, diagnostics
    )
    return Changes(comparison, diagnostics)


def _list_flags(options: LogOptions) -> list[Flag]:
    flags: list[Flag] = [("day-first", options.day_first), ("month-first", options.day_first is False)]
    flags += [("header", options.header), ("no-header", options.header is False)]
    for name in sorted(options.declared_options().keys() - {"day_first", "header"}):
        value = getattr(options, name)
        flags += [(name.replace("_", "-"), item) for item in (value if isinstance(value, tuple) else [value])]
    return flags
