"""Messages that are sent at least once: predictions and dead letters."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeVar

import msgspec

from nbstream.errors import KafkaError
from nbstream.kafka.clients.base import Message, Outgoing
from nbstream.kafka.messages.decoding import as_bad_message
from nbstream.kafka.messages.hooks import BadMessage, Retry
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime, Timer

T = TypeVar("T")
LARGEST_MESSAGE = 900_000
# Neither client may queue more than this, so a stalled broker stops the reading.
_MOST_QUEUED, _MOST_QUEUED_BYTES = 40_000, 1 << 24
_PAYLOAD_SHOWN, _REASON_SHOWN = 1 << 16, 1000


class Outbox:
    """A producer with backpressure. Nothing may be committed until `flush` has returned."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._producer = runtime, runtime.client.producer()
        self.close = self._producer.close
        self._queued = self._queued_bytes = 0
        self._topics: set[str] = set()
        self._time_to_complain = Timer(10, at_once=True)

    def send(self, topic: str, messages: Sequence[Outgoing]) -> None:
        """Queue (key, value, headers) for the topic, and wait if much is queued already."""
        for start in range(0, len(messages), _MOST_QUEUED):
            part = messages[start : start + _MOST_QUEUED]
            with self._runtime.client.naming(f"cannot write to the topic {topic}"):
                self._producer.send(topic, part)
            self._topics.add(topic)
            self._queued += len(part)
            self._queued_bytes += sum(map(len, map(itemgetter(1), part)))
            if self._queued >= _MOST_QUEUED or self._queued_bytes >= _MOST_QUEUED_BYTES:
                self.flush()

    def flush(self) -> None:
        """Wait until all is delivered. Raises KafkaError if anything was not."""
        topics = ", ".join(sorted(self._topics))
        self._runtime.wait_for(self._producer.flush, f"take messages for {topics}")
        self._queued = self._queued_bytes = 0
        self._topics.clear()
        for topic, error in self._producer.failures:
            raise KafkaError(f"cannot write to the topic {topic}: {error}")

    def convert_each(
        self, inputs: Sequence[Any], convert: Callable[[Any], T | None], cause: str = "malformed"
    ) -> list[T | None]:
        """`convert` for each message or event, with None for one that is skipped or fails.

        A failure is a dead letter, and its neighbours are unharmed.
        """
        results: list[T | None] = []
        skipped = 0
        for given in inputs:
            try:
                try:
                    result = convert(given)
                except Retry as error:
                    topic = getattr(given, "message", given).topic
                    result = self._runtime.pause_for(error, topic, convert, given)
                skipped += result is None
            except Exception as error:  # A user's hook may raise anything.
                result = None
                self.dead_letter(getattr(given, "message", given), as_bad_message(error, cause))
            results.append(result)
        if skipped:
            self._runtime.metrics.skipped.inc(skipped)
        return results

    def dead_letter(self, message: Message, error: BadMessage) -> None:
        """Send the message, and what is wrong with it, to the dead-letter topic."""
        settings, metrics = self._runtime.settings, self._runtime.metrics
        reason = settings.without_secrets(error)[:_REASON_SHOWN].encode(errors="replace").decode()
        parts = [message.value, message.key, *(value for _, value in message.headers or ())]
        blanked = list(parts)
        for secret in settings.secrets():
            blanked = [part and part.replace(secret.encode(), b"[hidden]") for part in blanked]
        value, key, *values = blanked
        letter = {
            "reason": reason,
            "cause": error.cause,
            "topic": message.topic,
            "partition": message.partition,
            "offset": message.offset,
            "timestamp": message.timestamp,
            "role": self._runtime.role,
            "payload": None
            if value is None
            else value[:_PAYLOAD_SHOWN].decode(errors="backslashreplace"),
            "payload_base64": value,
            "key_base64": key,
            "headers_base64": list(
                zip((name for name, _ in message.headers or ()), values, strict=True)
            ),
            "complete": blanked == parts,
        }
        start = (value or b"")[:_PAYLOAD_SHOWN]
        shorter = {"payload": start[:1000].decode(errors="backslashreplace")}
        cut: dict[str, Any] = {
            "payload_base64": start,
            "key_base64": key and key[:_PAYLOAD_SHOWN],
            "headers_base64": [],
        }
        for change in {}, shorter, cut | {"complete": False}:
            if len(content := msgspec.json.encode(letter | change)) <= LARGEST_MESSAGE:
                break
        where = f"{message.topic}/{message.partition}/{message.offset}"
        self.send(settings.dead_letter_topic, [(where.encode(), content, None)])
        metrics.dead_letters.inc()
        metrics.causes.labels(error.cause).inc()
        if self._time_to_complain.take_due():
            log.warning(
                "%s[%d] offset %d is a dead letter: %r",
                message.topic,
                message.partition,
                message.offset,
                reason,
            )
