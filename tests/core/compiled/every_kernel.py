"""Small jobs that between them reach every kernel, and each class of score and test. A new kernel needs one here."""

from unittest.mock import patch

import numpy as np

import propter
from propter.independence import TESTS
from propter.scores import SCORES

_DISCRETE_NAMES = {"discrete", "bdeu", "chi-square", "g-square"}


def run_jobs(column_count=5, row_count=200, degree=2, job_name=None):
    """Return the edges that each job finds, by job name. `job_name` selects one job."""
    with patch("propter.scores.score.MAX_UNSCREENED_COLUMNS", 3):  # So that narrow tables are screened too.
        return {
            name: propter.discover(data, method, n_jobs=1, progress=False, **options).graph.edges
            for name, (data, method, options) in build_jobs(column_count, row_count, degree).items()
            if job_name in (None, name)
        }


def build_jobs(column_count, row_count, degree):
    """Return a table, a method and its options, by job name."""
    continuous = propter.simulate(column_count, row_count, degree=degree, noise="exponential").data
    discrete = propter.simulate(column_count, row_count, degree=degree, mechanism="discrete", standardize=False).data
    mixed = continuous.assign(x1=np.resize(["a", "b", "c"], row_count)).mask(
        np.eye(row_count, column_count, dtype=bool)
    )
    experiments = continuous.assign(set=np.resize(["", "x1", "", "x2"], row_count))
    tables = dict.fromkeys(_DISCRETE_NAMES, discrete) | {"mixed": mixed}
    # A search is recompiled for each score, so most scores are run with only one of the two searches.
    jobs = {name: (tables.get(name, continuous), "fges", {"score": name}) for name in SCORES if "entropy" not in name}
    jobs["additive-entropy"] = continuous, "boss", {"score": "additive-entropy", "restarts": 2}
    jobs |= {f"{name} test": (tables.get(name, continuous), "fci", {"test": name}) for name in TESTS}
    jobs["knowledge"] = continuous, "pc", {"knowledge": propter.Knowledge(required=[("x1", "x2")])}
    jobs["missing values"] = mixed, "enes", {}
    jobs["outliers"] = mixed.assign(x2=continuous.x2.mask(np.arange(row_count) == 3, 1000.5)), "pc", {}
    jobs["batches"] = (
        continuous.add(5.0 * (np.arange(row_count) * 4 // row_count % 2), axis=0) + np.sin(continuous),
        "pc",
        {},
    )
    jobs["experiments"] = experiments, "enes", {"targets": "set"}
    if row_count >= 2 * column_count:
        jobs |= {method: (continuous, method, {}) for method in ("direct-lingam", "ica-lingam")}
    return jobs
