"""The structural equation model of a survey, beside semopy's fit of the same model."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

import propter
from benchmarks.external import call_external
from benchmarks.page import Rows
from benchmarks.tables import get_public_directory

_SIMULATED_EDGES = [("speed", "trust"), ("care", "trust"), ("trust", "loyalty"), ("care", "loyalty")]


def _list_surveys() -> Iterator[tuple[str, pd.DataFrame, dict[str, list[str]], list[tuple[str, str]]]]:
    for name, scale in {"simulated, continuous": None, "simulated, five points": (-2, 2)}.items():
        rng = np.random.default_rng(0)
        latent = propter.simulate(graph=propter.Graph(_SIMULATED_EDGES), rows=600).data
        constructs = {name: [f"{name}{k}" for k in (1, 2, 3)] for name in latent}
        items = {item: latent[name] / latent[name].std() for name in latent for item in constructs[name]}
        answers = pd.DataFrame(items) + rng.normal(0, 0.7, (600, len(items)))
        yield name, answers.round().clip(*scale) if scale else answers, constructs, _SIMULATED_EDGES
    directory = get_public_directory("sets") / "survey_ecsi_mobile"
    constructs = pd.read_csv(directory / "items.csv").groupby("construct").item.agg(list).to_dict()
    single_items = {name: constructs.pop(name)[0] for name in list(constructs) if len(constructs[name]) == 1}
    edges = pd.read_csv(directory / "truth_constructs.csv").replace(single_items).itertuples(index=False, name=None)
    answers, published_edges = pd.read_csv(directory / "data.csv"), list(edges)
    yield "ECSI, the published model", answers, constructs, published_edges
    chain = [("Image", "Quality"), ("Quality", "Expectation"), ("Quality", "Satisfaction"), ("Satisfaction", "Value")]
    tree = [*chain, ("Satisfaction", "Loyalty"), ("Satisfaction", single_items["Complaints"])]
    yield "ECSI, a tree", answers, constructs, tree


def compare_with_semopy() -> Rows:
    yield "survey", "largest difference: loading", "slope", *("chi-square", "degrees of freedom", "CFI", "RMSEA")
    for name, answers, constructs, edges in _list_surveys():
        graph = propter.Graph(edges)
        absent = [pair for pair in combinations(graph.nodes, 2) if pair not in edges and pair[::-1] not in edges]
        knowledge = propter.Knowledge(required=edges, non_adjacent=absent)
        result = propter.survey(answers, constructs, knowledge=knowledge, resamples=0, progress=False)
        peer = call_external("fit_semopy", {name: answers[name].to_numpy() for name in answers}, constructs, edges)
        scales, loadings = result.table.std(), result.items.set_index("item").loading
        slopes = {
            (e.source, e.target): e.weight * scales[e.source] / scales[e.target] for e in result.edges.itertuples()
        }
        indices = [result.fit_indices[key] for key in ("chi_square", "degrees_of_freedom", "cfi", "rmsea")]
        yield (
            name,
            max(abs(abs(loadings[item]) - abs(value)) for item, value in peer["loadings"].items()),
            max(abs(slopes[edge] - value) for edge, value in peer["slopes"].items()),
            *(f"{own:.4g} / {other:.4g}" for own, other in zip(indices, peer["indices"], strict=True)),
        )


TABLES = {"semopy": compare_with_semopy}
