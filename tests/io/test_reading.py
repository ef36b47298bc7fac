"""Every variant of a file gives the clean table's result, or an error message that names the cause."""

import gzip
import io
import sys

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest

import propter
from propter.core.diagnostics import Diagnostic

CLEAN = (propter.simulate(5, 200, degree=2.4).data * 900).round(2).rename(columns={"x1": "größe", "x2": "two words"})
CLEAN["kind"] = np.array(["low", "mid", "top"])[np.digitize(CLEAN.x3 + CLEAN.x4, [-500, 500])]
CLEAN.loc[[3, 50], "x5"] = np.nan
CSV = CLEAN.to_csv(index=False)

TEXT_VARIANTS = {
    "semicolons": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "pipes": CLEAN.to_csv(index=False, sep="|"),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands": CLEAN.to_csv(index=False, float_format="{:,.2f}".format),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "title": "Survey of 2024\n\n" + CSV,
    "padded title": "Survey,,,,,\n,,,,,\n" + CSV,
    "separator hint": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    "blank rows": CSV.replace("top\n", "top\n\n", 5) + ",,,,,\n\n",
    "footer": CSV + "Total,1,2,3,4,\nSource: our lab\n",
    "statistics": CSV + "\nMean,1,2,3,4,\nSD,900,900,900,900,\nMin,-9,-9,-9,-9,\nMedian,1,2,3,4,\nMax,9,9,9,9,\n",
    "joined files": "".join("\ufeff" + CLEAN[row : row + 20].to_csv(index=False) for row in range(0, 200, 20)),
    "ruled header": CSV.replace("\n", "\n-----+-----+-----\n", 1),
    "spaces": CLEAN.to_csv(index=False, sep=" ", na_rep="NA"),
    "units": CLEAN.assign(x3=CLEAN.x3.map("{} kg".format)).to_csv(index=False),
    "trailing commas": CSV.replace("\n", ",\n"),
    "padding": CSV.replace(",", " , "),
    "index": CLEAN.to_csv(),
    "row names": CLEAN.to_csv(index_label=False),
    **{
        f"missing as {token}": CLEAN.to_csv(index=False, na_rep=token)
        for token in ["NA", "-", "n.a.", "#DIV/0!", "None", "."]
    },
}


def discover_edges(data, **options):
    return propter.discover(data, "pc", **options).edges


@pytest.mark.parametrize("name", TEXT_VARIANTS)
def test_text_variant_gives_same_edges(name, tmp_path):
    (tmp_path / "t.csv").write_bytes(TEXT_VARIANTS[name].encode())
    pd.testing.assert_frame_equal(discover_edges(tmp_path / "t.csv"), discover_edges(CLEAN))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_unicode_encoding_gives_same_edges(encoding, tmp_path):
    (tmp_path / "t.csv").write_bytes(CSV.encode(encoding))
    pd.testing.assert_frame_equal(discover_edges(tmp_path / "t.csv"), discover_edges(CLEAN))


def test_binary_formats_and_frames_give_same_edges(tmp_path, monkeypatch, cli):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    CLEAN.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    CLEAN.to_parquet(tmp_path / "t.parquet")
    frames = [polars.from_pandas(CLEAN), polars.from_pandas(CLEAN).lazy(), pyarrow.table(CLEAN), CLEAN.convert_dtypes()]
    for data in [*tmp_path.iterdir(), *frames, CLEAN.convert_dtypes(dtype_backend="pyarrow")]:
        pd.testing.assert_frame_equal(discover_edges(data), discover_edges(CLEAN))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    outputs = {cli("discover", path, "--method", "pc")[:2] for path in ["-", *tmp_path.iterdir()]}
    assert len(outputs) == 1
    assert outputs.pop()[0] == 0


def test_headerless_file_keeps_every_row(tmp_path):
    np.savetxt(tmp_path / "t.txt", values := CLEAN.iloc[:, :4].to_numpy())
    result = propter.discover(tmp_path / "t.txt", "pc")
    assert (result.source.row_count, result.graph) == (200, propter.discover(values, "pc").graph)


def test_commented_numpy_header_is_aligned_with_columns(tmp_path):
    table = CLEAN.iloc[:, :4].set_axis(list("abcd"), axis="columns")
    np.savetxt(tmp_path / "t.txt", table, header="Our run\na b c d")
    pd.testing.assert_frame_equal(discover_edges(tmp_path / "t.txt"), discover_edges(table))


@pytest.mark.parametrize("name", ["Max", "SD"])
def test_last_row_with_ambiguous_summary_label_is_data(name, tmp_path):
    CLEAN.set_axis([*(f"p{row}" for row in range(199)), name]).to_csv(tmp_path / "t.csv")
    assert propter.discover(tmp_path / "t.csv", "pc").source.row_count == 200


def test_non_numeric_cell_is_reported_with_line_number(tmp_path):
    data = CLEAN.astype({"x3": object})
    data.loc[7, "x3"] = "oops"
    data.to_csv(tmp_path / "t.csv", index=False)
    result = propter.discover(tmp_path / "t.csv", "pc")
    assert result.source.kinds["x3"] == "continuous"
    expected = Diagnostic.create("non_numeric_cells_masked", ["x3"], cell_count=1, row_unit="line", row_number=9)
    assert expected in result.diagnostics
    assert not any("oops" in note for note in result.notes)


@pytest.mark.parametrize("extra_columns", [{}, {"label": np.resize(["u", "v"], len(CLEAN))}])
def test_infinite_cell_is_missing_and_has_diagnostic(extra_columns, tmp_path):
    data = CLEAN.assign(**extra_columns)
    data.loc[7, "x3"] = -np.inf
    data.to_csv(tmp_path / "t.csv", index=False)
    result = propter.discover(tmp_path / "t.csv", "pc")
    assert result.graph == propter.discover(data.replace(-np.inf, np.nan), "pc").graph
    assert "In 'x3', read 1 infinite value as missing, in line 9." in result.notes
    propter.discover(data, "pc")
    assert data.loc[7, "x3"] == -np.inf


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "0 rows"),
        ("a,b\n1,2\n", "1 row;"),
        ("a,a\n1,2\n2,3\n3,1\n5,5\n", "More than one column is named 'a'"),
        ("a,b\n1,2\n2,3,4\n3,1\n5,5\n", "Line 3"),
        ("a b c\n1 2 3\n2  4\n3 1 NA\n5 5 1\n", "Line 3 of"),
        ("a b two words\n1 2 3\n2 3 4\n3 1 2\n5 5 1\n", "fewer cells than the header"),
        ('{"a":1,"b":2}\n{"a":2,"b":}\n', "Line 2 of"),
        ('{"a": 1, "b": [2]}', "is not a table"),
        ('a,b\n1,"1,234"\n2,950\n3,1\n5,5\n', "'1,234' in line 2"),
        ("a,b\n1,7\n2,7\n3,7\n5,7\n", "'b': constant"),
    ],
)
def test_invalid_file_gives_one_error_message(text, message, tmp_path, cli):
    (tmp_path / "t.csv").write_text(text)
    exit_code, output, errors = cli("discover", tmp_path / "t.csv")
    assert (exit_code, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
