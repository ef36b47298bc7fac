"""Speed against the fastest peer for each job: alternately, on the same tables, in one run."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import propter
from benchmarks import peers
from benchmarks.measure import BenchmarkTimeout, Measurement, measure_best_of_repeats
from benchmarks.page import Rows, format_cell, mark_if_missed
from propter.graph.equivalence import find_dag_extension
from propter.graph.marks import ARROW


@dataclass(frozen=True)
class Job:
    name: str
    shape: tuple[int, int, float]  # Columns, rows, mean degree.
    options: dict
    peer: peers.AnyPeer
    data: dict = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.name} {self.shape}"


def _make_boss_job(shape, restarts):
    options = {"method": "boss", "penalty": 2, "restarts": restarts}
    return Job(f"boss, {restarts} restarts", shape, options, peers.Flopsearch(restarts))


def _make_default_job(method, shape, data=None):
    return Job(method, shape, {"method": method}, peers.FASTEST[method], data or {})


def _make_raw_job(method, shape):
    return Job(f"{method}, raw", shape, {"method": method, **RAW}, peers.FASTEST[method], RAW)


def _make_pc_job(test, peer_test, shape, data):
    peer = peers.make_andrey_peer("pc", alpha=0.01, indep_test=peer_test)
    return Job(f"pc, {test} test", shape, {"method": "pc", "test": test}, peer, data)


RAW, SKEWED = {"standardize": False}, {"noise": "mixed"}
JOBS = [
    _make_boss_job((100, 2000, 4), 20),
    _make_boss_job((100, 2000, 10), 20),
    _make_boss_job((500, 2000, 4), 0),
    Job("the default", (500, 2000, 4), {"method": "enes"}, peers.Flopsearch(0)),
    *(_make_default_job(method, shape) for method in ("pc", "fges") for shape in [(100, 2000, 4), (1000, 2000, 2)]),
    _make_default_job("fci", (45, 2000, 3), {"hidden": 5}),
    _make_pc_job("chi-square", "chisq", (37, 5000, 2.5), {"mechanism": "discrete", **RAW}),
    _make_pc_job("kernel", "rcot", (8, 3000, 2), {"mechanism": "additive"}),
    _make_default_job("direct-lingam", (50, 5000, 4), SKEWED),
    _make_default_job("ica-lingam", (50, 5000, 4), SKEWED),
    _make_default_job("ica-lingam", (100, 10000, 4), SKEWED),
    *(_make_raw_job(method, (column_count, 1000, 4)) for method in ("notears", "dagma") for column_count in (20, 100)),
    *(_make_default_job(method, (20, 1000, 4)) for method in ("notears", "dagma")),
]
_SECONDS_PER_JOB, _TIMEOUT_SECONDS = 4, 20


def compare_with_peers(seeds: int = 3) -> Rows:
    header = ["job (columns, rows, degree)", "peer", "seeds", "peer s", "our s", "ratio", "on one thread"]
    yield *header, "peer MB", "our MB", "peer SHD", "our SHD", "empty", "our BIC less peer's"
    yield from (run_job(job, seeds) for job in JOBS if job.peer.is_installed)


def run_job(job: Job, seeds: int) -> list:
    """A slow peer gets fewer seeds, and one that times out gets no more."""

    def run_own(data, n_jobs=-1):
        return propter.discover(data, n_jobs=n_jobs, progress=False, **job.options).graph

    column_count, rows, degree = job.shape
    warm_up = propter.simulate(6, 500, **job.data | {"hidden": 0}).data
    run_own(warm_up)
    with suppress(BenchmarkTimeout):
        job.peer.measure_run(warm_up, 1)
    records, bic_differences, elapsed = [], [], 0.0
    while len(records) < seeds and elapsed < _SECONDS_PER_JOB:
        data, truth = propter.simulate(column_count, rows, degree=degree, seed=1000 + len(records), **job.data)
        measurements = [
            _measure_peer(job.peer, data),
            *(measure_best_of_repeats(partial(run_own, data, n_jobs)) for n_jobs in (-1, 1)),
        ]
        shds = [
            np.nan if measurement.value is None else propter.evaluate(measurement.value, truth).shd
            for measurement in measurements
        ]
        records.append(
            [
                (measurement.seconds, measurement.megabytes, shd)
                for measurement, shd in zip(measurements, shds, strict=True)
            ]
        )
        elapsed += measurements[0].seconds
        if job.options["method"] == "boss" and measurements[0].value is not None:
            bic_differences.append(compute_bic(measurements[1].value, data) - compute_bic(measurements[0].value, data))
    seconds, megabytes, shd = np.mean(records, axis=0).T
    prefix = "over " if np.isnan(shd[0]) else ""
    ratios = [mark_if_missed(prefix + format_cell(ratio), ratio >= 2) for ratio in seconds[0] / seconds[1:]]
    times = prefix + format_cell(seconds[0]), seconds[1]
    errors = [
        shd[0],
        mark_if_missed(shd[1], not shd[1] > shd[0]),
        len(truth.edges),
        np.mean(bic_differences).round(1) if bic_differences else None,
    ]
    return [job.title, job.peer.name, len(records), *times, *ratios, *megabytes[:2].round(), *errors]


def _measure_peer(peer: peers.AnyPeer, data) -> Measurement:
    try:
        return peer.measure_run(data, _TIMEOUT_SECONDS)
    except BenchmarkTimeout:
        return Measurement(None, _TIMEOUT_SECONDS, np.nan)


def compute_bic(graph: propter.Graph, data) -> float:
    """Return the BIC with penalty 2, computed from the rows."""
    dag, covariance = find_dag_extension(graph.marks()) == ARROW, np.cov(data[list(graph.nodes)].T)
    total = 2 * np.log(len(data)) * dag.sum()
    for child, column in enumerate(dag.T):
        family = [*np.flatnonzero(column), child]
        total -= len(data) * np.log(np.linalg.inv(covariance[np.ix_(family, family)])[-1, -1])
    return total


TABLES = {"peers": compare_with_peers}
