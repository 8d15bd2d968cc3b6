"""One record through a streaming model."""

import math
from typing import Any

from nbstream.arrays import Array
from nbstream.counting import samples, scorecard, tables
from nbstream.counting.desk import CHORES, DONE, NO_ROOM
from nbstream.counting.scoring import apportion, score, softmax
from nbstream.counting.state import State
from nbstream.counting.watch import is_alarmed, note_loss
from nbstream.counting.weights import follow_loss
from nbstream.encoding import bins as binning
from nbstream.encoding import encoder as encoding
from nbstream.encoding.hashing import mix, uniform
from nbstream.encoding.pairs import add_pairs
from nbstream.encoding.vocabulary import BIN, CATEGORY
from nbstream.jit import called, inlined, signed

# After this many records with no drift, the weights lose nothing by following only some.
_SETTLED_AGE, _SETTLED_SHARE, _SURPRISE = 50_000, 0.125, 0.1


@called
def _rebin(encoder: encoding.Encoder, counts: Array, row: int, place: int) -> None:
    column, bins = encoder.columns.table[row], encoder.columns.bins[row]
    wanted, pair = binning.plan_split(bins, column["bins"], place)
    if not wanted:
        return
    if pair == binning.NONE:
        spare = encoding.add_bin(encoder, column)
    else:
        spare = signed(bins[pair + 1]["entry"])
        tables.pool(counts, bins[pair]["entry"], spare)
        binning.merge(bins, column["bins"], pair)
        column["bins"] -= 1
        place -= pair < place
    tables.halve(counts, bins[place]["entry"], spare)
    binning.split(bins, column["bins"], place, spare)
    column["bins"] += 1


@inlined
def _hold_out(state: State, label: int, weight: float, luck: float) -> Any:
    """Keep the record with the evidence as it stood before its own label was counted."""
    reservoir, sheet = state.reservoir, state.sheet
    baseline = reservoir.proba[reservoir.used[0]["rows"]]
    now = state.clock[0]["now"]
    row = samples.append(reservoir, sheet.witnesses[: sheet.used[0]], label, weight, now)
    # An exponential lease: the older a record, the less likely that it is still here.
    row["priority"] -= math.log(luck) * state.window.used[0]["limit"] / 4
    for other in range(len(baseline)):
        baseline[other] = sheet.baseline[other]
    apportion(sheet, state.weights, reservoir.shares[row["start"] :])
    softmax(baseline)
    return row


@inlined
def _count(state: State, data: Array, cells: Array, items: Array, label: int, amounts: Any) -> None:
    encoder = state.encoder
    for at in range(len(items)):
        item = items[at]
        column = encoder.columns.table[item["column"]]
        if item["kind"] == CATEGORY:
            is_new = not tables.is_known(state.tables, item["entry"], label)
            encoding.watch_for_text(encoder, column, data, cells[item["source"]], is_new)
        tables.count(state.tables, item["entry"], label, amounts)
        if item["kind"] == BIN:
            row, place = signed(item["column"]), signed(item["place"])
            if binning.observe(column, encoder.columns.bins[item["column"]], place, item["number"]):
                _rebin(encoder, state.tables.counts, row, place)


@inlined
def _unlearn(state: State, items: Array, label: int, weight: float) -> None:
    amount = weight * state.tables.unit[tables.LASTING]
    tables.take_back(state.tables.totals[label], amount)
    for item in items:
        tables.take_back(state.tables.counts[item["entry"], label], amount)
    fingerprint = state.encoder.fingerprint[0]
    if not samples.withdraw(state.window, fingerprint, label, weight):
        samples.withdraw(state.reservoir, fingerprint, label, weight)


@inlined
def step(state: State, data: Array, cells: Array, label: int, weight: float, answered: bool) -> int:
    """Score a record, then learn it if its weight is positive. A negative one unlearns it."""
    encoder, desk, clock = state.encoder, state.desk, state.clock[0]
    sheet, learn, classes = state.sheet, weight > 0, len(state.tables.totals)
    given = sheet.given[0]["items"]
    width = encoding.encode(encoder, data, cells, desk.items[given:], learn, True)
    if width >= 0 and len(encoder.pairs):
        width = add_pairs(encoder, desk.items, given, given + width, learn)
        width -= given if width >= 0 else 0
    if width < 0:
        return -width
    desk.width[0], items = width, desk.items[given : given + width]
    if weight < 0:
        _unlearn(state, items, label, -weight)
        return DONE

    luck = uniform(mix(clock["seed"], clock["now"]))
    held_out = learn and luck < clock["holdout"]
    # The same steps, but with a constant 2 the compiler unrolls every loop over the classes.
    if classes == 2:
        score(sheet, state.tables, state.weights, encoder.columns, items, held_out, 2)
    else:
        score(sheet, state.tables, state.weights, encoder.columns, items, held_out, classes)
    if not learn:
        return DONE
    entries = encoder.vocabulary.used[0]["entries"]
    if not (
        samples.has_room(state.window, width)
        and samples.has_room(state.reservoir, width)
        and entries + width <= len(encoder.vocabulary.entries)  # Each number may split a bin.
    ):
        return NO_ROOM

    # The first record of a class could not have been got right, so it is no lesson in trust.
    foreseeable = state.tables.totals[label, tables.LASTING] > 0
    if held_out and foreseeable:
        row = _hold_out(state, label, weight, luck / clock["holdout"])
    else:
        for other in range(classes):
            state.window.proba[state.window.used[0]["rows"], other] = sheet.proba[other]
        row = samples.append(state.window, items, label, weight, clock["now"])
    row["fingerprint"] = state.encoder.fingerprint[0]
    if foreseeable:
        note_loss(state.watch, sheet.proba[label])
        scorecard.note(state.card, sheet.proba, sheet.top[0], label, clock["now"])
    lesson = weight if foreseeable else 0.0
    if clock["now"] - clock["epoch"] > _SETTLED_AGE:
        # Surprises are too few to sample, as a rare class shows, so each counts for less instead.
        lesson *= _SETTLED_SHARE if sheet.proba[label] < _SURPRISE else luck < _SETTLED_SHARE
    if lesson:
        if classes == 2:
            follow_loss(state.weights, sheet, label, lesson, 2)
        else:
            follow_loss(state.weights, sheet, label, lesson, classes)
    scorecard.teach_baselines(state.card, label)
    wrongness = 1 - sheet.proba[label] if foreseeable else 1.0
    _count(state, data, cells, items, label, tables.advance(state.tables, label, weight, wrongness))
    if state.tables.unit[tables.RECENT] > tables.LARGEST_UNIT:
        tables.rescale(state.tables, encoder.vocabulary.used[0]["entries"])
    clock["now"] += 1

    has_chores = (
        clock["now"] >= clock["next_check"]
        or is_alarmed(state.watch)
        or encoding.is_crowded(encoder)
        or samples.is_overfull(state.window)
        or samples.is_overfull(state.reservoir)
    )
    return CHORES if has_chores else DONE
