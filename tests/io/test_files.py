"""Inference of a file's encoding, header, missing-value token and column types."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import polars
import pytest

import propter
from propter import InputError
from propter.core.diagnostics import Diagnostic
from propter.io.categories import encode_categories
from propter.io.numbers import parse_numeric_column
from propter.io.options import ReadOptions
from propter.io.sources import load_data

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=80).round(3), "n": RNG.integers(1, 6, 80), "k": RNG.choice(["u", "v"], 80)})
BODY = TABLE.to_csv(header=False, index=False)


def read_source(path, **options):
    return load_data(path, ReadOptions(**options), [])


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_encoding_is_detected_from_late_character(encoding, write_file):
    path = write_file(("a,b\n" + "1,x\n" * 60_000 + "2,£ Größe\n").encode(encoding))
    assert load_data(path, ReadOptions(), diagnostics := []).b.iloc[-1] == "£ Größe"
    assert diagnostics == ([Diagnostic.create("code_page_assumed")] if encoding == "cp1252" else [])


@pytest.mark.parametrize(("word", "encoding"), [("£ Größe", "mac_roman"), ("вес", "cp1251"), ("体重", "cp932")])
def test_encoding_option_overrides_detection_but_not_byte_order_mark(word, encoding, write_file):
    text = f"a,b\n1,x\n2,{word}\n"
    assert read_source(write_file(text.encode(encoding)), encoding=encoding).b.iloc[-1] == word
    assert read_source(write_file(text.encode("utf-8-sig")), encoding=encoding).columns[0] == "a"


def test_invalid_encoding_is_rejected(write_file):
    with pytest.raises(InputError, match="encoding= must be the name of an encoding"):
        ReadOptions(encoding="zip")
    with pytest.raises(InputError, match=r"Line 2 .* Save it as UTF-8"):
        propter.Graph.read(write_file("source,target\n体重,b\n".encode("cp932")))
    with pytest.raises(InputError, match=r"Line 3 .* 'cp932'"):
        read_source(write_file("a,b\n1,x\n2,体重\n".encode("cp932")))


@pytest.mark.parametrize("columns", [["x", "n", "k"], ["k", "x"], ["n", "k"], ["k", "k"], ["x", "n"]])
def test_first_row_resembling_body_is_data(columns, write_file):
    frame = read_source(write_file(TABLE[columns].to_csv(header=False, index=False)))
    assert frame.to_numpy().tolist() == TABLE[columns].to_numpy().tolist()


@pytest.mark.parametrize("names", [["2019", "2020", "site"], ["0", "1", "2"], ["0.1", "100", "drug"]])
def test_numeric_header_is_detected(names, write_file):
    table = TABLE.set_axis(names, axis="columns")
    frame = read_source(write_file(table.to_csv(index=False)), header=True if names[0] == "0.1" else None)
    assert (frame.columns.tolist(), len(frame)) == (names, 80)


def test_ambiguous_first_row_requires_header_option(write_file):
    path = write_file("0.5,3,w\n" + BODY)
    with pytest.raises(InputError, match=r"Line 1 .* header=True or header=False"):
        read_source(path)
    assert [len(read_source(path, header=header)) for header in (True, False)] == [80, 81]


def test_unit_row_below_header_is_skipped(write_file):
    assert read_source(write_file("x,n,k\nmg,-,kind\n" + BODY)).to_numpy().tolist() == TABLE.to_numpy().tolist()
    assert read_source(write_file("x,n,k\n-,---,\n" + BODY)).to_numpy().tolist() == TABLE.to_numpy().tolist()
    assert len(read_source(write_file("x,n,k\nlost,,u\n" + BODY))) == 81


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize(
    ("numeric_token", "text_token", "is_missing"),
    [
        ("NA", "NA", True),
        ("", "NA", False),
        (None, "NA", False),
        ("-", "-", True),
        ("None", "None", True),
        ("NA", "None", False),
    ],
)
def test_missing_token_of_numeric_columns_applies_to_text_columns(
    numeric_token, text_token, is_missing, name, tmp_path
):
    table = pd.concat([TABLE.astype(object)] * 2, ignore_index=True)
    table.loc[120:129, "k"] = text_token
    if numeric_token is not None:
        table.loc[[110, 150], "x"] = numeric_token
    (table.to_csv if name == "t.csv" else table.to_excel)(tmp_path / name, index=False)
    assert (text_token in encode_categories(read_source(tmp_path / name).k)[1]) != is_missing


def test_missing_tokens_without_numeric_evidence(write_file):
    frame = read_source(write_file("children,pain,smokes\n" + "None,None,NA\n1,mild,yes\n2,bad,no\n" * 5))
    assert frame.isna().sum().tolist() == [0, 0, 5]


def test_types_are_inferred_from_whole_file(write_file):
    frame = read_source(write_file("code,x,unused\n" + "01,1\n02,2\n" * 150_000 + "01,3\nNA,4\nXX,5\n"))
    assert encode_categories(frame.code)[1] == ("01", "02", "NA", "XX")


def test_escaped_formulas_are_unescaped(write_file):
    assert read_source(write_file("'=a,b\n'=10,1\n<10,2\n'tis,3\n"))["=a"].tolist() == ["=10", "<10", "'tis"]


def test_merged_cells_are_filled_and_hidden_sheets_skipped(tmp_path):
    workbook = openpyxl.Workbook()
    rows = [["A trial"], ["site", "before", None, "after"], [None, "a", "b", "a", "c"]]
    for row in [*rows, ["n", 1, 2, 3, 4], [None, 5, 6, 7, 8], ["s", 9, None, 1, 2], [None, 3, 4, 5, 6]]:
        workbook.active.append(row)
    for cells in ["A1:E1", "A2:A3", "B2:C2", "D2:E2", "A4:A5", "B6:C6"]:
        workbook.active.merge_cells(cells)
    hidden_sheet = workbook.create_sheet("lookup")
    hidden_sheet.sheet_state = "hidden"
    for row in [TABLE.columns, *TABLE.to_numpy()]:
        hidden_sheet.append(list(row))
    workbook.save(tmp_path / "t.xlsx")
    frame = read_source(tmp_path / "t.xlsx")
    assert frame.columns.tolist() == ["site", "before a", "b", "after a", "c"]
    assert (frame.site.fillna("").tolist(), frame.b.tolist()) == (["n", "n", "s", ""], [2, 6, 9, 4])
    assert len(read_source(tmp_path / "t.xlsx", sheet="lookup")) == 80


def test_polars_enum_and_int128_are_converted(tmp_path):
    enum = polars.Series(["b", "a", "c"], dtype=polars.Enum(["a", "b", "c"]))
    table = polars.DataFrame({"k": enum, "n": polars.Series([1, 2, 2**70], dtype=polars.Int128)})
    table.select("k").write_parquet(tmp_path / "t.parquet")
    assert not read_source(table).k.cat.ordered
    assert not read_source(tmp_path / "t.parquet").k.cat.ordered
    assert read_source(table).n.tolist() == [1, 2, 2.0**70]


def test_parquet_keeps_named_index_and_ordered_levels(tmp_path):
    table = TABLE.astype({"k": pd.CategoricalDtype(["v", "u"], ordered=True)})
    table.set_index("x").to_parquet(tmp_path / "named.parquet")
    table.sample(frac=1, random_state=0).to_parquet(tmp_path / "shuffled.parquet")
    pd.testing.assert_frame_equal(read_source(tmp_path / "named.parquet"), table)
    assert read_source(tmp_path / "shuffled.parquet").columns.tolist() == ["x", "n", "k"]


COVARIANCE = "50\na b c\n1.0\n.5 2.0\n-.2 .3 3.0\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt.gz", gzip.compress(COVARIANCE.encode())),
        ("c.txt", COVARIANCE.encode("utf-8-sig")),
        ("c.txt", COVARIANCE.encode("utf-16")),
        ("c.txt", "// From the paper\n/Covariance\n" + COVARIANCE.replace("c\n", "c\n// lower triangle\n")),
        ("c.csv", COVARIANCE.replace(" ", ",")),
        ("c.csv", '50,,\n"a","b","c"\n1,,\n.5,2,\n-.2,.3,3\n'),
        ("c.csv", COVARIANCE.replace(" ", ";").replace(".", ",")),
        ("c.txt", "50\na\tb\tc\t\n1\t.5\t-.2\n.5\t2\t.3\n-.2\t.3\t3\n"),
    ],
    ids=["gzip", "bom", "utf-16", "comments", "commas", "padded", "decimal commas", "square"],
)
def test_covariance_file_variants_are_parsed(name, content, write_file):
    covariance = read_source(write_file(content, name))
    assert covariance.rows == 50
    assert covariance.matrix.to_dict("list") == {"a": [1, 0.5, -0.2], "b": [0.5, 2, 0.3], "c": [-0.2, 0.3, 3]}


def test_tables_and_matrices_are_distinguished(write_file):
    assert read_source(write_file("2024\n" + TABLE.to_csv(index=False))).shape == TABLE.shape
    correlations = TABLE[["x", "n"]].corr()
    for data in (correlations, write_file(correlations.to_csv())):
        with pytest.raises(InputError, match=r"propter.Covariance"):
            read_source(data)


@pytest.mark.parametrize(
    ("rows", "missing_counts"),
    [('1,"m"\n2,NA\n3,"f"\n', [0, 1]), ('1,"EU"\n2,"NA"\nNA,"APAC"\n', [1, 0])],
    ids=["unquoted", "quoted"],
)
def test_r_quoting_distinguishes_missing_na_from_string_na(rows, missing_counts, write_file):
    assert read_source(write_file('"x","k"\n' + rows)).isna().sum().tolist() == missing_counts


def test_padding_after_sampled_rows_is_stripped(write_file):
    frame = read_source(write_file("x,k\n" + "1,u\n2,v\n" * 100 + " 3, u\n , v \n  \n4,u\n"))
    assert encode_categories(frame.k)[1] == ("u", "v")
    assert np.nansum(parse_numeric_column(frame.x, None, [], force=False)) == 307


@pytest.mark.parametrize(
    ("text", "code", "values"),
    [
        (f"A survey\n\nx,n,k\n{BODY}", "title_rows_skipped", {"row_count": 1}),
        (BODY, "header_absent", {}),
        (f"x,n,k\nmg,-,kind\n{BODY}", "description_rows_skipped", {"row_count": 1}),
        (f"x,n,k\n{BODY}" * 3, "repeated_headers_dropped", {"row_count": 2}),
        (f"x,n,k\n{BODY}Total,1,\n", "footer_row_dropped", {"line": 82}),
        (f"x,n,k\n{BODY}Total,1,\nMean,2,\n", "footer_rows_dropped", {"first_line": 82, "last_line": 83}),
    ],
    ids=["title", "no header", "units", "repeated header", "footer row", "footer rows"],
)
def test_layout_decision_has_diagnostic(text, code, values, write_file):
    load_data(write_file(text), ReadOptions(), diagnostics := [])
    assert diagnostics == [Diagnostic.create(code, **values)]
    assert str(diagnostics[0]).endswith(".")


def test_default_sheet_is_largest_and_has_diagnostic(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as writer:
        TABLE.head().to_excel(writer, sheet_name="small", index=False)
        TABLE.to_excel(writer, sheet_name="large", index=False)
    assert len(load_data(path, ReadOptions(), diagnostics := [])) == 80
    assert diagnostics == [Diagnostic.create("largest_sheet_read", sheet="large")]


@pytest.mark.parametrize("last_line", ["", "\n", "Total,3\n"])
def test_boolean_column_is_boolean_whatever_follows_the_table(last_line, write_file):
    frame = read_source(write_file("flag,x\nTrue,1\nFALSE,2\n" + last_line))
    assert (frame.flag.dtype.kind, frame.flag.tolist()) == ("b", [True, False])


def test_null_padding_is_ignored(write_file):
    frame = read_source(write_file("k\0,x\nu\0\0,1\nu,2\0\n"))
    assert encode_categories(frame.k)[1] == ("u",)
    assert parse_numeric_column(frame.x, None, [], force=False).tolist() == [1, 2]
    assert propter.Graph.read(write_file("source,target\na,b\0\nb,c\n")).nodes == ("a", "b", "c")
    with pytest.raises(InputError, match="binary data"):
        read_source(write_file(bytes(range(128))))


def test_knowledge_in_markdown_fence_is_read(write_file):
    assert propter.Knowledge.read(write_file('```toml\nrequired = [["a", "b"]]\n```\n')).required == (("a", "b"),)
