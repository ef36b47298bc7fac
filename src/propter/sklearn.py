"""Causal discovery and feature selection as scikit-learn estimators. They need the extra `sklearn`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
lazy from sklearn.base import BaseEstimator
lazy from sklearn.feature_selection import SelectorMixin
lazy from sklearn.utils import check_consistent_length, column_or_1d
lazy from sklearn.utils.validation import check_is_fitted, validate_data

from propter.api.discovery import discover
from propter.api.result import Result
from propter.core.arrays import Bools
from propter.core.extras import require_extra
from propter.data.schema import MIN_ROWS
from propter.discovery.explanation import get_column_name
from propter.graph.edges import SYMMETRIC_KINDS
from propter.graph.knowledge import Knowledge
from propter.io.options import ReadOptions
from propter.io.sources import load_data
from propter.methods.base import Method

__all__ = ["CausalDiscovery", "MarkovBlanketSelector"]

require_extra("sklearn", "propter.sklearn")


class _DiscoveryEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        method: str | Method = "auto",
        *,
        knowledge: Knowledge | None = None,
        options: Mapping[str, Any] | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.knowledge = knowledge
        self.options = options
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_features(self, features: Any, min_feature_count: int) -> pd.DataFrame:
        """Return a frame with the feature names. A frame keeps its types, and an array must be numeric."""
        if hasattr(features, "columns"):
            frame = load_data(validate_data(self, features, skip_check_array=True), ReadOptions(), [])
        else:
            limits = {"ensure_min_samples": MIN_ROWS, "ensure_min_features": min_feature_count}
            frame = validate_data(self, features, ensure_all_finite="allow-nan", **limits)
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        return pd.DataFrame(frame).set_axis(list(names), axis="columns")

    def _run_discovery(self, frame: pd.DataFrame, **defaults: Any) -> Result:
        options = {"seed": self.random_state, "n_jobs": self.n_jobs or 1, "progress": False, **defaults}
        return discover(frame, self.method, knowledge=self.knowledge, **options | dict(self.options or {}))


class CausalDiscovery(_DiscoveryEstimator):
    """`propter.discover` as an estimator, for the last step of a `Pipeline`.

    Args:
        method, knowledge: as for `discover`. The columns of an array are named x0, x1 and so on.
        options: other keyword arguments of `discover`, such as `{"alpha": 0.01}`.
        random_state: the seed, an integer.
        n_jobs: threads to use; None is one, and -1 is every core.

    Attributes:
        result_: the `Result`, for explanations and effects.
        graph_: its `Graph`.
        adjacency_matrix_: a Boolean array over the features, true at [i, j] if an edge runs from i to j, at any lag.
            An edge with no direction sets both entries.
    """

    def fit(self, X: Any, y: Any = None) -> Self:  # noqa: N803
        """Find the graph among the columns of `X`. `y` is ignored."""
        frame = self._validate_features(X, min_feature_count=2)
        self.result_ = self._run_discovery(frame)
        self.graph_ = self.result_.graph
        self.adjacency_matrix_ = np.zeros((self.n_features_in_,) * 2, np.bool_)
        for source, target, kind in self.graph_.edges:
            arcs = np.outer(*(_select_features(self.result_, frame, node) for node in (source, target)))
            self.adjacency_matrix_ |= arcs | arcs.T if kind in SYMMETRIC_KINDS else arcs
        return self


class MarkovBlanketSelector(SelectorMixin, _DiscoveryEstimator):  # type: ignore[misc]
    """Select the target's Markov blanket: its causes, its effects, and the other causes of those effects.

    Given these features, the target is independent of the rest. The parameters are those of `CausalDiscovery`, and
    `knowledge` calls the target "target". The default method is 'boss', which keeps an edge that improves the fit even
    where its direction is unclear, and so omits fewer useful features.

    Attributes:
        result_: the `Result` for the features and the target.
        support_: the Boolean mask of the selected features.
    """

    def __init__(
        self,
        method: str | Method = "boss",
        *,
        knowledge: Knowledge | None = None,
        options: Mapping[str, Any] | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(method, knowledge=knowledge, options=options, random_state=random_state, n_jobs=n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        """Find the graph among the columns of `X` and the target `y`, which holds numbers or class labels."""
        frame, target_name = self._validate_features(X, min_feature_count=1), "target"
        target_values = column_or_1d(y, warn=True)
        check_consistent_length(frame, target_values)
        while target_name in frame:
            target_name += "_"
        table = frame.assign(**{target_name: target_values}).infer_objects()
        # Rows are often sorted by class, and a correction for their order would remove the target's own variation.
        self.result_ = self._run_discovery(table, outcome=target_name, dependent=False)
        # A function of the target is one of its effects, though the search excludes it.
        derived_columns = self.result_.source.data.derived_columns
        derived_from_target = [(each.column, *each.parts) for each in derived_columns if target_name in each.parts]
        self.support_ = frame.columns.isin([name for names in derived_from_target for name in names])
        for node in self.result_.markov_blanket(target_name):
            self.support_ |= _select_features(self.result_, frame, node)
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_


def _select_features(result: Result, frame: pd.DataFrame, node: str) -> Bools:
    """Return the mask of the columns behind `node`, which may be lagged, merged one-hot columns or a censored time."""
    name, data = get_column_name(result, node), result.source.data
    assert data.table is not None
    indicators = [member for group in data.reader.one_hot_groups if group.name == name for member in group.members]
    events = [pair.event for pair in data.table.roles.censored_times if pair.duration == name]
    return frame.columns.isin([name, *indicators, *events])
