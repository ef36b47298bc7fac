"""Each long loop polls the stop flag. The contract test passes if any one loop of a method does."""

import numpy as np
import pytest

import propter
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.methods import make_method
from propter.methods.continuous import linear_game, neural_game
from propter.methods.continuous.additive_game import AdditiveGame
from propter.methods.continuous.objective import LinearLoss
from propter.methods.continuous.optimiser import minimise_with_l1
from propter.methods.continuous.perceptrons import fit_perceptrons
from propter.methods.greedy.equivalence_search import search_equivalence_classes
from propter.methods.lingam.direct import estimate_direct_lingam_order
from propter.methods.lingam.resampling import bootstrap_unmixing
from propter.methods.order import search
from propter.methods.order.noise_models import build_additive_models
from propter.scores import build_score
from propter.scores.score import MAX_UNSCREENED_COLUMNS, screen_candidates
from propter.stats.ica import fit_ica
from tests.stats.helpers import prepare_view

TABLE = prepare_view(propter.simulate(6, 600, degree=2.4, noise="exponential", seed=3).data)
CONSTRAINTS, OFF_DIAGONAL = Constraints(propter.Knowledge(), TABLE.names), ~np.eye(6, dtype=bool)


def make_stopped_run():
    return Run(stop=np.ones(1, bool))


def test_stopped_order_search_keeps_order_and_adds_no_parent():
    state = search.search_orders(
        TABLE, build_score(TABLE, None, None), CONSTRAINTS, make_stopped_run(), 5, np.arange(6)
    )
    assert (state.order.tolist(), state.parent_count.sum()) == ([*range(6)], 0)


def test_stopped_greedy_search_adds_no_edge():
    empty_marks = np.zeros((6, 6), np.int8)
    assert not search_equivalence_classes(
        empty_marks, TABLE, build_score(TABLE, None, None), CONSTRAINTS, "xges", make_stopped_run()
    ).marks.any()


def test_stopped_screening_keeps_no_candidate():
    wide_table = prepare_view(propter.simulate(MAX_UNSCREENED_COLUMNS + 1, 100).data)
    assert not screen_candidates(
        wide_table, build_score(wide_table, "additive", None), make_stopped_run()
    ).candidates.any()


def test_stopped_direct_lingam_keeps_initial_order():
    assert estimate_direct_lingam_order(TABLE.values, np.zeros((6, 6), bool), make_stopped_run()).tolist() == [
        *range(6)
    ]


def test_stopped_ica_and_bootstrap_run_no_iteration():
    assert not fit_ica(TABLE.values, make_stopped_run()).converged
    assert (bootstrap_unmixing(TABLE.values, np.eye(6), 1, 3, make_stopped_run()) == np.eye(6)).all()


def test_stopped_optimisers_run_no_iteration():
    zeros, rows = np.zeros((6, 6)), TABLE.values.T
    assert not minimise_with_l1(
        LinearLoss(TABLE.covariance, False), zeros, zeros, OFF_DIAGONAL, 1e-6, 100, make_stopped_run()
    ).any()
    assert not fit_perceptrons(rows, OFF_DIAGONAL, zeros > 0, 0.01, 0.01, 10, make_stopped_run()).any()
    noise = neural_game.NoiseModel(True, None)
    assert not neural_game.train_generators(rows, OFF_DIAGONAL, noise, None, 600, 2, make_stopped_run()).strengths.any()
    assert not linear_game.train_generators(TABLE, CONSTRAINTS, None, 60, 2, make_stopped_run()).strengths.any()
    assert (
        not AdditiveGame(build_additive_models(TABLE))
        .train_generators(CONSTRAINTS, 0.01, None, 60, 2, make_stopped_run())
        .strengths.any()
    )


@pytest.mark.parametrize(
    ("name", "options"), [("notears-mlp", {}), ("gagan", {"generator": "nonlinear"}), ("cam", {"alpha": 0.1})]
)
def test_nonlinear_pruning_receives_stop_flag(name, options, monkeypatch):
    stop_flags, original_function = [], search._hill_climb_from

    def record_stop_flag(order, workspace):
        stop_flags.append(workspace.stop[0])
        return original_function(order, workspace)

    monkeypatch.setattr(search, original_function.__name__, record_stop_flag)
    make_method(name, options).fit(TABLE, CONSTRAINTS, make_stopped_run())
    assert set(stop_flags) == {True}
