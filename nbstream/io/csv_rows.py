"""CSV through Arrow, keeping track of each row's line in the file."""

import codecs
import contextlib
import csv
import io
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nbstream.inputs.pieces import string_buffers

BLOCK_BYTES = 1 << 22  # Also the longest row that is sure to be read.
_MOST_BAD_AT_ONCE = 10_000


class CsvRows:
    """`start` is a copy of the stream's first block.

    `on_bad_row` gets a line and what is wrong there. If `strict`, it is expected to raise.
    """

    def __init__(
        self,
        stream: Any,
        start: bytes,
        encoding: str,
        delimiter: str | None,
        skip_lines: int,
        on_bad_row: Callable[[int, str], None],
        strict: bool,
    ) -> None:
        self._stream, self._encoding = stream, encoding
        self._on_bad_row, self._strict, self._bad = on_bad_row, strict, deque[Any]()
        text = codecs.getincrementaldecoder(encoding)().decode(start)
        lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
        self.first_lines = list(itertools.islice(lines, skip_lines + 50))
        filled = (
            at
            for at, line in enumerate(self.first_lines)
            if at >= skip_lines and line.strip(",; \t\r\n")
        )
        self._skipped = next(filled, len(self.first_lines))
        header = self.first_lines[self._skipped :]
        self._delimiter = delimiter or ","
        with contextlib.suppress(csv.Error):  # One column has no delimiter.
            self._delimiter = (
                delimiter or csv.Sniffer().sniff("".join(header[:1])[:4096], ",;\t|").delimiter
            )
        parsed = csv.reader(header, delimiter=self._delimiter)
        self.names = [name.strip() for name in next(parsed, [])]
        # Arrow counts rows, so each row before this one adds the line breaks that it holds.
        self._row, self._breaks = self._skipped + 2, parsed.line_num - 1

    def _note_bad(self, row: Any) -> str:
        """Its line is known only from the rows before it, so Arrow goes on for a while."""
        self._bad.append(row)
        return "error" if self._strict and len(self._bad) > _MOST_BAD_AT_ONCE else "skip"

    def _pass_bad(self, row: Any, breaks: int) -> None:
        if row.text.strip():
            reason = f"{row.actual_columns} fields, where the header has {row.expected_columns}"
            self._on_bad_row(row.number + breaks, reason)

    def _lines(self, columns: list[Any], rows: int, is_last: bool = False) -> Sequence[int]:
        # The least byte is quick to find, and is a line break or less in few columns.
        doubtful = [cells for cells in columns if string_buffers(cells)[0].min(initial=11) < 11]
        if not self._bad and not doubtful:
            first, self._row = self._row + self._breaks, self._row + rows
            return range(first, first + rows)
        breaks = np.zeros(rows, np.int64)
        for cells in doubtful:
            breaks += pc.count_substring(cells, "\n").to_numpy()
        lines, done = np.zeros(rows, np.int64), 0
        while True:
            is_due = bool(self._bad) and (is_last or self._bad[0].number <= self._row + rows - done)
            count = min(rows - done, self._bad[0].number - self._row) if is_due else rows - done
            own = breaks[done : done + count]
            lines[done : done + count] = self._row + self._breaks + (own + 1).cumsum() - own - 1
            self._row, self._breaks, done = (
                self._row + count,
                self._breaks + int(own.sum()),
                done + count,
            )
            if not is_due:
                return lines.tolist()
            bad = self._bad.popleft()
            self._pass_bad(bad, self._breaks)
            self._row, self._breaks = self._row + 1, self._breaks + bad.text.count("\n")

    def __iter__(self) -> Iterator[tuple[list[Any], Sequence[int]]]:
        """Columns of strings, and their rows' lines. Blank rows are left out."""
        try:
            yield from self._read()
        except pa.ArrowInvalid as error:
            if "Expected" not in str(error):
                raise
            self._lines([], 0, is_last=True)
            raise
        self._lines([], 0, is_last=True)

    def _read(self) -> Iterator[tuple[list[Any], Sequence[int]]]:
        reader = pyarrow.csv.open_csv(
            self._stream,
            # With threads, Arrow cannot say which row was bad.
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=BLOCK_BYTES,
                skip_rows=self._skipped,
                encoding=self._encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=self._note_bad,
            ),
            pyarrow.csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False),
        )
        for batch in reader:
            for column in batch.columns:  # Arrow would check each cell, which ASCII can be spared.
                column.validate(full=bool(string_buffers(column)[0].max(initial=0) > 127))
            lines, is_blank = self._lines(batch.columns, len(batch)), np.ones(len(batch), bool)
            for column in batch.columns:
                is_blank &= np.diff(string_buffers(column)[1]) == 0
                if not is_blank.any():
                    break
            else:
                batch, lines = batch.filter(~is_blank), np.array(lines)[~is_blank].tolist()
            yield batch.columns, lines
