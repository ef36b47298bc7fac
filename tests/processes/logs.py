"""Small logs with known effects."""

import numpy as np
import pandas as pd

from propter.io.logs.options import LogOptions
from propter.processes.analysis import Process
from propter.processes.columns import DURATION

EPOCH = pd.Timestamp("2024-01-01")


def simulate_log(simulate_case, case_count=600, arrival_interval=2.0, seed=0):
    """`simulate_case(rng, case)` returns a case's attributes, and its steps, each with the hours since the last."""
    rng, rows = np.random.default_rng(seed), []
    for case in range(case_count):
        attributes, steps = simulate_case(rng, case)
        times = arrival_interval * case + np.cumsum([hours for _, hours in steps])
        rows += [
            {"case": case, "activity": s, "timestamp": t} | attributes for (s, _), t in zip(steps, times, strict=True)
        ]
    log = pd.DataFrame(rows)
    return log.assign(timestamp=EPOCH + pd.to_timedelta(log.timestamp, "h"))


def summarize_log(log, outcome=DURATION, **options):
    return Process.from_log(log, LogOptions(**options), outcome, []).summarize(outcome, "", [])


def estimate_gains(log, outcome=DURATION):
    findings = summarize_log(log, outcome).findings
    return {
        (finding.kind, finding.subject): finding.estimate_gain() for finding in findings if finding.outcome == outcome
    }
