"""The one kernel. Every record, alone or in a batch, goes through `_step`."""

import math
from typing import Any

import numpy as np

from nbstream.arrays import Array
from nbstream.counting import samples, tables
from nbstream.counting.scoring import score, softmax
from nbstream.counting.state import State
from nbstream.counting.watch import is_alarmed, note_loss
from nbstream.counting.weights import follow_loss
from nbstream.encoding import bins as binning
from nbstream.encoding import encoder as encoding
from nbstream.encoding import records
from nbstream.encoding.cells import Chunk
from nbstream.encoding.hashing import mix, uniform
from nbstream.encoding.vocabulary import BIN, CATEGORY
from nbstream.jit import Handle, brief_kernel, called, inlined, kernel

# After DONE and CHORES the record has been dealt with. After the others nothing has been
# counted, and it is to be sent again.
DONE, CHORES, NO_ROOM, TOO_WIDE, UNUSUAL = range(5)


@inlined
def _fingerprint(state: State, items: Array) -> Any:
    """The same for the same record, whatever its keys' order and wherever its bins have moved."""
    total = np.uint64(0)
    for item in items:
        if item["kind"] == BIN:
            owner = state.encoder.columns.table[item["column"]]["entry"]
            bits = np.float64(item["number"]).view(np.uint64)
            total += mix(state.encoder.vocabulary.entries[owner]["key"], bits)
        else:
            key = state.encoder.vocabulary.entries[item["entry"]]["key"]
            total += key ^ key >> np.uint64(31)
    return total


@called
def _rebin(encoder: encoding.Encoder, counts: Array, row: int, place: int) -> None:
    column, bins = encoder.columns.table[row], encoder.columns.bins[row]
    wanted, pair = binning.plan_split(bins, column["bins"], place)
    if not wanted:
        return
    if pair == binning.NONE:
        spare = encoding.add_bin(encoder, column)
    else:
        spare = np.int64(bins[pair + 1]["entry"])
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
    reservoir, sheet = state.reservoir, state.scratch.sheet
    baseline = reservoir.baselines[reservoir.used[0]["rows"]]
    now = state.clock[0]["now"]
    row = samples.append(reservoir, sheet.witnesses[: sheet.used[0]], label, weight, now)
    # An exponential lease: the older a record, the less likely that it is still here.
    row["priority"] -= math.log(luck) * state.window.used[0]["limit"] / 4
    for other in range(len(baseline)):
        baseline[other] = sheet.baseline[other]
        for at in range(sheet.used[0]):
            reservoir.shares[row["start"] + at, other] = sheet.shares[at, other]
    softmax(baseline)
    return row


@inlined
def _count(state: State, data: Array, cells: Array, items: Array, label: int) -> None:
    encoder = state.encoder
    for item in items:
        column = encoder.columns.table[item["column"]]
        if item["kind"] == CATEGORY:
            is_new = not tables.is_known(state.tables, item["entry"])
            encoding.watch_for_text(encoder, column, data, cells[item["source"]], is_new)
        tables.count(state.tables, item["entry"], label, state.scratch.amounts)
        if item["kind"] == BIN:
            row, place = np.int64(item["column"]), np.int64(item["place"])
            if binning.observe(column, encoder.columns.bins[item["column"]], place, item["number"]):
                _rebin(encoder, state.tables.counts, row, place)


@inlined
def _unlearn(state: State, items: Array, label: int, weight: float) -> None:
    amount = weight * state.tables.unit[tables.LASTING]
    tables.take_back(state.tables.totals[label], amount)
    for item in items:
        tables.take_back(state.tables.counts[item["entry"], label], amount)
    fingerprint = _fingerprint(state, items)
    if not samples.withdraw(state.window, fingerprint, label, weight):
        samples.withdraw(state.reservoir, fingerprint, label, weight)


@inlined
def is_crowded(state: State) -> bool:
    clock = state.clock[0]
    return (
        state.encoder.vocabulary.used[0]["entries"] > clock["max_entries"]
        or state.encoder.columns.used[0] > clock["max_columns"]
    )


@inlined
def _step(state: State, data: Array, cells: Array, label: int, weight: float) -> int:
    """Score a record, then learn it if its weight is positive. A negative one unlearns it."""
    encoder, scratch, clock = state.encoder, state.scratch, state.clock[0]
    sheet, learn = scratch.sheet, weight > 0
    width = encoding.encode(encoder, data, cells, scratch.items, learn, weight != 0)
    if width < 0:
        return NO_ROOM if width == encoding.NO_ROOM else TOO_WIDE
    items = scratch.items[:width]
    if weight < 0:
        _unlearn(state, items, label, -weight)
        return DONE

    luck = uniform(mix(clock["seed"], clock["now"]))
    held_out = learn and luck < clock["holdout"]
    score(sheet, state.tables, state.weights, encoder.columns, items, held_out)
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
        row = samples.append(state.window, items, label, weight, clock["now"])
    row["fingerprint"] = _fingerprint(state, items)
    if foreseeable:
        note_loss(state.watch, sheet.proba[label])
        follow_loss(state.weights, sheet, label, weight, scratch.errors)
    wrongness = 1 - sheet.proba[label] if foreseeable else 1.0
    tables.advance(state.tables, label, weight, wrongness, scratch.amounts)
    _count(state, data, cells, items, label)
    if state.tables.unit[tables.RECENT] > tables.LARGEST_UNIT:
        tables.rescale(state.tables, encoder.vocabulary.used[0]["entries"])
    clock["now"] += 1

    has_chores = (
        clock["now"] >= clock["next_selection"]
        or is_alarmed(state.watch)
        or is_crowded(state)
        or samples.is_overfull(state.window)
        or samples.is_overfull(state.reservoir)
    )
    return CHORES if has_chores else DONE


@called
def _run(
    state: State, chunk: Chunk, start: int, labels: Array, weights: Array, out: Array
) -> tuple[int, int]:
    proba = state.scratch.sheet.proba
    for row in range(start, len(labels)):
        cells = chunk.cells[chunk.bounds[row] : chunk.bounds[row + 1]]
        status = _step(state, chunk.data, cells, labels[row], weights[row])
        if status > CHORES:
            return row, status
        for label in range(len(proba)):
            out[row, label] = proba[label]
        if status == CHORES:
            return row + 1, status
    return len(labels), DONE


@kernel
def run_rows(
    handle: Handle, chunk: Chunk, start: int, labels: Array, weights: Array, out: Array
) -> tuple[int, int]:
    """Go from row `start` until the labels end or Python is needed: (next row, status)."""
    return _run(handle.state, chunk, start, labels, weights, out)


@called
def _run_one(state: State, data: Array, label: int, weight: float) -> int:
    scratch = state.scratch
    width = records.read_record(data, records.FIRST_RECORD, scratch.cells)
    if width < 0:
        return UNUSUAL if width == records.UNUSUAL else TOO_WIDE
    scratch.bounds[1], scratch.label[0], scratch.weight[0] = width, label, weight
    chunk = Chunk(data, scratch.cells, scratch.bounds)
    return _run(state, chunk, np.int64(0), scratch.label, scratch.weight, scratch.out)[1]


@brief_kernel
def run_record(handle: Handle, packed: bytes, label: int, weight: float) -> int:
    """A packed dict as a batch of one row. Its probabilities are left on the sheet."""
    return _run_one(handle.state, np.frombuffer(packed, np.uint8), label, weight)
