"""Fitting a `StreamingNB` to a table that is all there, which allows more than a stream does."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from nbstream._native.jit import lean_kernel
from nbstream.arrays import Array
from nbstream.encoding.bins import BINS
from nbstream.inputs.cells import Batch, Chunk, is_empty, row_of
from nbstream.inputs.frames import FrameBatch
from nbstream.inputs.hashing import mix
from nbstream.models.batches import is_frame, read_batch
from nbstream.models.streaming import StreamingNB
from nbstream.streaming.replay import refit

_MOST_REPEATS = 10  # On average. Larger weights stay weights.
_MOST_ROWS, _MOST_CELLS = 200_000, 1 << 24  # In the window.
_PASSES = 5  # Over the window, once every row has been counted.
_FEWEST_ROWS, _MOST_UNIQUE, _LEAST_Z = 1000, 0.01, 3.0


@lean_kernel
def _hash_rows(chunk: Chunk, keys: Array) -> None:
    """Add to `keys[i]` a hash of row i's cells, whatever their order."""
    for row in range(len(chunk.bounds) - 1):
        _, names, cells, _ = row_of(chunk, row)
        for at in range(len(cells)):
            if not is_empty(cells[at]):
                keys[row] += mix(names[at]["key"], cells[at]["key"])


@lean_kernel
def _separate_equals(keys: Array, seed: int) -> None:
    """Give each of these sorted keys a new one, which differs between equal keys."""
    before, nth = keys[0], 0
    for at in range(len(keys)):
        before, nth = keys[at], (nth + 1) * (keys[at] == before)
        keys[at] = mix(mix(before, seed), nth)


def _shuffled(batch: Batch, labels: Array, weights: Array, seed: int) -> tuple[Array, Array]:
    """The rows to learn, in order, and their weights. `labels` is each row's class, as a number.

    The order depends on what the rows hold, and not on where they stand.
    A small whole weight becomes that many rows, so it teaches just what repeating the row would.
    """
    keys, done = labels.astype(np.uint64), 0
    for chunk in batch.chunks():
        _hash_rows(chunk, keys[done:])
        done += len(chunk.bounds) - 1
    rows = keys.argsort()
    if (weights % 1 == 0).all() and weights.mean() <= _MOST_REPEATS:
        rows, weights = rows.repeat(weights[rows].astype(np.int64)), np.ones(len(weights))
    _separate_equals(keys := keys[rows], seed)
    rows = rows[keys.argsort()]
    return rows, weights[rows]


def _left_out_loss(groups: Array, labels: Array) -> Array:
    """Each row's log-loss, from the other rows of its group and one row's worth of the prior."""
    prior = (np.bincount(labels) / len(labels))[labels]
    _, cells, alike = np.unique(groups * (labels.max() + 1) + labels, False, True, True)
    return -np.log((alike[cells] - 1 + prior) / np.bincount(groups)[groups])


def _tells_more_exactly(numbers: Array, labels: Array) -> bool:
    """Whether a column's numbers recur, and predict better one by one than in bins.

    Prices and tariffs often do: 7,298 may mean something that neither 7,000 nor 7,430 does.
    """
    if len(numbers) < _FEWEST_ROWS:
        return False
    _, values, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(counts) <= BINS or (counts == 1).sum() > _MOST_UNIQUE * len(numbers):
        return False
    # A very common value, such as 0, gets a bin to itself and leaves the others theirs.
    mass = counts.clip(max=np.sort(counts)[:-1].sum() / BINS * 2)
    bins = ((mass.cumsum() - mass / 2) * BINS / mass.sum()).astype(np.int64)
    gain = _left_out_loss(bins[values], labels) - _left_out_loss(values, labels)
    return bool(gain.sum() > _LEAST_Z * gain.std() * len(gain) ** 0.5)


def _exact_columns(X: Any, model: StreamingNB, rows: Array, labels: Array) -> list[Hashable]:
    """The columns of numbers, with no role yet, that are better read as categories."""
    import pandas as pd

    roles = model._engine.roles
    if type(X) is not np.ndarray and not is_frame(X):
        return []
    batch = read_batch(X if is_frame(X) else pd.DataFrame(X), roles)
    found = []
    for name, numbers in batch.numbers() if isinstance(batch, FrameBatch) else ():
        own = rows[~np.isnan(numbers[rows])]
        if name not in roles.named() and _tells_more_exactly(numbers[own], labels[own]):
            found.append(name)
    return found


def fitted(
    template: StreamingNB, X: Any, y: Array, weights: Array, whole_window: bool
) -> StreamingNB:
    """A model with the template's options that has learnt these rows, whatever their order.

    With `whole_window`, its window is as long as the table, within a limit on memory.
    """
    from sklearn.utils import _safe_indexing

    batch, labels = read_batch(X, template._engine.roles), np.unique(y, return_inverse=True)[1]
    rows, weights = _shuffled(batch, labels, weights, template.seed or 0)
    exact = _exact_columns(X, template, rows, labels) if len(rows) >= _FEWEST_ROWS else []
    longest = min(len(rows), _MOST_ROWS, _MOST_CELLS // max(1, batch.width)) * whole_window
    categorical = [*(template.categorical or ()), *exact] or None
    model = template.clone({"categorical": categorical, "window": max(template.window, longest)})
    model.learn_many(_safe_indexing(X, rows), y[rows], weights)
    if len(model.classes) > 1:
        refit(model._engine.handle, _PASSES)
    return model
