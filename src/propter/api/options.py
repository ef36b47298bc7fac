"""The options of `discover` and its relatives as types, for completion and type checking.

Each option is declared, with its help and validation, where it is used. A test keeps these types consistent with that.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from propter.core.files import FilePath
from propter.data.options import DATA_OPTIONS, DataOptions
lazy from propter.independence import UserTest
lazy from propter.scores import UserScore


class ReadKeywords(TypedDict, total=False):
    columns: Sequence[str] | None
    ignore: Sequence[str]
    decimal: Literal[".", ","] | None
    day_first: bool | None
    sheet: str | None
    encoding: str | None
    header: bool | None


class DataKeywords(ReadKeywords, total=False):
    types: Mapping[str, Literal["continuous", "count", "rating", "binary", "category", "date"]]
    missing: Sequence[float | str] | Mapping[str, Sequence[float | str]]
    group: str | Sequence[str] | None
    time: str | None
    lags: int | Literal["auto"] | None
    metric_column: str | Sequence[str] | None
    value_column: str | None
    targets: str | None
    sample_weight: str | None
    cluster: str | Sequence[str] | None
    duration: str | None
    event: str | None
    descriptions: Mapping[str, str] | FilePath
    use_names: bool
    wild: bool
    ranks: bool | None
    dependent: bool | None
    prepare: bool
    standardize: bool


class MethodKeywords(TypedDict, total=False):
    alpha: float | None
    bootstraps: int
    cycles: bool
    degree: int
    depth: int | None
    discriminator: Literal["neural", "closed-form"] | None
    generator: Literal["linear", "nonlinear"]
    hidden: bool
    iterations: int
    l1: float | None
    l2: float
    links: Literal["direct", "dependent"]
    loss: Literal["likelihood", "squares"] | None
    max_sets: int
    min_probability: float | None
    noise: Literal["learnt", "gaussian"] | None
    penalty: float | None
    restarts: int | None
    schedule: Literal["xges", "ges"]
    score: str | UserScore | None
    search: Literal["rooks", "k-best"]
    seeds: int
    start: Literal["search", "empty"] | None
    test: str | UserTest | None
    threshold: float | None
    units: int
    weights: FilePath | None


class Keywords(DataKeywords, MethodKeywords, total=False):
    pass


def split_options(options: Mapping[str, Any]) -> tuple[DataOptions, dict[str, Any]]:
    """Return the data options, and the rest, which are the method's."""
    data_options = {name: value for name, value in options.items() if name in DATA_OPTIONS}
    return DataOptions(**data_options), {name: value for name, value in options.items() if name not in data_options}
