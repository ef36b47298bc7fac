"""The commands that fit a causal model, and estimate effects, interventions and root causes from it."""

import operator
import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import click
lazy import pandas as pd

import propter
from propter.cli import flags
from propter.cli.json_output import print_document
from propter.cli.messages import print_message, print_notes, translate_to_flags
from propter.cli.output import present_result, validate_paths
from propter.core.errors import InputError
from propter.core.extras import import_object
lazy from propter.core.delimited import format_frame_csv
lazy from propter.documents import builders, schema
lazy from propter.documents.encoding import create_document
lazy from propter.effects.what_if import AssumptionWarning
lazy from propter.report.answers import (
    format_curve,
    format_drivers,
    format_event_study,
    format_mean_changes,
    format_subgroups,
)
lazy from propter.report.terminal import format_frame

_OPERATORS = {"*": operator.mul, "/": operator.truediv, "+": operator.add, "-": operator.sub}

_result_directory = click.argument("result_directory", metavar="DIR")
_level = click.option("--level", help="If the outcome has categories, the category whose probability is estimated.")
_horizon = click.option("--horizon", type=float, help="Periods of a series or panel, or a time for a censored outcome.")
_learner = click.option(
    "--learner", metavar="MODULE:NAME", help="A scikit-learn estimator, or its class, as the model."
)
_settings = click.argument("settings", metavar="SETTING...", nargs=-1, required=True)


@click.command()
@click.argument("data")
@click.argument("graph")
@flags.create_names_flag("--randomized", "These were assigned at random.")
@click.option("--outcome", metavar="COLUMN", help="Rank this column's drivers.")
@flags.combine_decorators(flags.table_flags, flags.out, flags.force)
@flags.include_rows
def fit(
    data: str, graph: str, outcome: str | None, out: str | None, force: bool, include_rows: bool, **options: Any
) -> None:
    """Fit a causal model to your own graph.

    GRAPH is an edge list, a matrix, or Tetrad or dagitty text.
    """
    validate_paths(out, force, data, graph, options)
    present_result(propter.fit(data, graph, **flags.build_keywords(options)), out, force, None, outcome, include_rows)


@click.command()
@flags.combine_decorators(_result_directory, click.argument("a"), click.argument("b"), _level)
@click.option("--among", multiple=True, metavar="WHO", help="treated, untreated, COLUMN=VALUE or COLUMN=LOW..HIGH.")
@flags.create_names_flag("--adjust", "Adjust for exactly these columns. Give '' for none.")
@click.option("--direct", is_flag=True, help="Adjust for B's other causes too, for the direct effect.")
@click.option(
    "--scale",
    type=click.Choice(["difference", "risk_ratio", "odds_ratio", "hazard_ratio"]),
    default="difference",
    help="The effect measure. A hazard ratio needs a censored outcome.",
)
@flags.create_names_flag("--instrument", "These affect B only through A.")
@flags.create_names_flag("--mediator", "The indirect effect through these; with --direct, the remainder.")
@flags.combine_decorators(_horizon, _learner, flags.data)
def effect(
    result_directory: str,
    a: str,
    b: str,
    among: tuple[str, ...],
    adjust: tuple[str, ...],
    learner: str | None,
    data: str | None,
    **options: Any,
) -> None:
    """What setting A would do to B."""
    adjustment_set = [name for name in adjust if name] if adjust else None
    estimate = propter.load(result_directory, data).effect(
        a,
        b,
        among=_parse_population(among),
        adjust=adjustment_set,
        learner=_import_learner(learner),
        **options,
    )
    print_message(estimate)
    if estimate.curve is not None:
        click.echo(f"\n{format_curve(estimate)}")
    if estimate.dose_response is not None:
        click.echo(f"\nThe effect at each value of {estimate.cause!r}:\n\n{format_frame(estimate.dose_response)}")
    if estimate.event_study is not None:
        click.echo(f"\n{format_event_study(estimate.event_study)}")
    print_document(lambda: builders.build_effect_document(estimate, translate_to_flags))


@click.command()
@flags.combine_decorators(_result_directory, click.argument("a"), click.argument("b"), _level, flags.data)
def subgroups(result_directory: str, a: str, b: str, level: str | None, data: str | None) -> None:
    """For whom the effect of A on B differs."""
    frame = propter.load(result_directory, data).subgroups(a, b, level)
    click.echo(format_subgroups(frame))
    print_document(lambda: create_document(schema.SubgroupsDocument, subgroups=frame))


@click.command("predict-effects")
@flags.combine_decorators(_result_directory, click.argument("a"), click.argument("b"))
@flags.combine_decorators(click.argument("rows", required=False), _level, _horizon, _learner, flags.data)
def predict_effects(
    result_directory: str, a: str, b: str, rows: str | None, learner: str | None, data: str | None, **options: Any
) -> None:
    """The effect of A on B for each row of the file ROWS, or of the table. They are printed as CSV."""
    frame = propter.load(result_directory, data).predict_effects(
        a, b, rows, learner=_import_learner(learner), **options
    )
    print_notes(frame.attrs["notes"])
    _print_csv(frame)


@click.command("learn-policy")
@flags.combine_decorators(_result_directory, click.argument("a"), click.argument("b"), _level)
@click.option("--cost", type=float, default=0.0, help="The cost of one treatment, in the units of B.")
@click.option("--depth", type=int, default=2, help="The most conditions in one rule, from 1 to 3.")
@click.option("--minimize", is_flag=True, help="A lower B is better.")
@flags.combine_decorators(_horizon, _learner, flags.data)
def learn_policy(result_directory: str, a: str, b: str, learner: str | None, data: str | None, **options: Any) -> None:
    """Whom to treat with A, to raise B."""
    policy = propter.load(result_directory, data).learn_policy(a, b, learner=_import_learner(learner), **options)
    print_message(policy)
    print_document(lambda: builders.build_policy_document(policy, translate_to_flags))


@click.command()
@flags.combine_decorators(_result_directory, click.argument("outcome"), _level, flags.data)
def drivers(result_directory: str, outcome: str, level: str | None, data: str | None) -> None:
    """The columns that move OUTCOME most."""
    frame = propter.load(result_directory, data).drivers(outcome, level)
    click.echo(format_drivers(frame, outcome))
    print_document(lambda: builders.build_drivers_document(frame, outcome))


@click.command()
@flags.combine_decorators(_result_directory, _settings)
@click.option("--rows", type=int, help="Print this many rows as CSV, in place of the summary.")
@flags.combine_decorators(flags.seed, flags.data)
def intervene(result_directory: str, settings: tuple[str, ...], rows: int | None, seed: int, data: str | None) -> None:
    """What setting some columns would do to the rest.

    A SETTING is dose=2, or a change such as 'wait*=0.8' or age+=1.
    """
    result, row_count = propter.load(result_directory, data), 20_000 if rows is None else rows
    intervened = _run_printing_notes(lambda: result.intervene(_parse_interventions(settings), row_count, seed))
    if rows is None:
        baseline = result.intervene({}, row_count, seed)
        click.echo(format_mean_changes(baseline, intervened, result.source.kinds))
        print_document(lambda: builders.build_intervention_document(result, baseline, intervened, translate_to_flags))
    else:
        _print_csv(intervened)


@click.command()
@flags.combine_decorators(_result_directory, click.argument("rows"), _settings, flags.seed, flags.data)
def counterfactual(result_directory: str, rows: str, settings: tuple[str, ...], seed: int, data: str | None) -> None:
    """The rows of the file ROWS, had some columns been set. They are printed as CSV.

    A SETTING is dose=2, or a change such as 'wait*=0.8' or age+=1.
    """
    _print_csv(
        _run_printing_notes(
            lambda: propter.load(result_directory, data).counterfactual(rows, _parse_interventions(settings), seed)
        )
    )


def _import_learner(name: str | None) -> Any:
    learner = None if name is None else import_object(name)
    return learner() if isinstance(learner, type) else learner


def _parse_population(texts: tuple[str, ...]) -> str | dict[str, Any] | None:
    """Parse `--among`. A column that is named twice may have either value."""
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    conditions = dict[str, Any]()
    for text in texts:
        ((name, value),) = flags.parse_assignments([text], "--among").items()
        low, separator, high = value.partition("..")
        conditions[name] = (low or None, high or None) if separator else [*conditions.get(name, ()), value]
    return conditions or None


def _parse_interventions(settings: Iterable[str]) -> dict[str, Any]:
    """Parse `name=value` and `name*=operand`. A space before `=`, as in 'CD4+ =1', keeps a symbol in the name."""
    do = dict[str, Any]()
    for text in settings:
        if not (match := re.fullmatch(r"(.+?) ?(?:([*/+-])| )?=(.+)", text)):
            raise InputError(f"A setting is written like 'dose=2' or 'wait*=0.8', not {text!r}.")
        name, symbol, value = match.groups()
        if symbol and not isinstance(operand := flags.parse_literal(value), int | float):
            raise InputError(f"In {text!r}, {value!r} is not a number.")
        do[name] = (
            (lambda column, apply=_OPERATORS[symbol], operand=operand: apply(column, operand)) if symbol else value
        )
    return do


def _run_printing_notes(simulate_rows: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=AssumptionWarning):
        frame = simulate_rows()
    print_notes(frame.attrs["notes"])
    return frame


def _print_csv(frame: pd.DataFrame) -> None:
    click.echo(format_frame_csv(frame.convert_dtypes()), nl=False)
    print_document(lambda: builders.build_table_document(frame, translate_to_flags))
