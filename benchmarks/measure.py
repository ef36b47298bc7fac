"""Time and peak memory, of a function or of a command. Both need Linux."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

_REPEAT_BUDGET_SECONDS, _MAX_REPEATS = 0.4, 15


class Measurement(NamedTuple):
    value: Any
    seconds: float
    megabytes: float


def measure_once(function: Callable[[], Any]) -> Measurement:
    """Call `function` once. The memory is the increase in the process's peak."""
    ctypes.CDLL(None).malloc_trim(0)  # Memory that earlier work freed would hide this work's.
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _read_peak_megabytes(), time.perf_counter()
    value = function()
    return Measurement(value, time.perf_counter() - start, _read_peak_megabytes() - before)


def measure_best_of_repeats(function: Callable[[], Any]) -> Measurement:
    """Repeat a fast `function` within `_REPEAT_BUDGET_SECONDS`, and keep the minimum time."""
    first = measure_once(function)
    repeats: list[float] = []
    while len(repeats) < _MAX_REPEATS and sum(repeats) + min([first.seconds, *repeats]) < _REPEAT_BUDGET_SECONDS:
        repeats.append(timeit.timeit(function, number=1))
    return first._replace(seconds=min([first.seconds, *repeats]))


def _read_peak_megabytes() -> float:
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


class BenchmarkTimeout(BaseException):
    """Not an `Exception`, so that a peer cannot swallow it."""


def measure_best_threading(function: Callable[[], Any], timeout: float = 3600) -> Measurement:
    """Measure on one BLAS thread and on all, and keep the faster: NumPy's and SciPy's pools can contend.

    Raises `BenchmarkTimeout` if one thread takes over `timeout` seconds.
    """
    with threadpool_limits(1):
        single_threaded = measure_best_of_repeats(partial(call_with_timeout, timeout, function))
    with suppress(BenchmarkTimeout):
        threaded = measure_best_of_repeats(
            partial(call_with_timeout, single_threaded.seconds + _REPEAT_BUDGET_SECONDS, function)
        )
        return single_threaded._replace(seconds=min(single_threaded.seconds, threaded.seconds))
    return single_threaded


def call_with_timeout(seconds: float, function: Callable[[], Any]) -> Any:
    def raise_timeout(*_: Any) -> None:
        raise BenchmarkTimeout

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return function()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


# A child inherits its parent's peak, so a small process starts the command and reports on it.
_MONITOR_SCRIPT = """import os, subprocess, sys, time
start, child = time.perf_counter(), subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(status, time.perf_counter() - start, usage.ru_maxrss / 1024)"""


def measure_command(
    directory: Path, program: str, *arguments: Any, repeats: int = 1, **environment: str
) -> tuple[float, float]:
    """Return the seconds and peak megabytes of one of this environment's programs."""

    def run_once() -> tuple[float, float]:
        command_line = [
            sys.executable,
            "-Sc",
            _MONITOR_SCRIPT,
            Path(sys.executable).with_name(program),
            *map(str, arguments),
        ]
        process = subprocess.run(
            command_line, cwd=directory, env=os.environ | environment, capture_output=True, text=True
        )
        status, seconds, megabytes = map(float, process.stdout.split())
        if status:
            raise RuntimeError(f"{arguments} failed: {process.stderr}")
        return seconds, megabytes

    return min(run_once() for _ in range(repeats))
