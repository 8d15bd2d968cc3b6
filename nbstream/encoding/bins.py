"""Bins for one numeric column, drawn from its past alone.

A column starts as one bin. A bin that fills splits at its mean, and once there are BINS of
them the emptiest neighbours merge to pay for the split, so the bins follow the data.
"""

import math

import numpy as np

from nbstream.arrays import Array, record
from nbstream.jit import called, inlined, signed

BINS = 16
LARGEST = 1e100  # Numbers are clipped to this, so that their squares stay finite.
NONE = -1

# A bin holds the numbers up to `edge`. `mass` fades; the rest dates from its last split.
BIN = record(edge="f8", low="f8", high="f8", total="f8", count="f8", mass="f4", entry="u4")

_ENOUGH_TO_SPLIT = 8
_MASS_HALF_LIFE = 1024
_MOMENTS_MEMORY = 1000
_FARTHEST_Z = 3.0


@inlined
def restart(bin_: np.void) -> None:
    bin_["count"] = bin_["total"] = 0.0
    bin_["low"], bin_["high"] = math.inf, -math.inf


@inlined
def locate(bins: Array, used: int, number: float) -> int:
    place = 0
    for other in range(used - 1):  # Counting has no branch to mispredict, as a search would.
        place += number > bins[other]["edge"]
    return place


@inlined
def standardise(column: np.void, number: float) -> float:
    if column["variance"] <= 0:
        return 0.0
    z = (number - column["mean"]) / math.sqrt(column["variance"])
    return min(_FARTHEST_Z, max(-_FARTHEST_Z, z))


@inlined
def observe(column: np.void, bins: Array, place: int, number: float) -> bool:
    """Take note of a number. Returns whether its bin could now be split."""
    column["numbers"] += 1
    rate = 1.0 / min(column["numbers"], _MOMENTS_MEMORY)
    gap = number - column["mean"]
    if column["variance"] > 0:
        # One wild value must not flatten every later z.
        reach = 30 * math.sqrt(column["variance"])
        gap = min(reach, max(-reach, gap))
    column["mean"] += rate * gap
    column["variance"] = (1 - rate) * (column["variance"] + rate * gap * gap)

    bin_ = bins[place]
    bin_["mass"] += 1
    bin_["count"] += 1
    bin_["total"] += number
    bin_["low"], bin_["high"] = min(bin_["low"], number), max(bin_["high"], number)
    if column["numbers"] % _MASS_HALF_LIFE == 0:
        for other in range(column["bins"]):
            bins[other]["mass"] = 0.5 * bins[other]["mass"] if bins[other]["mass"] > 1e-6 else 0.0
    return signed(bin_["count"]) % _ENOUGH_TO_SPLIT == 0 and bin_["low"] < bin_["high"]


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
def merge(bins: Array, used: int, left: int) -> None:
    """Let the bin at `left` take in its right neighbour."""
    kept, gone = bins[left], bins[left + 1]
    kept["edge"] = gone["edge"]
    kept["low"], kept["high"] = min(kept["low"], gone["low"]), max(kept["high"], gone["high"])
    kept["total"] += gone["total"]
    kept["count"] += gone["count"]
    kept["mass"] += gone["mass"]
    for place in range(left + 1, used - 1):
        bins[place] = bins[place + 1]


@called
def split(bins: Array, used: int, place: int, entry: int) -> None:
    """Cut the bin at `place` in two; the upper half is counted under `entry`."""
    for moved in range(used, place, -1):
        bins[moved] = bins[moved - 1]
    lower, upper = bins[place], bins[place + 1]
    mean = lower["total"] / lower["count"]
    lower["edge"] = mean if lower["low"] <= mean < lower["high"] else lower["low"]
    upper["entry"] = entry
    lower["mass"] = upper["mass"] = lower["mass"] / 2
    restart(lower)
    restart(upper)
