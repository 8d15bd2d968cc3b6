"""Change points in a curve of sorted scores, by PELT (Killick, Fearnhead and Eckley, 2012)."""

import math

import numpy as np

from nbstream.arrays import Array
from nbstream.jit import inlined, kernel

_VARIANCE_FLOOR = 1e-11
# Exact PELT grows faster than the curve. Past this length only some places may be cuts:
# the first few hundred ranks, where a cut matters to the feature, and then a geometric grid.
_LONGEST_EXACT = 1024
_EXACT_HEAD, _GEOMETRIC_TAIL = 256, 512


@inlined
def _cost(length: float, squares: float) -> float:
    return length * math.log(max(squares / length, _VARIANCE_FLOOR))


@kernel
def _search(places: Array, squares: Array, penalty: float, min_size: int) -> Array:
    """For each place, where the last segment starts in the best partition that ends there."""
    count = len(places)
    best, previous = np.full(count, np.inf), np.zeros(count, np.int64)
    starts, totals = np.zeros(count, np.int64), np.zeros(count)
    expiry = np.full(count, np.inf)
    best[0], alive = -penalty, 1
    for end in range(1, count):
        kept = 0
        for start in starts[:alive]:
            if places[end] >= expiry[start]:
                continue
            length = places[end] - places[start]
            starts[kept], totals[kept] = start, -np.inf
            if length >= min_size:
                totals[kept] = best[start] + _cost(length, squares[end] - squares[start])
                if totals[kept] + penalty < best[end]:
                    best[end], previous[end] = totals[kept] + penalty, start
            kept += 1
        for at in range(kept):
            # A beaten start stays until `end` can itself start a segment: pruning it at once
            # is what makes other implementations miss the optimum when min_size > 1.
            # Near the floor, splitting a segment can cost more, and the proof fails too.
            start = starts[at]
            floored = squares[end] - squares[start] < places[-1] * _VARIANCE_FLOOR
            if totals[at] > best[end] and not floored:
                expiry[start] = min(expiry[start], places[end] + min_size)
        starts[kept] = end
        alive = kept + (best[end] < np.inf)
    return previous


def change_points(
    curve: Array, penalty: float | None = None, min_size: int = 2, exact: bool = False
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
    previous = _search(places, squares, penalty, min_size)
    cuts, at = [], previous[-1]
    while at:
        cuts.append(int(places[at]))
        at = previous[at]
    return cuts[::-1]
