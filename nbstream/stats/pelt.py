"""Change points in a curve of sorted scores, by PELT (Killick, Fearnhead and Eckley, 2012)."""

import math

import numpy as np

from nbstream._native.jit import inlined, kernel
from nbstream.arrays import Array

_VARIANCE_FLOOR = 1e-11


@inlined
def segment_cost(length: float, squares: float) -> float:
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
                totals[kept] = best[start] + segment_cost(length, squares[end] - squares[start])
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


def pelt(places: Array, squares: Array, penalty: float, min_size: int) -> list[int]:
    """The best cuts among `places`, as indices into it. `squares` are their prefix sums."""
    previous = _search(places, squares, penalty, min_size)
    cuts, at = [], previous[-1]
    while at:
        cuts.append(at)
        at = previous[at]
    return cuts[::-1]
