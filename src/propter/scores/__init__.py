"""Decomposable scores by name. `family` declares the interface that they implement."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from propter.core.arrays import Ints
from propter.core.compiled import implements, subroutine
from propter.core.errors import InputError, get_by_name
from propter.preprocessing.counting import build_counter_factory
from propter.preprocessing.frames import to_frame
from propter.preprocessing.moments import compute_block_moments, compute_linear_moments
from propter.preprocessing.requirements import require_numeric_columns
from propter.preprocessing.view import SearchView
from propter.scores.bge import build_bge_factory
from propter.scores.blocks import build_block_score_factory
from propter.scores.discrete import MultinomialScore
from propter.scores.gaussian import build_gaussian_family_factory
from propter.scores.memoised import build_memoised_family_factory, compute_local_score
from propter.scores.noise import NoiseModels
from propter.scores.penalties import DEFAULT_PENALTY, Penalty, choose_penalty, compute_penalty_matrix
from propter.scores.score import Score, memoise_score
from propter.stats.callbacks import PythonCallback, invoke_callback, register_callback, set_arguments
from propter.stats.moments import Moments

UserScore = Callable[[pd.DataFrame, str, Sequence[str]], float]

_BDEU_EQUIVALENT_SAMPLE_SIZE = 1.0
_NULL_TOTAL_NEGENTROPY = 18.0  # Gaussian noise seldom exceeds this estimated negentropy, summed over its rows.


def build_score(
    table: SearchView, score: str | UserScore | None, penalty: float | None, default_penalty: float = DEFAULT_PENALTY
) -> Score:
    """Bind the `score` and `penalty` options to `table`. None selects the default of each."""
    if callable(score):
        return _build_user_score(table, score)
    return get_by_name("score", score or choose_default_score(table), SCORES)(
        table, choose_penalty(table, penalty, default_penalty)
    )


def choose_default_score(table: SearchView) -> str:
    if table.is_categorical and table.groups is None and not table.has_missing:
        return "discrete"
    return "mixed" if table.category_names else "gaussian"


def build_bic_score(table: SearchView, moments: Moments, penalty: Penalty) -> Score:
    """Return the Gaussian BIC with whole feature blocks as responses, which is score-equivalent."""
    penalties = compute_penalty_matrix(table, moments, moments.block_sizes, penalty)
    if moments.offsets[-1] == table.column_count:
        return Score(
            partial(build_gaussian_family_factory, moments, penalties), float(penalties.mean()), is_expensive=False
        )
    responses = np.column_stack([moments.offsets[:-1], moments.block_sizes])
    return memoise_score(build_block_score_factory(moments, responses, penalties), float(penalties.mean()))


def _build_gaussian_score(table: SearchView, penalty: Penalty) -> Score:
    require_numeric_columns(table, "The score 'gaussian'")
    return build_bic_score(table, compute_linear_moments(table), penalty)


def _build_block_score(table: SearchView, penalty: Penalty, cosine_count: int) -> Score:
    return build_bic_score(table, compute_block_moments(table, cosine_count), penalty)


def _build_bge_score(table: SearchView, penalty: Penalty) -> Score:
    require_numeric_columns(table, "The score 'bge'")
    log_sample_size = np.log(table.median_effective_row_count)
    edge_penalty = max(sum(penalty) - 1, 0) * log_sample_size  # The marginal likelihood already penalises by log n.
    create_score = build_bge_factory(
        compute_linear_moments(table), table.median_effective_row_count / table.row_count, edge_penalty
    )
    return memoise_score(create_score, edge_penalty + log_sample_size)


def _build_multinomial_score(table: SearchView, penalty: Penalty, name: str) -> Score:
    create_counter = build_counter_factory(table, f"The score {name!r}")
    if table.has_missing:
        raise InputError(f"The score {name!r} cannot use a table with missing values. Use 'mixed', which can.")
    log_sample_size = float(np.log(table.median_effective_row_count))

    def create_score() -> MultinomialScore:
        return MultinomialScore(
            create_counter(),
            equivalent_sample_size=_BDEU_EQUIVALENT_SAMPLE_SIZE if name == "bdeu" else 0.0,
            effective_fraction=table.median_effective_row_count / table.row_count,
            parameter_penalty=0.0 if name == "bdeu" else penalty.per_parameter * log_sample_size,
            edge_penalty=penalty.per_edge * log_sample_size,
        )

    return memoise_score(create_score, 30 * log_sample_size)


def _build_entropy_score(table: SearchView, penalty: Penalty, cosine_count: int) -> Score:
    return NoiseModels(table, cosine_count).build_score(
        penalty, non_gaussian=True, min_total_negentropy=_NULL_TOTAL_NEGENTROPY
    )


def _build_user_score(table: SearchView, function: UserScore) -> Score:
    frame, names = to_frame(table), table.names

    def call_with_names(child: int, _: int, parents: tuple[int, ...]) -> float:
        return function(frame, names[child], [names[parent] for parent in parents])

    create_score = partial(register_callback, call_with_names, table.column_count)
    return Score(partial(build_memoised_family_factory, create_score), np.inf, is_expensive=False, is_thread_safe=False)


@implements(compute_local_score, PythonCallback)
@subroutine
def _compute_user_score(score: PythonCallback, child: int, parents: Ints) -> float:
    set_arguments(score, child, parents)
    return invoke_callback(score, child)


SCORES: dict[str, Callable[[SearchView, Penalty], Score]] = {
    "gaussian": _build_gaussian_score,
    "bge": _build_bge_score,
    "discrete": partial(_build_multinomial_score, name="discrete"),
    "bdeu": partial(_build_multinomial_score, name="bdeu"),
    "mixed": partial(_build_block_score, cosine_count=0),
    "additive": partial(_build_block_score, cosine_count=2),
    "entropy": partial(_build_entropy_score, cosine_count=0),
    "additive-entropy": partial(_build_entropy_score, cosine_count=6),
}
