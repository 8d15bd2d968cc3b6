"""Working space that the kernel needs for any kind of model."""

from typing import NamedTuple, Self

import numpy as np

from nbstream._native.jit import inlined
from nbstream.arrays import Array
from nbstream.counting.tables import LASTING
from nbstream.encoding.items import ITEM

FIRST_WIDTH = 64
# Whether and how the kernel answers a row. Rows answered in turn may be followed by their labels.
# UNLESS_LEARNT answers in turn only the rows of weight 0, as when the others bring late labels.
UNANSWERED, IN_TURN, FOR_THE_POPULATION, UNLESS_LEARNT = range(4)


class Rows(NamedTuple):
    """What to do with each row, and where its answers go.

    Row i is of the class `places[codes[i]]`, which is -1 until it is taught. A weight above 0
    learns the row, and one below 0 unlearns it.
    """

    places: Array
    codes: Array
    weights: Array
    proba: Array
    choices: Array

    @classmethod
    def of(
        cls, places: Array, codes: Array, weights: Array, classes: int, answered: bool = True
    ) -> Self:
        rows = len(codes) * answered
        return cls(places, codes, weights, np.zeros((rows, classes)), np.empty(rows, np.int64))

    def part(self, span: slice) -> Self:
        return type(self)(self.places, *(array[span] for array in self[1:]))


class Workspace(NamedTuple):
    items: Array
    width: Array  # How many items a textbook model's last record had.
    proba: Array  # class
    # What it costs to miss each class. If `balanced`, the kernel keeps these up to date.
    costs: Array
    balanced: Array

    @classmethod
    def sized(cls, width: int, classes: int) -> Self:
        counters = np.zeros(1, np.int64), np.zeros(classes), np.ones(classes), np.zeros(1, bool)
        return cls(np.zeros(width, ITEM), *counters)


@inlined
def balance_costs(workspace: Workspace, totals: Array) -> None:
    for label in range(len(totals) if workspace.balanced[0] else 0):
        workspace.costs[label] = 1 / totals[label, LASTING] if totals[label, LASTING] else 0.0


@inlined
def decide(workspace: Workspace, proba: Array, rows: Rows, row: int) -> None:
    """Answer a row with the class whose miss is expected to cost most, or the first of equals."""
    choice, stake = -1, -1.0
    for label in range(len(proba)):
        rows.proba[np.uint64(row), label], cost = proba[label], workspace.costs[label]
        if proba[label] * cost > stake:
            choice, stake = label, proba[label] * cost
    rows.choices[np.uint64(row)] = choice
