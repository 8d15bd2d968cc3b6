"""The join's events on local disk, in SQLite. All of it can be made again from Kafka."""

import bisect
import hashlib
import itertools
import os
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np
import zstandard

from nbstream.arrays import Array
from nbstream.errors import KafkaError, NBStreamError
from nbstream.kafka.checkpoints.format import JoinState
from nbstream.kafka.clients.base import Message
from nbstream.kafka.learning.index import hashes_of
from nbstream.kafka.settings import Settings

_PAGE_EVENTS, _PAGE_BYTES = 64, 1 << 16
_PAGES_IN_MEMORY = 32
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = OFF;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS entries (serial INTEGER PRIMARY KEY, first, end, content, hashes);
CREATE TABLE IF NOT EXISTS pages (first INTEGER PRIMARY KEY, content);
COMMIT;
"""


class Waiting(msgspec.Struct, array_like=True, gc=False):
    """An event in the join. `message` is None if it was lost before the cache was rebuilt."""

    id: str
    message: Message | None
    time: int
    choice: int  # The class that was predicted, as a place among the join's classes.
    proba: bytes  # Their probabilities then, as float32.


def _folder(settings: Settings) -> Path:
    if settings.state_dir:
        folder = Path(settings.state_dir)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder
    with suppress(OSError, RuntimeError):
        folder = Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nbstream", "joins"
        )
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return Path(tempfile.gettempdir())  # A service account may have no home.


class Cache:
    """A copy of the journal's entries, and with each its events, in compressed pages.

    An entry and its pages are written and deleted together, so either both are here or neither.
    """

    def __init__(self, settings: Settings) -> None:
        where = hashlib.sha256(f"{settings.bootstrap} {settings.models_topic}".encode()).hexdigest()
        stem = re.sub(r"[^\w.-]", "_", settings.name)[:100]
        self._compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self._decompress = zstandard.ZstdDecompressor().decompress
        self._decode = msgspec.msgpack.Decoder(list[Waiting]).decode
        self._firsts: list[int] = []  # Of the pages in memory, sorted.
        self._pages: dict[int, list[Waiting]] = {}
        folder = _folder(settings)
        for attempt in itertools.count():  # A learner that is paused still holds its own file.
            self.path = folder / f"{stem}-{where[:12]}-{attempt}.sqlite"
            # It holds the events, so it is private. SQLite's log takes the same mode.
            with suppress(FileExistsError):
                self.path.touch(0o600, exist_ok=False)
            self._db = sqlite3.connect(self.path, timeout=0)
            with self._transaction():
                try:
                    self._db.executescript(_SCHEMA)
                    break
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorname != "SQLITE_BUSY":
                        raise
            self._db.close()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._db:
                yield
        except sqlite3.OperationalError as error:
            raise NBStreamError(
                f"cannot keep the join in {self.path}: {error}. If the disk is full, make room, "
                "move state_dir or shorten label_wait; nothing has been lost"
            ) from None
        except (sqlite3.DatabaseError, zstandard.ZstdError) as error:
            self._db.close()
            for suffix in "", "-wal":
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            raise KafkaError(f"{self.path} was damaged, and will be rebuilt: {error}") from None

    def append(self, serial: int, first: int, entry: bytes, events: list[Waiting]) -> Array:
        """Store an entry and its events, numbered from `first`. Gives the hashes of their ids."""
        hashes, pages = hashes_of([event.id for event in events]), []
        for start in range(0, len(events), _PAGE_EVENTS):
            part = events[start : start + _PAGE_EVENTS]
            plain = msgspec.msgpack.encode(part)
            if len(plain) <= _PAGE_BYTES:
                pages.append((first + start, self._compress(plain)))
                continue
            step = max(1, len(part) * _PAGE_BYTES // len(plain))
            for at in range(0, len(part), step):
                plain = msgspec.msgpack.encode(part[at : at + step])
                pages.append((first + start + at, self._compress(plain)))
        with self._transaction():
            self._db.executemany("INSERT INTO pages VALUES (?, ?)", pages)
            row = serial, first, first + len(events), entry, hashes.tobytes()
            self._db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", row)
        return hashes

    def page(self, number: int) -> tuple[int, list[Waiting]]:
        """The events stored with this one, and the number of the first of them."""
        if at := bisect.bisect(self._firsts, number):
            first = self._firsts[at - 1]
            if number < first + len(self._pages[first]):
                return first, self._pages[first]
        with self._transaction():
            query = "SELECT * FROM pages WHERE first <= ? ORDER BY first DESC LIMIT 1"
            first, content = self._db.execute(query, [number]).fetchone()
            self._pages[first] = events = self._decode(self._decompress(content))
        if len(self._pages) > _PAGES_IN_MEMORY:
            del self._pages[next(iter(self._pages))]
        self._firsts = sorted(self._pages)
        return first, events

    def entries(self, start: int) -> Iterator[tuple[int, bytes, Array]]:
        """(serial, content, hashes of its events' ids) for each entry from that serial on."""
        with self._transaction():
            query = "SELECT serial, content, hashes FROM entries WHERE serial >= ? ORDER BY serial"
            for serial, content, hashes in self._db.execute(query, [start]):
                yield serial, content, np.frombuffer(hashes, np.uint32)

    def serial_of(self, number: int) -> int | None:
        """The first entry that has this event or a later one."""
        with self._transaction():
            query = "SELECT serial FROM entries WHERE end > ? ORDER BY serial LIMIT 1"
            return (self._db.execute(query, [number]).fetchone() or [None])[0]

    def keep_only(self, start: int, end: int) -> None:
        """Delete the entries that are not in this range of serials, and their events."""
        with self._transaction():
            for side in ("<", start), (">=", end):
                self._db.execute(f"DELETE FROM entries WHERE serial {side[0]} ?", [side[1]])
            first, last = (
                (
                    self._db.execute(
                        f"SELECT {column} FROM entries ORDER BY serial {order} LIMIT 1"
                    ).fetchone()
                    or [0]
                )[0]
                for column, order in (("first", "ASC"), ("end", "DESC"))
            )
            self._db.execute("DELETE FROM pages WHERE first < ?", [first])
            self._db.execute("DELETE FROM pages WHERE first >= ?", [last])
        self._firsts, self._pages = [], {}

    def holds(self, state: JoinState) -> bool:
        """After `keep_only`: whether this is the whole of that checkpoint's join."""
        with self._transaction():
            (count,) = self._db.execute("SELECT count(*) FROM entries").fetchone()
        last = [
            hashlib.sha256(content).hexdigest()
            for _, content, _ in self.entries(state.journal_end - 1)
        ]
        return count == state.journal_end - state.journal_first and last in ([], [state.sha256])

    def close(self) -> None:
        """Release the file, which the next learner on this machine will use."""
        self._db.close()
