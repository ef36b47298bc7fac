"""Edge frequencies over halves of the respondents, and the graph that they agree on."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
lazy from scipy.sparse.csgraph import connected_components

from propter.core.arrays import Floats
from propter.core.run import Run
from propter.discovery.pipeline import DiscoveryProblem
from propter.graph.constraints import Constraints
from propter.graph.marks import compute_edge_fractions
from propter.graph.types import GraphType
from propter.methods.base import Fit, Method
from propter.methods.decoding import decode_graph
from propter.surveys.answers import Survey
from propter.surveys.scores import ScoredSurvey


def estimate_edge_frequencies(
    responses: Survey,
    full_problem: DiscoveryProblem,
    method: Method,
    build_problem: Callable[[ScoredSurvey], DiscoveryProblem],
    resample_count: int,
    run: Run,
) -> Floats:
    """Refit both the measurement model and the graph on each subsample, as the reliabilities are estimates too."""
    names, row_count, frequencies = full_problem.table.names, len(responses.columns), []
    for resample_index in range(resample_count):
        rows = np.sort(run.create_rng(1, resample_index).permutation(row_count)[: row_count // 2])
        problem = build_problem(ScoredSurvey(responses.take_rows(rows)))
        subsample_names = problem.table.names
        adjacency = pd.DataFrame(
            compute_edge_fractions(problem.fit(method, run)[1].marks), subsample_names, subsample_names
        )
        frequencies.append(adjacency.reindex(index=names, columns=names, fill_value=0).to_numpy())
        run.report_progress("Resampling", resample_index + 1, resample_count)
        if run.stopped:
            break
    return np.mean(frequencies, axis=0)


def build_consensus(fit: Fit, frequencies: Floats, constraints: Constraints) -> Fit:
    """Return the PDAG of the links that most subsamples have, so that no drawn edge is improbable.

    A part of that graph stays attached, at its likeliest link, if the subsamples disagree only on where it attaches.
    """
    if fit.graph_type is not GraphType.PDAG:
        return replace(fit, probabilities=frequencies)
    adjacency, selected = frequencies + frequencies.T, frequencies.copy()
    components = connected_components(adjacency >= 0.5)[1]
    for component in np.unique(components):
        is_crossing = np.outer(components == component, components != component)
        if (adjacency * is_crossing).sum() >= 0.5 and fit.marks[is_crossing].any():
            a, b = np.unravel_index(np.argmax(adjacency * is_crossing), adjacency.shape)
            selected[[a, b], [b, a]] = frequencies[[a, b], [b, a]] / adjacency[a, b] * 0.51
    consensus = decode_graph(selected, constraints, min_probability=0.5)
    rules = consensus.rules
    if fit.rules is not None and rules is not None:
        rules = np.where(consensus.marks == fit.marks, fit.rules, rules)
    return replace(consensus, rules=rules, probabilities=frequencies, notes=fit.notes)
