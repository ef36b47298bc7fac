"""Edge frequencies by subsampling.

Each subsample is half of the rows, drawn without replacement. That has the variance of the bootstrap, without the
duplicate rows that make the bootstrap find false edges.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.executors import iter_results
from propter.core.run import Run
from propter.discovery.pipeline import DiscoveryProblem
from propter.graph.marks import compute_edge_fractions
from propter.methods.base import Method
from propter.preprocessing.view import SearchView

_MIN_GROUPS = 20


def estimate_edge_frequencies(
    problem: DiscoveryProblem, method: Method, resample_count: int, run: Run, scheduler: str | None
) -> Floats:
    """Return the frequency of each arc from row to column. An undirected edge counts half each way."""
    problem.table.require_rows("Resampling")
    edge_counts, completed_count = np.zeros((problem.table.column_count,) * 2), 0
    task = partial(_fit_subsample, problem, method, create_task_run(run, scheduler))
    for _, marks in iter_results(task, range(resample_count), run, scheduler):
        edge_counts, completed_count = edge_counts + compute_edge_fractions(marks), completed_count + 1
        run.report_progress("Resampling", completed_count, resample_count)
    return edge_counts / max(completed_count, 1)


def create_task_run(run: Run, scheduler: str | None) -> Run:
    """Return the context for one of many parallel tasks. Only a task in this process can share the stop flag."""
    return Run(run.seed) if scheduler else replace(run, threads=1)


def _fit_subsample(problem: DiscoveryProblem, method: Method, run: Run, resample_index: int) -> Ints:
    subsample = problem.table.take_rows(sample_half_indices(problem.table, run.create_rng(1, resample_index)))
    return problem.with_table(subsample).fit(method, run)[1].marks


def sample_half_indices(table: SearchView, rng: np.random.Generator) -> Ints:
    """Sample half of the groups if there are many, or else half of the blocks that span the autocorrelation."""
    if table.groups is not None and table.groups.cluster_codes.max() >= _MIN_GROUPS:
        units = table.groups.cluster_codes
    else:
        units = np.arange(table.row_count) // table.block_length
    is_selected = rng.permutation(units.max() + 1) <= units.max() // 2
    return np.flatnonzero(is_selected[units])
