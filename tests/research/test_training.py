"""What training reads and writes. Whether it learns is tested with Enes."""

import shutil

import numpy as np
import pandas as pd
import pytest

import propter
from propter import InputError
from propter.methods.enes.model import load_pretrained_network
from propter.research.training.examples import read_shard
from tests.helpers import STORED
from tests.research.helpers import write_table

TINY_WEIGHTS = STORED / "version1" / "weights.npz"


def test_weights_from_the_first_format_predict_as_they_did():
    """Release 0.2.0 wrote this untrained network of width 2, and gave these probabilities with it."""
    rng = np.random.default_rng(0)
    a = rng.uniform(-1, 1, 400)
    b = a + rng.uniform(-1, 1, 400)
    data = pd.DataFrame({"a": a, "b": b, "c": b**2 + rng.uniform(-1, 1, 400)})
    result = propter.discover(data, "enes", weights=TINY_WEIGHTS).probabilities
    np.testing.assert_allclose(result, [[0, 0.3472, 0.3138], [0.3445, 0, 0.359], [0.5198, 0.3804, 0]], atol=0.002)


def test_training_replaces_a_users_weights_only_by_force(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(
        "propter.api.training.train_model", lambda *_: load_pretrained_network()
    )  # Fitting is slow to compile.
    write_table(tmp_path)
    shutil.copy(TINY_WEIGHTS, tmp_path)
    command = ["train", "--out", tmp_path, "--labelled", tmp_path / "data.csv", tmp_path / "truth.csv"]
    command += ["--start", TINY_WEIGHTS, "--tables", 2, "--epochs", 1, "--jobs", 1]
    code, _, message = cli(*command)
    assert code == 2
    assert "--force" in message
    assert not list(tmp_path.glob("shard*"))
    assert cli(*command, "--force")[0] == 0
    assert (tmp_path / "weights.npz").read_bytes() != TINY_WEIGHTS.read_bytes()


@pytest.mark.parametrize("name", ["start.npz", "data.csv", "truth.csv"])
def test_training_never_replaces_an_input(tmp_path, name):
    write_table(tmp_path)
    start, labelled = (
        shutil.copy(TINY_WEIGHTS, tmp_path / "start.npz"),
        [(tmp_path / "data.csv", tmp_path / "truth.csv")],
    )
    (tmp_path / "weights.npz").hardlink_to(tmp_path / name)
    with pytest.raises(InputError, match="is an input"):
        propter.train(tmp_path, start=start, labelled=labelled, force=True)


def test_corrupt_shard_error_names_the_file(tmp_path):
    (shard := tmp_path / "shard.npz").write_text("mine")
    with pytest.raises(InputError, match=r"shard\.npz is damaged"):
        list(read_shard(shard))
