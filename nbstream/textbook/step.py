"""One record through a textbook model."""

from typing import Any

import numpy as np

from nbstream._native.jit import called, inlined
from nbstream.arrays import Array
from nbstream.counting.tables import LASTING, take_back
from nbstream.encoding.encoder import Encoder, is_crowded
from nbstream.encoding.items import encode
from nbstream.encoding.vocabulary import ABSENT, BIN, CATEGORY, TOKEN, add, find
from nbstream.inputs.cells import Row, bool_bytes
from nbstream.inputs.hashing import hash_bytes
from nbstream.status import DONE, MAINTENANCE, NO_ROOM
from nbstream.textbook.gaussian import absorb
from nbstream.textbook.scoring import score
from nbstream.textbook.state import TRUE, State, note_level, total_of, truth_of


@called
def _add_other_bool(encoder: Encoder, entry: int) -> bool:
    """A bool has two values even if only one has been seen. Returns whether there was room."""
    vocabulary = encoder.vocabulary
    truth, owner = truth_of(vocabulary, entry), vocabulary.entries[entry]["feature"]
    if not truth:
        return True
    words, start, size = bool_bytes(truth != TRUE)
    key = hash_bytes(vocabulary.entries[owner]["key"], words, start, size)
    if find(vocabulary, encoder.index, key) != ABSENT:
        return True
    return (
        add(vocabulary, encoder.index, key, CATEGORY, owner, words[start : start + size]) != ABSENT
    )


@inlined
def _change(count: Array, weight: float) -> float:
    """Returns how far the count moved, as it never goes below zero."""
    if weight > 0:
        count[LASTING] += weight
        return weight
    before = count[LASTING]
    take_back(count, -weight)
    return count[LASTING] - before


@inlined
def _count(state: State, item: np.void, label: int, weight: float) -> None:
    counts, row = state.tables.counts[item["entry"]], item["column"]
    before = counts[label, LASTING]
    moved = _change(counts[label], weight * item["number"] if item["kind"] == TOKEN else weight)
    if not moved:
        return
    _change(state.sums.present[row, label : label + 1], moved)
    if item["kind"] == BIN:
        absorb(state.moments[row, label], before, moved, item["number"], 0.0)
    if (before == 0 or moved < 0) and total_of(counts) == max(moved, 0.0):
        note_level(state.sums, state.encoder.vocabulary, item["entry"], 1 if moved > 0 else -1)


@inlined
def step(state: State, model: Any, row: Row, label: int, weight: float, mode: int) -> int:
    encoder, workspace = state.encoder, state.workspace
    width = encode(encoder, row, workspace.items, weight > 0, False)
    if width < 0:
        return -width
    workspace.width[0], items = width, workspace.items[:width]
    for at in range(width if weight > 0 else 0):
        entry = items[at]["entry"]
        if state.tables.counts[entry, label, LASTING] == 0 and not _add_other_bool(encoder, entry):
            return NO_ROOM
    if mode:
        score(state, items)
    if weight == 0:
        return DONE
    _change(state.tables.totals[label], weight)
    state.sums.absence[label] = np.nan
    for at in range(width):
        _count(state, items[at], label, weight)
    state.clock[0]["now"] += weight > 0
    return MAINTENANCE if is_crowded(encoder) else DONE
