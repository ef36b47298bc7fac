"""The compilation policy: every Numba function in propter goes through these decorators.

Only `cache` and `linking` import Numba's internals. See docs/compilation.md for what they gain.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import overload, register_jitable

from propter.core.compiled.fallback_cache import compile_with_fallback_cache
from propter.core.run import COMPILING

# The minor versions of Numba on which the tests have passed. On any other, only Numba's public API is used.
TESTED_SERIES = ("0.68",)
USES_HOOKS = ".".join(numba.__version__.split(".")[:2]) in TESTED_SERIES

# Reassociation lets sums vectorise. The flags that assume no NaN or infinity are omitted.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
_KERNEL_OPTIONS = _SUBROUTINE_OPTIONS = _OPTIONS
_CALLBACK_OPTIONS: dict[str, Any] = {}

if USES_HOOKS:
    from propter.core.compiled.cache import KernelCache
    from propter.core.compiled.linking import KernelPipeline, SubroutinePipeline

    # `_nrt` is reference counting. Without it, passing an array has no overhead, but a function cannot allocate.
    _KERNEL_OPTIONS = _OPTIONS | {"_nrt": False, "pipeline_class": KernelPipeline}
    _SUBROUTINE_OPTIONS = _OPTIONS | {"_nrt": False, "pipeline_class": SubroutinePipeline}
    _CALLBACK_OPTIONS = {"_nrt": True}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function for Python to call. It runs without the GIL, and is cached on disk.

    A kernel allocates nothing: its caller passes in the output and scratch arrays.
    """
    if numba.config.DISABLE_JIT:  # Compiled code overflows and divides by zero without warnings.
        return np.errstate(all="ignore")(function)
    return _compile_with_cache(function, _KERNEL_OPTIONS)


def callback[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that calls back into Python through `numba.objmode`."""
    return function if numba.config.DISABLE_JIT else _compile_with_cache(function, _CALLBACK_OPTIONS)


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """Compile a function into the kernels that call it. Called from Python, it stays Python."""
    return cast(F, register_jitable(**_SUBROUTINE_OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Like `subroutine`, for a function that returns a view, which needs it to be inlined."""
    return cast(F, numba.njit(inline="always")(function))


def interface[F: Callable[..., Any]](declaration: F) -> F:
    """Declare a generic function for kernels, dispatched at compile time on its first argument's class.

    The classes are NamedTuples. Unlike functions as arguments, this is compatible with the disk cache.
    """
    generic = singledispatch(declaration)

    def select_implementation(*types: Any) -> Callable[..., Any]:
        return generic.dispatch(types[0].instance_class)

    overload(generic, strict=False, jit_options=_SUBROUTINE_OPTIONS)(select_implementation)
    return cast(F, generic)


def implements[F: Callable[..., Any]](declaration: Any, state_class: type) -> Callable[[F], F]:
    """Register a subroutine as an `interface`'s implementation for one class."""
    return cast(Callable[[F], F], declaration.register(state_class))


def _compile_with_cache[F: Callable[..., Any]](function: F, options: dict[str, Any]) -> F:
    if not USES_HOOKS:
        return cast(F, compile_with_fallback_cache(function, options))
    dispatcher = numba.njit(**options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)


class _CompilerListener(event.Listener):  # type: ignore[misc]
    def on_start(self, lock_event: Any) -> None:
        COMPILING.append(lock_event)

    def on_end(self, _: Any) -> None:
        COMPILING.pop()


event.register("numba:compiler_lock", _CompilerListener())
