"""What the broker says of the topics, asked on a connection that never waits behind a fetch."""

import threading
import time
from typing import NamedTuple

from nbstream.kafka.clients.base import EARLIEST, LATEST, Admin, Client, Offsets, Partition

_FRESH_SECONDS = 5.0


class Bounds(NamedTuple):
    """The offsets of some topics, at a moment that is no earlier than `asked`."""

    asked: float  # By the monotonic clock.
    asked_ms: int  # By the wall clock.
    ids: dict[str, str]  # A topic's id changes if it is deleted and made again.
    first: Offsets
    end: Offsets  # Of what can be read now.
    written: Offsets  # Past `end` while a transaction is open.

    def is_fresh(self) -> bool:
        """False if the broker has stopped answering, or this process was paused."""
        return time.monotonic() - self.asked < _FRESH_SECONDS

    def partitions(self, *topics: str) -> list[Partition]:
        """Those of the topics, in order."""
        return [own for topic in topics for own in sorted(self.end) if own[0] == topic]


class Watcher:
    """`latest` holds the last answer to `refresh`, which any thread may call."""

    latest: Bounds

    def __init__(self, client: Client, topics: list[str]) -> None:
        self._client, self.topics = client, topics
        self._admin: Admin | None = None
        self._lock = threading.Lock()

    def refresh(self) -> Bounds:
        """Ask the broker. Raises KafkaError, naming the topic."""
        with self._lock:
            try:
                self.latest = self._ask()
            except self._client.errors:
                self._disconnect()
                raise
            return self.latest

    def _ask(self) -> Bounds:
        asked, ids, partitions = (time.monotonic(), int(time.time() * 1000)), {}, []
        with self._client.naming(f"cannot ask about the topics {', '.join(self.topics)}"):
            admin = self._admin = self._admin or self._client.admin()
            for topic in self.topics:
                with self._client.naming(f"cannot ask about the topic {topic}"):
                    ids[topic], count = admin.describe(topic)
                partitions += [(topic, number) for number in range(count)]
            first, end = (
                admin.offsets(partitions, EARLIEST),
                admin.offsets(partitions, LATEST, True),
            )
            return Bounds(*asked, ids, first, end, admin.offsets(partitions, LATEST))

    def starts(self, *topics: str) -> Offsets:
        """Where a new name begins in each partition of the topics, by the setting `start`."""
        start, bounds = self._client.settings.start_at(), self.refresh()
        partitions = bounds.partitions(*topics)
        if isinstance(start, str):
            return {
                own: (bounds.end if start == "latest" else bounds.first)[own] for own in partitions
            }
        with self._lock, self._client.naming(f"cannot find the start in {', '.join(topics)}"):
            admin = self._admin = self._admin or self._client.admin()
            found = admin.offsets(partitions, start)
        return {own: bounds.end[own] if found[own] < 0 else found[own] for own in partitions}

    def _disconnect(self) -> None:
        admin, self._admin = self._admin, None
        if admin:
            admin.close()

    def close(self) -> None:
        """Disconnect, unless a question to a broker that is down is still under way."""
        if self._lock.acquire(timeout=1):
            self._disconnect()
            self._lock.release()
