"""What a model has to say about itself: its ranking, and why it gave an answer."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from nbstream.arrays import Array
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.vocabulary import DROPPED
from nbstream.encoding.wording import describe
from nbstream.inputs.records import Record
from nbstream.selection.choice import best_first
from nbstream.stats.chi2 import Scores


class Ranking(NamedTuple):
    features: Array
    chi2: Array
    df: Array
    z: Array
    active: Array


def rank(encoder: Encoder, scores: Scores) -> Ranking:
    """Every known feature, best first. One with no score has no degrees of freedom."""
    entries, features = encoder.vocabulary.live(), encoder.features()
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
    words: dict[Hashable, str]  # What each feature was in this record: `age 60 to 72`.


def explain(
    encoder: Encoder,
    x: Record,
    classes: list[Hashable],
    baseline: Array,
    entries: Array,
    added: Array,
) -> Explanation:
    """`added` holds what each of the record's entries added to each class's score."""
    explanation = Explanation()
    explanation.baseline = dict(zip(classes, baseline.tolist(), strict=True))
    explanation.words = {}
    if added.size:
        added = added - added.mean(1, keepdims=True)
        order = np.argsort(-np.ptp(added, axis=1), kind="stable")
        names = encoder.feature_names(encoder.vocabulary.entries["feature"][entries[order]])
        for name, entry, row in zip(
            names, entries[order].tolist(), added[order].tolist(), strict=True
        ):
            if name not in explanation:
                explanation.words[name] = describe(encoder, entry, x)
            before = explanation.get(name, {})  # A pair with a text has several values.
            explanation[name] = {
                y: before.get(y, 0.0) + share for y, share in zip(classes, row, strict=True)
            }
        if len(explanation) < len(names):
            for name in sorted(
                explanation, key=lambda name: -np.ptp(list(explanation[name].values()))
            ):
                explanation[name] = explanation.pop(name)
    return explanation
