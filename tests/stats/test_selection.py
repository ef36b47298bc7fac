import numpy as np
import pytest

from propter.stats.selection import CandidateFeatures, compute_inclusion_probabilities, select_features

SAMPLE_SIZE = 1000


def build_candidates(nodes, entry_penalty=10.0, extra_penalty=10.0):
    """Return features 1 to `len(nodes)` as candidates. Feature 0 is the target."""
    count = len(nodes)
    sample_sizes, entry_penalties = np.full(count, float(SAMPLE_SIZE)), np.full(count, entry_penalty)
    return CandidateFeatures(np.arange(1, count + 1), np.array(nodes), sample_sizes, entry_penalties, extra_penalty)


def compute_reference_gain(covariance, candidates, selected):
    members = [0, *candidates.features[list(selected)]]
    deviance = SAMPLE_SIZE * np.log(covariance[0, 0] * np.linalg.inv(covariance[np.ix_(members, members)])[0, 0])
    node_count = len(set(candidates.nodes[list(selected)]))
    extra_count = len(selected) - node_count
    return deviance - node_count * candidates.entry_penalties[0] - extra_count * candidates.extra_penalty


def test_backward_step_removes_proxy_selected_first(rng):
    a, b, noise, proxy_noise = rng.normal(size=(4, SAMPLE_SIZE))
    covariance = np.cov([a + b + 0.5 * noise, a, b, a + b + 0.4 * proxy_noise])
    candidates = build_candidates([0, 1, 2])
    assert select_features(covariance, 0, candidates, max_features=1).selected.tolist() == [2]
    selected, gain = select_features(covariance, 0, candidates)
    assert sorted(selected) == [0, 1]
    assert gain == pytest.approx(compute_reference_gain(covariance, candidates, [0, 1]))


@pytest.mark.parametrize("seed", range(5))
def test_selection_is_local_optimum_of_penalised_deviance(seed):
    rng = np.random.default_rng(seed)
    features = (np.eye(12) + 0.3 * rng.normal(size=(12, 12))) @ rng.normal(size=(12, SAMPLE_SIZE))
    covariance = np.cov([rng.normal(0, 0.1, 12) @ features + rng.normal(size=SAMPLE_SIZE), *features])
    candidates = build_candidates(np.arange(12) // 3, extra_penalty=4.0)
    selected, gain = select_features(covariance, 0, candidates)
    assert gain == pytest.approx(compute_reference_gain(covariance, candidates, selected))
    assert all(compute_reference_gain(covariance, candidates, set(selected) ^ {k}) < gain for k in range(12))


def test_interchangeable_features_split_inclusion_probability(rng):
    cause, irrelevant, noise = rng.normal(size=(3, SAMPLE_SIZE))
    covariance, candidates = np.cov([cause + noise, cause, cause, irrelevant]), build_candidates([0, 1, 2])
    selected = select_features(covariance, 0, candidates).selected
    probabilities = compute_inclusion_probabilities(covariance, 0, candidates, selected)
    assert len(selected) == 1
    assert probabilities[:2] == pytest.approx([0.5, 0.5])
    assert probabilities[2] < 0.1
