"""The order of the rows changes a result only through a dependence that a diagnostic names."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import propter
from benchmarks.preparation import HARMLESS_PERTURBATIONS
from propter.stats.row_order import subsample_rows
from tests.preprocessing.helpers import get_diagnostic_codes, prepare_frame


def simulate_mixed_table(seed: int, row_count: int) -> pd.DataFrame:
    """Return a table with skew, outliers, missing values, ties, a category and a rounded product."""
    rng = np.random.default_rng(seed)
    frame = propter.simulate(6, row_count, degree=2, noise="mixed", seed=seed).data.set_axis(list("abcdef"), axis=1)
    frame = (frame - frame.mean()) / frame.std()
    return frame.assign(
        a=np.exp(frame.a).round(2),
        b=frame.b + 80 * (rng.random(row_count) < 0.01),
        c=frame.c.mask(rng.random(row_count) < 0.1),
        d=frame.d.round().clip(-2, 2),
        e=np.array(list("xyz"))[np.digitize(frame.e, [-0.5, 0.5])],
        f=(50 + 5 * frame.f).round(1),
    ).eval("g = a * f")


@pytest.mark.parametrize("options", [{}, {"dependent": False}, {"group": "site"}])
@pytest.mark.parametrize(("seed", "row_count"), [(0, 300), (1, 2500), (2, 12_000)])
def test_prepared_view_is_invariant_to_shuffling(seed, row_count, options):
    frame = simulate_mixed_table(seed, row_count).assign(site=np.random.default_rng(seed).integers(4, size=row_count))
    expected, actual = (prepare_frame(frame.sample(frac=1, random_state=k), **options) for k in (1, 2))
    assert actual.diagnostics == expected.diagnostics
    assert actual.view.names == expected.view.names
    np.testing.assert_allclose(actual.view.imputed_values, expected.view.imputed_values, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"method": "boss", "resamples": 8}])
def test_edges_are_invariant_to_shuffling_and_sorting(options):
    frame = simulate_mixed_table(3, 2500)
    expected = propter.discover(frame, n_jobs=1, **options).edges
    for reordered in (frame.sample(frac=1, random_state=0), frame.sort_values(["e", "f"])):
        pd.testing.assert_frame_equal(propter.discover(reordered, n_jobs=1, **options).edges, expected, atol=1e-3)


@pytest.mark.parametrize("name", [name for name in HARMLESS_PERTURBATIONS if name.startswith("sorted")])
def test_sorting_by_a_function_of_the_columns_leaves_the_view_unchanged(name):
    frame = propter.simulate(6, 1000, seed=0).data
    reordered = HARMLESS_PERTURBATIONS[name](frame, np.random.default_rng(0))
    np.testing.assert_allclose(prepare_frame(reordered).view.values, prepare_frame(frame).view.values, atol=1e-9)


def test_diagnostic_names_two_autocorrelated_columns_among_independent_ones():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 8)), columns=list("abcdefgh"))
    frame[["a", "b"]] = lfilter([1], [1, -0.8], frame[["a", "b"]], axis=0)
    diagnostics = prepare_frame(frame).diagnostics
    assert get_diagnostic_codes(diagnostics) == ["effective_sample_size_reduced"]
    assert diagnostics[0].columns == ("a", "b")
    # Bartlett's formula for two AR(1) series gives 600 * (1 - 0.64) / (1 + 0.64).
    assert diagnostics[0].values["effective_row_count"] == pytest.approx(132, rel=0.25)


def test_subsample_of_tied_rows_is_representative_and_invariant_to_shuffling():
    rng = np.random.default_rng(0)
    values = rng.choice([0, 1, np.nan], (3, 9000))
    subsample = subsample_rows(values, 900)
    np.testing.assert_array_equal(subsample_rows(rng.permutation(values, axis=1), 900), subsample)
    np.testing.assert_allclose(np.nanmean(subsample, axis=1), 0.5, atol=0.07)
