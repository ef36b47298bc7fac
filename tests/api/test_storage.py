import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import propter
from propter import Diagnostic
from propter.methods import enes
from tests.helpers import STORED

RESULTS = sorted([*STORED.glob("*/*.json"), *STORED.glob("*/*/result.json")])
DATA = propter.simulate(4, 200, noise="uniform").data.round(3)


@pytest.mark.parametrize("path", RESULTS, ids=lambda path: path.relative_to(STORED).as_posix())
def test_every_format_version_loads_without_loss(path, tmp_path):
    stored, result = json.loads(path.read_text()), propter.load(path)
    resaved = json.loads((result.save(tmp_path, include_rows=True) / "result.json").read_text())
    assert stored["edges"]
    for key in ("method", "output", "options", "seed", "notes", "nodes", "edges", "probabilities", "score"):
        assert resaved[key] == stored[key]
    for key in ("required", "forbidden", "non_adjacent"):
        assert resaved["knowledge"][key] == stored["knowledge"][key]
    assert resaved["knowledge"]["tiers"] == stored["knowledge"]["tiers"] or path.stem == "tier"
    for key in ("rules", "measures", "triples", "curves"):
        assert resaved["evidence"][key] == stored["evidence"][key]
    records = resaved["evidence"]["own"]
    if stored["format_version"] == 1:
        assert records.get("models") == stored["models"]
        assert (stored["evidence"]["separations"] or {}).items() <= records.get("separations", {}).items()
    else:
        assert all(record.items() <= records[key].items() for key, record in stored["evidence"]["own"].items())
        assert all(resaved[key] == {"confounded": []} | stored[key] for key in ("knowledge", "implied"))
        assert resaved["resamples"] == stored["resamples"]
        assert stored["source"].pop("options").items() <= resaved["source"].pop("options").items()
        assert resaved["source"] | {"path": None} == stored["source"] | {"path": None}
    assert result.diagnostics == [*map(Diagnostic.from_note, stored["notes"])]
    assert propter.load(tmp_path) == result


@pytest.mark.parametrize(
    ("name", "pair"),
    [
        ("version1/lags.json", ("x[t-1]", "y")),
        ("version1/tier.json", ("x", "y")),
        ("version1/process", ("channel", "priority")),
        ("version2/lags", ("x[t-1]", "y")),
        ("version2/ling-dg", ("b", "c")),
        ("version2/process", ("channel", "priority")),
        ("version2/survey", ("trust", "loyalty")),
    ],
)
def test_stored_result_reloads_its_data(name, pair):
    assert repr(pair[0]) in propter.load(STORED / name).explain(*pair)


@pytest.mark.parametrize("name", ["version1/lags.json", "version2/lags"])
def test_stored_result_with_lags_estimates_effect(name):
    result = propter.load(STORED / name)
    assert result.effect("x[t-1]", "y").estimate == pytest.approx(result.weights[0], abs=0.1)


@pytest.mark.parametrize("name", ["version1/lags.json", "version2/lags"])
def test_stored_result_detects_changed_data(name):
    data = pd.read_csv((STORED / name).with_name("series.csv"))
    with pytest.raises(propter.InputError, match="changed since this result was found, in 'y'"):
        propter.load(STORED / name, data=data.assign(y=data.y + 1))


def test_version_2_restores_method_specific_records():
    assert propter.load(STORED / "version2" / "ling-dg").models.total == 2
    assert propter.load(STORED / "version2" / "survey").constructs["trust"] == ["trust1", "trust2", "trust3"]
    process = propter.load(STORED / "version2" / "process")
    assert len(process.table) == len(pd.read_csv(STORED / "version2" / "process" / "cases.csv"))
    assert process.time.hours.sum() == pytest.approx(process.table[process.outcome].mean(), rel=0.1)


def test_diagnostics_are_stored_with_code_columns_values_and_text(tmp_path):
    result = propter.discover(DATA, "pc", resamples=2, n_jobs=1)
    document = json.loads((result.save(tmp_path) / "result.json").read_text())
    assert document["format_version"] == 3
    assert document["diagnostics"][-1] == {
        "code": "probabilities_from_subsamples",
        "columns": [],
        "values": {"resample_count": 2},
        "text": result.notes[-1],
    }
    assert propter.load(tmp_path).diagnostics == result.diagnostics


@pytest.mark.parametrize("code", ["code_of_a_later_release", "probabilities_from_subsamples"])
def test_diagnostic_without_matching_message_loads_as_note(code, tmp_path):
    path = propter.discover(DATA, "pc").save(tmp_path) / "result.json"
    stored = {"code": code, "columns": ["x1"], "values": {"other_field": 1}, "text": "Stored {text}."}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"diagnostics": [stored]}))
    result = propter.load(path)
    assert (result.diagnostics, result.notes) == ([Diagnostic.from_note("Stored {text}.")], ["Stored {text}."])


def test_output_directory_has_no_absolute_path_and_is_relocatable(tmp_path):
    (tmp_path / "before" / "tables").mkdir(parents=True)
    DATA.to_csv(table := tmp_path / "before" / "tables" / "t.csv", index=False)
    weights = shutil.copy(Path(enes.__file__).with_name("weights.npz"), tmp_path)
    result = propter.discover(table, "enes", weights=str(weights))
    output_directory = result.save(tmp_path / "before" / "out")
    assert not [file for file in output_directory.iterdir() if tmp_path.name.encode() in file.read_bytes()]
    (tmp_path / "before").rename(tmp_path / "after")
    assert propter.load(tmp_path / "after" / "out").explain("x1", "x2") == result.explain("x1", "x2")


@pytest.mark.parametrize("sets", [[[np.inf]], [[1e30]], [[np.nan]], [[-7]], [[4]], [2]])
def test_invalid_separating_set_is_reported_as_damage(sets, tmp_path):
    path = propter.discover(DATA, "pc").save(tmp_path) / "result.json"
    document = json.loads(path.read_text())
    document["evidence"]["own"]["separations"] |= {"pairs": [[0, 1]], "p_values": [0.5], "sets": sets}
    path.write_text(json.dumps(document))
    with pytest.raises(propter.InputError, match="damaged"):
        propter.load(path)


def test_save_protects_user_files_unless_forced_and_inputs_always(tmp_path):
    DATA.to_csv(tmp_path / "edges.csv", index=False)
    before = (tmp_path / "edges.csv").read_bytes()
    with pytest.raises(propter.InputError, match="is an input"):
        propter.discover(tmp_path / "edges.csv", "pc").save(tmp_path, force=True)
    with pytest.raises(propter.InputError, match="not written by propter"):
        propter.discover(DATA, "pc").save(tmp_path)
    assert (tmp_path / "edges.csv").read_bytes() == before
    assert propter.discover(DATA, "pc").save(tmp_path, force=True) == tmp_path
