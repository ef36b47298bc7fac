"""A small workbook whose cells would take gigabytes is rejected before it is loaded."""

import zipfile

import openpyxl
import pytest

from propter import InputError
from tests.io.helpers import zip_members
from tests.io.test_files import TABLE, read_source

MESSAGE = "nearly all for empty or repeated cells"


def format_ods_row(cells, repeat_count=1):
    return f'<table:table-row table:number-rows-repeated="{repeat_count}">{cells}</table:table-row>'


def format_ods_cell(text="", repeat_count=1):
    attributes = 'office:value-type="string"' if text else 'table:style-name="ce1"'
    content = text and f"<text:p>{text}</text:p>"
    return f'<table:table-cell {attributes} table:number-columns-repeated="{repeat_count}">{content}</table:table-cell>'


def write_ods(path, rows):
    sheet = f'<table:table table:name="t">{"".join(rows)}</table:table>'
    body = f"<office:body><office:spreadsheet>{sheet}</office:spreadsheet></office:body>"
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f"<office:document-content>{body}</office:document-content>",
    }
    path.write_bytes(zip_members(members))
    return path


@pytest.mark.parametrize(
    "rows",
    [
        [format_ods_row(format_ods_cell("x", 1000), 10_000)],
        [format_ods_row(format_ods_cell(), 9999), format_ods_row(format_ods_cell("", 999) + format_ods_cell("x"))],
        [format_ods_row(format_ods_cell("x" * 10_000, 100), 200)],
        [format_ods_row(format_ods_cell('x<text:s text:c="200000000"/>'))],
    ],
    ids=["repeated", "far apart", "repeated text", "spaces"],
)
def test_vast_ods_is_rejected(rows, tmp_path):
    with pytest.raises(InputError, match=MESSAGE):
        read_source(write_ods(tmp_path / "t.ods", rows))


def test_ods_padded_with_empty_cells_is_read(tmp_path):
    padding = format_ods_cell("", 16_000)
    rows = [format_ods_row(format_ods_cell(a) + format_ods_cell(b) + padding) for a, b in ("ab", "12", "34")]
    frame = read_source(write_ods(tmp_path / "t.ods", [*rows, format_ods_row(padding, 1_000_000)]))
    assert frame.to_dict("list") == {"a": ["1", "3"], "b": ["2", "4"]}


def test_far_cell_of_xlsx_is_rejected_unless_it_has_only_a_style(tmp_path):
    TABLE.to_excel(path := tmp_path / "t.xlsx", index=False)
    workbook = openpyxl.load_workbook(path)
    workbook.active["ALL10000"].number_format = "0.0"
    workbook.save(path)
    assert read_source(path).shape == TABLE.shape
    workbook.active["ALL10000"] = 1
    workbook.save(path)
    with pytest.raises(InputError, match="row 10,000 and column 1,000"):
        read_source(path)


def test_repeated_shared_string_is_rejected(tmp_path):
    openpyxl.Workbook().save(path := tmp_path / "t.xlsx")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    rows = '<row><c t="s"><v>0</v></c></row>' * 2000
    members["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    members["xl/sharedStrings.xml"] = f"<sst><si><t>{'x' * 100_000}</t></si></sst>"
    path.write_bytes(zip_members(members))
    with pytest.raises(InputError, match=MESSAGE):
        read_source(path)
