"""One function for each document that is more than a selection of an object's attributes.

`translate_hint` respells the options that a sentence names, for the interface that returns the document.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from propter.api.processes import Changes, ProcessResult
from propter.api.result import Result
from propter.api.surveys import SurveyResult
from propter.api.tuning import Tuning
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.data.schema import DISCRETE_KINDS, Kind
from propter.data.table import Variable
from propter.discovery.explanation import get_column_name
from propter.discovery.knowledge_conflicts import CONFLICT_CODES
from propter.discovery.questions import select_questions
from propter.documents import schema
from propter.documents.encoding import HintTranslator, create_document
from propter.effects.effect import Effect
from propter.effects.policy import Policy
from propter.graph.metrics import Evaluation
from propter.methods import load_method_class
from propter.preprocessing.pipeline import PreparedData
from propter.processes.finding import DEFAULT_REDUCTION
from propter.report.answers import describe_top_cause, tabulate_mean_changes
from propter.report.privacy import MIN_CELL_SIZE, count_public_levels, is_identifier_variable

_MAX_QUESTIONS = 8


def build_result_document(
    result: Result,
    translate_hint: HintTranslator = str,
    *,
    result_id: str | None = None,
    output_directory: str | None = None,
    outcome: str | None = None,
    evaluation: Evaluation | None = None,
    tuning: Tuning | None = None,
    cut: float = DEFAULT_REDUCTION,
) -> schema.ResultDocument:
    """With `outcome`, include its drivers. `cut` is the fraction for the gains of an event log's findings."""
    process = None
    if isinstance(result, ProcessResult):
        process = {"outcome": result.outcome, "case_count": result.process.cases, "findings": result.gains(cut)}
        process |= {"time": result.time, "given": result.given}
    return create_document(
        schema.ResultDocument,
        result,
        translate_hint,
        graph_type=result.output,
        row_count=result.source.row_count,
        nodes=result.graph.nodes,
        result_id=result_id,
        output_directory=output_directory,
        drivers=build_drivers_document(result.drivers(outcome), outcome) if outcome else None,
        evaluation=evaluation and create_document(schema.EvaluationDocument, evaluation),
        tuning=tuning and vars(tuning) | {"robust_edges": tuning.robust.edges},
        process=process,
        survey=result if isinstance(result, SurveyResult) else None,
    )


def build_explanation_document(
    result: Result, a: str, b: str, translate_hint: HintTranslator = str
) -> schema.ExplanationDocument:
    def is_of_pair(edge: dict[str, Any]) -> bool:
        nodes = {edge["source"], edge["target"]}
        return {a, b} in (nodes, {get_column_name(result, node) for node in nodes})

    edges = [*filter(is_of_pair, result.edges.to_dict("records"))]
    return create_document(schema.ExplanationDocument, edges=edges, summary=translate_hint(result.explain(a, b)))


def build_effect_document(effect: Effect, translate_hint: HintTranslator = str) -> schema.EffectDocument:
    return create_document(
        schema.EffectDocument,
        effect,
        translate_hint,
        summary=translate_hint(str(effect)),
        checks=effect.diagnostics,
        diagnostics=effect.note_diagnostics,
    )


def build_drivers_document(drivers: pd.DataFrame, outcome: str) -> schema.DriversDocument:
    return create_document(schema.DriversDocument, outcome=outcome, target=drivers.attrs["target"], drivers=drivers)


def build_policy_document(policy: Policy, translate_hint: HintTranslator = str) -> schema.PolicyDocument:
    return create_document(schema.PolicyDocument, policy, translate_hint, summary=translate_hint(str(policy)))


def build_intervention_document(
    result: Result, before: pd.DataFrame, after: pd.DataFrame, translate_hint: HintTranslator = str
) -> schema.InterventionDocument:
    changes = tabulate_mean_changes(before, after, result.source.kinds)
    changes.columns = ["quantity", "before", "after", "change"]
    diagnostics = _get_frame_diagnostics(after)
    return create_document(schema.InterventionDocument, None, translate_hint, changes=changes, diagnostics=diagnostics)


def build_table_document(frame: pd.DataFrame, translate_hint: HintTranslator = str) -> schema.TableDocument:
    diagnostics = _get_frame_diagnostics(frame)
    return create_document(schema.TableDocument, None, translate_hint, rows=frame, diagnostics=diagnostics)


def build_root_causes_document(
    ranking: pd.DataFrame,
    diagnostics: Sequence[Diagnostic] = (),
    translate_hint: HintTranslator = str,
    output_directory: str | None = None,
) -> schema.RootCausesDocument:
    return create_document(
        schema.RootCausesDocument,
        None,
        translate_hint,
        summary=describe_top_cause(ranking),
        causes=ranking if "onset" in ranking else ranking.assign(onset=None),
        diagnostics=diagnostics,
        output_directory=output_directory,
    )


def build_changes_document(changes: Changes, translate_hint: HintTranslator = str) -> schema.ChangesDocument:
    values = {"summary": str(changes), "parts": changes.parts, "diagnostics": changes.diagnostics}
    return create_document(schema.ChangesDocument, changes.comparison, translate_hint, **values)


def build_methods_document(names: Iterable[str]) -> schema.MethodsDocument:
    def describe_method(name: str) -> dict[str, Any]:
        method = load_method_class(name)
        options = [
            {"name": key, "default": method().options[key], "help": option.help, "choices": option.accepted_values}
            for key, option in method.declared_options().items()
        ]
        return {"name": name, "summary": method.summary(), "assumptions": method.assumptions, "options": options}

    return create_document(schema.MethodsDocument, methods=[*map(describe_method, names)])


def build_files_document(paths: Iterable[str | Path]) -> schema.FilesDocument:
    return create_document(schema.FilesDocument, paths=[*map(str, paths)])


def build_profile_document(data: PreparedData) -> schema.ProfileDocument:
    """The document has only aggregates of at least `MIN_CELL_SIZE` rows, and no label that may identify a person."""
    if (table := data.table) is None:
        raise InputError("A profile needs the rows, not only their covariance matrix.")

    def describe_column(variable: Variable, values: Any) -> dict[str, Any]:
        observed, is_identifier = values[~np.isnan(values)], is_identifier_variable(variable, values)
        is_numeric = not variable.labels and variable.kind not in (Kind.CATEGORY, Kind.DATE)
        has_moments = is_numeric and not is_identifier and len(observed) >= MIN_CELL_SIZE
        return {
            "name": variable.name,
            "kind": variable.kind,
            "is_searched": variable.name not in data.excluded_columns,
            "is_identifier": is_identifier,
            "missing_count": len(values) - len(observed),
            "distinct_count": len(np.unique(observed)),
            "mean": observed.mean() if has_moments else None,
            "standard_deviation": observed.std(ddof=1) if has_moments else None,
            "levels": count_public_levels(variable, values) if variable.kind in DISCRETE_KINDS else {},
        }

    columns = [*map(describe_column, table.variables, table.values, strict=True)]
    return create_document(schema.ProfileDocument, data, row_count=table.row_count, columns=columns)


def build_check_document(result: Result) -> schema.CheckDocument:
    rejections = result.check()
    return create_document(
        schema.CheckDocument,
        knowledge_conflicts=[diagnostic for diagnostic in result.diagnostics if diagnostic.code in CONFLICT_CODES],
        tested_pair_count=rejections.attrs["tested"],
        rejected_independences=rejections,
        questions=select_questions(result, _MAX_QUESTIONS),
    )


def _get_frame_diagnostics(frame: pd.DataFrame) -> list[Diagnostic]:
    return [Diagnostic(**fields) for fields in frame.attrs.get("diagnostics", ())]
