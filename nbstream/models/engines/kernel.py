"""The one kernel. Every record, alone or in a batch, for either model, goes through it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native import cpython
from nbstream._native.calls import FLOAT, INT
from nbstream._native.jit import (
    Handle,
    borrow,
    by_state,
    inlined,
    lean_kernel,
    python_kernel,
    signed,
    undispatched,
)
from nbstream.arrays import Array
from nbstream.counting.workspace import (
    IN_TURN,
    UNANSWERED,
    UNLESS_LEARNT,
    Rows,
    balance_costs,
    decide,
)
from nbstream.inputs.cells import Chunk, row_of
from nbstream.inputs.records import chunk_for, read_record
from nbstream.status import DONE, MAINTENANCE, NEW_CLASS
from nbstream.streaming import state as streaming_state
from nbstream.streaming import step as streaming_step
from nbstream.textbook import state as textbook_state
from nbstream.textbook import step as textbook_step

_step = by_state(
    {streaming_state.State: streaming_step.step, textbook_state.State: textbook_step.step}
)


class Job(NamedTuple):
    """A chunk, and what to do with its rows."""

    chunk: Chunk
    rows: Rows

    @classmethod
    def for_one(cls, cells: int, classes: int) -> Self:
        """Room for a record that comes alone."""
        rows = Rows.of(np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros(1), classes)
        return cls(chunk_for(cells, 1), rows)


@lean_kernel
def run_rows(model: Any, job: Any, start: int, end: int, mode: int) -> tuple[int, int]:
    """Go from row `start` until `end`, or until Python is needed: (next row, status)."""
    state, (chunk, rows) = borrow(model), borrow(job)
    workspace, totals = state.workspace, state.tables.totals
    for row in range(start, end):
        balance_costs(workspace, totals)
        label, weight = rows.places[rows.codes[np.uint64(row)]], rows.weights[np.uint64(row)]
        # The first row of a class is predicted before that exists, as it would be on its own.
        is_new = label < 0 and weight > 0
        own = signed(IN_TURN if weight == 0 else UNANSWERED) if mode == UNLESS_LEARNT else mode
        status = _step(state, model, row_of(chunk, row), label, 0.0 if is_new else weight, own)
        if status > MAINTENANCE:
            return row, status
        if own:
            decide(workspace, workspace.proba, rows, row)
        if is_new:
            return row, NEW_CLASS
        if status == MAINTENANCE:
            return row + 1, status
    return end, DONE


@inlined
def _write_answer(proba: Array, classes: int, answer: int) -> None:
    place = 0
    for at in range(len(proba)):
        _, place, label, _ = cpython.next_item(classes, place, 0, 0)
        number = cpython.new_float(proba[at])
        if number:
            cpython.set_item(answer, label, number)
            cpython.release(number)


@python_kernel
def run_record(
    model: Any,
    job: Any,
    strings: Any,
    classes: Any,
    x: Any,
    reading: Any,
    label: int,
    weight: float,
    answer: Any,
) -> int:
    """A dict as a batch of one row. If `answer` is a dict, it gets each class's probability.

    `reading` is None, True if the dict came from `converted`, or a list of the only keys to read.
    """
    own, how = cpython.address_of(strings), cpython.address_of(reading)
    own = own if cpython.set_size(own) else 0
    is_converted = how == cpython.true()
    wanted = 0 if is_converted or how == cpython.none() else how
    chunk, rows = borrow(job)
    rows.places[0], rows.weights[0] = label, weight
    filled = read_record(
        cpython.address_of(x), own, wanted, is_converted, chunk, signed(0), signed(0)
    )
    if filled < 0:
        return -filled
    mode = signed(IN_TURN if cpython.address_of(answer) != cpython.none() else UNANSWERED)
    status = run_rows(model, job, signed(0), signed(1), mode)[1]
    if status == DONE and mode:
        _write_answer(rows.proba[0], cpython.address_of(classes), cpython.address_of(answer))
    return status


def for_rows(model: Handle, job: Handle) -> Callable[..., tuple[int, int]]:
    return undispatched(run_rows, model.type, job.type, INT, INT, INT)


def for_records(model: Handle, job: Handle) -> Callable[..., int]:
    objects = [cpython.OBJECT] * 4
    return undispatched(run_record, model.type, job.type, *objects, INT, FLOAT, cpython.OBJECT)
