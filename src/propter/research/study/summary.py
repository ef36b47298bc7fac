"""The four scenarios of Machlanski, Samothrakis and Clarke (2024), from a study's table of runs."""

from collections.abc import Iterable

import pandas as pd

SCENARIOS = ("best", "sim_mean", "default", "worst")
_ROW = ["dataset", "method"]
_TABLE = [*_ROW, "columns", "table", "seed"]
_SETTING = [*_ROW, "columns", "simulated", "options", "in_grid", "is_default"]


def summarize_runs(chunks: Iterable[pd.DataFrame], metric: str) -> pd.DataFrame:
    """Return, for each data set and method, the mean over its tables under each scenario.

    `best` and `worst` pick from the grid for each table. `sim_mean` is the one setting with the lowest mean
    over all simulations. A run that failed counts as the empty graph would.
    """
    aggregates = zip(*(_aggregate_runs(runs, metric) for runs in chunks), strict=True)
    extremes, totals = (_split_by_size(pd.concat(aggregate).reset_index()) for aggregate in aggregates)
    grid, by_table = totals[totals.in_grid], extremes.groupby(_TABLE)
    by_setting = _compute_mean(grid[grid.simulated], ["method", "options"]).dropna()
    best_options = dict(by_setting.groupby("method").idxmin().tolist())
    scenarios = {
        "best": by_table["min"].min().groupby(_ROW).mean(),
        "sim_mean": _compute_mean(grid[grid.options == grid.method.map(best_options)], _ROW),
        "default": _compute_mean(totals[totals.is_default], _ROW),
        "worst": by_table["max"].max().groupby(_ROW).mean(),
        "empty": _compute_mean(totals, _ROW, "empty_shd"),
        "failed": totals.groupby(_ROW).failed.sum(),
    }
    summary = pd.DataFrame(scenarios, index=pd.MultiIndex.from_frame(totals[_ROW].drop_duplicates())).reset_index()
    return summary.assign(sim_mean_options=summary.method.map(best_options))


def _aggregate_runs(runs: pd.DataFrame, metric: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the sufficient statistics of `runs`: the grid's extremes on each table, and each setting's totals."""
    errors = runs[metric].fillna(runs.empty_shd)
    failed = runs.status != "done"
    runs = runs.assign(errors=errors, on_grid=errors.where(runs.in_grid), scored=errors.notna(), failed=failed)
    extremes = runs.groupby(_TABLE, sort=False).on_grid.agg(["min", "max"])
    return extremes, runs.groupby(_SETTING, sort=False)[["errors", "empty_shd", "scored", "failed"]].sum()


def _compute_mean(totals: pd.DataFrame, by: list[str], column: str = "errors") -> pd.Series:
    groups = totals.groupby(by, sort=False)
    return groups[column].sum() / groups.scored.sum()


def _split_by_size(aggregate: pd.DataFrame) -> pd.DataFrame:
    """A data set is split if some method skipped a size, since that method's mean would be biased."""
    sizes = aggregate.groupby(_ROW)["columns"].transform("nunique")
    is_uneven = sizes.groupby(aggregate.dataset).transform("nunique") > 1
    with_size = aggregate.dataset + ", " + aggregate["columns"].astype(str) + " columns"
    return aggregate.assign(dataset=aggregate.dataset.mask(is_uneven, with_size))


def select_best_methods(summary: pd.DataFrame) -> pd.DataFrame:
    """Return, for each data set, the method to prefer under each scenario."""
    by_method = summary.set_index("method").groupby("dataset", sort=False)[list(SCENARIOS)]
    return by_method.agg(lambda errors: errors.idxmin() if errors.notna().any() else "").reset_index()
