"""Pearson's chi-square test and the G² test, each on the rows in which all of its variables are observed."""

import math
from typing import NamedTuple

from propter.core.arrays import Floats, Ints
from propter.core.compiled import implements, subroutine
from propter.independence.interface import compute_p_value, set_condition
from propter.stats.counting import STRATUM_COUNT, ContingencyCounter, count_levels, stratify_rows
from propter.stats.moments import get_pair_value
from propter.stats.special import compute_chi_square_tail


class ContingencyTest(NamedTuple):
    counter: ContingencyCounter
    uses_likelihood_ratio: bool
    effective_fractions: Floats  # For each pair, the effective sample size divided by the row count.
    members: Ints  # Its last entry holds x.
    margins: Floats


@implements(set_condition, ContingencyTest)
@subroutine
def _set_condition(test: ContingencyTest, x: int, given: Ints) -> None:
    for index in range(len(given)):
        test.members[index] = given[index]
    test.members[len(given)] = test.members[-1] = x
    stratify_rows(test.counter, test.members[: len(given) + 1])


@implements(compute_p_value, ContingencyTest)
@subroutine
def _compute_p_value(test: ContingencyTest, y: int) -> float:
    counter, x = test.counter, test.members[-1]
    count_levels(counter, y)
    x_level_count, y_level_count = counter.level_counts[x], counter.level_counts[y]
    x_margin, y_margin = test.margins[0, :x_level_count], test.margins[1, :y_level_count]
    statistic, degrees_of_freedom = 0.0, 0
    for stratum in range(counter.state[STRATUM_COUNT] // x_level_count):
        counts = counter.counts[stratum * x_level_count * y_level_count :]
        x_margin[:], y_margin[:], total = 0.0, 0.0, 0.0
        for a in range(x_level_count):
            for b in range(y_level_count):
                x_margin[a] += counts[a * y_level_count + b]
                y_margin[b] += counts[a * y_level_count + b]
            total += x_margin[a]
        if total == 0:
            continue
        degrees_of_freedom += (_count_nonzero(x_margin) - 1) * (_count_nonzero(y_margin) - 1)
        for a in range(x_level_count):
            for b in range(y_level_count):
                observed, expected = counts[a * y_level_count + b], x_margin[a] * y_margin[b] / total
                if test.uses_likelihood_ratio and observed > 0:
                    statistic += 2 * observed * math.log(observed / expected)
                elif not test.uses_likelihood_ratio and expected > 0:
                    statistic += (observed - expected) ** 2 / expected
    return compute_chi_square_tail(
        statistic * get_pair_value(test.effective_fractions, x, y), float(degrees_of_freedom)
    )


@subroutine
def _count_nonzero(margin: Floats) -> int:
    count = 0
    for total in margin:
        count += total > 0
    return count
