"""Finding out how late labels come, and how far late answers should lean on the latest ones.

The model notes each answer's inputs, and finds the note again by the record's fingerprint when its
label comes. So it learns from what was really known when the answer was given. None of this is
saved, and none of it changes what the model learns.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.calls import outlined
from nbstream._native.jit import borrow, inlined, signed
from nbstream._native.memory import move
from nbstream.arrays import Array, record
from nbstream.inputs.cells import (
    Row,
    is_listed,
    is_number,
    is_string,
    string_size,
)
from nbstream.inputs.hashing import hash_bytes, stir
from nbstream.streaming import constants as c
from nbstream.streaming.scoring import FIRST_TABLE, POPULATION_ONLY, RECENT_ONLY, Scratch, blend
from nbstream.streaming.weights import INPUTS, PROMPT_BLEND, Linear, newton_step

# How a label came: for a record never asked about, straight after its answer, or later.
UNASKED, PROMPT, LATE = range(3)
_EXPERTS, _FITTED = 3, 2
_PRIORS = np.array(c.EXPERT_PRIORS)
_NOTES, _NOTED_NUMBERS, _LONGEST_SEARCH = 1 << 14, 1 << 20, 64
_MOST_BETWEEN_LABELS = 2 * c.LONGEST_GAP + 1
_NO_LABEL, _SKIPPED = -1, -2

# Notes are numbered from 1. `previous` is the note before it in its slot of the hash table.
_NOTE = record(fingerprint="u8", previous="i8", weight="f4", label="i4")
_STATUS = record(
    last_label="i8",  # UNASKED, PROMPT or LATE
    noted="i8",  # The number of the latest note,
    noted_by_last_label="i8",  # and what it was when the last label came.
    taught="i8",  # The experts have been judged on the notes up to this one.
    waiting="i8",  # How many notes have had no label.
    longest_lag="f8",  # From an answer to its label, in notes. It fades.
    longest_gap="f8",  # From one label to the next, in notes. It fades.
    share_apart="f8",  # Of recent labels, those for a record before the last one asked about.
    last_asked="i8",  # That record's note, or 0 if a label has come since,
    last_evidence="f8",  # and its evidence.
)


class AnswerLog(NamedTuple):
    """A ring of the latest answers, and the experts that are judged on it."""

    status: Array
    notes: Array
    slots: Array  # A hash table from a fingerprint to its latest note.
    inputs: Array  # note × class × INPUTS; a shorter ring if there are many classes
    fitted_then: Array  # note × INPUTS: the fitted blend as it was when that answer was given
    experts: Linear  # The population head, the recent head, and a blend fitted to the notes.
    losses: Array  # expert
    late_blend: Array  # INPUTS: the experts' blends, weighted by how well each has done

    @classmethod
    def empty(cls, classes: int) -> Self:
        starts = [POPULATION_ONLY, RECENT_ONLY, POPULATION_ONLY]
        experts = Linear.of(starts, [c.BLEND_VARIANCE] * _EXPERTS)
        ring = np.zeros(1, _STATUS), np.zeros(_NOTES, _NOTE), np.zeros(_NOTES, np.int64)
        judged = experts, np.zeros(_EXPERTS), POPULATION_ONLY.copy()
        return cls(*ring, np.zeros((0, 0, 0)), np.zeros((_NOTES, INPUTS)), *judged).with_classes(
            classes
        )

    def with_classes(self, classes: int) -> Self:
        """Earlier notes can still be found, but have no inputs for a new class to learn from."""
        length = min(_NOTES, 1 << (_NOTED_NUMBERS // (INPUTS * max(1, classes))).bit_length())
        status = self.status.copy()
        status["taught"] = status["noted"]
        return self._replace(status=status, inputs=np.zeros((length, classes, INPUTS)))


@inlined
def _fingerprint(row: Row) -> Any:
    """Of the record as it was given, so the same whatever the model has learnt in between."""
    total = np.uint64(0)
    for at in range(len(row.cells)):
        cell, name = row.cells[at], row.names[at]["key"]
        if is_number(cell):
            total += stir(name, cell["key"])
        elif is_listed(cell):
            total += hash_bytes(name, row.data, signed(cell["start"]), string_size(cell))
        elif is_string(cell):
            total += cell["key"]
    return total


@inlined
def _evidence(scratch: Scratch) -> float:
    """Tells records apart between two labels, even if only their active columns were read."""
    total = 0.0
    for label in range(scratch.inputs.shape[1]):
        total += scratch.inputs[PROMPT_BLEND, label, FIRST_TABLE]
    return total


@inlined
def _note(log: AnswerLog, number: int) -> Any:
    return log.notes[number & _NOTES - 1]


@inlined
def _slot(fingerprint: Any) -> Any:
    return fingerprint >> np.uint64(32) & np.uint64(_NOTES - 1)


@inlined
def _find(log: AnswerLog, fingerprint: Any, after: int) -> int:
    """The oldest note after `after` that waits for this record's label, or 0."""
    number, found = log.slots[_slot(fingerprint)], 0
    for _ in range(_LONGEST_SEARCH):
        if number <= max(after, log.status[0]["noted"] - _NOTES):
            break
        note = _note(log, number)
        if note["fingerprint"] == fingerprint and note["label"] != _SKIPPED:
            if note["label"] != _NO_LABEL:
                break
            found = number
        number = note["previous"]
    return found


@inlined
def next_staleness(log: AnswerLog) -> int:
    """How many different records have been asked about since the last label, up to a limit."""
    return log.status[0]["noted"] - log.status[0]["noted_by_last_label"]


@inlined
def note_answer(log: AnswerLog, row: Row, scratch: Scratch) -> int:
    """Note the record last scored. Returns its staleness when first asked since the last label."""
    status, fingerprint, staleness = log.status[0], _fingerprint(row), next_staleness(log)
    number = _find(log, fingerprint, status["noted_by_last_label"]) if staleness else 0
    if not number and staleness < _MOST_BETWEEN_LABELS:
        status["noted"] = number = status["noted"] + 1
        status["waiting"] += 1
        note, slot, inputs = _note(log, number), _slot(fingerprint), scratch.inputs[PROMPT_BLEND]
        note["fingerprint"], note["label"] = fingerprint, _NO_LABEL
        note["previous"], log.slots[slot] = log.slots[slot], number
        move(log.inputs, (number & len(log.inputs) - 1) * inputs.size, inputs, 0, inputs.size)
        at = (number & _NOTES - 1) * INPUTS
        move(log.fitted_then, at, log.experts.weights, _FITTED * INPUTS, INPUTS)
    status["last_asked"], status["last_evidence"] = number, _evidence(scratch)
    return number - 1 - status["noted_by_last_label"] if number else staleness


@inlined
def timing_for(log: AnswerLog, staleness: int) -> int:
    """PROMPT or LATE if labels have been coming so for answers as stale as this, else UNASKED."""
    status = log.status[0]
    if status["last_label"] == PROMPT:
        return UNASKED if staleness else PROMPT
    is_usual = staleness <= 2 * status["longest_gap"] <= 2 * c.LONGEST_GAP
    return status["last_label"] if is_usual else UNASKED


@inlined
def note_label(
    log: AnswerLog, row: Row, scratch: Scratch, label: int, weight: float, is_answered: bool
) -> bool:
    """Find out how this label came, and give it to its note. Returns whether it came late.

    Its record has just been scored. `is_answered` means that the record is being answered too, as
    a row of `predict_learn_many` is.
    """
    status, gap = log.status[0], next_staleness(log)
    status["last_label"] = PROMPT if is_answered else UNASKED
    follows = status["last_asked"] > 0 and status["last_evidence"] == _evidence(scratch)
    # Where records repeat, a late label is sometimes by chance for one like the last asked about.
    if follows and status["share_apart"] < 0.2:
        status["last_label"], _note(log, status["last_asked"])["label"] = PROMPT, _SKIPPED
        status["waiting"] -= 1
    found = _find(log, _fingerprint(row), signed(0)) if status["waiting"] else 0
    if found and found == status["last_asked"]:  # Its evidence changed, as a new class's does.
        status["last_label"], _note(log, found)["label"] = PROMPT, _SKIPPED
        status["waiting"], follows, found = status["waiting"] - 1, True, 0
    elif found:
        note = _note(log, found)
        status["last_label"], note["label"], note["weight"] = LATE, label, weight
        status["longest_lag"] = max(0.999 * status["longest_lag"], status["noted"] - found)
        status["waiting"] -= 1
    if gap:
        status["longest_gap"] = max(0.98 * status["longest_gap"], gap)
    if found or (follows and status["share_apart"] > 1e-9):
        status["share_apart"] += ((not follows) - status["share_apart"]) / 16
    status["noted_by_last_label"], status["last_asked"] = status["noted"], 0
    return found > 0


@outlined
def judge_experts(model: Any) -> None:
    """Go through the notes in the order of the answers, once even a slow label should have come.

    In the order of the labels, a class that is quick or comes in lumps would mislead the experts.
    """
    state = borrow(model)
    log, proba, work = state.log, state.scratch.proba[PROMPT_BLEND], state.scratch.work
    status, ring = log.status[0], len(log.inputs)
    due = status["noted"] - min(int(status["longest_lag"]), ring * 7 // 8)
    for number in range(max(status["taught"], status["noted"] - ring) + 1, due + 1):
        note, inputs = _note(log, number), log.inputs[number & ring - 1]
        label, weight = signed(note["label"]), np.float64(note["weight"])
        if label >= 0:
            for expert in range(_EXPERTS):
                then = log.fitted_then[number & _NOTES - 1]
                blend(then if expert == _FITTED else log.experts.weights[expert], inputs, proba)
                loss = -math.log(max(proba[label], math.exp(-c.EXPERT_WORST_LOSS)))
                log.losses[expert] = log.losses[expert] * c.EXPERT_LOSS_KEPT + loss * min(weight, 1)
            blend(log.experts.weights[_FITTED], inputs, proba)
            newton_step(log.experts, signed(_FITTED), inputs, proba, label, weight, work)
    status["taught"] = max(status["taught"], due)

    mixture, least, total = work[0], min(log.losses[0], log.losses[1], log.losses[2]), 0.0
    for expert in range(_EXPERTS):
        mixture[expert] = _PRIORS[expert] * math.exp(c.EXPERT_RATE * (least - log.losses[expert]))
        total += mixture[expert]
    for at in range(INPUTS):
        log.late_blend[at] = 0.0
        for expert in range(_EXPERTS):
            log.late_blend[at] += mixture[expert] / total * log.experts.weights[expert, at]
