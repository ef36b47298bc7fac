"""How often the root cause of an incident is ranked first, in simulated and in real systems."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import propter
from benchmarks.page import Rows, mark_if_missed
from benchmarks.tables import get_public_directory

NODE_COUNT, ROW_COUNT = 15, 1000
INCIDENT_LENGTHS = (1, 5, 50)


class SimulatedSystem:
    """A random DAG whose mechanisms are linear or saturating, with Gaussian or heavy-tailed noise."""

    def __init__(self, seed: int) -> None:
        self.rng = rng = np.random.default_rng(seed)
        edges = np.triu(rng.random((NODE_COUNT, NODE_COUNT)) < 3 / NODE_COUNT, 1)
        self.weights = edges * rng.uniform(0.5, 2, edges.shape) * rng.choice([-1, 1], edges.shape)
        self.noise_scales, self.names = rng.uniform(0.3, 1, NODE_COUNT), [f"x{j}" for j in rng.permutation(NODE_COUNT)]
        self.is_nonlinear, self.is_heavy_tailed = seed % 2, seed // 2 % 2
        self.edges = [(self.names[a], self.names[b]) for a, b in np.argwhere(edges)]

    def sample_rows(self, count: int, root: int | None = None, shift: float = 0) -> pd.DataFrame:
        rng, shape = self.rng, (count, NODE_COUNT)
        values = rng.standard_t(5, shape) * 0.6**0.5 if self.is_heavy_tailed else rng.normal(size=shape)
        values = self.noise_scales * (values + shift * (np.arange(NODE_COUNT) == root))
        for j in range(NODE_COUNT):
            values[:, j] += (np.tanh(values) + values / 2 if self.is_nonlinear else values) @ self.weights[:, j]
        return pd.DataFrame(values, columns=self.names).sort_index(axis=1)

    def corrupt_graph(self) -> propter.Graph:
        """Return the graph with a tenth of the edges deleted and a tenth reversed."""
        uniforms = self.rng.random(len(self.edges))
        edges = [edge[::-1] if u < 0.2 else edge for edge, u in zip(self.edges, uniforms, strict=True) if u > 0.1]
        return propter.Graph(edges, self.names)

    def sample_incidents(self, baseline: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        """Shift one node's noise by 5 to 10 standard deviations. Half the time, another has a higher z-score."""
        for count in INCIDENT_LENGTHS:
            for is_masked in (False, True):
                for root in self.rng.integers(NODE_COUNT, size=100):
                    rows = self.sample_rows(count, root, self.rng.uniform(5, 10) * self.rng.choice([-1, 1]))
                    if (rank_by_z_score(baseline, rows)[0] != self.names[root]) == is_masked:
                        yield self.names[root], rows
                        break


def rank_by_z_score(baseline: pd.DataFrame, incident: pd.DataFrame) -> list[str]:
    """Rank the columns by mean distance from the median, in interquartile ranges."""
    scale = (baseline.quantile(0.75) - baseline.quantile(0.25)).where(lambda scale: scale > 0, baseline.std())
    return ((incident - baseline.median()).abs().mean() / scale).sort_values(ascending=False).index.tolist()


def score_simulated_incidents(seeds: int = 32) -> Rows:
    yield "graph", "incidents", "first", *(f"with {count} rows" for count in INCIDENT_LENGTHS), "first, by z-score"
    records = []
    for seed in range(seeds):
        system = SimulatedSystem(seed)
        baseline = system.sample_rows(ROW_COUNT)
        results = {
            "true": propter.fit(baseline, propter.Graph(system.edges, system.names)),
            "found": propter.discover(baseline, progress=False, n_jobs=1),
            "a fifth wrong": propter.fit(baseline, system.corrupt_graph()),
        }
        for root, rows in system.sample_incidents(baseline):
            z_score_result = rank_by_z_score(baseline, rows)[0] == root
            records += [
                (name, len(rows), r.root_causes(rows).column[0] == root, z_score_result) for name, r in results.items()
            ]
    for name, trials in pd.DataFrame(records, columns=["graph", "rows", "hit", "simple"]).groupby("graph", sort=False):
        top_one_rate = trials.hit.mean()
        yield (
            name,
            len(trials),
            mark_if_missed(top_one_rate, top_one_rate >= 0.9),
            *trials.groupby("rows").hit.mean(),
            trials.simple.mean(),
        )


def _load_sockshop() -> Iterator[tuple[propter.Result, pd.DataFrame, pd.DataFrame, str, None]]:
    for directory in sorted(get_public_directory("sets").glob("sockshop_*")):
        table = pd.read_csv(directory / "data.csv").sample(frac=1, axis=1, random_state=0)
        for case in pd.read_csv(directory / "rootcauses.csv").itertuples():
            run = table[table.case == case.case].dropna(axis=1, how="all").drop(columns=["case", "time"])
            baseline, incident = (
                run[run.period == period].drop(columns="period") for period in ("normal", "anomalous")
            )
            yield propter.discover(baseline, progress=False, n_jobs=1), baseline, incident, case.root_cause, None


def _load_petshop() -> Iterator[tuple[propter.Result, pd.DataFrame, pd.DataFrame, str, str]]:
    for directory in sorted(get_public_directory("sets").glob("petshop_rca_*")):
        table = pd.read_csv(directory / "data.csv", index_col="case").sample(frac=1, axis=1, random_state=0)
        baseline = table.drop(columns="timestamp").loc["normal"].reset_index(drop=True)
        result = propter.fit(baseline, directory / "truth.csv")
        for case in pd.read_csv(directory / "rootcauses.csv").itertuples():
            yield result, baseline, table.loc[case.case, baseline.columns], case.root_cause, case.symptom


def score_service_incidents() -> Rows:
    yield "system", "incidents", "first", "in the top three", "first, by z-score", "top three, by z-score"
    sockshop, petshop = list(_load_sockshop()), list(_load_petshop())
    jobs = {
        "sockshop, on a found graph": (sockshop, 0.8, 0),
        "petshop, on its call graph, with the symptom named": (petshop, 0.55, 0.9),
        "petshop, with no symptom named": ([(*case[:-1], None) for case in petshop], 0.55, 0.9),
    }
    for name, (cases, *targets) in jobs.items():
        ranks = [
            (
                result.root_causes(incident, outcome).column.tolist().index(root),
                rank_by_z_score(baseline, incident).index(root),
            )
            for result, baseline, incident, root, outcome in cases
        ]
        own_rates, z_score_result = (
            [np.mean(method_ranks < 1), np.mean(method_ranks < 3)] for method_ranks in np.transpose(ranks)
        )
        yield (
            name,
            len(cases),
            *(mark_if_missed(rate, rate >= target) for rate, target in zip(own_rates, targets, strict=True)),
            *z_score_result,
        )


def score_single_files() -> Rows:
    """Score `find_root_causes` with its defaults. Where a case has several faults, any of them is a hit."""
    yield "system", "incidents", "first", "in the top three", "first, by z-score", "top three, by z-score"
    for system, target in {"causrca_coolant": 0.9, "sockshop": 0}.items():
        ranks = []
        for directory in sorted(get_public_directory("sets").glob(f"{system}*")):
            table = pd.read_csv(next(directory.glob("data.csv*"))).sample(frac=1, axis=1, random_state=0)
            for case, roots in pd.read_csv(directory / "rootcauses.csv").groupby("case").root_cause:
                run = table[table.case == case].dropna(axis=1, how="all")
                start, run = run.time[run.period != "normal"].min(), run.drop(columns=["case", "period"])
                causes = propter.find_root_causes(run, time="time", start=start, progress=False, n_jobs=1)
                numbers = run.select_dtypes("number").set_index("time")
                by_z_score = rank_by_z_score(numbers[numbers.index < start], numbers[numbers.index >= start])
                ranks.append([np.isin(ranking, roots).argmax() for ranking in (causes.column, by_z_score)])
        first, top_three, *z_score_rates = (np.mean(each < k) for each in np.transpose(ranks) for k in (1, 3))
        yield system, len(ranks), first, mark_if_missed(top_three, top_three >= target), *z_score_rates


TABLES = {"simulated": score_simulated_incidents, "services": score_service_incidents, "files": score_single_files}
