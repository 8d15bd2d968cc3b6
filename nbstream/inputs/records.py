"""Dicts to cells. A kernel walks the usual ones, and Python first converts the others."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nbstream._native import cpython
from nbstream._native.constants import types_of
from nbstream._native.jit import called, inlined, python_kernel, signed, undispatched
from nbstream._native.memory import (
    STRIP,
    array_at,
    bytes_between,
    load_word,
    move,
    prefetch,
)
from nbstream.arrays import Array
from nbstream.errors import InputError, RecordError
from nbstream.inputs.cells import (
    CELLS_PER_CHUNK,
    LARGEST_VALUE,
    MISSING,
    SPARE_BYTES,
    Chunk,
    bool_bytes,
    claim_string,
    is_empty,
    is_string,
    put_number,
    put_string,
    put_word,
)
from nbstream.inputs.counts import gathered
from nbstream.inputs.hashing import column_key
from nbstream.inputs.names import INT_TAG, pack_name, packed_string
from nbstream.inputs.nested import SCALARS, flattened
from nbstream.inputs.parsing import has_combining_marks
from nbstream.inputs.roles import Roles
from nbstream.inputs.values import cell_value
from nbstream.status import TOO_LARGE, UNUSUAL

Record = Mapping[Any, Any]

_READ_BY_KERNEL = SCALARS | {bytes}
_BYTES_PER_CELL = 32
_LONGEST_HEADER = 48  # Bytes, of a str that holds ASCII.


def _flat(x: Record, roles: Roles) -> dict[Any, Any]:
    if type(x) is not dict and not isinstance(x, Mapping):
        raise InputError(f"a record must be a dict of features, not a {type(x).__name__}")
    return flattened(x, roles.ignore)


def converted(x: Record, roles: Roles) -> dict[bytes, Any]:
    """Flat, with packed names and `cell_value`s, or an error that names the feature at fault."""
    return _packed(_flat(x, roles), roles)


def _packed(flat: dict[Any, Any], roles: Roles) -> dict[bytes, Any]:
    flat = gathered(flat, roles) if roles.counts else flat
    cells, special = {}, roles.strings.union(roles.time) if roles.time else roles.strings
    for name, value in flat.items():
        # The kernel reads these just as `cell_value` would, and far sooner.
        is_ascii = type(value) is str and value.isascii() and len(value) <= LARGEST_VALUE
        if not (is_ascii or type(value) is float) or name in special:
            value = cell_value(name, value, roles)
        cells[packed_string(name) if type(name) is str else pack_name(name)] = value
    return cells


def simplified(x: Record, roles: Roles) -> tuple[dict[Any, Any], bool]:
    """What to send the kernel in place of an UNUSUAL record, and whether that is `converted`.

    Most often it is enough to flatten it, and to convert its few lists and times.
    """
    flat = _flat(x, roles)
    if not roles.time and not roles.counts:
        others = [name for name, value in flat.items() if type(value) not in _READ_BY_KERNEL]
        for name in others:
            flat[name] = cell_value(name, flat[name], roles)
        if others or flat.keys() != x.keys():
            return flat, False
    return _packed(flat, roles), True


def chunk_for(cells: int, rows: int) -> Chunk:
    """An empty chunk with room for this many cells of a usual size."""
    return Chunk.sized(cells * _BYTES_PER_CELL, cells, cells, rows)


@inlined
def _put_content(cell: np.void, seed: Any, string: int, data: Array, filled: int) -> int:
    """Copy a str or bytes. Returns the new end of `data`, or why not."""
    if cpython.type_of(string) == cpython.bytes_type():
        _, address, size = cpython.bytes_of(string, 0, 0)
    else:
        address, size = cpython.utf8_of(string, 0)
    if not address or size > LARGEST_VALUE:
        cpython.clear_error()
        return -UNUSUAL
    if filled + size + SPARE_BYTES > len(data):
        return -TOO_LARGE
    if 0 < size <= 8 and 8 <= address - string <= _LONGEST_HEADER:
        # It follows its object's header, so the word that ends with it lies within the object.
        word = load_word(array_at(address + size - 8, 8, np.uint8), 0) >> np.uint64(64 - 8 * size)
        return put_word(cell, seed, word, size, data, filled)
    move(data, filled, array_at(address, size, np.uint8), 0, size)
    return claim_string(cell, seed, size, data, filled)


@inlined
def _put_name(cell: np.void, name: int, is_packed: bool, data: Array, start: int) -> int:
    """As `pack_name` would pack it."""
    if is_packed:
        end = _put_content(cell, 0, name, data, start)
    elif cpython.type_of(name) == cpython.str_type():
        end = _put_content(cell, 0, name, data, start + 1)
        if end < 0 or cell["size"] < 32:
            data[start] = 0xA0 + cell["size"]
        elif cell["size"] < 256:
            end = _put_content(cell, 0, name, data, start + 2)
            data[start], data[start + 1] = 0xD9, cell["size"]
        else:
            return -UNUSUAL
    elif cpython.type_of(name) == cpython.int_type():
        number, overflowed = cpython.int_of(name, 0)
        data[start], end = INT_TAG, -UNUSUAL if overflowed else start + 9
        for byte in range(8):
            data[start + 8 - byte] = number >> 8 * byte & 255
    else:
        return -UNUSUAL
    if end >= 0:
        cell["start"], cell["size"] = start, end - start
        cell["key"] = column_key(data, start, end - start)
    return end


@inlined
def _put_value(
    cell: np.void, seed: Any, name: int, value: int, strings: int, data: Array, filled: int
) -> int:
    """As `cell_value` would have it."""
    kind = cpython.type_of(value)
    if kind == cpython.str_type() or kind == cpython.bytes_type():
        return _put_content(cell, seed, value, data, filled)
    if kind == cpython.bool_type():
        source, start, size = bool_bytes(value == cpython.true())
        return put_string(cell, seed, source, start, size, data, filled)
    if value == cpython.none():
        cell["size"] = MISSING
        return filled
    is_written_out = strings and cpython.set_contains(strings, name)
    if kind == cpython.int_type():
        whole, overflowed = cpython.int_of(value, 0)
        if overflowed:
            return -UNUSUAL
        if is_written_out:
            digits = cpython.new_str(value)
            filled = _put_content(cell, seed, digits, data, filled) if digits else -UNUSUAL
            cpython.release(digits)
            return filled
        put_number(cell, whole)
    elif kind == cpython.float_type() or cpython.is_subtype(kind, cpython.float_type()):
        put_number(cell, cpython.float_of(value))
    else:
        return -UNUSUAL
    return -UNUSUAL if is_written_out and not is_empty(cell) else filled


@inlined
def _list_items(x: int, wanted: int, chunk: Chunk, first: int) -> int:
    """Put the addresses of names and values in their cells. Returns the next cell, or why not.

    Listed first, the values come from memory together and not in turn.
    """
    end = first
    place, places = 0, cpython.list_size(wanted) if wanted else 0
    while True:
        if not wanted:
            found, place, name, value = cpython.next_item(x, place, 0, 0)
        else:
            found = place < places
            name = cpython.list_item(wanted, place) if found else 0
            place, value = place + 1, cpython.get_item(x, name) if found else 0
        if not found:
            return end
        if end == len(chunk.cells):
            return -TOO_LARGE
        chunk.names[np.uint64(end)]["key"], chunk.cells[np.uint64(end)]["key"] = name, value
        for offset in 0, 48:  # An object's header, and a short string's bytes.
            prefetch(array_at(value, 0, np.uint8), offset)
        end += value != 0


@inlined
def _is_decomposed(data: Array, at: int, end: int, cells: Array) -> bool:
    """Whether a string among these cells, which lie in `data[at:end]`, has a combining mark."""
    leads = 0
    for start in range(at, end, STRIP):
        leads |= bytes_between(data, start, 0xCC, 0xE3) & (1 << min(end - start, STRIP)) - 1
    for cell in cells if leads else cells[:0]:
        start = signed(cell["start"])
        if is_string(cell) and has_combining_marks(data, start, start + cell["size"]):
            return True
    return False


@called
def read_record(
    x: int, strings: int, wanted: int, is_converted: bool, chunk: Chunk, row: int, filled: int
) -> int:
    """Make the dict at `x` a row of the chunk. Returns the new end of its data, or why not.

    `strings` is `Roles.for_kernel`, and `wanted` a list of the only names to read; either may be
    0. If `is_converted`, the dict came from `converted`.
    """
    if cpython.type_of(x) != cpython.dict_type():
        return -UNUSUAL
    if strings and not is_converted and cpython.set_contains(strings, cpython.none()):
        return -UNUSUAL
    data, first, begun = chunk.data, chunk.bounds[row], filled
    end = _list_items(x, wanted, chunk, first)
    if end < 0:
        return end
    for at in range(np.uint64(first), np.uint64(end)):
        name, value = signed(chunk.names[at]["key"]), signed(chunk.cells[at]["key"])
        if filled + SPARE_BYTES > len(data):
            return -TOO_LARGE
        filled = _put_name(chunk.names[at], name, is_converted, data, filled)
        if filled >= 0:
            seed, own = chunk.names[at]["key"], 0 if is_converted else strings
            filled = _put_value(chunk.cells[at], seed, name, value, own, data, filled)
        if filled < 0:
            return filled
    if not is_converted and _is_decomposed(data, begun, filled, chunk.cells[first:end]):
        return -UNUSUAL
    chunk.bounds[row + 1] = end
    return filled


@python_kernel
def _read_records(
    records: Any, strings: Any, converted_row: int, first: int, chunk: Chunk, row: int, filled: int
) -> tuple[int, int, int]:
    """Go on until the chunk has all its rows: (next row, end of data, why not or 0).

    Row i of the chunk is `records[first + i]`, and `records[converted_row]` has been converted.
    """
    while row + 1 < len(chunk.bounds):
        x = cpython.list_item(cpython.address_of(records), first + row)
        is_converted = first + row == converted_row
        end = read_record(
            x, cpython.address_of(strings), signed(0), is_converted, chunk, row, filled
        )
        if end < 0:
            return row, filled, end
        row, filled = row + 1, end
    return row, filled, 0


@functools.cache
def _reader() -> Callable[..., tuple[int, int, int]]:
    types = types_of(0, 0, chunk_for(0, 0), 0, 0)
    return undispatched(_read_records, cpython.OBJECT, cpython.OBJECT, *types)


class RecordBatch:
    """A list of dicts as a `Batch`."""

    is_large = False

    def __init__(self, records: Sequence[Record], roles: Roles) -> None:
        records, self._chunks, self._rows = list(records), [], 0
        room, converted_row = min(CELLS_PER_CHUNK, 32 * len(records)), -1
        while self._rows < len(records):
            row = filled = 0
            try:
                chunk = chunk_for(room, min(room, len(records) - self._rows))
                while True:
                    row, filled, status = _reader()(
                        records, roles.for_kernel, converted_row, self._rows, chunk, row, filled
                    )
                    if status != -UNUSUAL:
                        break
                    at = self._rows + row
                    records[at], is_converted = simplified(records[at], roles)
                    converted_row = at if is_converted else -1
            except InputError as error:
                raise RecordError(self._rows + row, str(error)) from None
            if row:
                self._chunks.append(chunk._replace(bounds=chunk.bounds[: row + 1]))
            self._rows += row
            room *= 2 if not row or room < CELLS_PER_CHUNK else 1
        self.width = max((int(np.diff(chunk.bounds).max()) for chunk in self._chunks), default=0)

    def __len__(self) -> int:
        return self._rows

    def chunks(self) -> Iterator[Chunk]:
        return iter(self._chunks)
