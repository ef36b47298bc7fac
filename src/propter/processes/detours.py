"""The ways in which a case can leave the main path and come back to it: branches and rework loops."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.processes.column_effects import ANY_REPEAT, ColumnEffect
from propter.processes.comparison import (
    CaseSample,
    History,
    MeanEstimate,
    compute_att_scores,
    list_varying_names,
    take_covariates,
)
from propter.processes.steps import MAX_OPTIONAL_FRACTION, MIN_GROUP_SIZE

_MIN_JACCARD_SIMILARITY = 0.8
_MIN_FREQUENCY = 0.05


@dataclass(frozen=True)
class Detour:
    """A branch or a loop, with the cases that took it and those that could have.

    Attributes:
        step: where it begins, or for a loop the step that sends cases back.
        passes: all those that belong to it, numbered as in `CaseSample.pass_indices`.
        events: those that would not happen without it.
    """

    kind: str
    step: int
    passes: Ints
    events: Bools
    taken: Bools
    eligible: Bools
    history: History

    @property
    def steps(self) -> list[int]:
        return np.unique(self.passes // 2).tolist()

    def list_effects(self, sample: CaseSample, outcome: str, total: MeanEstimate) -> Iterator[ColumnEffect]:
        """Yield the ATT for each column that marks the detour. `total` is its effect on the mean over all cases."""
        fraction, adjustment = sample.estimate_mean(self.taken).value, list_varying_names(self.history.covariates)
        for index in self.passes.tolist():
            column, levels = sample.format_pass_column(index), (ANY_REPEAT, "0") if index % 2 else ("yes", "no")
            yield ColumnEffect(column, outcome, self.kind, *total.scale_by(1 / fraction), adjustment, *levels, fraction)

    def compute_att_scores(self, outcome: Floats) -> Floats | None:
        """Return each case's AIPW score for the detour's total effect on `outcome`."""
        rows = np.flatnonzero(self.eligible & ~np.isnan(outcome))
        scores = compute_att_scores(self.taken[rows], outcome[rows], take_covariates(self.history.covariates, rows))
        return None if scores is None else np.bincount(rows, scores, len(outcome))


def find_detours(sample: CaseSample) -> Iterator[Detour]:
    """Passes that the same cases make are one detour. Loops come first, so that a correction counts with its loop."""
    flow = sample.flow
    has_pass = ~np.isnan(sample.pass_ends) & sample.finished
    co_occurrences = has_pass.astype(np.float32) @ has_pass.T.astype(np.float32)
    cases = np.diag(co_occurrences)
    is_similar = co_occurrences > _MIN_JACCARD_SIMILARITY * (cases[:, None] + cases - co_occurrences)
    is_unassigned = (cases >= MIN_GROUP_SIZE) & np.repeat(~(flow.timed | flow.returns | flow.steps.routine), 2)
    is_unassigned[-2:] = False
    ending = flow.step[flow.endings]
    # The last step of a loop is the one that decides to go back.
    for leader in (*(2 * k + 1 for k in reversed(flow.steps.named)), *(2 * k for k in flow.steps.named)):
        if is_unassigned[leader]:
            passes = np.flatnonzero(is_similar[leader] & is_unassigned)
            if detour := _build_detour(sample, leader, passes, has_pass[leader], ending):
                is_unassigned[passes] = False
                yield detour


def _build_detour(sample: CaseSample, leader: int, passes: Ints, taken: Bools, ending: Ints) -> Detour | None:
    flow, (step, is_loop) = sample.flow, divmod(leader, 2)
    points = np.flatnonzero((sample.pass_indices == 2 * step) & taken[flow.case])
    if is_loop:
        passes = passes[(passes % 2 == 1) | ~flow.steps.precedes[passes // 2, step] & (passes // 2 != step)]
        reached = flow.flag_cases(flow.step == step)
    else:
        sources = _flag_frequent_codes(flow.previous_step[points] + 1, len(flow.steps) + 1)
        reached = sources[0] | flow.flag_cases(sources[1:][flow.step])
    # Cases that end otherwise, say by being cancelled, show nothing about going on without the detour.
    eligible = sample.finished & (taken | (reached & _flag_frequent_codes(ending[taken], len(flow.steps))[ending]))
    if taken.sum() > MAX_OPTIONAL_FRACTION * eligible.sum():
        return None
    events = np.isin(sample.pass_indices, [*passes, *(passes | 1)]) & taken[flow.case]
    history = sample.build_history(step, points, including=bool(is_loop))
    return Detour("rework" if is_loop else "branch", step, passes, events, taken, eligible, history)


def _flag_frequent_codes(codes: Ints, count: int) -> Bools:
    return np.bincount(codes, minlength=count) >= _MIN_FREQUENCY * len(codes)
