"""Detection of sentinels, which are numbers that encode a missing value: 99 in a rating, -999, or a body mass of 0.

The search's view masks every suspected sentinel. The table masks only those that cannot be measurements.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.data.table import Table
from propter.names.model import NameKind, predict_kinds
from propter.preprocessing.columns import MAX_RATING_LEVELS, Column
from propter.preprocessing.significance import ALPHA
from propter.preprocessing.tail_association import TailAssociationTest
from propter.preprocessing.view import SearchView
from propter.stats.profile import MAX_LEVELS

type Sentinels = dict[str, tuple[float, ...]]  # By column name.

_CONVENTIONAL_PATTERN = re.compile(r"-?(9+[5-9]?|9*(77+|88+))")
_CONVENTIONAL_INTEGERS = {*map(str, (-1, 255, 32767, -32767, -32768, 65535, 2**31 - 1, -(2**31), 2**32 - 1))}
_MIN_FILL_MAGNITUDE = 1e19  # Larger values are fill values, such as netCDF's 9.97e36.
_MAX_BODY_MEASUREMENT = 500  # Above the codes 99 and 255, which can be a weight.
_MAX_SENTINELS_PER_TAIL = 4
_TAIL_FRACTION = 0.1
_MIN_STRONG_CONTRAST = 0.7
_MAX_REPORTED_SETS = 4
_OVERFLOW_CODES = {
    "sentinels_masked": "further_sentinels_masked",
    "ambiguous_codes_masked": "further_ambiguous_codes_masked",
}


def find_sentinels(view: SearchView, table: Table) -> Sentinels:
    """Return the values that are isolated from their column's range, and not associated with any other column."""
    screened = {j: table.values[table.get_column_index(c.name)] for j, c in enumerate(view.columns) if _is_candidate(c)}
    isolated = {j: candidates for j, values in screened.items() if (candidates := _find_isolated_values(values))}
    if not isolated:
        return {}
    masks = {j: np.isin(screened[j], candidates) for j, candidates in isolated.items()}
    # One file follows one convention, so a candidate in one column needs less evidence in another.
    all_candidates = {value for candidates in isolated.values() for value in candidates}
    matching = {
        j: endpoints
        for j, values in screened.items()
        if j not in isolated and (endpoints := _find_matching_endpoints(values, all_candidates))
    }
    masks |= {j: np.isin(screened[j], candidates) for j, candidates in matching.items()}
    confirmed = {j: isolated[j] for j in _iterate_unassociated_columns(view, isolated, masks)}
    confirmed |= {
        j: candidates
        for j, candidates in (matching | isolated).items()
        if any(confirmed[k] == candidates and _is_covering(masks[j], masks[k]) for k in confirmed)
    }
    return {view.names[j]: sentinels for j, sentinels in confirmed.items()}


def select_impossible_sentinels(suspected: Sentinels, table: Table, use_names: bool) -> Sentinels:
    """Return the `suspected` sentinels that cannot be measurements of their columns."""
    impossible = {}
    for name, candidates in suspected.items():
        values = table.values[table.get_column_index(name)]
        levels, counts = np.unique(values[(values == values) & ~np.isin(values, candidates)], return_counts=True)
        impossible[name] = tuple(
            value
            for value in candidates
            if _is_impossible(value, candidates, levels, counts) or (use_names and _contradicts_name(value, name))
        )
    return {name: sentinels for name, sentinels in impossible.items() if sentinels}


def mask_sentinels(values: Floats, names: Sequence[str], sentinels: Sentinels) -> None:
    """Replace the sentinels in `values`, which has a row for each of `names`, with NaN in place."""
    for row, name in zip(values, names, strict=True):
        if name in sentinels:
            row[np.isin(row, sentinels[name])] = np.nan


def describe_sentinels(sentinels: Sentinels, code: str) -> list[Diagnostic]:
    """Return the diagnostic `code` for each of the first `_MAX_REPORTED_SETS` sets, and one for all the others."""
    names_by_set = defaultdict(list)
    for name, values in sentinels.items():
        names_by_set[tuple(map(_round_sentinel, sorted(values)))].append(name)
    diagnostics = [
        Diagnostic.create(code, sorted(names), sentinels=values) for values, names in sorted(names_by_set.items())
    ]
    if remaining_names := [name for diagnostic in diagnostics[_MAX_REPORTED_SETS:] for name in diagnostic.columns]:
        diagnostics[_MAX_REPORTED_SETS:] = [Diagnostic.create(_OVERFLOW_CODES[code], sorted(remaining_names))]
    return diagnostics


def _is_impossible(value: float, candidates: Sequence[float], levels: Floats, counts: Ints) -> bool:
    """Return whether `value` is a conventional code outside the support of the other `levels`, which have `counts`."""
    if not _is_conventional(value):
        return False
    if abs(value) > _MIN_FILL_MAGNITUDE or value < 0 <= levels[0]:
        return True
    if value < 0:
        return _is_unambiguous(value) and levels[0] - value > levels[-1] - levels[0]
    if levels[0] > 1 or np.any(levels % 1) or np.median(np.diff(levels)) > 1:
        return False
    # A cap is a single value, so neighbouring codes such as 98 and 99 are not one.
    if any(abs(other - value) == 1 for other in candidates):
        return True
    # A scale ends abruptly. A count tails off, so that a geometric extrapolation expects few rows at its next level.
    expected_count = counts[-1] * min(counts[-1] / counts[-2], 1)
    return len(levels) <= MAX_RATING_LEVELS and math.exp(-expected_count) < ALPHA


def _contradicts_name(value: float, name: str) -> bool:
    """Return whether `value` is a body measurement of 0, or a code such as 999 in a body measurement or an age."""
    is_large_code = value > _MAX_BODY_MEASUREMENT and _is_conventional(value)
    kinds = predict_kinds(name)
    return (is_large_code or value == 0) if NameKind.BODY in kinds else (is_large_code and NameKind.AGE in kinds)


def _round_sentinel(value: float) -> float:
    """Round to ten significant digits, for display. A whole number of up to ten digits becomes an `int`."""
    return int(value) if value % 1 == 0 and abs(value) < 1e10 else float(f"{value:.10g}")


def _is_candidate(column: Column) -> bool:
    """Rule out, from the profile alone, most of the columns in which `_find_isolated_values` would find nothing."""
    profile = column.profile
    # Beside a fill value such as 1e30, standardisation rounds all the other values to a single level.
    if abs(profile.center) + profile.scale * profile.max_abs > _MIN_FILL_MAGNITUDE:
        return True
    if column.labels or profile.distinct_count <= 2:
        return False
    if len(column.levels):
        steps = np.diff(column.levels)
        return bool(steps.max() > 1.5 * steps.min())
    endpoints = profile.center + profile.scale * profile.minimum, profile.center + profile.scale * profile.maximum
    return profile.endpoint_count > 1 or _is_conventional(endpoints[0]) or _is_conventional(endpoints[1])


def _is_conventional(value: float) -> bool:
    """Return whether `value` has a customary form of a sentinel, such as 99, -1, 65535 or 1e20."""
    text = f"{value:.10g}"
    return (
        text in _CONVENTIONAL_INTEGERS
        or bool(_CONVENTIONAL_PATTERN.fullmatch(text.replace(".", "")))
        or abs(value) > _MIN_FILL_MAGNITUDE
    )


def _is_unambiguous(value: float) -> bool:
    return value <= -99 and _is_conventional(value)


def _find_isolated_values(values: Floats) -> tuple[float, ...]:
    """Return the distinct values in either tail that are separated from the range of the others."""
    levels, counts = np.unique(values[values == values], return_counts=True)
    isolated: list[float] = []
    for sign in (-1, 1):
        signed_levels, signed_counts = sign * levels[::sign], counts[::sign]
        possible_sizes = range(1, min(_MAX_SENTINELS_PER_TAIL, len(signed_levels) - 2) + 1)
        sizes = [size for size in possible_sizes if _is_tail_isolated(signed_levels, signed_counts, size, sign)]
        if sizes:
            isolated += (sign * signed_levels[-sizes[-1] :]).tolist()
            levels, counts = (sign * signed_levels[: -sizes[-1]])[::sign], signed_counts[: -sizes[-1]][::sign]
    return tuple(isolated)


def _is_tail_isolated(signed_levels: Floats, counts: Ints, size: int, sign: int) -> bool:
    """Return whether the last `size` of the increasing `signed_levels` are separated from the others."""
    bulk, bulk_counts, tail = signed_levels[:-size], counts[:-size], (sign * signed_levels[-size:]).tolist()
    distance, tail_count = signed_levels[-size] - bulk[-1], counts[-size:].sum()
    is_distant = distance > bulk[-1] - bulk[0]
    if all(map(_is_conventional, tail)):
        is_plausible = tail_count > 1 or is_distant
    else:
        # A column with few levels may be an experimental factor such as a dose, for which any spacing is valid.
        is_measurement = size == 1 and len(bulk) > MAX_LEVELS / 4 and 1 < tail_count < bulk_counts.sum()
        is_plausible = is_measurement and (is_distant or (tail == [0] and sign < 0))
    return bool(is_plausible and distance > 2 * _estimate_tail_scale(bulk, bulk_counts))


def _estimate_tail_scale(levels: Floats, counts: Ints) -> float:
    """Return the mean excess of the upper tail over its threshold, but at least 3/4 of the least level spacing."""
    survival_counts = counts[::-1].cumsum()[::-1]
    start = np.flatnonzero(survival_counts >= _TAIL_FRACTION * survival_counts[0])[-1]
    mean_excess = counts[start:] @ (levels[start:] - levels[start]) / max(survival_counts[start] - counts[start], 1)
    return float(max(mean_excess, 0.75 * np.diff(levels[-MAX_LEVELS:]).min()))


def _iterate_unassociated_columns(
    view: SearchView, isolated: Mapping[int, tuple[float, ...]], masks: Mapping[int, Bools]
) -> Iterator[int]:
    """Yield the columns whose `isolated` values are explained by neither an intervention nor another column."""
    # An outage writes its sentinel across a whole row, and those cells must not count as evidence for each other.
    masked_values = view.values.copy()
    for j, mask in masks.items():
        masked_values[j, mask] = np.nan
    test = TailAssociationTest(view.columns, masked_values)
    for j, candidates in isolated.items():
        if all(map(_is_unambiguous, candidates)):
            yield j
        elif view.manipulated is None or not view.manipulated[j, masks[j]].any():
            contrast = test.compute_contrast(j, np.flatnonzero(masks[j]))
            # Non-response is seldom completely at random, so only a strong association clears a conventional sentinel.
            if not contrast or (all(map(_is_conventional, candidates)) and contrast < _MIN_STRONG_CONTRAST):
                yield j


def _find_matching_endpoints(values: Floats, candidates: set[float]) -> tuple[float, ...]:
    """Return the `candidates` that are the minimum or maximum of `values`, several steps away from the next value."""
    endpoints = []
    for candidate in sorted(candidates & {np.nanmin(values), np.nanmax(values)}):
        distances = np.unique(np.abs(values[(values != candidate) & (values == values)] - candidate))[:MAX_LEVELS]
        if len(distances) > 2 and distances[0] > 3 * np.median(np.diff(distances)):
            endpoints.append(candidate)
    return tuple(endpoints)


def _is_covering(mask: Bools, reference_mask: Bools) -> bool:
    """Return whether `mask` is true in nearly every row of `reference_mask`, and significantly so."""
    return bool(mask[reference_mask].mean() > 0.9 and mask.mean() ** reference_mask.sum() < ALPHA)
