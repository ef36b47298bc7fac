"""Executing a batch of runs in a worker. An error in a run becomes that run's result."""

import time
from contextlib import suppress
from typing import NamedTuple

from propter.core.errors import InputError
from propter.core.run import AbandonedError, Run
from propter.discovery.pipeline import DiscoveryProblem
from propter.graph.graph import Graph
from propter.graph.knowledge import Knowledge
from propter.graph.metrics import compare_graphs, has_lags
from propter.methods.base import Method
from propter.research.study.plan import Batch, Setting
from propter.research.study.provenance import StaleCopyError, check_copies
from propter.research.study.redaction import format_redacted_error
from propter.research.study.spec import METRICS
from propter.research.study.store import RunResult

SCORES = (*METRICS, "f1", "precision", "recall")
TIMED_OUT: RunResult = {"status": "timed out"}
_GRACE_SECONDS = 1.0
# These come from the worker's machine, not from the method or the table.
_TRANSIENT_ERRORS = (StaleCopyError, OSError, MemoryError, ImportError)


class _LoadedTable(NamedTuple):
    problem: DiscoveryProblem
    truth: Graph
    seed: int


_table_cache: dict[tuple[str, str], _LoadedTable] = {}


def run_batch(batch: Batch) -> list[RunResult]:
    """Raises `AbandonedError` if a method ignored the stop flag, since it still holds a core."""
    first, *others = batch.settings.values()
    run_result = _run_setting(batch, first)
    if run_result == TIMED_OUT and not _load_table(batch).problem.has_cached_stage(first.method, batch.table.seed):
        return [TIMED_OUT] * len(batch.settings)  # The shared work would only run out of time again.
    return [run_result, *(_run_setting(batch, setting) for setting in others)]


def _run_setting(batch: Batch, setting: Setting) -> RunResult:
    try:
        check_copies(setting.method, setting.digests, batch.study_id)
        try:
            return _fit_and_score(_load_table(batch), setting.method, batch.time_limit)
        finally:  # A file may have changed during the run.
            check_copies(setting.method, setting.digests, batch.study_id)
    except AbandonedError:
        raise
    except Exception as error:
        return _describe_failure(error, batch, setting.method)


def _describe_failure(error: Exception, batch: Batch, method: Method) -> RunResult:
    data = None
    if isinstance(error, StaleCopyError):
        _table_cache.clear()  # Work that is shared between runs may be based on the stale copy.
    elif batch.table.files:
        with suppress(InputError):
            data = batch.table.load()[0]
    status = "refused" if isinstance(error, InputError) else "crashed"
    is_transient = isinstance(error, _TRANSIENT_ERRORS) or isinstance(error.__cause__, _TRANSIENT_ERRORS)
    return {"status": status, "error": format_redacted_error(error, method, data), "retry": is_transient}


def _load_table(batch: Batch) -> _LoadedTable:
    table, key = batch.table, (batch.study_id, batch.table.identity)
    if (loaded := _table_cache.get(key)) is None:
        data, truth = table.load()
        loaded = _LoadedTable(
            DiscoveryProblem.from_data(data, table.get_options(data), Knowledge(), Run()), truth, table.seed
        )
        _table_cache.clear()
        _table_cache[key] = loaded
    return loaded


def _fit_and_score(loaded: _LoadedTable, method: Method, time_limit: float | None) -> RunResult:
    problem, truth, seed = loaded
    run, start = Run(seed), time.perf_counter()
    fit = run.supervise(lambda: problem.fit(method, run)[1], time_limit, grace_seconds=_GRACE_SECONDS)
    seconds = time.perf_counter() - start
    if run.stopped:
        return TIMED_OUT
    graph = problem.build_graph(fit)
    graph = graph.summary() if problem.source.design.lags and not has_lags(truth) else graph
    scores = compare_graphs(graph, truth)
    metrics = {name: getattr(scores, name) for name in (*SCORES, "empty_shd")}
    return {"status": "done", "edges": len(graph.edges), "seconds": seconds, **metrics}
