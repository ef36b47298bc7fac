from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import propter
from benchmarks.feedback import draw_bursts, draw_on_off_states, simulate_sensor_recordings
from propter import Graph
from propter.data.options import DataOptions
from propter.methods.lingam.recordings import denoise_recordings
from propter.preprocessing.pipeline import prepare_data
from tests.helpers import simulate_ling_dg_example


@pytest.mark.parametrize("signed", [False, True])
def test_ling_dg_recovers_both_models_of_published_example(signed):
    unstable_weights = {("x1", "x4"): 4, ("x2", "x4"): -10 / 3, ("x4", "x3"): -1, ("x3", "x2"): 0.5, ("x2", "x5"): 3}

    def has_expected_models(seed):
        data, weights = simulate_ling_dg_example(seed, signed)
        result = propter.discover(data, "ling-dg", bootstraps=40)
        return (
            [model.stable for model in result.models] == [True, False]
            and result.graph == result.models[0].graph == Graph.from_matrix(weights)
            and np.abs(result.models[0].weights - weights).max(axis=None) < 0.1
            and result.models[1].graph == Graph(unstable_weights)
            and all(
                result.models[1].weights.loc[edge] == pytest.approx(weight, rel=0.1)
                for edge, weight in unstable_weights.items()
            )
        )

    assert sum(map(has_expected_models, range(20))) >= 19


def test_ling_dg_agrees_with_lingam_on_acyclic_data():
    data, truth = propter.simulate(10, 5000, degree=3, noise="mixed")
    results = [propter.discover(data, method) for method in ("ling-dg", "ica-lingam", "direct-lingam")]
    assert len(results[0].models) == 1
    assert [result.graph for result in results] == [truth] * 3
    assert results[0].weights == pytest.approx(results[1].weights, abs=0.05)


def test_equivalent_models_are_enumerated_and_survive_save_and_load(tmp_path):
    data, truth = propter.simulate(30, 10_000, graph="cyclic", noise="exponential")
    result = propter.discover(data, "ling-dg", bootstraps=30)
    assert (result.graph, len(result.models), result.models[-1].stable) == (truth, 64, False)
    assert len(result.models[0].cycles) == 6
    [diagnostic] = (diagnostic for diagnostic in result.diagnostics if diagnostic.code == "one_stable_model")
    assert diagnostic.values == {"model_count": 64, "stable_count": 1}
    pd.testing.assert_frame_equal(propter.load(result.save(tmp_path)).models[37].weights, result.models[37].weights)


def test_ling_dg_recovers_cycles_with_nearly_gaussian_noise_and_unequal_sensor_gains():
    tables = [simulate_sensor_recordings(draw_on_off_states, seed) for seed in (1, 2, 3, 7)]
    scores = [propter.evaluate(propter.discover(data, "ling-dg", bootstraps=40), truth) for data, truth in tables]
    assert np.mean([score.f1 for score in scores]) > 0.85


def test_ling_dg_recovers_cycles_when_each_recording_has_its_own_sensor_gains():
    data, truth = simulate_sensor_recordings(draw_bursts, 1)
    sessions = np.arange(len(data)) * 10 // len(data)
    data *= np.random.default_rng(0).lognormal(0, 0.6, (10, data.shape[1]))[sessions]
    result = propter.discover(data.assign(session=sessions), "ling-dg", group="session", bootstraps=40)
    assert propter.evaluate(result, truth).f1 > 0.9


def test_denoising_preserves_linear_equations_and_updates_autocorrelation():
    def compute_autocorrelation(values):
        return np.array([[np.corrcoef(row[lag:], row[:-lag])[0, 1] for lag in range(1, 8)] for row in values])

    table = prepare_data(simulate_sensor_recordings(draw_bursts, 1)[0], DataOptions()).view
    denoised = denoise_recordings(replace(table, autocorrelation=compute_autocorrelation(table.values)))
    assert denoised.autocorrelation[:, :5] == pytest.approx(compute_autocorrelation(denoised.values)[:, :5], abs=0.005)
    values = table.values.copy()
    values[2] = values[0] - 2 * values[1]
    assert np.linalg.matrix_rank(denoise_recordings(replace(table, values=values)).values[:3], rtol=1e-6) == 2


def test_unconverged_ica_leaves_all_edges_undirected():
    result = propter.discover(propter.simulate(8, 2000, degree=3, noise="squared").data, "ling-dg", iterations=1)
    assert {edge.kind for edge in result.graph.edges} == {"undirected"}
    assert "ling_dg_ica_not_converged" in [diagnostic.code for diagnostic in result.diagnostics]


def test_small_weights_are_kept_when_rows_are_independent():
    weights = np.diag([0.17, 0.6, -0.2, 0.18], 1)
    noise = np.random.default_rng(0).exponential(size=(5000, 5))
    result = propter.discover(pd.DataFrame(noise @ np.linalg.inv(np.eye(5) - weights), columns=[*"abcde"]), "ling-dg")
    assert result.graph == propter.Graph(["ab", "bc", "cd", "de"])
