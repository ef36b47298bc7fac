from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import propter
from propter.core.diagnostics import Diagnostic
from propter.io.categories import encode_categories
from propter.io.numbers import parse_numeric_column
from propter.preprocessing.case_folding import merge_case_variants


def parse_cells(cells, decimal=None):
    values = parse_numeric_column(pd.Series(cells, name="x"), decimal, [], force=False)
    return None if values is None else values.tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1'234.5", "12’345", "1 234 567", "'007"], [1234.5, 12345, 1234567, 7]),
        (["£ 5", "(1.5)", "2.5-", "− 3", "40 %"], [5, -1.5, -2.5, -3, 40]),
        (["1.234,5", "2,25 €", "1\u00a0000,5"], [1234.5, 2.25, 1000.5]),
        (["5'11", "6'", "5' 2\"", "5’10”"], [71, 72, 62, 70]),
        (["4'35", "5'59", "3'20", "5'11"], None),
        (["5 11", "12 34 56", "1 1/2"], None),
        (["1_0", "2_0"], None),
    ],
)
def test_formatted_numbers_are_parsed(cells, expected):
    assert parse_cells(cells) == expected


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["Yes", "yes", "yes", "YES", "n", "No", "No"], ("No", "yes")),
        (["Male", "male ", "Male", "F", "f", "F"], ("F", "Male")),
        (["ER Triage", "er triage", "ER Triage", "CRP"], ("CRP", "ER Triage")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["RrYy", "rryy", "RRYY"], ("RRYY", "RrYy", "rryy")),
        (["Sox2", "SOX2", "mM", "mm"], ("mM", "mm", "SOX2", "Sox2")),
        (["NA", "EU", "None", "?", ""], ("EU", "NA", "None")),
    ],
)
def test_case_is_folded_in_words_but_not_in_symbols(cells, labels):
    assert encode_categories(pd.Series(cells))[1] == encode_categories(pd.Series(cells[::-1]))[1] == labels


def merge_levels(cells, *other_columns):
    codes, levels = encode_categories(pd.Series(cells))
    values, labels = np.array([codes, *other_columns]), {"x": levels}
    merge_case_variants(values, labels, ["x", *map(str, range(len(other_columns)))])
    assert [labels["x"][int(code)].lower() for code in values[0]] == [cell.lower() for cell in cells]
    return set(labels["x"])


@pytest.mark.parametrize("seed", range(10))
def test_symbols_are_merged_only_if_no_column_distinguishes_them(seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(6, 600))
    sex = rng.choice(["M", "m", "F", "f"], 600, p=[0.4, 0.1, 0.49, 0.01])
    assert merge_levels(sex, noise[0] + 2 * np.isin(sex, ["M", "m"]), *noise[1:]) == {"M", "F"}
    gene = rng.choice(["AA", "Aa", "aa", "unread"], 600)
    assert merge_levels(gene, noise[0] + (gene == "aa"), *noise[1:]) == set(gene)


def test_case_sensitive_genotype_keeps_its_edge():
    rng = np.random.default_rng(0)
    gene = rng.choice(["AA", "Aa", "aa"], 500)
    result = propter.discover({"gene": gene, "y": 3 * (gene == "aa") + rng.normal(size=500)}, "pc")
    assert len(result.graph.edges) == 1


@pytest.mark.parametrize("template", ["{:.1f} kg", "{:.0f}ms", "{:.1f}°C", "{:.1f} kg/m2", "CHF {:,.2f}", "R$ {:.0f}"])
def test_common_unit_is_stripped(template):
    amounts = np.arange(900, 1100, 7)
    assert parse_cells([*map(template.format, amounts), "-"]) == pytest.approx([*amounts, np.nan], nan_ok=True)
    assert parse_numeric_column(pd.Series([template.format(5)]), None, [], force=True).tolist() == [5]


@pytest.mark.parametrize("template", ["P{}", "INC {}", "{} Main Street", "{0}A{0}", "1:{}"])
def test_identifier_is_not_a_quantity(template):
    assert parse_cells([*map(template.format, range(100, 130))]) is None


def test_mixed_units_and_few_doses_remain_text():
    assert parse_cells([f"{i} {'kg' if i % 2 else 'g'}" for i in range(30)]) is None
    assert parse_cells(["5 mg", "10 mg", "20 mg"] * 10) is None


@pytest.mark.parametrize("step", [37, 9001])
def test_durations_are_parsed_as_seconds(step):
    seconds = list(range(0, 30 * step, step))
    assert parse_cells([str(timedelta(seconds=second)) for second in seconds]) == seconds
    assert parse_cells([str(pd.Timedelta(seconds=second)) for second in seconds]) == seconds
    assert parse_cells([f"{second // 60}:{second % 60:02}" for second in seconds]) == (seconds if step > 60 else None)


def test_times_of_day_are_numeric_only_if_forced():
    times_of_day = pd.Series([f"{hour}:30:00" for hour in range(24)])
    assert parse_cells(times_of_day) is None
    assert parse_numeric_column(times_of_day, None, [], force=True)[1] == 5400


@pytest.mark.parametrize(
    ("index", "location"),
    [
        (pd.RangeIndex(2, 7, name="line"), {"row_unit": "line", "row_number": 5}),
        (pd.RangeIndex(10, 15), {"row_unit": "row", "row_number": 13}),
        (pd.RangeIndex(10, 15, name="patient"), {"row_unit": "position", "row_number": 3}),
        (pd.Index(["Ann", "Bob", "Cy", "Di", "Ed"]), {"row_unit": "position", "row_number": 3}),
    ],
)
def test_non_numeric_cell_diagnostic_quotes_no_cell_or_identifying_label(index, location):
    column = pd.Series(["1", "2", "3", "oops", "5"], index, name="x")
    parse_numeric_column(column, None, diagnostics := [], force=False)
    assert diagnostics == [Diagnostic.create("non_numeric_cells_masked", ["x"], cell_count=1, **location)]
