"""Scores of right-censored times."""

import numpy as np

from propter.core.arrays import Floats


def compute_log_rank_scores(durations: Floats, events: Floats) -> Floats:
    """Return each row's Nelson-Aalen cumulative hazard minus its event indicator; NaN if either input is NaN.

    This is the negated martingale residual, so a longer time scores higher. The scores of a group sum to its expected
    minus its observed event count, which is the log-rank statistic.
    """
    is_complete, scores = ~np.isnan(durations + events), np.full(len(durations), np.nan)
    _, time_indices, exit_counts = np.unique(durations[is_complete], return_inverse=True, return_counts=True)
    hazards = np.bincount(time_indices, events[is_complete]) / exit_counts[::-1].cumsum()[::-1]
    scores[is_complete] = hazards.cumsum()[time_indices] - events[is_complete]
    return scores
