"""Reading half a million rows, against pandas given the exact format."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measure import measure_best_of_repeats
from benchmarks.page import Rows
from propter.io.options import ReadOptions
from propter.io.sources import load_data
from propter.io.times import parse_timestamps

ROW_COUNT = 500_000


def compare_reading_speed() -> Rows:
    yield "job", "s", "pandas, s", "ratio"
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(ROW_COUNT, 6)).round(3)).add_prefix("x")
    mixed = numbers.assign(x0=numbers.x0.mask(numbers.x1 > 2.5), region=rng.choice(["NA", "EU", "APAC"], ROW_COUNT))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "table.csv"
        for job, table in (("CSV of numbers", numbers), ("CSV with gaps and words", mixed)):
            table.to_csv(path, index=False)
            yield _compare_with_pandas(job, partial(load_data, path, ReadOptions(), []), partial(pd.read_csv, path))
    times = pd.Series(pd.date_range("2020-01-13", periods=ROW_COUNT, freq="97s"))
    for time_format in ("%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p"):
        text = times.dt.strftime(time_format)
        job = f"Times such as `{text.iloc[0]}`"
        yield _compare_with_pandas(
            job, partial(parse_timestamps, text, None), partial(pd.to_datetime, text, format=time_format)
        )


def _compare_with_pandas(
    job: str, read_with_propter: Callable[[], Any], read_with_pandas: Callable[[], Any]
) -> tuple[str, float, float, float]:
    own_seconds, pandas_seconds = (
        measure_best_of_repeats(read_with_propter).seconds,
        measure_best_of_repeats(read_with_pandas).seconds,
    )
    return job, own_seconds, pandas_seconds, pandas_seconds / own_seconds


TABLES = {"cells": compare_reading_speed}
