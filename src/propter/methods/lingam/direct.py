"""DirectLiNGAM's causal order, by the pairwise likelihood ratios of Hyvärinen and Smith (2013)."""

import math

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.core.run import Run
from propter.stats.fastmath import approximate_exp_minus, approximate_log_cosh, f32

_BLOCK_SIZE = 512
# In single precision, a mean log likelihood ratio has a rounding error of up to a few millionths. A smaller ratio
# than this is a tie, which goes to the earlier variable.
_TIE_TOLERANCE = 1e-5


def estimate_direct_lingam_order(values: Floats, precedes: Bools, run: Run) -> Ints:
    """Return the causal order: select the most exogenous variable, regress it out of the others, and repeat.

    `ratios[a, b]` is the log likelihood ratio of a -> b to b -> a. The most exogenous variable has the least loss,
    which is the sum of squares of its negative ratios.
    """
    values, remaining, order = values.copy(), np.arange(len(values)), list[int]()
    covariance, previous_losses = values @ values.T / values.shape[1], np.zeros((len(values), len(values)))
    while len(remaining) > 1:
        run.report_progress("Ordering the columns", len(order), len(precedes))
        scale = np.sqrt(np.maximum(np.diag(covariance), 1e-18))
        is_candidate = ~precedes[np.ix_(remaining, remaining)].any(axis=0)
        remaining_count = len(remaining)
        standardised = np.divide(values, scale[:, None], out=np.empty(values.shape, f32), casting="same_kind")
        # Evaluate first the pairs that contributed most to a candidate's loss in the previous iteration.
        comparison_order = np.argsort(-previous_losses, axis=1, kind="stable")
        ratios = np.full((remaining_count, remaining_count), np.nan)
        scratch = np.where(is_candidate, 0, np.inf), np.zeros(remaining_count, np.int64), np.zeros(remaining_count)
        root = _find_most_exogenous(
            standardised, covariance / np.outer(scale, scale), comparison_order, ratios, *scratch, run.stop
        )
        previous_losses = np.where(np.isnan(ratios), previous_losses, -ratios)
        order.append(remaining[root])
        coefficients, is_remaining = covariance[:, root] / scale[root] ** 2, np.arange(remaining_count) != root
        if not run.stopped:
            _regress_out(values, root, coefficients)
        covariance = (covariance - np.outer(coefficients, covariance[root]))[np.ix_(is_remaining, is_remaining)]
        previous_losses = previous_losses[np.ix_(is_remaining, is_remaining)]
        values, remaining = values[:-1], remaining[is_remaining]
    return np.array([*order, *remaining])


@kernel
def _regress_out(values: Floats, root: int, coefficients: Floats) -> None:
    """Regress row `root` out of the others, then remove it by shifting the later rows up."""
    for j in range(len(values)):
        for i in range(values.shape[1] if j != root else 0):
            values[j, i] -= coefficients[j] * values[root, i]
    for j in range(root, len(values) - 1):
        for i in range(values.shape[1]):
            values[j, i] = values[j + 1, i]


@kernel
def _find_most_exogenous(
    values: Floats,
    correlation: Floats,
    comparison_order: Ints,
    ratios: Floats,
    losses: Floats,
    compared_counts: Ints,
    entropies: Floats,
    stop: Bools,
) -> int:
    """Return the candidate with the least loss, by best-first search: partial losses only grow."""
    for j in range(len(values)):
        entropies[j] = _approximate_entropy(values[j], values[j], 0.0)
    while True:
        a = 0
        for j in range(len(losses)):
            a = j if losses[j] < losses[a] else a
        if compared_counts[a] == len(losses) or stop[0]:
            return a
        b = comparison_order[a, compared_counts[a]]
        compared_counts[a] += 1
        if a != b:
            if np.isnan(ratios[a, b]):
                forward_entropy = entropies[a] + _approximate_entropy(values[b], values[a], correlation[a, b])
                backward_entropy = entropies[b] + _approximate_entropy(values[a], values[b], correlation[a, b])
                ratios[a, b], ratios[b, a] = backward_entropy - forward_entropy, forward_entropy - backward_entropy
            losses[a] += min(ratios[a, b] + _TIE_TOLERANCE, 0.0) ** 2


@subroutine
def _approximate_entropy(x: Floats, regressor: Floats, correlation: float) -> float:
    """Return Hyvärinen's (1998) approximate entropy of x's standardised residual on `regressor`, up to a constant."""
    scale = 1 / math.sqrt(max(1 - correlation**2, 1e-12))
    x_weight, regressor_weight = f32(scale), f32(correlation * scale)
    even_sum = odd_sum = 0.0
    for start in range(0, len(x), _BLOCK_SIZE):
        x_block, regressor_block = x[start : start + _BLOCK_SIZE], regressor[start:]
        block_even, block_odd = f32(0), f32(0)
        for i in range(len(x_block)):
            u = x_weight * x_block[i] - regressor_weight * regressor_block[i]
            block_even += approximate_log_cosh(u)
            block_odd += u * approximate_exp_minus(f32(0.5) * u * u)
        even_sum, odd_sum = even_sum + block_even, odd_sum + block_odd
    return -79.047 * (even_sum / len(x) - 0.37457) ** 2 - 7.4129 * (odd_sum / len(x)) ** 2
