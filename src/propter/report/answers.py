"""Plain-text formatting of effect estimates, interventions and root causes."""

from collections.abc import Iterator, Mapping

import pandas as pd

from propter.core.formatting import format_count, format_names, format_number
from propter.data.schema import Kind
from propter.discovery.claims import VERY_LIKELY
from propter.effects.effect import Effect
from propter.effects.root_causes.incident import MAX_NORMAL_SCORE
from propter.report.terminal import format_cell, format_frame

CUMULATIVE_RESPONSE_SUFFIX = ", once a lasting change has taken effect"
ROOT_CAUSE_LEGEND = (
    "The score is how far a column is from what its causes predict, in units of its usual noise; it is lowered if a "
    "possible cause went wrong first. The deviation ignores its causes, so it is large for symptoms too."
)

_TIE_TOLERANCE = 1e-3
_MAX_ROOT_CAUSES = 10
_MAX_LEVELS = 12
_MAX_CONSECUTIVE_STEPS = 8


def format_drivers(drivers: pd.DataFrame, outcome: str) -> str:
    """Format the frame of `Result.drivers`, with the effects whose intervals exclude zero first."""
    paragraphs = [describe_driver_target(drivers, outcome)]
    if drivers.empty:
        return paragraphs[0]
    table = drivers[["cause", "change", "effect", "low", "high", "importance"]]
    is_significant, has_estimate = drivers.clear, drivers.effect.notna()
    if is_significant.any():
        paragraphs.append(format_frame(table[is_significant]))
        paragraphs.append("They are ranked by importance: the effect of the cause's usual variation.")
    else:
        paragraphs.append("No effect is clearly different from zero.")
    if (spans_zero := has_estimate & ~is_significant).any():
        paragraphs += ["These could have no effect:", format_frame(table[spans_zero].drop(columns="importance"))]
    return "\n\n".join([*paragraphs, *describe_driver_caveats(drivers, outcome)])


def describe_driver_target(drivers: pd.DataFrame, outcome: str) -> str:
    if drivers.empty:
        return f"No column was found to affect {outcome!r}."
    suffix = CUMULATIVE_RESPONSE_SUFFIX * drivers.attrs["over_time"]
    return f"What drives {drivers.attrs['target']}{suffix}, with 95% intervals"


def describe_driver_caveats(drivers: pd.DataFrame, outcome: str) -> Iterator[str]:
    if (lacks_path := drivers.clear & ~drivers.drawn).any():
        yield f"The graph draws no path from {format_names(drivers.cause[lacks_path])}, but the data shows an effect."
    if len(uncertain := drivers[drivers.clear & (drivers.probability < VERY_LIKELY)]):
        probabilities = ", ".join(f"{row.probability:.2f} for {row.cause!r}" for row in uncertain.itertuples())
        yield (
            f"A figure holds only if its column comes before {outcome!r}, with no latent confounder. "
            f"The probability of that is {probabilities}."
        )
    if (lacks_estimate := drivers.effect.isna()).any():
        yield f"The data cannot tell the effect of {format_names(drivers.cause[lacks_estimate])}."


def format_curve(effect: Effect) -> str:
    """Format a dose-response curve; or a response over time at its first steps, at powers of two, and at its last."""
    assert effect.curve is not None
    curve, subject = effect.curve, f"The {'change in' if effect.scale == 'difference' else 'ratio of'} {effect.target}"
    if effect.route != "response":
        reference = curve.value[curve.low == curve.high].map(format_cell)
        heading = f"{subject} at each value of {effect.cause!r}, compared with {reference.iloc[0]}"
        return f"{heading}:\n\n{format_frame(curve.rename(columns={'value': effect.cause}))}"
    is_power_of_two = curve.step & (curve.step - 1) == 0
    is_shown = (curve.step <= _MAX_CONSECUTIVE_STEPS) | is_power_of_two | (curve.step == curve.step.max())
    return f"{subject} so many steps after {effect.cause!r} changes:\n\n{format_frame(curve[is_shown])}"


def format_event_study(event_study: pd.DataFrame) -> str:
    heading = "The effect by periods since adoption. Before period 0 it should be near zero:"
    return f"{heading}\n\n{format_frame(event_study.dropna(axis='columns'))}"


def format_subgroups(subgroups: pd.DataFrame) -> str:
    """Format the significant effect modifiers of `Result.subgroups`, or the top-ranked one if there is none."""
    if subgroups.empty:
        return "No column that comes before the cause splits the rows into groups that are large enough."
    modifiers, tested = subgroups[subgroups.differs], format_count(subgroups.attrs["tried"], "column")
    if modifiers.empty:
        heading = f"No difference in the effect is beyond chance, across {tested}. The nearest, with 95% intervals:"
        modifiers = subgroups[subgroups.column == subgroups.column[0]]
    else:
        heading = (
            f"Of {tested} tried, the effect differs by {format_names(modifiers.column.unique())}. With 95% intervals:"
        )
    return f"{heading}\n\n{format_frame(modifiers.drop(columns='differs'))}"


def format_mean_changes(before: pd.DataFrame, after: pd.DataFrame, kinds: Mapping[str, Kind]) -> str:
    changes = tabulate_mean_changes(before, after, kinds)
    return "Nothing would change." if changes.empty else format_frame(changes)


def tabulate_mean_changes(before: pd.DataFrame, after: pd.DataFrame, kinds: Mapping[str, Kind]) -> pd.DataFrame:
    """Return the means before and after for each column that differs; for a category, each level's frequency."""
    rows = []
    for name in after.columns.intersection(before.columns):
        old, new = before[name], after[name]
        if new.equals(old):
            continue
        is_coded = kinds.get(name) == Kind.CATEGORY or (kinds.get(name) == Kind.BINARY and not old.isin([0, 1]).all())
        if new.dtype.kind == "f" and not is_coded:
            rows.append((name, old.mean(), new.mean()))
        else:
            levels = pd.concat([old, new]).value_counts().index[:_MAX_LEVELS]
            for level in levels:
                label = f"{level:.10g}" if isinstance(level, float) else level
                rows.append((f"{name} is {label}", (old == level).mean(), (new == level).mean()))
    frame = pd.DataFrame(rows, columns=["mean of", "now", "then"])
    return frame.assign(change=frame.then - frame.now)


def format_root_causes(causes: pd.DataFrame) -> str:
    return f"{describe_top_cause(causes)}\n\n{format_frame(causes.head(_MAX_ROOT_CAUSES))}\n\n{ROOT_CAUSE_LEGEND}"


def describe_top_cause(causes: pd.DataFrame) -> str:
    """Name the likeliest root cause, or all of those that tie with it."""
    if (score := causes.score.iloc[0]) <= MAX_NORMAL_SCORE:
        return f"No column is more than {MAX_NORMAL_SCORE:g} times its usual noise from what its causes predict."
    if len(tied := causes.column[causes.score > (1 - _TIE_TOLERANCE) * score]) > 1:
        return (
            f"The data cannot tell which of {format_names(tied)} is the root cause: each scores {format_number(score)}."
        )
    return f"The likeliest root cause is {tied.iloc[0]!r}, with a score of {format_number(score)}."
