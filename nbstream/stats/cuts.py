"""Where a curve of sorted scores could be cut, by PELT or by one of ruptures' searches."""

import importlib.util
import math

import numpy as np

from nbstream.arrays import Array
from nbstream.errors import InputError
from nbstream.stats.pelt import pelt

_FROM_RUPTURES = "binseg", "bottomup", "window"
METHODS = "pelt", "fdr", *_FROM_RUPTURES

# An exact search grows faster than the curve. Past this length only some places may be cuts:
# the first ranks, where a cut matters to the feature, and then a geometric grid.
_LONGEST_EXACT = 1024


def check_installed(method: str | None) -> None:
    """Raise an `InputError` if this method needs ruptures, and that is missing."""
    if method in _FROM_RUPTURES and not importlib.util.find_spec("ruptures"):
        raise InputError(
            f"the search {method!r} needs the package ruptures, which is installed only on Python "
            "3.13 and older: use the default search, or one of those Pythons"
        )


def change_points(
    curve: Array,
    search: str = "pelt",
    penalty: float | None = None,
    min_size: int = 2,
    exact: bool = False,
    grid: int = _LONGEST_EXACT,
) -> list[int]:
    """Where the variance about the whole curve's mean changes, as R's `cpt.var` finds it.

    Each result is the number of points before a change. The penalty defaults to log(length).
    A curve longer than `grid` is searched at three quarters of that many places, unless `exact`.

    >>> change_points(np.array([9.0, 8.0, 9.0, 1.1, 1.0, 1.0, 0.9, 1.0, 1.1, 1.0, 0.9, 1.0]))
    [3]
    """
    check_installed(search)
    length = len(curve)
    if length < 2 * min_size or curve.min() == curve.max():
        return []
    if exact or length <= grid:
        places = np.arange(length + 1)
    else:
        head = grid // 4
        tail = head * (length / head) ** np.linspace(0, 1, 2 * head)
        places = np.union1d(np.arange(head), tail.round().astype(np.int64))
    squares = np.concatenate([[0.0], np.square(curve - curve.mean()).cumsum()])[places]
    penalty = math.log(length) if penalty is None else float(penalty)
    if search == "pelt":
        return places[pelt(places, squares, penalty, min_size)].tolist()
    from nbstream.stats.searches import approximate  # ruptures takes a second to import.

    return places[approximate(search, places, squares, penalty, min_size)].tolist()


def thinned(cuts: list[int], most: int) -> list[int]:
    if len(cuts) <= most:
        return cuts
    return [cuts[at] for at in np.linspace(0, len(cuts) - 1, most).round().astype(int)]
