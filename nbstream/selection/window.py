"""χ² on the window of recent records."""

from typing import NamedTuple

import numpy as np

from nbstream._native.jit import kernel
from nbstream.arrays import Array
from nbstream.encoding.vocabulary import CHOSEN, DROPPED, TEXT, TOKEN
from nbstream.stats.chi2 import Scores, pearson, standardised
from nbstream.streaming.sample import Sample, span_of
from nbstream.streaming.state import State

_LATELY = 32  # A tally counts records below this bit, and recent records from it up.
_USUALLY_ENOUGH = 16  # Rows in which to find every active column.
_SINKS = 16  # Levels that take all that is left out. With one, each sum would wait for the last.


class Survey(NamedTuple):
    scores: Scores  # Of features that occur in the window, in no particular order.
    rows: int
    classes: int  # How many occur.
    dropped: Array  # The features that are inactive.
    silent: Array  # The chosen or dropped ones that have not appeared for half a window.


def _lately(state: State) -> Array:
    """The rows of the last half window. A run of one class silences no other's features."""
    return state.sample.latest(state.sample.window // 2, state.class_shares())


@kernel
def _all_occur(sample: Sample, places: Array, features: Array, vocabulary: Array) -> bool:
    """Whether each of the ids in `features` has an entry in some row at `places`."""
    is_missing, missing = np.zeros(len(vocabulary), np.bool_), len(features)
    for feature in features:
        is_missing[feature] = True
    for place in places[::-1]:
        if not missing:
            break
        for entry in sample.entries[span_of(sample.rows[place])]:
            missing -= is_missing[vocabulary[entry]["feature"]]
            is_missing[vocabulary[entry]["feature"]] = False
    return not missing


def all_occur_lately(state: State, features: Array) -> bool:
    sample, entries = state.sample, state.encoder.vocabulary.live()
    rows = len(sample.live())
    last = np.arange(max(0, rows - min(_USUALLY_ENOUGH, sample.window // 2)), rows)
    return _all_occur(sample, last, features, entries) or _all_occur(
        sample, _lately(state), features, entries
    )


@kernel
def _tally(
    sample: Sample, places: Array, vocabulary: Array, is_recent: Array, fewest: int
) -> tuple[Array, ...]:
    """Count the rows at `places`. `is_recent` is a mask of the sample's rows.

    Returns the table (class × level), each class's total, each level's records and feature, the
    features found, those judged before, and a mask of the entries that are features seen lately.
    """
    tallies = np.zeros(len(vocabulary), np.int64)
    for place in places:
        row = sample.rows[place]
        amount = 1 + (np.int64(is_recent[place]) << _LATELY)
        for entry in sample.entries[span_of(row)]:
            tallies[entry] += amount

    # Only the used part of an empty array takes any memory.
    level_of, slot_of = np.empty(len(vocabulary), np.uint32), np.zeros(len(vocabulary), np.uint32)
    records, owners = np.empty(len(vocabulary)), np.empty(len(vocabulary), np.int64)
    features, judged = np.empty(len(vocabulary), np.int64), np.empty(len(vocabulary), np.int64)
    is_recent_feature, levels, slots, verdicts = np.zeros(len(vocabulary), np.bool_), 0, 0, 0
    for at in range(len(vocabulary)):
        entry, count = vocabulary[at], tallies[at] & (1 << _LATELY) - 1
        is_judged = (entry["standing"] == CHOSEN) | (entry["standing"] == DROPPED)
        judged[verdicts] = at
        verdicts += is_judged
        feature, level_of[at] = entry["feature"], at % _SINKS
        least = 1 + (fewest - 1) * ((entry["kind"] == TOKEN) & ~is_judged)
        if count >= least and vocabulary[feature]["standing"] != TEXT:
            if not slot_of[feature]:
                features[slots], slot_of[feature] = feature, slots + 1
                slots += 1
            records[levels], owners[levels] = count, slot_of[feature] - 1
            is_recent_feature[feature] |= tallies[at] > count
            level_of[at] = _SINKS + levels
            levels += 1

    table, totals = (
        np.zeros((sample.proba.shape[1], _SINKS + levels)),
        np.zeros(sample.proba.shape[1]),
    )
    for place in places:
        row = sample.rows[place]
        own, weight = table[row["label"]], row["weight"]
        totals[row["label"]] += weight
        for entry in sample.entries[span_of(row)]:
            own[level_of[entry]] += weight
    return (
        table,
        totals,
        records[:levels],
        owners[:levels],
        features[:slots],
        judged[:verdicts],
        is_recent_feature,
    )


def survey(state: State, fewest: int = 1) -> Survey:
    """A token in fewer records than `fewest` is left out, unless it has been judged before."""
    sample, entries = state.sample, state.encoder.vocabulary.live()
    places = sample.latest(sample.window, state.class_shares(), state.epoch(), held_out=0)
    is_recent = np.zeros(len(sample.live()), bool)
    is_recent[_lately(state)] = True
    table, totals, records, owners, features, judged, is_recent_feature = _tally(
        sample, places, entries, is_recent, fewest
    )
    table = table[:, _SINKS:].T.copy()
    chi2, df, variety = pearson(table, totals, records, owners, len(features), float(len(places)))
    return Survey(
        Scores(features, chi2, df, standardised(chi2, df), variety),
        len(places),
        int(np.count_nonzero(totals)),
        judged[entries["standing"][judged] == DROPPED],
        judged[~is_recent_feature[judged]] if state.age() > sample.window // 2 else judged[:0],
    )
