"""Working space that the kernel needs for any kind of model."""

from typing import NamedTuple, Self

import numpy as np

from nbstream.arrays import Array
from nbstream.encoding.cells import CELL
from nbstream.encoding.encoder import ITEM

# What a step returns. After DONE and CHORES the record has been dealt with. After the others
# nothing has been counted, and it is to be sent again. The encoder gives these, negated.
DONE, CHORES, NO_ROOM, TOO_WIDE, UNUSUAL = range(5)
FIRST_WIDTH = 64


class Rows(NamedTuple):
    """What to do with each row of a chunk, and where its answers go.

    A weight above 0 learns the row, and one below 0 unlearns it. If `proba` has no rows,
    nobody wants the answers.
    """

    labels: Array
    weights: Array
    proba: Array
    choices: Array

    @classmethod
    def of(cls, labels: Array, weights: Array, classes: int, answered: bool = True) -> Self:
        rows = len(labels) * answered
        return cls(labels, weights, np.empty((rows, classes)), np.empty(rows, np.int64))


class Desk(NamedTuple):
    items: Array
    width: Array  # How many items the last record had.
    proba: Array  # class
    # What it costs to miss each class. If `balanced`, the kernel keeps these up to date.
    costs: Array
    balanced: Array
    # A batch of one row, for a record that comes alone.
    cells: Array
    bounds: Array
    alone: Rows

    @classmethod
    def sized(cls, width: int, classes: int) -> Self:
        return cls(
            np.zeros(width, ITEM),
            np.zeros(1, np.int64),
            np.zeros(classes),
            np.ones(classes),
            np.zeros(1, bool),
            np.zeros(width, CELL),
            np.zeros(2, np.int64),
            Rows.of(np.zeros(1, np.int64), np.zeros(1), classes),
        )
