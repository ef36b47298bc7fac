"""The registry of methods. Each is imported on first use, to keep start-up time low."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import islice, product
from math import prod
from typing import Any

from propter.core.errors import InputError, create_unknown_name_error, get_by_name
from propter.methods.base import Method

MAX_COMBINATIONS = 1_000_000
METHODS = {
    "auto": "auto.Auto",
    "enes": "enes.method.Enes",
    "boss": "order.boss.Boss",
    "fges": "greedy.fges.Fges",
    "pc": "constraint.pc.Pc",
    "cpc": "constraint.pc.Cpc",
    "sgs": "constraint.pc.Sgs",
    "fci": "constraint.fci.Fci",
    "ccd": "constraint.ccd.Ccd",
    "pearson": "constraint.pearson.Pearson",
    "ica-lingam": "lingam.acyclic.IcaLingam",
    "direct-lingam": "lingam.acyclic.DirectLingam",
    "ling-dg": "lingam.cyclic.LingDg",
    "enes-series": "temporal.pretrained.method.EnesSeries",
    "dbn": "temporal.dbn.Dbn",
    "pcmci+": "temporal.pcmci.Pcmci",
    "var-lingam": "temporal.var_lingam.VarLingam",
    "granger": "temporal.granger.Granger",
    "cam": "order.cam.Cam",
    "anm": "pairwise.Anm",
    "reci": "pairwise.Reci",
    "notears": "continuous.linear.Notears",
    "notears-mlp": "continuous.notears_mlp.NotearsMlp",
    "dagma": "continuous.linear.Dagma",
    "gagan": "continuous.gagan.Gagan",
}


def load_method_class(name: str) -> type[Method]:
    """Import and return the class that is registered as `name`."""
    module_name, _, class_name = get_by_name("method", name, METHODS).rpartition(".")
    return getattr(import_module(f"{__name__}.{module_name}"), class_name)


def make_method(method: str | Method, options: Mapping[str, Any], extra_suggestions: Iterable[str] = ()) -> Method:
    """Return `method`, given by name or as an instance, with `options` overriding its current values.

    The error for an unknown option suggests the nearest of the method's options and `extra_suggestions`.
    """
    if not isinstance(method, str | Method):
        raise InputError(f"method= must be a name or an instance of propter.Method, not {method!r}.")
    instance = load_method_class(method)() if isinstance(method, str) else method
    for name in options:
        if name not in instance.options:
            raise create_unknown_name_error(
                f"option for {instance.name!r},", name, [*instance.options, *extra_suggestions]
            )
    return replace(instance, **options)


def get_default_grid(method: Method, fixed_options: Collection[str]) -> dict[str, Sequence[Any]]:
    """Return the method's hyperparameter grid, without the options that the user has set."""
    return {option: values for option, values in method.grid.items() if option not in fixed_options}


def expand_grid(grid: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the Cartesian product of `grid`. A string or a scalar counts as a single value."""
    if not isinstance(grid, Mapping):
        raise InputError(f"grid= must map each option to its values, not be {grid!r}.")
    value_lists = [_list_values(values) for values in grid.values()]
    if prod(map(len, value_lists)) > MAX_COMBINATIONS:
        raise InputError(f"The grid has more than {MAX_COMBINATIONS:,} combinations.")
    if empty_options := [option for option, values in zip(grid, value_lists, strict=True) if not values]:
        raise InputError(f"The grid has no values for {empty_options[0]!r}.")
    return [dict(zip(grid, values, strict=True)) for values in product(*value_lists)]


def _list_values(values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    return list(islice(values, MAX_COMBINATIONS + 1))


def format_options(method: Method) -> str:
    """Return the options that are not None, in the syntax of `--set`."""
    return " ".join(
        f"{name}={getattr(value, '__name__', value)}" for name, value in method.options.items() if value is not None
    )
