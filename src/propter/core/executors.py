"""Execution of independent tasks on threads, local processes or a Dask cluster, through one interface."""

import atexit
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
lazy from importlib.metadata import version

lazy from distributed import Client
lazy from distributed.client import ClosedClientError
lazy from distributed.utils import silence_logging_cmgr
lazy from joblib.externals.loky import ProcessPoolExecutor

from propter.core.errors import InputError
from propter.core.extras import require_extra
from propter.core.run import AbandonedError, Run, limit_blas_threads

_MAX_TASKS_PER_WORKER = 4
_IDLE_TIMEOUT_SECONDS = 10
_SINGLE_THREAD_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class _Pool(NamedTuple):
    submit: Callable[..., Future[Any]]
    worker_count: int
    restart: Callable[[], None] = lambda: None  # Only local processes can be killed during a task.
    check_connection: Callable[[], None] = lambda: None


def iter_outcomes[T, R](
    function: Callable[[T], R],
    tasks: Iterable[T],
    run: Run,
    scheduler: str | None = None,
    isolated: bool = False,
    before_waiting: Callable[[], None] = lambda: None,
) -> Iterator[tuple[T, R | BaseException]]:
    """Yield each task with its result or exception, in order of completion. `tasks` is consumed lazily.

    `isolated` runs local tasks in worker processes, so that a crash is reported as that task's exception, and an
    abandoned task can be killed. `before_waiting` is called whenever every completed task has been yielded.
    """
    pending, crashed, needs_restart = iter(tasks), list[T](), False
    running: dict[Future[R], T] = {}
    with _open_pool(run.threads, scheduler, isolated) as pool:
        while not run.stopped:
            if needs_restart and not running:
                pool.restart()
                needs_restart = False
            # A crash fails every running task. They are retried one at a time, to identify the one that caused it.
            is_retry = bool(crashed) and not running
            capacity = 0 if crashed or needs_restart else _MAX_TASKS_PER_WORKER * pool.worker_count - len(running)
            for task in [crashed.pop()] if is_retry else islice(pending, capacity):
                try:
                    running[pool.submit(function, task)] = task
                except BrokenExecutor:
                    crashed.append(task)
                    needs_restart = True
            if not running and not crashed:
                return
            before_waiting()
            pool.check_connection()
            for future in wait(running, None if is_retry else 0.1, FIRST_COMPLETED).done:
                task, error = running.pop(future), future.exception()
                needs_restart |= isinstance(error, AbandonedError | BrokenExecutor)
                if isinstance(error, BrokenExecutor) and not is_retry:
                    crashed.append(task)
                else:
                    yield task, error or future.result()
        pool.restart()
        for future in running:
            future.cancel()


def iter_results[T, R](
    function: Callable[[T], R], tasks: Iterable[T], run: Run, scheduler: str | None = None, isolated: bool = False
) -> Iterator[tuple[T, R]]:
    """Yield each task with its result, in order of completion. Raise the first exception of any task."""
    for task, outcome in iter_outcomes(function, tasks, run, scheduler, isolated):
        if isinstance(outcome, BaseException):
            raise outcome
        yield task, outcome


@cache
def get_package_version() -> str:
    return version("propter")


def _run_in_worker[T, R](expected_version: str, function: Callable[[T], R], task: T) -> R:
    _check_worker_version(get_package_version(), expected_version)
    # Otherwise the first worker to use JAX allocates three quarters of the GPU's memory, and the next one fails.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return function(task)


def _check_worker_version(worker_version: object, expected_version: str) -> None:
    """`worker_version` is an exception if propter is not installed on the worker."""
    if worker_version != expected_version:
        installed = f"propter {worker_version}" if isinstance(worker_version, str) else "no propter"
        raise InputError(
            f"A worker has {installed}. Install release {expected_version} on every worker, and restart them."
        )


def _open_pool(worker_count: int, scheduler: str | None, isolated: bool) -> AbstractContextManager[_Pool]:
    if scheduler is not None:
        return _open_dask_pool(scheduler)
    return _open_process_pool(worker_count) if isolated else _open_thread_pool(worker_count)


@contextmanager
def _open_thread_pool(worker_count: int) -> Iterator[_Pool]:
    with limit_blas_threads(1), ThreadPoolExecutor(worker_count) as executor:
        yield _Pool(executor.submit, worker_count)


class _WorkerProcesses:
    """A private loky executor. joblib's reusable one is global, and breaks if other code reconfigures it."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self.inherited_paths = Path.cwd(), [*sys.path]
        self._executor: Executor | None = None

    def submit[T, R](self, function: Callable[[T], R], task: T) -> Future[R]:
        self._executor = self._executor or ProcessPoolExecutor(
            self.worker_count, timeout=_IDLE_TIMEOUT_SECONDS, env=_SINGLE_THREAD_ENVIRONMENT
        )
        return self._executor.submit(_run_in_worker, get_package_version(), function, task)

    def kill(self) -> None:
        """Kill the processes. The next `submit` starts new ones."""
        if self._executor:
            self._executor.shutdown(kill_workers=True)  # type: ignore[call-arg]
        self._executor = None


# Workers take a second or two to import their modules, so idle ones are kept for reuse.
_idle_workers: list[_WorkerProcesses] = []


@atexit.register
def shut_down_idle_workers() -> None:
    with suppress(IndexError):
        while True:
            _idle_workers.pop().kill()


@contextmanager
def _open_process_pool(worker_count: int) -> Iterator[_Pool]:
    # joblib mistakes the memory of a loaded compiler for a leak, and replaces the worker. No task is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given", UserWarning, "joblib")
    processes = _WorkerProcesses(worker_count)
    with suppress(IndexError):
        idle = _idle_workers.pop()
        if (idle.worker_count, idle.inherited_paths) == (worker_count, processes.inherited_paths):
            processes = idle
        else:
            idle.kill()
    try:
        yield _Pool(processes.submit, worker_count, processes.kill)
    except BaseException:
        processes.kill()
        raise
    _idle_workers.append(processes)


@contextmanager
def _open_dask_pool(scheduler: str) -> Iterator[_Pool]:
    require_extra("cluster", "A scheduler")

    def check_connection() -> None:
        if client.status != "running" or client.scheduler_comm is None or client.scheduler_comm.closed():
            raise ConnectionError

    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the Dask scheduler at {scheduler}: {error}") from error
    try:
        with silence_logging_cmgr(logging.WARNING):
            # A worker of another version may fail to deserialise a task, so connected workers are checked first.
            for worker_version in client.run(version, "propter", on_error="return").values():
                _check_worker_version(worker_version, get_package_version())
            submit = partial(client.get_executor(pure=False).submit, _run_in_worker, get_package_version())
            yield _Pool(submit, max(sum(client.nthreads().values()), 1), check_connection=check_connection)
    except (OSError, CancelledError, ClosedClientError) as error:
        raise InputError(f"Lost the Dask scheduler at {scheduler}. Start it again, and rerun.") from error
    finally:
        # A client that is closed while it reconnects raises, and logs tracebacks that would hide the message.
        with silence_logging_cmgr(logging.CRITICAL), suppress(OSError, CancelledError):
            client.close()
