"""Optional dependencies, and imports of user-defined objects."""

from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from propter.core.errors import InputError

_MODULES_BY_EXTRA = {
    "neural": ("jax", "optax"),
    "cluster": ("distributed",),
    "app": ("starlette", "uvicorn"),
    "plot": ("matplotlib",),
    "sklearn": ("sklearn",),
    "mcp": ("mcp",),
}


def require_extra(extra: str, feature: str) -> None:
    """Raise an `InputError` that names `feature` unless the modules of `extra` are installed."""
    if not all(map(find_spec, _MODULES_BY_EXTRA[extra])):
        raise InputError(
            f"{feature} needs the {extra!r} extra. Add it with: pip install 'propter[{extra}]'"
        ) from ModuleNotFoundError(extra)


def import_object(name: str) -> Any:
    """Import a user-defined method or simulator, whose `name` has the form "module:attribute"."""
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {name!r}: {error}.") from error
