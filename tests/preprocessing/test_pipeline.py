"""End-to-end preprocessing: redundant columns, missing values, outliers, dependent rows and interventions."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import propter
from propter import Graph
from tests.helpers import get_adjacencies
from tests.preprocessing.helpers import get_diagnostic_codes, prepare_frame

DATA = propter.simulate(8, 600, degree=2.5, seed=5).data.round(3)
METHODS = ["auto", "boss", "pc"]


def compute_mean_edge_count(method, sample_table, seed_count=20, **options):
    results = (
        propter.discover(sample_table(np.random.default_rng(seed)), method, **options) for seed in range(seed_count)
    )
    return np.mean([len(result.graph.edges) for result in results])


UNUSABLE_COLUMNS = {
    "identifier": ("free_text", [f"id-{k}" for k in range(600)]),
    "shuffled number": ("identifier", np.random.default_rng(0).permutation(600) + 1000),
    "constant": ("constant", 7.1),
    "empty": ("empty", np.nan),
    "date": ("date", pd.date_range("2020-01-01", periods=600).strftime("%Y-%m-%d")),
    "copy": ("duplicate", DATA.x2),
    "rounded copy in other units": ("duplicate", (DATA.x2 * 1.8 + 32).round(2)),
    "logarithm": ("duplicate", np.log(DATA.x3 + 9)),
    "total": ("total", DATA.x1 + DATA.x4 + DATA.x5),
    "rounded mean": ("total", DATA[["x1", "x2", "x6"]].mean(axis=1).round(2)),
}


@pytest.mark.parametrize("name", UNUSABLE_COLUMNS)
def test_unusable_column_is_excluded_without_changing_the_graph(name):
    reason, values = UNUSABLE_COLUMNS[name]
    result = propter.discover(DATA.assign(extra=values), "boss")
    assert result.graph == propter.discover(DATA, "boss").graph
    assert (result.diagnostics[0].code, result.diagnostics[0].columns) == (f"{reason}_column_excluded", ("extra",))


def test_overlapping_totals_and_recoded_categories_are_excluded():
    labels = np.array(["a", "b", "c"])[codes := np.digitize(DATA.x1 + DATA.x7, [-1, 1])]
    data = DATA.assign(labels=labels, code=np.array([7, 2, 5])[codes], s=DATA.x1 + DATA.x2, t=DATA.x2 + DATA.x3)
    assert propter.discover(data, "pc").source.excluded_columns == ["code", "s", "t"]


def test_noisy_duplicate_unique_integers_and_declared_sequence_are_kept():
    rng = np.random.default_rng(0)
    data = DATA.assign(sensor=DATA.x1 + rng.normal(0, 0.02, 600), price=rng.choice(10**6, 600, replace=False))
    assert not propter.discover(data, "pc").source.excluded_columns
    assert not propter.discover(DATA.assign(n=range(600)), "pc", types={"n": "continuous"}).source.excluded_columns


def test_inferred_kinds_are_invariant_to_units():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"count": rng.poisson(20, 500), "rating": rng.integers(1, 6, 500), "binary": rng.random(500) < 0.3}
    )
    data = (data * 0.37 + 0.1).assign(continuous=rng.random(500), category=rng.choice([*"abc"], 500))
    assert propter.discover(data, "pc").source.kinds == {name: name for name in data}


def test_all_discrete_table_is_categorical_only_if_level_means_are_nonlinear():
    encoded = propter.simulate(12, 3000, degree=3, mechanism="discrete", standardize=False).data
    assert "category" in propter.discover(encoded, "pc").source.kinds.values()
    ratings = propter.simulate(12, 3000, degree=3).data.round().clip(-2, 2)
    assert set(propter.discover(ratings, "pc").source.kinds.values()) == {"rating"}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("key", ["x1", "x4"])
def test_sorting_rows_does_not_change_the_graph(method, key):
    result = propter.discover(DATA.sort_values(key).assign(row=range(600)), method)
    assert result.graph == propter.discover(DATA, method).graph
    assert "effective_sample_size_reduced" not in get_diagnostic_codes(result.diagnostics)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("corruption", ["missing values", "outliers", "sentinels"])
def test_corrupted_cells_add_few_errors(method, corruption):
    added_errors = []
    for seed in range(8):
        data, truth = propter.simulate(12, 1000, degree=3, seed=seed)
        is_corrupt = np.random.default_rng(seed).random(data.shape) < (0.003 if corruption == "outliers" else 0.05)
        corrupted = data.mask(
            is_corrupt, {"missing values": np.nan, "outliers": 40 * data + 30, "sentinels": -999}[corruption]
        )
        before, after = (propter.evaluate(propter.discover(table, method), truth).shd for table in (data, corrupted))
        added_errors.append((after - before) / len(truth.edges))
    assert np.mean(added_errors) <= 0.05


@pytest.mark.parametrize("method", [*METHODS, "fges", "pearson", "direct-lingam"])
def test_independent_columns_get_few_edges(method):
    assert (
        compute_mean_edge_count(method, lambda rng: lfilter([1], [1, -0.95], rng.normal(size=(500, 6)), axis=0)[100:])
        <= 1
    )
    assert (
        compute_mean_edge_count(method, lambda rng: rng.normal(size=(8, 6)).repeat(50, 0) + rng.normal(size=(400, 6)))
        <= 1
    )
    assert compute_mean_edge_count(method, lambda rng: np.exp(1.5 * rng.normal(size=(400, 6)))) <= 0.4
    if method != "direct-lingam":
        assert compute_mean_edge_count(method, lambda rng: rng.normal(size=(8, 12))) == 0


def test_rank_transform_applies_to_monotone_distortion_but_not_skewed_noise():
    def count_ranked_columns(data):
        return len(prepare_frame(data).view.skewed)

    for seed in range(4):
        assert count_ranked_columns(propter.simulate(12, 10_000, degree=4, noise="exponential", seed=seed).data) == 0
        assert count_ranked_columns(np.exp(propter.simulate(12, 1000, degree=4, seed=seed).data)) == 12


@pytest.mark.parametrize("shape", [(30, 50), (50, 200)])
def test_wide_table_of_independent_columns_gets_at_most_one_edge(shape):
    assert len(propter.discover(np.random.default_rng(0).normal(size=shape)).edges) <= 1


def test_independent_rows_get_no_dependence_correction():
    for seed in range(100):
        result = propter.discover(propter.simulate(6, 400, seed=seed).data, "pearson")
        assert not {"row_blocks_detected", "effective_sample_size_reduced"} & {
            *get_diagnostic_codes(result.diagnostics)
        }


@pytest.mark.parametrize("method", METHODS)
def test_group_effects_are_removed(method):
    rng = np.random.default_rng(0)
    site = rng.integers(5, size=600)
    result = propter.discover((DATA + 3 * rng.normal(size=(5, 8))[site]).assign(site=site), method, group="site")
    assert get_adjacencies(result.graph) == get_adjacencies(propter.discover(DATA, method).graph)


@pytest.mark.parametrize("method", METHODS)
def test_lagged_edges_are_oriented_by_time(method):
    rng = np.random.default_rng(0)
    a = lfilter([1], [1, -0.7], rng.normal(size=800))
    frame = pd.DataFrame(
        {"t": np.arange(800), "a": a, "b": 0.6 * np.roll(a, 1) + rng.normal(size=800), "c": rng.normal(size=800)}
    )
    result = propter.discover(frame.sample(frac=1, random_state=0), method, time="t", lags=1)
    assert result.summary == Graph(["ab"], "abc")
    assert {("a[t-1]", "a", "directed"), ("a[t-1]", "b", "directed")} <= set(result.graph.edges)


@pytest.mark.parametrize("method", ["auto", "boss", "fges"])
def test_interventions_orient_a_gaussian_chain(method):
    chain = Graph(["ab", "bc", "cd"])
    simulation = propter.simulate(graph=chain, rows=1000)
    trials = [simulation.intervene({"b": value}, 300, seed).assign(target="b") for seed, value in enumerate((-1, 1))]
    data = pd.concat([simulation.data, *trials], ignore_index=True)
    assert propter.discover(data, method, targets="target").graph == chain
    values_by_code = {d.code: d.values for d in propter.discover(data, "pc", targets="target").diagnostics}
    assert values_by_code["interventional_rows_excluded"]["row_count"] == 1000


@pytest.mark.parametrize("method", METHODS)
def test_wide_table_gives_high_adjacency_precision(method):
    data, truth = propter.simulate(120, 60, degree=2)
    scores = propter.evaluate(propter.discover(data, method), truth).adjacency
    assert scores.precision > 0.8
    assert scores.recall > 0.2


@pytest.mark.parametrize(("method", "mechanism"), [("cam", "additive"), ("notears", "linear"), ("dagma", "linear")])
def test_more_columns_than_rows_do_not_cause_overfitting(method, mechanism):
    data, truth = propter.simulate(150, 80, degree=2, mechanism=mechanism, seed=3)
    scores = propter.evaluate(propter.discover(data, method), truth)
    assert scores.shd < 0.6 * scores.empty_shd


def test_exclusion_reasons_beyond_the_reporting_limit_share_one_diagnostic():
    diagnostics = prepare_frame(DATA.join(DATA.add_suffix(" copy"))).diagnostics
    assert get_diagnostic_codes(diagnostics) == [*["duplicate_column_excluded"] * 6, "further_columns_excluded"]
    assert sorted(name for diagnostic in diagnostics for name in diagnostic.columns) == [*DATA.columns + " copy"]


def test_unusable_column_raises_when_preprocessing_is_off():
    with pytest.raises(propter.InputError, match=r"prepare=False.*'extra'.*ignore=.*constant"):
        prepare_frame(DATA.assign(extra=7.1), prepare=False)
