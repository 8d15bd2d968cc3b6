"""CSV, JSON Lines and Parquet files as a stream of blocks, in constant memory."""

import io
import json
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Generator, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from nbstream.edges.csv_types import typed
from nbstream.edges.pipes import StoppablePipe
from nbstream.errors import InputError

_BLOCK_BYTES = 1 << 22  # Also the longest CSV row.
_PARQUET_CELLS = 1 << 20
_FORMATS = {
    "csv": "csv",
    "tsv": "tsv",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "parquet": "parquet",
    "pq": "parquet",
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


@dataclass
class Source:
    """A data file, or "-" for standard input. Its name gives its format, unless `format` does."""

    path: str
    format: str | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    # Columns of a CSV file in which 01234 is text, not a number.
    spelled: frozenset[Hashable] = frozenset()
    # Set this to end the stream early. A pipe first yields all that it has already received.
    stop: threading.Event = field(default_factory=threading.Event)
    # How much has been read, from 0 to 1; None for a pipe.
    progress: float | None = None

    def __post_init__(self) -> None:
        self.name = "standard input" if self.path == "-" else self.path
        named = (self.format or self.path).lower()
        self._gzipped = named.endswith(".gz") or self.path.lower().endswith(".gz")
        suffix = named.removesuffix(".gz").rpartition(".")[2]
        if self.format and suffix not in _FORMATS:
            raise InputError(
                f"--format must be csv, tsv, jsonl or parquet, with .gz if gzipped, not {named!r}"
            )
        self.kind = _FORMATS.get(suffix, "csv")
        self.is_untyped = self.kind in ("csv", "tsv")
        self.delimiter = "\t" if self.delimiter in ("\\t", "tab") else self.delimiter
        if self.delimiter and len(self.delimiter.encode()) != 1:
            raise InputError(f"--delimiter must be one ASCII character, not {self.delimiter!r}")
        self._is_pipe = self.path == "-" or not (os.stat(self.path) and os.path.isfile(self.path))

    def where(self, number: int) -> str:
        return f"{self.name}, {'line' if self.kind == 'jsonl' else 'row'} {number}"

    def blocks(self) -> Generator[Block, None, None]:
        """Each block is read while the one before it is being learnt."""
        blocks = self._explained()
        with ThreadPoolExecutor(1) as reader:
            try:
                coming = reader.submit(next, blocks, None)
                while (block := coming.result()) is not None:
                    coming = reader.submit(next, blocks, None)
                    yield block
                    if self.stop.is_set() and not self._is_pipe:
                        return
            except BaseException:
                self.stop.set()  # Or the reader could wait on a silent pipe for ever.
                raise

    def _explained(self) -> Iterator[Block]:
        try:
            yield from self._read()
        except InputError:
            if not self.stop.is_set():
                raise
        except (pa.ArrowException, OSError, UnicodeError, LookupError) as error:
            if self.stop.is_set():
                return  # Stopping may cut a quoted field or a gzip stream short.
            advice = ""
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                advice = "; name its encoding with --encoding, or its format with --format"
            elif "Expected" in str(error):
                advice = "; if it is not comma-separated, give --delimiter or --format"
            elif "straddl" in str(error):
                error = InputError(
                    f"a row is over {_BLOCK_BYTES >> 20} MB, or a quote is left open"
                )
            raise InputError(f"cannot read {self.name}: {error}{advice}") from None

    def _read(self) -> Iterator[Block]:
        if self._is_pipe:
            descriptor = sys.stdin.fileno() if self.path == "-" else os.open(self.path, os.O_RDONLY)
            raw = pa.PythonFile(StoppablePipe(descriptor, self.stop), "r")
        else:
            raw = pa.OSFile(self.path)
        stream = pa.CompressedInputStream(raw, "gzip") if self._gzipped else raw
        if self.kind == "parquet":
            yield from self._parquet(stream)
            return
        for block in self._json_lines(stream) if self.kind == "jsonl" else self._csv(stream):
            if not self._is_pipe:
                self.progress = 1.0 if raw.closed else raw.tell() / max(1, raw.size())
            yield block

    def _csv(self, stream: Any) -> Iterator[Block]:
        from pyarrow import csv

        reader = csv.open_csv(
            stream,
            # With threads, Arrow cannot say which row was bad.
            csv.ReadOptions(block_size=_BLOCK_BYTES, use_threads=False, encoding=self.encoding),
            csv.ParseOptions(
                delimiter=self.delimiter or ("\t" if self.kind == "tsv" else ","),
                newlines_in_values=True,
            ),
            csv.ConvertOptions(default_column_type=pa.large_string()),
        )
        names = [name.strip() for name in reader.schema.names]
        first = 2  # As a spreadsheet numbers rows: the header is the first.
        yield Block(reader.schema.empty_table().rename_columns(names), ())
        for batch in reader:
            columns = zip(batch.columns, names, strict=True)
            table = pa.table([typed(cells, name in self.spelled) for cells, name in columns], names)
            yield Block(table, range(first, first + len(table)))
            first += len(table)

    def _json_lines(self, stream: Any) -> Iterator[Block]:
        # Arrow's JSON reader fixes keys and types in the first block; ours may change at any time.
        text, number = io.TextIOWrapper(stream, self.encoding), 0
        while lines := text.readlines(_BLOCK_BYTES // 4):
            rows, numbers = [], []
            for line in lines:
                number += 1
                if line := line.removeprefix("\ufeff").strip():
                    rows.append(self._json_object(line, number))
                    numbers.append(number)
            yield Block(rows, numbers)

    def _json_object(self, line: str, number: int) -> dict[str, Any]:
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise InputError(f"{self.where(number)}: not one JSON object ({reason})") from None
        if not isinstance(row, dict):
            raise InputError(f"{self.where(number)}: each line must be one JSON object")
        return row

    def _parquet(self, stream: Any) -> Iterator[Block]:
        from pyarrow import parquet

        with tempfile.TemporaryFile() as spool:
            if self._is_pipe or self._gzipped:  # Parquet is read from its end.
                shutil.copyfileobj(stream, spool)
                stream = spool
            file = parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
            yield Block(file.schema_arrow.empty_table(), ())
            size = min(1 << 14, max(256, _PARQUET_CELLS // max(1, len(file.schema_arrow))))
            first = 1
            for batch in file.iter_batches(size, use_threads=False):
                self.progress = (first + len(batch) - 1) / file.metadata.num_rows
                yield Block(pa.Table.from_batches([batch]), range(first, first + len(batch)))
                first += len(batch)
