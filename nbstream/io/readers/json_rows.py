"""JSON Lines, or one JSON array of objects, as blocks of flat dicts.

Arrow's JSON reader fixes keys and types in the first block, and ours may change at any time.
"""

import codecs
import itertools
import json
import re
import threading
from collections.abc import Iterator
from typing import Any

import msgspec

from nbstream.errors import InputError
from nbstream.inputs.nested import flattened
from nbstream.io.readers.blocks import Block
from nbstream.io.readers.lines import LONGEST_ROW, RowError, RowTooLong, whole_lines
from nbstream.io.readers.options import OnBadRow

_ARRAY = re.compile(rb"\s*\[\s*[{\]]")
_BETWEEN = re.compile(r"\s*(.?)\s*", re.DOTALL)
# A line's number, the value that starts on it, and whether that may hold an object.
_Values = Iterator[list[tuple[int, Any, bool]]]


def _fault(error: Exception) -> str:
    return f"not one JSON object ({getattr(error, 'msg', 'too deep or too long')})"


def _line_values(pieces: Iterator[bytes], skip_lines: int, on_bad_row: OnBadRow) -> _Values:
    number, decode = 0, msgspec.json.Decoder().decode
    try:
        for piece in pieces:
            values = []
            for line in piece.splitlines():
                number += 1
                if number <= skip_lines or not line.strip():
                    continue
                try:
                    try:
                        value = decode(line)
                    except msgspec.DecodeError:  # Python writes NaN, which is not strictly JSON.
                        value = json.loads(line.decode("utf-8-sig"))
                    values.append((number, value, line.rfind(b"{") > 0))
                except (ValueError, RecursionError) as error:
                    on_bad_row(number, _fault(error))
            yield values
    except RowTooLong as error:
        raise error.at(number + 1) from None


def _array_values(pieces: Iterator[bytes]) -> _Values:
    """An item at a time, so that the array need not fit in memory."""
    decode, text, line, expected = json.JSONDecoder().raw_decode, "", 1, "["
    for piece in itertools.chain(codecs.iterdecode(pieces, "utf-8"), [""]):
        text, at, values = text + piece, 0, []
        while (between := _BETWEEN.match(text, at)) and between[1]:
            start = between.end()
            here = line + text.count("\n", at, start)
            if expected and between[1] == "]":
                at, line, expected = start, here, ""
            elif between[1] != expected:
                raise RowError(here, "the JSON array goes wrong here, or something follows it")
            elif expected == "[" and text.startswith("]", start):
                at, line = start, here
            else:
                try:
                    value, at = decode(text, start)
                except (ValueError, RecursionError) as error:
                    if piece and len(text) - at <= LONGEST_ROW:
                        break  # The rest of it may be in the next piece.
                    reason = f"{_fault(error)}, or over {LONGEST_ROW >> 20} MB long"
                    raise RowError(here, reason if piece else _fault(error)) from None
                values.append((here, value, text.rfind("{", start, at) > start))
                line, expected = here + text.count("\n", start, at), ","
        rest = text[at:].lstrip()
        text, line = rest, line + text.count("\n", at, len(text) - len(rest))
        yield values
    if expected:
        raise RowError(line, "the JSON array is cut short")


def json_blocks(
    pieces: Iterator[bytes],
    skip_lines: int,
    on_bad_row: OnBadRow,
    stop: threading.Event,
) -> Iterator[Block]:
    """From pieces of UTF-8 that may end anywhere."""
    start = next(pieces)
    while len(start) < LONGEST_ROW and start.strip() in (b"", b"[") and (more := next(pieces, b"")):
        start += more
    pieces = itertools.chain([start], pieces)
    for values in (
        _array_values(pieces)
        if _ARRAY.match(start)
        else _line_values(whole_lines(pieces, stop), skip_lines, on_bad_row)
    ):
        rows, numbers = [], []
        for number, value, is_nested in values:
            try:
                if type(value) is not dict:
                    raise InputError("each record must be one JSON object")
                rows.append(flattened(value) if is_nested else value)
                numbers.append(number)
            except InputError as error:
                on_bad_row(number, str(error))
        if rows:
            yield Block(rows, numbers)
