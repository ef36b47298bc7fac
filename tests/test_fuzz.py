"""Mutated files of every parsed format give a result or an `InputError`, within limits on memory and time."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import propter
from benchmarks.measure import call_with_timeout
from propter.data.options import DataOptions
from propter.graph.formats import WRITERS
from propter.preprocessing.pipeline import prepare_data
from propter.research.study.spec import load_spec
from tests.graph.test_formats import build_graph_of_all_kinds
from tests.io.helpers import TABLE_WRITERS
from tests.io.test_files import TABLE
from tests.io.test_reading import CLEAN
from tests.processes.test_cases import LOG, format_xes

resource = pytest.importorskip("resource")
ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", "120"))
MAX_EXTRA_BYTES, TIMEOUT_SECONDS = 2**31, 120
pytestmark = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="the memory limit needs Linux")
GRAPH = build_graph_of_all_kinds("abcdefg")
RESULT = propter.discover(CLEAN, "pc")
FUZZ_TOKENS = [*'\n,;"{}[]<>=-.\0\t\\', "é", "", "1e999", "NaN", "99999999999999999999", "->", "true", "2024-13-45"]


def prepare_table(path):
    return prepare_data(path, DataOptions())


SAMPLES = {
    **{
        f"graph.{format_name}": (WRITERS[format_name](GRAPH.edge_list), propter.Graph.read)
        for format_name in ("csv", "matrix", "tetrad", "dagitty")
    },
    "k.toml": ('required = [["a", "c"]]\ntiers = [["a", "b"], ["c"]]', propter.Knowledge.read),
    "k.txt": ("/knowledge\naddtemporal\n1* a b\n2 c\nforbiddirect\nc a\nrequiredirect\na c", propter.Knowledge.read),
    "table.csv": (CLEAN.head(8).to_csv(index=False), prepare_table),
    "european.csv": (CLEAN.head(8).to_csv(index=False, sep=";", decimal=","), prepare_table),
    "table.json": (CLEAN.head(8).to_json(orient="split"), prepare_table),
    "table.jsonl": (CLEAN.head(8).to_json(orient="records", lines=True), prepare_table),
    "cov.txt": ("50\na b c\n1.0\n.5 1.0\n.2 .3 1.0\n", prepare_table),
    "log.csv": (LOG.head(6).to_csv(index=False), propter.process),
    "log.xes": (format_xes(LOG.head(3)), propter.process),
    "spec.toml": ('seeds = 2\n[[simulations]]\nnodes = [5]\n[[methods]]\nname = "pc"\ngrid.alpha = [0.1]', load_spec),
    "result.json": (None, propter.load),
}


@pytest.fixture(autouse=True)
def limit_memory():
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + MAX_EXTRA_BYTES, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_file_gives_result_or_input_error(name, tmp_path):
    text, read = SAMPLES[name]
    tokens = re.findall(r"\w+|.", text or (RESULT.save(tmp_path) / name).read_text(), re.DOTALL)
    rng, rejected_count = np.random.default_rng(0), 0
    for _ in range(ROUND_COUNT):
        mutated = tokens[: rng.integers(len(tokens))] if rng.random() < 0.15 else list(tokens)
        for index in rng.integers(len(tokens), size=rng.integers(1, 4)):
            mutated[index : index + rng.integers(3)] = [FUZZ_TOKENS[rng.integers(len(FUZZ_TOKENS))]]
        (tmp_path / name).write_bytes("".join(mutated).encode())
        rejected_count += 1
        with suppress(propter.InputError):
            call_with_timeout(TIMEOUT_SECONDS, partial(read, tmp_path / name))
            rejected_count -= 1
    assert rejected_count


@pytest.mark.parametrize("suffix", [".parquet", ".feather", ".sqlite", ".dta", ".sav", ".xpt", ".xlsx"])
def test_corrupted_binary_file_gives_result_or_input_error(suffix, tmp_path):
    TABLE_WRITERS[suffix](TABLE.head(8), path := tmp_path / f"table{suffix}")
    content = np.frombuffer(path.read_bytes(), np.uint8)
    rng, rejected_count = np.random.default_rng(0), 0
    for _ in range(ROUND_COUNT // 4):
        mutated = content.copy()
        mutated[rng.choice(np.flatnonzero(content), 3)] = rng.integers(256, size=3)
        path.write_bytes(mutated.tobytes())
        try:
            call_with_timeout(TIMEOUT_SECONDS, partial(prepare_table, path))
        except propter.InputError:
            rejected_count += 1
    assert rejected_count
