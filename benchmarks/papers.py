"""The papers' own tables and figures. Figures are written to out/."""

import os
import tomllib
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import propter
from benchmarks.measure import measure_once
from benchmarks.page import ROOT, Rows, format_cell, mark_if_missed
from benchmarks.tables import get_public_directory, shuffle_columns, standardize_and_shuffle
from propter.api.warmup import warm_up
from propter.methods.pairwise import compute_regression_errors
from propter.research.study.summary import SCENARIOS

RAW = {"standardize": False}


# Strict SHD, precision and F1 in Table 1 of Kafantaris (2026).
ENES_PUBLISHED = {
    "Sachs": "14.3 / 0.72 / 0.39",
    11: "21.3 / 0.66 / 0.33",
    25: "23.0 / 0.53 / 0.36",
    50: "49.6 / 0.50 / 0.25",
}
# Best, sim_mean, default and worst in Machlanski, Samothrakis and Clarke (2024): on Sachs, and on SynTReN.
STUDY_PUBLISHED = {
    "pc": ("9 / 9 / 9 / 22", "37.8 / 39.3 / 40.9 / 57.3"),
    "fci": ("9 / 9 / 9 / 21", "39.3 / 39.9 / 43.1 / 58.9"),
    "fges": ("9 / 9 / 10 / 15", "46.4 / 46.5 / 42.7 / 81.6"),
    "ica-lingam": ("9 / 12 / 11 / 12", "24.5 / 25.3 / 30.9 / 101.2"),
    "anm": ("15 / 15 / 20 / 25", "33.5 / 44.3 / 38.3 / 49.2"),
    "cam": ("9 / 9 / 9 / 32", "40.9 / 41.0 / 41.0 / 80.2"),
    "notears": ("8 / 10 / 10 / 39", "22.8 / 36.2 / 33.2 / 140.8"),
    "notears-mlp": ("8 / 11 / 9 / 33", "22.1 / 31.9 / 44.2 / 131.2"),
}


def reproduce_enes_table(seeds: int = 5) -> Rows:
    """Yield Table 1, with the paper's strict SHD. Its kinetics have about one edge a node."""
    methods = {f"`{name}`": {"method": name} for name in ("pearson", "pc", "enes")}
    methods['`weights="paper"`'] = {"method": "enes", "weights": "paper"}
    yield "data", *methods, "empty graph", "Enes, as published"

    def format_cell(options, tables):
        scores = [propter.evaluate(propter.discover(data, **options), truth) for data, truth in tables]
        shd, precision, f1 = np.mean([(s.strict_shd, s.matrix.precision, s.matrix.f1) for s in scores], axis=0)
        return f"{shd:.3g} / {precision:.2f} / {f1:.2f}"

    for size, published in ENES_PUBLISHED.items():
        if size == "Sachs":
            name, tables = size, _load_sachs()
        else:
            name = f"kinetics, {size}"
            tables = [tuple(propter.simulate(size, mechanism="michaelis-menten", seed=900 + k)) for k in range(seeds)]
        yield name, *(format_cell(options, tables) for options in methods.values()), len(tables[0][1].edges), published


class _GaganCase(NamedTuple):
    name: str
    nodes: int
    rows: int
    simulation: dict
    options: dict
    target: float = 0.0  # For the mean F1.


_SCALE_FREE, _ADDITIVE, _NONLINEAR = {"graph": "scale-free"}, {"mechanism": "additive"}, {"generator": "nonlinear"}
_NEURAL = {"discriminator": "neural"}
_GAGAN_CASES = [
    _GaganCase("trees, exponential noise", 10, 5000, _SCALE_FREE | {"noise": "exponential"}, {}, 0.95),
    _GaganCase("trees with hubs, mixed noise", 20, 5000, _SCALE_FREE | {"noise": "mixed"}, {}, 0.95),
    _GaganCase(
        "hubs, two edges a node, mixed noise", 20, 5000, _SCALE_FREE | {"noise": "mixed", "degree": 4}, {}, 0.95
    ),
    _GaganCase("layers, lognormal noise", 20, 1000, {"graph": "layers", "noise": "lognormal", "degree": 4}, {}),
    _GaganCase("few rows, bimodal noise", 10, 200, {"noise": "bimodal", "degree": 3}, {}),
    _GaganCase("Gaussian noise", 20, 1000, {"degree": 3}, {}),
    _GaganCase("sums of curves", 10, 5000, _ADDITIVE, _NONLINEAR, 0.8),
    _GaganCase("sums of curves, hubs", 20, 5000, _ADDITIVE | _SCALE_FREE, _NONLINEAR, 0.8),
    _GaganCase(
        "Gaussian processes, Laplace noise", 20, 1000, {"mechanism": "gaussian-process", "noise": "laplace"}, _NONLINEAR
    ),
    _GaganCase("lines, mixed noise", 20, 1000, {"noise": "mixed"}, _NONLINEAR),
    _GaganCase("the slides': Gaussian noise, own units", 10, 5000, RAW, _NEURAL | RAW, 0.95),
    _GaganCase("trees with hubs, mixed noise", 20, 5000, _SCALE_FREE | {"noise": "mixed"}, _NEURAL, 0.9),
    _GaganCase("two edges a node, Laplace noise", 20, 1000, {"noise": "laplace", "degree": 4}, _NEURAL, 0.9),
    _GaganCase("few rows, bimodal noise", 10, 200, {"noise": "bimodal", "degree": 3}, _NEURAL),
    _GaganCase("Gaussian noise", 20, 1000, {"degree": 3}, _NEURAL),
]


def reproduce_gagan_slides(seeds: int = 10) -> Rows:
    """Draw the slides' three heat maps, and yield the analysis that they propose."""
    _draw_heat_maps()
    list(warm_up(["gagan"]))
    baselines = ("notears", "fges", "direct-lingam")
    yield (
        "tables",
        "nodes",
        "rows",
        "options",
        "F1",
        "worst F1",
        "SHD",
        "empty graph",
        "slowest, s",
        *(f"`{name}` F1" for name in baselines),
    )
    for name, nodes, rows, simulation, options, target in _GAGAN_CASES:
        tables = [propter.simulate(nodes, rows, seed=900 + seed, **simulation) for seed in range(seeds)]
        baseline_f1 = [
            _score_method(tables, baseline, RAW if simulation == RAW else {}).f1.mean() for baseline in baselines
        ]
        own_scores = _score_method(tables, "gagan", options)
        f1, slowest = own_scores.f1.mean(), own_scores.seconds.max()
        figures = (
            mark_if_missed(f1, f1 >= target),
            own_scores.f1.min(),
            own_scores.shd.mean(),
            own_scores.empty_shd.mean(),
        )
        yield name, nodes, rows, _format_options(options), *figures, mark_if_missed(slowest, slowest < 10), *baseline_f1
    for options in ({}, _NONLINEAR, _NEURAL):
        own_scores, baseline_f1 = (
            _score_method(_load_sachs(), "gagan", options).iloc[0],
            (_score_method(_load_sachs(), baseline, {}).f1[0] for baseline in baselines),
        )
        yield (
            "Sachs",
            11,
            853,
            _format_options(options),
            own_scores.f1,
            None,
            own_scores.shd,
            own_scores.empty_shd,
            own_scores.seconds,
            *baseline_f1,
        )


def compare_initial_graphs(seeds: int = 5) -> Rows:
    """Measure how much of the accuracy of NOTEARS and DAGMA comes from the order search that initialises them."""
    simulated = {
        "20 nodes, 30 edges": {"nodes": 20, "degree": 3},
        "20 nodes, 60 edges": {"nodes": 20, "degree": 6},
        "40 nodes with hubs": {"nodes": 40, "degree": 3} | _SCALE_FREE,
    }
    settings = [{}, {"start": "empty"}, {"loss": "squares"}, RAW]
    yield "tables", "method", *map(_format_options, settings), "`boss`", "empty graph"

    def format_cell(tables, method, options):
        scores = _score_method(tables, method, options)
        return f"{scores.shd.mean():.3g} / {scores.f1.mean():.2f}"

    groups = {
        name: [propter.simulate(seed=900 + seed, **simulation, **RAW) for seed in range(seeds)]
        for name, simulation in simulated.items()
    }
    for name, tables in (groups | {"Sachs": [propter.datasets.sachs()]}).items():
        tables = [(shuffle_columns(data), truth) for data, truth in tables]
        baselines = format_cell(tables, "boss", {}), np.mean([len(truth.edges) for _, truth in tables])
        for method in ("notears", "dagma"):
            yield name, f"`{method}`", *(format_cell(tables, method, options) for options in settings), *baselines


def _load_sachs() -> list:
    data, truth = propter.datasets.sachs()
    return [(standardize_and_shuffle(data), truth)]


def _score_method(tables: list, method: str, options: dict) -> pd.DataFrame:
    rows = []
    for data, truth in tables:
        result, seconds, _ = measure_once(partial(propter.discover, data, method, progress=False, **options))
        scores = propter.evaluate(result, truth)
        rows.append((scores.f1, scores.shd, scores.empty_shd, seconds))
    return pd.DataFrame(rows, columns=["f1", "shd", "empty_shd", "seconds"])


def _format_options(options: dict) -> str:
    return " ".join(f"`{name}={value}`" for name, value in options.items()) or "default"


def _draw_heat_maps() -> None:
    simulation = propter.simulate(10, 5000, seed=900, **RAW)
    maps = {
        name: _build_weight_matrix(propter.discover(simulation.data, name.lower(), **RAW))
        for name in ("GAGAN", "NOTEARS")
    }
    figure, axes = _create_figure(3)
    for axis, (name, weights) in zip(axes, (maps | {"True": simulation.weights}).items(), strict=True):
        image = axis.imshow(weights, cmap="RdBu", vmin=-1, vmax=1)
        axis.set(title=name, xlabel="effect", ylabel="cause")
    figure.colorbar(image)
    figure.savefig("out/gagan.png")


def _build_weight_matrix(result):
    matrix = result.graph.to_matrix() * 0.0
    for edge in result.edges.itertuples():
        matrix.loc[edge.source, edge.target] = edge.weight
    return matrix


def reproduce_reci_figure() -> Rows:
    """Draw Figure 1 of the hyperparameter study: the number of parameters decides the direction."""
    yield "parameters", "error of y = f(x)", "error of x = g(y)", "verdict"
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1000)
    y = np.tanh(4 * x) + 0.4 * x**3 + 0.1 * np.sin(9 * x) + 0.1 * rng.standard_normal(1000)
    parameters = np.arange(2, 11)
    errors = np.array([compute_regression_errors(x, y, count - 1) for count in parameters])
    figure, (scatter, lines) = _create_figure(2)
    scatter.plot(x, y, ".", markersize=2)
    scatter.set(xlabel="X", ylabel="Y", title="X causes Y")
    lines.semilogy(parameters, errors, "o-", label=["y = f(x)", "x = g(y)"])
    lines.set(xlabel="regression parameters", ylabel="prediction error")
    lines.legend()
    figure.savefig("out/reci.png")
    for count, (forward, backward) in zip(parameters, errors, strict=True):
        yield count, forward, backward, "X → Y" if forward < backward else "Y → X"


@cache
def _run_robustness_study():
    """Run the shipped spec with two seeds, at most 20 nodes and one network size. It resumes in out/."""
    directory = get_public_directory("sets").resolve()
    os.environ.update(SACHS=f"{directory}/sachs_full/data.csv", SYNTREN=f"{directory}/syntren_*/data.csv")
    spec = tomllib.loads((ROOT / "studies" / "hyperparameters.toml").read_text("utf-8"))
    simulations = [section | {"nodes": [10, 20]} for section in spec["simulations"]]
    next(method for method in spec["methods"] if method["name"] == "notears-mlp")["grid"]["units"] = [8]
    return propter.study(spec | {"seeds": 2, "simulations": simulations}, "out/hyperparameters")


def _format_scenarios(row: pd.Series) -> str:
    return " / ".join(format_cell(row[scenario]) for scenario in SCENARIOS)


def summarize_public_study() -> Rows:
    yield "method", "Sachs", "published", "SynTReN", "published"
    summary = _run_robustness_study().summary.set_index(["dataset", "method"])
    for method, (sachs, syntren) in STUDY_PUBLISHED.items():
        own_scores = [_format_scenarios(summary.loc[name, method]) for name in ("Sachs", "SynTReN")]
        yield f"`{method}`", own_scores[0], sachs, own_scores[1], syntren
    yield "empty graph", summary.loc["Sachs", "pc"]["empty"], 17, summary.loc["SynTReN", "pc"]["empty"], 23.5


def summarize_simulated_study() -> Rows:
    study = _run_robustness_study()
    summary = study.summary[~study.summary.dataset.isin(["Sachs", "SynTReN"])]
    cells = summary.assign(cell=summary.apply(_format_scenarios, axis=1)).pivot(index="method", columns="dataset").cell
    yield "method", *cells.columns, "runs", "timed out"
    for method in STUDY_PUBLISHED:
        status = study.runs.status[study.runs.method == method]
        yield f"`{method}`", *cells.loc[method].fillna(""), len(status), np.sum(status != "done")
    yield "empty graph", *summary.groupby("dataset")["empty"].first()[cells.columns], None, None


def _create_figure(panel_count: int):
    from matplotlib.figure import Figure

    Path("out").mkdir(exist_ok=True)
    figure = Figure((3.8 * panel_count, 3.4), layout="constrained")
    return figure, figure.subplots(1, panel_count)


TABLES = {
    "enes": reproduce_enes_table,
    "gagan": reproduce_gagan_slides,
    "starts": compare_initial_graphs,
    "reci": reproduce_reci_figure,
    "study, public": summarize_public_study,
    "study, simulated": summarize_simulated_study,
}
