"""The causal order that the names, descriptions and category labels of some columns suggest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats
from propter.names.model import compute_pair_log_odds, load_name_model, split_words
from propter.names.time_markers import compare_measurement_times

_SOURCE_WEIGHTS = np.array([1.0, 2.0, 0.5])  # Of the name, the description and the labels.
_MAX_LABEL_COUNT = 8
_TIME_MARKER_LOG_ODDS = 4.0


class ColumnText(NamedTuple):
    """All of the text that says what a column means."""

    name: str
    description: str = ""
    labels: Sequence[str] = ()


def compute_order_log_odds(columns: Sequence[ColumnText]) -> Floats:
    """Return the log odds that an edge between columns i and j points from i to j, judged by their text alone.

    A column whose text is meaningless is taken for an average variable, so the log odds of two such columns are 0.
    """
    texts = [(name, description, " ".join(labels[:_MAX_LABEL_COUNT])) for name, description, labels in columns]
    model = load_name_model()
    predictions = [model.predict(model.encode_texts(source)) for source in zip(*texts, strict=True)]
    weights = np.array([prediction.confidences for prediction in predictions]) * _SOURCE_WEIGHTS[:, None]
    if not weights.any():
        return np.zeros((len(columns), len(columns)))
    features = np.einsum("sc,scf->cf", weights, [prediction.order_features for prediction in predictions])
    features /= np.maximum(weights.sum(axis=0), 1)[:, None]
    log_odds = compute_pair_log_odds(features, features)
    times = compare_measurement_times([split_words(column.name) for column in columns], weights[0] > 0)
    return np.where(times == 0, log_odds, times * np.maximum(times * log_odds, _TIME_MARKER_LOG_ODDS))
