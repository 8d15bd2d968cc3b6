"""Types for the columns of a CSV file, where each cell says for itself whether it is a number.

Deciding cell by cell means that a word in the millionth row changes nothing about the rows
before it, and that the size of the reader's blocks cannot matter.
"""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbstream.arrays import Array
from nbstream.encoding.frames import string_buffers
from nbstream.jit import inlined, kernel

_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_PADDED, _NUMERIC, _WORDY, _BOOL = 1, 2, 4, 8


@inlined
def _starts_with(data: Array, start: int, size: int, word: bytes) -> bool:
    matched = 0
    while matched < min(size, len(word)) and data[start + matched] | 32 == word[matched]:
        matched += 1
    return matched == len(word)


@kernel
def _survey(data: Array, offsets: Array) -> int:
    """A glance at the ends of each cell, so that a column of words skips the slower steps."""
    found = 0
    for row in range(len(offsets) - 1):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        if size == 0:
            continue
        first, last = data[np.uint64(start)], data[np.uint64(start + size - 1)]
        if first <= 32 or last <= 32:
            found |= _PADDED | _NUMERIC | _BOOL
        elif 43 <= first <= 57 or (
            (size == 3 or size == 8)
            and (_starts_with(data, start, size, b"nan") or _starts_with(data, start, size, b"inf"))
        ):
            found |= _NUMERIC
        else:
            found |= _WORDY
            if (first == 84 and size == 4) or (first == 70 and size == 5):
                found |= _BOOL
    return found


def typed(strings: Any, spelled: bool) -> Any:
    """The cells as strings, numbers or a union of both. A `spelled` column has no numbers."""
    found = _survey(*string_buffers(strings))
    if found & _PADDED:
        strings = pc.ascii_trim_whitespace(strings)
    if found & _BOOL:
        is_bool = pc.is_in(strings, pa.array(["True", "TRUE", "False", "FALSE"], strings.type))
        strings = pc.if_else(is_bool, pc.ascii_lower(strings), strings)
    if not found & _NUMERIC:
        return strings
    if spelled:
        # pandas writes the id 7 as 7.0 once its column has a gap.
        has_floats = pc.any(pc.ends_with(strings, ".0")).as_py()
        return (
            pc.replace_substring_regex(strings, r"^(-?\d+)\.0$", r"\1") if has_floats else strings
        )
    if not found & _WORDY:
        with contextlib.suppress(pa.ArrowInvalid):
            strings[:16].cast(pa.float64())  # A cast is slow to fail: it tries every cell.
            return strings.cast(pa.float64())
    is_number = pc.match_substring_regex(strings, _NUMBER, ignore_case=True)
    numbers = pc.if_else(is_number, strings, None).cast(pa.float64())
    return pa.UnionArray.from_sparse(is_number.cast(pa.int8()), [strings, numbers])


def _as_union(cells: Any) -> Any:
    if pa.types.is_union(cells.type):
        return cells
    parts = [pa.nulls(len(cells), pa.large_string()), pa.nulls(len(cells), pa.float64())]
    parts[is_number := cells.type == pa.float64()] = cells
    return pa.UnionArray.from_sparse(pa.array(np.full(len(cells), is_number, np.int8)), parts)


def stacked(tables: list[Any]) -> Any:
    """One table from the blocks of a file, in which a column's type may differ."""
    columns = []
    for name in tables[0].column_names:
        chunks = [chunk for table in tables for chunk in table[name].chunks]
        agree = len({chunk.type for chunk in chunks}) < 2
        columns.append(
            pa.chunked_array(
                chunks if agree else list(map(_as_union, chunks)), None if chunks else pa.null()
            )
        )
    return pa.table(columns, tables[0].column_names)
