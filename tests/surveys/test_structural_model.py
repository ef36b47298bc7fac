"""The structural equation model against direct maximisation of its likelihood, and what is read as an answer."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import propter
from propter.graph.constraints import Constraints
from propter.graph.marks import convert_adjacency_to_marks
from propter.methods.base import Fit
from propter.stats.correlation import compute_pairwise_correlation
from propter.stats.polychoric import compute_latent_correlation
from propter.surveys.factors import fit_factor_model
from propter.surveys.resampling import build_consensus
from propter.surveys.scales import find_nonresponse_codes

ITEMS = {name: [f"{name}{k}" for k in (1, 2, 3, 4)] for name in ("trust", "loyalty")}


def simulate_items(row_count=2000, trust_shift=0):
    """The slope of loyalty on trust is 0.6."""
    rng = np.random.default_rng(0)
    trust = rng.normal(size=row_count) + trust_shift
    constructs = {"trust": trust, "loyalty": 0.6 * trust + 0.8 * rng.normal(size=row_count)}
    return pd.DataFrame({i: constructs[name] + rng.normal(0, 0.7, row_count) for name in ITEMS for i in ITEMS[name]})


def to_ratings(items):
    return (items + 3).round().clip(1, 5)


def run_survey(data, constructs=None, **options):
    return propter.survey(data, constructs, **{"outcome": "loyalty", "resamples": 0, "progress": False} | options)


def test_em_reaches_the_maximum_likelihood_of_a_misspecified_chain():
    rng = np.random.default_rng(0)
    latent, indices = np.cumsum(rng.normal(size=(3, 400)), axis=0), np.repeat(np.arange(3), 3)
    latent[2] += latent[0]
    correlation = np.corrcoef(latent[indices] + rng.normal(size=(9, 400)))

    def compute_chi_square(parameters):
        loadings, uniquenesses, (a, b) = parameters[:9], parameters[9:18], parameters[18:]
        constructs = np.array([[1, a, a * b], [a, 1, b], [a * b, b, 1]])[np.ix_(indices, indices)]
        ratio = np.linalg.solve(constructs * np.outer(loadings, loadings) + np.diag(uniquenesses), correlation)
        return 400 * (np.trace(ratio) - np.linalg.slogdet(ratio)[1] - 9)

    expected = minimize(compute_chi_square, np.full(20, 0.5), bounds=[(0.01, 1)] * 20, tol=1e-12)
    model = fit_factor_model(correlation, indices, 400, np.eye(3, k=1, dtype=bool))
    assert [*np.abs(model.loadings), *np.abs(np.diag(model.correlation, 1))] == pytest.approx(
        [*expected.x[:9], *expected.x[18:]], abs=1e-3
    )
    indices = model.compute_fit_indices()
    assert (indices["chi_square"], indices["degrees_of_freedom"]) == (pytest.approx(expected.fun, abs=1e-3), 45 - 20)
    assert indices["rmsea"] == pytest.approx(np.sqrt((expected.fun / 25 - 1) / 399), abs=1e-4)


def test_polychoric_and_polyserial_correlations_recover_the_latent_ones():
    expected = np.array([[1, 0.7, -0.4], [0.7, 1, 0.1], [-0.4, 0.1, 1]])
    values = np.random.default_rng(0).multivariate_normal(np.zeros(3), expected, 100_000).T
    values[:2] = values[0] > 1, np.digitize(values[1], [-1.5, -0.8, 0])
    latent = compute_latent_correlation(np.corrcoef(values), values, np.array([True, True, False]), np.ones(100_000))
    assert latent == pytest.approx(expected, abs=0.02)


def test_pairwise_correlation_matches_pandas_on_repeated_rows():
    data, weights = simulate_items(200), np.arange(200) % 3 + 1
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.1)
    expected = data.loc[data.index.repeat(weights)].corr().to_numpy()
    assert compute_pairwise_correlation(data.to_numpy().T, weights) == pytest.approx(expected)


def test_oppositely_skewed_items_do_not_attenuate_the_standardised_slope():
    items = simulate_items(8000)
    result = run_survey(1 * (items > np.repeat([-1, 1], 4)), ITEMS)
    assert result.edges.weight[0] * result.table.trust.std() / result.table.loyalty.std() == pytest.approx(
        0.6, abs=0.05
    )


def test_nominal_covariate_shifts_a_construct_in_its_items_units():
    codes = np.arange(3000) % 3
    data = simulate_items(3000, np.array([0, 0.8, -0.8])[codes]).assign(area=np.array(["a", "b", "c"])[codes])
    effects = run_survey(data, fixed=["area"]).effect("area", "trust").curve.set_index("value").effect
    assert effects["b"] - effects["c"] == pytest.approx(1.6, abs=0.12)


def test_equal_answers_are_separate_respondents_and_the_effect_is_the_edge_weight():
    result = run_survey(to_ratings(simulate_items()))
    effect = result.effect("trust", "loyalty")
    assert (len(effect.rows), effect.estimate) == (2000, pytest.approx(result.edges.weight[0], abs=0.01))


@pytest.mark.parametrize("reversed_items", [["trust1", "trust2"], ["trust3", "trust4"]])
def test_balanced_scale_is_oriented_by_the_reverse_suffix(reversed_items):
    data = to_ratings(simulate_items(400))
    data[reversed_items] = 6 - data[reversed_items]
    assert run_survey(data.rename(columns={name: f"{name}_R" for name in reversed_items})).edges.weight[0] > 0.4


@pytest.mark.parametrize("answer", [99, 9, -1, "Do not know", "Does not apply", "Refused"])
def test_nonresponse_equals_a_missing_answer(answer):
    data = to_ratings(simulate_items(400)).astype(int)
    is_missing = np.random.default_rng(1).random(data.shape) < 0.1
    coded = data.astype(type(answer)).mask(is_missing, answer)
    pd.testing.assert_frame_equal(run_survey(coded).table, run_survey(data.mask(is_missing)).table)


def test_bipolar_scales_long_scales_and_ages_have_no_codes():
    levels = {"bipolar": [-2, -1, 0, 1, 2], "a": [1, 2, 3, 4, 9], "b": [5, 6, 7, 8, 9], "age": [1, 20, 40, 77, 99]}
    assert find_nonresponse_codes(pd.DataFrame(levels)) == {}


def test_names_group_some_items_and_answers_the_rest():
    data = simulate_items(500).rename(columns={f"trust{k}": f"x{k}" for k in range(5)})
    assert sorted(run_survey(data).constructs.values()) == [ITEMS["loyalty"], ["x1", "x2", "x3", "x4"]]


def test_misfit_is_attributed_to_the_items_or_to_the_graph():
    data, mixed_items = simulate_items(600), {"a": ["trust1", "loyalty1"], "loyalty": ["trust2", "trust3", "loyalty2"]}
    age = data[ITEMS["trust"]].sum(axis=1) + np.random.default_rng(1).normal(0, 2, 600)
    knowledge = propter.Knowledge(required=[("loyalty", "trust")], non_adjacent=[("age", "trust")])
    results = (
        run_survey(data),
        run_survey(data, mixed_items),
        run_survey(data.assign(age=age), knowledge=knowledge, outcome=None),
    )
    codes = [[each.code for each in result.diagnostics if "misfit" in each.code] for result in results]
    assert codes == [[], ["measurement_model_misfit"], ["structural_model_misfit"]]


def test_whole_number_weights_equal_repeated_respondents():
    data = simulate_items(300).assign(w=np.arange(300) % 3 + 1)
    repeated = data.loc[data.index.repeat(data.w)].drop(columns="w")
    weighted, expanded = run_survey(data, sample_weight="w"), run_survey(repeated + 1e-6 * simulate_items(600).values)
    assert weighted.edges.weight[0] == pytest.approx(expanded.edges.weight[0], abs=1e-3)


def test_no_drawn_edge_is_improbable():
    rng = np.random.default_rng(2)
    data = simulate_items(120)
    extra = {f"care{k}": 0.8 * data.trust1 + data.loyalty1 / 3 + rng.normal(size=120) for k in (1, 2, 3)}
    assert run_survey(data.assign(**extra), outcome=None, resamples=10).edges.probability.min() >= 1 / 3


def test_consensus_keeps_a_link_whose_other_end_is_in_doubt():
    """Node 3 attaches to each of the others in a third of the subsamples; node 4 is attached in a tenth."""
    frequencies = np.zeros((5, 5))
    frequencies[[0, 1, 0, 1, 2, 0], [1, 2, 3, 3, 3, 4]] = 1, 1, 0.3, 0.4, 0.3, 0.1
    fit = Fit(convert_adjacency_to_marks(frequencies > 0))
    consensus = build_consensus(fit, frequencies, Constraints(propter.Knowledge(), list("abcde")))
    assert np.argwhere(np.triu(consensus.marks)).tolist() == [[0, 1], [1, 2], [1, 3]]
    assert consensus.probabilities[1, 3] == 0.4
