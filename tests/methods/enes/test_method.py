from dataclasses import replace

import numpy as np
import pytest

import propter
from benchmarks.tables import HELD_OUT, REGIMES, simulate_tables
from propter.core.diagnostics import Diagnostic
from propter.graph.constraints import Constraints
from propter.methods.decoding import decode_graph, orient_implied_edges
from propter.methods.enes.model import load_pretrained_network
from tests.methods.helpers import get_diagnostic_codes


@pytest.mark.parametrize("regime", REGIMES | HELD_OUT)
def test_shd_is_low_in_every_regime(regime):
    scores = [
        propter.evaluate(propter.discover(data), truth)
        for data, truth in simulate_tables((REGIMES | HELD_OUT)[regime], 3)
    ]
    max_relative_shd = 0.25 if regime in ("linear Gaussian", "monotonically warped") or "noise" in regime else 0.15
    assert sum(score.shd for score in scores) <= max_relative_shd * sum(score.empty_shd for score in scores)


def test_probabilities_cover_all_pairs_and_determine_graph():
    data = propter.simulate(10, 150, degree=3, mechanism="mlp").data
    result = propter.discover(data)
    probabilities = result.probabilities
    assert list(probabilities.index) == list(probabilities.columns) == list(data.columns)
    assert (probabilities >= 0).all(axis=None)
    assert (probabilities + probabilities.T <= 1.001).all(axis=None)
    assert len(result.evidence.measures["nonlinear expert"]) == len(result.edges)
    thresholds, adjacency_probabilities = (0.002, 0.5, 0.99), np.triu(probabilities + probabilities.T)
    edge_tables = [propter.discover(data, min_probability=threshold).edges for threshold in thresholds]
    counts = [(edges.kind != "bidirected").sum() for edges in edge_tables]
    assert counts == [(adjacency_probabilities >= threshold).sum() for threshold in thresholds]
    assert counts[0] > counts[1] > counts[2]


def test_linear_gaussian_data_gets_no_confident_direction_within_equivalence_class():
    for data, truth in simulate_tables({}, 8):
        probabilities = propter.discover(data).probabilities
        assert all(
            probabilities.loc[a, b] < 0.9 > probabilities.loc[b, a]
            for a, b, kind in truth.cpdag().edges
            if kind != "directed"
        )


def test_decoding_minimises_expected_errors_and_breaks_cycles():
    probabilities = np.zeros((6, 6))
    for a, b, probability in [
        (0, 1, 0.99),
        (1, 2, 0.95),
        (2, 0, 0.9),
        (2, 3, 0.45),
        (3, 4, 0.3),
        (4, 3, 0.3),
        (4, 5, 0.5),
        (5, 4, 0.4),
    ]:
        probabilities[a, b] = probability
    fit = decode_graph(probabilities, Constraints(propter.Knowledge(), "abcdef"), None)
    graph = propter.Graph.from_marks(fit.marks, "abcdef")
    assert graph == propter.Graph(["ab", "bc", ("a", "c", "undirected"), ("e", "f", "undirected")], "abcdef")


@pytest.mark.parametrize(
    ("noise", "options", "method", "code"),
    [
        ("exponential", {}, "enes", "method_selected_by_default"),
        ("exponential", {"cycles": True}, "ling-dg", "method_selected_for_non_gaussian_cycles"),
        ("gaussian", {"cycles": True}, "ccd", "method_selected_for_cycles"),
        ("gaussian", {"hidden": True}, "fci", "method_selected_for_confounders"),
    ],
)
def test_auto_reports_selected_method(noise, options, method, code):
    result = propter.discover(propter.simulate(5, 2000, noise=noise).data, **options)
    assert result.method == method
    assert Diagnostic.create(code, method=method) in result.diagnostics


def test_dependent_residuals_are_reported_only_under_feedback_or_confounding():
    codes = {"enes_dependent_residuals", "enes_feedback_loop"}

    def count_warnings(**settings):
        tables = (propter.simulate(10, 4000, noise="exponential", seed=seed, **settings).data for seed in range(5))
        return sum(not codes.isdisjoint(get_diagnostic_codes(propter.discover(data))) for data in tables)

    assert count_warnings(graph="cyclic") >= 4
    assert count_warnings(hidden=3) >= 3
    assert count_warnings() == 0


def test_weak_edge_is_omitted_only_by_min_probability():
    data = propter.simulate(graph=propter.Graph(["ab"]), rows=150, seed=2).data
    weak = data.assign(b=data.b + 1.2 * np.random.default_rng(0).standard_normal(150))
    assert [len(propter.discover(weak, min_probability=threshold).edges) for threshold in (None, 0.05, 1)] == [1, 1, 0]


def test_meek_orientation_applies_only_in_more_probable_direction():
    probabilities = np.zeros((5, 5))
    probabilities[[0, 1, 2, 3, 2, 4], [2, 2, 3, 2, 4, 2]] = 0.99, 0.99, 0.55, 0.45, 0.45, 0.55
    fit = decode_graph(probabilities, Constraints(propter.Knowledge(), "abcde"), None)
    orient_implied_edges(fit)
    assert propter.Graph.from_marks(fit.marks, "abcde") == propter.Graph(["ac", "bc", "cd", ("c", "e", "undirected")])


def test_small_sample_gets_probabilities():
    result = propter.discover(propter.simulate(graph=propter.Graph(["ab"], "abc"), rows=15, seed=1).data)
    assert result.probabilities.shape == (3, 3)


def test_soft_interventions_identify_directions():
    chain, rng = propter.Graph(["ab", "bc", "cd"]), np.random.default_rng(0)
    targets = rng.choice(["", "b", "c"], 1500)
    values, parent_values = {}, 0
    for name in chain.nodes:
        values[name] = parent_values = 0.8 * parent_values + rng.normal(size=1500) + 1.5 * (targets == name)
    graph = propter.discover(values | {"targets": targets}, targets="targets").graph
    assert {("b", "c", "directed"), ("c", "d", "directed")} <= set(graph.edges)


def test_mechanism_invariant_across_groups_identifies_direction():
    correct_count = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        site = rng.integers(25, size=1500)
        cause = 2 * rng.normal(size=25)[site] + rng.normal(size=1500)
        table = {"site": site, "cause": cause, "effect": cause + rng.normal(size=1500)}
        correct_count += propter.discover(table, group="site").graph == propter.Graph([("cause", "effect")])
    assert correct_count >= 5


def test_thinned_counts_point_downstream():
    rng = np.random.default_rng(0)
    counts = [rng.poisson(rng.lognormal(6, 0.5, 800))]
    for rate in (0.5, 0.3):
        counts.append(rng.binomial(counts[-1], rng.beta(80 * rate, 80 * (1 - rate), 800)))
    assert propter.discover(dict(zip("abc", counts, strict=True))).graph == propter.Graph(["ab", "bc"])


def test_sparse_missingness_preserves_f1_on_wide_table():
    data, truth = propter.simulate(210, 600, noise="uniform")
    missing = np.random.default_rng(0).random(data.shape) < 0.004
    complete_f1, incomplete_f1 = (
        propter.evaluate(propter.discover(table), truth).f1 for table in (data, data.mask(missing))
    )
    assert incomplete_f1 > complete_f1 - 0.05


def test_fine_tuning_learns_user_labels_and_resumes_from_checkpoint(tmp_path):
    data, truth = propter.simulate(2, 600, degree=1, noise="uniform")
    cause, effect, _ = truth.edges[0]
    shipped, start = load_pretrained_network(), tmp_path / "start.npz"
    two_members = {name: array[:2] for name, array in shipped.weights.items()}
    replace(shipped, weights=two_members, architecture=replace(shipped.architecture, members=2)).save(start)
    labelled = [(data, propter.Graph([(effect, cause)]))]
    settings = {"labelled": labelled, "start": start, "tables": 6, "epochs": 40, "n_jobs": 1}
    weights = propter.train(tmp_path, **settings)
    assert propter.discover(data, "enes", weights=start).graph == truth
    assert propter.discover(data, "enes", weights=weights).graph == propter.Graph([(effect, cause)])
    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*-*.npz")}
    initial_content = weights.read_bytes()
    assert propter.train(tmp_path, **settings).read_bytes() == initial_content
    assert modification_times == {path: path.stat().st_mtime_ns for path in tmp_path.glob("*-*.npz")}
