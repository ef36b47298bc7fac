"""Excel and OpenDocument workbooks."""

import io
from typing import IO, Any

import numpy as np
import pandas as pd
lazy from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError, create_unknown_name_error
from propter.core.files import FilePath
from propter.io.columns import format_cell
from propter.io.layout import (
    SAMPLE_ROW_COUNT,
    assign_column_names,
    drop_footer,
    find_header,
    index_by_line,
    restore_booleans,
)
from propter.io.missing_inference import mask_missing_token
from propter.io.options import ReadOptions
from propter.io.workbook_size import check_workbook_size

type _CellIndex = tuple[int, int]


def open_workbook(stream: IO[bytes], path: FilePath) -> CalamineWorkbook:
    stream = io.BytesIO(stream.read())
    if not stream.getbuffer():
        raise InputError(f"{path} is empty.")
    check_workbook_size(stream, path)
    stream.seek(0)
    try:
        return CalamineWorkbook.from_filelike(stream)
    except CalamineError as error:
        raise InputError(f"{path} is not a workbook: {error}.") from error


def read_workbook(
    stream: IO[bytes], suffix: str, path: FilePath, options: ReadOptions, diagnostics: list[Diagnostic], as_text: bool
) -> pd.DataFrame:
    load_merged_cells = suffix != ".ods"  # calamine does not read those of OpenDocument.
    try:
        sheet = _select_sheet(open_workbook(stream, path), options.sheet, load_merged_cells, diagnostics)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        _fill_merged_cells(rows, sheet.merged_cell_ranges if load_merged_cells else [])
    except CalamineError as error:
        raise InputError(f"{path} is not a workbook: {error}.") from error
    sample = [[format_cell(cell) for cell in row] for row in rows[:SAMPLE_ROW_COUNT]]
    names, skipped_row_count = find_header(sample, path, options.header, diagnostics)
    frame = pd.DataFrame(rows[skipped_row_count:]).replace("", np.nan).infer_objects()
    frame = drop_footer(index_by_line(frame, len(names), skipped_row_count), diagnostics)
    if not as_text:
        frame = mask_missing_token(frame, lambda lines: pd.DataFrame([rows[line - 1] for line in lines]))
        frame = restore_booleans(frame)
    return assign_column_names(frame, names)


def _select_sheet(
    workbook: CalamineWorkbook, sheet_name: str | None, load_merged_cells: bool, diagnostics: list[Diagnostic]
) -> CalamineSheet:
    """Return the sheet `sheet_name`, or by default the largest visible worksheet."""
    if sheet_name is not None and sheet_name not in workbook.sheet_names:
        raise create_unknown_name_error("sheet", sheet_name, workbook.sheet_names)
    visible_worksheet = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = (
        [sheet_name]
        if sheet_name
        else [sheet.name for sheet in workbook.sheets_metadata if (sheet.typ, sheet.visible) == visible_worksheet]
    )
    if not names:
        raise InputError("The workbook has no visible worksheet. Name a hidden one with sheet=.")
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=load_merged_cells) for name in names]
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if sum(sheet.height > 0 for sheet in sheets) > 1:
        diagnostics.append(Diagnostic.create("largest_sheet_read", sheet=largest.name))
    return largest


def _fill_merged_cells(rows: list[list[Any]], ranges: list[tuple[_CellIndex, _CellIndex]]) -> None:
    """Copy each merged range's value from its first cell to the rest, unless it is a title, alone in its row."""
    for (top, left), (bottom, right) in sorted(ranges):
        if top >= len(rows) or left >= len(rows[top]):
            continue
        if left == right or sum(cell != "" for cell in rows[top]) > 1:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
