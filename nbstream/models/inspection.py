"""What a model has to say about itself: its ranking, and why it gave an answer."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.scoring import scaled_shares
from nbstream.counting.state import State
from nbstream.encoding.vocabulary import DROPPED
from nbstream.selection.choice import best_first, window_scores


class Ranking(NamedTuple):
    features: Array
    chi2: Array
    df: Array
    z: Array
    active: Array


def rank(state: State) -> Ranking:
    """Every known feature, best first. One that is not in the window has no degrees of freedom."""
    entries, features = state.encoder.vocabulary.live(), state.encoder.features()
    scores = window_scores(state)
    places = features.searchsorted(scores.features)
    columns = [np.zeros(len(features), part.dtype) for part in (scores.chi2, scores.df, scores.z)]
    for column, part in zip(columns, (scores.chi2, scores.df, scores.z), strict=True):
        column[places] = part
    order = best_first(columns[2], entries["key"][features])
    active = entries["standing"][features] != DROPPED
    return Ranking(*(column[order] for column in (features, *columns, active)))


class Explanation(dict[Hashable, dict[Hashable, float]]):
    """For each active feature of a record, strongest first, what it adds to each class's score.

    A class's score is its `baseline` plus its shares, and the softmax of the scores is the
    prediction. Each feature's shares sum to zero over the classes.
    """

    baseline: dict[Hashable, float]


def explain(state: State, classes: list[Hashable]) -> Explanation:
    """Account for the record last scored."""
    sheet, explanation = state.scratch.sheet, Explanation()
    explanation.baseline = dict(zip(classes, sheet.baseline.tolist(), strict=True))
    if sheet.used[0]:
        added = scaled_shares(sheet, state.weights)
        added -= added.mean(1, keepdims=True)
        order = np.argsort(-np.ptp(added, axis=1), kind="stable")
        features = state.encoder.vocabulary.entries["feature"][sheet.witnesses["entry"][order]]
        for name, row in zip(state.encoder.feature_names(features), added[order], strict=True):
            explanation[name] = dict(zip(classes, row.tolist(), strict=True))
    return explanation
