"""A score bound to a table, and the screening of its candidate parents."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.compiled import kernel
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.preprocessing.view import SearchView
from propter.scores.family import PARENT_COUNT, Family, compute_addition_delta, grow_and_shrink, reset_family
from propter.scores.memoised import LocalScore, build_memoised_family_factory

MAX_UNSCREENED_COLUMNS = 40
_MAX_MARGINAL_CANDIDATES = 10


@dataclass(frozen=True)
class Score:
    """A decomposable score with its data.

    Attributes:
        build_family_factory: takes the mask of allowed parents and their maximum number.
        edge_penalty: the typical penalty for one edge, the unit in which a search decides to abandon a move.
        is_score_equivalent: whether Markov-equivalent graphs have the same score.
        is_expensive: whether screening the candidate parents of a wide table saves time.
        max_parents: a limit in addition to the one that the table's shape sets.
        candidates: indexed by [child, parent]; if given, no other variable may be a parent.
    """

    build_family_factory: Callable[[Bools, int], Callable[[], Family]]
    edge_penalty: float
    is_score_equivalent: bool = True
    is_expensive: bool = True
    is_thread_safe: bool = True
    max_parents: int = 255
    candidates: Bools | None = None


def memoise_score(
    create_score: Callable[[], LocalScore], edge_penalty: float, is_score_equivalent: bool = True
) -> Score:
    return Score(partial(build_memoised_family_factory, create_score), edge_penalty, is_score_equivalent)


def screen_candidates(table: SearchView, score: Score, run: Run) -> Score:
    """Return `score` with its `candidates` set, if it is expensive, the table is wide, and they are not yet set."""
    if score.candidates is not None or not score.is_expensive or table.column_count <= MAX_UNSCREENED_COLUMNS:
        return score
    create_family = score.build_family_factory(
        ~np.eye(table.column_count, dtype=np.bool_), _compute_max_parents(table, score)
    )
    return replace(score, candidates=_find_candidate_pairs(create_family, table.column_count, run))


def prepare_family_factory(table: SearchView, score: Score, constraints: Constraints, run: Run) -> Callable[[], Family]:
    """Return a factory of families, one for each thread, that respect `constraints` and the screening."""
    max_required_parents = int(constraints.required.sum(axis=0).max()) if constraints else 0
    candidates = screen_candidates(table, score, run).candidates
    allowed = constraints.allowed_parents if candidates is None else constraints.allowed_parents & candidates
    return score.build_family_factory(allowed, max(_compute_max_parents(table, score), max_required_parents))


def _compute_max_parents(table: SearchView, score: Score) -> int:
    # More parents than a third of the row count would overfit.
    return min(table.column_count - 1, max(table.row_count // 3, 1), score.max_parents)


def _find_candidate_pairs(create_family: Callable[[], Family], variable_count: int, run: Run) -> Bools:
    """Return the pairs in which one variable is in the other's Markov blanket, or among its best single predictors."""
    candidates, all_variables = np.zeros((variable_count, variable_count), np.bool_), np.ones(variable_count, np.bool_)

    def screen_children(children: range) -> None:
        family, marginal_deltas = create_family(), np.zeros(variable_count)
        for child in children:
            if not run.stopped:
                run.report_progress("Screening candidate parents", child, variable_count)
                _fit_markov_blanket(family, child, all_variables, ~all_variables, marginal_deltas)
                candidates[child, family.parents[: family.head[PARENT_COUNT]]] = True
                strongest = np.argsort(marginal_deltas.round(4), kind="stable")[:_MAX_MARGINAL_CANDIDATES]
                candidates[child, strongest[marginal_deltas[strongest] < 0]] = True

    run.map(screen_children, (range(thread, variable_count, run.threads) for thread in range(run.threads)))
    return candidates | candidates.T


@kernel
def _fit_markov_blanket(
    family: Family, child: int, candidates: Bools, required: Bools, marginal_deltas: Floats
) -> None:
    """Load the Markov blanket of `child` into `family`, and each single parent's delta into `marginal_deltas`."""
    reset_family(family, child)
    for other in range(len(marginal_deltas)):
        marginal_deltas[other] = compute_addition_delta(family, other) if other != child else 0.0
    grow_and_shrink(family, candidates, required)
