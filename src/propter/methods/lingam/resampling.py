"""The sampling error of an unmixing matrix, and its re-estimation once its zeros are known."""

import math

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.run import Run
from propter.methods.lingam.permutations import find_best_assignment
from propter.stats.ica import fit_ica
from propter.stats.least_squares import solve_ridge

_MAX_ICA_ITERATIONS = 12


def bootstrap_unmixing(values: Floats, unmixing: Floats, block_length: int, replicate_count: int, run: Run) -> Floats:
    """Return circular block bootstrap replicates of `unmixing`, aligned with it in row order, sign and scale."""
    row_count, sources = values.shape[1], unmixing @ values
    scales = sources.std(axis=1, keepdims=True)
    standardised = (sources / scales).astype(np.float32)
    warm_start = fit_ica(standardised, run, max_iterations=1)._replace(unmixing=np.eye(len(unmixing)))

    def fit_replicate(replicate_index: int) -> Floats:
        run.report_progress("Testing the weights", replicate_index, replicate_count)
        if run.stopped:
            return unmixing
        block_starts = run.create_rng(replicate_index).integers(
            row_count, size=(math.ceil(row_count / block_length), 1)
        )
        row_indices = (block_starts + np.arange(block_length)).ravel()[:row_count] % row_count
        sample = standardised.take(np.sort(row_indices), axis=1)
        sample -= sample.mean(axis=1, keepdims=True)
        components = fit_ica(sample, run, _MAX_ICA_ITERATIONS, warm_start, tolerance=0.3 / row_count**0.5)
        correction = components.unmixing[find_best_assignment(np.abs(components.unmixing))]
        return (scales * correction / np.diag(correction)[:, None] / scales.T) @ unmixing

    return np.array(run.map(fit_replicate, range(replicate_count)))


def refit_equations(unmixing: Floats, support: Bools, covariance: Floats) -> Floats:
    """Return the least-squares regression of each source on the variables in its row of `support`."""
    equations, source_covariances = np.zeros(unmixing.shape), unmixing @ covariance
    for source, terms in enumerate(support):
        equations[source, terms] = solve_ridge(covariance[np.ix_(terms, terms)], source_covariances[source, terms])
    return equations
