"""χ² on the window of recent records."""

from typing import NamedTuple

import numpy as np

from nbstream._native.jit import kernel
from nbstream.arrays import Array
from nbstream.encoding.vocabulary import CHOSEN, DROPPED, TEXT, TOKEN
from nbstream.stats.chi2 import Scores, pearson, standardised
from nbstream.streaming.samples import Sample
from nbstream.streaming.state import State

_LATELY = 32  # A tally counts records below this bit, and recent records from it up.
_SINKS = 16  # Levels that take all that is left out. With one, each sum would wait for the last.


class Survey(NamedTuple):
    scores: Scores  # Of features that occur in the window, in no particular order.
    rows: int
    classes: int  # How many occur.
    dropped: Array  # The features that are inactive.
    silent: Array  # The chosen or dropped ones that have not appeared for half a window.


def silence_began(state: State) -> int:
    return int(state.clock["now"][0] - state.window.used["limit"][0] // 2)


@kernel
def _tally(
    window: Sample, places: Array, vocabulary: Array, since: int, fewest: int
) -> tuple[Array, ...]:
    tallies = np.zeros(len(vocabulary), np.int64)
    for place in places:
        row = window.rows[place]
        amount = 1 + ((row["time"] >= since) << _LATELY)
        for entry in window.entries[row["start"] : row["start"] + row["size"]]:
            tallies[entry] += amount

    # Only the used part of an empty array takes any memory.
    level_of, slot_of = np.empty(len(vocabulary), np.uint32), np.zeros(len(vocabulary), np.uint32)
    records, owners = np.empty(len(vocabulary)), np.empty(len(vocabulary), np.int64)
    features, judged = np.empty(len(vocabulary), np.int64), np.empty(len(vocabulary), np.int64)
    is_heard, levels, slots, verdicts = np.zeros(len(vocabulary), np.bool_), 0, 0, 0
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
            is_heard[feature] |= tallies[at] > count
            level_of[at] = _SINKS + levels
            levels += 1

    table, totals = (
        np.zeros((window.proba.shape[1], _SINKS + levels)),
        np.zeros(window.proba.shape[1]),
    )
    for place in places:
        row = window.rows[place]
        own, weight = table[row["label"]], row["weight"]
        totals[row["label"]] += weight
        for entry in window.entries[row["start"] : row["start"] + row["size"]]:
            own[level_of[entry]] += weight
    return (
        table,
        totals,
        records[:levels],
        owners[:levels],
        features[:slots],
        judged[:verdicts],
        is_heard,
    )


def survey(state: State, fewest: int = 1) -> Survey:
    """A token in fewer records than `fewest` is left out, unless it has been judged before."""
    entries, places = state.encoder.vocabulary.live(), state.window.current()
    since = silence_began(state)
    table, totals, records, owners, features, judged, is_heard = _tally(
        state.window, places, entries, since, fewest
    )
    table = table[:, _SINKS:].T.copy()
    chi2, df, variety = pearson(table, totals, records, owners, len(features), float(len(places)))
    return Survey(
        Scores(features, chi2, df, standardised(chi2, df), variety),
        len(places),
        int(np.count_nonzero(totals)),
        judged[entries["standing"][judged] == DROPPED],
        judged[~is_heard[judged]] if since > state.clock["epoch"][0] else judged[:0],
    )
