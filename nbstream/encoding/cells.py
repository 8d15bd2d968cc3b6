"""The one form in which records reach the kernel, whether they came as dicts or as a frame."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple, Protocol

from nbstream.arrays import Array, record

# One field of one record. Names and strings are spans of the chunk's bytes.
# `column` and `key` hash the name and the string. A cell with no string (size 0) and no
# number (NaN) is missing.
CELL = record(
    column="u8", key="u8", number="f8", start="i8", name_start="i8", size="i4", name_size="i4"
)

# Small enough that cells are still in the processor's cache when the kernel reads them.
CELLS_PER_CHUNK = 1 << 14
LARGEST_VALUE = 1 << 24  # Bytes.


class Chunk(NamedTuple):
    """Some consecutive rows: row i is `cells[bounds[i]:bounds[i + 1]]`."""

    data: Array
    cells: Array
    bounds: Array


class Batch(Protocol):
    """Rows that have all been checked, so that none can be refused half-way through."""

    width: int  # The most keys in a row.

    def __len__(self) -> int: ...

    def chunks(self) -> Iterator[Chunk]: ...


class Marks(NamedTuple):
    """What the user said about columns. Numbers in these are spelled out, not binned."""

    text: tuple[Hashable, ...] = ()
    categorical: tuple[Hashable, ...] = ()

    def spelled(self) -> frozenset[Hashable]:
        return frozenset(self.text + self.categorical)
