"""Columns to rows of cells. Columns come as addresses, so one call serves any number of them."""

import math
from typing import Any

import numpy as np

from nbstream._native.jit import inlined, lean_kernel, signed
from nbstream._native.memory import array_at, move, prefetch
from nbstream.arrays import Array, record
from nbstream.inputs.cells import Chunk, put_number, put_string
from nbstream.inputs.hashing import column_key

# An address is 0 if the column has no such buffer. Only a column of `codes` gives its `longest`.
LAYOUT = record(
    data="i8",
    size="i8",
    offsets="i8",
    offset_size="i8",
    longest="i8",
    numbers="i8",
    codes="i8",
    code_size="i8",
)
_TILE = 32  # Rows: their cells stay in the nearest cache until every column has been through.


@inlined
def _item(address: int, at: int, dtype: Any) -> Any:
    return array_at(address, at + 1, dtype)[np.uint64(at)]


@inlined
def _whole(address: int, size: int, at: int) -> int:
    """From an array of whole numbers of this many bytes."""
    if size <= 2:
        return signed(_item(address, at, np.uint8) if size == 1 else _item(address, at, np.uint16))
    return signed(_item(address, at, np.uint32)) if size == 4 else _item(address, at, np.int64)


@inlined
def _offset(layout: np.void, at: int) -> int:
    return _whole(layout["offsets"], layout["offset_size"], at)


@lean_kernel
def bytes_needed(layouts: Array, first: int, rows: int) -> int:
    """At least as many as the strings of these rows have."""
    size = 0
    for layout in layouts:
        if layout["codes"]:
            size += rows * layout["longest"]
        elif layout["offsets"]:
            size += _offset(layout, first + rows) - _offset(layout, first)
    return size


@inlined
def _fill_column(
    chunk: Chunk,
    column: int,
    layout: np.void,
    kind: tuple[int, int, int],
    first: int,
    rows: range,
    filled: int,
) -> int:
    source, seed = array_at(layout["data"], layout["size"], np.uint8), chunk.names[column]["key"]
    offsets, code_size, width = layout["offsets"], layout["code_size"], len(chunk.names)
    offset_size, codes, numbers = kind
    for row in rows:
        cell = chunk.cells[np.uint64(row * width + column)]
        at = _whole(codes, code_size, first + row) if codes else first + row
        number = _item(numbers, at, np.float64) if numbers else math.nan
        if offset_size and math.isnan(number):
            start = _whole(offsets, offset_size, at)
            size = _whole(offsets, offset_size, at + 1) - start
            filled = put_string(cell, seed, source, start, size, chunk.data, filled)
        else:
            put_number(cell, number)
    return filled


@inlined
def _fetch(address: int, size: int, first: int) -> None:
    for at in range(size * first, size * (first + _TILE + 1) if address else 0, 64):
        prefetch(array_at(address, 0, np.uint8), at)


@inlined
def _fetch_tile(layout: np.void, first: int) -> None:
    """The processor cannot foresee reads that go to so many columns in turn."""
    if layout["codes"]:
        _fetch(layout["codes"], layout["code_size"], first)
        return
    _fetch(layout["numbers"], 8, first)
    if layout["offsets"]:
        _fetch(layout["offsets"], layout["offset_size"], first + _TILE)
        _fetch(layout["data"] + _offset(layout, first), 4, 0)


@lean_kernel
def fill(chunk: Chunk, names: Array, ends: Array, layouts: Array, first: int) -> None:
    """Fill in the rows from `first`. Column j's name is `names[ends[j]:ends[j + 1]]`."""
    rows, filled = len(chunk.bounds) - 1, len(names)
    move(chunk.data, 0, names, 0, filled)
    for column in range(len(layouts)):
        name, size = chunk.names[column], ends[column + 1] - ends[column]
        name["start"], name["size"] = ends[column], size
        name["key"] = column_key(chunk.data, ends[column], size)
    for row in range(rows + 1):
        chunk.bounds[row] = row * len(layouts)
    for start in range(0, rows, _TILE):
        tile = range(start, min(start + _TILE, rows))
        for column in range(len(layouts)):
            layout = layouts[column]
            _fetch_tile(layout, first + tile.stop)
            kind = layout["offset_size"], layout["codes"], layout["numbers"]
            # With constants, the commonest kinds of column each get a loop of their own.
            if kind == (4, 0, 0):
                filled = _fill_column(chunk, column, layout, (4, 0, 0), first, tile, filled)
            elif kind == (8, 0, 0):
                filled = _fill_column(chunk, column, layout, (8, 0, 0), first, tile, filled)
            else:
                filled = _fill_column(chunk, column, layout, kind, first, tile, filled)
