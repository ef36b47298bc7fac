"""Incremental Cholesky factors for kernels, whose matrices are too small to be worth a call to LAPACK."""

import math

from propter.core.arrays import Floats, Ints
from propter.core.compiled import subroutine

# The lower bound on a conditional variance, which prevents division by zero for collinear variables.
VARIANCE_FLOOR = 1e-10


@subroutine
def extend_factor(matrix: Floats, members: Ints, row: int, factor: Floats) -> float:
    """Fill `row` of the factor of `matrix[members, members]`, given the rows above it.

    Returns the conditional variance of `members[row]` given `members[:row]`.
    """
    return _finish_row(matrix, members, row, factor, 0)


@subroutine
def _finish_row(matrix: Floats, members: Ints, row: int, factor: Floats, filled_count: int) -> float:
    source = matrix[members[row]]
    variance = source[members[row]]
    for column in range(filled_count):
        variance -= factor[row, column] * factor[row, column]
    for column in range(filled_count, row):
        value = source[members[column]]
        for k in range(column):
            value -= factor[row, k] * factor[column, k]
        value /= factor[column, column]
        factor[row, column] = value
        variance -= value * value
    variance = max(variance, VARIANCE_FLOOR)
    factor[row, row] = math.sqrt(variance)
    return variance


@subroutine
def _start_four_rows(matrix: Floats, members: Ints, row: int, factor: Floats) -> None:
    """Fill the first `row` columns of four rows at once, which hides the latency of each row's dependent sums."""
    a, b, c, d = factor[row], factor[row + 1], factor[row + 2], factor[row + 3]
    for column in range(row):
        source, pivot_row = matrix[members[column]], factor[column]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for k in range(column):
            sum_a += a[k] * pivot_row[k]
            sum_b += b[k] * pivot_row[k]
            sum_c += c[k] * pivot_row[k]
            sum_d += d[k] * pivot_row[k]
        reciprocal = 1 / pivot_row[column]
        a[column] = (source[members[row]] - sum_a) * reciprocal
        b[column] = (source[members[row + 1]] - sum_b) * reciprocal
        c[column] = (source[members[row + 2]] - sum_c) * reciprocal
        d[column] = (source[members[row + 3]] - sum_d) * reciprocal


@subroutine
def compute_log_determinant(matrix: Floats, members: Ints, start: int, stop: int, factor: Floats) -> float:
    """Fill rows `start:stop` of `factor`, and return the log determinant of those members given `members[:start]`."""
    total, product, filled_count = 0.0, 1.0, 0
    for row in range(start, stop):
        if (row - start) % 4 == 0:
            filled_count = row if row + 4 <= stop else 0
            if filled_count:
                _start_four_rows(matrix, members, row, factor)
        product *= _finish_row(matrix, members, row, factor, filled_count)
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@subroutine
def solve_lower(factor: Floats, size: int, vector: Floats) -> None:
    """Solve `factor @ x = vector` in place, by forward substitution."""
    for row in range(size):
        value = vector[row]
        for k in range(row):
            value -= factor[row, k] * vector[k]
        vector[row] = value / factor[row, row]


@subroutine
def solve_upper(factor: Floats, size: int, vector: Floats) -> None:
    """Solve `factor.T @ x = vector` in place, by back substitution."""
    for row in range(size - 1, -1, -1):
        vector[row] /= factor[row, row]
        for k in range(row):
            vector[k] -= factor[row, k] * vector[row]


@subroutine
def invert_from_factor(factor: Floats, size: int, scratch: Floats) -> None:
    """Overwrite `factor` with the lower triangle of the inverse of `factor @ factor.T`."""
    for row in range(size):  # Invert the triangular factor first.
        scratch[: row + 1] = 0.0
        for k in range(row):
            _add_scaled(scratch, factor[k], -factor[row, k], k + 1)
        scratch[row], reciprocal = 1.0, 1 / factor[row, row]
        for column in range(row + 1):
            factor[row, column] = scratch[column] * reciprocal
    for row in range(size):
        scratch[: row + 1] = 0.0
        for k in range(row, size):
            _add_scaled(scratch, factor[k], factor[k, row], row + 1)
        for column in range(row + 1):
            factor[row, column] = scratch[column]


@subroutine
def _add_scaled(target: Floats, source: Floats, scale: float, count: int) -> None:
    for k in range(count):
        target[k] += scale * source[k]
