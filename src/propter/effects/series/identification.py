"""From a graph with lags to the equations that carry an effect: orientations, mediators and covariates."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from propter.core.arrays import Bools
from propter.effects.estimators.dynamic_regression import Specification
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.series_sample import ERROR, Term
from propter.effects.series.model import SeriesModel
from propter.graph.separation import DirectedGraph

_MIN_READING_PROBABILITY = 0.05


class SeriesQuery(NamedTuple):
    """The effect of holding the column `treatment` higher; or, with a `lag`, of an impulse in it that much earlier.

    Attributes:
        covariates: the user's adjustment set, which replaces the graph's.
    """

    treatment: int
    outcome: int
    lag: int = 0
    is_direct: bool = False
    covariates: frozenset[Term] | None = None


class Orientation(NamedTuple):
    """One reading of the same-step edges."""

    dag: Bools
    probability: float = 1.0
    condition: str = ""


def list_orientations(model: SeriesModel, query: SeriesQuery, probabilities: pd.DataFrame | None) -> list[Orientation]:
    """Return the plausible ones of the readings with the treatment first and with the outcome first, by probability."""
    structure, (a, b) = model.structure, query[:2]
    is_scheduled = model.is_schedule(a)
    forward, backward = (
        model.orient_schedules(structure.orient_away_from([column]), [a] * is_scheduled) for column in (a, b)
    )
    if is_scheduled or a == b or query.covariates is not None:
        return [Orientation(forward)]
    probability, names = 0.5, (model.names[a], model.names[b])
    if probabilities is not None and structure.layers.adjacent[a, b] and set(names) <= set(probabilities.index):
        forward_probability, backward_probability = probabilities.loc[names], probabilities.loc[names[::-1]]
        probability = forward_probability / (forward_probability + backward_probability or 1)
        for dag, source, target in ((forward, a, b), (backward, b, a)):
            if dag[target, source] and model.allowed_edges[source, target]:
                dag[target, source] = False
                is_acyclic = source not in DirectedGraph(dag).find_descendants([target])
                dag[(source, target) if is_acyclic else (target, source)] = True
    if np.array_equal(forward, backward):
        return [Orientation(forward)]
    format_condition = "{!r} comes before {!r} within a step".format
    orientations = (
        Orientation(forward, float(probability), format_condition(*names)),
        Orientation(backward, float(1 - probability), format_condition(*names[::-1])),
    )
    plausible = [each for each in orientations if each.probability >= _MIN_READING_PROBABILITY]
    return sorted(plausible, key=lambda each: -each.probability)


def specify_system(model: SeriesModel, query: SeriesQuery, dag: Bools) -> list[Specification]:
    """Return the equations between the treatment and the outcome, whose own is last, or raise `NotEstimableError`."""
    a, b, lag, is_direct, covariates = query
    mediators, is_step = _list_mediators(model, query, dag), not lag and model.is_step(a)
    if covariates is None and (model.structure.is_user_graph or not model.is_schedule(a)):
        _validate_unconfounded(model, [a, *mediators, b])
    if covariates is None and is_step and not is_direct:
        covariates = _select_step_covariates(model, query, dag, mediators)
    if covariates is not None or is_direct:
        mediators = []
    dag = dag.copy()
    for column in [column for column in mediators if model.sample.is_categorical[column]]:
        # A category has no linear equation, so its children take its parents.
        dag[:, model.summarise_graph(dag).children[column]] |= dag[:, [column]]
        dag[column :: len(model.names)] = False
        np.fill_diagonal(dag, False)
        mediators.remove(column)

    outcome = model.specify_equation(dag, b, [a] * (a != b), covariates)._replace(is_step=is_step)
    is_lag_allowed = model.allowed_edges[a :: len(model.names), b].any() and (
        lag in model.lags or not model.is_short_panel
    )
    has_term = any(term.column == a for term in outcome.required | outcome.initial)
    # Beyond the lags of the other terms, the interval would have no width.
    if (lag and is_lag_allowed and not model.structure.is_user_graph) or not (has_term or mediators):
        outcome = outcome._replace(required=outcome.required | {Term(a, lag)})
    specifications = [model.specify_equation(dag, column) for column in [a] * bool(lag and a != b) + mediators]
    specifications.append(outcome)
    if lag:  # All of the treatment's autocorrelation prolongs an impulse.
        index = 0 if a != b else -1
        optional = frozenset(term for term in specifications[index].optional if term.column != ERROR)
        specifications[index] = specifications[index]._replace(optional=optional)
    return specifications


def _list_mediators(model: SeriesModel, query: SeriesQuery, dag: Bools) -> list[int]:
    """Return the columns on paths to the outcome, with those on feedback loops through it."""
    dag = dag.copy()
    dag[:, query.treatment] &= bool(query.lag)
    graph = model.summarise_graph(dag)
    columns = graph.find_descendants(query[:2]) & graph.find_ancestors([query.outcome])
    return sorted(columns.difference(query[:2]), key=model.names.__getitem__)


def _validate_unconfounded(model: SeriesModel, columns: Collection[int]) -> None:
    layers = model.structure.layers
    graph = model.summarise_graph(layers.confounded | layers.circle_marked)
    for column in columns:
        for other in set(graph.children[column]).intersection(columns):
            raise NotEstimableError(f"{model.names[column]!r} and {model.names[other]!r} may share a latent confounder")


def _select_step_covariates(
    model: SeriesModel, query: SeriesQuery, dag: Bools, mediators: list[int]
) -> frozenset[Term]:
    """Return the columns that a step is known not to affect. A search has little power to show that."""
    b, structure = query.outcome, model.structure
    if structure.is_user_graph:
        affected = model.summarise_graph(dag).find_descendants(query[:2])
        parents = (term for column in (b, *mediators) for term in model.get_parents(dag, column))
        return frozenset(term for term in parents if term.column not in affected)
    affected = model.summarise_graph(model.allowed_edges).find_descendants(query[:2])
    columns = structure.nodes.intersection(range(len(model.names))) - affected
    schedules = (
        term for term in model.get_parents(dag, b) if term.column not in query[:2] and model.is_schedule(term.column)
    )
    return frozenset({*schedules, *(Term(column, 0) for column in columns if model.allowed_edges[column, b])})
