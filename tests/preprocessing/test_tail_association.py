import numpy as np
import pytest

from propter.preprocessing.tail_association import TailAssociationTest
from tests.preprocessing.helpers import prepare_frame


def compute_contrast(other):
    view = prepare_frame({"tested": np.arange(1000.0), "other": other}, prepare=False).view
    tested = view.names.index("tested")
    return TailAssociationTest(view.columns, view.values).compute_contrast(tested, np.argsort(view.values[tested])[:60])


def test_contrast_is_largest_excess_event_rate():
    assert compute_contrast(["rare"] * 30 + [*"ab"] * 485) == pytest.approx(0.5 - 0.03, abs=0.001)
    assert compute_contrast(np.r_[np.full(60, 9.0), np.linspace(0, 1, 940)]) == pytest.approx(1 - 0.06, abs=0.001)


def test_contrast_is_zero_for_independent_or_missing_values():
    noise = np.random.default_rng(0).normal(size=1000)
    assert compute_contrast(noise) == compute_contrast(np.where(np.arange(1000) < 60, np.nan, noise)) == 0
