"""A random order for a whole table that depends on what its rows hold, not on where they stand."""

import numpy as np

from nbstream._native.jit import lean_kernel
from nbstream.arrays import Array
from nbstream.inputs.cells import Batch, Chunk, is_empty, row_of
from nbstream.inputs.hashing import mix

_MOST_REPEATS = 10  # On average. Larger weights stay weights.


@lean_kernel
def _hash_rows(chunk: Chunk, keys: Array) -> None:
    """Add to `keys[i]` a hash of row i's cells, whatever their order."""
    for row in range(len(chunk.bounds) - 1):
        _, names, cells, _ = row_of(chunk, row)
        for at in range(len(cells)):
            if not is_empty(cells[at]):
                keys[row] += mix(names[at]["key"], cells[at]["key"])


@lean_kernel
def _part_twins(keys: Array, seed: int) -> None:
    """Give each of these sorted keys a new one, which differs between equal keys."""
    before, nth = keys[0], 0
    for at in range(len(keys)):
        before, nth = keys[at], (nth + 1) * (keys[at] == before)
        keys[at] = mix(mix(before, seed), nth)


def shuffled(batch: Batch, labels: Array, weights: Array, seed: int) -> tuple[Array, Array]:
    """The rows to learn, in order, and their weights. `labels` is each row's class, as a number.

    A small whole weight becomes that many rows, so it teaches just what repeating the row would.
    """
    keys, done = labels.astype(np.uint64), 0
    for chunk in batch.chunks():
        _hash_rows(chunk, keys[done:])
        done += len(chunk.bounds) - 1
    rows = keys.argsort()
    if (weights % 1 == 0).all() and weights.mean() <= _MOST_REPEATS:
        rows, weights = rows.repeat(weights[rows].astype(np.int64)), np.ones(len(weights))
    _part_twins(keys := keys[rows], seed)
    rows = rows[keys.argsort()]
    return rows, weights[rows]
