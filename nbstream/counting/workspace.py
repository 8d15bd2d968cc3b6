"""Working space that the kernel needs for any kind of model."""

from typing import NamedTuple, Self

import numpy as np

from nbstream.arrays import Array
from nbstream.encoding.items import ITEM

FIRST_WIDTH = 64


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
    width: Array  # How many items the last record had.
    proba: Array  # class
    # What it costs to miss each class. If `balanced`, the kernel keeps these up to date.
    costs: Array
    balanced: Array

    @classmethod
    def sized(cls, width: int, classes: int) -> Self:
        counters = np.zeros(1, np.int64), np.zeros(classes), np.ones(classes), np.zeros(1, bool)
        return cls(np.zeros(width, ITEM), *counters)
