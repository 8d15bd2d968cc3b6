"""CSV, JSON Lines and Parquet files as a stream of blocks, in constant memory."""

import csv
import io
import json
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from nbstream.errors import InputError, RecordError
from nbstream.io.cell_types import CellTypes, starts_with_units
from nbstream.io.csv_rows import BLOCK_BYTES, CsvRows
from nbstream.io.pipes import StoppablePipe
from nbstream.prefetch import prefetched

T = TypeVar("T")
_PARQUET_CELLS = 1 << 20
_FORMATS = {
    **dict.fromkeys(["csv", "tsv"], "csv"),
    **dict.fromkeys(["jsonl", "ndjson", "json"], "jsonl"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
}


class Block(NamedTuple):
    """Some rows, as an Arrow table or a list of dicts, and each one's number in the file."""

    rows: Any
    numbers: Sequence[int]

    def columns(self) -> list[str]:
        if isinstance(self.rows, list):
            return list(dict.fromkeys(name for row in self.rows for name in row))
        return self.rows.column_names

    def column(self, name: str) -> Any:
        if isinstance(self.rows, list):
            return [row.get(name) for row in self.rows]
        return self.rows[name]

    def without(self, names: set[str]) -> Any:
        if isinstance(self.rows, list):
            return [{key: row[key] for key in row if key not in names} for row in self.rows]
        return self.rows.drop_columns([name for name in self.columns() if name in names])

    def spans(self, classes: int) -> Iterator[slice]:
        """Parts small enough that a probability for each row and class takes little memory."""
        step = (1 << 21) // max(1, classes)
        return (slice(at, at + step) for at in range(0, len(self.numbers), step))

    def part(self, span: slice) -> "Block":
        return Block(self.rows[span], self.numbers[span])


@dataclass
class Source:
    """A data file, or "-" for standard input. Its name gives its format, unless `format` does."""

    path: str
    format: str | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    decimal: str = "."
    thousands: str = ""
    skip_lines: int = 0
    skip_bad_rows: bool = False
    # Columns in which 01234 is text, not a number, and columns that nobody will read.
    spelled: frozenset[Hashable] = frozenset()
    is_wanted: Callable[[str], bool] = lambda name: True
    # Set this to end the stream early. A pipe first yields all that it has already received.
    stop: threading.Event = field(default_factory=threading.Event)
    # How much has been read, from 0 to 1; None for a pipe.
    progress: float | None = None
    skipped: int = 0
    first_lines: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.name = "standard input" if self.path == "-" else self.path
        named = (self.format or self.path).lower()
        self._gzipped = named.endswith(".gz") or self.path.lower().endswith(".gz")
        suffix = named.removesuffix(".gz").rpartition(".")[2]
        if self.format and suffix not in _FORMATS:
            raise InputError(
                f"--format must be csv, jsonl or parquet, with .gz if gzipped, not {named!r}"
            )
        self.kind = _FORMATS.get(suffix, "csv")
        self.is_untyped = self.kind == "csv"
        self.delimiter = "\t" if self.delimiter in ("\\t", "tab") else self.delimiter
        if self.delimiter and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter must be one ASCII character, not {self.delimiter!r}")
        self._types = CellTypes(self.decimal, self.thousands)
        self._is_pipe = self.path == "-" or not (os.stat(self.path) and os.path.isfile(self.path))

    def where(self, number: int) -> str:
        return f"{self.name}, {'row' if self.kind == 'parquet' else 'line'} {number}"

    def blocks(self) -> Generator[Block, None, None]:
        with closing(self._explained()) as blocks:
            for block in blocks:
                yield block
                if self.stop.is_set() and not self._is_pipe:
                    return

    def read_ahead(self, items: Generator[T, None, None]) -> AbstractContextManager[Iterator[T]]:
        """Each of these, which come from `blocks`, is made while the one before it is used."""
        # Without the stop, the reader could wait on a silent pipe for ever.
        return closing(prefetched(items, on_leaving=self.stop.set))

    def _explained(self) -> Generator[Block, None, None]:
        try:
            yield from self._read()
        except InputError:
            if not self.stop.is_set():
                raise
        except (pa.ArrowException, OSError, UnicodeError, LookupError, csv.Error) as error:
            if self.stop.is_set():
                return  # Stopping may cut a quoted field or a gzip stream short.
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                reason = (
                    f"it is not {self.encoding} text; name its encoding, as in --encoding cp1252 "
                    "or --encoding utf-16, or its format, as in --format csv.gz"
                )
            elif "straddl" in str(error):
                reason = f"a row is over {BLOCK_BYTES >> 20} MB, or a quote is left open"
            else:
                reason = str(error)
            raise InputError(f"cannot read {self.name}: {reason}") from None

    def _bad_row(self, number: int, reason: str) -> None:
        if not self.skip_bad_rows:
            raise InputError(f"{self.where(number)}: {reason}; mend it, or give --skip-bad-rows")
        self.skipped += 1

    def _open(self) -> tuple[Any, Any]:
        """The file itself, and its contents."""
        if self._is_pipe:
            descriptor = sys.stdin.fileno() if self.path == "-" else os.open(self.path, os.O_RDONLY)
            raw = pa.PythonFile(StoppablePipe(descriptor, self.stop), "r")
        else:
            raw = pa.OSFile(self.path)
        return raw, pa.CompressedInputStream(raw, "gzip") if self._gzipped else raw

    def _read(self) -> Iterator[Block]:
        (raw, stream), is_first = self._open(), True
        for block in {"csv": self._csv, "jsonl": self._json_lines, "parquet": self._parquet}[
            self.kind
        ](stream):
            if not self._is_pipe and self.kind != "parquet":
                self.progress = 1.0 if raw.closed else raw.tell() / max(1, raw.size())
            try:
                block = block._replace(
                    rows=self._types.of(block.rows, self.spelled, self.is_wanted)
                )
            except RecordError as error:
                raise InputError(
                    f"{self.where(block.numbers[error.row])}: {error.reason}"
                ) from None
            if is_first and block.numbers and self.is_untyped and starts_with_units(block.rows):
                self._bad_row(block.numbers[0], "it looks like a row of units, not of data")
                block = block.part(slice(1, None))
            is_first &= not block.numbers
            yield block

    def _csv(self, stream: Any) -> Iterator[Block]:
        if self._is_pipe:
            stream = io.BufferedReader(stream, BLOCK_BYTES)
            start = stream.peek()
        else:  # Opened twice, so that Arrow's threads can read it without Python.
            start = self._open()[1].read(BLOCK_BYTES)
        rows = CsvRows(
            stream,
            start,
            self.encoding,
            self.delimiter,
            self.skip_lines,
            self._bad_row,
            not self.skip_bad_rows,
        )
        self.first_lines = rows.first_lines
        # A column with no name is a spreadsheet's padding or a data frame's index.
        named = [at for at, name in enumerate(rows.names) if name]
        names = [rows.names[at] for at in named]
        yield Block(pa.table([pa.array([], pa.string())] * len(names), names), ())
        for columns, lines in rows if names else ():
            yield Block(pa.table([columns[at] for at in named], names), lines)

    def _json_lines(self, stream: Any) -> Iterator[Block]:
        # Arrow's JSON reader fixes keys and types in the first block; ours may change at any time.
        text, size = io.TextIOWrapper(stream, self.encoding), 0
        rows: list[dict[str, Any]] = []
        numbers: list[int] = []
        for number, line in enumerate(iter(lambda: text.readline(BLOCK_BYTES), ""), 1):
            if len(line) == BLOCK_BYTES:
                raise InputError(f"{self.where(number)}: it is over {BLOCK_BYTES >> 20} MB long")
            line, size = line.removeprefix("\ufeff").strip(), size + len(line)
            if (
                line
                and number > self.skip_lines
                and (row := self._json_object(line, number)) is not None
            ):
                rows.append(row)
                numbers.append(number)
            if size > BLOCK_BYTES // 4 and rows:
                yield Block(rows, numbers)
                rows, numbers, size = [], [], 0
        if rows:
            yield Block(rows, numbers)

    def _json_object(self, line: str, number: int) -> dict[str, Any] | None:
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            self._bad_row(
                number, f"not one JSON object ({getattr(error, 'msg', 'too deep or too long')})"
            )
            return None
        if isinstance(row, dict):
            return row
        self._bad_row(number, "each line must be one JSON object")
        return None

    def _parquet(self, stream: Any) -> Iterator[Block]:
        from pyarrow import parquet

        with tempfile.TemporaryFile() as spool:
            if self._is_pipe or self._gzipped:  # Parquet is read from its end.
                shutil.copyfileobj(stream, spool)
                stream = spool
            file = parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
            yield Block(file.schema_arrow.empty_table(), ())
            size = min(1 << 15, max(256, _PARQUET_CELLS // max(1, len(file.schema_arrow))))
            first = 1
            for batch in file.iter_batches(size, use_threads=False):
                self.progress = (first + len(batch) - 1) / file.metadata.num_rows
                yield Block(pa.Table.from_batches([batch]), range(first, first + len(batch)))
                first += len(batch)
