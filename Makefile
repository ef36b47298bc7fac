PYTHON ?= python3
PEER_BASE_PYTHON ?= python3.14
BIN := .venv/bin
CHECKED_CACHE := $(CURDIR)/.venv/checked-kernels
CHECKED_KERNELS := NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(CHECKED_CACHE)"

.PHONY: demo test pytest lint bounds benchmarks

demo: .venv/with-core
	$(BIN)/propter discover examples/sachs.csv --truth examples/sachs_truth.csv --out out/sachs

test: .venv/with-test
	$(MAKE) --jobs=2 lint bounds
	$(CHECKED_KERNELS) $(MAKE) pytest

pytest: .venv/with-test
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# From an empty cache, so that each kernel that is reached is compiled. `make test` then reuses that cache.
# It also writes the bytecode that the install skipped, without which each subprocess of a test takes seconds to start.
bounds: .venv/with-test
	rm -rf "$(CHECKED_CACHE)"
	PYTHONDONTWRITEBYTECODE= $(CHECKED_KERNELS) $(BIN)/pytest -q tests/core/compiled/bounds.py

benchmarks: .venv/with-peers .venv-peers
	$(BIN)/python -m benchmarks all --jobs 2 --record

# For the peers that have no build for Python 3.15. DoWhy declares 3.13 at most, but runs on 3.14.
.venv-peers:
	$(PEER_BASE_PYTHON) -m venv $@
	$@/bin/pip install --quiet --ignore-requires-python --prefer-binary flopsearch==0.3.0 dowhy==0.14 pm4py==2.7.23.11 econml==0.17.1 semopy threadpoolctl

.venv/with-%: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
