"""A stream of text as pieces of UTF-8 that end where a line does."""

import codecs
import threading
from collections.abc import Iterable, Iterator
from typing import Any

LONGEST_ROW = 1 << 22  # Bytes.
# A piece takes many times its size once it is parsed, and several are in hand at once.
CSV_PIECE, JSON_PIECE = 1 << 21, 1 << 20


class RowError(Exception):
    """The rest of a file cannot be read. The fault is on the line or row of this `number`."""

    def __init__(self, number: int, reason: str) -> None:
        super().__init__(number, reason)
        self.number, self.reason = number, reason


class RowTooLong(Exception):
    """The row after those already read."""

    def at(self, line: int) -> RowError:
        return RowError(line, f"the row is over {LONGEST_ROW >> 20} MB long")


def utf8_pieces(stream: Any, encoding: str, size: int) -> Iterator[bytes]:
    """The text with no byte-order mark, about `size` bytes at a time, cut at any byte."""
    pieces: Iterator[bytes] = iter(lambda: stream.read(size), b"")
    if codecs.lookup(encoding).name != "utf-8":
        pieces = map(str.encode, codecs.iterdecode(pieces, encoding))
    yield next(pieces, b"").removeprefix(codecs.BOM_UTF8)
    yield from pieces


def _checked(text: bytes) -> bytes:
    if not text.isascii():
        text.decode()
    return text


def whole_lines(pieces: Iterable[bytes], stop: threading.Event) -> Iterator[bytes]:
    """The same text, checked to be UTF-8. A last line that `stop` may have cut short is dropped."""
    held = b""
    for piece in pieces:
        # A carriage return at the very end may be the first half of a line break.
        feed = piece.rfind(b"\n")
        end = 1 + max(feed, piece.rfind(b"\r", feed + 1, len(piece) - 1))
        if end:
            yield _checked(b"".join([held, memoryview(piece)[:end]]))
        held = piece[end:] if end else held + piece
        if len(held) > LONGEST_ROW:
            raise RowTooLong
    if held and not stop.is_set():
        yield _checked(held)
