"""What every role works with, and how it outlives the broker's troubles."""

import threading
import time
from collections.abc import Callable

from nbstream.errors import KafkaError
from nbstream.kafka.clients.base import Client
from nbstream.kafka.messages.decoding import Decoder, Hooks
from nbstream.kafka.monitor import Monitor, log
from nbstream.kafka.settings import Settings

_GRACE_SECONDS = 20.0


class Runtime:
    def __init__(self, role: str, settings: Settings, hooks: Hooks, stop: threading.Event) -> None:
        self.role, self.settings, self.hooks, self.stop = role, settings, hooks, stop
        self.client, self.decoder, self.monitor = (
            Client(settings),
            Decoder(settings, hooks),
            Monitor(),
        )

    def wait_for(self, is_done: Callable[[float], bool]) -> None:
        """For as long as it takes, unless asked to stop. `is_done` may block for the time given."""
        unstopped = time.monotonic()
        while not is_done(0.5):
            self.monitor.heartbeat()
            if not self.stop.is_set():
                unstopped = time.monotonic()
            elif time.monotonic() - unstopped > _GRACE_SECONDS:
                raise KafkaError("the broker does not answer; the last records will be read again")

    def retry(self, work: Callable[[], None]) -> None:
        """Do it until asked to stop. All that matters is in Kafka, so starting again is safe."""
        while not self.stop.is_set():
            try:
                work()
            except self.client.errors as error:
                reason = self.settings.without_secrets(error)
                if self.stop.is_set():
                    raise KafkaError(reason) from None
                log.warning("starting again: %s", reason)
                self.monitor.heartbeat()
                self.stop.wait(1)


class Timer:
    """Paces work that is done once in each period."""

    def __init__(self, seconds: float, at_once: bool = False) -> None:
        self._seconds, self._last = seconds, time.monotonic() - seconds * at_once

    def take_due(self) -> bool:
        """Whether a period has passed. If so, the next one begins now."""
        is_due = time.monotonic() - self._last >= self._seconds
        if is_due:
            self._last = time.monotonic()
        return is_due
