"""Disclosure control for saved files: a minimum cell size, and pseudonyms for labels that may identify a person.

docs/formats.md states the rules and their limits.
"""

import calendar
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.errors import InputError
from propter.data.schema import Kind
from propter.data.table import Table, Variable
from propter.discovery.explanation import get_column_name
from propter.discovery.record import Discovery
from propter.processes.summary import ProcessSummary

MIN_CELL_SIZE = 5  # A saved page shows no count, mean or label of fewer rows.

_PSEUDONYM_PREFIX = "unnamed level "
_UNNAMED_LEVEL = "one unnamed level"
_MAX_ORDINARY_LEVELS, _MAX_ROWS_PER_PERSON = 10, 30
_MAX_ORDINARY_ID_LEVELS = 6
_NAME_LIKE_FRACTION = 0.8

_PERSON_COLUMN = re.compile(
    r"""
    (^|\s)(
        agent|analyst|applicant|assignee|author|borrower|buyer|by|caller|child|clerk|client|clinician|customer|doctor
        |driver|employee|engineer|e\s?mail|household|individual|interviewer|login|manager|member|nurse|operator|owner
        |participant|patient|person|phone|physician|player|pupil|rater|rep|resource|respondent|reviewer|salesperson
        |seller|ssn|staff|student|subject|supervisor|surgeon|teacher|technician|therapist|user|who|worker
    )s?\s?(id|name|number|no|nr|code|key|address)?$
    |^((first|last|full|given|family|sur|nick)\s?)?name$
    """,
    re.VERBOSE,
)
_ID_COLUMN = re.compile(r"(^|\s)(id|uuid|key|nr)$")
_PERSONAL_LABEL = re.compile(r"\S@\S|\d{3}[ .-]?\d{3}[ .-]?\d{3}|\d{3}-\d\d-\d{4}|^(Mr|Mrs|Ms|Miss|Dr|Prof)\.? \w")
_CODE_LABEL = re.compile(r"[^\W\d_]+[ _-]?\d{3,}|[\da-fA-F-]{16,}")
_QUALIFIER = re.compile(r"\b(North|South|East|West|Central|New|High|Low|Very|Not|No|Group|Team|Control)")
_GENERIC_LABELS = frozenset(
    label.casefold()
    for label in ("yes", "no", "0", "1", *calendar.month_name, *calendar.month_abbr, *calendar.day_name)
)


def is_person_column(column_name: str) -> bool:
    """Return whether the name says that the column holds people, as 'employee' and 'approvedBy' do."""
    return bool(_PERSON_COLUMN.search(_normalize_name(column_name)))


def is_identifier(column_name: str, labels: Sequence[str], row_count: int) -> bool:
    """Return whether each level of a column may stand for one person, judging by its name, labels and cardinality."""
    specific = [label for label in labels if label.casefold() not in _GENERIC_LABELS]
    if not specific:
        return False
    name_like_count = sum(bool(_PERSONAL_LABEL.search(label)) or _is_name_or_code(label) for label in specific)
    return (
        is_person_column(column_name)
        or (len(labels) > _MAX_ORDINARY_ID_LEVELS and bool(_ID_COLUMN.search(_normalize_name(column_name))))
        or (len(labels) > 2 and name_like_count >= _NAME_LIKE_FRACTION * len(labels))
        or (len(specific) > _MAX_ORDINARY_LEVELS and row_count <= _MAX_ROWS_PER_PERSON * len(labels))
    )


def is_identifier_variable(variable: Variable, values: Floats) -> bool:
    """Return whether `variable` identifies people. A numeric one does so only by a name such as 'patient_id'."""
    if variable.kind in (Kind.CATEGORY, Kind.BINARY):
        return is_identifier(variable.name, _count_levels(variable, values)[1], len(values))
    return bool(_ID_COLUMN.search(_normalize_name(variable.name)))


def find_person_codes(table: Table) -> Ints | None:
    """Return each row's person, if a column or a grouping identifies enough people to be the unit of observation."""
    candidates = [
        group.codes for group in table.roles.groups if is_identifier(group.name, group.labels, table.row_count)
    ]
    candidates += [
        np.unique(values, return_inverse=True)[1]
        for variable, values in zip(table.variables, table.values, strict=True)
        if is_identifier_variable(variable, values)
    ]
    return max((codes for codes in candidates if codes.max() >= _MAX_ORDINARY_LEVELS), key=np.max, default=None)


def count_public_levels(variable: Variable, values: Floats) -> dict[str, int]:
    """Return the row count of each level that is neither rare nor identifying."""
    if is_identifier_variable(variable, values):
        return {}
    _, labels, counts = _count_levels(variable, values)
    return {label: count for label, count in zip(labels, counts.tolist(), strict=True) if _is_public(label, count)}


def list_private_labels(column_name: str, counts_by_label: Mapping[str, int]) -> list[str]:
    """Return the labels that are rare or may identify a person."""
    if is_identifier(column_name, [*counts_by_label], sum(counts_by_label.values())):
        return [*counts_by_label]
    return [label for label, count in counts_by_label.items() if not _is_public(label, count)]


def is_pseudonym(label: object) -> bool:
    return str(label).startswith(_PSEUDONYM_PREFIX)


def pseudonymize_levels(result: Discovery) -> Discovery:
    """Return `result` over data whose rare and identifying levels have pseudonyms.

    Every sentence and chart takes its labels from the data, so none that is made from the copy can disclose one.
    """
    try:
        data = result.source.data
    except InputError:
        return result
    if (table := data.table) is None:
        return result
    pseudonyms = {
        variable.name: mapping
        for variable, values in zip(table.variables, table.values, strict=True)
        if variable.kind in (Kind.CATEGORY, Kind.BINARY) and (mapping := _assign_pseudonyms(variable, values))
    }
    if not pseudonyms:
        return result
    variables, values = list(table.variables), table.values.copy()
    for name, mapping in pseudonyms.items():
        index = table.get_column_index(name)
        labels = variables[index].labels
        if not labels:  # Numeric levels become indices into their labels.
            levels, labels, _ = _count_levels(variables[index], values[index])
            values[index] = np.where(np.isnan(values[index]), np.nan, np.searchsorted(levels, values[index]))
        variables[index] = replace(variables[index], labels=tuple(mapping.get(label, label) for label in labels))
    columns = tuple(
        replace(column, labels=tuple(mapping.get(label, label) for label in column.format_levels()))
        if (mapping := pseudonyms.get(get_column_name(result, column.name), {}))
        else column
        for column in data.view.columns
    )
    table, view = replace(table, variables=tuple(variables), values=values), replace(data.view, columns=columns)
    return replace(result, source=replace(result.source, _data=replace(data, table=table, view=view)))


def deidentify_process(summary: ProcessSummary) -> ProcessSummary:
    """Return `summary` with pseudonyms for people, and without the links and attributes of a few cases."""

    def is_rare(case_fraction: float) -> bool:
        return round(case_fraction * summary.cases) < MIN_CELL_SIZE

    def mask_level(column: str, level: str | None) -> str | None:
        return _UNNAMED_LEVEL if level is not None and _is_personal_value(column, repr(level)) else level

    people = dict.fromkeys(
        finding.subject
        for finding in summary.findings
        if finding.kind == "team" and (not summary.names_teams or _PERSONAL_LABEL.search(finding.subject))
    )
    pseudonyms = {person: f"person {number}" for number, person in enumerate(people, 1)}
    findings = [
        replace(finding, subject=pseudonyms.get(finding.subject, finding.subject))
        if finding.kind == "team"
        else finding
        for finding in summary.findings
    ]
    given = [
        row._replace(value=_UNNAMED_LEVEL) if _is_personal_value(row.attribute, row.value) else row
        for row in summary.given
        if not is_rare(row.share)
    ]
    effects = summary.effects and [
        effect._replace(
            level=mask_level(effect.cause, effect.level), reference=mask_level(effect.cause, effect.reference)
        )
        for effect in summary.effects
        if not is_rare(effect.fraction)
    ]
    links = [link for link in summary.links if not is_rare(link.cases)]
    level = mask_level(summary.measure, summary.level)
    return replace(summary, level=level, links=links, findings=findings, given=given, effects=effects)


def _is_public(label: str, row_count: int) -> bool:
    return row_count >= MIN_CELL_SIZE and not _PERSONAL_LABEL.search(label)


def _normalize_name(column_name: str) -> str:
    """Return the name as lowercase words: 'patientID' and 'patient_id' are both 'patient id'."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column_name))).casefold()


def _is_name_or_code(label: str) -> bool:
    """Return whether `label` has the form of 'Ada Lovelace', 'Lovelace, Ada' or 'P0042'."""
    words = re.findall(r"[^\W\d_]{2,}", label)
    is_full_name = len(words) in (2, 3) and all(map(str.istitle, words)) and not _QUALIFIER.search(label)
    return is_full_name or bool(_CODE_LABEL.fullmatch(label))


def _is_personal_value(attribute: str, value: str) -> bool:
    """`value` is a quoted label, or a numeric range such as 'over 3'."""
    label = value.strip("'\"")
    is_identifying = is_person_column(attribute) or _ID_COLUMN.search(_normalize_name(attribute))
    is_specific = label != value and label.casefold() not in _GENERIC_LABELS
    return is_specific and bool(is_identifying or _PERSONAL_LABEL.search(label) or _is_name_or_code(label))


def _count_levels(variable: Variable, values: Floats) -> tuple[Floats, tuple[str, ...], Ints]:
    """Return the observed levels, their labels and their row counts."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    labels = (variable.labels[int(level)] if variable.labels else f"{level + 0.0:.12g}" for level in levels)
    return levels, tuple(labels), counts


def _assign_pseudonyms(variable: Variable, values: Floats) -> dict[str, str]:
    _, labels, counts = _count_levels(variable, values)
    private: Collection[str] = labels
    if not is_identifier(variable.name, labels, len(values)):
        private = [
            label
            for label, count in zip(labels, counts, strict=True)
            if label.casefold() not in _GENERIC_LABELS and not _is_public(label, count)
        ]
    if not private:
        return {}
    # Alphabetical numbers would let a list of names undo the pseudonyms. This order is reproducible only from the rows.
    salt = sha256(np.nan_to_num(values).tobytes()).digest()
    shuffled = sorted(private, key=lambda label: sha256(salt + label.encode(errors="replace")).digest())
    return {label: f"{_PSEUDONYM_PREFIX}{number}" for number, label in enumerate(shuffled, 1)}
