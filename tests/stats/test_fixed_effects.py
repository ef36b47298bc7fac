"""The within transformation, against least squares on indicators."""

import numpy as np
import pytest

from propter.stats.fixed_effects import count_absorbed_parameters, remove_group_means

ROWS = np.arange(300)


@pytest.mark.parametrize(
    "groupings",
    [
        [ROWS % 7 * 3],
        [ROWS % 5 * 2, ROWS // 4],
        [ROWS // 6, ROWS % 11, ROWS**2 % 13],
        [ROWS // 4, (ROWS + 1) // 4],
        [ROWS // 5, ROWS // 50],
    ],
    ids=["sparse codes", "unbalanced panel", "three-way", "weakly connected", "nested"],
)
def test_residuals_match_regression_on_indicators(groupings):
    rng = np.random.default_rng(0)
    values, weights = rng.normal(100, 1, (2, 300)), rng.uniform(0.2, 3, 300)
    design = np.hstack([np.eye(codes.max() + 1)[codes] for codes in groupings])
    roots = np.sqrt(weights)[:, None]
    expected = values - (design @ np.linalg.lstsq(design * roots, values.T * roots)[0]).T
    assert remove_group_means(values, groupings, weights) == pytest.approx(expected, abs=1e-6)


def test_fixed_effects_nested_in_clusters_are_not_counted():
    assert count_absorbed_parameters([ROWS // 5, ROWS % 5], clusters=[ROWS // 50]) == 4
