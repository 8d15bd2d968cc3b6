"""Predicting well when labels come late, or when a saved model answers for a while.

A record is learnt straight after the one before it, so the weights come to rely on all that
neighbours share. A prediction made while many labels are still on their way has no such help.
A second set of shared weights is therefore taught on the tables as they were some records ago.
The less a record looks like the last one learnt, the more say that set has.
"""

import math

import numpy as np

from nbstream._native.jit import called, inlined, signed
from nbstream._native.simd import load, store
from nbstream.arrays import Array
from nbstream.counting import tables
from nbstream.counting.maths import tapered
from nbstream.encoding.encoder import begin_pass
from nbstream.encoding.vocabulary import DROPPED, TOKEN
from nbstream.streaming.samples import Sample
from nbstream.streaming.scoring import decide, gather_for_any
from nbstream.streaming.state import State
from nbstream.streaming.weights import LATE, ODDS, PROMPT, follow_shared

_SHORTEST_LAG, _LONGEST_LAG = 100, 400  # Records.
_YOUTH, _MOST_SHARE, _LEAST_SHARE = 4000, 1 / 8, 1 / 32
_LIKENESS_KEPT = np.float32(0.998)
_TELLING_Z, _ENOUGH_LESSONS = 4.0, 32
_MOST_SAY = 0.8  # The late weights have had far fewer lessons.


@inlined
def _mark(state: State, items: Array) -> int:
    """`visits[id]` less the result is then an entry's place in `items`, or negative."""
    marked = begin_pass(state.encoder)
    for at in range(len(items)):
        state.encoder.visits[items[at]["entry"]] = marked + at
    return marked


@inlined
def lateness_of(state: State, items: Array) -> float:
    """The late weights' say, by the odds that this does not follow the last record learnt."""
    window, weights, entries = state.window, state.weights, state.encoder.vocabulary.entries
    if not (weights.lateness[0]["shows"] and weights.lateness[0]["lessons"] >= _ENOUGH_LESSONS):
        return 0.0
    rows, marked, log_odds = window.used[0]["rows"], _mark(state, items), 0.0
    for row in window.rows[max(0, rows - 1) : rows]:
        for held in window.entries[row["start"] : row["start"] + row["size"]]:
            entry, is_same = entries[held], signed(state.encoder.visits[held] >= marked)
            if entry["kind"] < TOKEN and entries[entry["feature"]]["standing"] != DROPPED:
                log_odds += weights.likeness[entry["column"], ODDS, is_same]
    return _MOST_SAY / (1 + math.exp(-log_odds))


@inlined
def _set_odds(likeness: Array) -> bool:
    """Returns whether neighbours share this column's value clearly more often than others do."""
    near = likeness[PROMPT, 0] + likeness[PROMPT, 1] + 2
    far = likeness[LATE, 0] + likeness[LATE, 1] + 2
    same_near, same_far = (likeness[PROMPT, 1] + 1) / near, (likeness[LATE, 1] + 1) / far
    variance = same_near * (1 - same_near) / near + same_far * (1 - same_far) / far
    tells = same_near - same_far > _TELLING_Z * math.sqrt(variance)
    likeness[ODDS, 0] = math.log((1 - same_far) / (1 - same_near)) if tells else 0.0
    likeness[ODDS, 1] = math.log(same_far / same_near) if tells else 0.0
    return tells


@inlined
def _compare(state: State, row: np.void, timing: int, marked: int) -> bool:
    """Note which of an earlier row's values the marked record has too."""
    shows = False
    for held in state.window.entries[row["start"] : row["start"] + row["size"]]:
        entry = state.encoder.vocabulary.entries[held]
        if entry["kind"] < TOKEN:
            likeness = state.weights.likeness[entry["column"]]
            is_same = state.encoder.visits[held] >= marked
            for outcome in range(2):  # The tiny term keeps a count from becoming denormal.
                faded = likeness[timing, outcome] * _LIKENESS_KEPT + 1e-12
                likeness[timing, outcome] = faded + (outcome == is_same)
            if timing == PROMPT:
                shows |= _set_odds(likeness)
    return shows


@inlined
def _take_out(state: State, sample: Sample, since: int, marked: int, width: int) -> None:
    earlier, visits, time = state.sheet.earlier, state.encoder.visits, state.clock[0]["now"] - 1
    store(earlier.unit, 0, load(state.tables.unit, 0))
    for row in sample.rows[: sample.used[0]["rows"]][::-1]:
        if row["time"] < since:
            break
        tables.rewind(earlier, time - row["time"])
        time, label = row["time"], row["label"]
        amounts = tables.add_to_totals(earlier, label, -row["weight"], row["wrongness"])
        for held in sample.entries[row["start"] : row["start"] + row["size"]]:
            # The spare last row takes all that the record does not hold, which saves a branch.
            own = min(np.uint64(visits[held] - marked), np.uint64(width))
            tables.count(earlier, signed(own), label, amounts)


@inlined
def _wind_back(state: State, items: Array, since: int, marked: int) -> None:
    """Put on the sheet the record's own counts, less what was added from the time `since`."""
    now, earlier, classes = state.tables, state.sheet.earlier, len(state.tables.totals)
    for at in range(len(items)):
        state.sheet.stand_ins[at] = items[at]
        state.sheet.stand_ins[at]["entry"] = at
        for label in range(classes):
            own = load(now.counts, (items[at]["entry"] * classes + label) * tables.TABLES)
            store(earlier.counts, (at * classes + label) * tables.TABLES, own)
    for at in range(classes):
        store(earlier.totals, at * tables.TABLES, load(now.totals, at * tables.TABLES))
    for sample in state.reservoir, state.window:
        _take_out(state, sample, since, marked, len(items))
    tables.floor_at_zero(earlier, len(items) + 1)


@inlined
def share_rehearsed(now: int) -> float:
    return tapered(_MOST_SHARE, _LEAST_SHARE, _YOUTH, now)


@called
def rehearse(state: State, items: Array, label: int, weight: float, luck: float) -> bool:
    """Learn from a record as if it had come a while ago. Returns whether that used the sheet."""
    window, weights, sheet = state.window, state.weights, state.sheet
    rows, lateness = window.used[0]["rows"], weights.lateness[0]
    first = rows - int(_SHORTEST_LAG + luck * (_LONGEST_LAG - _SHORTEST_LAG))
    if first < 0:
        return False
    marked = _mark(state, items)
    _compare(state, window.rows[first], signed(LATE), marked)
    lateness["shows"] = _compare(state, window.rows[rows - 1], signed(PROMPT), marked)
    if not lateness["shows"]:
        return False
    if not lateness["lessons"]:
        for at in range(weights.shared.shape[1]):
            weights.shared[LATE, at] = weights.shared[PROMPT, at]
    lateness["lessons"] += 1
    now = state.clock[0]["now"]
    _wind_back(state, items, max(window.rows[first]["time"], now - 2 * _LONGEST_LAG), marked)
    classes = len(sheet.proba)
    gather_for_any(
        sheet, sheet.earlier, weights, state.encoder.columns, sheet.stand_ins[: len(items)], False
    )
    decide(sheet, weights, 1.0, sheet.proba, classes)
    if sheet.used[1]:
        follow_shared(weights, LATE, sheet, label, weight, classes)
    return True
