"""A hash of exactly what Numba compiles into a kernel, to name the kernel's cache entry."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np


def compute_fingerprint(kernel: Callable[..., Any], signature: Sequence[Any]) -> str:
    """Return a hash of the argument types, and of the code, constants and classes reachable from `kernel`.

    It follows objects rather than import statements, so the form of an import does not matter. Neither do paths,
    line numbers, comments or the rest of a module.
    """
    walker = _DependencyWalker(kernel.__module__.partition(".")[0])
    descriptions = [*walker.describe(tuple(signature)), *walker.describe(kernel), *walker.describe_implementations()]
    return hashlib.sha256(repr(descriptions).encode()).hexdigest()


class _DependencyWalker:
    """Yields descriptions of values and their dependencies, in an order that is the same in every process."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._visited: dict[Any, int] = {}

    def describe(self, value: Any) -> Iterator[Any]:
        if isinstance(value, numba.types.Type):
            yield str(value)
            if isinstance(value, numba.types.BaseTuple):  # Its name leaves out the class's module and fields.
                yield from self.describe((getattr(value, "instance_class", None), *value.types))
        elif isinstance(value, tuple):
            yield len(value)
            for item in (type(value), *value):
                yield from self.describe(item)
        elif isinstance(value, Enum):
            yield value.name
            yield from self.describe(type(value))
        elif isinstance(value, np.ndarray):
            yield value.dtype, value.shape, value.tobytes()
        elif isinstance(value, frozenset):
            yield sorted(map(repr, value))
        elif isinstance(value, dict | frozendict | list | set):
            yield type(value)  # Numba cannot compile these in. Only object mode reads them, at run time.
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif isinstance(value, CodeType):
            arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
            yield value.co_code, value.co_exceptiontable, value.co_flags, value.co_names, arguments
            yield from self.describe(value.co_consts)
        elif callable(value) and hasattr(value, "__name__"):
            yield from self._describe_definition(value)
        else:
            yield repr(value)

    def describe_implementations(self) -> Iterator[Any]:
        """Describe the implementation of each visited interface for each visited class, until no new pair appears."""
        described: set[tuple[Any, type]] = set()
        while pending := [pair for pair in self._list_dispatch_pairs() if pair not in described]:
            described.update(pending)
            for interface, state_class in pending:
                yield from self.describe(interface.dispatch(state_class))

    def _list_dispatch_pairs(self) -> list[tuple[Any, type]]:
        classes = [value for value in self._visited if isinstance(value, type) and hasattr(value, "_fields")]
        return [
            (value, state_class) for value in self._visited if hasattr(value, "dispatch") for state_class in classes
        ]

    def _describe_definition(self, value: Any) -> Iterator[Any]:
        if value in self._visited:
            yield self._visited[value]
            return
        self._visited[value] = len(self._visited)
        module = getattr(value, "__module__", None) or ""
        yield module, value.__name__
        if isinstance(value, type):
            yield getattr(value, "_fields", None), repr(getattr(value, "__members__", None))
            yield from self.describe(tuple(getattr(value, "_field_defaults", {}).values()))
        elif not self._is_in_package(module):
            return
        elif hasattr(value, "__wrapped__"):  # A compiled function, an intrinsic or an interface.
            for name, option in sorted(getattr(value, "targetoptions", {}).items()):
                yield name, sorted(option) if isinstance(option, set) else option
            yield from self.describe(value.__wrapped__)
        elif isinstance(value, FunctionType):
            closure = tuple(cell.cell_contents for cell in value.__closure__ or ())
            yield from self.describe((value.__code__, value.__defaults__))
            names = list(dict.fromkeys(_iter_names(value.__code__)))
            for dependency in (*closure, *_get_values(names, value.__globals__)):
                yield from self._describe_with_attributes(dependency, names, ())

    def _describe_with_attributes(
        self, value: Any, names: list[str], enclosing_modules: tuple[ModuleType, ...]
    ) -> Iterator[Any]:
        """Describe `value` and, if it is a module of this package, its attributes that are among `names`."""
        yield from self.describe(value)
        if isinstance(value, ModuleType) and self._is_in_package(value.__name__) and value not in enclosing_modules:
            for attribute in _get_values(names, vars(value)):
                yield from self._describe_with_attributes(attribute, names, (*enclosing_modules, value))

    def _is_in_package(self, module: str) -> bool:
        """Other libraries are identified by their versions, not their code."""
        return module.partition(".")[0] == self._package


def _iter_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_names(constant)


def _get_values(names: list[str], namespace: dict[str, Any]) -> list[Any]:
    return [namespace[name] for name in names if name in namespace]
