"""Row order, duplicate rows and outliers must cause neither a loss of power nor spurious edges."""

import itertools

import numpy as np
import pandas as pd
import pytest

import propter
from benchmarks.preparation import (
    HARMLESS_PERTURBATIONS,
    INDEPENDENT_COLUMN_SAMPLERS,
    compute_added_shd,
    compute_added_shd_from_outliers,
    count_false_edges,
)
from propter.core.diagnostics import Diagnostic
from tests.helpers import get_adjacencies
from tests.preprocessing.helpers import get_diagnostic_codes, prepare_frame


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_harmless_perturbations_add_few_errors():
    added_shd = [
        compute_added_shd(perturbation, seed) for perturbation in HARMLESS_PERTURBATIONS.values() for seed in range(3)
    ]
    added_shd += [compute_added_shd_from_outliers(seed, spikes=spikes) for spikes in (False, True) for seed in range(3)]
    assert np.mean(added_shd) <= 0.03


@pytest.mark.parametrize("name", INDEPENDENT_COLUMN_SAMPLERS)
def test_independent_columns_with_drift_or_batches_get_few_edges(name):
    assert np.mean([count_false_edges(INDEPENDENT_COLUMN_SAMPLERS[name], seed, "boss") for seed in range(10)]) <= 1


def test_unlabelled_batches_give_the_same_graph_as_labelled_ones(rng):
    data, batch = propter.simulate(8, 900, degree=2.5, seed=5).data, np.arange(900) // 150
    shifted = data + rng.normal(0, 2, (6, 8))[batch]
    assert propter.discover(shifted, "boss").graph == propter.discover(shifted.assign(b=batch), "boss", group="b").graph


@pytest.mark.parametrize("jitter", [0, 0.05, 1])
def test_stacked_settings_of_a_column_keep_the_sample_size(rng, jitter):
    dose = np.repeat([3.0, 1, 4, 0, 2, 3], 50) + rng.normal(0, jitter, 300)
    y = dose + rng.normal(size=300)
    view = prepare_frame({"dose": dose, "y": y, "z": y + rng.normal(size=300)}).view
    assert view.groups is None
    assert view.median_effective_row_count == 300


def test_parameter_sweep_keeps_the_sample_size(rng):
    sweep = pd.DataFrame(list(itertools.product(np.linspace(0, 1, 15), repeat=2)) * 3, columns=["a", "b"])
    view = prepare_frame(sweep.assign(y=3 * sweep.a * sweep.b + rng.normal(0, 0.3, len(sweep)))).view
    assert view.effective_row_counts.min() == len(sweep)


@pytest.mark.parametrize("row_count", [300, 30_000])
def test_duplicate_rows_are_dropped(rng, row_count):
    frame = pd.DataFrame(rng.normal(size=(row_count, 4)).round(3))
    data = prepare_frame(
        pd.concat([frame, frame.iloc[: row_count // 10]]).reset_index().sample(frac=1).drop(columns="index")
    )
    assert data.table.row_count == data.view.row_count == row_count
    assert data.diagnostics == [Diagnostic.create("duplicate_rows_dropped", row_count=row_count // 10)]


def test_coincidental_duplicate_rows_are_kept(rng):
    answers = pd.DataFrame(rng.integers(0, 3, (2000, 5)))
    idle = pd.DataFrame(rng.gamma(2, size=(2000, 4)) * (rng.random((2000, 1)) < 0.7))
    assert prepare_frame(answers).view.row_count == prepare_frame(idle).view.row_count == 2000
    assert prepare_frame(pd.concat([answers] * 3)).view.row_count == 2000


def test_columns_outside_the_graph_show_duplicate_rows_to_be_coincidences(rng):
    matched_sets = pd.DataFrame(rng.normal(size=(100, 2)), columns=["age", "weight"]).iloc[np.arange(300) % 100]
    data = matched_sets.reset_index(drop=True).assign(a=rng.integers(2, size=300), b=rng.integers(2, size=300))
    assert propter.fit(data, propter.Graph([("age", "weight")])).source.data.table.row_count == 300


def test_expanded_frequency_table_keeps_its_rows(rng):
    round_counts = np.repeat([*itertools.product([0, 1], repeat=3)], [525, 225, 200, 50, 75, 175, 300, 450], axis=0)
    measured_cells = rng.normal(size=(80, 3)).repeat(rng.integers(1, 30, 80), axis=0)
    for rows in (round_counts, rng.permutation(round_counts), measured_cells):
        assert prepare_frame(rows).table.row_count == len(rows)


@pytest.mark.parametrize(
    ("key", "row_count"),
    [
        (pd.date_range("2020-01-01", periods=330), 330),
        ([f"patient {k}" for k in range(330)], 330),
        (np.arange(5000, 5330), 330),
        (np.arange(330), 300),  # An export numbers the rows after any copying.
    ],
)
def test_rows_that_differ_in_an_excluded_column_are_not_duplicates(rng, key, row_count):
    frame = pd.DataFrame(rng.normal(size=(300, 4))).iloc[np.arange(330) % 300].reset_index(drop=True)
    assert prepare_frame(frame.assign(key=key)).table.row_count == row_count


def test_totals_row_is_dropped(rng):
    frame = pd.DataFrame(rng.gamma(3, size=(200, 3)).round(2))
    data = prepare_frame(pd.concat([frame, frame.sum().to_frame().T], ignore_index=True))
    assert np.array_equal(data.table.values.T, frame)
    assert "last_totals_row_dropped" in get_diagnostic_codes(data.diagnostics)


@pytest.mark.parametrize("method", ["auto", "boss", "pc"])
def test_tail_dependence_is_detected_and_table_values_are_unchanged(rng, method):
    flag, load = rng.random(4000) < 0.3, rng.normal(size=4000)
    latency = load + rng.normal(size=4000) + (rng.random(4000) < 0.07 * flag) * rng.uniform(100, 300, 4000)
    result = propter.discover(pd.DataFrame({"flag": flag, "load": load, "latency": latency}), method)
    assert get_adjacencies(result.graph) == {frozenset(("flag", "latency")), frozenset(("load", "latency"))}
    assert np.array_equal(result.source.data.table.values[2], latency)


def test_rows_that_are_outliers_in_every_column_add_no_edges(rng):
    frame = rng.normal(size=(500, 5))
    frame[::100] = rng.uniform(50, 500, (5, 5))
    assert not propter.discover(frame, "boss").graph.edges


@pytest.mark.parametrize("fraction", [0.02, 0.2])
@pytest.mark.parametrize("base_doses", [[0, 1, 10, 100], np.linspace(0, 100, 500)])
def test_effect_of_an_outlying_dose_is_detected(rng, base_doses, fraction):
    dose = np.where(rng.random(2000) < fraction, 5000, rng.choice(base_doses, 2000))
    frame = pd.DataFrame({"dose": dose, "y": 3 * (dose == 5000) + rng.normal(size=2000), "z": rng.random(2000)})
    assert get_adjacencies(propter.discover(frame, "boss").graph) == {frozenset(("dose", "y"))}


@pytest.mark.parametrize("wave_count", [2, 3])
def test_independent_panel_waves_keep_the_sample_size(rng, wave_count):
    x = rng.normal(size=400).repeat(wave_count) + rng.normal(size=400 * wave_count)
    frame = pd.DataFrame({"id": np.arange(400).repeat(wave_count), "x": x, "y": x + rng.normal(size=400 * wave_count)})
    result = propter.discover(frame, "boss", group="id")
    assert "effective_sample_size_reduced" not in get_diagnostic_codes(result.diagnostics)
