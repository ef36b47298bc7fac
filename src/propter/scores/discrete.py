"""Multinomial scores from contingency tables: BIC and BDeu."""

import math
from typing import NamedTuple

from propter.core.arrays import Ints
from propter.core.compiled import implements, subroutine
from propter.scores.memoised import compute_local_score
from propter.stats.counting import STRATUM_COUNT, ContingencyCounter, count_levels, stratify_rows


class MultinomialScore(NamedTuple):
    counter: ContingencyCounter
    equivalent_sample_size: float  # Of BDeu's prior; 0 selects the BIC.
    effective_fraction: float  # The effective sample size divided by the row count.
    parameter_penalty: float
    edge_penalty: float


@implements(compute_local_score, MultinomialScore)
@subroutine
def _compute_multinomial_score(score: MultinomialScore, child: int, parents: Ints) -> float:
    counter = score.counter
    stratify_rows(counter, parents)
    count_levels(counter, child)
    level_count, combination_count = counter.level_counts[child], 1.0
    for parent in parents:
        combination_count *= counter.level_counts[parent]
    pseudocount = score.equivalent_sample_size / combination_count
    log_likelihood = 0.0
    for stratum in range(counter.state[STRATUM_COUNT]):
        total = 0.0
        for count in counter.counts[stratum * level_count : (stratum + 1) * level_count]:
            total += count * score.effective_fraction
            log_likelihood += _compute_count_term(count * score.effective_fraction, pseudocount / level_count)
        log_likelihood -= _compute_count_term(total, pseudocount)
    parameter_penalty = score.parameter_penalty * combination_count * (level_count - 1)
    return -2 * log_likelihood + parameter_penalty + score.edge_penalty * len(parents)


@subroutine
def _compute_count_term(count: float, pseudocount: float) -> float:
    """Return one count's term of the Dirichlet marginal likelihood; of the maximum likelihood if `pseudocount` is 0."""
    if count == 0:
        return 0.0
    return math.lgamma(count + pseudocount) - math.lgamma(pseudocount) if pseudocount else count * math.log(count)
