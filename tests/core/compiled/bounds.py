"""Every kernel, compiled with bounds checks, on tables of edge-case shapes. `make bounds` runs this module."""

import pkgutil
from importlib import import_module

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import propter
from benchmarks.processes import SIMULATORS, estimate_gains
from propter.core.compiled import kernel
from propter.stats.fixed_effects import remove_group_means
from tests.core.compiled.every_kernel import run_jobs

SHAPES = {
    "typical": (5, 200, 2),
    "two columns": (2, 65, 1),
    "few rows": (4, 12, 2),
    "wide": (24, 20, 2),
    "dense": (8, 1100, 6),
}


def test_bounds_checks_are_enabled():
    with pytest.raises(IndexError):
        kernel(lambda values: values[3])(np.zeros(3))


@pytest.mark.parametrize("shape", SHAPES)
def test_no_index_is_out_of_bounds(shape):
    assert any(run_jobs(*SHAPES[shape]).values())


@pytest.mark.parametrize("method", ["enes-series", "pcmci+"])
def test_no_index_is_out_of_bounds_in_series(method):
    data = propter.simulate(4, 300, lags=2).data
    assert propter.discover(data, method, time="time", n_jobs=1, progress=False).graph.edges


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_no_index_is_out_of_bounds_in_event_log(simulator):
    assert estimate_gains(SIMULATORS[simulator](300, 0).log)


def test_no_index_is_out_of_bounds_in_within_transformation():
    rng = np.random.default_rng(0)
    groupings = [rng.integers(group_count, size=200) for group_count in (30, 7, 3)]
    residuals = remove_group_means(rng.normal(size=(2, 200)), groupings)
    assert np.bincount(groupings[0], residuals[0]) == pytest.approx(0, abs=1e-4)


def test_every_kernel_was_compiled():
    modules = [
        import_module(module_info.name)
        for module_info in pkgutil.walk_packages(propter.__path__, "propter.")
        if "__main__" not in module_info.name
    ]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
    uncompiled = {item.__name__ for item in kernels if not item.signatures and "inline" not in item.targetoptions}
    assert not uncompiled, f"Add a job to every_kernel.py for {sorted(uncompiled)}."
