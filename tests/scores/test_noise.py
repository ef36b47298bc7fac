"""`NoiseScore` against a reference implementation that fits each regression to the rows."""

import numpy as np
import pytest

import propter
from propter.data.schema import Kind
from propter.preprocessing.moments import build_feature_block
from propter.scores.noise import NoiseModels, fill_residuals
from propter.scores.penalties import Penalty
from propter.stats.entropy import estimate_negentropies
from propter.stats.ranks import compute_normal_scores
from tests.stats.helpers import prepare_view, run_order_search

COSINE_COUNT, PENALTY = 2, Penalty(0.3, 0.4)


def simulate_table(kind):
    data = propter.simulate(6, 700, degree=4, mechanism="heteroscedastic", noise="exponential", seed=1).data
    if kind == "mixed":
        return prepare_view(data.assign(x3=np.array(["low", "middle", "high"])[np.digitize(data.x3, [-0.5, 0.5])]))
    if kind == "interventional":
        return prepare_view(data.assign(set=np.resize(["", "x2", "", "x4", "x5"], len(data))), targets="set")
    return prepare_view(data)


def compute_residuals(responses, predictors):
    design = np.vstack([np.ones(responses.shape[1]), predictors]).T
    return responses - (design @ np.linalg.lstsq(design, responses.T)[0]).T


def fit_reference_regression(table, child, parents, use_ranks=False):
    """Return the parents' features and the child's residuals, in the rows that do not intervene on the child."""
    is_observational = np.ones(table.row_count, bool) if table.manipulated is None else ~table.manipulated[child]
    blocks = [build_feature_block(*pair, COSINE_COUNT) for pair in zip(table.columns, table.values, strict=True)]
    predictors = np.vstack([np.empty((0, table.row_count)), *(blocks[parent] for parent in parents)])[
        :, is_observational
    ]
    responses = compute_normal_scores(table.values[child])[None] if use_ranks else blocks[child][:1]
    responses = blocks[child] if table.columns[child].kind == Kind.CATEGORY else responses
    return predictors, compute_residuals(responses[:, is_observational], predictors)


def compute_reference_score(table, child, parents, non_gaussian, heteroscedastic, use_ranks, min_total_negentropy):
    predictors, residuals = fit_reference_regression(table, child, parents, use_ranks)
    row_count = residuals.shape[1]
    mean_deviance = np.linalg.slogdet(residuals @ residuals.T / row_count)[1]
    if non_gaussian and not table.columns[child].is_discrete:
        if heteroscedastic and row_count == table.row_count:
            magnitudes = np.abs(residuals) / np.abs(residuals).mean()
            scale = np.maximum(magnitudes - compute_residuals(magnitudes, predictors), 0.2)
            residuals = residuals / scale
            mean_deviance = np.log(residuals.var()) + 2 * np.log(scale).mean()
        mean_deviance -= 2 * max(estimate_negentropies(residuals)[0], min_total_negentropy / row_count)
    penalty = PENALTY.per_parameter * len(predictors) * len(residuals) + PENALTY.per_edge * len(parents)
    return row_count * mean_deviance + np.log(table.row_count) * penalty


def search_parents(table, score):
    state = run_order_search(table, score)
    assert state.parent_count.max() >= 2
    return state, [np.flatnonzero(column) for column in state.to_dag().T]


@pytest.mark.parametrize("kind", ["continuous", "mixed", "interventional"])
@pytest.mark.parametrize(
    ("non_gaussian", "heteroscedastic", "use_ranks", "floor"),
    [
        (False, False, False, -np.inf),
        (False, False, True, -np.inf),
        (True, False, False, -np.inf),
        (True, False, False, 150.0),
        (True, True, False, -np.inf),
        (True, True, True, -np.inf),
    ],
)
def test_search_scores_match_reference(kind, non_gaussian, heteroscedastic, use_ranks, floor):
    table = simulate_table(kind)
    score = NoiseModels(table, COSINE_COUNT, include_ranks=True).build_score(
        PENALTY,
        non_gaussian=non_gaussian,
        heteroscedastic=heteroscedastic,
        use_ranks=use_ranks,
        min_total_negentropy=floor,
    )
    state, parents = search_parents(table, score)
    expected = [
        compute_reference_score(table, child, parents[child], non_gaussian, heteroscedastic, use_ranks, floor)
        for child in range(table.column_count)
    ]
    # The kernel works in single precision, which can move a row to the next bin of the entropy's histogram.
    assert state.scores == pytest.approx(expected, abs=0.5 if non_gaussian else 1e-5)


def test_residuals_match_least_squares():
    table = simulate_table("continuous")
    score = NoiseModels(table, COSINE_COUNT).build_score(PENALTY)
    state, parents = search_parents(table, score)
    residuals, family = (
        np.empty(table.values.shape, np.float32),
        score.build_family_factory(~np.eye(table.column_count, dtype=bool), 1)(),
    )
    fill_residuals(family.score, state.parents, state.parent_count, residuals)
    expected = [fit_reference_regression(table, child, parents[child])[1][0] for child in range(table.column_count)]
    assert residuals == pytest.approx(np.array(expected), abs=1e-4)
