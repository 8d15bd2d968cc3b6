"""Levels for the numeric columns of a fixed table."""

import math
from typing import Any

import numpy as np

from nbstream._native.jit import inlined, kernel
from nbstream.arrays import Array
from nbstream.inputs.matrices import is_sparse

MOST_LEVELS = 8  # A column with no more distinct numbers than this keeps them as its levels.


@inlined
def _at_rank(stored: Array, negatives: int, zeros: int, rank: int) -> float:
    if rank < negatives:
        return stored[rank]
    return 0.0 if rank < negatives + zeros else stored[rank - zeros]


@kernel
def _cut(ordered: Array, starts: Array, rows: int) -> Array:
    """Column j is `ordered[starts[j]:starts[j + 1]]`, sorted, and zeros to make up `rows`."""
    edges = np.full((len(starts) - 1, MOST_LEVELS - 1), np.inf)
    for j in range(len(edges)):
        stored = ordered[starts[j] : starts[j + 1]]
        zeros = rows - len(stored)
        stored = stored[: np.searchsorted(stored, np.inf, side="right")]  # NaN is sorted last.
        negatives, count = int(np.searchsorted(stored, 0.0)), len(stored) + zeros
        rank = found = 0
        while rank < count and found < MOST_LEVELS:
            value = _at_rank(stored, negatives, zeros, rank)
            rank = int(np.searchsorted(stored, value, side="right")) + (zeros if value >= 0 else 0)
            if rank < count and found < MOST_LEVELS - 1:
                edges[j, found] = value
            found += 1
        if rank == count:
            continue
        found = 0
        edges[j].fill(np.inf)
        for quarter in range(1, 4):
            place = (count - 1) * quarter / 4
            low = _at_rank(stored, negatives, zeros, math.floor(place))
            high = _at_rank(stored, negatives, zeros, math.ceil(place))
            value = low + (high - low) * (place % 1) if math.isfinite(high - low) else low
            if not found or value > edges[j, found - 1]:
                edges[j, found] = value
                found += 1
    return edges


def edges_of(values: Any) -> Array:
    """column × edge, padded with infinity. A level holds the numbers up to its edge."""
    rows, columns = values.shape
    if is_sparse(values):
        values = values.tocsc()
        owners = np.repeat(np.arange(columns), np.diff(values.indptr))
        ordered, starts = values.data[np.lexsort((values.data, owners))], values.indptr
        return _cut(ordered.astype(float), starts.astype(np.int64), rows)
    if values.dtype.kind in "biu":
        low, high = values.min(0).astype(float)[:, None], values.max(0).astype(float)[:, None]
        if (high - low).max() < MOST_LEVELS:  # Codes, such as genotypes, need no sorting.
            edges = low + np.arange(MOST_LEVELS - 1)
            return np.where(edges < high, edges, np.inf)
    ordered = np.array(values.T, float, order="C")
    ordered.sort()
    return _cut(ordered.reshape(-1), np.arange(columns + 1) * rows, rows)
