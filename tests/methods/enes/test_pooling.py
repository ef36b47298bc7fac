import numpy as np
import pandas as pd
import pytest

import propter
from propter.data.options import DataOptions
from propter.methods.enes.pooling import compute_pooling_weights
from propter.preprocessing.panel.within_transformation import restore_group_means
from propter.preprocessing.pipeline import prepare_data
from tests.methods.helpers import get_diagnostic_codes

SITE = np.arange(900) // 60


def prepare_view(table, **options):
    return prepare_data(pd.DataFrame(table), DataOptions(**options)).view


def simulate_chain(rng, shift):
    """Each site shifts the first column, and the shift propagates along the chain."""
    values = np.cumsum(rng.uniform(-1, 1, (4, 900)), axis=0) + shift * rng.normal(size=15)[SITE]
    return dict(zip("abcd", values, strict=True))


def test_group_means_are_restored_with_missing_values():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(simulate_chain(rng, 3)).mask(rng.random((900, 4)) < 0.1)
    restored = restore_group_means(prepare_view(table.assign(site=SITE), group="site"))
    ungrouped = prepare_view(table.assign(site=SITE), ignore="site", dependent=False)
    assert restored.groups is None
    assert restored.covariance == pytest.approx(
        ungrouped.select_columns([*map(ungrouped.names.index, restored.names)]).covariance
    )


def test_pooling_weight_is_one_for_propagated_shifts_and_zero_for_batch_effects():
    weights = []
    for rng in map(np.random.default_rng, range(20)):
        shifted = simulate_chain(rng, 3)
        with_batch_effects = {
            name: values + 3 * rng.normal(size=15)[SITE] for name, values in simulate_chain(rng, 0).items()
        }
        weights.append(
            [
                compute_pooling_weights(prepare_view(table | {"site": SITE}, group="site")).max()
                for table in (shifted, with_batch_effects)
            ]
        )
    assert np.mean(weights, axis=0) == pytest.approx([1, 0], abs=0.05)


def test_pair_correlated_only_between_groups_gets_no_edge_under_pooling():
    rng = np.random.default_rng(1)
    table = simulate_chain(rng, 3)
    table["e"] = pd.Series(table["a"]).groupby(SITE).transform("mean") + rng.normal(size=900)
    result = propter.discover(table | {"site": SITE}, group="site")
    assert "enes_groups_pooled" in get_diagnostic_codes(result)
    assert {frozenset(edge[:2]) for edge in result.graph.edges} == {*map(frozenset, ["ab", "bc", "cd"])}
