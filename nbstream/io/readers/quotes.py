"""Where the rows of CSV begin, and whether a quote has swallowed some of them."""

from nbstream._native.jit import inlined, lean_kernel
from nbstream._native.memory import STRIP, bytes_between
from nbstream.arrays import Array

# Why `find_rows` stopped: at the end of a row, in a quoted cell, at a quote that closes a cell of
# several lines but has more of the cell after it, or at a row whose lines each look like a row.
COMPLETE, OPEN, STRAY, SWALLOWED = range(4)
_QUOTE, _LF, _CR, _SPACE = b'"\n\r '


@inlined
def _ends_line(data: Array, at: int) -> bool:
    return data[at] == _LF or (data[at] == _CR and (at + 1 == len(data) or data[at + 1] != _LF))


@inlined
def _ends_cell(byte: int, delimiter: int) -> bool:
    return (byte == delimiter) | (byte == _LF) | (byte == _CR)


@inlined
def _looks_like_rows(row: Array, delimiter: int, fields: int) -> bool:
    """Whether nearly every line has the header's fields. In prose, a space follows a comma."""
    lines = alike = marks = start = 0
    for at in range(len(row)):
        marks += row[at] == delimiter and at + 1 < len(row) and row[at + 1] > _SPACE
        if _ends_line(row, at) or at + 1 == len(row):
            lines, alike = lines + (at > start + 1), alike + (marks == fields - 1)
            marks, start = 0, at + 1
    return (alike - 1) * (fields - 1) >= 2 and alike >= 0.8 * lines


@lean_kernel
def has_a_row_a_line(data: Array, delimiter: int) -> bool:
    """A quick test, a strip at a time: every quote is in a quoted cell, and no line break is.

    It may be false of such data, but is never true of any other.
    """
    inside, may_open = 0, 1  # What the strip before leaves to the next.
    for at in range(0, len(data), STRIP):
        start = min(at, len(data) - STRIP)  # The last strip overlaps the one before it.
        if start < 0:
            return False
        quotes = bytes_between(data, start, 34, 34) >> at - start
        breaks = (
            bytes_between(data, start, 10, 10) | bytes_between(data, start, 13, 13)
        ) >> at - start
        marks = (
            bytes_between(data, start, 44, 44) * (delimiter == 44)
            | bytes_between(data, start, 59, 59) * (delimiter == 59)
            | bytes_between(data, start, 9, 9) * (delimiter == 9)
        ) >> at - start
        odd = quotes  # Becomes a bit for each byte that has an odd number of quotes up to it.
        for shift in 1, 2, 4, 8, 16:
            odd ^= odd << shift
        odd, before = odd ^ -inside, (marks | breaks | quotes) << 1 | may_open
        if odd & (breaks | quotes & ~before):
            return False
        inside, may_open = odd >> STRIP - 1 & 1, before >> STRIP
    return not inside


@lean_kernel
def find_rows(
    data: Array, delimiter: int, fields: int, is_wary: bool, starts: Array
) -> tuple[int, int, int]:
    """Go through `data`, which is whole lines from the start of a row, as Arrow will.

    `starts[i]` gets the number of lines before row i, up to the row after the last whole one.
    Returns how many whole rows there are, how many bytes they take, and why it stopped.
    """
    rows = line = begun = at = starts[0] = 0
    while at < len(data):
        if data[at] == _QUOTE and (at == begun or data[at - 1] == delimiter):
            opened, at = line, at + 1
            while at < len(data):
                if data[at] == _QUOTE:
                    if at + 1 == len(data) or data[at + 1] != _QUOTE:
                        break
                    at += 1
                elif data[at] <= _CR:
                    line += _ends_line(data, at)
                at += 1
            if at == len(data):
                return rows, begun, OPEN
            after = at + 1
            while line > opened and after < len(data) and data[after] == _SPACE != delimiter:
                after += 1
            if line > opened and after < len(data) and not _ends_cell(data[after], delimiter):
                return rows, begun, STRAY
        if at + 1 == len(data) or (data[at] <= _CR and _ends_line(data, at)):
            may_swallow = is_wary and line > starts[rows]
            if may_swallow and _looks_like_rows(data[begun : at + 1], delimiter, fields):
                return rows, begun, SWALLOWED
            rows, line, begun = rows + 1, line + 1, at + 1
            starts[rows] = line
        at += 1
    return rows, begun, COMPLETE
