"""The bins of a numeric column. A column starts with one, and `selection.binning` cuts the rest."""

import math
from typing import Any

import numpy as np

from nbstream._native.jit import inlined
from nbstream._native.simd import count_below
from nbstream.arrays import Array

BINS = 16
LARGEST = 1e100  # Numbers are clipped to this, so that their squares stay finite.
_FARTHEST_Z = 3.0

# The fields of a column. Bin i holds the numbers up to `edges[i]`, and from the last bin in use
# the edges are infinite. `bins` is how many have an entry, and `inverse_sd` is 0 with no spread.
OF_A_COLUMN: dict[str, Any] = {
    "bins": "i4",
    "mean": "f8",
    "inverse_sd": "f8",
    "edges": ("f8", BINS),
}


@inlined
def begin(column: np.void, bins: Array, entry: int) -> None:
    """Give a column its first bin. `bins` holds the entry of each of its bins."""
    for place in range(BINS):
        column["edges"][place] = math.inf
    bins[0], column["bins"] = entry, 1


@inlined
def locate(column: np.void, number: float) -> int:
    return min(count_below(column["edges"], number), column["bins"] - 1)


@inlined
def standardise(column: np.void, number: float) -> float:
    return min(_FARTHEST_Z, max(-_FARTHEST_Z, (number - column["mean"]) * column["inverse_sd"]))
