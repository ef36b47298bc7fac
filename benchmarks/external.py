"""Peers with no build for this Python, which run in a Python 3.14 environment of their own.

`make .venv-peers` creates it, and PEER_PYTHON names another. This module runs on both sides, so it does not import
propter: `call_external` starts it there, and arguments and results are pickled over the standard streams.
"""

import logging
import os
import pickle
import subprocess
import sys
import time
import warnings
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import BenchmarkTimeout, measure_best_of_repeats

_ROOT = Path(__file__).parents[1]
EXTERNAL_PYTHON = Path(os.environ.get("PEER_PYTHON", _ROOT / ".venv-peers" / "bin" / "python"))
_STARTUP_SECONDS = 1  # Added to a timeout, since it covers the whole process.

type Columns = dict[str, np.ndarray]
type Edges = list[tuple[str, str]]


def call_external(function_name: str, *arguments: Any, timeout: float | None = None) -> Any:
    """Call a function of this module in the external environment. A failure there raises `RuntimeError`."""
    try:
        process = subprocess.run(
            [EXTERNAL_PYTHON, "-m", __name__, function_name],
            input=pickle.dumps(arguments),
            capture_output=True,
            cwd=_ROOT,
            timeout=timeout and timeout + _STARTUP_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BenchmarkTimeout from None
    if process.returncode:
        raise RuntimeError(f"{function_name} failed: {process.stderr.decode()}")
    return pickle.loads(process.stdout)


def run_flopsearch(values: np.ndarray, penalty: float, restarts: int) -> tuple[np.ndarray, float, float]:
    """Return the adjacency matrix, the seconds and the megabytes."""
    from flopsearch import flop

    return tuple(measure_best_of_repeats(partial(flop, values, penalty, restarts=restarts)))


def measure_logs_with_pm4py(paths: list[str]) -> list[dict[str, Any]]:
    """Return each log's mean hours: of a case, of each activity's work, and between consecutive activities."""
    import pandas as pd
    import pm4py
    from pm4py.algo.discovery.dfg.adapters.pandas.df_statistics import get_dfg_graph

    def measure_log(path: str) -> dict[str, Any]:
        names = {"case_id": "case:concept:name", "activity": "concept:name", "timestamp": "time:timestamp"}
        log = pd.read_csv(path, keep_default_na=False, dtype=str).rename(columns=names)
        start = "start_timestamp" if "start_timestamp" in log else "time:timestamp"
        for name in {start, "time:timestamp"}:
            log[name] = pd.to_datetime(log[name], utc=True, format="ISO8601")
        work = pm4py.get_service_time(log, start_timestamp_key=start)
        waits = get_dfg_graph(log.copy(), "performance", start_timestamp_key=start)
        return {
            "duration": float(np.mean(pm4py.get_all_case_durations(log))) / 3600,
            "work": {activity: float(seconds) / 3600 for activity, seconds in work.items()},
            "waits": {pair: float(seconds) / 3600 for pair, seconds in waits.items()},
        }

    return [*map(measure_log, paths)]


def estimate_with_dowhy(tables: list[Columns], edges: Edges) -> list[dict[str, float]]:
    """Estimate the effect of t on y in each table, by each back-door estimator that suits the treatment."""
    import pandas as pd
    from dowhy import CausalModel

    estimates = []
    for table in map(pd.DataFrame, tables):
        is_binary = table.t.nunique() == 2
        model = CausalModel(table.astype({"t": bool} if is_binary else {}), "t", "y", _build_graph(table, edges))
        estimate = partial(model.estimate_effect, model.identify_effect(), effect_modifiers=[])
        methods = ["linear_regression", *["propensity_score_weighting", "propensity_score_matching"] * is_binary]
        estimates.append({method: float(estimate(f"backdoor.{method}").value) for method in methods})
    return estimates


def time_dowhy_gcm(baseline: Columns, incident: Columns, edges: Edges) -> tuple[float, float]:
    """Return the CPU seconds to fit `baseline`, and to attribute the anomaly in its last column in `incident`."""
    import pandas as pd
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    gcm.config.set_default_n_jobs(1)
    table, start = pd.DataFrame(baseline), time.process_time()
    model = gcm.InvertibleStructuralCausalModel(_build_graph(table, edges))
    gcm.auto.assign_causal_mechanisms(model, table)
    gcm.fit(model, table)
    fitted = time.process_time()
    gcm.attribute_anomalies(model, table.columns[-1], pd.DataFrame(incident))
    return fitted - start, time.process_time() - fitted


def predict_with_econml(
    method: str, tables: list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]
) -> list[tuple[np.ndarray, float]]:
    """Return the predicted effects and the CPU seconds, for each outcome, treatment, covariates and new covariates."""
    from econml.dml import CausalForestDML
    from econml.metalearners import XLearner
    from lightgbm import LGBMClassifier, LGBMRegressor
    from threadpoolctl import threadpool_limits

    regressor, classifier = (model(n_jobs=1, verbosity=-1) for model in (LGBMRegressor, LGBMClassifier))
    create_forest = partial(CausalForestDML, discrete_treatment=True, n_jobs=1, random_state=0)
    create_model = {
        "forest": create_forest,
        "forest with LightGBM": partial(create_forest, model_y=regressor, model_t=classifier),
        "X-learner": partial(XLearner, models=regressor, propensity_model=classifier),
    }[method]
    results = []
    with threadpool_limits(1):
        for outcome, treatment, covariates, new_covariates in tables:
            start, model = time.process_time(), create_model()
            model.fit(outcome, treatment, X=covariates)
            results.append((model.effect(new_covariates), time.process_time() - start))
    return results


def fit_semopy(answers: Columns, constructs: dict[str, list[str]], edges: Edges) -> dict[str, Any]:
    """Return the standardised loadings by item and slopes by edge, and the fit indices, by maximum likelihood."""
    import pandas as pd
    import semopy

    lines = [f"{name} =~ {' + '.join(items)}" for name, items in constructs.items()]
    model = semopy.Model("\n".join([*lines, *(f"{target} ~ {source}" for source, target in edges)]))
    model.fit(pd.DataFrame(answers), options={"ftol": 1e-12, "maxiter": 5000})
    rows = model.inspect(std_est=True).query("op == '~'")
    estimates = {(a, b): float(value) for a, b, value in zip(rows.rval, rows.lval, rows["Est. Std"], strict=True)}
    indices = semopy.calc_stats(model).iloc[0]
    return {
        "loadings": {item: estimates[name, item] for name, items in constructs.items() for item in items},
        "slopes": {edge: estimates[edge] for edge in edges},
        "indices": [float(indices[name]) for name in ("chi2", "DoF", "CFI", "RMSEA")],
    }


def _build_graph(table: Any, edges: Edges) -> Any:
    import networkx as nx

    graph = nx.DiGraph(edges)
    graph.add_nodes_from(table.columns)
    return graph


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with redirect_stdout(sys.stderr):
        result = globals()[sys.argv[1]](*pickle.load(sys.stdin.buffer))
    pickle.dump(result, sys.stdout.buffer)
