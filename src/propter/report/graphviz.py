"""Runs Graphviz without its warnings."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy import pygraphviz

_LOCK = threading.RLock()


def run_graphviz(source: str, program: str, format: str) -> bytes:
    """Lay out the DOT text `source` with `program`, and return the output in `format`."""
    with _suppress_stderr():
        return bytes(pygraphviz.AGraph(string=source).draw(format=format, prog=program))


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Redirect file descriptor 2, to which Graphviz warns of large graphs, and its Fontconfig of newer syntax."""
    with _LOCK, Path(os.devnull).open("wb") as null_device:
        original_descriptor = os.dup(2)
        os.dup2(null_device.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original_descriptor, 2)
            os.close(original_descriptor)
