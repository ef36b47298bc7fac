"""The run context of a public function."""

from collections.abc import Callable

from propter.core.options import check_integer, check_timeout
from propter.core.run import Run, resolve_thread_count
from propter.report.progress import display_progress


def run_supervised[T](task: Callable[[Run], T], seed: int, n_jobs: int, time_limit: float | None, progress: bool) -> T:
    """Run `task` with a progress bar, a time limit and prompt handling of Ctrl-C."""
    time_limit = check_timeout("time_limit", time_limit)
    run = Run(check_integer("seed", seed), resolve_thread_count(check_integer("n_jobs", n_jobs, minimum=-1024)))
    with display_progress(progress) as show_progress:
        return run.supervise(lambda: task(run), time_limit, show_progress)
