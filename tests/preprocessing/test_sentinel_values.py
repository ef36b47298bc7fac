import numpy as np
import pandas as pd
import pytest

import propter
from propter.preprocessing.sentinel_values import describe_sentinels
from tests.preprocessing.helpers import prepare_frame

ROW_COUNT = 1000


def insert_sentinels(rng, values, codes, fraction):
    return np.where(rng.random(ROW_COUNT) < fraction, rng.choice(codes, ROW_COUNT), values)


@pytest.mark.parametrize(
    ("sample_values", "codes", "fraction"),
    [
        (lambda rng: rng.integers(1, 6, ROW_COUNT), (98, 99), 0.06),
        (lambda rng: rng.integers(1, 6, ROW_COUNT), (9,), 0.05),
        (lambda rng: rng.integers(0, 2, ROW_COUNT), (99,), 0.03),
        (lambda rng: rng.poisson(3, ROW_COUNT), (98, 99), 0.03),
        (lambda rng: rng.integers(18, 90, ROW_COUNT), (-1,), 0.05),
        (lambda rng: rng.normal(0, 3, ROW_COUNT), (-9999,), 0.05),
        (lambda rng: rng.normal(20, 3, ROW_COUNT), (-999,), 0.6),
        (lambda rng: rng.normal(20, 3, ROW_COUNT), (-99.9,), 0.01),
    ],
)
def test_impossible_sentinels_are_masked_in_table_and_in_new_rows(sample_values, codes, fraction):
    rng = np.random.default_rng(0)
    true_values = sample_values(rng)
    x = insert_sentinels(rng, true_values, codes, fraction)
    data = prepare_frame({"x": x, "y": true_values / true_values.std() + rng.normal(size=ROW_COUNT)})
    assert np.array_equal(data.table.values[0], np.where(np.isin(x, codes), np.nan, x), equal_nan=True)
    assert np.isnan(data.reader.read_rows({"x": list(codes)}).values[0]).all()
    diagnostic = data.diagnostics[0]
    assert (diagnostic.code, diagnostic.columns) == ("sentinels_masked", ("x",))
    assert diagnostic.values == {"sentinels": list(codes)}


@pytest.mark.parametrize(
    ("name", "sample_values", "code"),
    [
        ("latency", lambda rng: rng.normal(300, 30, ROW_COUNT).round(), 30_000),
        ("latency", lambda rng: rng.normal(300, 30, ROW_COUNT).round(), 9999),
        ("price", lambda rng: rng.integers(10, 31, ROW_COUNT), 99),
        ("price", lambda rng: rng.choice([10, 20], ROW_COUNT), 99),
        ("orders", lambda rng: rng.poisson(2, ROW_COUNT), 99),
        ("revenue", lambda rng: rng.normal(30, 4, ROW_COUNT).round(1), 0),
        ("weight_gain", lambda rng: rng.normal(30, 4, ROW_COUNT).round(1), 0),
        ("age", lambda rng: rng.integers(18, 40, ROW_COUNT), 99),
    ],
)
def test_code_that_could_be_real_is_masked_only_in_the_view(name, sample_values, code):
    rng = np.random.default_rng(0)
    x = insert_sentinels(rng, sample_values(rng), [code], 0.03)
    data = prepare_frame({name: x, "y": rng.normal(size=ROW_COUNT)})
    assert np.array_equal(data.table.values[0], x)
    assert data.table.variables[0].kind != "binary"
    assert data.reader.read_rows({name: [code]}).values[0, 0] == code
    assert data.table.ambiguous_codes == {name: (code,)}
    assert np.array_equal(np.isnan(data.table.mask_ambiguous_codes().values[0]), x == code)
    searched, y = data.view.values[[data.view.names.index(name), data.view.names.index("y")]]
    assert np.array_equal(np.isnan(searched[np.argsort(y)]), x[np.argsort(data.table.values[1])] == code)
    assert data.diagnostics[0].code == "ambiguous_codes_masked"


@pytest.mark.parametrize(("name", "code"), [("BMI", 0), ("bodyMass", 0), ("weight_kg", 999), ("Age", 999)])
def test_code_that_contradicts_the_column_name_is_missing(name, code):
    rng = np.random.default_rng(0)
    frame = {
        name: insert_sentinels(rng, rng.normal(40, 5, ROW_COUNT).round(), [code], 0.03),
        "y": rng.random(ROW_COUNT),
    }
    assert prepare_frame(frame).reader.sentinels == {name: (code,)}
    assert prepare_frame(frame, use_names=False).table.ambiguous_codes == {name: (code,)}


def simulate_irregular_outcome(rng, row_count):
    """Return an outcome with random ties, a cap, zeros and spikes."""
    outcome = rng.normal(300, 30, row_count) if rng.random() < 0.5 else rng.lognormal(2, rng.uniform(0.1, 1), row_count)
    outcome = outcome.round(rng.choice([0, 2])).clip(max=np.quantile(outcome, rng.choice([0.8, 1])))
    for value in (0, rng.choice([99, 999, 9999, 30_000, 65_535]), rng.uniform(1e3, 1e5, row_count)):
        outcome = np.where(rng.random(row_count) < rng.choice([0, 0.002, 0.02, 0.2]), value, outcome)
    return outcome


@pytest.mark.parametrize("seed", range(25))
def test_randomised_effect_is_the_difference_in_recorded_means(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.choice([60, 400, 2000])
    treatment, outcome = rng.integers(2, size=row_count), simulate_irregular_outcome(rng, row_count)
    result = propter.discover({"t": treatment, "y": outcome}, "pc", randomized="t", outcome="y")
    assert np.array_equal(result.source.data.table.values, [treatment, outcome])
    expected = outcome[treatment == 1].mean() - outcome[treatment == 0].mean()
    assert result.effect("t", "y").estimate == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    "sample_values",
    [
        lambda rng: rng.choice([0, 1, 10, 100, 1000], ROW_COUNT),
        lambda rng: rng.choice([0, 50, 60, 70], ROW_COUNT),
        lambda rng: rng.poisson(2, ROW_COUNT),
        lambda rng: rng.lognormal(9, 1, ROW_COUNT).round() * (rng.random(ROW_COUNT) < 0.7),
        lambda rng: rng.lognormal(3, 1, ROW_COUNT).round().clip(max=99),
        lambda rng: rng.pareto(1.2, ROW_COUNT).round(),
    ],
)
def test_doses_counts_and_structural_zeros_are_not_sentinels(sample_values):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        data = prepare_frame({"x": sample_values(rng), "y": rng.normal(size=ROW_COUNT)})
        assert not data.reader.sentinels | data.table.ambiguous_codes


@pytest.mark.parametrize("value", [0, 999, 30_000])
def test_value_associated_with_another_column_is_not_a_sentinel(value):
    rng = np.random.default_rng(0)
    x = insert_sentinels(rng, rng.normal(200, 10, ROW_COUNT), [value], 0.04)
    assert not prepare_frame({"x": x, "y": 5 * (x == value) + rng.normal(size=ROW_COUNT)}).view.has_missing


@pytest.mark.parametrize(("center", "code"), [(20, 999), (20, -1), (1e5, -999), (1, 9)])
def test_single_distant_conventional_value_is_a_sentinel(center, code):
    x, y = np.random.default_rng(0).normal(center, center / 30, (2, ROW_COUNT))
    x[7] = code
    data = prepare_frame({"x": x, "y": y})
    assert (data.reader.sentinels if code < 0 else data.table.ambiguous_codes) == {"x": (code,)}


def test_sentinel_is_detected_when_missingness_depends_on_another_column():
    rng = np.random.default_rng(0)
    age = rng.normal(size=ROW_COUNT)
    answer = np.where(rng.random(ROW_COUNT) < 0.02 + 0.2 * (age > 0), 99, rng.integers(1, 6, ROW_COUNT))
    assert prepare_frame({"answer": answer, "age": age}).reader.sentinels == {"answer": (99,)}
    assert not prepare_frame({"answer": answer, "age": age}, wild=False).reader.sentinels


def test_declared_codes_match_numbers_and_text_and_can_be_scoped_to_a_column():
    frame = pd.DataFrame({"a": [1, 2, 3, 4] * 5, "b": [3, 5, 1, 8, 9] * 4, "c": ["x", "y", "refused", "3"] * 5})

    def count_missing(codes):
        data = prepare_frame(frame, missing=codes, prepare=False)
        assert np.array_equal(data.reader.read_rows(frame).values, data.table.values, equal_nan=True)
        return np.isnan(data.table.values).sum(axis=1).tolist()

    assert count_missing([3, "refused"]) == [5, 4, 10]
    assert count_missing({"b": [3, 9]}) == count_missing(["b=3", "b=9"]) == [0, 8, 0]
    with pytest.raises(propter.InputError, match="column in missing=, 'd'"):
        count_missing({"d": [3]})


def test_reloaded_result_masks_the_same_cells(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.integers(1, 6, ROW_COUNT)
    frame = pd.DataFrame({"x": insert_sentinels(rng, x, [-999], 0.1), "y": (x + rng.normal(size=ROW_COUNT)).round(1)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    result = propter.discover(tmp_path / "t.csv", "pc", missing={"y": [2.5]})
    reloaded = propter.load(result.save(tmp_path / "out")).source.data
    assert np.array_equal(reloaded.table.values, result.source.data.table.values, equal_nan=True)
    assert np.isnan(reloaded.table.values).any(axis=1).all()


@pytest.mark.parametrize("code", [1e20, 9.969209968386869e36, -3.4028235e38])
def test_huge_fill_value_does_not_collapse_its_column(code):
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    result = propter.discover({"x": x, "y": np.where(np.arange(300) % 9 == 4, code, x + noise)}, "pc")
    assert (result.source.kinds["y"], len(result.edges)) == ("continuous", 1)


def test_sentinel_sets_beyond_the_reporting_limit_share_one_diagnostic():
    diagnostics = describe_sentinels({name: (-999.0 + k,) for k, name in enumerate("abcdef")}, "sentinels_masked")
    assert str(diagnostics[0]) == "Read '-999' in 'a' as a code for a missing value. wild=False keeps it."
    assert (len(diagnostics), diagnostics[-1].code, diagnostics[-1].columns) == (
        5,
        "further_sentinels_masked",
        (*"ef",),
    )
