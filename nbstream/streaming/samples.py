"""Records kept for choosing features: the ranking window and the held-out reservoir."""

from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.jit import inlined, kernel, lean_kernel
from nbstream._native.memory import move
from nbstream.arrays import Array, record, resized, with_room

# A sample holds at most this many entries, however wide its records, or this much evidence.
_BUDGET = 1 << 22

# Rows of higher `priority` are kept. `fingerprint` lets a record be found and unlearnt.
ROW = record(
    start="i8",
    size="i8",
    time="i8",
    priority="f8",
    weight="f8",
    fingerprint="u8",
    label="i4",
    wrongness="f4",
)
_USED = record(rows="i8", entries="i8", limit="i8", since="i8")


class Sample(NamedTuple):
    """Rows are appended until there are three times `limit`, and then thinned.

    Both keep what the model made of each record before it learnt the label: the window its
    prediction, and the reservoir each entry's share and the probabilities with no evidence.
    """

    used: Array
    rows: Array
    entries: Array
    shares: Array  # entry × class; no columns in the window
    proba: Array  # row × class

    @classmethod
    def empty(cls, limit: int) -> Self:
        nothing = np.zeros((0, 0), np.float32)
        used = np.array([(0, 0, limit, 0)], _USED)
        return cls(used, np.zeros(0, ROW), np.zeros(0, np.uint32), nothing, nothing)

    def live(self) -> Array:
        return self.rows[: self.used["rows"][0]]

    def trimmed(self) -> Self:
        rows, entries, *_ = self.used[0].item()
        arrays = self.rows[:rows], self.entries[:entries], self.shares[:entries]
        return type(self)(self.used, *arrays, self.proba[:rows])

    def with_room(self, width: int) -> Self:
        rows, entries, *_ = self.used[0].item()
        return type(self)(
            self.used,
            with_room(self.rows, rows + 16),
            with_room(self.entries, entries + width),
            with_room(self.shares, entries + width),
            with_room(self.proba, rows + 16),
        )

    def with_class(self, keeps_shares: bool) -> Self:
        classes = self.proba.shape[1] + 1
        return self._replace(
            shares=resized(self.shares, classes * keeps_shares, axis=1),
            proba=resized(self.proba, classes, axis=1),
        )

    def current(self) -> Array:
        """The places of the rows that count, oldest first: those kept since the latest drift."""
        places = self.kept()
        return places[self.rows["time"][places] >= self.used["since"][0]]

    def kept(self) -> Array:
        """The places of the rows of highest priority that fit."""
        # The window's priorities are its times, which are in order already.
        order = self._by_claim() if self.shares.shape[1] else np.arange(len(self.live()))
        return np.flatnonzero(_fitting(self, order))

    def _by_claim(self) -> Array:
        """Weakest claim first. Each class's latest few rows come before any others."""
        rows, classes = self.live(), self.shares.shape[1]
        order = rows["priority"].argsort()
        guaranteed = _last_of_each(
            rows["label"][order], self.used["limit"][0] // (4 * classes), classes
        )
        return order[guaranteed.argsort(kind="stable")]

    def fair_weights(self, places: Array) -> Array:
        """Weights that give each class the share it would have with no guaranteed rows."""
        rows = self.rows[places]
        labels, classes = rows["label"], self.shares.shape[1]
        held = np.bincount(labels, minlength=classes)
        oldest = np.full(classes, np.inf)
        np.minimum.at(oldest, labels, rows["priority"])
        # The commonest class reaches back least far, and since then no class has lost a row.
        recent = np.bincount(labels[rows["priority"] >= oldest[held.argmax()]], minlength=classes)
        return rows["weight"] * (recent.clip(0.5) / held.clip(1))[labels]

    def thin(self) -> None:
        _keep(self, self.kept())

    def renumber(self, new_ids: Array) -> None:
        """Follow an eviction. Entries whose new id is negative are gone."""
        _renumber(self, new_ids)


@inlined
def _move_entries(sample: Sample, source: int, target: int, count: int) -> None:
    classes = sample.shares.shape[1]
    move(sample.entries, target, sample.entries, source, count)
    move(sample.shares, target * classes, sample.shares, source * classes, count * classes)


@kernel
def _last_of_each(labels: Array, quota: int, classes: int) -> Array:
    is_last, counts = np.zeros(len(labels), np.bool_), np.zeros(classes, np.int64)
    for at in range(len(labels) - 1, -1, -1):
        counts[labels[at]] += 1
        is_last[at] = counts[labels[at]] <= quota
    return is_last


@kernel
def _fitting(sample: Sample, order: Array) -> Array:
    fits = np.zeros(len(order), np.bool_)
    rows, room = sample.used[0]["limit"], _BUDGET // (1 + sample.shares.shape[1])
    for place in order[::-1]:
        row = sample.rows[place]
        if rows and row["weight"] > 0 and row["size"] <= room:
            fits[place] = True
            rows, room = rows - 1, room - row["size"]
    return fits


@lean_kernel
def _keep(sample: Sample, places: Array) -> None:
    filled = 0
    for target in range(len(places)):
        sample.rows[target] = sample.rows[places[target]]
        for label in range(sample.proba.shape[1]):
            sample.proba[target, label] = sample.proba[places[target], label]
        start, size = sample.rows[target]["start"], sample.rows[target]["size"]
        _move_entries(sample, start, filled, size)
        sample.rows[target]["start"] = filled
        filled += size
    sample.used[0]["rows"], sample.used[0]["entries"] = len(places), filled


@lean_kernel
def _renumber(sample: Sample, new_ids: Array) -> None:
    filled = 0
    for row in sample.rows[: sample.used[0]["rows"]]:
        start, row["start"] = row["start"], filled
        for at in range(start, start + row["size"]):
            if new_ids[sample.entries[at]] >= 0:
                _move_entries(sample, at, filled, 1)
                sample.entries[filled] = new_ids[sample.entries[filled]]
                filled += 1
        row["size"] = filled - row["start"]
    sample.used[0]["entries"] = filled


@kernel
def all_occur(sample: Sample, features: Array, vocabulary: Array, since: int) -> bool:
    """Whether each of these features is in some row from the time `since`."""
    is_missing, missing = np.zeros(len(vocabulary), np.bool_), len(features)
    for feature in features:
        is_missing[feature] = True
    for row in sample.rows[: sample.used[0]["rows"]][::-1]:
        if not missing or row["time"] < since:
            break
        for entry in sample.entries[
            row["start"] : row["start"] + row["size"] * (row["weight"] > 0)
        ]:
            missing -= is_missing[vocabulary[entry]["feature"]]
            is_missing[vocabulary[entry]["feature"]] = False
    return not missing


@inlined
def has_room(sample: Sample, size: int) -> bool:
    used = sample.used[0]
    return used["rows"] < len(sample.rows) and used["entries"] + size <= len(sample.entries)


@inlined
def is_overfull(sample: Sample) -> bool:
    used = sample.used[0]
    held = used["entries"] * (1 + sample.shares.shape[1])
    return used["rows"] > 3 * used["limit"] or 2 * held > 3 * _BUDGET


@inlined
def append(sample: Sample, holders: Array, label: int, weight: float, time: int) -> Any:
    """Add a row with the entries of `holders`, and return it."""
    used = sample.used[0]
    row, start = sample.rows[used["rows"]], used["entries"]
    row["start"], row["size"], row["label"], row["weight"] = start, len(holders), label, weight
    row["time"] = row["priority"] = time
    for at in range(len(holders)):
        sample.entries[np.uint64(start + at)] = holders[at]["entry"]
    used["rows"] += 1
    used["entries"] += len(holders)
    return row


@inlined
def withdraw(sample: Sample, fingerprint: Any, label: int, weight: float) -> bool:
    """Take weight off the latest row that matches. Returns whether there was one."""
    for place in range(sample.used[0]["rows"] - 1, -1, -1):
        row = sample.rows[place]
        if row["fingerprint"] == fingerprint and row["label"] == label and row["weight"] > 0:
            row["weight"] = max(0.0, row["weight"] - weight)
            return True
    return False
