"""Dividing files among tasks: small files are grouped, and large ones of lines are cut."""

import codecs
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from typing import NamedTuple

from nbstream.io.readers import Block, Source
from nbstream.io.readers.csv_rows import CsvRows
from nbstream.io.readers.json_rows import json_blocks
from nbstream.io.readers.lines import CSV_PIECE, JSON_PIECE, LONGEST_ROW, whole_lines
from nbstream.io.readers.options import ReadingOptions
from nbstream.io.readers.paths import DataFile

# Bytes. A smaller task is not worth its merge, and a larger one is much to lose with a worker.
_SMALLEST, _LARGEST = 8_000_000, 256_000_000
_SAMPLE = 1 << 18  # Bytes, which show whether a file can be cut.


class Part(NamedTuple):
    """A whole file, or its lines from the byte `start` up to `end`."""

    file: DataFile
    start: int = 0
    end: int | None = None
    header: bytes = b""  # What goes before those lines.

    def size(self) -> int:
        return (self.end or self.file.size or 0) - self.start


def _header(file: DataFile, options: ReadingOptions) -> bytes | None:
    """What each part of a file must start with, or None unless its rows seem to be a line each.

    If a cut does fall inside a quoted cell, the part before it fails, as its quote never closes.
    """
    is_plain = codecs.lookup(options.encoding).name == "utf-8" and not file.is_gzipped
    if not is_plain or options.skip_lines or file.format not in ("csv", "json"):
        return None
    if options.no_header and options.skip_bad_rows:  # A bad first row would set a part's width.
        return None
    with open(file.path, "rb") as stream:
        lines = stream.read(_SAMPLE).removeprefix(codecs.BOM_UTF8).split(b"\n")[:-1]
    if not lines or not lines[0].strip(b",; \t\r") or b"\r" in lines[0][:-1]:
        return None
    if file.format == "json":
        return b"" if lines[0].lstrip().startswith(b"{") else None
    if options.quoting != "none" and any(line.count(b'"') % 2 for line in lines):
        return None
    return b"" if options.no_header else lines[0] + b"\n"


def _cut(file: DataFile, options: ReadingOptions, size: int) -> list[Part]:
    whole, starts = file.size or 0, [0]
    if (count := round(whole / size)) < 2 or (header := _header(file, options)) is None:
        return [Part(file)]
    with open(file.path, "rb") as stream:
        for part in range(1, count):
            stream.seek(whole * part // count)
            if stream.readline(LONGEST_ROW).endswith(b"\n") and starts[-1] < stream.tell() < whole:
                starts.append(stream.tell())
    ends = [*starts[1:], whole]
    return [Part(file, a, b, header if a else b"") for a, b in zip(starts, ends, strict=True)]


def task_size(files: Sequence[DataFile], threads: int) -> int:
    """In bytes, so that every thread has as many tasks."""
    each = sum(file.size or 0 for file in files) / threads
    return max(_SMALLEST, int(each / max(1, math.ceil(each / _LARGEST))))


def divided(
    files: Sequence[DataFile], options: ReadingOptions, size: int, uncut: Collection[str] = ()
) -> list[list[Part]]:
    """The parts for each task, which has about `size` bytes. `uncut` are paths to keep whole."""
    tasks: list[list[Part]] = []
    held = math.inf
    for file in files:
        for part in [Part(file)] if file.path in uncut else _cut(file, options, size):
            if held + part.size() / 2 > size:
                tasks.append([])
                held = 0
            tasks[-1].append(part)
            held += part.size()
    return tasks


class PartSource(Source):
    """The blocks of one part. Its lines are numbered from the part's start."""

    def __init__(self, part: Part, options: ReadingOptions) -> None:
        super().__init__(part.file.path, **asdict(options))
        self.files, self._part = [part.file], part

    def _pieces(self, size: int) -> Iterator[bytes]:
        header, left = self._part.header, self._part.size()
        with open(self._part.file.path, "rb") as stream:
            stream.seek(self._part.start)
            piece = stream.read(min(left, size))
            yield header + (piece if self._part.start else piece.removeprefix(codecs.BOM_UTF8))
            while piece := stream.read(min(left := left - len(piece), size)):
                yield piece

    def _read(self, opened: ExitStack, eager: bool) -> Iterator[tuple[Block, float]]:
        if self._part.end is None:
            return super()._read(opened, eager)
        blocks = (
            json_blocks(self._pieces(JSON_PIECE), 0, self._bad_row, self.stop)
            if self._part.file.format == "json"
            else CsvRows(
                whole_lines(self._pieces(CSV_PIECE), self.stop), self.options, self._bad_row
            )
        )
        return ((block, 0.0) for block in blocks)
