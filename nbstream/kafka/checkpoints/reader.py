"""Finding checkpoints, and the journal, on the models topic."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

from nbstream.errors import KafkaError, ModelFileError
from nbstream.kafka.checkpoints.format import (
    CHUNK_KEY,
    JOURNAL_KEY,
    Checkpoint,
    LaterFormatError,
    assemble,
    is_manifest,
)
from nbstream.kafka.clients.base import Message
from nbstream.kafka.runtime import Interrupted, Runtime

_FIRST_REACH = 16
_MOST_TRIED = 3  # The latest checkpoints, of which the last sound one is used.
_SILENCE_SECONDS = 75  # Longer than a dead writer's transaction stays open.
_Parts = tuple[bytes, bytes, dict[bytes, bytes]]


class Reader:
    """Reads the topic as it is when this is made, and with `poll` whatever comes later.

    `damage` says what was wrong with any checkpoint that is later than the one last given.
    With `waits_for_writers`, transactions that are still open count as part of the topic.
    """

    def __init__(self, runtime: Runtime, waits_for_writers: bool = False) -> None:
        self._runtime, self.topic = runtime, runtime.settings.models_topic
        self._partition, self.bounds = (self.topic, 0), runtime.watcher.refresh()
        self.first = self.bounds.first[self._partition]
        self.end = (self.bounds.written if waits_for_writers else self.bounds.end)[self._partition]
        self._consumer = runtime.client.consumer()
        self.close = self._consumer.close
        self._chunks: dict[bytes, bytes] = {}
        self.damage: ModelFileError | None = None

    def _poll(self, seconds: float) -> list[Message]:
        with self._runtime.client.naming(f"cannot read the topic {self.topic}"):
            return [message for run in self._consumer.poll(seconds) for message in run]

    def scan(self, start: int) -> Iterator[Message]:
        """The messages from an offset to the end."""
        self._consumer.assign({self._partition: start})
        self._chunks, position, moved = {}, start, time.monotonic()
        while position < self.end:
            yield from self._poll(0.05)
            self._runtime.health.heartbeat()
            if (reached := self._consumer.position(self._partition)) > position:
                position, moved = reached, time.monotonic()
            elif time.monotonic() - moved > _SILENCE_SECONDS:
                raise KafkaError(f"cannot read the topic {self.topic}: the broker does not answer")
            elif self._runtime.stop.is_set():
                raise Interrupted

    def _checkpoints(self, messages: Iterable[Message]) -> Iterator[_Parts]:
        for message in messages:
            key = message.key or b""
            if key.startswith(CHUNK_KEY):
                self._chunks[key] = message.value or b""
            elif is_manifest(key, message.value):
                chunks, self._chunks = self._chunks, {}
                yield key, message.value or b"", chunks

    def _last_sound(self, messages: Iterable[Message]) -> Checkpoint | None:
        damage = None
        for parts in reversed(deque(self._checkpoints(messages), _MOST_TRIED)):
            try:
                checkpoint = assemble(*parts)
            except ModelFileError as error:
                self.damage = damage = (
                    error if isinstance(error, LaterFormatError) else damage or error
                )
            else:
                self.damage = damage
                return checkpoint
        return None

    def latest(self) -> Checkpoint | None:
        """The latest sound checkpoint. Much that is superseded may come before, so look back."""
        reach = _FIRST_REACH
        while True:
            start, self.damage = max(self.first, self.end - reach), None
            if (checkpoint := self._last_sound(self.scan(start))) or start == self.first:
                return checkpoint
            reach *= 4

    def poll(self, seconds: float) -> Checkpoint | None:
        """After `latest`: the last sound checkpoint among the messages that come."""
        return self._last_sound(self._poll(seconds))

    def find(self, version: int, slot: int) -> Checkpoint | None:
        """An earlier checkpoint, from the history of a later one."""
        own = (
            parts
            for parts in self._checkpoints(self.scan(self.first))
            if parts[0].endswith(b"-%d" % slot)
        )
        for parts in reversed(deque(own, _MOST_TRIED)):
            with suppress(ModelFileError):
                if (checkpoint := assemble(*parts)).version == version:
                    return checkpoint
        return None

    def journal(self, serials: range) -> dict[int, bytes | None]:
        """Those entries of the journal, as far as they are on the topic."""
        wanted = {b"%b%d" % (JOURNAL_KEY, serial): serial for serial in serials}
        return {
            wanted[each.key]: each.value for each in self.scan(self.first) if each.key in wanted
        }
