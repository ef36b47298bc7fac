"""Series: the default against PCMCI+, VAR-LiNGAM and a VAR, on simulations and on public sets; and its speed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import propter
from benchmarks.measure import BenchmarkTimeout, call_with_timeout, measure_best_of_repeats, measure_once
from benchmarks.page import Rows, mark_if_missed
from benchmarks.peers import make_andrey_peer
from benchmarks.public import list_sets, read_metadata
from benchmarks.tables import NoPublicDataError, get_public_directory
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.discovery.stationary import build_temporal_knowledge
from propter.graph.constraints import Constraints
from propter.methods.temporal.dbn import compute_posterior
from propter.methods.temporal.pretrained.features import compute_series_features
from propter.methods.temporal.pretrained.method import SAMPLING_BUDGET, load_series_network
from propter.methods.temporal.pretrained.summary_graph import calibrate_adjacency, predict_summary
from propter.preprocessing.pipeline import prepare_data
from propter.preprocessing.series.lag_embedding import count_variables
from propter.stats.least_squares import solve_ridge

REGIMES = {
    "linear": {"lags": 3},
    "nonlinear": {"lags": 3, "mechanism": "mlp"},
    "persistent": {"lags": 3, "memory": 0.95},
    "seasonal": {"lags": 3, "season": 12},
    "long lags": {"lags": 24},
}
SIZES = [(nodes, rows) for nodes in (6, 10, 15) for rows in (500, 1000, 2000)]
BASELINES = ["pcmci+", "var-lingam", "granger"]
_FIRST_SEED = 100  # Lower ones were used to choose the design.
_TIMEOUT_SECONDS, _BASELINE_MAX_LAG = 20, 2


def score_simulated_series() -> Rows:
    yield ["series", "default, no lags given", *(f"{name}, lags given" for name in BASELINES)]
    for kind, settings in REGIMES.items():
        scores = []
        for seed, size in enumerate(SIZES, _FIRST_SEED):
            data, truth = propter.simulate(*size, seed=seed, **settings)
            lag_options = {"lags": settings["lags"], "prepare": False}
            graphs = [
                _discover_graph(data, "auto", time="time"),
                *(_discover_graph(data, name, time="time", **lag_options) for name in BASELINES),
            ]
            scores.append([propter.evaluate(graph, truth).f1 for graph in graphs])
        own_result, *baseline_f1 = np.mean(scores, axis=0)
        yield [kind, mark_if_missed(own_result, own_result >= 0.97), *baseline_f1]


def compute_calibration() -> Rows:
    yield ["stated probability", "possible edges", "mean", "true"]
    predicted, is_edge = [], []
    for seed in range(_FIRST_SEED, _FIRST_SEED + 32):
        data, truth = propter.simulate(10, 150, seed=seed, **list(REGIMES.values())[seed % 4])
        probabilities = propter.discover(data, time="time", progress=False).probabilities.stack()
        predicted += probabilities.tolist()
        is_edge += [(*pair, "directed") in truth.edges for pair in probabilities.index]
    frame = pd.DataFrame({"stated": predicted, "true": is_edge})
    for interval, rows in frame.groupby(pd.cut(frame.stated, [0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1]), observed=True):
        yield [f"{interval.left:g} to {interval.right:g}", len(rows), rows.stated.mean(), rows.true.mean()]


def score_public_series() -> Rows:
    """Each cell is the F1, and in parentheses the SHD over that of the empty graph."""
    records = []
    for metadata, data, truth in _load_sets():
        discover = partial(_discover_graph, data, use_names=False, **metadata["bookkeeping"])
        graphs = {name: discover(name, lags="auto") for name in ("auto", "dbn")}
        graphs |= {name: discover(name, lags=_BASELINE_MAX_LAG) for name in ("pcmci+", "var-lingam")}
        graphs |= _threshold_autoregressions(data.drop(columns=list(metadata["bookkeeping"].values())))
        for name, graph in (graphs | {"empty graph": propter.Graph([], truth.nodes)}).items():
            score = propter.evaluate(graph, truth)
            records.append((metadata["family"], name, score.f1, score.shd / max(score.empty_shd, 1)))
    means = pd.DataFrame(records, columns=["family", "method", "f1", "errors"]).groupby(["method", "family"]).mean()
    tuned = means.f1.groupby("method").mean().filter(like="VAR(").idxmax()
    methods = ["auto", "dbn", "pcmci+", "var-lingam", tuned, "empty graph"]
    yield ["family", "default", *methods[1:]]
    for family, rows in [*means.groupby("family"), ("mean over families", means)]:
        scores = rows.groupby("method").mean().loc[methods].itertuples(index=False)
        default, *others = (f"{f1:.2f} ({errors:.2f})" for f1, errors in scores)
        yield [family, mark_if_missed(default, rows.errors["auto"].mean() <= 1), *others]


def fit_shrinkage() -> Rows:
    """Fit the two constants of `calibrate_adjacency` by log loss, with each family left out in turn."""
    families = defaultdict(list)
    for metadata, data, truth in _load_sets():
        adjacent, names = _predict_adjacency(data, use_names=False, lags="auto", **metadata["bookkeeping"])
        is_edge = propter.Graph([edge for edge in truth.edges if {*edge[:2]} <= {*names}], names).adjacency()
        families[metadata["family"]].append((adjacent, is_edge | is_edge.T))

    def compute_loss(constants: Sequence[float], names: Iterable[str]) -> float:
        def compute_set_loss(adjacent: np.ndarray, is_edge: np.ndarray) -> float:
            calibrated = calibrate_adjacency(adjacent, *constants)
            return -np.log(np.where(is_edge, calibrated, 1 - calibrated)[adjacent > 0]).mean()

        return np.mean([np.mean([compute_set_loss(*pair) for pair in families[name]]) for name in names])

    yield ["family left out", "shrinkage", "base log odds", "its log loss, uncalibrated", "calibrated"]
    for name in [*sorted(families), "none"]:
        constants = minimize(compute_loss, [0.5, -1], (families.keys() - {name},)).x
        scored = [name] if name in families else families
        yield [name, *constants, compute_loss([0, 0], scored), compute_loss(constants, scored)]


def _predict_adjacency(data: pd.DataFrame, **options) -> tuple[np.ndarray, list[str]]:
    """Return the network's uncalibrated probabilities of adjacency, and the names of their variables."""
    view = prepare_data(data, DataOptions(**options)).view
    constraints = Constraints(propter.Knowledge(), view.names, build_temporal_knowledge(view))
    posterior, network = compute_posterior(view, constraints, SAMPLING_BUDGET, Run()), load_series_network()
    features, count = compute_series_features(view, posterior, Run(), network.feature_names)[0], count_variables(view)
    return predict_summary(network, features, count).adjacent, view.names[:count]


def _threshold_autoregressions(data: pd.DataFrame) -> dict[str, propter.Graph]:
    """Return, for each order and threshold, the graph of the large standardised coefficients of a ridge VAR."""
    data, graphs = data.select_dtypes("number").interpolate(limit_direction="both"), {}
    values, names = ((data - data.mean()) / data.std()).fillna(0).to_numpy(), data.columns
    for order in (1, 3):
        past = np.hstack([values[order - lag : -lag] for lag in range(1, order + 1)])
        coefficients = solve_ridge(past.T @ past, past.T @ values[order:], 0.01 * len(past))
        sizes = np.abs(coefficients).reshape(order, len(names), -1).max(axis=0) * ~np.eye(len(names), dtype=bool)
        for threshold in (0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3):
            edges = [(names[a], names[b]) for a, b in np.argwhere(sizes > threshold)]
            graphs[f"VAR({order}) above {threshold}"] = propter.Graph(edges, list(names))
    return graphs


def compare_pcmci_speed() -> Rows:
    yield ["table", "pcmci+, s", "andrey-core, s", "ratio"]
    tables = {
        f"{n} series, 2,000 steps": propter.simulate(n, 2000, lags=5).data.drop(columns="time") for n in (30, 100)
    }
    with suppress(NoPublicDataError):
        tables["alarms_18v"] = pd.read_csv(get_public_directory("sets") / "alarms_18v" / "data.csv").drop(
            columns="timestamp"
        )
    peer = make_andrey_peer("pcmciplus").load()
    for name, data in tables.items():
        run_own = partial(_discover_graph, data, "pcmci+", lags=5, alpha=0.01, prepare=False)
        run_own()
        seconds, run_peer = (
            measure_best_of_repeats(run_own).seconds,
            partial(peer.pcmciplus, data.to_numpy(float), tau_max=5),
        )
        try:
            peer_seconds = measure_best_of_repeats(partial(call_with_timeout, _TIMEOUT_SECONDS, run_peer)).seconds
            yield [name, seconds, peer_seconds, mark_if_missed(peer_seconds / seconds, peer_seconds >= 3 * seconds)]
        except BenchmarkTimeout:
            yield [name, seconds, f"over {_TIMEOUT_SECONDS}", f"over {_TIMEOUT_SECONDS / seconds:.0f}"]


def measure_scaling() -> Rows:
    yield ["series", "steps", "seconds", "megabytes", "F1"]
    _discover_graph(propter.simulate(12, 200, lags=1).data, "auto", time="time")
    for nodes, rows, limit in ((30, 2000, 3), (200, 10_000, 60)):
        data, truth = propter.simulate(nodes, rows, lags=5)
        graph, seconds, megabytes = measure_once(partial(_discover_graph, data, "auto", time="time"))
        yield [nodes, rows, mark_if_missed(seconds, seconds < limit), megabytes, propter.evaluate(graph, truth).f1]


def _discover_graph(data: pd.DataFrame, method: str, **options) -> propter.Graph:
    """A method that refuses a table is scored as the empty graph."""
    try:
        return propter.discover(data, method, progress=False, n_jobs=1, **options).graph
    except propter.InputError:
        return propter.Graph([], list(data.columns))


def _load_sets() -> Iterator[tuple[dict, pd.DataFrame, propter.Graph]]:
    for directory in list_sets("series"):
        data, edges = (pd.read_csv(next(directory.glob(pattern))) for pattern in ("data.csv*", "truth.csv"))
        pairs = sorted({(a, b) for a, b in zip(edges.source, edges.target, strict=True) if a != b})
        yield read_metadata(directory), data[np.random.default_rng(0).permutation(data.columns)], propter.Graph(pairs)


def run_tigramite(data: pd.DataFrame, lags: int, alpha: float) -> propter.Graph:
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    marks = PCMCI(DataFrame(data.to_numpy()), ParCorr()).run_pcmciplus(tau_max=lags, pc_alpha=alpha)["graph"]
    names, edges = list(data.columns), []
    for a, b, lag in np.argwhere(marks != "").tolist():
        if marks[a, b, lag] == "-->":
            edges.append((f"{names[a]}[t-{lag}]" if lag else names[a], names[b]))
        elif marks[a, b, lag] != "<--" and a < b:
            edges.append((names[a], names[b], "undirected"))
    return propter.Graph(edges, [*names, *(f"{name}[t-{lag}]" for lag in range(1, lags + 1) for name in names)])


TABLES = {
    "simulated": score_simulated_series,
    "calibration": compute_calibration,
    "public": score_public_series,
    "shrinkage": fit_shrinkage,
    "race": compare_pcmci_speed,
    "scale": measure_scaling,
}
