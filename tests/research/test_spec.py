import pytest

import propter
from propter import InputError
from propter.methods import METHODS
from propter.research.study.spec import load_spec
from tests.helpers import EXAMPLES
from tests.research.helpers import SPEC, write_table


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 3}, "key 'seed'. Did you mean 'seeds'"),
        ({"simulations": [{"node": 5}]}, r"simulations\[1\].*'nodes'"),
        ({"simulations": [{"noise": ["gumbel", "gumble"]}]}, r"simulations\[1\].*'gumble'"),
        ({"methods": ["pc", {"name": "pc", "grid": {"alfa": [1]}}]}, r"methods\[2\].*'alpha'"),
        ({"methods": [{"name": "pc", "grid": {"alpha": [0.1, 7]}}]}, r"methods\[1\].*alpha= must be"),
        ({"methods": [{"name": "pc", "grid": {"test": ["fisher"]}}]}, r"methods\[1\].*'fisher-z'"),
        ({"seeds": 10**12}, r"simulations\[1\].*seeds"),
        ({"simulations": [{"nodes": 10**9}]}, r"simulations\[1\].*nodes"),
        ({"methods": [{"name": "pc", "grid": {"depth": range(10**12)}}]}, r"methods\[1\].*combinations"),
        ({"files": [{"data": "nowhere.csv", "truth": "t.csv"}]}, r"files\[1\].*'data'"),
    ],
)
def test_invalid_spec_raises_before_any_run(change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        propter.study(SPEC | change, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted(EXAMPLES.with_name("studies").glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_specs_are_valid(path):
    assert len(load_spec(path).entries) >= 5


def test_defaults_study_covers_every_method():
    specs = (load_spec(EXAMPLES.with_name("studies") / name) for name in ("defaults.toml", "series.toml"))
    entries = [entry for spec in specs for entry in spec.entries]
    assert {entry.default.name for entry in entries} == set(METHODS) - {"auto"}


def test_data_sets_with_equal_base_names_get_distinct_names(tmp_path):
    for directory in ("a", "b"):
        write_table(tmp_path / directory)
    files = [{"data": str(tmp_path / directory / "data.csv"), "truth": "truth.csv"} for directory in "aba"]
    tables = load_spec({"files": files, "methods": ["pc"]}).tables
    assert [table.name for table in tables] == ["data.csv", "data.csv (2)", "data.csv"]
