"""Calls from a compiled search to a Python function, for tests and scores that are not kernels."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import finalize

import numba
import numpy as np

from propter.core.arrays import Ints
from propter.core.compiled import callback, subroutine

_FIRST, _MEMBER_COUNT = range(2)  # Indices into `PythonCallback.head`.
_REGISTRY: dict[int, Callable[[int], float]] = {}


class PythonCallback(NamedTuple):
    """A handle to `function(first, second, members)` that a kernel can hold, with buffers for its arguments."""

    handle: int
    head: Ints
    members: Ints


def register_callback(function: Callable[[int, int, tuple[int, ...]], float], max_members: int) -> PythonCallback:
    """Register `function` until the returned object is garbage-collected."""
    head, members = np.zeros(2, np.int64), np.zeros(max_members, np.int32)
    owner = members.view()  # The registry refers to `members`, so a separate view carries the finaliser.

    def call_with_arguments(second: int) -> float:
        return function(int(head[_FIRST]), second, tuple(members[: head[_MEMBER_COUNT]].tolist()))

    _REGISTRY[id(owner)] = call_with_arguments
    finalize(owner, _REGISTRY.pop, id(owner))
    return PythonCallback(id(owner), head, owner)


@subroutine
def set_arguments(function: PythonCallback, first: int, members: Ints) -> None:
    function.head[_FIRST], function.head[_MEMBER_COUNT] = first, len(members)
    for index in range(len(members)):
        function.members[index] = members[index]


@subroutine
def invoke_callback(function: PythonCallback, second: int) -> float:
    """Call `function` with `second` and the arguments of the last `set_arguments`."""
    return _call_in_object_mode(function.handle, second)


def _call_registered(handle: int, second: int) -> float:
    return float(_REGISTRY[handle](second))


@callback
def _call_in_object_mode(handle: int, second: int) -> float:
    with numba.objmode(value="float64"):
        value = _call_registered(handle, second)
    return value  # noqa: RET504 (a block in object mode cannot return)
