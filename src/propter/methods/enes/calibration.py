"""Calibration of the shipped network for real tables, which differ from its training simulations.

It is one logistic model of each candidate pair. Relative to no edge, the log odds of a direct edge and of a latent
confounder alone are linear in a few covariates, and so are the log odds of the direction.
`python -m benchmarks calibration` fits the coefficients, with leave-one-family-out validation.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats
from propter.methods.enes.prediction import EdgePrediction
from propter.stats.special import compute_logistic

_MIN_PROBABILITY = 1e-4  # The network's log odds are clipped here, since no table is known to be so like its training.
_MIN_SUPPORT = 0.12  # Two searches.
_FEW_COLUMNS = 5


class Calibration(NamedTuple):
    """For each of the three log odds, the coefficient of each covariate."""

    direct: Mapping[str, float]
    confounded: Mapping[str, float]
    direction: Mapping[str, float]


SHIPPED_CALIBRATION = Calibration(
    direct={"intercept": -0.77, "network direct": 0.81, "unsupported, few columns": -1.63, "mean degree": 1.49},
    confounded={"intercept": 0.16, "network confounded": 0.73, "unsupported": -1.39, "network factor": 1.63},
    direction={
        "network direction": 1.08,
        "network direction, mixed types": -0.36,
        "vote margin": 1.3,
        "discreteness": 1.0,
        "thinning": 2.32,
    },
)


def compute_covariates(prediction: EdgePrediction) -> dict[str, Floats]:
    """Return each covariate for every candidate edge, in the order of `np.nonzero(prediction.is_candidate)`."""
    edges, evidence = np.nonzero(prediction.is_candidate), prediction.evidence
    adjacency, confounder = (
        np.clip(probabilities[edges], _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        for probabilities in (prediction.adjacency_probabilities, prediction.confounder_probabilities)
    )
    ones, column_count = np.ones(len(adjacency)), len(prediction.is_candidate)
    is_unsupported, direction = evidence.support[edges] < _MIN_SUPPORT, np.arcsinh(prediction.direction_log_odds[edges])
    return {
        "intercept": ones,
        "network direct": np.log(adjacency / (1 - adjacency) / (1 - confounder)),
        "network confounded": np.log(confounder / (1 - confounder)),
        "network factor": ones * prediction.factor_probability,
        # Real edges are often weaker than simulated ones, but among unrelated columns a weak edge is sampling error.
        "mean degree": ones * min(adjacency.sum() / column_count, 1),
        # Without support, a prediction is mostly the training prior, which is densest for tables of few columns.
        "unsupported": ones * is_unsupported,
        "unsupported, few columns": is_unsupported * min(_FEW_COLUMNS / column_count, 1.0),
        "network direction": direction,  # Through arcsinh, as real tables never justify the most extreme odds.
        "network direction, mixed types": direction * np.abs(evidence.discreteness[edges]),
        "vote margin": evidence.vote_margins[edges],
        "discreteness": evidence.discreteness[edges],  # The searches favour a discrete column as the effect.
        "thinning": evidence.thinning[edges],
    }


def calibrate_prediction(prediction: EdgePrediction, calibration: Calibration = SHIPPED_CALIBRATION) -> EdgePrediction:
    """Return `prediction` with calibrated adjacency probabilities, direction log odds and confounder probabilities."""
    covariates = compute_covariates(prediction)
    direct, confounded, direction = (
        np.sum([coefficient * covariates[name] for name, coefficient in coefficients.items()], axis=0)
        for coefficients in calibration
    )
    matrices = np.zeros((3, *prediction.is_candidate.shape))
    matrices[:, prediction.is_candidate] = (
        compute_logistic(direct - np.logaddexp(0, confounded)),
        compute_logistic(confounded),
        direction,
    )
    return prediction._replace(
        adjacency_probabilities=matrices[0], confounder_probabilities=matrices[1], direction_log_odds=matrices[2]
    )
