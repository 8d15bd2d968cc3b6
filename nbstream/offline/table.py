"""A fixed table as blocks of columns, each row a list of the levels that it holds."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from nbstream._native.jit import kernel, lean_kernel
from nbstream.arrays import Array, with_room
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.items import ITEM, encode
from nbstream.encoding.vocabulary import TOKEN
from nbstream.errors import InputError
from nbstream.inputs.cells import Chunk, row_of
from nbstream.inputs.frames import FrameBatch
from nbstream.inputs.matrices import is_matrix, is_sparse, unmasked
from nbstream.inputs.nested import flattened
from nbstream.inputs.roles import Roles
from nbstream.inputs.tables import column_names, flat_table
from nbstream.offline.quartiles import edges_of
from nbstream.status import NO_ROOM, TOO_WIDE

# A block's counts should stay in the processor's cache, and its copies should be small.
_MOST_COLUMNS, _MOST_CELLS = 1024, 1 << 23


class Block(NamedTuple):
    names: list[Hashable]  # feature
    columns: list[Hashable]  # feature: the column that it comes from
    owners: Array  # level: its feature
    implied: Array  # feature: the level of the rows that list none of its others, or -1
    edges: Callable[[int], Array | None]  # Where a feature's numbers were cut, if it has any.
    # (bounds, levels): row i holds `levels[bounds[i]:bounds[i + 1]]`. Made again on each call,
    # where keeping it would take more memory than the table.
    rows: Callable[[], tuple[Array, Array]]


@kernel
def _dense_levels(values: Array, edges: Array, firsts: Array, missing: int) -> Array:
    """Each number's level, flat. `values` is row × column, and `edges` edge × column.

    `firsts` is each column's first level, and NaN gets the level `missing`.
    """
    levels = np.empty(values.shape, np.uint32)
    for row in range(len(values)):
        own, found = values[row], levels[row]
        for j in range(len(firsts)):
            found[j] = firsts[j] if own[j] == own[j] else missing
        for edge in edges:
            for j in range(len(firsts)):
                found[j] += own[j] > edge[j]
    return levels.reshape(-1)


def _number_block(read: Callable[[], Any], names: list[Hashable]) -> Block:
    values = read()
    edges, is_bool = edges_of(values), values.dtype == bool
    sizes = 1 + (edges < np.inf).sum(1)
    firsts, missing = (sizes.cumsum() - sizes).astype(np.uint32), int(sizes.sum())
    edges = edges[:, : sizes.max() - 1]
    implied = firsts + (edges < 0).sum(1) if is_sparse(values) else np.full(len(names), -1)

    def rows() -> tuple[Array, Array]:
        values = read()
        if is_sparse(values):
            levels = firsts[values.indices] + (values.data[:, None] > edges[values.indices]).sum(1)
            return values.indptr.astype(np.int64), levels.astype(np.uint32)
        plain = np.ascontiguousarray(values, np.int8 if values.dtype in (bool, np.int8) else float)
        bounds = np.arange(len(values) + 1) * len(names)
        return bounds, _dense_levels(plain, edges.T.copy(), firsts, missing)

    def edges_for(j: int) -> Array | None:
        return None if is_bool else edges[j, : sizes[j] - 1]

    return Block(names, names, np.repeat(np.arange(len(names)), sizes), implied, edges_for, rows)


@lean_kernel
def _list_entries(
    encoder: Encoder, chunk: Chunk, first: int, items: Array, entries: Array, ends: Array
) -> tuple[int, int]:
    """Go on until the chunk ends or an array is full: (next row, why it stopped).

    Row i's entries go in `entries[ends[i]:ends[i + 1]]`, and `items` is scratch.
    """
    for row in range(first, len(chunk.bounds) - 1):
        width = encode(encoder, row_of(chunk, row), items, True, False)
        if width < 0 or ends[row] + width > len(entries):
            return row, width
        for at in range(width):
            entries[ends[row] + at] = items[at]["entry"]
        ends[row + 1] = ends[row] + width
    return len(chunk.bounds) - 1, 0


def _encoded_block(frame: Any, roles: Roles) -> Block:
    batch = FrameBatch(frame, roles)
    cuts = {name: edges_of(numbers[:, None])[0] for name, numbers in batch.numbers()}
    cuts = {name: edges[edges < np.inf] for name, edges in cuts.items()}
    encoder = Encoder.fresh(roles, 10**9).with_fixed_bins(cuts)
    items, levels = np.zeros(_MOST_COLUMNS, ITEM), np.zeros(0, np.uint32)
    bounds, done = np.zeros(len(batch) + 1, np.int64), 0
    for chunk in batch.chunks():
        row = 0
        while row < len(chunk.bounds) - 1:
            row, status = _list_entries(encoder, chunk, row, items, levels, bounds[done:])
            if status == -TOO_WIDE:
                items = np.zeros(2 * len(items), ITEM)
            elif status == -NO_ROOM:
                encoder = encoder.with_room(len(items))
            else:
                levels = with_room(levels, bounds[done + row] + status)
        done += row
    entries, features = encoder.vocabulary.live(), encoder.features()
    tokens = np.flatnonzero(entries["kind"][features] == TOKEN)
    implied = np.full(len(features), -1)
    implied[tokens] = len(entries) + np.arange(len(tokens))
    owners = np.concatenate([features.searchsorted(entries["feature"]), tokens])
    columns = encoder.feature_names(encoder.columns.table["entry"][entries["column"][features]])
    # A text column's own entry is no level and is never counted, so any owner will do.
    owners = owners.clip(max=len(features) - 1)
    names = encoder.feature_names(features)
    return Block(
        names, columns, owners, implied, lambda j: cuts.get(columns[j]), lambda: (bounds, levels)
    )


class Table:
    """A frame, a 2-D array, a sparse matrix or a list of dicts, by columns."""

    def __init__(self, X: Any, roles: Roles) -> None:
        if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
            X = flat_table(X, roles.ignore)
        if isinstance(X, list | tuple):
            if all(isinstance(row, dict) for row in X):
                X = pd.DataFrame([flattened(row, roles.ignore) for row in X], dtype=object)
            else:
                X = np.array(X, object)
        if is_matrix(X):
            self.names: list[Hashable] = list(range(X.shape[1]))
            X = X.tocsr() if is_sparse(X) else unmasked(X)
        elif isinstance(X, pd.DataFrame | pa.Table):
            self.names = column_names(X)
        else:
            raise InputError(f"X must be a frame or a 2-D array, not a {type(X).__name__}")
        self.X, self.rows = X, X.shape[0]

    def _values(self, places: list[int]) -> Any:
        in_a_run = places[-1] - places[0] == len(places) - 1
        columns = slice(places[0], places[-1] + 1) if in_a_run else places
        if is_sparse(self.X):
            values = self.X[:, columns]
            values.sum_duplicates()
            return values
        return self.X[:, columns] if is_matrix(self.X) else self.X.iloc[:, columns].to_numpy()

    def frame(self, places: list[int]) -> Any:
        if isinstance(self.X, pa.Table):
            return self.X.select(places)
        if isinstance(self.X, pd.DataFrame):
            return self.X.iloc[:, places]
        values = self._values(places)
        return pd.DataFrame(values.toarray() if is_sparse(values) else values, columns=places)

    def blocks(self, roles: Roles) -> Iterator[Block]:
        """Plain numbers skip the encoder, which would look each cell's column up."""
        encoded, groups = roles.named(), defaultdict(list)
        kinds = getattr(self.X, "dtypes", [getattr(self.X, "dtype", None)] * len(self.names))
        if is_sparse(self.X):  # There, a row that lists no level is taken for a zero, not a gap.
            encoded |= set(self.X.indices[np.isnan(self.X.data)].tolist())
        for place, (name, kind) in enumerate(zip(self.names, kinds, strict=True)):
            is_plain = isinstance(kind, np.dtype) and kind.kind in "biuf" and name not in encoded
            groups[kind.str if is_plain and not roles.missing else ""].append(place)
        for kind, places in groups.items():
            step = min(_MOST_COLUMNS, 1 + _MOST_CELLS // self.rows)
            step = len(places) if kind and is_sparse(self.X) else step
            for start in range(0, len(places), step):
                part = places[start : start + step]
                if kind:
                    yield _number_block(partial(self._values, part), [self.names[j] for j in part])
                elif (block := _encoded_block(self.frame(part), roles)).names:
                    yield block
