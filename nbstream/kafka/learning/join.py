"""Events that can still be labelled, in the order in which they came, within a budget of bytes."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from nbstream.arrays import Array, record, resized

# `choice` and `label` are places among the model's classes, or UNKNOWN. `source` is the
# event's partition.
SLOT = record(offset="i8", time="i8", size="i4", source="i4", choice="i2", label="i2")
UNKNOWN = -1
_OVERHEAD = 250  # Roughly the bytes that Python spends on an event beyond its payload.


class EarlyLabel(NamedTuple):
    id: str
    label: Hashable
    time: int
    source: int
    offset: int


class Join:
    """An event keeps its number for life. It sits at `number - self._base` in each sequence."""

    def __init__(self, budget: float) -> None:
        self.numbers: dict[str, int] = {}
        self.early: dict[str, EarlyLabel] = {}
        self._ids: list[Any] = []
        self._payloads: list[Any] = []
        self._slots = np.zeros(0, SLOT)
        self._base = self._gone = self._bytes = 0
        self._budget = budget

    def live(self) -> Array:
        return self._slots[self._gone : len(self._ids)]

    def slot(self, number: int | Array) -> Any:
        return self._slots[number - self._base]

    def relabel(self, numbers: Array, labels: Array) -> None:
        self._slots["label"][numbers - self._base] = labels

    def payload(self, number: int) -> bytes:
        return self._payloads[number - self._base]

    def add(self, ids: list[str], payloads: list[bytes], slots: Array) -> None:
        start, end = len(self._ids), len(self._ids) + len(ids)
        if end > len(self._slots):
            self._slots = resized(self._slots, end + end // 4)
        slots["size"] = np.fromiter(map(len, payloads), np.int32, len(payloads)) + _OVERHEAD
        self._slots[start:end] = slots
        self._bytes += int(slots["size"].sum())
        self.numbers.update(zip(ids, range(self._base + start, self._base + end), strict=True))
        self._ids += ids
        self._payloads += payloads

    def expire(self, deadline: float) -> tuple[Array, list[bytes]]:
        """Drop the oldest events, up to `deadline` or to fit the budget; returns the unlabelled."""
        oldest = self.live()[:10_000]
        freed = oldest["size"].cumsum() - oldest["size"]
        stays = (oldest["time"] >= deadline) & (self._bytes - freed <= self._budget)
        leaving = oldest[: stays.argmax() if stays.any() else len(oldest)].copy()
        span = slice(self._gone, self._gone + len(leaving))
        unlabelled = np.flatnonzero(leaving["label"] == UNKNOWN)
        payloads = [self._payloads[span.start + at] for at in unlabelled.tolist()]
        for id_ in self._ids[span]:
            del self.numbers[id_]
        self._ids[span] = self._payloads[span] = [None] * len(leaving)
        self._gone, self._bytes = span.stop, self._bytes - int(leaving["size"].sum())
        if 4 * self._gone > len(self._ids):
            self._slots = self.live().copy()
            del self._ids[: self._gone], self._payloads[: self._gone]
            self._base, self._gone = self._base + self._gone, 0
        return leaving[unlabelled], payloads

    def overdue(self, deadline: float) -> Array:
        """The numbers of unlabelled events from before `deadline`, even behind later ones."""
        live = self.live()
        return (
            np.flatnonzero((live["label"] == UNKNOWN) & (live["time"] < deadline))
            + self._base
            + self._gone
        )

    def is_behind(self, deadline: float) -> bool:
        live = self.live()
        return bool(len(live)) and (live["time"][0] < deadline or self._bytes > self._budget)

    def expire_early(self, deadline: float) -> list[EarlyLabel]:
        """Drop labels whose event never came. They may fill an eighth as much as the events."""
        excess = len(self.early) - self._budget / 8 / _OVERHEAD
        leaving: list[EarlyLabel] = []
        for label in self.early.values():
            if label.time >= deadline and len(leaving) >= excess:
                break
            leaving.append(label)
        for label in leaving:
            del self.early[label.id]
        return leaving
