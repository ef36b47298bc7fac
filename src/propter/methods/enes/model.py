"""A trained network, with the names of its features and the search settings behind them, in one .npz file."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from propter.core.errors import InputError
from propter.core.files import FilePath, read_bytes
from propter.core.outputs import write_files
from propter.methods.enes.features import FeatureNames
from propter.methods.enes.network import Architecture, Array, Features, Output, Weights, run_forward_pass
from propter.methods.enes.searches import SearchSettings
from propter.methods.enes.similarities import SimilaritySettings

FORMAT_VERSION = 2
PAPER_WEIGHTS = "paper"


@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    """A deep ensemble. The first axis of each array in `weights` indexes its independently initialised members."""

    weights: Weights
    architecture: Architecture
    settings: SearchSettings | SimilaritySettings
    feature_names: FeatureNames

    @property
    def is_paper_form(self) -> bool:
        return isinstance(self.settings, SimilaritySettings)

    def predict(self, features: Features) -> Output:
        """Average the members' outputs. Outside the training distribution they disagree, which lowers confidence."""
        member_count = self.architecture.members
        outputs = [
            run_forward_pass(partial(self._get_parameter, k), features, self.architecture) for k in range(member_count)
        ]
        edges, triplets, *others = map(np.array, zip(*outputs, strict=True))
        log_means = (np.logaddexp.reduce(values) - np.log(member_count) for values in (edges, triplets))
        return Output(*log_means, *(values.mean(axis=0) for values in others))

    def _get_parameter(self, member: int, name: str, *_shape: int) -> Array:
        return self.weights[name][member]

    def to_bytes(self) -> bytes:
        header = {
            "design": asdict(self.architecture),
            "settings": asdict(self.settings),
            "features": self.feature_names,
            "is_paper_form": self.is_paper_form,
        }
        arrays: dict[str, Any] = {name: np.asarray(array, np.float32) for name, array in self.weights.items()}
        buffer = io.BytesIO()
        np.savez(buffer, header=json.dumps({"format_version": FORMAT_VERSION} | header), **arrays)
        return buffer.getvalue()

    def save(self, path: FilePath) -> None:
        write_files({Path(path): self.to_bytes()})

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read the file at `path`. The string "paper" names the shipped weights of the paper's form."""
        content = read_bytes(Path(__file__).with_name("paper_weights.npz") if path == PAPER_WEIGHTS else path)
        try:
            weights = dict(np.load(io.BytesIO(content), allow_pickle=False))
            header = json.loads(str(weights.pop("header")))
            if header["format_version"] == 1:
                header, weights = _migrate_version_1(header, weights)
            if header["format_version"] <= FORMAT_VERSION:
                settings_class = SimilaritySettings if header.get("is_paper_form") else SearchSettings
                return cls(
                    weights,
                    Architecture(**_restore_tuples(header["design"])),
                    settings_class(**_restore_tuples(header["settings"])),
                    header["features"],
                )
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} does not hold Enes weights.") from error
        raise InputError(f"{path} was saved by a later release of propter. Upgrade to open it.")


def _migrate_version_1(header: dict[str, Any], weights: Weights) -> tuple[dict[str, Any], Weights]:
    """Convert from version 1, which had a single member, an implicit feature list and no confounder outputs."""
    features = json.loads(Path(__file__).with_name("version_1_features.json").read_text("utf-8"))
    header = header | {"features": features, "design": header["design"] | {"hidden_causes": False, "members": 1}}
    return header, {name.replace("figures", "features"): array[None] for name, array in weights.items()}


def _restore_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


@cache
def load_pretrained_network() -> TrainedNetwork:
    """Return the shipped network, which is read once per process."""
    return TrainedNetwork.load(Path(__file__).with_name("weights.npz"))
