"""Progress display on standard error, which starts only after a delay."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache

lazy from rich import progress as rich_progress
lazy from rich.console import Console

from propter.core.run import Progress

type ProgressCallback = Callable[[Progress], None]

_BAR_DELAY_SECONDS = 1.0
_LOG_INTERVAL_SECONDS = 15.0

_redirected_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


@contextmanager
def redirect_progress(callback: ProgressCallback) -> Iterator[None]:
    """Send the progress of work started in this context to `callback` instead of a bar. It may raise to cancel."""
    with _redirected_callback.set(callback):
        yield


@contextmanager
def display_progress(is_enabled: bool) -> Iterator[ProgressCallback | None]:
    """Yield a callback that updates a bar on a terminal or in a notebook, and otherwise logs a line periodically."""
    is_interactive = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    next_output_time = time.monotonic() + (_BAR_DELAY_SECONDS if is_interactive else _LOG_INTERVAL_SECONDS)

    @cache
    def start_bar() -> ProgressCallback:
        columns = (
            rich_progress.TextColumn("{task.description}", markup=False),
            rich_progress.BarColumn(),
            rich_progress.TimeElapsedColumn(),
        )
        bar = stack.enter_context(rich_progress.Progress(*columns, console=Console(stderr=True), transient=True))
        task = bar.add_task("", total=None)
        return lambda state: bar.update(task, description=state.stage, completed=state.done, total=state.total)

    def show_progress(state: Progress) -> None:
        nonlocal next_output_time
        if time.monotonic() < next_output_time:
            return
        if is_interactive:
            start_bar()(state)
        else:
            print(state.stage + (f": {state.done:,} of {state.total:,}" if state.total else ""), file=sys.stderr)
            next_output_time += _LOG_INTERVAL_SECONDS

    with ExitStack() as stack:
        yield _redirected_callback.get() or (show_progress if is_enabled else None)
