"""Hand-overs and teams: whether a step goes worse when the case changes hands, or when one team does it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.effects.estimators.features import build_linear_features
from propter.effects.estimators.sample import Covariate
from propter.processes.comparison import CaseSample, Covariates, compute_att_scores, take_covariates
from propter.processes.steps import MIN_GROUP_SIZE
from propter.stats.least_squares import compute_residuals
from propter.stats.quantiles import compute_bonferroni_factor

_MAX_TEAM_COUNT, _MAX_JACCARD_SIMILARITY = 3, 0.9


@dataclass(frozen=True)
class Disparity:
    """The effect on some measure of a step's being handed over, or being done by one team.

    Attributes:
        events: the treated events.
        scores: each case's AIPW score for the total effect.
        margin_factor: the Bonferroni factor on the width of the interval.
    """

    kind: str
    subject: str
    step: int
    events: Ints
    scores: Floats
    margin_factor: float


def find_disparities(
    sample: CaseSample, measure: Floats, team_column: str | None, signs: tuple[int, ...] = (1,)
) -> list[Disparity]:
    """`measure` has a value for each event to compare, and NaN for the others. `signs` are the tails to test."""
    flow = sample.flow
    if flow.resource is None:
        return []
    resource, enabler = flow.resource.codes, flow.enablers[:, 0]
    is_assigned = (enabler >= 0) & (resource >= 0) & (resource[enabler] >= 0)
    hand_over = np.where(is_assigned, resource != resource[enabler], -1)
    teams = flow.team or flow.resource
    usable = ~np.isnan(measure) & sample.finished[flow.case] & ~flow.incidental
    by_step = {
        k: rows
        for k in flow.steps.named
        if len(rows := np.flatnonzero(usable & (flow.step == k))) >= 2 * MIN_GROUP_SIZE
    }
    attributes = sample.get_arrival_covariates(without=[team_column])

    def build_covariates(rows: Ints) -> Covariates:
        return (
            *take_covariates(attributes, flow.case[rows]),
            Covariate("is first", 1.0 * flow.is_first[rows]),
            Covariate("previous step", 1.0 * flow.previous_step[rows], True),
        )

    def estimate_disparity(
        kind: str, subject: str, step: int, rows: Ints, treated: Bools, test_count: int
    ) -> Iterator[Disparity]:
        scores = compute_att_scores(treated, measure[rows], build_covariates(rows))
        if scores is not None:
            yield Disparity(
                kind,
                subject,
                step,
                rows[treated],
                np.bincount(flow.case[rows], scores, flow.case_count),
                compute_bonferroni_factor(test_count),
            )

    disparities: list[Disparity] = []
    for step, rows in by_step.items():
        assigned_rows = rows[hand_over[rows] >= 0]
        disparities += estimate_disparity(
            "hand-over", flow.steps.names[step], step, assigned_rows, hand_over[assigned_rows] == 1, len(by_step)
        )
    by_step = {step: rows[teams.codes[rows] >= 0] for step, rows in by_step.items()}
    z_scores, test_count = _screen_teams(by_step, teams.codes, measure, build_covariates)
    for sign in signs:
        for team in np.argsort(-sign * z_scores, kind="stable")[:_MAX_TEAM_COUNT]:
            for step, rows in by_step.items() if sign * z_scores[team] > 2 else ():
                is_team = teams.codes[rows] == team
                # A team that does a step just when it is handed over is that hand-over again.
                if np.sum(is_team & (hand_over[rows] == 1)) <= _MAX_JACCARD_SIMILARITY * np.sum(
                    is_team | (hand_over[rows] == 1)
                ):
                    disparities += estimate_disparity("team", teams.names[team], step, rows, is_team, test_count)
    return disparities


def _screen_teams(
    by_step: dict[int, Ints],
    team: Ints,
    measure: Floats,
    build_covariates: Callable[[Ints], Covariates],
) -> tuple[Floats, int]:
    """Return each team's approximate z-score over all its steps, and the number of teams tested."""
    total, squares = np.zeros((2, team.max() + 1))
    for rows in by_step.values():
        counts = np.bincount(team[rows], minlength=len(total))
        if (is_testable := (counts >= MIN_GROUP_SIZE) & (len(rows) - counts >= MIN_GROUP_SIZE)).any():
            residuals = compute_residuals(measure[rows], build_linear_features(build_covariates(rows), len(rows))[1:])
            total += is_testable * np.bincount(team[rows], residuals, len(total))
            squares += is_testable * np.bincount(team[rows], residuals**2, len(total))
    return total / np.sqrt(squares + 1e-12), int(np.count_nonzero(squares))
