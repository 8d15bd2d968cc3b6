"""ruptures' approximate searches, given the cost that PELT uses."""

from typing import Self

import numpy as np
import ruptures

from nbstream.arrays import Array
from nbstream.stats.pelt import segment_cost

_WIDEST_WINDOW = 16


class _Variance(ruptures.base.BaseCost):  # type: ignore[misc]
    """Point i of the signal stands for the scores from `places[i]` to `places[i + 1]`."""

    model, min_size = "variance about the whole curve's mean", 1

    def __init__(self, places: Array, squares: Array) -> None:
        self._places, self._squares = places.tolist(), squares.tolist()

    def fit(self, signal: Array) -> Self:
        self.signal = signal
        return self

    def error(self, start: int, end: int) -> float:
        length = self._places[end] - self._places[start]
        return segment_cost(length, self._squares[end] - self._squares[start])


def approximate(
    search: str, places: Array, squares: Array, penalty: float, min_size: int
) -> list[int]:
    """Cuts among `places`, as indices into it."""
    options = {"custom_cost": _Variance(places, squares), "min_size": min_size, "jump": 1}
    if search == "window":
        options["width"] = min(_WIDEST_WINDOW, max(2 * min_size, len(places) // 4))
    kinds = {"binseg": ruptures.Binseg, "bottomup": ruptures.BottomUp, "window": ruptures.Window}
    return kinds[search](**options).fit_predict(np.diff(squares), pen=penalty)[:-1]
