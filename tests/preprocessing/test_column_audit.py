"""The audit of columns: identifiers, category codes, one-hot encodings, duplicates, sums and products."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import propter
from propter.data.schema import Kind
from tests.helpers import get_adjacencies
from tests.preprocessing.helpers import prepare_frame

ROW_COUNT = 600


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def measurements(rng):
    height = rng.normal(1.7, 0.1, ROW_COUNT).round(2)
    return pd.DataFrame(
        {
            "height": height,
            "weight": (25 * height**2 + rng.normal(0, 10, ROW_COUNT)).round(1),
            "price": rng.lognormal(3, 0.5, ROW_COUNT).round(2),
            "units": rng.poisson(4, ROW_COUNT),
            "other": rng.gamma(3, size=ROW_COUNT).round(3),
        }
    )


@pytest.mark.parametrize(
    ("formula", "form", "parts"),
    [
        ("weight / height**2", "product", {"weight", "height"}),
        ("(weight / height**2).round(1)", "product", {"weight", "height"}),
        ("price * units", "product", {"price", "units"}),
        ("price / other", "product", {"price", "other"}),
        ("2 * price + other + 1", "sum", {"price", "other"}),
        ("weight * 2.2", "sum", {"weight"}),
    ],
)
def test_derived_column_is_excluded_and_its_formula_reproduces_it(measurements, formula, form, parts):
    frame = measurements.assign(derived=eval(formula, {}, dict(measurements)))
    data = prepare_frame(frame[["derived", *measurements][:: 1 if len(parts) > 1 else -1]])
    (derived_column,) = data.derived_columns
    assert (data.excluded_columns, derived_column.form, set(derived_column.parts)) == (["derived"], form, parts)
    values = data.table.to_frame()
    assert np.allclose(
        derived_column.compute_values(values[list(derived_column.parts)].to_numpy().T), values.derived, atol=0.06
    )


@pytest.mark.parametrize("digits", [(None, None, None), (1, 2, 1), (0, 1, 1)])
@pytest.mark.parametrize("are_parts_rounded_first", [True, False])
def test_ratio_is_excluded_rather_than_its_numerator(rng, digits, are_parts_rounded_first):
    def round_values(values, decimals):
        return values if decimals is None else values.round(decimals)

    height = rng.normal(67, 4, ROW_COUNT)
    weight = rng.normal(25, 3.5, ROW_COUNT) * height**2 / 703
    frame = pd.DataFrame({"weight": round_values(weight, digits[0]), "height": round_values(height, digits[1])})
    ratio = frame.weight / frame.height**2 if are_parts_rounded_first else weight / height**2
    assert prepare_frame(frame.assign(bmi=round_values(703 * ratio, digits[2]))).excluded_columns == ["bmi"]


def test_product_is_excluded_rather_than_its_discrete_factor(measurements, rng):
    units = rng.integers(1, 6, ROW_COUNT)
    frame = {"revenue": (measurements.price * units).round(2), "price": measurements.price, "units": units}
    assert prepare_frame(frame).excluded_columns == ["revenue"]


def test_noisy_product_is_not_excluded(measurements, rng):
    sales = measurements.price * measurements.other * rng.lognormal(0, 0.01, ROW_COUNT)
    assert not prepare_frame(measurements.assign(sales=sales)).excluded_columns


def test_cumulative_sums_and_columns_with_common_outlier_are_not_duplicates(rng):
    assert not prepare_frame(rng.exponential(size=(ROW_COUNT, 3)).cumsum(axis=0)).excluded_columns
    with_outlier = rng.integers(0, 9, (ROW_COUNT, 3)) * 1000.0
    with_outlier[100] = 5e8
    assert not prepare_frame(with_outlier).excluded_columns


@pytest.mark.parametrize("knowledge", [{"outcome": "derived"}, {"randomized": ["derived"]}])
@pytest.mark.parametrize("formula", ["price + other", "price * other", "2 * price"])
def test_derived_column_required_by_knowledge_is_not_excluded(measurements, formula, knowledge):
    assert (
        "derived"
        in propter.discover(measurements.assign(derived=measurements.eval(formula)), "boss", **knowledge).graph.nodes
    )


@pytest.mark.parametrize(
    ("values", "slope", "is_variable"),
    [
        (1400 + np.arange(ROW_COUNT), 1, True),
        (np.arange(ROW_COUNT) / 4, 1, True),
        (1 + np.arange(ROW_COUNT), 1, True),
        (1 + np.arange(ROW_COUNT), 0, False),
        (7000 + np.arange(ROW_COUNT), 0, False),
    ],
)
def test_evenly_spaced_column_is_kept_only_if_others_depend_on_it(rng, values, slope, is_variable):
    y, z = rng.normal(size=(2, ROW_COUNT))
    assert (
        "x" in prepare_frame({"x": values, "y": y + slope * np.linspace(0, 3, ROW_COUNT), "z": z}).nodes
    ) == is_variable


def test_row_number_of_sorted_or_batched_table_is_excluded(rng):
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 4))).add_prefix("v")
    for table in (frame.iloc[frame.sum(axis=1).argsort()], frame + rng.normal(0, 2, (20, 4)).repeat(30, axis=0)):
        assert prepare_frame(table.assign(row=range(ROW_COUNT))).excluded_columns == ["row"]


@pytest.mark.parametrize(
    ("means", "kind"),
    [
        ([0, 2, -1], "category"),
        ([0, 2, -1, 1, 3, -2], "category"),
        ([0, 0, 0, 0, 3], "rating"),
        ([4, 1, 0, 1, 4], "rating"),
        ([0, 0, 0, 0], "rating"),
    ],
)
def test_integers_are_categories_only_if_level_means_are_unordered(rng, means, kind):
    codes = rng.integers(len(means), size=ROW_COUNT)
    table = prepare_frame({"k": codes + 1, "y": np.array(means)[codes] + rng.normal(size=ROW_COUNT)}).table
    assert table.variables[0].kind == kind


@pytest.fixture
def regions(rng):
    codes = rng.integers(4, size=ROW_COUNT)
    y = np.array([0, 1, 2, -1])[codes] + rng.normal(size=ROW_COUNT)
    return pd.DataFrame({"region": np.array(list("ensw"))[codes], "y": y, "flag": rng.integers(2, size=ROW_COUNT)})


@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_columns_are_merged_in_fitted_new_and_reloaded_rows(regions, drop_first, tmp_path):
    dummies = pd.get_dummies(regions, drop_first=drop_first, dtype=int)
    dummies.to_csv(tmp_path / "t.csv", index=False)
    result = propter.discover(tmp_path / "t.csv", "boss")
    assert get_adjacencies(result.graph) == {frozenset(("region", "y"))}
    expected = regions.region.replace("e", "(none)" if drop_first else "e").tolist()
    for data in (result.source.data, propter.load(result.save(tmp_path / "out")).source.data):
        assert data.nodes == ["y", "flag", "region"]
        assert (
            data.table.to_frame().region.tolist()
            == data.reader.read_rows(dummies).to_frame().region.tolist()
            == expected
        )


@pytest.mark.parametrize(("prefix", "name"), [("region_", "region"), ("", "e/n/s/w")])
def test_merged_category_does_not_depend_on_column_order(regions, prefix, name):
    dummies = pd.get_dummies(regions, prefix=prefix, prefix_sep="", dtype=int)
    table = prepare_frame(dummies.iloc[:, ::-1]).table
    assert table.variables[table.get_column_index(name)].labels == tuple("ensw")


def test_stored_category_with_name_and_codes_in_file_order_attaches(regions):
    dummies = pd.get_dummies(regions, prefix="", prefix_sep="", dtype=int).iloc[:, ::-1]
    codes = prepare_frame(regions.assign(region=regions.region.map("wsne".index))).fingerprint["region"]
    kinds = {"w/s/n/e": Kind.CATEGORY, "y": Kind.CONTINUOUS}
    source = replace(propter.discover(dummies, "pc").source, kinds=kinds, fingerprint={"w/s/n/e": codes})
    assert source.attach(dummies).table.to_frame()["w/s/n/e"].tolist() == regions.region.tolist()


def test_fit_types_integers_by_the_whole_table(rng):
    position = rng.integers(1, 17, ROW_COUNT)
    data = pd.DataFrame({"position": position, "crop": position % 2 + rng.normal(size=ROW_COUNT)})
    graph = propter.Graph([("crop", "position")])
    assert propter.fit(data, graph).source.kinds["position"] == Kind.CATEGORY
    data["slope"] = position + rng.normal(size=ROW_COUNT)
    assert propter.fit(data, graph).source.kinds["position"] == Kind.COUNT


def test_sum_has_no_part_that_only_predicts_rounding_error(rng):
    onset, wait = rng.normal(60, 13, 3000), rng.uniform(0, 5, 3000)
    ages = {"onset": onset, "diagnosis": onset + wait, "today": onset + wait + rng.uniform(0, 2, 3000)}
    (derived,) = prepare_frame(pd.DataFrame(ages).astype(int).assign(wait=wait)).derived_columns
    assert {derived.column, *derived.parts} == {"onset", "diagnosis", "wait"}


def test_knowledge_may_name_an_indicator_or_its_merged_category(regions):
    dummies = pd.get_dummies(regions)
    assert ("region", "y", "directed") in propter.discover(dummies, "boss", fixed=["region"]).graph.edges
    assert ("region_s", "y", "directed") in propter.discover(dummies, "boss", randomized=["region_s"]).graph.edges


def test_mutually_exclusive_pair_without_common_prefix_is_not_merged(rng):
    vaccinated = rng.random(ROW_COUNT) < 0.5
    frame = {"vaccinated": vaccinated, "ill": ~vaccinated & (rng.random(ROW_COUNT) < 0.3), "age": rng.random(ROW_COUNT)}
    assert not prepare_frame(frame).excluded_columns
