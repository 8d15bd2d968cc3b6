"""The one kernel. Every record, alone or in a batch, for either model, goes through `_run`."""

import numpy as np

from nbstream.arrays import Array
from nbstream.counting import state as streaming_state
from nbstream.counting import step as streaming_step
from nbstream.counting.desk import CHORES, DONE, TOO_WIDE, UNUSUAL, Desk, Rows
from nbstream.counting.tables import LASTING
from nbstream.counting.textbook import state as textbook_state
from nbstream.counting.textbook import step as textbook_step
from nbstream.encoding import records
from nbstream.encoding.cells import Chunk
from nbstream.jit import Handle, borrow, brief_kernel, by_state, called, inlined, kernel, signed

_step = by_state(
    {streaming_state.State: streaming_step.step, textbook_state.State: textbook_step.step}
)


@inlined
def _answer(desk: Desk, rows: Rows, row: int) -> None:
    """Decide for the class whose miss is expected to cost most; of equals, the first taught."""
    choice, stake = -1, -1.0
    for label in range(len(desk.proba)):
        rows.proba[row, label] = desk.proba[label]
        if desk.proba[label] * desk.costs[label] > stake:
            choice, stake = label, desk.proba[label] * desk.costs[label]
    rows.choices[row] = choice


@called
def _run(handle: Handle, chunk: Chunk, start: int, rows: Rows, answered: bool) -> tuple[int, int]:
    state = borrow(handle)
    desk, totals = state.desk, state.tables.totals
    for row in range(start, len(rows.labels)):
        if desk.balanced[0]:
            for label in range(len(totals)):
                desk.costs[label] = 1 / totals[label, LASTING] if totals[label, LASTING] else 0.0
        cells = chunk.cells[chunk.bounds[row] : chunk.bounds[row + 1]]
        status = _step(state, chunk.data, cells, rows.labels[row], rows.weights[row], answered)
        if status > CHORES:
            return row, status
        if answered:
            _answer(desk, rows, row)
        if status == CHORES:
            return row + 1, status
    return len(rows.labels), DONE


@kernel
def run_rows(handle: Handle, chunk: Chunk, start: int, rows: Rows) -> tuple[int, int]:
    """Go from row `start` until the labels end or Python is needed: (next row, status)."""
    return _run(handle, chunk, start, rows, len(rows.proba) > 0)


@inlined
def _run_one(handle: Handle, data: Array, label: int, weight: float) -> int:
    desk = borrow(handle).desk
    width = records.read_record(data, records.FIRST_RECORD, desk.cells)
    if width < 0:
        return UNUSUAL if width == records.UNUSUAL else TOO_WIDE
    desk.bounds[1], desk.alone.labels[0], desk.alone.weights[0] = width, label, weight
    return _run(handle, Chunk(data, desk.cells, desk.bounds), signed(0), desk.alone, weight == 0)[1]


@brief_kernel
def run_record(handle: Handle, packed: bytes, label: int, weight: float) -> int:
    """A packed dict as a batch of one row. With no weight, its answers are left on the desk."""
    return _run_one(handle, np.frombuffer(packed, np.uint8), label, weight)
