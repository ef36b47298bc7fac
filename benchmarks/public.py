"""Public data with known answers, given as a user would. Designs are chosen on it. PROPTER_DATA says where it is."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import propter
from benchmarks import peers
from benchmarks.page import Rows, mark_if_missed
from benchmarks.tables import get_public_directory, shuffle_columns
from propter.graph.traversal import compute_transitive_closure

MIN_CONFIDENT_PROBABILITY = 0.8
_KEYWORDS = {"group": "group", "target": "targets"}
_STACKED = ["sachs_full", "sergio_ds4", "sergio_ds5"]
_PEERS = [peers.Flopsearch(restarts=5), peers.make_andrey_peer("xges", lambda_value=2.0)]
_GRAPH_FIGURES = ["f1", "errors", "shd", "empty"]


def read_metadata(directory: Path) -> dict[str, Any]:
    return json.loads((directory / "about.json").read_text("utf-8"))


def find_data_file(directory: Path) -> Path:
    """Return the set's table, which may be compressed."""
    return next(directory.glob("data.csv*"))


def list_sets(kind: str) -> list[Path]:
    """Return the sets of this kind that have a true graph, a known order, or a direction for each pair."""
    directories = (
        directory
        for directory in sorted(get_public_directory("sets").iterdir())
        if read_metadata(directory)["kind"] == kind
    )
    return [
        directory
        for directory in directories
        if (directory / "truth.csv").exists() or (directory / "tiers.csv").exists()
    ]


def discover_set(directory: Path, seed: int = 0, labelled: bool = True, **options: Any) -> propter.Result:
    """Run on the set's file with shuffled columns. Unless `labelled`, the bookkeeping columns are withheld."""
    cells = pd.read_csv(find_data_file(directory), dtype=str, keep_default_na=False)
    bookkeeping = {_KEYWORDS[role]: name for role, name in read_metadata(directory)["bookkeeping"].items()}
    if not labelled:
        cells, bookkeeping = cells.drop(columns=list(bookkeeping.values())), {}
    with TemporaryDirectory() as temporary_directory:
        shuffle_columns(cells, seed).to_csv(path := Path(temporary_directory, "data.csv"), index=False)
        return propter.discover(path, seed=seed, n_jobs=1, progress=False, **bookkeeping | options)


def read_known_order(directory: Path) -> set[tuple[str, str]]:
    """Return the pairs (a, b) in which a precedes b: by its tier, or as an ancestor of b and no descendant."""
    if not (directory / "truth.csv").exists():
        tier = pd.read_csv(directory / "tiers.csv", index_col="variable").tier
        return {(a, b) for a in tier.index for b in tier.index if tier[a] < tier[b]}
    truth = propter.Graph.read(directory / "truth.csv")
    is_ancestor = compute_transitive_closure(truth.adjacency())
    return {(truth.nodes[a], truth.nodes[b]) for a, b in np.argwhere(is_ancestor & ~is_ancestor.T)}


def score_result(result: propter.Result, directory: Path) -> dict[str, float]:
    """`errors` is the SHD over the empty graph's. `right` and `backwards` count confident edges of known order."""
    order, edges = read_known_order(directory), result.edges
    confident = edges[(edges.kind == "directed") & (edges.probability >= MIN_CONFIDENT_PROBABILITY)]
    arrows = set(zip(confident.source, confident.target, strict=True))
    scores = {"edges": len(edges), "right": len(arrows & order), "backwards": sum(a[::-1] in order for a in arrows)}
    if not (directory / "truth.csv").exists():
        return scores | dict.fromkeys(_GRAPH_FIGURES, np.nan)
    evaluation = propter.evaluate(result, directory / "truth.csv")
    return scores | {
        "f1": evaluation.f1,
        "errors": evaluation.shd / evaluation.empty_shd,
        "shd": evaluation.shd,
        "empty": evaluation.empty_shd,
    }


def score_set(directory: Path, seed: int = 0, **options: Any) -> dict[str, float]:
    return score_result(discover_set(directory, seed, **options), directory)


def score_pairs(directory: Path, seed: int = 0, with_names: bool = False, **options: Any) -> dict[str, float]:
    """Return weighted rates over the set's pairs, each a separate table. An unoriented pair scores 0.5."""
    truth, records, weights = pd.read_csv(directory / "truth.csv", index_col="pair"), [], []
    for pair, rows in pd.read_csv(find_data_file(directory)).groupby("pair"):
        table = shuffle_columns(rows[["x", "y"]], [seed, pair])
        if with_names:
            options["descriptions"] = {"x": truth.x_name[pair], "y": truth.y_name[pair]}
        records.append(_score_pair(table, truth.source[pair], truth.target[pair], seed=seed, **options))
        weights.append(truth.loc[pair].get("weight", 1))
    fractions = np.average(records, axis=0, weights=weights)
    return dict(zip(["likelier", "drawn", "right", "backwards", "refused"], fractions.tolist(), strict=True))


def _score_pair(table: pd.DataFrame, cause: str, effect: str, **options: Any) -> tuple[float, ...]:
    try:
        result = propter.discover(table, n_jobs=1, progress=False, **options)
    except propter.InputError:
        return 0.5, 0.5, 0, 0, 1
    graph_score = propter.evaluate(result, propter.Graph([(cause, effect)])).tp if result.graph.edges else 0.5
    if (probabilities := result.probabilities) is None:
        return graph_score, graph_score, 0, 0, 0
    forward, backward = probabilities.loc[cause, effect], probabilities.loc[effect, cause]
    return (
        (np.sign(forward - backward) + 1) / 2,
        graph_score,
        forward >= MIN_CONFIDENT_PROBABILITY,
        backward >= MIN_CONFIDENT_PROBABILITY,
        0,
    )


def score_sets(directories: list[Path], seeds: int = 3, score: Callable = score_set, **options: Any) -> pd.DataFrame:
    """Return a row for each set: its family, and its mean scores over the seeds."""
    runs = {
        directory: pd.DataFrame([score(directory, seed, **options) for seed in range(seeds)])
        for directory in directories
    }
    rows = [{"set": path.name, "family": read_metadata(path)["family"], **run.mean()} for path, run in runs.items()]
    return pd.DataFrame(rows).set_index("set")


def aggregate_by_family(scores: pd.DataFrame) -> pd.DataFrame:
    """Graph figures are means over a family's sets, and edge counts are totals."""
    grouped = scores.groupby("family")
    families = grouped[["f1", "errors"]].mean().join(grouped[["right", "backwards"]].sum())
    return families.assign(sets=grouped.size(), share=families.backwards / (families.right + families.backwards))


def _format_families(families: pd.DataFrame) -> Iterator[tuple]:
    mean = families.mean().to_dict() | families[["sets", "right"]].sum().to_dict()
    for name, row in (*families.to_dict("index").items(), ("mean over families", mean)):
        errors = mark_if_missed(row["errors"], not row["errors"] >= 1)
        yield name, int(row["sets"]), row["f1"], errors, row["share"], round(row["right"])


def score_families(kind: str, seeds: int = 3) -> Rows:
    yield "family", "sets", "F1", "errors an edge (empty graph: 1)", "sure arrows backwards", "sure arrows right"
    yield from _format_families(aggregate_by_family(score_sets(list_sets(kind), seeds)))


def compare_with_peers(seeds: int = 3) -> Rows:
    yield "method", "F1", "errors an edge (empty graph: 1)", "families no better than the empty graph"
    directories = [directory for directory in list_sets("iid") if (directory / "truth.csv").exists()]
    runs = {"propter": (seeds, score_set), "propter, told the columns with no cause": (seeds, _score_with_roots)}
    runs |= {peer.name: (1, partial(_score_peer, peer)) for peer in _PEERS if peer.is_installed}
    for name, (count, score) in runs.items():
        means = score_sets(directories, count, score).groupby("family")[["f1", "errors"]].mean()
        yield name, *means.mean(), f"{(means.errors >= 1).sum()} of {len(means)}"


def _score_with_roots(directory: Path, seed: int) -> dict[str, float]:
    truth, columns = (
        propter.Graph.read(directory / "truth.csv"),
        pd.read_csv(find_data_file(directory), nrows=1).columns,
    )
    return score_set(
        directory, seed, fixed=[name for name in truth.nodes if name in columns and not truth.parents(name)]
    )


def _score_peer(peer: peers.AnyPeer, directory: Path, seed: int) -> dict[str, float]:
    """The peers need complete numbers, so labels get codes and missing values the mean. Groups are centred."""
    data = pd.read_csv(find_data_file(directory), keep_default_na=False, na_values=[""])
    data = data.assign(
        **{name: pd.factorize(data[name], sort=True)[0] for name in data.select_dtypes(exclude="number")}
    )
    if group := read_metadata(directory)["bookkeeping"].get("group"):
        data = data.drop(columns=group) - data.groupby(group).transform("mean")
    data = data.loc[:, data.std() > 0]
    graph = peers.run_or_return_empty(peer, shuffle_columns(((data - data.mean()) / data.std()).fillna(0), seed))
    evaluation = propter.evaluate(graph, directory / "truth.csv")
    return {"f1": evaluation.f1, "errors": evaluation.shd / evaluation.empty_shd}


def measure_seed_agreement() -> Rows:
    yield "real tables", "edges that two seeds share, mean", "least"
    fractions = []
    for directory in filter(lambda directory: read_metadata(directory)["real"], list_sets("iid")):
        graphs = (discover_set(directory, seed).graph for seed in (0, 1))
        first, second = (set(propter.Graph(graph.edges, sorted(graph.nodes)).edges) for graph in graphs)
        fractions.append(2 * len(first & second) / (len(first) + len(second)))
    yield len(fractions), mark_if_missed(np.mean(fractions), np.mean(fractions) >= 0.9), min(fractions)


def score_cyclic_sets(seeds: int = 3) -> Rows:
    yield "options", "sets", "F1", "errors an edge (empty graph: 1)", "sure arrows backwards", "sure arrows right"
    for label, options in {"none": {}, "`cycles=True`": {"cycles": True}}.items():
        *_, (_, *figures) = _format_families(aggregate_by_family(score_sets(list_sets("cyclic"), seeds, **options)))
        yield label, *figures


def score_stacked_sets(seeds: int = 3) -> Rows:
    """Score Sachs and the sets whose rows come in blocks, with and without the columns that name them."""
    yield "set", "blocks", "SHD", "empty graph", "F1"
    for name, labelled in [("sachs_obs", False), *product(_STACKED, (False, True))]:
        row = score_sets([get_public_directory(f"sets/{name}")], seeds, labelled=labelled).iloc[0]
        shd = mark_if_missed(row.shd, row.shd < row["empty"])
        yield f"`{name}`", "named" if labelled else "not named", shd, row["empty"], row.f1
    row = score_sets([get_public_directory("sets/sachs_full")], seeds, group=(), ignore="condition").iloc[0]
    yield "`sachs_full`", "only `targets=`", row.shd, row["empty"], row.f1


def score_pair_sets(seeds: int = 3) -> Rows:
    yield "set", "likelier direction right", "graph right", "sure and right", "sure and backwards", "refused"
    for name, row in score_sets(list_sets("pairs"), seeds, score_pairs).iterrows():
        yield f"`{name}`", *row.drop("family")


TABLES = {
    "iid": partial(score_families, "iid"),
    "peers": compare_with_peers,
    "seeds": measure_seed_agreement,
    "interventional": partial(score_families, "interventional"),
    "cyclic": score_cyclic_sets,
    "pairs": score_pair_sets,
    "sets": score_stacked_sets,
}
