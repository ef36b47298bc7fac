"""Model selection criteria, which need no true graph. Each returns a score for each candidate; lower is better."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.run import Run
from propter.discovery.pipeline import DiscoveryProblem
from propter.discovery.resampling import sample_half_indices
from propter.graph.equivalence import find_dag_extension
from propter.graph.marks import ARROW, TAIL, compute_edge_fractions
from propter.graph.separation import DirectedGraph
from propter.independence import build_test_factory, run_independence_test
from propter.independence.significance import choose_alpha
from propter.methods import load_method_class
from propter.methods.base import Method
from propter.preprocessing.series.lag_embedding import get_column_lags
from propter.preprocessing.view import SearchView
from propter.stats.least_squares import fit_edge_coefficients

_REPEAT_COUNT = 4


class Candidate(NamedTuple):
    method: Method
    marks: Ints


Criterion = Callable[[DiscoveryProblem, Sequence[Candidate], Run], list[float]]


def compute_expected_shd(marks: Ints, probabilities: Floats) -> float:
    """An absent edge costs its probability, and a present one the probability that it is wrong."""
    edge_weights = compute_edge_fractions(marks)
    return float(((marks == 0) * probabilities).sum() + (edge_weights * (1 - probabilities)).sum())


def score_by_enes(problem: DiscoveryProblem, candidates: Sequence[Candidate], run: Run) -> list[float]:
    """Return the expected SHD under Enes's probabilities or, for a series, those of 'dbn'."""
    probabilities = problem.fit(load_method_class("dbn" if problem.source.design.lags else "enes")(), run)[
        1
    ].probabilities
    assert probabilities is not None
    return [compute_expected_shd(marks, probabilities) for _, marks in candidates]


def _extend_to_dag(marks: Ints) -> Bools:
    """Return a DAG with the skeleton of `marks`. Only an edge with one arrowhead counts as directed."""
    is_directed = (marks == ARROW) & (marks.T != ARROW)
    return find_dag_extension(np.where(is_directed, ARROW, (marks != 0) * TAIL)) == ARROW


def _compute_residual_variances(coefficients: Floats, covariance: Floats) -> Floats:
    residual_weights = np.eye(len(coefficients)) - coefficients
    return np.maximum(np.einsum("ij,ij->j", residual_weights, covariance @ residual_weights), 1e-12)


def score_by_bic(problem: DiscoveryProblem, candidates: Sequence[Candidate], _: Run) -> list[float]:
    """Return the linear Gaussian BIC, with penalty 2."""
    covariance, row_count = problem.table.covariance, problem.table.median_effective_row_count

    def compute_bic(dag: Bools) -> float:
        deviance = (
            row_count * np.log(_compute_residual_variances(fit_edge_coefficients(covariance, dag), covariance)).sum()
        )
        return float(deviance + 2 * np.log(row_count) * dag.sum())

    return [compute_bic(_extend_to_dag(marks)) for _, marks in candidates]


def _split_rows(table: SearchView, run: Run) -> list[tuple[SearchView, SearchView]]:
    table.require_rows("This criterion")
    splits = (sample_half_indices(table, run.create_rng(2, index)) for index in range(_REPEAT_COUNT))
    return [(table.take_rows(rows), table.take_rows(np.setdiff1d(np.arange(table.row_count), rows))) for rows in splits]


def _refit(problem: DiscoveryProblem, candidates: Sequence[Candidate], table: SearchView, run: Run) -> list[Ints]:
    problem = problem.with_table(table)
    return [problem.fit(method, run)[1].marks for method, _ in candidates]


def score_by_prediction(problem: DiscoveryProblem, candidates: Sequence[Candidate], run: Run) -> list[float]:
    """Return the held-out error of predicting each column from its Markov blanket (Biza et al. 2020).

    Each member of a blanket is penalised by log n, since a false one hardly raises the error.
    """

    def compute_error(dag: Bools, train: SearchView, test: SearchView) -> float:
        blanket = (dag | dag.T | dag @ dag.T) & ~np.eye(len(dag), dtype=np.bool_)
        errors = np.log(_compute_residual_variances(fit_edge_coefficients(train.covariance, blanket), test.covariance))
        return float(
            np.mean(
                errors
                + blanket.sum(axis=0) * np.log(train.median_effective_row_count) / train.median_effective_row_count
            )
        )

    splits = _split_rows(problem.table, run)
    errors = [
        [compute_error(_extend_to_dag(marks), *pair) for marks in _refit(problem, candidates, pair[0], run)]
        for pair in splits
    ]
    return np.mean(errors, axis=0).tolist()


def score_by_stability(problem: DiscoveryProblem, candidates: Sequence[Candidate], run: Run) -> list[float]:
    """Return the variance of the adjacencies over half samples, per edge (after StARS)."""
    refits = np.array([_refit(problem, candidates, half, run) for half, _ in _split_rows(problem.table, run)])
    # The empty graph never varies, so it gets the worst score.
    return [
        float((frequencies * (1 - frequencies)).sum() / max(frequencies.sum(), 1)) if frequencies.any() else 1.0
        for frequencies in (refits != 0).mean(axis=0)
    ]


def score_by_markov_condition(problem: DiscoveryProblem, candidates: Sequence[Candidate], _: Run) -> list[float]:
    """Return the number of edges plus that of rejected implied independences (after Ramsey et al. 2024).

    To demand that all of them hold would choose the densest graph whenever the test's own model is a little wrong.
    Only pairs that some candidate links are tested, so the work grows with the edges.
    """
    table, scores = problem.table, []
    test, alpha = build_test_factory(table, None)(), choose_alpha(table, None)
    is_adjacent_in_any = np.any([marks != 0 for _, marks in candidates], axis=0)
    for _method, marks in candidates:
        paths = DirectedGraph(_extend_to_dag(marks))
        # The present comes first, and is the endpoint whose parents are conditioned on.
        pairs = np.argwhere(np.triu(is_adjacent_in_any & (marks == 0))).tolist()
        hypotheses = [(a, b, paths.parents[b if a in paths.find_ancestors([b]) else a]) for a, b in pairs]
        rejection_count = sum(run_independence_test(test, *pair) < alpha for pair in hypotheses)
        scores.append(float(np.count_nonzero(marks) / 2 + rejection_count))
    return scores


def score_by_simulation(problem: DiscoveryProblem, candidates: Sequence[Candidate], run: Run) -> list[float]:
    """Return the mean SHD on linear tables simulated from the graphs with the best BIC."""
    problem.table.require_rows("This criterion")
    table, errors, is_past = problem.table, [], get_column_lags(problem.table)[0] > 0
    for index in np.argsort(score_by_bic(problem, candidates, run), kind="stable")[:_REPEAT_COUNT].tolist():
        coefficients = fit_edge_coefficients(table.covariance, dag := _extend_to_dag(candidates[index].marks))
        noise = run.create_rng(4, index).permuted(
            table.centred_imputed_values - coefficients.T @ table.centred_imputed_values, axis=1
        )
        noise[is_past] = table.centred_imputed_values[is_past]
        values = np.linalg.solve(np.eye(table.column_count) - coefficients.T, noise)
        simulated = replace(table, values=values / values.std(axis=1, keepdims=True), skewed=frozenset())
        errors.append([compute_expected_shd(marks, dag * 1.0) for marks in _refit(problem, candidates, simulated, run)])
    return np.mean(errors, axis=0).tolist()


CRITERIA: dict[str, Criterion] = {
    "enes": score_by_enes,
    "bic": score_by_bic,
    "prediction": score_by_prediction,
    "stability": score_by_stability,
    "markov": score_by_markov_condition,
    "simulation": score_by_simulation,
}
