"""Which strings of a text file stand for numbers, since CSV cannot say.

Each cell says for itself, so a word in the millionth row changes nothing about the rows before it.
The one exception is a column of codes, such as 02134, whose cells all stay strings. What a string
or a number then means is for the model to say (see `nbstream.encoding.policy`).
"""

import contextlib
import itertools
import re
from collections.abc import Callable, Collection, Hashable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbstream._native.jit import lean_kernel
from nbstream.arrays import Array
from nbstream.errors import RecordError
from nbstream.inputs.dates import odd_date_format
from nbstream.inputs.parsing import is_word
from nbstream.inputs.pieces import string_buffers
from nbstream.io.readers.options import ReadingOptions

_FORMATTED_NUMBER = (
    r"^['(+−–－-]?(\p{Sc}|[A-Z]{3} )? ?[+−–-]?"
    r"(\p{Nd}+([.,．]\p{Nd}+)?|\d{1,3}([.,'’ \x{a0}\x{202f}]\d{3})+([.,]\d+)?"
    r"|\d{1,2}(,\d\d)+,\d{3}(\.\d+)?)"
    r"([eE][+-]?\d+)?[ \x{a0}]?([\p{Sc}%]| [A-Z]{3})?[)-]?$"
)
_PADDED, _NUMERIC, _WORDY, _EMPTY, _LOOK_CLOSER, _LEADING_ZERO = (1 << n for n in range(6))
_SAMPLE = 200  # Cells, which show whether a column holds dates.


class Hints(NamedTuple):
    """What the options and the model say about columns."""

    strings: Collection[Hashable] = ()  # Their digits stay text.
    numbers: Collection[Hashable] = ()  # In these, 007 is 7.
    words: Collection[Hashable] = ()  # The model knows their strings, however much like dates.
    missing: Collection[str] = ()  # Cells that stand for no value.
    ignored: Collection[Hashable] = ()  # They are dropped later, with all that is nested in them.
    is_wanted: Callable[[str], bool] = lambda name: True  # The others are left as they are.


def _guesses() -> Array:
    """What a cell may be, by its first byte and by its last."""
    first, last = np.full(256, _WORDY), np.zeros(256, np.int64)
    first[ord("$") : ord("9") + 1] = first[0xD9:] = _NUMERIC
    first[ord("A") : ord("Z") + 1] = first[[ord("n"), ord("i")]] = _LOOK_CLOSER
    # The two bytes of a no-break space are C2 and A0.
    first[:33] = last[:33] = first[0xC2] = last[0xA0] = _PADDED | _NUMERIC
    return np.stack([first, last])


_GUESSES = _guesses()


@lean_kernel
def _scan(data: Array, offsets: Array) -> int:
    """What the cells may be, by their ends, so that a column of words skips the slower steps.

    Cell i is `data[offsets[i]:offsets[i + 1]]`. Returns a union of the flags above.
    """
    found = 0
    for row in range(len(offsets) - 1):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        if size == 0:
            found |= _EMPTY
            continue
        guess = _GUESSES[0, data[np.uint64(start)]]
        if guess == _LOOK_CLOSER:
            guess = _WORDY
            if is_word(data, start, start + size, b"nan") or is_word(
                data, start, start + size, b"inf"
            ):
                guess = _NUMERIC
            elif size > 4 and data[start + 3] == 32 and 45 <= data[start + 4] <= 57:  # EUR 12
                guess |= _NUMERIC
        if data[np.uint64(start)] == 48 and size > 1 and 48 <= data[np.uint64(start + 1)] <= 57:
            guess |= _LEADING_ZERO
        found |= guess | _GUESSES[1, data[np.uint64(start + size - 1)]]
    return found


class CellTypes:
    """Gives the blocks of one stream their types, and remembers which columns hold codes."""

    def __init__(self, options: ReadingOptions, hints: Hints) -> None:
        self.hints, self._decimal, self._thousands = hints, options.decimal, options.thousands
        decimal, thousands = options.decimal, options.thousands
        self._mark = "[ \u00a0\u202f]" if thousands == " " else re.escape(thousands)
        whole = rf"\d+|\d{{1,3}}({self._mark}\d{{3}})+" if thousands else r"\d+"
        self._number = rf"^[+-]?((({whole})(\{decimal}\d*)?|\{decimal}\d+)(e[+-]?\d+)?)$"
        self._strings, self._numbers = set(hints.strings), set[str]()
        self._not_dates = {*hints.strings, *hints.words}

    def of(self, rows: Any, is_text: bool) -> Any:
        """Rows of a table or a list of dicts. Unless from a text file, they are only checked."""
        if isinstance(rows, list):
            return self._of_records(rows) if is_text else rows
        columns = []
        for name, cells in zip(rows.column_names, rows.columns, strict=True):
            if cells.type in (pa.string(), pa.large_string()) and self.hints.is_wanted(name):
                self._refuse_odd_dates(cells, name)
                if is_text or name in self.hints.numbers:
                    strings = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
                    cells = self._typed(strings.cast(pa.string()), name)
            columns.append(cells)
        return pa.table(columns, rows.column_names) if columns else rows

    def _of_records(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        names = dict.fromkeys(itertools.chain.from_iterable(rows))
        is_dense = len(names) * len(rows) <= 4 * sum(map(len, rows))
        if not is_dense:  # A pass for each key would be too many.
            names = {k: None for x in rows for k, cell in x.items() if _may_be_typed(cell)}
        for name in filter(self.hints.is_wanted, names):
            cells = [cell if type(cell := row.get(name)) is str else None for row in rows]
            try:
                strings = pa.array(cells, pa.string())
            except UnicodeError:  # Half of a surrogate pair.
                strings = pa.array([own and own.encode(errors="replace") for own in cells], "str")
            if strings.null_count == len(strings):
                continue
            self._refuse_odd_dates(strings, name)
            if (typed := self._typed(strings, name)) is not strings:
                for row, cell, new in zip(rows, cells, typed.to_pylist(), strict=True):
                    if cell is not None:
                        row[name] = new
        return rows

    def _refuse_odd_dates(self, cells: Any, name: str) -> None:
        """Dates that are not in ISO 8601 must not quietly become a category each."""
        if name in self._not_dates:
            return
        filled = np.flatnonzero(pc.greater(pc.binary_length(cells), 0).fill_null(False))[:_SAMPLE]
        sample = [own for own in cells.take(filled).to_pylist() if own not in self.hints.missing]
        if advice := odd_date_format(sample):
            raise RecordError(
                filled[0],
                f"{name!r} holds dates such as {sample[0]!r:.40}, which are not in ISO 8601; give "
                f"their format, as in --time '{name}={advice}', or --categorical '{name}'",
            )
        if sample:
            self._not_dates.add(name)

    def _holds_codes(self, strings: Any, name: str) -> bool:
        """Whether a whole number starts with 0, which makes a column of codes from then on."""
        row = pc.index(pc.match_substring_regex(strings, r"^0\d+$"), True).as_py()
        if row >= 0 and name in self._numbers:
            raise RecordError(
                row,
                f"{strings[row].as_py()!r:.40} in {name!r} looks like a code, but the column has "
                f"so far been read as numbers; give --categorical '{name}' or --numeric '{name}'",
            )
        if row >= 0:
            self._strings.add(name)
        return row >= 0

    def _typed(self, strings: Any, name: str) -> Any:
        """Strings, numbers or a union of both."""
        found = _scan(*string_buffers(strings))
        if found & _PADDED:
            strings = pc.utf8_trim_whitespace(strings)
            found = _scan(*string_buffers(strings))
        if name in self._strings:
            return strings
        may_be_codes = found & _LEADING_ZERO and name not in self.hints.numbers
        if not found & _NUMERIC or (may_be_codes and self._holds_codes(strings, name)):
            return strings
        nulls = pa.nulls(len(strings), strings.type)  # With None, pyarrow 21 spoils a slice.
        if not found & _WORDY and (self._decimal, self._thousands) == (".", ""):
            cells = pc.if_else(pc.equal(strings, ""), nulls, strings) if found & _EMPTY else strings
            with contextlib.suppress(pa.ArrowInvalid):
                cells[:16].cast(pa.float64())  # A cast is slow to fail: it tries every cell.
                numbers = cells.cast(pa.float64())
                self._numbers.add(name)
                return numbers
        is_number = pc.match_substring_regex(strings, self._number, ignore_case=True).fill_null(
            False
        )
        _refuse_formatted_numbers(strings, is_number, name)
        if not is_number.true_count:
            return strings
        if 2 * is_number.true_count > pc.not_equal(strings, "").true_count:
            self._numbers.add(name)
        numbers = pc.if_else(is_number, strings, nulls)
        if self._thousands:
            numbers = pc.replace_substring_regex(numbers, self._mark, "")
        numbers = pc.replace_substring(numbers, self._decimal, ".").cast(pa.float64())
        return pa.UnionArray.from_sparse(is_number.cast(pa.int8()), [strings, numbers])


def _may_be_typed(cell: object) -> bool:
    return type(cell) is str and not cell.isalpha()


def _refuse_formatted_numbers(strings: Any, is_number: Any, name: str) -> None:
    """In a column of numbers, 1,5 or $12 must not quietly become a category."""
    is_formatted = pc.and_not(
        pc.match_substring_regex(strings, _FORMATTED_NUMBER), is_number
    ).fill_null(False)
    filled = pc.not_equal(strings, "").true_count
    if is_formatted.true_count and is_formatted.true_count + is_number.true_count >= 0.9 * filled:
        row = pc.index(is_formatted, True).as_py()
        raise RecordError(
            row,
            f"{strings[row].as_py()!r:.40} in {name!r} is not a plain number; give --decimal or "
            f"--thousands, take off any unit or sign of another kind, or give --categorical {name}",
        )


def starts_with_units(table: Any) -> bool:
    """Whether the first row alone has words in the columns of numbers, as a row of units would."""
    mixed = [cells.chunk(0) for cells in table.columns if pa.types.is_union(cells.type)]
    are_words = [
        (np.asarray(cells.type_codes) == 0) & (np.diff(string_buffers(cells.field(0))[1]) > 0)
        for cells in mixed
    ]
    plain = [cells for cells in table.columns if cells.type == pa.float64()]
    only_first = sum(own[0] and not own[1:].any() for own in are_words)
    return len(table) > 10 and only_first > 1 and not any(cells[0].is_valid for cells in plain)
