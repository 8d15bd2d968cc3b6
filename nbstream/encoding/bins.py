"""Bins for one numeric column, drawn from its past alone.

A column starts as one bin. A bin that fills splits at its mean, and once there are BINS of
them the emptiest neighbours merge to pay for the split, so the bins follow the data.
"""

import math
from typing import Any

import numpy as np

from nbstream._native.jit import called, inlined
from nbstream._native.simd import count_below
from nbstream.arrays import Array, record

BINS = 16
LARGEST = 1e100  # Numbers are clipped to this, so that their squares stay finite.
NONE = -1

# Bin i holds the numbers up to `edges[i]`. From the last bin on, the edges are infinite.
# `sharpness` is 1 over the numbers' standard deviation, or 0 while they have none.
OF_A_COLUMN: dict[str, Any] = {
    "bins": "i4",
    "numbers": "i8",
    "mean": "f8",
    "variance": "f8",
    "sharpness": "f8",
    "edges": ("f8", BINS),
}
# `mass` fades; the rest dates from the bin's last split.
BIN = record(low="f8", high="f8", total="f8", count="i8", mass="f4", entry="u4")

_ENOUGH_TO_SPLIT, _ENOUGH_TO_MOVE = 8, 32  # Powers of two.
_MASS_HALF_LIFE = 1024
_MOMENTS_MEMORY = 1000
_FARTHEST_Z, _WILDEST_Z = 3.0, 30.0


@inlined
def _restart(bin_: np.void) -> None:
    bin_["count"], bin_["total"] = 0, 0.0
    bin_["low"], bin_["high"] = math.inf, -math.inf


@inlined
def begin(column: np.void, bins: Array, entry: int) -> None:
    for place in range(BINS):
        column["edges"][place] = math.inf
    bins[0]["entry"], column["bins"] = entry, 1
    _restart(bins[0])


@inlined
def locate(column: np.void, number: float) -> int:
    return min(count_below(column["edges"], number), column["bins"] - 1)


@inlined
def standardise(column: np.void, number: float) -> float:
    return min(_FARTHEST_Z, max(-_FARTHEST_Z, (number - column["mean"]) * column["sharpness"]))


@inlined
def observe(column: np.void, bins: Array, place: int, number: float) -> bool:
    """Take note of a number. Returns whether its bin could now be split."""
    column["numbers"] += 1
    is_young = column["numbers"] < _MOMENTS_MEMORY
    rate = 1 / column["numbers"] if is_young else 1 / _MOMENTS_MEMORY
    gap = number - column["mean"]
    z = abs(gap) * column["sharpness"]
    if z > _WILDEST_Z:
        gap *= _WILDEST_Z / z  # One wild value must not flatten every later z.
    column["mean"] += rate * gap
    column["variance"] = variance = (1 - rate) * (column["variance"] + rate * gap * gap)
    if is_young or z > _FARTHEST_Z or not z or column["numbers"] & 7 == 0:  # Or it barely moved.
        column["sharpness"] = 1 / math.sqrt(variance) if variance > 0 else 0.0

    bin_ = bins[np.uint64(place)]
    bin_["mass"] += np.float32(1)
    bin_["count"] += 1
    bin_["total"] += number
    bin_["low"], bin_["high"] = min(bin_["low"], number), max(bin_["high"], number)
    if column["numbers"] % _MASS_HALF_LIFE == 0:
        for other in range(column["bins"]):
            bins[other]["mass"] = 0.5 * bins[other]["mass"] if bins[other]["mass"] > 1e-6 else 0.0
    enough = _ENOUGH_TO_SPLIT if column["bins"] < BINS else _ENOUGH_TO_MOVE
    return bin_["count"] & enough - 1 == 0 and bin_["low"] < bin_["high"]


@called
def plan_split(bins: Array, used: int, place: int) -> tuple[bool, int]:
    """Whether to split the bin at `place`, and the left one of two to merge first, or NONE."""
    total, lightest, pair = 0.0, math.inf, NONE
    for left in range(used):
        total += bins[left]["mass"]
        if left + 1 < used and left != place and left + 1 != place:
            mass = bins[left]["mass"] + bins[left + 1]["mass"]
            if mass < lightest:
                lightest, pair = mass, left
    if used < BINS:
        return bins[place]["mass"] >= total / (2 * BINS), NONE
    # A clear margin, or steady data would shuffle its bins for ever.
    return bins[place]["mass"] > 3 * lightest + _ENOUGH_TO_SPLIT, pair


@called
def merge(column: np.void, bins: Array, left: int) -> None:
    """Let the bin at `left` take in its right neighbour."""
    kept, gone, edges = bins[left], bins[left + 1], column["edges"]
    kept["low"], kept["high"] = min(kept["low"], gone["low"]), max(kept["high"], gone["high"])
    kept["total"] += gone["total"]
    kept["count"] += gone["count"]
    kept["mass"] += gone["mass"]
    column["bins"] -= 1
    edges[left] = edges[left + 1]
    for place in range(left + 1, column["bins"]):
        bins[place], edges[place] = bins[place + 1], edges[place + 1]


@called
def split(column: np.void, bins: Array, place: int, entry: int) -> None:
    """Cut the bin at `place` in two; the upper half is counted under `entry`."""
    edges = column["edges"]
    for moved in range(column["bins"], place, -1):
        bins[moved], edges[moved] = bins[moved - 1], edges[moved - 1]
    column["bins"] += 1
    lower, upper = bins[place], bins[place + 1]
    mean = lower["total"] / lower["count"]
    edges[place] = mean if lower["low"] <= mean < lower["high"] else lower["low"]
    upper["entry"] = entry
    lower["mass"] = upper["mass"] = lower["mass"] / 2
    _restart(lower)
    _restart(upper)
