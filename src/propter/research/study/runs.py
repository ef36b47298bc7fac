"""Executing a study, from its plan to a table with a row for each run."""

import logging
import pickle
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

import pandas as pd

from propter.core.errors import InputError
from propter.core.executors import iter_outcomes, shut_down_idle_workers
from propter.core.formatting import format_count
from propter.core.outputs import OutputDirectory
from propter.core.run import AbandonedError, Run
from propter.research.study.plan import Batch, StudyPlan
from propter.research.study.redaction import format_redacted_error
from propter.research.study.store import RunResult, Store
from propter.research.study.worker import SCORES, TIMED_OUT, run_batch

_NUMERIC_COLUMNS = (*SCORES, "empty_shd", "edges", "seconds")
_COLUMNS = {
    "dataset": str,
    "table": str,
    "simulated": bool,
    "columns": int,
    "seed": int,
    "method": str,
    "options": str,
    "in_grid": bool,
    "is_default": bool,
    "status": str,
    "error": str,
    **dict.fromkeys(_NUMERIC_COLUMNS, float),
}
TEXT_COLUMNS = [name for name, dtype in _COLUMNS.items() if dtype is str]
_CHUNK_ROW_COUNT = 5000

_last_digests: dict[str, str | None] = {}


class ChunkedRuns:
    """The table of runs in compressed chunks, so that a study is summarised and written in bounded memory."""

    def __init__(self, rows: Iterator[tuple[Any, ...]]) -> None:
        self._chunks: list[bytes] = []
        while (chunk_rows := list(islice(rows, _CHUNK_ROW_COUNT))) or not self._chunks:
            chunk = pd.DataFrame(chunk_rows, columns=list(_COLUMNS)).astype(_COLUMNS)
            self._chunks.append(zlib.compress(pickle.dumps(chunk)))

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (pickle.loads(zlib.decompress(chunk)) for chunk in self._chunks)


def execute_plan(plan: StudyPlan, destination: OutputDirectory | None, run: Run, scheduler: str | None) -> ChunkedRuns:
    """Runs that are already in the destination's store are not repeated, unless their worker was at fault."""
    _stop_stale_workers(plan)
    with closing(Store(destination)) as store:
        completed_count, total, retry_errors = (
            0,
            sum(len(batch.settings) for batch in _list_pending_batches(plan, store)),
            Counter[str](),
        )
        finished = iter_outcomes(
            run_batch,
            _list_pending_batches(plan, store),
            run,
            scheduler,
            isolated=True,
            before_waiting=store.save_if_due,
        )
        for batch, batch_results in finished:
            batch_results = (
                [_describe_failure(batch_results)] * len(batch.settings)
                if isinstance(batch_results, BaseException)
                else batch_results
            )
            for key, run_result in zip(batch.settings, batch_results, strict=True):
                store.put(key, run_result)
            retry_errors.update(run_result["error"] for run_result in batch_results if run_result.get("retry"))
            run.report_progress("Running the study", completed_count := completed_count + len(batch_results), total)
        store.save()
        if retry_errors:
            logging.getLogger("propter").warning(
                f"{format_count(retry_errors.total(), 'run')} failed on a worker. A failed run counts as the "
                f"empty graph, and a rerun tries these again. {retry_errors.most_common(1)[0][0]}"
            )
        return ChunkedRuns(_generate_rows(plan, store))


def _stop_stale_workers(plan: StudyPlan) -> None:
    """The user may have edited a method since the workers of the last study imported it."""
    digests = plan.digests
    if any(_last_digests.get(name, digest) != digest for name, digest in digests.items()):
        shut_down_idle_workers()
    _last_digests.update(digests)


def _list_pending_batches(plan: StudyPlan, store: Store) -> Iterator[Batch]:
    for _, group in groupby(plan.iterate_batches(), lambda batch: batch.table):
        batches = list(group)
        stored = store.get(key for batch in batches for key in batch.settings)
        completed_keys = {key for key, run_result in stored.items() if not run_result.get("retry")}
        for batch in batches:
            if settings := {key: setting for key, setting in batch.settings.items() if key not in completed_keys}:
                yield replace(batch, settings=settings)


def _describe_failure(error: BaseException) -> RunResult:
    """Return the result of each run in a batch whose worker failed."""
    if isinstance(error, AbandonedError):
        return TIMED_OUT
    if isinstance(error, InputError):
        return {"status": "refused", "error": format_redacted_error(error), "retry": True}
    return {"status": "crashed", "error": f"The worker died ({type(error).__name__}).", "retry": True}


def _generate_rows(plan: StudyPlan, store: Store) -> Iterator[tuple[Any, ...]]:
    for table, settings in plan.iterate_runs():
        table_fields = table.name, table.description, table.is_simulated, table.column_count, table.seed
        stored = store.get(keys := [setting.compute_key(table) for setting in settings])
        for key, setting in zip(keys, settings, strict=True):
            if (run_result := stored.get(key)) is None:  # The study was interrupted.
                return
            if "empty_shd" not in run_result:
                run_result["empty_shd"] = table.true_edge_count
            setting_fields = setting.label, setting.options, setting.in_grid, setting.is_default
            yield (
                *table_fields,
                *setting_fields,
                run_result["status"],
                run_result.get("error", ""),
                *map(run_result.get, _NUMERIC_COLUMNS),
            )
