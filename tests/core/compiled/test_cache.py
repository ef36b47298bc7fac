"""Both caches: `KernelCache`, and the fallback for a version of Numba that the hooks are not tested on."""

import shutil
from pathlib import Path

import pytest

import propter
from tests.core.compiled.helpers import UNTESTED_NUMBA, run_python

COMPILED_PATH = Path("core", "compiled")
both_caches = pytest.mark.parametrize("prelude", ["", UNTESTED_NUMBA], ids=["hooks", "fallback"])


def install_package(directory, return_value):
    """Write a minimal package: `core.compiled`, and a kernel that calls a subroutine in another file."""
    source, package = Path(propter.__file__).parent, directory / "propter"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(source / COMPILED_PATH, package / COMPILED_PATH, ignore=ignore, dirs_exist_ok=True)
    modules = {
        "__init__": "",
        "core/__init__": "",
        "core/run": "COMPILING = []",
        "inner": f"from propter.core.compiled import subroutine\n@subroutine\ndef inner(): return {return_value}",
        "probe": (
            "from propter import inner\nfrom propter.core import compiled\n"
            "@compiled.kernel\ndef outer(): return inner.inner()"
        ),
    }
    for name, text in modules.items():
        (package / f"{name}.py").write_text(text)


def run_probe(prelude, directory, **environment):
    """Return the kernel's result, and whether it came from the cache."""
    code = f"{prelude}from propter.probe import outer; print(outer(), len(outer.stats.cache_hits))"
    defaults = {"NUMBA_CACHE_DIR": "", "NUMBA_BOUNDSCHECK": "0", "PYTHONDONTWRITEBYTECODE": "1"}
    return_value, hits = run_python(code, directory, **defaults | environment).stdout.split()
    return int(return_value), hits == "1"


@both_caches
def test_entry_is_reused_until_truncated_or_callee_changes(prelude, tmp_path):
    install_package(tmp_path, 1)
    assert run_probe(prelude, tmp_path) == (1, False)
    for fraction in (0, 0.5):
        for path in tmp_path.rglob("*.nb[ci]"):
            path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)].rstrip(b"."))
        assert run_probe(prelude, tmp_path) == (1, False)
    assert run_probe(prelude, tmp_path) == (1, True)
    install_package(tmp_path, 2)
    assert run_probe(prelude, tmp_path) == (2, False)


@both_caches
def test_kernel_compiles_without_writable_directory(prelude, tmp_path):
    install_package(tmp_path, 1)
    for blocked in (tmp_path / "propter" / COMPILED_PATH / "__pycache__", tmp_path / "home"):
        blocked.touch()
    assert run_probe(prelude, tmp_path, XDG_CACHE_HOME=str(tmp_path / "home")) == (1, False)
    assert not list(tmp_path.rglob("*.nb[ci]"))


def test_checkouts_share_entries_unless_setting_differs(tmp_path):
    for checkout in ("first", "second"):
        install_package(tmp_path / checkout, 1)
    shared = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run_probe("", tmp_path / "first", **shared) == (1, False)
    assert run_probe("", tmp_path / "second", **shared) == (1, True)
    assert run_probe("", tmp_path / "second", **shared, NUMBA_BOUNDSCHECK="1") == (1, False)


def test_second_process_compiles_nothing_and_skips_slow_imports(tmp_path):
    propter.discover(propter.datasets.sachs().data).save(tmp_path / "first")
    code = (
        "import propter as p, sys; p.discover(p.datasets.sachs().data, progress=False).save('out'); print(*sys.modules)"
    )
    second_process = run_python(code, tmp_path)
    assert second_process.stderr == ""
    assert {"jax", "scipy.linalg", "scipy.special", "clevercsv"}.isdisjoint(second_process.stdout.split())


def test_cli_import_does_not_load_numpy(tmp_path):
    assert run_python("import sys, propter.cli; print('numpy' in sys.modules)", tmp_path).stdout == "False\n"
