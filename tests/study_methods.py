"""Users' own methods, importable by the workers of a study."""

import os
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import propter


@dataclass(frozen=True)
class Faulty(propter.Method):
    name = "faulty"

    behaviour: str = "succeed"
    trigger: str = ""

    def fit(self, table, constraints, run):
        if self.behaviour == "raise":
            raise RuntimeError("no")
        if self.behaviour == "die" or (self.trigger and _consume_trigger(self.trigger)):
            os._exit(1)
        if self.behaviour == "succeed" and any(thread.name == "hung" for thread in threading.enumerate()):
            raise RuntimeError("an abandoned run is still here")
        if self.behaviour == "hang":
            threading.current_thread().name = "hung"
        time.sleep({"hang": 60, "slow": 0.05}.get(self.behaviour.rstrip("0123456789"), 0))
        return propter.Fit(np.zeros((table.column_count, table.column_count), np.int8))


@dataclass(frozen=True)
class SharingWork(propter.Method):
    """Leaves a file for each time that it does its costly work."""

    name = "sharing-work"
    late_options = ("threshold",)

    directory: str = ""
    penalty: int = 0
    threshold: int = 0

    def fit(self, table, constraints, run):
        run.shared(self.costly_part, lambda: os.close(tempfile.mkstemp(dir=self.directory)[0]))
        return propter.Fit(np.zeros((table.column_count, table.column_count), np.int8))


def _consume_trigger(trigger):
    """True for exactly one caller."""
    try:
        os.rmdir(trigger)  # noqa: PTH106
    except FileNotFoundError:
        return False
    return True


@dataclass(frozen=True)
class Reader(propter.Method):
    """Finds as many edges as its file says."""

    name = "reader"
    late_options = ("threshold",)

    file: str = ""
    threshold: int = 0

    def fit(self, table, constraints, run):
        count = run.shared(self.costly_part, lambda: int(Path(self.file).read_text()))
        edges = [(table.names[0], name) for name in table.names[1 : 1 + count]]
        return propter.Fit(propter.Graph(edges, table.names).marks())


def make_failing_method(message):
    """A method that fails with this message, which is not among its options."""

    @dataclass(frozen=True)
    class Failing(propter.Method):
        name = "failing"

        def fit(self, table, constraints, run):
            raise ValueError(message)

    return Failing()


def make_dying_method(path):
    """A method that kills its worker, for a reason that is not among its options."""

    @dataclass(frozen=True)
    class Dying(Faulty):
        name = "dying"

        def fit(self, table, constraints, run):
            return os._exit(1) if path.exists() else Faulty.fit(self, table, constraints, run)

    return Dying()
