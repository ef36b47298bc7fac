"""Contingency tables: counted with bit sets while they have few strata, and row by row otherwise."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic

from propter.core.arrays import Ints
from propter.core.compiled import subroutine

_MAX_BIT_SET_STRATA = 96
STRATUM_COUNT, _USES_BIT_SETS = range(2)  # Indices into `ContingencyCounter.state`.


class EncodedVariables(NamedTuple):
    codes: Ints  # The level of each variable in each row; -1 for a missing value.
    bit_sets: Ints  # The rows that have each level of each variable.


class ContingencyCounter(NamedTuple):
    """The data and one thread's buffers. Call `stratify_rows`, then `count_levels` for any number of variables."""

    conditions: EncodedVariables
    responses: EncodedVariables  # As `conditions`, but also missing in the rows that intervene on the variable.
    level_counts: Ints  # The number of levels of each variable.
    state: Ints
    stratum_bit_sets: Ints
    row_strata: Ints
    counts: Ints


def encode_variables(codes: Ints, max_level_count: int) -> EncodedVariables:
    padded = np.pad(codes, ((0, 0), (0, -codes.shape[1] % 64)), constant_values=-1)
    bit_sets = [np.packbits(padded == level, axis=1).view(np.uint64) for level in range(max_level_count)]
    return EncodedVariables(codes, np.stack(bit_sets, axis=1))


def compute_max_cell_count(row_count: int, level_counts: Ints) -> int:
    """Return an upper bound on the size of a table that is counted row by row."""
    return row_count * int(level_counts.max()) ** 2


def allocate_counter(
    conditions: EncodedVariables, responses: EncodedVariables, level_counts: Ints
) -> ContingencyCounter:
    row_count, (_, max_level_count, word_count) = conditions.codes.shape[1], conditions.bit_sets.shape
    cell_count = max(compute_max_cell_count(row_count, level_counts), _MAX_BIT_SET_STRATA * max_level_count)
    return ContingencyCounter(
        conditions,
        responses,
        level_counts,
        state=np.zeros(2, np.int64),
        stratum_bit_sets=np.empty((_MAX_BIT_SET_STRATA, word_count), np.uint64),
        row_strata=np.empty(row_count, np.int32),
        counts=np.empty(cell_count, np.int32),
    )


@intrinsic  # type: ignore[untyped-decorator]
def _emit_popcount(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_count_bits = np.bitwise_count if numba.config.DISABLE_JIT else _emit_popcount


@subroutine
def stratify_rows(counter: ContingencyCounter, variables: Ints) -> None:
    """Make a stratum for each combination of levels of `variables`. The last variable's levels are consecutive."""
    combination_count = 1.0
    for variable in variables:
        combination_count *= counter.level_counts[variable]
    counter.state[STRATUM_COUNT], counter.state[_USES_BIT_SETS] = 1, combination_count <= _MAX_BIT_SET_STRATA
    if counter.state[_USES_BIT_SETS]:
        counter.stratum_bit_sets[0, :] = ~np.uint64(0)
    else:
        counter.row_strata[:] = 0
    for variable in variables:
        if counter.state[_USES_BIT_SETS]:
            _split_bit_sets(counter, variable)
        else:
            _split_row_strata(counter, variable)
        counter.state[STRATUM_COUNT] *= counter.level_counts[variable]


@subroutine
def _split_bit_sets(counter: ContingencyCounter, variable: int) -> None:
    level_count, strata = counter.level_counts[variable], counter.stratum_bit_sets
    for stratum in range(counter.state[STRATUM_COUNT] * level_count - 1, -1, -1):
        target, source = strata[stratum], strata[stratum // level_count]
        level_rows = counter.conditions.bit_sets[variable, stratum % level_count]
        for word in range(len(target)):
            target[word] = source[word] & level_rows[word]


@subroutine
def _split_row_strata(counter: ContingencyCounter, variable: int) -> None:
    strata, codes, level_count = counter.row_strata, counter.conditions.codes[variable], counter.level_counts[variable]
    if 4 * counter.state[STRATUM_COUNT] > len(strata):  # Many strata are empty, so renumber the non-empty ones.
        new_indices = counter.counts[: counter.state[STRATUM_COUNT]]
        new_indices[:] = -1
        counter.state[STRATUM_COUNT] = 0
        for row in range(len(strata)):
            if strata[row] >= 0:
                if new_indices[strata[row]] < 0:
                    new_indices[strata[row]] = counter.state[STRATUM_COUNT]
                    counter.state[STRATUM_COUNT] += 1
                strata[row] = new_indices[strata[row]]
    for row in range(len(strata)):
        strata[row] = strata[row] * level_count + codes[row] if strata[row] >= 0 and codes[row] >= 0 else -1


@subroutine
def count_levels(counter: ContingencyCounter, variable: int) -> None:
    """Set `counts[stratum * level_count + level]` to the number of rows of that stratum with `variable` at `level`."""
    level_count, counts = counter.level_counts[variable], counter.counts
    if counter.state[_USES_BIT_SETS]:
        for stratum in range(counter.state[STRATUM_COUNT]):
            for level in range(level_count):
                stratum_rows = counter.stratum_bit_sets[stratum]
                level_rows = counter.responses.bit_sets[variable, level]
                count = np.uint64(0)
                for word in range(len(stratum_rows)):
                    count += _count_bits(stratum_rows[word] & level_rows[word])
                counts[stratum * level_count + level] = count
        return
    counts[: counter.state[STRATUM_COUNT] * level_count] = 0
    strata, codes = counter.row_strata, counter.responses.codes[variable]
    for row in range(len(strata)):
        if strata[row] >= 0 and codes[row] >= 0:
            counts[np.uint64(strata[row] * level_count + codes[row])] += 1
