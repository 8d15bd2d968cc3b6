"""One record through a streaming model."""

import math
from typing import Any

from nbstream.arrays import Array
from nbstream.counting import samples, scorecard, tables
from nbstream.counting.desk import CHORES, DONE, NO_ROOM
from nbstream.counting.lateness import rehearse, seems_late
from nbstream.counting.maths import likeliest, softmax
from nbstream.counting.scoring import apportion, decide, gather, gather_for_any
from nbstream.counting.state import State
from nbstream.counting.watch import is_alarmed, note_loss
from nbstream.counting.weights import LATE, PROMPT, follow_loss
from nbstream.encoding import bins as binning
from nbstream.encoding import encoder as encoding
from nbstream.encoding.cells import Row
from nbstream.encoding.hashing import mix, uniform
from nbstream.encoding.items import encode, watch_for_text
from nbstream.encoding.pairs import add_pairs
from nbstream.encoding.vocabulary import BIN, CATEGORY
from nbstream.jit import called, inlined, signed

# After this many records with no drift, the weights follow an ever smaller share of them.
_YOUTH, _LEAST_SHARE, _SURPRISE = 6000, 1 / 16, 0.1
_MOST_REHEARSED, _LEAST_REHEARSED = 1 / 8, 1 / 32


@called
def _rebin(encoder: encoding.Encoder, counts: Array, row: int, place: int, pair: int) -> None:
    column, bins = encoder.columns.table[row], encoder.columns.bins[row]
    if pair == binning.NONE:
        spare = encoding.add_bin(encoder, column)
    else:
        spare = signed(bins[pair + 1]["entry"])
        tables.pool(counts, bins[pair]["entry"], spare)
        binning.merge(column, bins, pair)
        place -= pair < place
    tables.halve(counts, bins[place]["entry"], spare)
    binning.split(column, bins, place, spare)


@inlined
def _hold_out(state: State, label: int, weight: float, luck: float) -> Any:
    """Keep the record with the evidence as it stood before its own label was counted."""
    reservoir, sheet = state.reservoir, state.sheet
    baseline = reservoir.proba[reservoir.used[0]["rows"]]
    now = state.clock[0]["now"]
    known = apportion(sheet, state.weights, reservoir.shares[reservoir.used[0]["entries"] :])
    row = samples.append(reservoir, sheet.known[:known], label, weight, now)
    # An exponential lease: the older a record, the less likely that it is still here.
    row["priority"] -= math.log(luck) * state.window.used[0]["limit"] / 4
    for other in range(len(baseline)):
        baseline[other] = sheet.baseline[other]
    softmax(baseline)
    return row


@inlined
def _count(state: State, record: Row, items: Array, label: int, amounts: Any) -> None:
    encoder = state.encoder
    for at in range(len(items)):
        item = items[at]
        column, kind = encoder.columns.table[item["column"]], item["kind"]
        had_none = tables.count(state.tables, item["entry"], label, amounts)
        if kind == CATEGORY and (had_none or column["phrases"]):
            is_new = had_none and tables.is_only_with(state.tables, item["entry"], label)
            watch_for_text(encoder, column, record.data, record.cells[item["source"]], is_new)
        elif kind == BIN:
            bins, place = encoder.columns.bins[item["column"]], signed(item["place"])
            if binning.observe(column, bins, place, item["number"]):
                wanted, pair = binning.plan_split(bins, column["bins"], place)
                if wanted:
                    _rebin(encoder, state.tables.counts, signed(item["column"]), place, pair)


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
def step(state: State, record: Row, label: int, weight: float, answered: bool) -> int:
    """Score a record, then learn it if its weight is positive. A negative one unlearns it."""
    encoder, desk, clock = state.encoder, state.desk, state.clock[0]
    sheet, learn, classes = state.sheet, weight > 0, len(state.tables.totals)
    given = sheet.given[0]["items"]
    width = encode(encoder, record, desk.items[given:], learn, True)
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
        gather(sheet, state.tables, state.weights, encoder.columns, items, held_out, 2, 1)
        decide(sheet, state.weights, PROMPT, sheet.proba, 2)
    else:
        gather_for_any(sheet, state.tables, state.weights, encoder.columns, items, held_out)
        decide(sheet, state.weights, PROMPT, sheet.proba, classes)
    is_late = answered and seems_late(state, desk.items[: given + width])
    if is_late:
        decide(sheet, state.weights, LATE, desk.proba, classes)
    elif answered:
        for other in range(classes):
            desk.proba[other] = sheet.proba[other]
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
    share = max(_LEAST_SHARE, _YOUTH / max(clock["now"] - clock["epoch"], _YOUTH))
    rehearsed = max(_LEAST_REHEARSED, share * _MOST_REHEARSED)
    turn = (1 - luck) / rehearsed
    if turn < 1 and foreseeable and rehearse(state, items, label, weight, turn):
        gather_for_any(sheet, state.tables, state.weights, encoder.columns, items, held_out)
        decide(sheet, state.weights, PROMPT, sheet.proba, classes)
    if held_out and foreseeable:
        if is_late:
            decide(sheet, state.weights, PROMPT, sheet.proba, classes)
        row = _hold_out(state, label, weight, luck / clock["holdout"])
    else:
        for other in range(classes):
            state.window.proba[state.window.used[0]["rows"], other] = sheet.proba[other]
        row = samples.append(state.window, items, label, weight, clock["now"])
    wrongness = 1 - sheet.proba[label] if foreseeable else 1.0
    row["fingerprint"], row["wrongness"] = encoder.fingerprint[0], wrongness
    if foreseeable:
        note_loss(state.watch, sheet.proba[label])
        scorecard.note(
            state.card, sheet.proba, likeliest(sheet.proba, classes), label, clock["now"]
        )
    # Surprises are too few to sample, as a rare class shows, so each counts for less instead.
    lesson = weight * foreseeable * (share if sheet.proba[label] < _SURPRISE else luck < share)
    if lesson:
        if classes == 2:
            follow_loss(state.weights, sheet, label, lesson, 2)
        else:
            follow_loss(state.weights, sheet, label, lesson, classes)
    scorecard.teach_baselines(state.card, label)
    tables.advance(state.tables)
    _count(
        state, record, items, label, tables.add_to_totals(state.tables, label, weight, wrongness)
    )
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
