"""Types for the strings in a file, where each cell says for itself whether it is a number.

Deciding cell by cell means that a word in the millionth row changes nothing about the rows
before it, and that the size of the reader's blocks cannot matter.
"""

import contextlib
import re
import unicodedata
from collections.abc import Callable, Container, Hashable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbstream._native.jit import inlined, lean_kernel
from nbstream.arrays import Array
from nbstream.errors import InputError, RecordError
from nbstream.inputs.frames import column_names
from nbstream.inputs.pieces import string_buffers

_DRESSED = (
    r"^['(+−–－-]?(\p{Sc}|[A-Z]{3} )? ?[+−–-]?"
    r"(\p{Nd}+([.,．]\p{Nd}+)?|\d{1,3}([.,'’ \x{a0}\x{202f}]\d{3})+([.,]\d+)?"
    r"|\d{1,2}(,\d\d)+,\d{3}(\.\d+)?)"
    r"([eE][+-]?\d+)?[ \x{a0}]?([\p{Sc}%]| [A-Z]{3})?[)-]?$"
)
_MAY_CHANGE = re.compile(r"[^A-Za-z]|(?i:true|false|nan|inf)|(?s:.*)\s\Z")
_PADDED, _NUMERIC, _WORDY, _BOOL, _EMPTY, _LOOK_CLOSER = 1, 2, 4, 8, 16, 32


@inlined
def _starts_with(data: Array, start: int, size: int, word: bytes) -> bool:
    matched = 0
    while matched < min(size, len(word)) and data[start + matched] | 32 == word[matched]:
        matched += 1
    return matched == len(word)


def _hints() -> Array:
    """What a cell may be, by its first byte and by its last."""
    first, last = np.full(256, _WORDY), np.zeros(256, np.int64)
    first[ord("$") : ord("9") + 1] = first[0xD9:] = _NUMERIC
    first[ord("A") : ord("Z") + 1] = first[[ord("n"), ord("i")]] = _LOOK_CLOSER
    # The two bytes of a no-break space are C2 and A0.
    first[:33] = last[:33] = first[0xC2] = last[0xA0] = _PADDED | _NUMERIC | _BOOL
    return np.stack([first, last])


_HINTS = _hints()


@lean_kernel
def _survey(data: Array, offsets: Array) -> int:
    """A glance at the ends of each cell, so that a column of words skips the slower steps."""
    found = 0
    for row in range(len(offsets) - 1):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        if size == 0:
            found |= _EMPTY
            continue
        hint = _HINTS[0, data[np.uint64(start)]]
        if hint == _LOOK_CLOSER:
            hint = _WORDY
            if _starts_with(data, start, size, b"nan") or _starts_with(data, start, size, b"inf"):
                hint = _NUMERIC if size == 3 or size == 8 else _WORDY
            elif _starts_with(data, start, size, b"true") or _starts_with(
                data, start, size, b"fal"
            ):
                hint |= _BOOL
            elif size > 4 and data[start + 3] == 32 and 45 <= data[start + 4] <= 57:  # EUR 12
                hint |= _NUMERIC
        found |= hint | _HINTS[1, data[np.uint64(start + size - 1)]]
    return found


class CellTypes:
    """Gives strings from any format the types that they have in CSV."""

    def __init__(self, decimal: str, thousands: str) -> None:
        if (
            decimal not in (".", ",")
            or len(thousands) > 1
            or thousands == decimal
            or thousands.isalnum()
        ):
            raise InputError("--decimal must be . or , and --thousands another mark")
        self._decimal, self._thousands = decimal, thousands
        mark = "[ \u00a0\u202f]" if thousands == " " else re.escape(thousands)
        whole = rf"\d+|\d{{1,3}}({mark}\d{{3}})+" if thousands else r"\d+"
        self._mark = mark
        self._number = (
            rf"^[+-]?((({whole})(\{decimal}\d*)?|\{decimal}\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
        )

    def of(self, rows: Any, spelled: Container[Hashable], is_wanted: Callable[[str], bool]) -> Any:
        if isinstance(rows, list):
            return self._of_records(rows, spelled, is_wanted)
        columns = []
        for name, cells in zip(column_names(rows), rows.columns, strict=True):
            if is_wanted(str(name)) and cells.type in (pa.string(), pa.large_string()):
                strings = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
                cells = self._typed(strings.cast(pa.string()), str(name), name in spelled)
            columns.append(cells)
        return pa.table(columns, rows.column_names)

    def _of_records(
        self,
        rows: list[dict[str, Any]],
        spelled: Container[Hashable],
        is_wanted: Callable[[str], bool],
    ) -> list[dict[str, Any]]:
        doubtful = {
            name
            for row in rows
            for name, cell in row.items()
            if type(cell) is str and (_MAY_CHANGE.match(cell) or not cell.isascii())
        }
        for name in filter(is_wanted, sorted(doubtful)):
            places = [at for at, row in enumerate(rows) if type(row.get(name)) is str]
            strings = pa.array(
                [rows[at][name].encode(errors="replace") for at in places], pa.string()
            )
            try:
                cells = self._typed(strings, name, name in spelled).to_pylist()
            except RecordError as error:
                raise RecordError(places[error.row], error.reason) from None
            for at, cell in zip(places, cells, strict=True):
                rows[at][name] = cell
        return rows

    def _typed(self, strings: Any, name: str, spelled: bool) -> Any:
        """Strings, numbers or a union of both. A `spelled` column has no numbers."""
        strings = _composed(strings)
        found = _survey(*string_buffers(strings))
        if found & _PADDED:
            strings = pc.utf8_trim_whitespace(strings)
        if found & _BOOL:
            is_bool = pc.is_in(strings, pa.array(["True", "TRUE", "False", "FALSE"], strings.type))
            strings = pc.if_else(is_bool, pc.ascii_lower(strings), strings)
        if not found & _NUMERIC:
            return strings
        if spelled:
            # pandas writes the id 7 as 7.0 once its column has a gap.
            has_floats = pc.any(pc.ends_with(strings, ".0")).as_py()
            return (
                pc.replace_substring_regex(strings, r"^(-?\d+)\.0$", r"\1")
                if has_floats
                else strings
            )
        if not found & _WORDY and (self._decimal, self._thousands) == (".", ""):
            cells = pc.if_else(pc.equal(strings, ""), None, strings) if found & _EMPTY else strings
            with contextlib.suppress(pa.ArrowInvalid):
                cells[:16].cast(pa.float64())  # A cast is slow to fail: it tries every cell.
                return cells.cast(pa.float64())
        is_number = pc.match_substring_regex(strings, self._number, ignore_case=True).fill_null(
            False
        )
        _refuse_dressed_numbers(strings, is_number, name)
        numbers = pc.if_else(is_number, strings, None)
        if self._thousands:
            numbers = pc.replace_substring_regex(numbers, self._mark, "")
        numbers = pc.replace_substring(numbers, self._decimal, ".").cast(pa.float64())
        return pa.UnionArray.from_sparse(is_number.cast(pa.int8()), [strings, numbers])


def _composed(strings: Any) -> Any:
    """Some systems save é as e and an accent. No such mark has a first byte below CC."""
    if string_buffers(strings)[0].max(initial=0) < 0xCC:
        return strings
    if not pc.any(pc.match_substring_regex(strings, r"[\pM\x{1100}-\x{11ff}]")).as_py():
        return strings
    cells = [cell and unicodedata.normalize("NFC", cell) for cell in strings.to_pylist()]
    return pa.array(cells, strings.type)


def _refuse_dressed_numbers(strings: Any, is_number: Any, name: str) -> None:
    """In a column of numbers, 1,5 or $12 must not quietly become a category."""
    is_dressed = pc.and_not(pc.match_substring_regex(strings, _DRESSED), is_number).fill_null(False)
    filled = pc.not_equal(strings, "").true_count
    if is_dressed.true_count and is_dressed.true_count + is_number.true_count >= 0.9 * filled:
        row = pc.index(is_dressed, True).as_py()
        raise RecordError(
            row,
            f"{strings[row].as_py()!r:.40} in {name!r} is not a plain number; give --decimal or "
            f"--thousands, take off any unit or sign of another kind, or give --categorical {name}",
        )


def starts_with_units(table: Any) -> bool:
    """Whether the first row alone has words in the columns of numbers, as a row of units would."""
    mixed = [cells.chunk(0) for cells in table.columns if pa.types.is_union(cells.type)]
    is_word = [
        (np.asarray(cells.type_codes) == 0) & (np.diff(string_buffers(cells.field(0))[1]) > 0)
        for cells in mixed
    ]
    plain = [cells for cells in table.columns if cells.type == pa.float64()]
    only_first = sum(own[0] and not own[1:].any() for own in is_word)
    return len(table) > 10 and only_first > 1 and not any(cells[0].is_valid for cells in plain)


def _as_union(cells: Any) -> Any:
    if pa.types.is_union(cells.type):
        return cells
    parts = [pa.nulls(len(cells), pa.string()), pa.nulls(len(cells), pa.float64())]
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
