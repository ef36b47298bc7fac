"""The execution context of one computation: its seed, thread count, stop flag and progress."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
from threadpoolctl import ThreadpoolController

from propter.core.arrays import Bools
from propter.core.errors import InputError

_POLL_SECONDS = 0.1

# Non-empty while Numba compiles. Compilation does not count towards a time limit.
COMPILING: list[object] = []


class AbandonedError(TimeoutError):
    """A task ignored the stop flag, and continues in a daemon thread that is never joined."""


class Progress(NamedTuple):
    """The current stage and its completed step count. `total` is None if it is unknown."""

    stage: str
    done: int = 0
    total: int | None = None


@dataclass
class Run:
    """The execution context of a method. Kernels poll `stop[0]`, and return their best solution once it is set."""

    seed: int = 0
    threads: int = 1
    stop: Bools = field(default_factory=lambda: np.zeros(1, np.bool_))
    progress: Progress = field(default_factory=lambda: Progress("Starting"))
    _memo: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    _parent: Run | None = field(default=None, init=False, repr=False)

    @property
    def stopped(self) -> bool:
        return bool(self.stop[0])

    def create_rng(self, *stream: int) -> np.random.Generator:
        """Return a generator that depends only on the seed and `stream`, not on the calling thread."""
        return np.random.default_rng([self.seed, *stream])

    def with_memo(self, memo: dict[Hashable, Any]) -> Run:
        """Return a child context that memoises in `memo`, which must belong to a single table."""
        child = replace(self, _memo=memo)
        child._parent = self
        return child

    def shared[R](self, key: Hashable, compute: Callable[[], R]) -> R:
        """Return `compute()`, memoised under `key` for the other points of a grid on the same table.

        A result that was computed after the stop flag was set may be incomplete, and is not stored.
        """
        if key not in self._memo:
            result = compute()
            if self.stopped:
                return result
            self._memo[key] = result
        return cast(R, self._memo[key])

    def report_progress(self, stage: str, done: int = 0, total: int | None = None) -> None:
        self.progress = Progress(stage, done, total)
        if self._parent is not None:
            self._parent.report_progress(stage, done, total)

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply `function` to each item on this run's threads, preserving their order."""
        items = list(items)
        if self.threads == 1 or len(items) < 2:
            return [function(item) for item in items]
        with limit_blas_threads(1), ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(function, items))

    def supervise[R](
        self,
        task: Callable[[], R],
        time_limit: float | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        grace_seconds: float = np.inf,
    ) -> R:
        """Return `task()`, run on another thread so that this one can call `on_progress` and handle Ctrl-C.

        The stop flag is set after `time_limit` seconds. `AbandonedError` is raised `grace_seconds` later.
        """
        future: Future[R] = Future()

        def run_task() -> None:
            try:
                with limit_blas_threads(self.threads):
                    future.set_result(task())
            except BaseException as error:
                future.set_exception(error)

        remaining_seconds = np.inf if time_limit is None else time_limit
        try:
            threading.Thread(target=run_task, daemon=True).start()
            while not future.done():
                poll_start = time.monotonic()
                wait([future], min(_POLL_SECONDS, max(remaining_seconds, 0.005)))
                remaining_seconds -= 0 if COMPILING else time.monotonic() - poll_start
                self.stop[0] |= remaining_seconds <= 0 and not future.done()
                if remaining_seconds < -grace_seconds:
                    raise AbandonedError
                if on_progress:
                    on_progress(self.progress)
        except BaseException:
            self.stop[0] = True
            raise
        return future.result()


def resolve_thread_count(n_jobs: int) -> int:
    """Return the thread count for `n_jobs`, in joblib's convention: -1 is every core, -2 all but one."""
    if n_jobs == 0:
        raise InputError("n_jobs= must be a number of threads, or -1 for every core; it is 0.")
    cpu_count = os.process_cpu_count() or 1
    return n_jobs if n_jobs > 0 else max(cpu_count + 1 + n_jobs, 1)


def limit_blas_threads(max_threads: int) -> AbstractContextManager[Any]:
    return _get_threadpool_controller().limit(limits=max_threads, user_api="blas")


@cache
def _get_threadpool_controller() -> Any:
    return ThreadpoolController()
