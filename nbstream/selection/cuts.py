"""Where a curve of sorted scores could be cut, by PELT or by one of ruptures' searches."""

import math

import numpy as np

from nbstream.arrays import Array
from nbstream.selection.pelt import pelt

METHODS = "pelt", "fdr", "binseg", "bottomup", "window"

# An exact search grows faster than the curve. Past this length only some places may be cuts:
# the first few hundred ranks, where a cut matters to the feature, and then a geometric grid.
_LONGEST_EXACT = 1024
_EXACT_HEAD, _GEOMETRIC_TAIL = 256, 512


def change_points(
    curve: Array,
    search: str = "pelt",
    penalty: float | None = None,
    min_size: int = 2,
    exact: bool = False,
) -> list[int]:
    """Where the variance about the whole curve's mean changes, as R's `cpt.var` finds it.

    Each result is the number of points before a change. The penalty defaults to log(length).
    A long curve is searched on a grid, unless `exact`.

    >>> change_points(np.array([9.0, 8.0, 9.0, 1.1, 1.0, 1.0, 0.9, 1.0, 1.1, 1.0, 0.9, 1.0]))
    [3]
    """
    length = len(curve)
    if length < 2 * min_size or curve.min() == curve.max():
        return []
    if exact or length <= _LONGEST_EXACT:
        places = np.arange(length + 1)
    else:
        tail = np.geomspace(_EXACT_HEAD, length, _GEOMETRIC_TAIL).round().astype(np.int64)
        places = np.union1d(np.arange(_EXACT_HEAD), tail)
    squares = np.concatenate([[0.0], np.square(curve - curve.mean()).cumsum()])[places]
    penalty = math.log(length) if penalty is None else float(penalty)
    if search == "pelt":
        return places[pelt(places, squares, penalty, min_size)].tolist()
    from nbstream.selection.searches import approximate  # ruptures takes a second to import.

    return places[approximate(search, places, squares, penalty, min_size)].tolist()


def thinned(cuts: list[int], most: int) -> list[int]:
    if len(cuts) <= most:
        return cuts
    return [cuts[at] for at in np.linspace(0, len(cuts) - 1, most).round().astype(int)]
