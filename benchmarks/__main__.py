import argparse
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context

from benchmarks.page import record_table
from benchmarks.suites import SUITES, compute_table, is_timed, list_tables

summaries = [f"{name}: {suite.__doc__.splitlines()[0]}" for name, suite in SUITES.items()]
parser = argparse.ArgumentParser("python -m benchmarks", formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("suite", choices=[*SUITES, "all"], help="\n".join(summaries))
parser.add_argument("pattern", nargs="?", default="", help="compute only the tables whose name contains this")
parser.add_argument("--seeds", type=int, help="overrides each table's default number of seeds")
parser.add_argument("--jobs", type=int, default=1, help="tables to compute in parallel; a timed one always runs alone")
parser.add_argument("--record", action="store_true", help="write each table into the manual as it finishes")
arguments = parser.parse_args()

tables = list_tables(SUITES if arguments.suite == "all" else [arguments.suite])
if not (selected := [name for name in tables if arguments.pattern in name]):
    parser.error(f"no table matches; they are {', '.join(tables)}")
options, start, failed = {"seeds": arguments.seeds} if arguments.seeds else {}, time.monotonic(), []
for timed, jobs in ((False, arguments.jobs), (True, 1)):
    # A process for each table, so that none inherits another's memory or threads.
    with ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=1) as pool:
        names = {
            pool.submit(compute_table, name, jobs, **options): name for name in selected if is_timed(name) == timed
        }
        for future in as_completed(names):
            if error := future.exception():
                traceback.print_exception(error)
                failed.append(names[future])
            elif arguments.record and future.result():
                record_table(names[future], future.result())
            print(f"{names[future]} ended at {time.monotonic() - start:.0f} s\n", flush=True)
if failed:
    parser.exit(1, f"Failed: {', '.join(failed)}\n")
