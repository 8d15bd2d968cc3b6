"""The events that can still be labelled, in the order in which they came."""

import hashlib
import itertools
import math
import secrets
from collections.abc import Hashable

import numpy as np
from msgspec import structs

from nbstream.arrays import Array
from nbstream.kafka.checkpoints.format import EarlyLabel, JoinState
from nbstream.kafka.checkpoints.journal import (
    CHANGE,
    DEFERRED,
    EVENT,
    MOST_CHANGES,
    MOST_EVENTS,
    UNKNOWN,
    Entry,
)
from nbstream.kafka.clients.base import Partition
from nbstream.kafka.learning.cache import Cache, Waiting
from nbstream.kafka.learning.index import IdIndex

_MOST_UNSAVED_BYTES = 1 << 24
_LABEL_OVERHEAD = 400  # Roughly the bytes that Python spends on an early label beyond its payload.


class Join:
    """Events are numbered for life, and those from `first` to `end` can be labelled.

    They are on disk, but for the newest. Memory holds twelve bytes for each: its place in the
    index of ids, its latest label, and the label that the model has learnt it with. The cache
    must hold the whole of `state`. `sources` are the partitions, in the checkpoint's order.
    """

    def __init__(self, cache: Cache, state: JoinState, sources: list[Partition]) -> None:
        self._cache, self._saved, self._writer = cache, state, secrets.token_hex(8)
        self._sources = {own: place for place, own in enumerate(sources)}
        self.first, self.end, self.time = state.first, state.end, state.time
        self.defer_until, self.classes = state.defer_until, list(state.classes)
        self._places = {label: place for place, label in enumerate(self.classes)}
        self._serial, self._digest = state.journal_end, state.sha256
        self._unsaved: list[Waiting] = []
        self._unsaved_numbers: dict[str, int] = {}
        self._unsaved_bytes, self._changed = 0, set[int]()
        self._index, self._base = IdIndex(), state.first
        self._labels = np.zeros((len(self), 2), np.int16)  # Row 0 is for the event `_base`.
        self._cells = self._labels.data  # Quicker than NumPy for one at a time.
        self._replay(state)

    def __len__(self) -> int:
        return self.end - self.first

    def _replay(self, state: JoinState) -> None:
        """Read the journal. After a restore, `learnt` goes back to what that model had learnt."""
        before = None
        self._labels[:] = UNKNOWN
        for serial, content, hashes in self._cache.entries(state.journal_first):
            if before is None and state.rewind_to is not None and serial >= state.rewind_to:
                before = self._labels.copy()
            entry = Entry.decode(content)
            self._index.add(hashes, entry.first)
            for numbers, rows in (
                (np.arange(entry.first, entry.end), entry.events),
                (entry.changes["number"], entry.changes),
            ):
                is_live = numbers >= self.first
                self._labels[numbers[is_live] - self._base] = np.stack(
                    [rows["label"], rows["learnt"]], 1
                )[is_live]
        if before is not None:
            learnt = before[:, 1]
            learnt[(learnt == DEFERRED) & (before[:, 0] != self._labels[:, 0])] = UNKNOWN
            changed = np.flatnonzero(learnt != self._labels[:, 1])
            self._labels[:, 1] = learnt
            self._save_entries(changed + self._base)

    def place_of(self, label: Hashable) -> int:
        """Its place in `classes`, which unlike a model's are never replaced by a restore."""
        if label not in self._places:
            self._places[label] = len(self.classes)
            self.classes.append(label)
        return self._places[label]

    def __getitem__(self, number: int) -> Waiting:
        if (from_end := number - self.end) >= -len(self._unsaved):
            return self._unsaved[from_end]
        first, events = self._cache.page(number)
        return events[number - first]

    def find(self, ids: list[str]) -> dict[str, int]:
        """The numbers of those that are in the join."""
        found = {
            ids[at]: number
            for number, at in self._index.candidates(ids)
            if number >= self.first and self[number].id == ids[at]
        }
        for id_ in self._unsaved_numbers.keys() & ids:
            if (number := self._unsaved_numbers[id_]) >= self.first:
                found[id_] = number
        return found

    def labels_of(self, number: int) -> tuple[int, int]:
        """An event's latest label, and the one that is in the model."""
        at = number - self._base
        return self._cells[at, 0], self._cells[at, 1]

    def set_labels(self, number: int, label: int, learnt: int) -> None:
        """Change what `labels_of` gives."""
        at = number - self._base
        self._cells[at, 0], self._cells[at, 1] = label, learnt
        if number < self.end - len(self._unsaved):
            self._changed.add(number)

    def add(self, events: list[Waiting], learnt: list[int] | None = None) -> None:
        """Append events, with the labels that they have been learnt with, if any."""
        used = self.end - self._base
        if used + len(events) > len(self._labels):
            live = self._labels[self.first - self._base : used]
            self._labels = np.zeros((len(live) * 5 // 4 + len(events) + MOST_EVENTS, 2), np.int16)
            self._labels[: len(live)], self._base, used = live, self.first, len(live)
            self._cells = self._labels.data
        self._labels[used : used + len(events)].T[:] = learnt or UNKNOWN
        self._unsaved_numbers.update(zip([event.id for event in events], itertools.count(self.end)))
        self._unsaved += events
        self._unsaved_bytes += sum([len(e.message.value or b"") for e in events if e.message])
        self.end += len(events)

    def oldest(self, deadline: float, most: int) -> list[Waiting]:
        """The first events, up to `most` of them, that came before `deadline`."""
        events = map(self.__getitem__, range(self.first, min(self.end, self.first + most)))
        return list(itertools.takewhile(lambda event: event.time < deadline, events))

    def spill(self) -> None:
        """Move the newest events to disk, if there are enough of them."""
        if len(self._unsaved) >= MOST_EVENTS or self._unsaved_bytes > _MOST_UNSAVED_BYTES:
            self._save()

    def _save(self) -> None:
        changed = np.array(sorted(self._changed), np.int64)
        self._save_entries(changed[changed >= self.first])
        self._index.forget_before(self.first)
        self._unsaved_numbers, self._unsaved_bytes, self._changed = {}, 0, set()

    def _save_entries(self, changed: Array) -> None:
        del self._unsaved[: max(0, len(self._unsaved) - len(self))]  # They have expired already.
        while self._unsaved or len(changed):
            first, events = self.end - len(self._unsaved), self._unsaved[:MOST_EVENTS]
            messages = [event.message for event in events if event.message]
            rows = np.zeros(len(events), EVENT)
            rows["source"] = [self._sources[each.topic, each.partition] for each in messages]
            rows["offset"] = [each.offset for each in messages]
            rows["time"] = [event.time for event in events]
            rows["choice"] = [event.choice for event in events]
            rows["label"], rows["learnt"] = self._labels[first - self._base :][: len(events)].T
            changes = np.zeros(min(len(changed), MOST_CHANGES), CHANGE)
            changes["number"], changed = changed[:MOST_CHANGES], changed[MOST_CHANGES:]
            changes["label"], changes["learnt"] = self._labels[changes["number"] - self._base].T
            content = Entry(first, rows, changes).encode(self._writer)
            self._index.add(self._cache.append(self._serial, first, content, events), first)
            self._serial, self._digest = self._serial + 1, hashlib.sha256(content).hexdigest()
            del self._unsaved[:MOST_EVENTS]

    def snapshot(self, early: list[EarlyLabel]) -> tuple[JoinState, dict[int, bytes | None]]:
        """The state for a checkpoint, and the journal's entries to send or delete with it.

        The last snapshot must have been committed. Its entries stay, in case this one is damaged.
        """
        self._save()
        last = self._saved
        self._cache.keep_only(last.journal_first, self._serial)
        oldest = self._cache.serial_of(self.first)
        self._saved = state = structs.replace(
            last,
            first=self.first,
            end=self.end,
            journal_first=self._serial if oldest is None else oldest,
            journal_end=self._serial,
            journal_kept=last.journal_first,
            sha256=self._digest,
            rewind_to=None,
            time=self.time,
            defer_until=self.defer_until,
            classes=list(self.classes),
            early=early,
        )
        unsent: dict[int, bytes | None] = dict.fromkeys(
            range(last.journal_kept, last.journal_first)
        )
        new = self._cache.entries(max(last.journal_end, state.journal_first))
        return state, unsent | {serial: content for serial, content, _ in new}


class EarlyLabels:
    """Labels whose event has not come, by id, within a budget of bytes."""

    def __init__(self, labels: list[EarlyLabel], budget: float) -> None:
        self.by_id: dict[str, EarlyLabel] = {}
        self._room, self._oldest = budget, math.inf
        for label in labels:
            self.add(label)

    def add(self, label: EarlyLabel) -> None:
        """It replaces any that is held for the same id."""
        if label.id in self.by_id:
            self.pop(label.id)
        self.by_id[label.id], self._oldest = label, min(self._oldest, label.time)
        self._room -= _LABEL_OVERHEAD + len(label.message.value or b"")

    def pop(self, id_: str) -> EarlyLabel:
        """Remove the label that is held for that id."""
        label = self.by_id.pop(id_)
        self._room += _LABEL_OVERHEAD + len(label.message.value or b"")
        return label

    def expire(self, deadline: float) -> list[EarlyLabel]:
        """Remove those from before `deadline`, and the first to come if there are too many."""
        if self._oldest >= deadline and self._room >= 0:
            return []
        held = list(self.by_id.values())
        leaving = [self.pop(label.id) for label in held if label.time < deadline or self._room < 0]
        self._oldest = min((label.time for label in self.by_id.values()), default=math.inf)
        return leaving
