"""Messages that are sent at least once: predictions and dead letters."""

from collections.abc import Sequence

import msgspec

from nbstream.errors import KafkaError
from nbstream.kafka.clients.base import Partition
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime, Timer

LARGEST_MESSAGE = 900_000
# Neither client may queue more than this, so a stalled broker stops the reading.
_MOST_QUEUED, _MOST_QUEUED_BYTES = 40_000, 1 << 24
_PAYLOAD_SHOWN, _REASON_SHOWN = 1 << 16, 1000


class Outbox:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._producer = runtime, runtime.client.producer()
        self.close = self._producer.close
        self._queued = self._queued_bytes = 0
        self._may_complain = Timer(10, at_once=True)

    def send(self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes]) -> None:
        for start in range(0, len(values), _MOST_QUEUED):
            span = slice(start, start + _MOST_QUEUED)
            self._producer.send(topic, zip(keys[span], values[span], strict=True))
            self._queued += len(values[span])
            self._queued_bytes += sum(map(len, values[span]))
            if self._queued >= _MOST_QUEUED or self._queued_bytes >= _MOST_QUEUED_BYTES:
                self.flush()

    def flush(self) -> None:
        self._runtime.wait_for(self._producer.flush)
        self._queued = self._queued_bytes = 0
        if self._producer.failures:
            raise KafkaError(f"a message was not delivered: {self._producer.failures[0]}")

    def dead_letter(
        self, partition: Partition, offset: int, payload: bytes | None, reason: str
    ) -> None:
        settings, (topic, number) = self._runtime.settings, partition
        reason = settings.without_secrets(reason)[:_REASON_SHOWN].encode(errors="replace").decode()
        shown = (payload or b"")[:_PAYLOAD_SHOWN].decode(errors="backslashreplace")
        letter = {
            "reason": reason,
            "topic": topic,
            "partition": number,
            "offset": offset,
            "role": self._runtime.role,
            "payload": None if payload is None else settings.without_secrets(shown),
        }
        key = f"{topic}/{number}/{offset}".encode()
        self.send(settings.dead_letter_topic, [key], [msgspec.json.encode(letter)])
        self._runtime.monitor.dead_letters.inc()
        if self._may_complain.take_due():
            log.warning("%s[%d] offset %d is a dead letter: %r", topic, number, offset, reason)
