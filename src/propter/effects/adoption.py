"""What-ifs on a treatment that switches on in a panel's units.

An equation with unit and period effects has the two-way fixed-effects slope, which can even have the wrong sign under
staggered adoption (Goodman-Bacon 2021). So each outcome moves by the difference in differences that `effect` reports.
"""

from collections.abc import Collection

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Floats
from propter.core.errors import InputError
from propter.data.schema import DISCRETE_KINDS, Kind
from propter.data.table import Table
from propter.discovery.explanation import get_column_name
from propter.discovery.record import Discovery
from propter.effects.estimand import Estimand
from propter.effects.estimation import estimate_effect
from propter.effects.identification import Route
from propter.effects.model import get_causal_model
from propter.effects.panels import get_panel
from propter.effects.values import format_value, list_levels


def is_adoption(result: Discovery, node: int) -> bool:
    panel = get_panel(result)
    return panel is not None and not _is_lag(result, node) and panel.is_adoption(node)


def estimate_adoption_slopes(result: Discovery, treatment: int, descendants: Collection[int]) -> dict[int, float]:
    """Return the ATT for each unit of `treatment`, by outcome. Categories and censored times have none.

    The outcomes are the `descendants`. A search has little power for such a treatment, and may link only its lags, so
    they are also any others whose interval excludes 0.
    """
    model, slopes = get_causal_model(result), {}
    table, structure = model.table, model.structure
    low, high = list_levels(table.values[treatment])
    high_label = format_value(table.variables[treatment], high)
    nodes = set(descendants)
    if not structure.is_user_graph or result.source.design.lags:
        nodes |= structure.nodes - structure.directed_graph.find_ancestors([treatment])
    for node in model.sort_by_name(nodes - {treatment}):
        name, kind = table.names[node], table.variables[node].kind
        if kind == Kind.CATEGORY or table.find_censored_time(name) or _is_lag(result, node):
            continue
        effect = estimate_effect(result, Estimand(table.names[treatment], name))
        if effect.estimate is None or effect.low is None or effect.high is None:
            if node in descendants:
                raise InputError(effect.note)
        elif effect.route == Route.PARALLEL_TRENDS and (node in descendants or effect.low * effect.high > 0):
            sign = 1 if effect.change.startswith(f"{high_label} instead of ") else -1
            slopes[node] = sign * effect.estimate / (high - low)
    return slopes


def shift_outcome(table: Table, treatment: int, node: int, factual: Floats, changes: Floats, rng: Generator) -> Floats:
    """Return the `factual` values of `node` plus `changes` on average, within its bounds and on its grid.

    If the change would take some of the table's rows at a level of `treatment` beyond a bound, each row at that level
    instead moves by the same fraction of its distance to the bound.
    """
    recorded, kind, values = table.values[node], table.variables[node].kind, factual[node].copy()
    low, high = np.nanmin(recorded), np.nanmax(recorded)
    bounds = (low, high) if kind in DISCRETE_KINDS else (0 if low >= 0 else -np.inf, np.inf)
    for change in np.unique(changes[changes != 0]):
        rows, bound = changes == change, bounds[int(change > 0)]
        distances = np.abs(bound - recorded[(table.values[treatment] == factual[treatment, rows][0])])
        if np.nanmin(distances) >= abs(change):
            values[rows] = (values[rows] + change).clip(*bounds)
        else:
            values[rows] += (bound - values[rows]) * abs(change) / max(np.nanmean(distances), abs(change))
    if kind != Kind.BINARY and (recorded % 1 > 0).any():
        return values
    step = high - low if kind == Kind.BINARY else 1
    return np.where(changes != 0, low + step * np.floor((values - low) / step + rng.random(len(values))), values)


def _is_lag(result: Discovery, node: int) -> bool:
    name = get_causal_model(result).table.names[node]
    return get_column_name(result, name) != name
