"""Dicts to cells. msgspec packs a dict faster than Python can walk it, and a kernel reads that."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from nbstream.arrays import Array
from nbstream.encoding.cells import CELL, CELLS_PER_CHUNK, LARGEST_VALUE, Chunk
from nbstream.encoding.hashing import column_key, hash_bytes
from nbstream.encoding.values import MAX_NAME_BYTES, pack_name, plain
from nbstream.errors import InputError, RecordError
from nbstream.jit import called, inlined, lean_kernel, signed

Record = Mapping[Any, Any]

# A bool is the category "true" or "false", and its cell needs those bytes to point at.
_PREFIX = b"truefalse"
FIRST_RECORD = len(_PREFIX)
UNUSUAL, TOO_WIDE = -1, -2

_encode = msgspec.msgpack.Encoder(decimal_format="number").encode


def pack_unusual(x: Record, spelled: frozenset[Hashable]) -> bytes:
    """One record that `read_record` will take, or an error that names the feature at fault."""
    if not isinstance(x, Mapping):
        raise InputError(f"a record must be a dict of features, not a {type(x).__name__}")
    parts = [_PREFIX, b"\xdf", len(x).to_bytes(4)]
    for name, value in x.items():
        parts += pack_name(name), _encode(plain(name, value, name in spelled))
    return b"".join(parts)


def pack(x: Record, spelled: frozenset[Hashable]) -> bytes:
    """One record for `read_record`, which may still find it UNUSUAL."""
    try:
        for name in spelled:
            value = x.get(name)
            if value is not None and type(value) is not str:
                x = {**x, name: str(value) if type(value) is int else plain(name, value, True)}
        return _PREFIX + _encode(x)
    except (AttributeError, TypeError, OverflowError, UnicodeError, RecursionError):
        return pack_unusual(x, spelled)


@inlined
def _big_endian(data: Array, at: int, size: int) -> Any:
    word = np.uint64(0)
    for byte in range(at, at + size):
        word = (word << np.uint64(8)) | np.uint64(data[np.uint64(byte)])
    return word


@inlined
def _read_scalar(data: Array, at: int) -> tuple[int, int, int, float]:
    """(where the next item starts or UNUSUAL, the string's start, its size, the number)."""
    tag = signed(data[np.uint64(at)])
    at += 1
    if 0xA0 <= tag < 0xC0:
        return at + tag - 0xA0, at, tag - 0xA0, np.nan
    if tag == 0xCB:
        return at + 8, 0, 0, np.uint64(_big_endian(data, at, 8)).view(np.float64)
    if tag < 0x80 or tag >= 0xE0:
        return at, 0, 0, float(np.int8(tag))
    if tag == 0xC0:
        return at, 0, 0, np.nan
    if tag == 0xC2 or tag == 0xC3:
        return (at, 0, 4, np.nan) if tag == 0xC3 else (at, 4, 5, np.nan)
    if 0xCC <= tag <= 0xD3:
        width = 1 << (tag & 3)
        word = _big_endian(data, at, width)
        spare = 64 - 8 * width
        negative_too = (signed(word) << spare) >> spare
        return at + width, 0, 0, float(word) if tag < 0xD0 else float(negative_too)
    if 0xD9 <= tag <= 0xDB or 0xC4 <= tag <= 0xC6:
        width = 1 << (tag - (0xD9 if tag >= 0xD9 else 0xC4))
        size = signed(_big_endian(data, at, width))
        return at + width + size, at + width, size, np.nan
    return UNUSUAL, 0, 0, np.nan


@inlined
def _skip_name(data: Array, at: int) -> int:
    """Where a key ends. Keys may be tuples, as the columns of a pandas MultiIndex are."""
    pending = 1
    while pending and at >= 0:
        if 0x90 <= data[at] < 0xA0:
            pending += signed(data[at]) - 0x90
            at += 1
        else:
            at = _read_scalar(data, at)[0]
        pending -= 1
    return at


@called
def read_record(data: Array, at: int, cells: Array) -> int:
    """Read a MessagePack map into `cells`. Returns how many, or UNUSUAL or TOO_WIDE."""
    tag = signed(data[at])
    if 0x80 <= tag < 0x90:
        count, at = tag - 0x80, at + 1
    elif tag == 0xDE or tag == 0xDF:
        width = 2 if tag == 0xDE else 4
        count, at = signed(_big_endian(data, at + 1, width)), at + 1 + width
    else:
        return UNUSUAL
    if count > len(cells):
        return TOO_WIDE
    for cell in cells[:count]:
        name_end = _skip_name(data, at)
        if name_end < 0 or name_end - at > MAX_NAME_BYTES:
            return UNUSUAL
        cell["column"] = column_key(data, at, name_end - at)
        cell["name_start"], cell["name_size"] = at, name_end - at
        at, cell["start"], cell["size"], cell["number"] = _read_scalar(data, name_end)
        if at < 0 or cell["size"] > LARGEST_VALUE:
            return UNUSUAL
        cell["key"] = hash_bytes(cell["column"], data, cell["start"], cell["size"])
    return count


@lean_kernel
def _read_records(data: Array, starts: Array, cells: Array, bounds: Array, unusual: Array) -> None:
    """Fill in the cells of each row, and mark the rows that could not be read."""
    for row in range(len(starts)):
        own = cells[bounds[row] : bounds[row + 1]]
        unusual[row] = read_record(data, starts[row], own) != len(own)


class RecordBatch:
    """A list of dicts as a `Batch`."""

    def __init__(self, records: Sequence[Record], spelled: frozenset[Hashable]) -> None:
        packed = []
        try:
            for row, x in enumerate(records):  # noqa: B007 (the error names the row)
                packed.append(pack(x, spelled) if type(x) is dict else pack_unusual(x, spelled))
            bounds = np.cumsum([0, *map(len, records)], dtype=np.int64)
            cells, unusual = np.empty(bounds[-1], CELL), np.empty(len(records), bool)
            while True:
                data = np.frombuffer(b"".join(packed), np.uint8)
                starts = np.cumsum([FIRST_RECORD, *map(len, packed)], dtype=np.int64)[:-1]
                _read_records(data, starts, cells, bounds, unusual)
                if not unusual.any():
                    break
                for row in np.flatnonzero(unusual).tolist():
                    packed[row] = pack_unusual(records[row], spelled)
        except InputError as error:
            raise RecordError(row, str(error)) from None
        self.whole, self.width = Chunk(data, cells, bounds), int(np.diff(bounds).max(initial=0))

    def __len__(self) -> int:
        return len(self.whole.bounds) - 1

    def chunks(self) -> Iterator[Chunk]:
        step = max(1, CELLS_PER_CHUNK * len(self) // max(1, len(self.whole.cells)))
        for start in range(0, len(self), step):
            yield self.whole._replace(bounds=self.whole.bounds[start : start + step + 1])
