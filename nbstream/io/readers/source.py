"""Files of any format as one stream of blocks, in constant memory."""

import csv
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from typing import Any, TypeVar

import pyarrow as pa

from nbstream.errors import InputError, RecordError
from nbstream.io.readers.blocks import Block, as_records
from nbstream.io.readers.cell_types import CellTypes, Hints, starts_with_units
from nbstream.io.readers.csv_rows import CsvRows
from nbstream.io.readers.json_rows import json_blocks
from nbstream.io.readers.lines import CSV_PIECE, JSON_PIECE, RowError, utf8_pieces, whole_lines
from nbstream.io.readers.options import ReadingOptions
from nbstream.io.readers.parquet_rows import parquet_blocks
from nbstream.io.readers.paths import READABLE, DataFile, data_files
from nbstream.io.readers.pipes import StoppablePipe
from nbstream.prefetch import prefetched

T = TypeVar("T")
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Source:
    """Data files and folders, or "-" for standard input. `options` are `ReadingOptions`' fields."""

    def __init__(self, paths: Paths, **options: Any) -> None:
        given = [str(own) for own in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        self.options = ReadingOptions(**options)
        self.files, self.passed_over = data_files(given, self.options.format)
        if not self.files:
            raise InputError("no file was named")
        self._file = self.files[0]  # The one being read.
        self.name = ("standard input" if given[0] == "-" else given[0]) + (
            f" and {len(given) - 1:,} more" if len(given) > 1 else ""
        )
        # Set this to end the stream early. A pipe first yields all that it has already received.
        self.stop = threading.Event()
        self.progress: float | None = None  # From 0 to 1, or None for a pipe.
        self.skipped = 0

    @property
    def is_untyped(self) -> bool:
        """Whether a file may write the number 1 and the string "1" alike."""
        return any(file.format in ("csv", "excel") or file.partition for file in self.files)

    def blocks(
        self, hints: Hints | None = None, eager: bool = False
    ) -> Generator[Block, None, None]:
        """If `eager`, a pipe's rows are yielded as they come, and not once they fill a block."""
        types = CellTypes(self.options, hints or Hints())
        done, whole = 0, sum(file.size or 0 for file in self.files)
        for file in self.files:
            self._file = file
            with closing(self._explained(types, eager)) as blocks:
                for block, share in blocks:
                    self.progress = (done + share * file.size) / whole if file.size else None
                    yield block
                    if self.stop.is_set() and file.size is not None:
                        break
            if self.stop.is_set():
                return
            done += file.size or 0

    def read_ahead(self, items: Generator[T, None, None]) -> AbstractContextManager[Iterator[T]]:
        """Each of these, which come from `blocks`, is made while the one before it is used."""
        # Without the stop, the reader could wait on a silent pipe for ever.
        return closing(prefetched(items, on_leaving=self.stop.set))

    def _explained(
        self, types: CellTypes, eager: bool
    ) -> Generator[tuple[Block, float], None, None]:
        file = self._file
        unit = "line" if file.format in ("csv", "json") else "row"
        try:
            with ExitStack() as opened:
                is_first = file.format in ("csv", "excel")
                for block, share in self._read(opened, eager):
                    block = _typed(block._replace(file=file, unit=unit), file, types)
                    if is_first and block.numbers and starts_with_units(block.rows):
                        self._bad_row(block.numbers[0], "it looks like a row of units, not of data")
                        block = block.part(slice(1, None))
                    is_first &= not block.numbers
                    yield block, share
            return
        except RowError as error:
            message = f"{file.name}, {unit} {error.number}: {error.reason}"
        except UnicodeError:
            message = (
                f"cannot read {file.name}: it is not {self.options.encoding} text; name its "
                "encoding, as in --encoding cp1252 or --encoding utf-16, or its format, as in "
                f"--format csv.gz. nbstream reads {READABLE}"
            )
        except (InputError, pa.ArrowException, OSError, LookupError, csv.Error) as error:
            message = f"cannot read {file.name}: {error}"
        if not self.stop.is_set():  # Stopping may cut a quoted field or a gzip stream short.
            raise InputError(message)

    def _bad_row(self, number: int, reason: str) -> None:
        if not self.options.skip_bad_rows:
            raise RowError(number, f"{reason}; mend it, or give --skip-bad-rows")
        self.skipped += 1

    def _read(self, opened: ExitStack, eager: bool) -> Iterator[tuple[Block, float]]:
        """The current file's blocks, each with the share of the file that has then been read."""
        file, options = self._file, self.options
        raw: Any
        if file.size is None:
            descriptor = sys.stdin.fileno() if file.path == "-" else os.open(file.path, os.O_RDONLY)
            raw = StoppablePipe(descriptor, self.stop, eager)
        else:
            raw = opened.enter_context(pa.OSFile(file.path))
        stream = pa.CompressedInputStream(raw, "gzip") if file.is_gzipped else raw
        if file.format in ("parquet", "excel") and (file.size is None or file.is_gzipped):
            # These are read from their end.
            spool = opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, spool)
            stream = spool
            stream.seek(0)
        blocks: Iterable[Block]
        if file.format == "parquet":
            yield from parquet_blocks(stream)
            return
        if file.format == "json":
            pieces = utf8_pieces(stream, options.encoding, JSON_PIECE)
            blocks = json_blocks(pieces, options.skip_lines, self._bad_row, self.stop)
        else:
            if file.format == "excel":
                from nbstream.io.readers.excel_rows import sheet_as_csv

                pieces = sheet_as_csv(stream, options.sheet, options.decimal)
                options = replace(options, delimiter=",", quoting="csv")
            else:
                pieces = whole_lines(utf8_pieces(stream, options.encoding, CSV_PIECE), self.stop)
            blocks = CsvRows(pieces, options, self._bad_row, file.format == "excel")
        for block in blocks:
            yield block, raw.tell() / file.size if file.size and not raw.closed else 1.0


def _typed(block: Block, file: DataFile, types: CellTypes) -> Block:
    """With the types that its cells show, and the columns that its folders give."""
    try:
        rows = types.of(block.rows, is_text=file.format != "parquet")
        for name, value in file.partition.items():
            cells = types.of(pa.table({name: pa.repeat(value, len(rows))}), is_text=True)[name]
            if isinstance(rows, list):
                rows = [{name: cell} | x for x, cell in zip(rows, cells.to_pylist(), strict=True)]
            elif name not in rows.column_names:
                rows = rows.append_column(name, cells)
    except RecordError as error:
        raise RowError(block.numbers[error.row], error.reason) from None
    return block._replace(rows=rows)


def read_records(
    paths: Paths,
    *,
    strings: Iterable[str] = (),
    numbers: Iterable[str] | None = None,
    **options: Any,
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Read files and folders as `nbstream run` does, a row at a time.

    Yields where each row was, such as "a.csv, line 7", and the row as a flat dict. In the columns
    named in `strings`, digits stay text, as they do in all but `numbers` if those are named.
    `options` are those of the command line, such as
    `format="jsonl"` or `skip_lines=2`. Bad input raises `InputError`.
    """
    source = Source(paths, **options)
    hints = Hints(frozenset(strings), frozenset(numbers or ()))
    if numbers is not None:
        hints = hints._replace(is_wanted={*hints.strings, *hints.numbers}.__contains__)
    with closing(source.blocks(hints)) as blocks:
        for block in blocks:
            for row, record in enumerate(as_records(block.rows)):
                yield block.where(row), record
