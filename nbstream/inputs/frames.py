"""pandas, polars and Arrow frames to cells, by way of Arrow's buffers."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator
from typing import Any

import numpy as np

from nbstream.arrays import Array, pooled
from nbstream.inputs.cells import (
    BYTES_PER_CHUNK,
    CELLS_PER_CHUNK,
    CELLS_WORTH_A_THREAD,
    LARGEST_VALUE,
    Chunk,
)
from nbstream.inputs.filling import LAYOUT, bytes_needed, fill
from nbstream.inputs.names import pack_name
from nbstream.inputs.pieces import Piece, pieces_of
from nbstream.inputs.roles import Roles
from nbstream.inputs.tables import column_names, is_pandas


class FrameBatch:
    """A frame from `flat_table` as a `Batch`. Columns outside `wanted` are never touched."""

    def __init__(self, frame: Any, roles: Roles, wanted: Container[Hashable] | None = None) -> None:
        self._rows = len(frame)
        self._pieces: dict[Hashable, list[Piece]] = {}
        for j, name in enumerate(column_names(frame) if self._rows else ()):
            if name not in roles.ignore and (wanted is None or name in wanted):
                column = frame[name] if is_pandas(frame) else frame.column(j)
                self._pieces[name] = pieces_of(name, column, roles)
        self.width, self._names = len(self._pieces), list(map(pack_name, self._pieces))
        # At each of these rows, some columns go on to another piece.
        self._changes: dict[int, list[tuple[int, Array]]] = defaultdict(list, {0: []})
        for j, pieces in enumerate(self._pieces.values()):
            first = 0
            for piece in pieces:
                self._changes[first].append((j, piece.layout(first)))
                first += piece.rows()
        size = sum(
            bytes_needed(layouts, first, end - first) for layouts, first, end in self._stretches()
        )
        most_rows = min(
            CELLS_PER_CHUNK // max(1, self.width), BYTES_PER_CHUNK * self._rows // (size + 1)
        )
        self._step = max(1, most_rows)
        self.is_large = self._rows * CELLS_PER_CHUNK > CELLS_WORTH_A_THREAD * self._step

    def __len__(self) -> int:
        return self._rows

    def _stretches(self) -> Iterator[tuple[Array, int, int]]:
        layouts, firsts = np.zeros(self.width, LAYOUT), sorted(self._changes)
        for first, end in zip(firsts, [*firsts[1:], self._rows], strict=True):
            for j, layout in self._changes[first]:
                layouts[j] = layout
            yield layouts, first, end

    def numbers(self) -> Iterator[tuple[Hashable, Array]]:
        """Each column that holds a number, with NaN where it holds none."""
        for name, pieces in self._pieces.items():
            if any(piece.numbers is not None for piece in pieces):
                numbers = np.concatenate([piece.numbers_by_row() for piece in pieces])
                if not np.isnan(numbers).all():
                    yield name, numbers

    def chunks(self) -> Iterator[Chunk]:
        names = np.frombuffer(b"".join(self._names), np.uint8)
        ends = np.cumsum([0, *map(len, self._names)], dtype=np.int64)
        for layouts, first, end in self._stretches():
            while first < end:
                rows = min(self._step, end - first)
                while (size := bytes_needed(layouts, first, rows)) > LARGEST_VALUE and rows > 1:
                    rows //= 2
                chunk = Chunk.sized(size + len(names), self.width, rows * self.width, rows, pooled)
                fill(chunk, names, ends, layouts, first)
                yield chunk
                first += rows
