"""Counting the sample's pairs again, for a pair that is new or whose bins have moved."""

from typing import Any, NamedTuple

import numpy as np

from nbstream._native.calls import run
from nbstream._native.jit import borrow, lean_kernel, signed
from nbstream._native.simd import load
from nbstream.arrays import Array, with_room
from nbstream.counting.tables import TABLES
from nbstream.encoding.pairs import add_pairs
from nbstream.encoding.vocabulary import PAIRED
from nbstream.status import DONE, NO_ROOM, TOO_WIDE
from nbstream.streaming.replay import count_items, load_items
from nbstream.streaming.state import State


class _Rewritten(NamedTuple):
    """The sample's entries as they are to be. Row i's end at `ends[i + 1]`."""

    entries: Array
    ends: Array
    done: Array  # How many rows are there.
    before: Array  # Room for one row's items as they were.


@lean_kernel
def _recount(model: Any, job: Any) -> int:
    """Go on with a `_Rewritten` until every row is done, or until the status says to grow."""
    state, out = borrow(model), borrow(job)
    sample, items, columns = state.sample, state.workspace.items, state.encoder.columns.table
    for place in range(out.done[0], sample.used[0]["rows"]):
        row, start = sample.rows[place], out.ends[place]
        before = out.before[: row["size"]]
        load_items(state.encoder.vocabulary.entries, sample, row, before)
        plain = 0
        while plain < len(before) and before[plain]["kind"] != PAIRED:
            items[plain], plain = before[plain], plain + 1
        width = add_pairs(state.encoder, items, signed(0), plain, row["weight"] > 0)
        if width < 0 or start + width > len(out.entries):
            return -width if width < 0 else NO_ROOM
        amounts, label = load(sample.counted, place * TABLES), signed(row["label"])
        count_items(state.tables, columns, before[plain:], label, amounts * -1)
        count_items(state.tables, columns, items[plain:width], label, amounts)
        for at in range(width):
            out.entries[start + at] = items[at]["entry"]
        out.ends[place + 1], out.done[0] = start + width, place + 1
    return DONE


def with_pairs_recounted(state: State) -> State:
    """Records that have left the sample stay where they were counted, if they were."""
    rows, used = state.sample.live(), state.sample.used[0]
    ends, before = np.zeros(len(rows) + 1, np.int64), state.workspace.items.copy()
    size = used["entries"] + len(rows) * len(state.encoder.pairs)
    out = _Rewritten(np.zeros(size, np.uint32), ends, np.zeros(1, np.int64), before)
    while status := run(_recount, state, out):
        state = state.wider() if status == TOO_WIDE else state.with_room()
        size = ends[out.done[0]] + len(state.workspace.items)
        out = out._replace(entries=with_room(out.entries, size))
    rows = state.sample.live()
    rows["start"], rows["size"], used["entries"] = ends[:-1], np.diff(ends), ends[-1]
    return state._replace(sample=state.sample._replace(entries=out.entries)).with_room()
