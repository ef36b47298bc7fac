"""Causal discovery: from a table to a causal graph, how sure each edge is, and why."""

# Imports are lazy, so that the command line starts without NumPy.
lazy from importlib.metadata import version

lazy import propter.datasets as datasets
lazy from propter.api.discovery import discover
lazy from propter.api.evaluation import evaluate
lazy from propter.api.fitting import fit
lazy from propter.api.incidents import find_root_causes
lazy from propter.api.processes import process, what_changed
lazy from propter.api.result import Result, load
lazy from propter.api.studies import Study, study
lazy from propter.api.surveys import survey
lazy from propter.api.training import train
lazy from propter.api.tuning import tune
lazy from propter.core.diagnostics import Diagnostic
lazy from propter.core.errors import InputError
lazy from propter.graph.graph import Graph
lazy from propter.graph.knowledge import Knowledge
lazy from propter.independence import oracle
lazy from propter.io.covariance import Covariance
lazy from propter.methods.base import Fit, Method
lazy from propter.processes.help_desk import simulate_process
lazy from propter.simulation import simulate

__all__ = [
    "Covariance",
    "Diagnostic",
    "Fit",
    "Graph",
    "InputError",
    "Knowledge",
    "Method",
    "Result",
    "Study",
    "datasets",
    "discover",
    "evaluate",
    "find_root_causes",
    "fit",
    "load",
    "oracle",
    "process",
    "simulate",
    "simulate_process",
    "study",
    "survey",
    "train",
    "tune",
    "what_changed",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
