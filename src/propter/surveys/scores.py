"""Correlation-preserving factor scores (ten Berge et al. 1999), and the structural model among the constructs.

A mean of items carries their measurement errors, which attenuates every edge and creates false ones: conditioning on
a noisy score does not condition on its construct. So Bartlett scores get the smallest linear transformation that gives
them the correlations of the factor model.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.data.schema import Kind
from propter.graph.graph import Graph
from propter.methods.decoding import build_acyclic_subgraph
from propter.stats.correlation import compute_pairwise_correlation, repair_correlation
from propter.stats.factors import compute_matrix_power
from propter.stats.least_squares import fit_edge_coefficients, fit_least_squares
from propter.stats.polychoric import compute_latent_correlation
from propter.surveys.answers import Survey
from propter.surveys.factors import FactorModel, fit_factor_model
from propter.surveys.grouping import has_reverse_suffix
from propter.surveys.measurement import Measurement

_MAX_ORDINAL_LEVELS, _MAX_NOMINAL_LEVELS = 7, 20
_compute_power = partial(compute_matrix_power, floor=1e-4)


class ScoredSurvey:
    """A confirmatory factor analysis, in which every other column is an exact construct; a nominal one, several.

    Slopes and scores rest on the polychoric correlations of ordinal items. Loadings, reliabilities and fit indices
    describe the items as they were answered, and so rest on Pearson's.

    Attributes:
        table: the survey with a score in place of each construct's items, on the scale of those items.
        kinds: those of its columns that are variables.
    """

    def __init__(self, survey: Survey) -> None:
        answers, self._owners, self._construct_indices = _build_design(survey)
        self._item_names, self._has_error = answers.columns, np.bincount(self._construct_indices) > 1
        values, weights = answers.to_numpy().T, survey.weights / survey.weights.mean()
        is_ordinal = self._has_error[self._construct_indices] & (answers.nunique() <= _MAX_ORDINAL_LEVELS).to_numpy()
        pearson = compute_pairwise_correlation(values, weights)
        row_count = answers.count().mean() / np.mean(weights**2)  # Kish's effective sample size.
        self._observed = self._latent = self._fit_model(pearson, row_count)
        if is_ordinal.any():
            polychoric = repair_correlation(compute_latent_correlation(pearson, values, is_ordinal, weights))
            self._latent = self._fit_model(polychoric, row_count)

        means = answers.mul(weights, axis=0).sum() / answers.notna().mul(weights, axis=0).sum()
        deviations = ((answers - means) ** 2).mul(weights, axis=0).sum() / answers.notna().mul(weights, axis=0).sum()
        deviations = np.sqrt(deviations).replace(0, 1)
        standardised = ((answers - means) / deviations).to_numpy()
        scores = _compute_factor_scores(self._observed, self._latent.correlation, standardised, weights)
        self._scales, constructs = np.empty(len(self._owners)), {}
        for k, name in enumerate(self._owners):
            is_item = self._construct_indices == k
            loadings = self._observed.loadings[is_item]
            self._scales[k] = np.mean(deviations[is_item] * np.abs(loadings))
            if self._has_error[k]:
                constructs[name] = (means[is_item][loadings >= 0].mean() + self._scales[k] * scores[:, k]).round(6)

        owner_by_item = {item: name for name, items in survey.grouping.items() for item in items}
        sources = {owner_by_item.get(name, name): name for name in survey.columns}
        self.table = pd.DataFrame(
            {name: constructs.get(name, survey.columns[source].to_numpy()) for name, source in sources.items()}
        )
        self.kinds = {name: survey.kinds[source] for name, source in sources.items() if source in survey.kinds}
        self.kinds |= dict.fromkeys(constructs, Kind.CONTINUOUS)

    def fit_structural_model(self, graph: Graph) -> tuple[Measurement, dict[tuple[str, str], float]]:
        """Fit loadings and slopes jointly, on one DAG that `graph` allows. Return the model, and each edge's slope.

        Constructs without parents are free to correlate. With a cycle or a latent confounder in `graph`, all are.
        """
        is_recursive = graph.is_acyclic and all(kind in ("directed", "undirected") for _, _, kind in graph.edges)
        graph = Graph(graph.edges if is_recursive else (), sorted({*graph.nodes, *self._owners}))
        indices = [*map(graph.index, self._owners)]
        sources, targets = np.argwhere(graph.layers().find_dag_extension()).T
        dag = build_acyclic_subgraph(sources.copy(), targets.copy(), len(graph.nodes))
        edges = paths = dag[np.ix_(indices, indices)]
        is_root, owners = ~edges.any(axis=0), np.array(self._owners)
        edges = edges | np.triu(np.outer(is_root, is_root) | (owners == owners[:, None]), 1)
        observed = latent = self._fit_model(self._observed.item_correlation, self._observed.row_count, edges)
        if self._latent is not self._observed:
            latent = self._fit_model(self._latent.item_correlation, self._latent.row_count, edges)

        coefficients = fit_edge_coefficients(latent.correlation, edges)
        slopes, r_squared = (
            coefficients * self._scales / self._scales[:, None],
            (coefficients * latent.correlation).sum(0),
        )
        numeric = [k for k, name in enumerate(self._owners) if self._has_error[k] or self.kinds[name] != Kind.CATEGORY]
        loadings = pd.Series(observed.standardised_loadings.round(4), self._item_names)
        measurement = Measurement(
            loadings={self._owners[k]: loadings[self._construct_indices == k].to_dict() for k in numeric},
            reliabilities={self._owners[k]: max(round(float(observed.reliabilities[k]), 4), 1e-4) for k in numeric},
            correlation=self._latent.correlation[np.ix_(numeric, numeric)].round(6).tolist(),
            explained_variances={self._owners[k]: round(float(r_squared[k]), 4) * (not is_root[k]) for k in numeric},
            fit_indices=observed.compute_fit_indices(),
            measurement_fit_indices=self._observed.compute_fit_indices(),
        )
        return measurement, {(owners[a], owners[b]): slopes[a, b] for a in numeric for b in numeric if paths[a, b]}

    def _fit_model(self, item_correlation: Floats, row_count: float, dag: Bools | None = None) -> FactorModel:
        """Orient each construct by its items that are not named as reversed; by their majority; or by the first."""
        model = fit_factor_model(item_correlation, self._construct_indices, row_count, dag)
        is_reversed = np.array([*map(has_reverse_suffix, self._item_names)])
        votes = np.where(is_reversed, -1e-6, 1 + 1e-3 * 0.5 ** self._item_names.argsort().argsort().clip(max=40))
        votes = np.where(self._has_error[self._construct_indices], votes, 1)
        signs = np.where(np.bincount(self._construct_indices, votes * np.sign(model.loadings)) < 0, -1, 1)
        loadings, correlation = model.loadings * signs[self._construct_indices], model.correlation
        return replace(model, loadings=loadings, correlation=correlation * np.outer(signs, signs))


def _build_design(survey: Survey) -> tuple[pd.DataFrame, list[str], Ints]:
    """Return the model's observed variables, each construct's column in the scored table, and each item's construct."""
    blocks, items = [], {item for members in survey.grouping.values() for item in members}
    for name in sorted({*survey.grouping, *survey.kinds} - (items - survey.grouping.keys())):
        if name in survey.grouping:
            blocks.append((name, survey.columns[sorted(survey.grouping[name])]))
        elif survey.kinds[name] != Kind.CATEGORY and survey.columns[name].dtype.kind == "f":
            blocks.append((name, survey.columns[[name]]))
        elif len(levels := sorted((column := survey.columns[name]).dropna().unique())) <= _MAX_NOMINAL_LEVELS:
            blocks += [(name, (1.0 * (column == level)).where(column.notna()).to_frame()) for level in levels[1:]]
    construct_indices = np.repeat(np.arange(len(blocks)), [block.shape[1] for _, block in blocks])
    return pd.concat([block for _, block in blocks], axis="columns"), [name for name, _ in blocks], construct_indices


def _compute_factor_scores(factors: FactorModel, correlation: Floats, answers: Floats, weights: Floats) -> Floats:
    """Return standardised scores with the given `correlation`, and NaN where a construct has no answered item."""
    item_weights, has_error = factors.score_weights, factors.has_multiple_items
    answered_weight = ~np.isnan(answers) @ (item_weights * factors.pattern)
    scores = np.nan_to_num(answers) @ item_weights / np.where(answered_weight > 0, answered_weight, np.nan)
    filled, roots = np.nan_to_num(scores), np.sqrt(weights)
    exact, noisy = filled[:, ~has_error], filled[:, has_error]
    # The regression on the error-free columns is unbiased, so only its residuals are transformed.
    slopes = fit_least_squares(
        correlation[np.ix_(has_error, ~has_error)], correlation[np.ix_(~has_error, ~has_error)]
    ).T
    target_covariance = correlation[np.ix_(has_error, has_error)] - correlation[np.ix_(has_error, ~has_error)] @ slopes
    residuals = noisy - exact @ fit_least_squares(noisy.T * roots, exact.T * roots).T
    residual_covariance = (residuals.T * weights) @ residuals / len(residuals)
    root, inverse_root = _compute_power(residual_covariance, 0.5), _compute_power(residual_covariance, -0.5)
    transformed = (
        exact @ slopes + residuals @ inverse_root @ _compute_power(root @ target_covariance @ root, 0.5) @ inverse_root
    )
    scores[:, has_error] = np.where(np.isnan(scores[:, has_error]), np.nan, transformed)
    return scores
