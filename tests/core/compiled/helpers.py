import os
import subprocess
import sys

UNTESTED_NUMBA = "import numba; numba.__version__ = '99.0.0'\n"


def run_python(code, directory, **environment):
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=directory, env=os.environ | environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process
