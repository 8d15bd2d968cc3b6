"""One record through a streaming model."""

import math
from typing import Any

from nbstream._native.jit import called, inlined, signed
from nbstream.arrays import Array
from nbstream.counting import scorecard, tables
from nbstream.counting.maths import likeliest, softmax, tapered
from nbstream.encoding import bins as binning
from nbstream.encoding import encoder as encoding
from nbstream.encoding.items import encode, watch_for_text
from nbstream.encoding.pairs import add_pairs
from nbstream.encoding.vocabulary import BIN, CATEGORY
from nbstream.inputs.cells import Row
from nbstream.inputs.hashing import mix, uniform
from nbstream.status import DONE, MAINTENANCE, NO_ROOM
from nbstream.streaming import samples
from nbstream.streaming.cusum import is_alarmed, note_loss
from nbstream.streaming.lateness import lateness_of, rehearse, share_rehearsed
from nbstream.streaming.scoring import apportion, decide, gather, gather_for_any
from nbstream.streaming.state import State
from nbstream.streaming.weights import follow_loss

# After this many records with no drift, the weights follow an ever smaller share of them.
_YOUTH, _LEAST_SHARE, _SURPRISE = 25_000, 1 / 16, 0.1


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
def _keep(
    state: State, items: Array, label: int, weight: float, wrongness: float, luck: float
) -> None:
    """In the reservoir if `luck` is below 1, and otherwise in the window."""
    window = state.window
    if luck < 1:
        row = _hold_out(state, label, weight, luck)
    else:
        for other in range(len(state.sheet.proba)):
            window.proba[window.used[0]["rows"], other] = state.sheet.proba[other]
        row = samples.append(window, items, label, weight, state.clock[0]["now"])
    row["fingerprint"], row["wrongness"] = state.encoder.fingerprint[0], wrongness


@inlined
def _review(state: State, label: int, weight: float, luck: float) -> None:
    """Note how the prediction on the sheet did, and move the weights."""
    sheet, clock, classes = state.sheet, state.clock[0], len(state.sheet.proba)
    note_loss(state.watch, sheet.proba[label])
    scorecard.note(state.card, sheet.proba, likeliest(sheet.proba, classes), label, clock["now"])
    share = tapered(1.0, _LEAST_SHARE, _YOUTH, clock["now"] - clock["epoch"])
    # Surprises are too few to sample, as a rare class shows, so each counts for less instead.
    lesson = weight * (share if sheet.proba[label] < _SURPRISE else luck < share)
    if lesson and classes == 2:
        follow_loss(state.weights, sheet, label, lesson, 2)
    elif lesson:
        follow_loss(state.weights, sheet, label, lesson, classes)


@inlined
def _has_room(state: State, width: int) -> bool:
    vocabulary = state.encoder.vocabulary
    return (
        samples.has_room(state.window, width)
        and samples.has_room(state.reservoir, width)
        and vocabulary.used[0]["entries"] + width <= len(vocabulary.entries)  # Bins may split.
    )


@inlined
def _needs_maintenance(state: State) -> bool:
    return (
        state.clock[0]["now"] >= state.clock[0]["next_check"]
        or is_alarmed(state.watch)
        or encoding.is_crowded(state.encoder)
        or samples.is_overfull(state.window)
        or samples.is_overfull(state.reservoir)
    )


@inlined
def step(state: State, record: Row, label: int, weight: float, answered: bool) -> int:
    """Score a record, then learn it if its weight is positive. A negative one unlearns it."""
    encoder, workspace, clock, weights = (
        state.encoder,
        state.workspace,
        state.clock[0],
        state.weights,
    )
    sheet, learn, classes = state.sheet, weight > 0, len(state.tables.totals)
    given = sheet.given[0]["items"]
    width = encode(encoder, record, workspace.items[given:], learn, True)
    if width >= 0 and len(encoder.pairs):
        width = add_pairs(encoder, workspace.items, given, given + width, learn)
        width -= given if width >= 0 else 0
    if width < 0:
        return -width
    if learn and not _has_room(state, width):
        return NO_ROOM
    workspace.width[0], items = width, workspace.items[given : given + width]
    if weight < 0:
        _unlearn(state, items, label, -weight)
        return DONE

    luck = uniform(mix(clock["seed"], clock["now"]))
    # The first record of a class could not have been got right, so it is no lesson in trust.
    foreseeable = learn and state.tables.totals[label, tables.LASTING] > 0
    held_out = foreseeable and luck < clock["holdout"]
    # The same steps, but with a constant 2 the compiler unrolls every loop over the classes.
    if classes == 2:
        gather(sheet, state.tables, weights, encoder.columns, items, held_out, 2, 1)
        decide(sheet, weights, 0.0, sheet.proba, 2)
    else:
        gather_for_any(sheet, state.tables, weights, encoder.columns, items, held_out)
        decide(sheet, weights, 0.0, sheet.proba, classes)
    lateness = lateness_of(state, workspace.items[: given + width]) if answered else 0.0
    if lateness:
        decide(sheet, weights, lateness, workspace.proba, classes)
    elif answered:
        for other in range(classes):
            workspace.proba[other] = sheet.proba[other]
    if not learn:
        return DONE

    # Whatever the answer was, a record being learnt does follow the one before it.
    turn = (1 - luck) / share_rehearsed(clock["now"])
    is_rehearsed = foreseeable and turn < 1 and rehearse(state, items, label, weight, turn)
    if is_rehearsed:
        gather_for_any(sheet, state.tables, weights, encoder.columns, items, held_out)
    if is_rehearsed or (lateness and held_out):
        decide(sheet, weights, 0.0, sheet.proba, classes)
    wrongness = 1 - sheet.proba[label] if foreseeable else 1.0
    _keep(state, items, label, weight, wrongness, luck / clock["holdout"] if held_out else 1.0)
    if foreseeable:
        _review(state, label, weight, luck)
    scorecard.teach_baselines(state.card, label)
    tables.advance(state.tables)
    amounts = tables.add_to_totals(state.tables, label, weight, wrongness)
    _count(state, record, items, label, amounts)
    if state.tables.unit[tables.RECENT] > tables.LARGEST_UNIT:
        tables.rescale(state.tables, encoder.vocabulary.used[0]["entries"])
    clock["now"] += 1
    return MAINTENANCE if _needs_maintenance(state) else DONE
