"""The shipped name model, on headers as people write them."""

import numpy as np
import pytest

from propter.names.model import MODEL_PATH, NameKind, load_name_model, predict_kinds, split_words
from propter.names.order import ColumnText, compute_order_log_odds
from propter.research.names.corpus import Corpus


def compute_log_odds(first, second):
    return compute_order_log_odds([ColumnText(text) if isinstance(text, str) else text for text in (first, second)])[
        0, 1
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("PatWt2", "patient weight 2"),
        ("HH.INCOME", "household income"),
        ("HbA1c", "glycated haemoglobin"),
        ("salesregion", "sales region"),
        ("Größe", "size"),
        ("客户年龄", "customer age"),
        ("xqzt", "xqzt"),
        ("", ""),
    ],
)
def test_split_words_expands_abbreviations_compounds_and_translations(name, expected):
    assert split_words(name) == expected.split()


@pytest.mark.parametrize(
    ("cause", "effect"),
    [
        ("Sex", "hourlyWage"),
        ("has_aircon", "SALE_PRICE"),
        ("bad_credit_hist", "loan_refused"),
        ("edad", "salario"),
        ("Werbung", "Umsatz"),
        ("年龄", "血压"),
        ("age", "xqzt"),
        ("bp_pre", "bp_post"),
        ("income_w1", "education_w2"),
        ("pain_baseline", "pain_week4"),
        ("gdp2019", "gdp2020"),
        ("wage85", "wage87"),
        (ColumnText("q1", labels=("Female", "Male")), ColumnText("q2", "Monthly earnings before tax")),
    ],
)
def test_cause_precedes_effect(cause, effect):
    assert compute_log_odds(cause, effect) > 1
    assert compute_log_odds(effect, cause) == pytest.approx(-compute_log_odds(cause, effect))


def test_meaningless_text_has_zero_log_odds():
    names = [
        "v0",
        "X1",
        "a",
        "B",
        "col_3",
        "Unnamed: 4",
        "feature 12",
        "var70",
        "var71",
        "x99",
        "t1",
        "w2",
        "7",
        "",
        "y",
    ]
    columns = [*map(ColumnText, names), ColumnText("z", labels=("no", "yes")), ColumnText("u", labels=("LOW", "HIGH"))]
    assert not compute_order_log_odds(columns).any()
    assert not any(map(predict_kinds, names))


def test_item_numbers_are_not_times():
    log_odds = compute_order_log_odds([ColumnText(f"anxiety{index}") for index in range(1, 100)])
    np.testing.assert_allclose(log_odds, 0, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "positives", "negatives"),
    [
        (NameKind.IDENTIFIER, ["PatientNo", "hhid", "Kundennummer"], ["n_patients", "customer_rating", "paid", "key"]),
        (NameKind.CODE, ["zip", "xqzt_id", "segment_code"], ["lines_of_code", "humid"]),
        (NameKind.CLUSTER, ["Litter", "escuela"], ["litter_size", "school_meals"]),
        (NameKind.DIFFERENCE, ["Gewinn", "wt_change", "cost_per_unit"], ["cost", "revenue"]),
        (
            NameKind.BODY,
            ["BMI", "peso", "sbp"],
            ["weight_gain", "heart", "cargo_weight", "insulin", "high_blood_pressure"],
        ),
        (NameKind.EVENT, ["died", "Rezidiv"], ["sex", "treated"]),
    ],
)
def test_predict_kinds(kind, positives, negatives):
    assert [name for name in positives + negatives if kind in predict_kinds(name)] == positives


def test_shipped_model_matches_corpus():
    corpus, model = Corpus.read(), load_name_model()
    assert MODEL_PATH.stat().st_size < 5_000_000
    assert corpus.aliases.items() <= model.aliases.items()
    assert set(corpus.list_words()) <= model.lexicon.expansions.keys()
    for kind in NameKind:
        assert [name for name in corpus.kinds[kind] if "{}" not in name and kind not in predict_kinds(name)] == []
