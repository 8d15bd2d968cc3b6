"""The one form in which records reach the kernel, whether they came as dicts or as a frame."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from nbstream._native.jit import inlined, signed
from nbstream._native.memory import load_word, move, store_word
from nbstream.arrays import Array, record
from nbstream.errors import InputError
from nbstream.inputs.hashing import hash_bytes, hash_word

# A name or a value. A string is a span of the chunk's bytes, and `key` is its hash. A number's
# bits are in `key`. `size` also says which kind a cell is: see `is_string` and those after it.
CELL = record(key="u8", start="u4", size="i4")
# A text whose tokens are already listed has its size taken from LISTED. Its `key` then holds the
# place of the first, over their number.
MISSING, NUMBER, LISTED = 0, -1, -2
# A list is a string: LIST_START, and its tags with NEXT_TAG between them. A tag may end with
# REPEATS and a count. UTF-8 has none of these bytes, so in a text they read as spaces.
LIST_START, NEXT_TAG, REPEATS = b"\xff\xff\xfe\xff", b"\xff", b"\xfe"
# `start` is where to read a token again. For a shape it is minus the number of digits.
LISTED_TOKEN = record(key="u8", start="i4", repeats="i4")

# Enough to hide Python's work on each chunk, and few enough to stay in the processor's cache.
CELLS_PER_CHUNK, BYTES_PER_CHUNK = 1 << 17, 1 << 20
CELLS_WORTH_A_THREAD = 2 * CELLS_PER_CHUNK
LARGEST_VALUE, _LARGEST_RECORD = 1 << 24, 1 << 30  # Bytes.
SPARE_BYTES = 64  # After a chunk's last string, so that many bytes can be moved at once.
# A bool is one of these two categories. Each is padded to a whole word, for `hash_bytes`.
_BOOLS = np.frombuffer(b"true    false   ", np.uint8)


class Chunk(NamedTuple):
    """Some consecutive rows: row i is `cells[bounds[i]:bounds[i + 1]]`."""

    data: Array  # The bytes of all names and strings.
    names: Array  # One for each cell or, if all rows have the same, one row of them.
    cells: Array
    bounds: Array
    tokens: Array = np.zeros(0, LISTED_TOKEN)

    @classmethod
    def sized(cls, size: int, names: int, cells: int, rows: int, empty: Any = np.empty) -> Self:
        if size > _LARGEST_RECORD:
            raise InputError("a record is too large: the limit is 1 GB")
        arrays = empty(size + SPARE_BYTES, np.uint8), np.empty(names, CELL)
        return cls(*arrays, empty(cells, CELL), np.zeros(rows + 1, np.int64))


class Row(NamedTuple):
    """One row of a chunk: `names[i]` is the name of `cells[i]`."""

    data: Array
    names: Array
    cells: Array
    tokens: Array


@inlined
def row_of(chunk: Chunk, row: int) -> Row:
    """Views that count no references, so only a `lean_kernel` or a step may take them."""
    start, end = chunk.bounds[row], chunk.bounds[row + 1]
    first_name = start if len(chunk.names) == len(chunk.cells) else 0
    return Row(chunk.data, chunk.names[first_name:], chunk.cells[start:end], chunk.tokens)


@inlined
def bool_bytes(truth: bool) -> tuple[Array, int, int]:
    """A bool's category, as bytes and the start and size of a span of them."""
    return (_BOOLS, 0, 4) if truth else (_BOOLS, 8, 5)


@inlined
def is_string(cell: np.void) -> bool:
    return cell["size"] > MISSING


@inlined
def is_number(cell: np.void) -> bool:
    return cell["size"] == NUMBER


@inlined
def is_empty(cell: np.void) -> bool:
    return cell["size"] == MISSING


@inlined
def is_listed(cell: np.void) -> bool:
    """Whether it is a text whose tokens are among the chunk's `tokens`."""
    return cell["size"] <= LISTED


@inlined
def string_size(cell: np.void) -> int:
    return signed(LISTED - cell["size"] if is_listed(cell) else cell["size"])


@inlined
def number_in(cell: np.void) -> Any:
    return np.uint64(cell["key"]).view(np.float64)


@inlined
def put_number(cell: np.void, number: float) -> None:
    cell["key"] = np.float64(number).view(np.uint64)
    cell["size"] = MISSING if math.isnan(number) else NUMBER


@inlined
def put_string(
    cell: np.void, seed: Any, source: Array, start: int, size: int, data: Array, filled: int
) -> int:
    """Copy a span of `source` to the end of `data`. Returns the new end."""
    if 0 < size <= 8 and start + 8 <= len(source):
        spare = np.uint64(64 - 8 * size)
        return put_word(cell, seed, load_word(source, start) << spare >> spare, size, data, filled)
    move(data, filled, source, start, size)
    return claim_string(cell, seed, size, data, filled)


@inlined
def put_word(cell: np.void, seed: Any, word: Any, size: int, data: Array, filled: int) -> int:
    """The same for a string of 1 to 8 bytes, which are the low ones of `word`."""
    store_word(data, filled, word)
    cell["key"], cell["start"], cell["size"] = hash_word(seed, word, size), filled, size
    return filled + size


@inlined
def claim_string(cell: np.void, seed: Any, size: int, data: Array, filled: int) -> int:
    """Make a cell of the bytes that were just written at the end of `data`. Returns the new end."""
    cell["key"], cell["start"], cell["size"] = hash_bytes(seed, data, filled, size), filled, size
    return filled + size


class Batch(Protocol):
    """Rows that have all been checked, so that none can be refused half-way through."""

    width: int  # The most keys in a row.
    is_large: bool  # Whether making its chunks is worth a second thread.

    def __len__(self) -> int: ...

    def chunks(self) -> Iterator[Chunk]: ...
