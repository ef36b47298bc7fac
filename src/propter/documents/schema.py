"""The types of the JSON documents. docs/schema.json is generated from them, with their docstrings."""

from typing import Any, Literal, TypedDict

SCHEMA_VERSION = 1

type Number = float | None  # NaN and infinity are null.
type Cell = str | float | bool | None


class Diagnostic(TypedDict):
    """One decision about the data, or one assumption. `code` is stable, and the wording of `message` is not."""

    code: str
    columns: list[str]
    values: dict[str, Any]
    message: str


class Knowledge(TypedDict, total=False, closed=True):
    """Background knowledge. Pairs are [cause, effect]. No edge runs from a later one of `tiers` to an earlier one.

    No other column causes a `fixed` or `randomized` column, and a `final` one causes none. Edges probably point into
    `outcome`. A `confounded` pair shares a latent confounder, and a `non_adjacent` pair has no edge of any kind.
    """

    required: list[list[str]]
    forbidden: list[list[str]]
    tiers: list[list[str]]
    non_adjacent: list[list[str]]
    confounded: list[list[str]]
    fixed: list[str]
    final: list[str]
    randomized: list[str]
    outcome: str | None


class Interval(TypedDict):
    """An estimate with its 95% confidence interval."""

    estimate: Number
    low: Number
    high: Number


class Edge(TypedDict):
    source: str
    target: str
    kind: str


class WeightedEdge(Edge):
    probability: Number
    weight: Number


class Driver(TypedDict):
    """`effect`, `low` and `high` are for `change`. `clear` is whether that interval excludes zero."""

    cause: str
    change: str
    effect: Number
    low: Number
    high: Number
    importance: Number
    clear: bool
    probability: Number
    direct: bool
    drawn: bool
    step: Number


class Scores(TypedDict):
    tp: float
    precision: float
    recall: float
    f1: float


class Finding(TypedDict):
    kind: str
    subject: str
    outcome: str
    gain: Number
    low: Number
    high: Number
    total: Number
    affected: Number
    action: str
    sentence: str


class Process(TypedDict):
    """The frames of a `ProcessResult`."""

    outcome: str
    case_count: int
    findings: list[Finding]
    time: list[dict[str, Cell]]
    given: list[dict[str, Cell]]


class Item(TypedDict):
    construct: str
    reliability: Number
    item: str
    loading: Number


class Survey(TypedDict):
    items: list[Item]
    fit_indices: dict[str, Number]


class Tuning(TypedDict):
    criterion: str
    ranking: list[dict[str, Cell]]
    robust_edges: list[Edge]


class Possibility(Interval):
    """The effect if `condition` holds."""

    condition: str
    probability: Number
    is_probability_assumed: bool
    adjustment: list[str]


class Subgroup(TypedDict):
    column: str
    group: str
    rows: int
    effect: Number
    low: Number
    high: Number
    p_value: Number
    differs: bool


class PolicyNode(TypedDict):
    condition: str
    treats: bool
    row_count: int
    effect: Interval
    children: list[PolicyNode]


class MeanChange(TypedDict):
    """`quantity` is a column, or "COLUMN is LEVEL" for the frequency of a level."""

    quantity: str
    before: Number
    after: Number
    change: Number


class RootCause(TypedDict):
    column: str
    score: Number
    onset: Cell
    deviation: Number
    observed: Cell
    expected: Cell
    usual: Cell


class ChangeComponent(TypedDict):
    kind: str
    subject: str
    hours: Number
    low: Number
    high: Number
    sentence: str


class Period(TypedDict):
    cases: int
    hours: Number


class MethodOption(TypedDict):
    name: str
    default: Cell
    help: str
    choices: list[str]


class Method(TypedDict):
    name: str
    summary: str
    assumptions: list[str]
    options: list[MethodOption]


class Column(TypedDict):
    """`levels` has row counts. It omits rare levels; and an identifier has no levels, mean or standard deviation."""

    name: str
    kind: str
    is_searched: bool
    is_identifier: bool
    missing_count: int
    distinct_count: int
    mean: Number
    standard_deviation: Number
    levels: dict[str, int]


class Independence(TypedDict):
    a: str
    b: str
    given: list[str]
    p_value: Number


class Question(TypedDict):
    kind: str
    columns: list[str]
    text: str
    why: str


class Document(TypedDict):
    schema_version: int


class ErrorDocument(Document):
    """`code` is "usage" or "input" with the exit code 2, and "internal" with 1."""

    type: Literal["error"]
    code: Literal["usage", "input", "internal"]
    message: str


class EvaluationDocument(Document, Scores):
    """The scores of a graph against the true one."""

    type: Literal["evaluation"]
    shd: float
    strict_shd: int
    class_shd: int | None
    pattern_shd: int
    empty_shd: int
    accuracy: float
    adjacency: Scores
    arrowhead: Scores


class DriversDocument(Document):
    """The columns that may affect `outcome`, ranked. `target` is the quantity that they change."""

    type: Literal["drivers"]
    outcome: str
    target: str
    drivers: list[Driver]


class ResultDocument(Document):
    """A causal graph. `result_id` and the fields after it are null unless the command or an option produces them."""

    type: Literal["result"]
    method: str
    graph_type: str
    row_count: int
    nodes: list[str]
    edges: list[WeightedEdge]
    knowledge: Knowledge
    diagnostics: list[Diagnostic]
    result_id: str | None
    output_directory: str | None
    drivers: DriversDocument | None
    evaluation: EvaluationDocument | None
    tuning: Tuning | None
    process: Process | None
    survey: Survey | None


class ExplanationDocument(Document):
    """Why two columns have an edge, or have none."""

    type: Literal["explanation"]
    edges: list[WeightedEdge]
    summary: str


class EffectDocument(Document, Interval):
    """The fields of an `Effect`. `estimate` is null if it is not estimable, and `diagnostics` then says why."""

    type: Literal["effect"]
    cause: str
    outcome: str
    summary: str
    standard_error: Number
    estimand: str
    estimand_name: str
    estimator: str | None
    route: str | None
    change: str
    scale: str
    horizon: Number
    share_of: str | None
    adjustment: list[str]
    robustness: Number
    checks: dict[str, Number]
    possible: list[Possibility]
    diagnostics: list[Diagnostic]
    curve: list[dict[str, Cell]] | None
    dose_response: list[dict[str, Cell]] | None
    event_study: list[dict[str, Cell]] | None
    survival_curves: list[dict[str, Cell]] | None
    counterfactual: list[dict[str, Cell]] | None


class SubgroupsDocument(Document):
    """The effect within each group of each pre-treatment column."""

    type: Literal["subgroups"]
    subgroups: list[Subgroup]


class PolicyDocument(Document):
    """The fields of a `Policy`."""

    type: Literal["policy"]
    cause: str
    outcome: str
    summary: str
    treated_level: str
    control_level: str
    cost: float
    minimize: bool
    tree: PolicyNode
    treated_fraction: Number
    value: Interval
    gain_over_all: Interval
    gain_over_none: Interval
    p_value: Number
    qini: list[dict[str, Cell]]
    diagnostics: list[Diagnostic]


class InterventionDocument(Document):
    """The means that an intervention would change."""

    type: Literal["intervention"]
    changes: list[MeanChange]
    diagnostics: list[Diagnostic]


class TableDocument(Document):
    """A table, with one object for each row."""

    type: Literal["table"]
    rows: list[dict[str, Cell]]
    diagnostics: list[Diagnostic]


class RootCausesDocument(Document):
    """The columns of an incident, likeliest root cause first."""

    type: Literal["root_causes"]
    summary: str
    causes: list[RootCause]
    diagnostics: list[Diagnostic]
    output_directory: str | None


class ChangesDocument(Document):
    """Why the cases of an event log took longer, or less long, from `split` on."""

    type: Literal["changes"]
    summary: str
    split: str
    before: Period
    after: Period
    parts: list[ChangeComponent]
    diagnostics: list[Diagnostic]


class StudyDocument(Document):
    """The rows of a study's summary.csv."""

    type: Literal["study"]
    rows: list[dict[str, Cell]]
    output_directory: str


class MethodsDocument(Document):
    """Discovery methods, with their assumptions and options."""

    type: Literal["methods"]
    methods: list[Method]


class NamesDocument(Document):
    """The columns of a Markov blanket, or the methods that were compiled."""

    type: Literal["names"]
    names: list[str]


class FilesDocument(Document):
    """The files that were written, or listed."""

    type: Literal["files"]
    paths: list[str]


class ServerDocument(Document):
    """The address of the app, which keeps running."""

    type: Literal["server"]
    address: str


class ProfileDocument(Document):
    """How a table was read. `diagnostics` says why a column is absent, or is not searched."""

    type: Literal["profile"]
    row_count: int
    columns: list[Column]
    diagnostics: list[Diagnostic]


class CheckDocument(Document):
    """Where the data contradicts the knowledge, and the graph; and the questions whose answers would correct most."""

    type: Literal["check"]
    knowledge_conflicts: list[Diagnostic]
    tested_pair_count: int
    rejected_independences: list[Independence]
    questions: list[Question]
