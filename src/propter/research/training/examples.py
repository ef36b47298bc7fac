"""Each training table's features and true edges, gathered through the real pipeline and kept on disk in shards."""

import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.errors import InputError
from propter.core.files import read_bytes
from propter.core.outputs import write_files
from propter.core.run import Run, limit_blas_threads
from propter.data.options import DataOptions
from propter.graph.constraints import Constraints
from propter.graph.equivalence import compute_equivalence_class
from propter.graph.knowledge import Knowledge
from propter.graph.marks import Rule, compute_edge_fractions, convert_adjacency_to_marks
from propter.graph.traversal import find_cycle
from propter.methods.enes.features import FeatureNames, compute_features
from propter.methods.enes.network import Features
from propter.methods.enes.searches import SearchEnsemble, SearchSettings
from propter.methods.enes.similarities import SimilaritySettings, compute_similarity_features
from propter.preprocessing.audit import ProtectedColumns
from propter.preprocessing.pipeline import prepare_data
from propter.preprocessing.view import SearchView
from propter.research.training.batches import LabelledTable
from propter.simulation.training.example import Example, label_example
from propter.simulation.training.knowledge import draw_knowledge

Simulator = Callable[[np.random.Generator], Example]
type TableBuilder = Callable[[Example, FeatureSpec, np.random.Generator], LabelledTable]

SHARD_TABLE_COUNT = 100
_KNOWLEDGE_PROBABILITY = 0.22


class FeatureSpec(NamedTuple):
    """The configuration that determines a table's features."""

    settings: SearchSettings | SimilaritySettings
    names: FeatureNames


def get_default_feature_spec(is_paper_form: bool = False) -> FeatureSpec:
    """Return the default settings, and all the features that this release has for that form."""
    table = prepare_data(np.random.default_rng(0).random((30, 3)), DataOptions()).view
    settings = SimilaritySettings() if is_paper_form else SearchSettings()
    return FeatureSpec(settings, _compute_inputs(table, Constraints(Knowledge(), table.names), settings, None)[1])


def _compute_inputs(
    table: SearchView,
    constraints: Constraints,
    settings: SearchSettings | SimilaritySettings,
    names: FeatureNames | None,
) -> tuple[Features, FeatureNames]:
    if isinstance(settings, SimilaritySettings):
        return compute_similarity_features(table, settings, names)
    return compute_features(SearchEnsemble(table, constraints, Run(), settings), names)


def build_labelled_table(example: Example, inputs: FeatureSpec, knowledge: Knowledge | None = None) -> LabelledTable:
    options = DataOptions(targets=example.targets, group=[example.group] if example.group else ())
    # Naming every column keeps indicators from being merged into a variable that has no true edges.
    table = prepare_data(
        example.data, options, get_protected_columns=lambda columns: ProtectedColumns(mentioned=columns)
    ).view
    constraints = Constraints(knowledge or Knowledge(), table.names)
    features, _ = _compute_inputs(table, constraints, *inputs)
    column_indices = example.data.columns.get_indexer(table.names)
    truth, confounded = _compute_labels(example, column_indices, constraints)
    endpoints = tuple(features.endpoints.T)
    labels = truth[endpoints], confounded[endpoints], [example.has_factor], [truth.sum()]
    return LabelledTable(features, *(np.array(part, np.float32) for part in labels))


def _compute_labels(example: Example, column_indices: Ints, constraints: Constraints) -> tuple[Floats, Floats]:
    """Return the edge and confounding labels of the table's variables. `constraints` overrides the true graph."""
    projected = label_example(example.data, example.adjacency, column_indices)  # An excluded column is latent.
    adjacency = projected.adjacency
    is_forbidden_edge = adjacency & constraints.forbidden
    confounded = (is_forbidden_edge | is_forbidden_edge.T) & constraints.excluded_pairs
    if projected.confounded is not None:
        confounded |= projected.confounded
    if example.confounded is not None:
        confounded |= example.confounded[np.ix_(column_indices, column_indices)]
    adjacency = (
        adjacency | is_forbidden_edge.T
    ) & ~constraints.forbidden & ~constraints.required.T | constraints.required
    marks = convert_adjacency_to_marks(adjacency)
    # Where a direction is not identifiable, the network must not learn it from artefacts of the simulator.
    if example.is_unidentifiable and not is_forbidden_edge.any():
        rules = constraints.orientation_rules.copy()
        if constraints.outcome is not None:
            rules[:, constraints.outcome] = rules[constraints.outcome] = Rule.OUTCOME
        marks = compute_equivalence_class(marks, rules).marks
    return np.where(adjacency & adjacency.T, 0.5, compute_edge_fractions(marks)), confounded


def build_training_table(example: Example, inputs: FeatureSpec, rng: np.random.Generator) -> LabelledTable:
    return build_labelled_table(example, inputs, _maybe_draw_knowledge(example, rng))


def write_shard(
    path: Path,
    simulator: Simulator,
    inputs: FeatureSpec,
    seed: Sequence[int],
    count: int,
    build_table: TableBuilder = build_training_table,
) -> None:
    arrays: dict[str, Any] = {}
    if isinstance(inputs.settings, SearchSettings):
        # More restarts would seldom change a training table's features, and would double the time.
        inputs = inputs._replace(settings=replace(inputs.settings, restart_budget=inputs.settings.restart_budget // 12))
    with limit_blas_threads(1):
        for index in range(count):
            rng = np.random.default_rng([*seed, index])
            example = simulator(rng)
            try:
                features, *labels = build_table(example, inputs, rng)
            except InputError:  # The preparation left fewer than two columns.
                continue
            for part, array in enumerate([*features, *labels]):
                arrays.setdefault(f"part{part}", []).append(
                    array.astype(np.float16) if array.dtype.kind == "f" else array
                )
    if not arrays:
        raise InputError("The simulator gave no table with two usable columns.")
    buffer = io.BytesIO()
    lengths = [[len(array) for array in parts] for parts in arrays.values()]
    np.savez(buffer, lengths=lengths, allow_pickle=False, **{k: np.concatenate(parts) for k, parts in arrays.items()})
    write_files({path: buffer.getvalue()})


def _maybe_draw_knowledge(example: Example, rng: np.random.Generator) -> Knowledge | None:
    if (
        example.knowledge
        or rng.random() > _KNOWLEDGE_PROBABILITY
        or find_cycle(np.argwhere(example.adjacency).tolist())
    ):
        return example.knowledge
    return draw_knowledge(example.adjacency, example.data.columns.tolist(), rng)


def read_arrays(path: Path) -> dict[str, Any]:
    """Return the arrays of a shard or a checkpoint. Any other file of that name raises, and is left in place."""
    try:
        with np.load(io.BytesIO(read_bytes(path))) as stored:
            return dict(stored)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or was not written by propter. Move it away, and train again.") from error


def read_shard(path: Path) -> Iterator[LabelledTable]:
    stored, count = read_arrays(path), len(Features._fields)
    parts = [np.split(stored[f"part{k}"], np.cumsum(lengths)[:-1]) for k, lengths in enumerate(stored["lengths"])]
    for table in zip(*parts, strict=True):
        if len(table[count]):
            yield LabelledTable(Features(*table[:count]), *table[count:])
