"""Each score against a reference implementation."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import propter
from propter.preprocessing.moments import compute_block_moments
from propter.scores import SCORES, build_score
from tests.stats.helpers import prepare_view, run_order_search, simulate_discrete_data


def compute_multinomial_reference(name, table, child, parents):
    strata = np.unique(table.values[parents], axis=1, return_inverse=True)[1] if parents else np.zeros(table.row_count)
    counts = pd.crosstab(strata.ravel(), table.values[child]).to_numpy()
    stratum_count, level_count = np.prod([len(table.columns[j].levels) for j in parents]), counts.shape[1]
    if name == "discrete":
        log_likelihood = special.xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum()
        return -2 * log_likelihood + np.log(table.row_count) * stratum_count * (level_count - 1)
    cell_prior, stratum_prior = 1 / stratum_count / level_count, 1 / stratum_count
    cell_terms = special.gammaln(counts + cell_prior) - special.gammaln(cell_prior)
    stratum_terms = special.gammaln(counts.sum(axis=1) + stratum_prior) - special.gammaln(stratum_prior)
    return -2 * (cell_terms.sum() - stratum_terms.sum())


def compute_gaussian_reference(name, table, child, parents):
    moments = compute_block_moments(table, cosine_count=2 if name == "additive" else 0)
    predictors, responses = (
        [k for j in nodes for k in range(*moments.offsets[j : j + 2])] for nodes in (parents, [child])
    )
    marginal, joint = (
        np.linalg.slogdet(moments.covariance[0][np.ix_(features, features)])[1]
        for features in (predictors, predictors + responses)
    )
    return table.row_count * (joint - marginal) + np.log(table.row_count) * len(predictors) * len(responses)


@pytest.mark.parametrize("name", ["gaussian", "mixed", "additive", "discrete", "bdeu"])
def test_search_scores_match_reference(name):
    if name in ("gaussian", "additive"):
        table = prepare_view(propter.simulate(12, 500, degree=5).data)
    else:
        table = prepare_view(simulate_discrete_data(8, 3000).astype("category"))
    compute_reference = compute_multinomial_reference if name in ("discrete", "bdeu") else compute_gaussian_reference
    state = run_order_search(table, build_score(table, name, 1.0))
    assert state.parent_count.max() >= 2
    expected = [
        compute_reference(name, table, child, np.flatnonzero(column).tolist())
        for child, column in enumerate(state.to_dag().T)
    ]
    assert state.scores == pytest.approx(expected, abs=1e-5)


def test_bge_matches_normal_wishart_marginal_likelihood():
    table = prepare_view(propter.simulate(4, 200, degree=3, seed=1).data)
    prior_scatter = 0.5

    def compute_log_marginal(members):
        if not members:
            return 0
        size, prior_degrees = len(members), 2 + len(members)
        posterior_degrees = table.row_count + prior_degrees
        scatter = table.values[members] @ table.values[members].T + prior_scatter * np.eye(size)
        normaliser = special.multigammaln(posterior_degrees / 2, size) - special.multigammaln(prior_degrees / 2, size)
        prior_term = prior_degrees * size / 2 * np.log(prior_scatter)
        return normaliser + prior_term - posterior_degrees / 2 * np.linalg.slogdet(scatter)[1]

    state = run_order_search(table, build_score(table, "bge", 1.0))
    families = [(np.flatnonzero(column).tolist(), child) for child, column in enumerate(state.to_dag().T)]
    expected = [
        -2 * (compute_log_marginal([*parents, child]) - compute_log_marginal(parents)) for parents, child in families
    ]
    assert state.to_dag().any()
    assert state.scores == pytest.approx(expected)


@pytest.mark.parametrize("method", ["boss", "fges"])
@pytest.mark.parametrize("name", SCORES)
def test_every_score_recovers_collider(name, method):
    truth = propter.Graph(["ac", "bc", "cd"])
    mechanism = "discrete" if name in ("discrete", "bdeu") else "linear"
    data = propter.simulate(graph=truth, rows=4000, mechanism=mechanism, seed=2).data
    if method == "fges" and "entropy" in name:
        with pytest.raises(propter.InputError, match="needs 'boss'"):
            propter.discover(data, method, score=name)
    else:
        assert propter.discover(data, method, score=name).graph == truth
