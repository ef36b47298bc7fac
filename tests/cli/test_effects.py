import io

import numpy as np
import pandas as pd
import pytest

import propter


@pytest.fixture
def result_directory(tmp_path, cli):
    rng = np.random.default_rng(0)
    sex, wait = rng.choice(["f", "m"], 600), rng.uniform(1, 9, 600)
    data = pd.DataFrame({"sex": sex, "wait": wait, "anger": wait * np.where(sex == "f", 1, 3) + rng.normal(size=600)})
    data.to_csv(tmp_path / "t.csv", index=False)
    data.head(3).assign(anger=99).to_csv(tmp_path / "incident.csv", index=False)
    (tmp_path / "g.csv").write_text("source,target\nsex,anger\nwait,anger\n")
    code, stdout, _ = cli(
        "fit", tmp_path / "t.csv", tmp_path / "g.csv", "--out", tmp_path / "out", "--outcome", "anger"
    )
    assert (code, "What drives 'anger'" in stdout) == (0, True)
    return tmp_path / "out"


def test_commands_match_python_api(result_directory, cli):
    result, incident = propter.load(result_directory), result_directory.parent / "incident.csv"
    expected = result.effect("wait", "anger", among={"sex": "m", "wait": (2, None)}, adjust=[])
    arguments = "--among", "sex=m", "--among", "wait=2..", "--adjust", ""
    assert cli("effect", result_directory, "wait", "anger", *arguments)[1] == f"{expected}\n"
    assert "the effect differs by 'sex'" in cli("subgroups", result_directory, "wait", "anger")[1]
    effects = pd.read_csv(io.StringIO(cli("predict-effects", result_directory, "wait", "anger", incident)[1]))
    assert effects.to_numpy() == pytest.approx(result.predict_effects("wait", "anger", incident).to_numpy())
    policy = result.learn_policy("sex", "anger", 10, depth=1)
    assert cli("learn-policy", result_directory, "sex", "anger", "--cost", 10, "--depth", 1)[1] == f"{policy}\n"
    assert "importance" in cli("drivers", result_directory, "anger")[1]
    assert cli("markov-blanket", result_directory, "sex")[1].split() == ["column", "anger", "wait"]
    assert cli("root-causes", result_directory, incident)[1].startswith("The likeliest root cause is 'anger'")
    rows = pd.read_csv(io.StringIO(cli("counterfactual", result_directory, incident, "wait+=0.01")[1]))
    assert rows.anger.to_numpy() == pytest.approx(
        result.counterfactual(incident, {"wait": lambda wait: wait + 0.01}).anger
    )


def test_intervene_prints_summary_and_sends_notes_to_stderr(result_directory, cli):
    code, stdout, stderr = cli("intervene", result_directory, "wait*=2")
    name, mean_before, mean_after, _ = stdout.splitlines()[2].split()
    assert (code, name, float(mean_after) / float(mean_before)) == (0, "anger", pytest.approx(2, abs=0.05))
    assert stderr.count("outside the range") == 1
    assert cli("intervene", result_directory, "sex=f", "--rows", "4")[1].count("\nf,") == 4
    assert "is written like" in cli("intervene", result_directory, "wait")[2]
    assert "BIF holds only" in cli("export", result_directory, result_directory.parent / "model.bif")[2]
