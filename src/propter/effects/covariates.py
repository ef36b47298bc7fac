"""Covariate selection: from each plausible graph's identification to the few strategies whose estimates differ."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from propter.data.schema import Kind
from propter.effects.estimators.estimate import ALPHA
from propter.effects.identification import NO_NODES, Identification, Nodes, Route
from propter.effects.screening import RegressionScreen, build_outcome_proxy, compute_association
from propter.effects.study import Study, build_covariate

_MAX_DAG_GROUPS = 4
_MAX_CANDIDATES = 60
_MIN_ROWS_PER_TERM = 10
_MIN_ELIGIBLE_FRACTION, _MIN_EFFICIENT_FRACTION = 0.8, 0.25  # Of the DAGs in a group.
_MAX_IMBALANCE, _MAX_MISSINGNESS_IMBALANCE = 2.0, 3.0  # In standard errors.
_AIC_ALPHA = 0.157
_MAX_ERROR_INFLATION = 1.2
_MIN_RELATIVE_SHIFT = 0.25


class Strategy(NamedTuple):
    """One way to estimate an effect.

    Attributes:
        confounders: the `covariates` for which a row with a missing value is dropped, and not imputed.
        decisive: the columns whose presence or absence separates its estimate from the first strategy's.
        is_probability_assumed: whether it shares a probability equally with a strategy that the data cannot exclude.
    """

    route: Route
    covariates: Nodes = NO_NODES
    confounders: Nodes = NO_NODES
    auxiliaries: Nodes = NO_NODES
    reason: str = ""
    probability: float = 1.0
    decisive: Nodes = NO_NODES
    is_probability_assumed: bool = False

    @classmethod
    def from_identification(cls, identification: Identification, probability: float = 1.0) -> Strategy:
        route, required, *_, auxiliaries, reason = identification
        return cls(route, required, required, auxiliaries, reason, probability)


def select_strategies(study: Study, identifications: Sequence[Identification]) -> list[Strategy]:
    """Return the strategies for equally probable `identifications`, with those by adjustment first."""
    identifications = [_remove_nodes(identification, study.ineligible_nodes) for identification in identifications]
    by_route = defaultdict(list)
    for identification in identifications:
        by_route[identification.route, identification.auxiliaries].append(identification)
    adjustments = by_route.pop((Route.ADJUSTMENT, NO_NODES), [])
    strategies = _select_adjustments(study, adjustments, len(identifications)) if adjustments else []
    for group in sorted(by_route.values(), key=len, reverse=True):
        modal = Counter(group).most_common(1)[0][0]
        strategies.append(Strategy.from_identification(modal, len(group) / len(identifications)))
    return strategies


def _select_adjustments(study: Study, identifications: list[Identification], total_count: int) -> list[Strategy]:
    essential = NO_NODES.union(*(each.required | each.efficient for each in identifications))
    optional = NO_NODES.union(*(each.pre_treatment | each.unordered for each in identifications))
    candidates = essential | _shortlist_candidates(study, optional - essential)
    screen, strategies = RegressionScreen(study, candidates), list[Strategy]()
    for group in _group_by_estimate(screen, identifications):
        merged = _merge_identifications(group, candidates)
        adjustment_sets = _select_covariates(study, screen, merged)
        strategies += [
            Strategy(
                Route.ADJUSTMENT,
                covariates,
                NO_NODES if study.is_randomized else covariates & merged.required,
                probability=len(group) / total_count / len(adjustment_sets),
                is_probability_assumed=len(adjustment_sets) > 1,
            )
            for covariates in adjustment_sets
        ]
    first, *others = strategies
    return [first, *(other._replace(decisive=_find_decisive(screen, first, other)) for other in others)]


def _group_by_estimate(screen: RegressionScreen, identifications: list[Identification]) -> list[list[Identification]]:
    """Cluster the DAGs whose proxy slopes lie within a standard error, and return the largest cluster first."""
    counts = Counter(identification.required for identification in identifications)
    if len(counts) == 1:
        return [identifications]
    fits = [screen.fit_proxy(required) for required in counts]
    slopes, errors = np.array([fit[:2] for fit in fits]).T
    distances = np.abs(slopes[:, None] - slopes) / np.minimum(errors[:, None], errors)
    unassigned, centres = np.array(list(counts.values())), list[int]()
    while unassigned.any() and len(centres) < _MAX_DAG_GROUPS:
        centres.append(int(np.argmax((unassigned > 0) * ((distances <= 1) @ unassigned))))
        unassigned[distances[centres[-1]] <= 1] = 0
    labels = dict(zip(counts, np.abs(slopes[:, None] - slopes[centres]).argmin(axis=1), strict=True))
    groups = defaultdict(list)
    for identification in identifications:
        groups[labels[identification.required]].append(identification)
    return sorted(groups.values(), key=len, reverse=True)


def _merge_identifications(group: list[Identification], candidates: Nodes) -> Identification:
    """Return the modal valid set, with the further nodes on which the group's DAGs agree."""

    def select_frequent(node_sets: Iterable[Nodes], min_fraction: float) -> Nodes:
        counts = Counter(node for nodes in node_sets for node in nodes)
        return frozenset(node for node in counts if counts[node] >= min_fraction * len(group))

    required = Counter(each.required for each in group).most_common(1)[0][0]
    eligible_sets = (each.pre_treatment | each.unordered for each in group)
    eligible = candidates & select_frequent(eligible_sets, _MIN_ELIGIBLE_FRACTION)
    pre_treatment = eligible & select_frequent((each.pre_treatment for each in group), 0.5)
    efficient = select_frequent((each.efficient for each in group), _MIN_EFFICIENT_FRACTION)
    return Identification(Route.ADJUSTMENT, required, efficient, pre_treatment, eligible - pre_treatment - required)


def _select_covariates(study: Study, screen: RegressionScreen, identification: Identification) -> list[Nodes]:
    """Return one adjustment set; or two if the order of some columns is in doubt, the one without them first."""
    _, required, efficient, pre_treatment, unordered, *_ = identification
    structure = study.structure
    known = NO_NODES if structure.is_user_graph else structure.find_known_predecessors(study.query.treatment)
    covariates = _add_within_budget(study, screen, required, pre_treatment & (efficient | known))
    covariates = _add_within_budget(
        study, screen, covariates, screen.select_predictors(covariates, pre_treatment, ALPHA)
    )

    # A column of unknown order adds precision if it is balanced. Otherwise it may be a mediator or a confounder.
    predictors = unordered & efficient
    predictors = predictors.union(screen.select_predictors(covariates | predictors, unordered, ALPHA))
    extended = _add_within_budget(study, screen, covariates, predictors)
    if extended != covariates and screen.compute_imbalance(covariates, extended) > _MAX_IMBALANCE:
        return [covariates, extended]
    if structure.is_user_graph or not efficient <= extended:
        return [extended]

    # A parent of the treatment with no sign of another path to the outcome is kept unless it is costly.
    spare = extended - efficient - known
    p_values = screen.compute_p_values(extended - spare, spare)
    reduced = extended - {node for node in spare if p_values[node] > _AIC_ALPHA}
    if reduced == extended:
        return [extended]
    inflation = screen.fit_proxy(extended).standard_error / screen.fit_proxy(reduced).standard_error
    return [reduced if inflation > _MAX_ERROR_INFLATION else extended]


def _add_within_budget(study: Study, screen: RegressionScreen, covariates: Nodes, additions: Iterable[int]) -> Nodes:
    """Add as many columns as the rows can support, the most predictive first."""

    def count_terms(node: int) -> int:
        if study.table.variables[node].kind != Kind.CATEGORY:
            return 1
        return len(np.unique_values(np.nan_to_num(study.table.values[node], nan=-1))) - 1

    additions = [*_remove_informative_missingness(study, set(additions) - covariates)]
    if not additions:
        return covariates
    budget = study.is_usable.sum() // _MIN_ROWS_PER_TERM - sum(map(count_terms, covariates))
    if sum(map(count_terms, additions)) <= budget:
        return covariates.union(additions)
    p_values = screen.compute_p_values(covariates, additions)
    for node in sorted(p_values, key=p_values.__getitem__):
        if (term_count := count_terms(node)) <= budget:
            covariates, budget = covariates | {node}, budget - term_count
    return covariates


def _remove_informative_missingness(study: Study, nodes: Iterable[int]) -> Iterator[int]:
    """Skip the columns whose missingness depends on the treatment, as a dose is missing for the untreated."""
    for node in nodes:
        is_missing = np.isnan(study.table.values[node])[study.is_usable]
        if not is_missing.any():
            yield node
        elif not is_missing.all():
            treatment = build_covariate(study.table, study.query.treatment, np.flatnonzero(study.is_usable))
            z_score = compute_association(treatment, 1.0 * is_missing) * len(is_missing) ** 0.5
            yield from [node] * (z_score <= _MAX_MISSINGNESS_IMBALANCE)


def _shortlist_candidates(study: Study, nodes: Nodes) -> Nodes:
    """Return the nodes that are most associated with the outcome (sure independence screening)."""
    if len(nodes) <= _MAX_CANDIDATES:
        return nodes
    rows = np.flatnonzero(study.is_usable)
    outcome = build_outcome_proxy(study.outcome, study.events, rows)
    ranked = sorted(
        study.sort_nodes(nodes),
        key=lambda node: -compute_association(build_covariate(study.table, node, rows), outcome),
    )
    return frozenset(ranked[:_MAX_CANDIDATES])


def _find_decisive(screen: RegressionScreen, first: Strategy, second: Strategy) -> Nodes:
    """Return the columns in only one of the two adjustment sets that, alone, shift the slope the most."""
    slopes = {each.covariates: screen.fit_proxy(each.covariates).slope for each in (first, second)}
    shifts = {
        node: max(abs(screen.fit_proxy(covariates ^ {node}).slope - slope) for covariates, slope in slopes.items())
        for node in first.covariates ^ second.covariates
    }
    return frozenset(node for node in shifts if shifts[node] >= _MIN_RELATIVE_SHIFT * max(shifts.values()))


def _remove_nodes(identification: Identification, nodes: Nodes) -> Identification:
    if not nodes:
        return identification
    route, required, efficient, pre_treatment, unordered, auxiliaries, reason = identification
    node_sets = required - nodes, efficient - nodes, pre_treatment - nodes, unordered - nodes
    return Identification(route, *node_sets, auxiliaries, reason)
