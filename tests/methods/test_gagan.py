import numpy as np
import pytest
from scipy.linalg import expm

import propter
from propter.methods.continuous import linear_game, neural_game
from propter.methods.continuous.additive_game import _compute_cycle_gradient
from propter.methods.continuous.game import TrainingResult
from tests.methods.helpers import compute_mean_metric, get_diagnostic_codes

UNSTANDARDIZED = {"standardize": False}
NONLINEAR = {"generator": "nonlinear"}
NEURAL = {"discriminator": "neural"}


def test_closed_form_gradient_matches_sampled_finite_difference():
    """The reference samples fake rows, fits Fisher's discriminant to them, and takes a finite difference."""
    rng = np.random.default_rng(0)
    rows = np.array([[1, 0], [0.3, 1]]) @ rng.exponential(size=(2, 400_000))
    real = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
    fake = rng.permuted(real, axis=1)

    def compute_features(cause, effect):
        return np.array([effect, np.tanh(effect), np.tanh(effect) ** 2 - np.mean(np.tanh(real[1]) ** 2)]) * cause

    weights = np.linalg.solve(
        np.cov(compute_features(*fake)), compute_features(*real).mean(axis=1) - compute_features(*fake).mean(axis=1)
    )
    differences = compute_features(fake[0], fake[1] + 1e-4 * fake[0]) - compute_features(*fake)
    gradient = linear_game.fit_discriminator(real.astype(np.float32), np.zeros((2, 2))).gradient
    assert gradient[0, 1] == pytest.approx(weights @ differences.mean(axis=1) / 1e-4, rel=0.05)


def test_cycle_gradient_matches_matrix_exponential():
    gates = np.random.default_rng(0).uniform(0, 0.3, (1, 5, 5))
    assert _compute_cycle_gradient(2, gates)[0] == pytest.approx((expm(gates[0]) - np.eye(5))[:, 2], abs=1e-4)


@pytest.mark.parametrize("noise", ["exponential", "uniform"])
def test_gagan_orients_star_graph(noise):
    star = propter.Graph([("hub", f"leaf {k}") for k in range(14)])
    result = propter.discover(propter.simulate(graph=star, rows=2000, noise=noise).data, "gagan")
    assert result.graph == star
    assert get_diagnostic_codes(result) == ["closed_form_discriminator_used"]
    assert result.evidence.curves["acyclicity h(W)"][-1] < 0.01


@pytest.mark.parametrize("options", [{}, NONLINEAR, NEURAL])
def test_untrained_generator_gives_empty_graph(options, monkeypatch):
    data, _ = propter.simulate(5, 500)  # With Gaussian noise, the LiNGAM methods fall back to an order search.
    untrained = TrainingResult(np.zeros((1, 5, 5)), {})
    monkeypatch.setattr(linear_game, "train_generators", lambda *_: untrained)
    monkeypatch.setattr(neural_game, "train_generators", lambda *_: untrained)
    monkeypatch.setattr("propter.methods.continuous.additive_game.AdditiveGame.train_generators", lambda *_: untrained)
    assert not propter.discover(data, "gagan", **options).graph.edges


def test_nonlinear_generator_recovers_additive_model():
    assert (
        compute_mean_metric("gagan", "f1", seed_count=2, nodes=25, degree=3, mechanism="additive", options=NONLINEAR)
        > 0.9
    )
    assert (
        compute_mean_metric(
            "gagan",
            "f1",
            seed_count=2,
            nodes=6,
            mechanism="additive",
            options=NONLINEAR | UNSTANDARDIZED,
            **UNSTANDARDIZED,
        )
        > 0.7
    )


def test_nonlinear_generator_falls_back_to_linear_on_skewed_linear_data():
    data, truth = propter.simulate(8, 2000, graph="scale-free", noise="exponential")
    result = propter.discover(data, "gagan", **NONLINEAR)
    assert result.graph == truth
    assert result.diagnostics[-1].code == "linear_generator_selected"


def test_misspecified_generator_is_diagnosed():
    data, _ = propter.simulate(10, 3000, mechanism="additive")
    assert "generator_misfit" in [diagnostic.code for diagnostic in propter.discover(data, "gagan").diagnostics]


@pytest.mark.usefixtures("jax_64_bit_mode")
def test_neural_discriminator_recovers_equal_variance_model_in_any_common_unit():
    for seed, unit in enumerate([1, 1000]):
        data, truth = propter.simulate(6, 5000, seed=seed, **UNSTANDARDIZED)
        result = propter.discover(data * unit, "gagan", seeds=1, **UNSTANDARDIZED)
        assert result.graph == truth
        assert get_diagnostic_codes(result) == ["neural_discriminator_used", "equal_variances_assumed"]


def test_neural_discriminator_orients_by_noise_shape_and_obeys_knowledge():
    star = propter.Graph([("hub", f"leaf {k}") for k in range(5)])
    for noise in ("exponential", "uniform"):
        data = propter.simulate(graph=star, rows=2000, noise=noise).data
        result = propter.discover(data, "gagan", seeds=1, **NEURAL)
        assert result.graph == star
        assert get_diagnostic_codes(result) == ["neural_discriminator_used"]
        assert result.options["discriminator"] == "neural"
    knowledge = propter.Knowledge(fixed=["leaf 0"])
    edges = propter.discover(data, "gagan", seeds=1, knowledge=knowledge, **NEURAL).graph.edges
    assert ("leaf 0", "hub", "directed") in edges


@pytest.mark.parametrize("options", [NEURAL | NONLINEAR, {"discriminator": "closed-form", "noise": "gaussian"}])
def test_unsupported_combination_raises_input_error(options):
    with pytest.raises(propter.InputError, match="needs"):
        propter.discover(propter.simulate(3, 100).data, "gagan", **options)


def test_diverged_training_raises_input_error(monkeypatch):
    monkeypatch.setattr(neural_game, "train_generators", lambda *_: TrainingResult(np.full((1, 3, 3), np.nan), {}))
    with pytest.raises(propter.InputError, match="diverged"):
        propter.discover(propter.simulate(3, 100).data, "gagan", **UNSTANDARDIZED)
