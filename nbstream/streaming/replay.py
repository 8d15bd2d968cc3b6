"""Scoring the sample's records again, each left out of its own evidence.

Replays teach the population head in an order that has nothing to do with the labels'. They also
renew each record's residual in the table LASTING_RESIDUALS, so a record counts by how wrong the
model is about it now, and not by how wrong it was when the record happened to arrive.
"""

from typing import Any, NamedTuple

import numpy as np

from nbstream._native.calls import outlined, run
from nbstream._native.jit import Handle, borrow, inlined, lean_kernel, signed
from nbstream._native.memory import prefetch
from nbstream._native.simd import load, store
from nbstream.arrays import Array
from nbstream.counting.tables import (
    LASTING,
    LASTING_RESIDUALS,
    RECENT,
    TABLES,
    Tables,
    add_to_totals,
    adjust,
)
from nbstream.encoding.vocabulary import BIN, DROPPED, PAIRED, TEXT
from nbstream.inputs.hashing import mix, uniform
from nbstream.streaming import constants as c
from nbstream.streaming.sample import Sample, span_of
from nbstream.streaming.scoring import (
    MANY_ITEMS,
    POPULATION_BASELINE,
    POPULATION_ONLY,
    gather,
    score_population,
    shares_of,
)
from nbstream.streaming.weights import POPULATION_HEAD, PROMPT_BLEND, update_head

_GOLDEN = (5**0.5 - 1) / 2  # Steps of this size visit all rows evenly, and mix the classes.
_LASTING_ONLY, _RESIDUALS_ONLY = np.eye(TABLES, dtype=np.float32)[:RECENT].copy()


@inlined
def load_items(entries: Array, sample: Sample, row: np.void, items: Array) -> None:
    """Fill `items` with a row of the sample. `entries` are the vocabulary's."""
    held, number = sample.entries[span_of(row)], row["first_number"]
    for at in range(len(held) if len(held) > MANY_ITEMS else 0):
        prefetch(entries, held[at])
    for at in range(len(held)):
        item, entry = items[at], entries[held[at]]
        standing = entries[entry["feature"]]["standing"]
        item["entry"], item["column"], item["kind"] = held[at], entry["column"], entry["kind"]
        item["active"] = (standing != DROPPED) & (standing != TEXT)
        if entry["kind"] == BIN:
            item["number"], number = sample.numbers[number], number + 1


@inlined
def count_items(tables: Tables, columns: Array, items: Array, label: int, amounts: Any) -> None:
    """Add `amounts`, which may be negative, to the counts of each item, and of a pair's column."""
    for at in range(len(items)):
        adjust(tables, items[at]["entry"], label, amounts)
        if items[at]["kind"] == PAIRED:
            adjust(tables, columns[items[at]["column"]]["entry"], label, amounts)


@outlined
def _score_left_out(model: Any, place: int, inactive_too: bool) -> None:
    """Score a row with the population head. The counts end exactly as they began."""
    state = borrow(model)
    sample, tables, saved = state.sample, state.tables, state.scratch.saved
    row, columns = sample.rows[place], state.encoder.columns.table
    items, label = state.workspace.items[: row["size"]], signed(row["label"])
    load_items(state.encoder.vocabulary.entries, sample, row, items)
    amounts, changed = load(sample.counted, place * TABLES) * -1, 0
    for item in items:
        for turn in range(2 if item["kind"] == PAIRED else 1):
            entry = columns[item["column"]]["entry"] if turn else item["entry"]
            state.scratch.saved_from[changed] = at = (entry * len(tables.totals) + label) * TABLES
            store(saved, changed * TABLES, load(tables.counts, at))
            adjust(tables, entry, label, amounts)
            changed += 1
    totals = load(tables.totals, label * TABLES)
    add_to_totals(tables, label, amounts)

    gather(model, signed(0), len(items), inactive_too)
    score_population(state.scratch, state.weights)

    store(tables.totals, label * TABLES, totals)
    for at in range(changed - 1, -1, -1):
        store(tables.counts, state.scratch.saved_from[at], load(saved, at * TABLES))


@inlined
def _importance(totals: Array, class_weights: Array, label: int) -> float:
    """A class's share of the lasting counts over its share of the sample.

    It is 0 if much of the population is missing from the sample, which could only mislead.
    """
    learnt = sampled = missing = 0.0
    for other in range(len(totals)):
        learnt, sampled = learnt + totals[other, LASTING], sampled + class_weights[other]
        missing += totals[other, LASTING] * (class_weights[other] <= 0)
    if missing > learnt / 4 or class_weights[label] <= 0:
        return 0.0
    return totals[label, LASTING] / learnt * sampled / class_weights[label]


@outlined
def replay(model: Any, easy_too: bool) -> None:
    """Teach the population head one row of the sample, and renew that row's residual.

    An easy row is mostly passed over, unless `easy_too`: in a run, residuals soon go out of date.
    """
    state = borrow(model)
    sample, clock, tables = state.sample, state.clock[0], state.tables
    phase = clock["replay_phase"] + _GOLDEN
    clock["replay_phase"] = phase = phase - int(phase)
    place = int(phase * sample.used[0]["rows"])
    row = sample.rows[place]
    label, chance = signed(row["label"]), c.CHANCE_BY_RESIDUAL * row["residual"]
    chance = 1.0 if easy_too else min(1.0, max(c.LEAST_CHANCE, chance))
    if uniform(mix(clock["now"], place)) > chance:
        return
    step_weight = row["weight"] * _importance(tables.totals, sample.class_weights, label) / chance
    # With no other record of its class, it could not have been got right.
    if step_weight <= 0 or tables.totals[label, LASTING] <= 1.001 * sample.counted[place, LASTING]:
        return
    _score_left_out(model, place, place < 0)
    update_head(model, signed(POPULATION_HEAD), label, step_weight)

    row["residual"] = residual = 1 - state.scratch.proba[POPULATION_HEAD, label]
    amount = np.float32(row["weight"] * residual * tables.unit[LASTING_RESIDUALS])
    change = load(_RESIDUALS_ONLY, 0) * (amount - sample.counted[place, LASTING_RESIDUALS])
    sample.counted[place, LASTING_RESIDUALS] = amount
    add_to_totals(tables, label, change)
    items = state.workspace.items[: row["size"]]
    count_items(tables, state.encoder.columns.table, items, label, change)


class LeftOut(NamedTuple):
    """What the population head makes of some rows of the sample, as if they were new."""

    places: Array
    proba: Array  # row × class
    baselines: Array  # row × class: the scores before any evidence
    # If wanted: each row's entries that other records hold too, active or not, up to `ends[row]`,
    # and what each would add to each class's score before a text is damped.
    ends: Array
    entries: Array
    shares: Array


@lean_kernel
def _score_rows(model: Any, job: Any) -> None:
    """Fill in a `LeftOut` for the rows at its `places`."""
    state, out = borrow(model), borrow(job)
    scratch, filled, with_shares = state.scratch, 0, len(out.entries) > 0
    for row in range(len(out.places)):
        _score_left_out(model, out.places[row], with_shares)
        for label in range(out.proba.shape[1]):
            out.proba[row, label] = scratch.proba[POPULATION_HEAD, label]
            out.baselines[row, label] = scratch.inputs[PROMPT_BLEND, label, POPULATION_BASELINE]
        for at in range(scratch.used[0] if with_shares else 0):
            if scratch.terms[at]["is_known"]:
                shares_of(scratch, state.weights, POPULATION_ONLY, at, out.shares[filled])
                out.entries[filled], filled = scratch.terms[at]["entry"], filled + 1
        out.ends[row] = filled


def left_out(model: Handle, sample: Sample, places: Array, with_shares: bool = False) -> LeftOut:
    """Score these rows of the sample. This changes nothing in the model."""
    rows, classes = len(places), len(sample.class_weights)
    size = int(sample.rows["size"][places].sum()) if with_shares else 0
    out = LeftOut(
        np.ascontiguousarray(places),
        np.empty((rows, classes)),
        np.empty((rows, classes)),
        np.empty(rows, np.int64),
        np.empty(size, np.uint32),
        np.empty((size, classes), np.float32),
    )
    run(_score_rows, model, out)
    return out


@lean_kernel
def _replay_all(model: Any) -> None:
    """As many replays as the sample has rows, easy ones included."""
    rows = borrow(model).sample.used[0]["rows"]
    for _ in range(rows):
        replay(model, rows > 0)


@lean_kernel
def count_in_full(model: Any) -> None:
    """Bring each row of the sample back to its whole weight in a faded LASTING table."""
    state = borrow(model)
    sample, tables = state.sample, state.tables
    for place in range(sample.used[0]["rows"]):
        row = sample.rows[place]
        items, label = state.workspace.items[: row["size"]], signed(row["label"])
        load_items(state.encoder.vocabulary.entries, sample, row, items)
        amount = np.float32(row["weight"] * tables.unit[LASTING])
        change = load(_LASTING_ONLY, 0) * (amount - sample.counted[place, LASTING])
        sample.counted[place, LASTING] = amount
        add_to_totals(tables, label, change)
        count_items(tables, state.encoder.columns.table, items, label, change)


def refit(model: Handle, passes: int) -> None:
    """Replay the whole sample several times over."""
    for _ in range(passes):
        run(_replay_all, model)
