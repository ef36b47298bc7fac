"""The graphs are the same with the hooks, without them, and without compilation."""

from pathlib import Path

from tests.core.compiled.every_kernel import run_jobs
from tests.core.compiled.helpers import UNTESTED_NUMBA, run_python

ROOT = Path(__file__).parents[3]
IMPORTS = "from tests.core.compiled.every_kernel import run_jobs; import sys\n"


def test_results_are_identical_without_jit():
    process = run_python(f"{IMPORTS}print(run_jobs())", ROOT, NUMBA_DISABLE_JIT="1")
    assert (process.stdout, process.stderr) == (f"{run_jobs()}\n", "")


def test_results_are_identical_on_untested_numba_version(tmp_path):
    # The kernel test needs the fewest kernels that still include an interface and a call back into Python.
    statement = "print(run_jobs(job_name='kernel test'), 'propter.core.compiled.linking' in sys.modules)"
    code = f"{UNTESTED_NUMBA}{IMPORTS}{statement}"
    assert run_python(code, ROOT, NUMBA_CACHE_DIR=str(tmp_path)).stdout == f"{run_jobs(job_name='kernel test')} False\n"
