import numpy as np

from propter.stats.change_points import find_segments, locate_mean_shift


def test_segments_are_recovered_exactly(rng):
    expected = np.repeat(np.arange(5), [30, 200, 55, 15, 100])
    assert np.array_equal(find_segments(rng.normal(0, 4, (6, 5))[:, expected] + rng.normal(size=(6, 400))), expected)


def test_white_noise_has_no_segments(rng):
    assert find_segments(rng.normal(size=(6, 400))) is None


def test_random_walk_has_no_segments(rng):
    assert find_segments(rng.normal(size=(6, 400)).cumsum(axis=1)) is None


def test_mean_shift_minimises_two_segment_sum_of_squares(rng):
    series = rng.normal(size=100) + 0.5 * (np.arange(100) >= 30)
    expected = min(range(8, 92), key=lambda k: k * series[:k].var() + (100 - k) * series[k:].var())
    assert locate_mean_shift(series - series.mean(), margin=8) == expected
