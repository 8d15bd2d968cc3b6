"""CSV through Arrow, keeping track of each row's line in the file."""

import contextlib
import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nbstream.inputs.pieces import string_buffers
from nbstream.io.readers import quotes
from nbstream.io.readers.blocks import Block
from nbstream.io.readers.lines import LONGEST_ROW, RowError, RowTooLong
from nbstream.io.readers.options import OnBadRow, ReadingOptions

_SAMPLE_LINES = 50
# Where several fit alike, the first wins: names and numbers hold commas more often than tabs.
_DELIMITERS = "\t;|,"
_LITERAL_QUOTES = 'if " is an ordinary character in this file, give --quoting none'
_QUOTE_FAULTS = {
    quotes.OPEN: f"a quote opens and never closes; {_LITERAL_QUOTES}",
    quotes.STRAY: f"a quote opens, and closes in the middle of a later line; {_LITERAL_QUOTES}",
    quotes.SWALLOWED: f"a quoted cell holds lines that look like rows; {_LITERAL_QUOTES}, or "
    "--quoting csv if it is one cell",
}


class CsvRows:
    """Iterates over blocks of strings, of which the first is empty and gives the columns.

    `pieces` are whole lines of UTF-8. With `numbers_rows`, a line break in a cell is not counted.
    """

    def __init__(
        self,
        pieces: Iterator[bytes],
        options: ReadingOptions,
        on_bad_row: OnBadRow,
        numbers_rows: bool = False,
    ) -> None:
        self._pieces, self._options, self._on_bad_row = pieces, options, on_bad_row
        self._numbers_rows, self._line = numbers_rows, 1
        self._first_lines: list[str] = []

    def _from_header(self) -> tuple[bytes, list[str]]:
        """The first piece and its first lines, without those above the header."""
        for piece in self._pieces:
            lines, skipped = io.TextIOWrapper(io.BytesIO(piece), "utf-8", newline=""), 0
            for line in lines:
                if self._line > self._options.skip_lines and line.strip(",; \t\r\n"):
                    sample = [line, *itertools.islice(lines, _SAMPLE_LINES)]
                    self._first_lines += sample
                    return piece[skipped:], sample
                self._first_lines += [line] * (self._line <= _SAMPLE_LINES)
                self._line, skipped = self._line + 1, skipped + len(line.encode())
        return b"", []

    def _parsed(self, lines: list[str], delimiter: str) -> Iterator[list[str]]:
        quoting: Any = csv.QUOTE_NONE if self._options.quoting == "none" else csv.QUOTE_MINIMAL
        return csv.reader(lines, delimiter=delimiter, quoting=quoting)

    def _fit(self, lines: list[str], delimiter: str) -> float:
        """How many rows it cuts into as many fields as the header, as a share of those seen."""
        widths: list[int] = []
        with contextlib.suppress(csv.Error):  # A cell too long for this parser.
            widths.extend(map(len, filter(None, self._parsed(lines, delimiter))))
        return widths.count(widths[0]) / len(widths) if widths and widths[0] > 1 else 0.0

    def __iter__(self) -> Iterator[Block]:
        try:
            yield from self._read()
        except RowTooLong as error:
            raise error.at(self._line) from None

    def _read(self) -> Iterator[Block]:
        first, sample = self._from_header()
        fits = {mark: self._fit(sample, mark) for mark in _DELIMITERS}
        best = max(fits, key=fits.__getitem__) if any(fits.values()) else ","
        self._delimiter = self._options.delimiter or best
        names = [name.strip() for name in next(self._parsed(sample, self._delimiter), [])]
        self._width, header_line = len(names), self._line
        if self._options.no_header:
            names, header_line = [f"column_{at}" for at in range(1, len(names) + 1)], 0
        # A column with no name is a spreadsheet's padding or a data frame's index.
        named = [at for at, name in enumerate(names) if name]
        names = [names[at] for at in named]
        for name in (name for name, count in Counter(names).items() if count > 1):
            raise RowError(
                header_line,
                f"two columns are named {name!r:.60}; rename one, or give --no-header if this line "
                "is data, or --skip-lines if the header is further down",
            )
        yield Block(
            pa.table([pa.array([], pa.string())] * len(names), names),
            (),
            first_lines=self._first_lines,
        )
        for table, lines in self._tables(itertools.chain([first], self._pieces)) if names else ():
            block = Block(table.select(named).rename_columns(names), lines)
            yield block.part(slice(int(header_line in lines[:1]), None))

    def _tables(self, pieces: Iterator[bytes]) -> Iterator[tuple[Any, Sequence[int]]]:
        held = b""
        for piece in pieces:
            piece, held, starts = held + piece, b"", None
            data, delimiter = np.frombuffer(piece, np.uint8), ord(self._delimiter)
            has_quotes = self._options.quoting != "none" and b'"' in piece
            if has_quotes and not quotes.has_a_row_a_line(data, delimiter):
                starts = np.empty(len(piece) + 1, np.int64)
                is_wary = self._options.quoting is None
                rows, end, why = quotes.find_rows(data, delimiter, self._width, is_wary, starts)
                if why in (quotes.STRAY, quotes.SWALLOWED):
                    raise RowError(self._line + starts[rows], _QUOTE_FAULTS[why])
                is_plain = starts[rows] == rows or self._numbers_rows
                piece, held, starts = piece[:end], piece[end:], None if is_plain else starts
            if piece:
                yield _without_blank_rows(*self._table(piece, starts))
            if len(held) > LONGEST_ROW:
                reason = f"a quote is open for over {LONGEST_ROW >> 20} MB; {_LITERAL_QUOTES}"
                raise RowError(self._line, reason)
        if held:
            raise RowError(self._line, _QUOTE_FAULTS[quotes.OPEN])

    def _table(self, piece: bytes, starts: Any) -> tuple[Any, Sequence[int]]:
        """Whole rows, and their lines. `starts` is as from `find_rows`, or None for a line each."""
        bad: list[Any] = []

        def note_bad(row: Any) -> str:
            bad.append(row)
            return "skip" if self._options.skip_bad_rows or not row.text.strip() else "error"

        names = list(map(str, range(self._width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(piece),
                # With threads, Arrow cannot say which row was bad.
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(piece) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    quote_char=self._options.quoting != "none" and '"',
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=note_bad,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            ).combine_chunks()
        finally:
            for row in filter(lambda row: row.text.strip(), bad):
                reason = f"{row.actual_columns} fields, where the header has {row.expected_columns}"
                may_be_quotes = '"' in row.text and not self._options.quoting
                self._on_bad_row(
                    self._line + (row.number - 1 if starts is None else starts[row.number - 1]),
                    reason + f" ({_LITERAL_QUOTES})" * may_be_quotes,
                )
        rows, first = len(table) + len(bad), self._line
        self._line += rows if starts is None else int(starts[rows])
        if starts is None and not bad:
            return table, range(first, first + rows)
        lines = first + (np.arange(rows) if starts is None else starts[:rows])
        return table, np.delete(lines, [row.number - 1 for row in bad]).tolist()


def _without_blank_rows(table: Any, lines: Sequence[int]) -> tuple[Any, Sequence[int]]:
    is_blank = np.ones(len(table), bool)
    for column in table.columns if len(table) else ():
        is_blank &= np.diff(string_buffers(column.chunk(0))[1]) == 0
        if not is_blank.any():
            return table, lines
    return table.filter(~is_blank), np.array(lines, np.int64)[~is_blank].tolist()
