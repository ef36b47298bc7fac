"""Forward selection by score tests that are robust to heteroscedasticity, outliers and clustering."""

from collections.abc import Sequence

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.stats.least_squares import build_orthonormal_basis
from propter.stats.quantiles import compute_critical_z

_ALPHA = 0.05  # The probability of selecting any candidate when none predicts.
_MIN_ROWS_PER_FEATURE = 8


def select_by_score_tests(
    features: Floats, candidates: Floats, target: Floats, clusters: Sequence[Ints] = ()
) -> list[int]:
    """Return the indices of the `candidates` that predict `target` beyond `features`, in the order of their entry.

    The candidate that most reduces the squared error enters if both its classical and its sandwich score statistics
    exceed the Bonferroni critical value, so that no single row or cluster can select it.
    """
    basis, row_count = build_orthonormal_basis(features), len(target)
    residual = target - (basis @ target) @ basis
    overlaps = candidates @ basis.T
    norms = np.einsum("ij,ij->i", candidates, candidates)
    min_norms, norms = 1e-9 * np.maximum(norms, 1), norms - np.einsum("ij,ij->i", overlaps, overlaps)
    critical_value, scores = compute_critical_z(_ALPHA, len(candidates)) ** 2, candidates @ residual
    selected, is_open = list[int](), norms > min_norms
    while is_open.any() and len(basis) < row_count / _MIN_ROWS_PER_FEATURE:
        gains, error = scores**2 / np.where(is_open, norms, np.inf), residual @ residual
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-7)))  # Rounding error must not break ties.
        if gains[best] * (row_count - len(basis)) <= critical_value * error or error <= 1e-14 * (target @ target):
            break
        is_open[best] = False
        direction = (candidates[best] - (basis @ candidates[best]) @ basis) / np.sqrt(norms[best])
        products = direction * residual
        sums = [products, *(np.bincount(codes, products) for codes in clusters)]
        if gains[best] > critical_value * max(terms @ terms for terms in sums):
            selected.append(best)
            overlap, coefficient = candidates @ direction, products.sum()
            basis, residual = np.vstack([basis, direction]), residual - coefficient * direction
            scores, norms = scores - coefficient * overlap, norms - overlap**2
            is_open &= norms > min_norms
    return selected
