"""How far to trust each table and each column, learnt by following the log-loss."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.jit import inlined, unrolled
from nbstream._native.simd import double, load, root, single, store
from nbstream.arrays import Array, record, resized, with_room
from nbstream.counting.maths import likeliest
from nbstream.counting.tables import TABLES

# The shared weights: one for each table, the log prior, how the recent prior differs, and all
# that the columns' own offsets and slopes add, which is only noise on some streams.
PRIOR, RECENT_PRIOR, OFFSETS, SLOPES = range(TABLES, 2 * TABLES)
SHARED = 2 * TABLES
_AT_FIRST = (0.45, 0.4, 0.0, 0.0, 1.0, 0.0, 0.5, 0.5)

# There is a set of them for each timing of the labels. ODDS is log odds of LATE against PROMPT.
PROMPT, LATE, ODDS = range(3)
# `shows`: neighbouring records are alike, so that a late one can be told.
_LATENESS = record(lessons="i8", shows="?")

_DOUBT = np.array([0.1] * OFFSETS + [0.3] * 2)  # Their variance before any record.
_WANDER = 1e-6  # The variance that each record adds, so that they never stop adapting.
_OFFSET_RATE = 0.2
_LEFT_TO_SHARED = 0.85
_SLOPE_RATE = 0.5
_BIAS_RATE = 0.1
# Squared gradients fade too, or a long stream would stop adapting.
_SQUARES_KEPT = np.float32(0.9995)
_TINY = np.float32(1e-12)  # Keeps them from fading into denormal numbers, which are slow.
_BY_COLUMN = "offsets", "slopes", "likeness"


class Weights(NamedTuple):
    """An axis of length 2 holds a weight and then AdaGrad's sum of its squared gradients."""

    shared: Array  # timing × SHARED
    doubt: Array  # timing × SHARED × SHARED: their covariance
    offsets: Array  # column × 2 × table
    slopes: Array  # column × class × 2: for a number's z, since bins alone are coarse
    biases: Array  # class × (for a record with no evidence, with some) × 2
    likeness: Array  # column × (timing, ODDS) × (its value differed from the last, was the same)
    lateness: Array

    @classmethod
    def fresh(cls) -> Self:
        return cls(
            np.array([_AT_FIRST] * 2),
            np.array([np.diag(_DOUBT)] * 2),
            np.zeros((0, 2, TABLES), np.float32),
            np.zeros((0, 0, 2), np.float32),
            np.zeros((0, 2, 2), np.float32),
            np.zeros((0, 3, 2), np.float32),
            np.zeros(1, _LATENESS),
        )

    @staticmethod
    def shapes(columns: int, classes: int) -> list[tuple[int, ...]]:
        per_column = [(columns, 2, TABLES), (columns, classes, 2)]
        return [
            (2, SHARED),
            (2, SHARED, SHARED),
            *per_column,
            (classes, 2, 2),
            (columns, 3, 2),
            (1,),
        ]

    def with_class(self) -> Self:
        classes = len(self.biases) + 1
        return self._replace(
            slopes=resized(self.slopes, classes, axis=1), biases=resized(self.biases, classes)
        )

    def with_room(self, columns: int) -> Self:
        return self._replace(
            **{name: with_room(getattr(self, name), columns) for name in _BY_COLUMN}
        )

    def loosen(self) -> None:
        """Take large steps again, as at the start."""
        self.doubt[:] += np.diag(_DOUBT) / 10

    def subset(self, columns: Array | slice) -> Self:
        return self._replace(**{name: getattr(self, name)[columns] for name in _BY_COLUMN})


@inlined
def evidence_at(witness: int, label: int, classes: int) -> int:
    """Where a sheet's `evidence` has this quad. The first class has none."""
    return (witness * (classes - 1) + label - 1) * TABLES


@inlined
def _adagrad(pair: Array, gradient: Any, rate: Any) -> None:
    pair[1] = pair[1] * _SQUARES_KEPT + gradient * gradient + _TINY
    pair[0] -= rate * gradient / np.sqrt(pair[1] + np.float32(1))


@inlined
def _times_doubt(doubt: Array, vector: Array, product: Array) -> float:
    """Sets `product`, and returns its dot product with `vector`."""
    head, tail = double(0), double(0)
    for i in range(SHARED):
        head = head + load(doubt, i * SHARED) * vector[i]
        tail = tail + load(doubt, i * SHARED + TABLES) * vector[i]
    store(product, 0, head)
    store(product, TABLES, tail)
    total = 0.0
    for i in range(SHARED):
        total += product[i] * vector[i]
    return max(total, 0.0)  # Rounding could make it negative once the doubt is nearly singular.


@unrolled
def follow_shared(
    weights: Weights, timing: int, sheet: Any, label: int, weight: float, classes: int
) -> None:
    """An online Newton step. The tables nearly agree, which stalls a first-order method.

    The curvature is taken between the likeliest class and the rest, whatever the label. If it
    came from the gradient, a rare class's steps would be damped and the others' would not.
    """
    shared, doubt, proba, inputs = (
        weights.shared[timing],
        weights.doubt[timing],
        sheet.proba,
        sheet.inputs,
    )
    gradient, bend, direction = sheet.gradient[0], sheet.gradient[1], sheet.gradient[2]
    top, steepness = likeliest(proba, classes), 1.0
    for i in range(SHARED):
        mean = 0.0
        for other in range(classes):
            mean += proba[other] * inputs[other, i]
        gradient[i], bend[i] = (mean - inputs[label, i]) * weight, inputs[top, i] - mean
    fisher = weight * proba[top] / max(1 - proba[top], 1e-9)
    for i in range(SHARED):
        steepness += bend[i] * bend[i] * fisher
    settled = fisher / (1 + fisher * _times_doubt(doubt, bend, direction))
    head, tail = load(direction, 0), load(direction, TABLES)
    for i in range(SHARED):
        row_head = load(doubt, i * SHARED) - head * (direction[i] * settled)
        row_tail = load(doubt, i * SHARED + TABLES) - tail * (direction[i] * settled)
        store(doubt, i * SHARED, row_head)
        store(doubt, i * SHARED + TABLES, row_tail)
        doubt[i, i] += _WANDER / steepness if doubt[i, i] < _DOUBT[i] else 0.0
    # A confident mistake is on the flat of the loss, where a whole step would overshoot.
    gain = _times_doubt(doubt, gradient, direction)
    step = min(1.0, -0.5 * math.log(max(proba[label], 1e-9)) / max(gain, 1e-30))
    for i in range(SHARED):
        shared[i] -= step * direction[i]
    for i in OFFSETS, SLOPES:  # Below zero, their own steps would lead the wrong way.
        shared[i] = max(shared[i], 0.0)


@unrolled
def _gather_pulls(sheet: Any, errors: Array, classes: int) -> Any:
    """Put the gradient of each speaking column's offsets on the sheet. Returns their sum."""
    total, pull, heard, used, speaker = double(0), single(0), False, sheet.used[0], 0
    for at in range(used):
        witness, own = sheet.witnesses[at], single(0)
        for label in range(1, classes):
            evidence = load(sheet.evidence, evidence_at(at, label, classes))
            own = own + evidence * errors[label]
        pull, heard = pull + own * witness["scale"], heard | (witness["scale"] > 0)
        if heard and (at + 1 == used or sheet.witnesses[at + 1]["column"] != witness["column"]):
            store(sheet.pulls, speaker * TABLES, pull)
            sheet.speakers[np.uint64(speaker)] = at
            total, pull, heard, speaker = total + pull, single(0), False, speaker + 1
    return total


@unrolled
def follow_loss(weights: Weights, sheet: Any, label: int, weight: float, classes: int) -> None:
    """One step down the log-loss of the record on the sheet."""
    speaking, errors = sheet.used[1], sheet.errors
    for other in range(classes):
        error = (sheet.proba[other] - (other == label)) * weight
        errors[other] = error if abs(error) > 1e-9 else 0.0
        _adagrad(weights.biases[other, min(speaking, 1)], errors[other], np.float32(_BIAS_RATE))
    if not speaking:
        return

    by_table = _gather_pulls(sheet, errors, classes)
    # What all columns ask for is mostly left to the shared weights, or copies would overshoot.
    common, damping = (
        single(by_table) / speaking * _LEFT_TO_SHARED,
        np.float32(1 / math.sqrt(speaking)),
    )
    for speaker in range(speaking):
        witness = sheet.witnesses[sheet.speakers[speaker]]
        own, pull = witness["column"] * 2 * TABLES, load(sheet.pulls, speaker * TABLES)
        squares = load(weights.offsets, own + TABLES) * _SQUARES_KEPT + (pull * pull + _TINY)
        step = (pull - common) * (np.float32(_OFFSET_RATE) * damping) / root(squares + 1)
        store(weights.offsets, own, load(weights.offsets, own) - step)
        store(weights.offsets, own + TABLES, squares)
        if witness["z"]:
            for other in range(classes):
                pair = weights.slopes[witness["column"], other]
                _adagrad(pair, errors[other] * witness["z"], np.float32(_SLOPE_RATE) * damping)

    follow_shared(weights, PROMPT, sheet, label, weight, classes)
