"""The model being served, replaced in the background whenever there is a newer one."""

import itertools
import logging
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from nbstream.errors import InputError
from nbstream.io.json_keys import json_key
from nbstream.models.classifier import Classifier
from nbstream.models.loading import load

log = logging.getLogger("nbstream.serving")
_POLL_SECONDS = 0.1
# Gives the newest model and its version, or None if it has nothing new. It may repeat itself.
Poll = Callable[[], tuple[Classifier, int] | None]


class Served:
    """A model, with all the work done that its first request would otherwise wait for."""

    def __init__(self, model: Classifier, version: int) -> None:
        self.model, self.version, self.loaded_at = model, version, time.monotonic()
        self.class_names: dict[Hashable, str] = {label: json_key(label) for label in model.classes}
        self.columns = [name for name in model.columns if isinstance(name, str)]
        # The column `user.country` may come from the key `user`.
        self.keys = frozenset(
            key
            for name in self.columns
            for key in itertools.accumulate(name.split("."), "{}.{}".format)
        )
        model.explain_one({})
        model.answer_many([{}])


class ModelFile:
    """A file that may be replaced. Its version is when it was written, in Unix milliseconds."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path, self._version = path, 0
        self._seen: tuple[int, ...] | None = None

    def poll(self) -> tuple[Classifier, int] | None:
        status = os.stat(self._path)  # Before reading, so that no later write goes unnoticed.
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if stamp == self._seen:
            return None
        try:
            model = load(self._path)
            if not model.classes:
                raise InputError(f"{os.fspath(self._path)} has learnt no labels yet")
        except ValueError:  # Reading the same bytes again cannot help, as it may after an OSError.
            self._seen = stamp
            raise
        # An older file that is put back is still a change.
        self._seen, self._version = stamp, max(self._version + 1, status.st_mtime_ns // 10**6)
        return model, self._version


class Live:
    """A swap is one assignment to `current`, so a request that has read it keeps its model."""

    def __init__(self, poll: Poll) -> None:
        self.current: Served | None = None
        self.swaps = self.failures = 0
        self._poll = poll
        self._refresh()

    def _refresh(self) -> None:
        found, before = self._poll(), self.current
        if found and (before is None or found[0] is not before.model):
            self.current = Served(*found)
            self.swaps += before is not None
            log.info("serving model %d, of %d records", found[1], found[0].records)

    def _keep_refreshing(self, stop: threading.Event) -> None:
        complaint = None
        while not stop.wait(_POLL_SECONDS):
            try:
                self._refresh()
                complaint = None
            except Exception as error:  # Whatever is wrong with this model, the next may be sound.
                if complaint != (complaint := str(error)):
                    self.failures += 1
                    log.warning("keeping the current model: %s", complaint)

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._keep_refreshing, args=(stop,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
