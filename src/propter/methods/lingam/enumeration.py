"""Enumeration of the linear models that sparse equations admit, one strongly connected component at a time."""

from contextlib import suppress
from itertools import islice

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.graph.constraints import Constraints
from propter.graph.marks import Rule, convert_adjacency_to_marks
from propter.graph.traversal import find_strong_components
from propter.methods.base import Fit
from propter.methods.lingam.models import CyclicComponent, EquivalentModels, compute_spectral_radius, compute_weights
from propter.methods.lingam.permutations import StepLimitError, iterate_best_assignments, iterate_rook_placements
from propter.preprocessing.view import SearchView

_MAX_ROOK_PLACEMENTS, _MAX_BEST_ASSIGNMENTS = 2000, 100


def enumerate_models(equations: Floats, table: SearchView, constraints: Constraints, use_rooks: bool) -> Fit:
    """Return the fit of the preferred model, with all distribution-equivalent models as its evidence.

    Row v of `equations` gives the noise of variable v in one of the models. The rows are permuted in place.
    """
    support = equations != 0
    # Equation r can be assigned to variable v only if it gives v no forbidden parent, and every required one.
    is_assignable = support & ~(support @ constraints.forbidden) & ~(~support @ constraints.required)
    edge_frequencies = (compute_weights(equations) != 0) * 1.0
    components, stable_model_count, is_exhaustive = [], 1, True
    for members in (nodes for nodes in find_strong_components(support) if len(nodes) > 1):
        block = np.ix_(members, members)
        permutations, is_complete = _list_permutations(np.abs(equations[block]) * is_assignable[block], use_rooks)
        permutations, stable_count = _rank_permutations(equations[block], permutations)
        plausible = permutations[:stable_count] if stable_count else permutations
        edge_frequencies[:, members] = support[members][plausible].mean(axis=0).T
        edge_frequencies[block] = (compute_weights(equations[block][plausible]) != 0).mean(axis=0)
        # The preferred permutation becomes the identity.
        equations[members] = equations[members[permutations[0]]]
        components.append(CyclicComponent(members.tolist(), np.argsort(permutations[0])[permutations].tolist()))
        stable_model_count, is_exhaustive = stable_model_count * stable_count, is_exhaustive and is_complete
    weights = compute_weights(equations)
    models = EquivalentModels(table.names, equations / table.scales, components, table.names)
    diagnostics = _diagnose_stability(models.total, stable_model_count)
    if not is_exhaustive:
        diagnostics.append(Diagnostic.create("equivalent_models_truncated", max_count=_MAX_BEST_ASSIGNMENTS))
    marks, rules = convert_adjacency_to_marks(weights != 0), (weights != 0) * np.int8(Rule.NOISE_SHAPE)
    measures = {"share of models": edge_frequencies}
    return Fit(marks, rules, weights, measures=measures, evidence=[models], notes=[*diagnostics])


def _list_permutations(magnitudes: Floats, use_rooks: bool) -> tuple[Ints, bool]:
    """Return the admissible permutations, and whether the list is complete."""
    if use_rooks:
        with suppress(StepLimitError):
            placements = [*islice(iterate_rook_placements(magnitudes > 0), _MAX_ROOK_PLACEMENTS + 1)]
            if len(placements) <= _MAX_ROOK_PLACEMENTS:
                return np.array(placements), True
    assignments = [*islice(iterate_best_assignments(magnitudes), _MAX_BEST_ASSIGNMENTS + 1)]
    return np.array(assignments[:_MAX_BEST_ASSIGNMENTS]), len(assignments) <= _MAX_BEST_ASSIGNMENTS


def _rank_permutations(equations: Floats, permutations: Ints) -> tuple[Ints, int]:
    """Return `permutations` with stable models first and then the weakest cycles first, and the stable count."""
    is_stable = compute_spectral_radius(compute_weights(equations[permutations])) < 1
    log_diagonal_products = np.log(np.abs(equations[permutations, np.arange(len(equations))])).sum(axis=1)
    return permutations[np.lexsort((-log_diagonal_products, ~is_stable))], int(is_stable.sum())


def _diagnose_stability(model_count: int, stable_count: int) -> list[Diagnostic]:
    match model_count, stable_count:
        case 1, 1:
            return []
        case 1, 0:
            code = "only_model_unstable"
        case _, 0:
            code = "no_stable_model"
        case _, 1:
            code = "one_stable_model"
        case _:
            code = "several_stable_models"
    return [
        Diagnostic.create(code, model_count=model_count, stable_count=stable_count),
        Diagnostic("no_self_loops_assumed"),
    ]
