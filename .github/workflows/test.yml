name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
      - name: Lint and test
        if: runner.os == 'Linux'
        run: make test
      - name: Install
        if: runner.os != 'Linux'
        run: python -m pip install --editable ".[test]"
      # In the system's own encoding, as a user would have it.
      - name: Run the demo
        if: runner.os != 'Linux'
        run: propter discover examples/sachs.csv --truth examples/sachs_truth.csv --out out/sachs
      - name: Test
        if: runner.os != 'Linux'
        run: python -m pytest -q -n 2 --dist loadfile
        env:
          PYTHONUTF8: "1" # The tests write their own files in the default encoding.
