"""A model on disk that any number of processes teach at once, and that a kill cannot harm.

A change is committed to a journal in SQLite, and only then made to the model in memory. Every
process applies the same journal in the same order. The model file is a snapshot, and its hash
says how much of the journal it holds.
"""

from __future__ import annotations  # So that `--help` does not load the model's code.

import contextlib
import hashlib
import logging
import os
import shutil
import sqlite3
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

import msgspec

import nbstream
from nbstream_spam.features import Features
from nbstream_spam.verdicts import new_model

log = logging.getLogger(__name__)

_VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS snapshots (hash BLOB PRIMARY KEY, position INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS journal (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    label TEXT NOT NULL, is_undone INTEGER NOT NULL, features BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS reports (
    id INTEGER PRIMARY KEY, digest BLOB NOT NULL, user TEXT NOT NULL, sender BLOB NOT NULL,
    label TEXT NOT NULL, was TEXT NOT NULL, taught BLOB, UNIQUE (digest, user)
);
CREATE INDEX IF NOT EXISTS by_label ON reports (sender, label, user);
CREATE INDEX IF NOT EXISTS corrections ON reports (sender, user) WHERE was != label;
CREATE INDEX IF NOT EXISTS lessons ON reports (digest) WHERE taught NOT NULL;
CREATE INDEX IF NOT EXISTS good_mail ON reports (id, was) WHERE label = 'ham' AND taught NOT NULL;
PRAGMA user_version = {_VERSION};
COMMIT;
"""


def model_file(path: Path) -> Path:
    """A folder stands for the file `model.nbs` in it."""
    return (path / "model.nbs" if path.is_dir() else path).resolve()


def database_of(model: Path) -> Path:
    """Where the reports that taught this model file are kept."""
    return model.with_name(f"{model.name}.reports")


def open_model(path: Path, content: bytes) -> nbstream.StreamingNB:
    """The model whose file at `path` holds `content`."""
    try:
        model = nbstream.from_bytes(content)
    except nbstream.ModelFileError as error:
        raise nbstream.ModelFileError(f"cannot load {path}: {error}") from None
    if not isinstance(model, nbstream.StreamingNB) or set(model.classes) - {"spam", "ham"}:
        raise nbstream.ModelFileError(f"{path} is not a spam filter's model")
    return model


class Store:
    """The model at `path`, and the database beside it. Threads may share one."""

    _model: nbstream.StreamingNB
    _position: int

    def __init__(self, path: Path) -> None:
        self.path = model_file(path)
        self._database = database_of(self.path)
        self._local, self._lock = threading.local(), threading.RLock()
        with contextlib.suppress(FileExistsError), open(self._database, "xb") as file:
            is_shared = self.path.parent.stat().st_mode & stat.S_IWGRP
            os.chmod(file.fileno(), 0o660 if is_shared else 0o600)
            self._hand_over(file.fileno())
        (version,) = self.db.execute("PRAGMA user_version").fetchone()
        if version > _VERSION:
            raise nbstream.ModelFileError(f"{self._database} is from a later release")
        if not version:
            self.db.executescript(_SCHEMA)
        self._load()

    @property
    def db(self) -> sqlite3.Connection:
        """This thread's connection."""
        if not hasattr(self._local, "db"):
            db = sqlite3.connect(self._database, timeout=60, isolation_level=None)
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute("PRAGMA secure_delete = ON")  # The journal holds the text of mail.
            self._local.db = db
        return self._local.db

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """No other writer runs meanwhile, and all of it is on disk afterwards, or none."""
        with self.db:
            self.db.execute("BEGIN IMMEDIATE")
            yield

    def append(self, x: Features, label: str, is_undone: bool = False) -> None:
        """Note that the model is to learn a record, or to unlearn it."""
        self.db.execute(
            "INSERT INTO journal VALUES (NULL, ?, ?, ?)",
            (label, is_undone, msgspec.json.encode(x)),
        )

    def current(self) -> tuple[nbstream.StreamingNB, int]:
        """The model with every committed change, and its position in the journal."""
        with self._lock:
            while True:
                changes = self.db.execute(
                    "SELECT * FROM journal WHERE position > ? ORDER BY position LIMIT 500",
                    (self._position,),
                ).fetchall()
                # The journal is cut only after the file is replaced, so look in this order.
                if (state := _file_state(self.path)) == self._written[0]:
                    self._loaded, self._saved = self._written
                if state != self._loaded:
                    self._load()
                elif not changes:
                    return self._model, self._position
                else:
                    for change in changes:
                        self._apply(*change)

    @property
    def unsaved(self) -> int:
        """How many changes the model in memory has beyond its file."""
        return self._position - self._saved

    def save(self) -> None:
        """Replace the model file, and drop what it holds from the journal."""
        with self._lock:
            model, position = self.current()
            content, loaded = model.to_bytes(), self._loaded
        # Whichever file a kill leaves, its hash must be known.
        self.db.execute("REPLACE INTO snapshots VALUES (?, ?)", (_hash(content), position))
        with self.transaction():
            if is_latest := _file_state(self.path) == loaded:
                self._write(content, position)
                self.db.execute("DELETE FROM journal WHERE position <= ?", (position,))
                self.db.execute("DELETE FROM snapshots WHERE position < ?", (position,))
        self.current()
        if self.unsaved and not is_latest:  # Another process saved first.
            self.save()

    def _write(self, content: bytes, position: int) -> None:
        partial = self.path.with_name(f".{self.path.name}.partial")
        try:
            partial.unlink(missing_ok=True)
            with open(partial, "xb") as file:
                shutil.copymode(self.path if self.path.exists() else self._database, partial)
                self._hand_over(file.fileno())
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            self._written = _file_state(partial), position
            os.replace(partial, self.path)
        finally:
            partial.unlink(missing_ok=True)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def _hand_over(self, descriptor: int) -> None:
        """What root writes in the daemon's folder must stay the daemon's."""
        if os.geteuid() == 0:
            owner = (self.path if self.path.exists() else self.path.parent).stat()
            with contextlib.suppress(PermissionError):
                os.chown(descriptor, owner.st_uid, owner.st_gid)

    def _load(self) -> None:
        while True:
            state = _file_state(self.path)
            content = self.path.read_bytes() if state else b""
            model = open_model(self.path, content) if state else new_model()
            with self.transaction():
                if _file_state(self.path) == state:
                    self._position = self._saved = self._position_of(_hash(content))
                    self._model, self._loaded = model, state
                    self._written = state, self._saved  # Our own snapshots need no loading.
                    return

    def _position_of(self, snapshot: bytes) -> int:
        db = self.db
        known = db.execute("SELECT position FROM snapshots WHERE hash = ?", (snapshot,)).fetchone()
        if known:
            return known[0]
        if db.execute("DELETE FROM snapshots").rowcount:
            log.warning("%s was replaced or removed: any message can be learnt again", self.path)
        # Reports that no snapshot holds yet were acknowledged, so this model learns them too.
        (position,) = db.execute(
            "SELECT coalesce((SELECT min(position) - 1 FROM journal),"
            " (SELECT seq FROM sqlite_sequence WHERE name = 'journal'), 0)"
        ).fetchone()
        db.execute("UPDATE reports SET taught = NULL WHERE taught NOT NULL")
        db.execute("INSERT INTO snapshots VALUES (?, ?)", (snapshot, position))
        return position

    def _apply(self, position: int, label: str, is_undone: bool, features: bytes) -> None:
        x = msgspec.json.decode(features)
        if not is_undone:
            # A label for the record last asked about would make `threshold` suit a stream in
            # which every answer is followed by its label, and reports are no such stream.
            self._model.predict_proba_one({})
            self._model.learn_one(x, label)
        elif label in self._model.classes:
            self._model.unlearn_one(x, label)
        self._position = position


def _file_state(path: Path) -> tuple[int, ...]:
    """What changes whenever the file is replaced. It is empty if there is no file."""
    try:
        state = path.stat()
    except FileNotFoundError:
        return ()
    return state.st_ino, state.st_size, state.st_mtime_ns


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
