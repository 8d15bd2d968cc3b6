"""Scoring many records that have some features in common, with the work on those done once."""

from typing import Any, NamedTuple

from nbstream._native.jit import borrow, lean_kernel, signed
from nbstream.arrays import Array
from nbstream.counting.workspace import Rows, balance_costs, decide
from nbstream.inputs.cells import Chunk, row_of
from nbstream.status import DONE
from nbstream.streaming.scoring import gather, score_population
from nbstream.streaming.step import encode_with_pairs
from nbstream.streaming.weights import INPUTS, POPULATION_HEAD, PRIOR


class CandidateJob(NamedTuple):
    shared: Chunk  # One row.
    candidates: Chunk
    rows: Rows  # Where the answers go.
    shared_inputs: Array  # class × INPUTS: room for the population head's, from the shared row


@lean_kernel
def run_candidates(model: Any, handle: Any) -> int:
    """Answer for the population. After any status but DONE, the whole job is to be sent again."""
    state, job = borrow(model), borrow(handle)
    scratch, items, inputs = (
        state.scratch,
        state.workspace.items,
        state.scratch.inputs[POPULATION_HEAD],
    )
    first = shared_columns = 0
    balance_costs(state.workspace, state.tables.totals)
    for row in range(-1, len(job.rows.codes)):
        record = row_of(job.shared, signed(0)) if row < 0 else row_of(job.candidates, row)
        end = encode_with_pairs(state.encoder, record, items, first, first < 0)
        if end < 0:
            return -end
        gather(model, first, end, first < 0)
        for label in range(len(inputs)):
            for at in range(INPUTS):
                if row < 0:
                    job.shared_inputs[label, at] = inputs[label, at]
                elif at != PRIOR:
                    inputs[label, at] += job.shared_inputs[label, at]
        if row < 0:  # Its items stay where they are, for the pairs that they make with the rest.
            first, shared_columns = end, scratch.used[1]
        else:
            scratch.used[1] += shared_columns
            score_population(scratch, state.weights)
            decide(state.workspace, scratch.proba[POPULATION_HEAD], job.rows, row)
    return DONE
