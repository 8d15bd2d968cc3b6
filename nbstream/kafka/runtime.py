"""What every role works with, and how it outlives the broker's troubles."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from nbstream.errors import KafkaError
from nbstream.kafka.clients.base import Client
from nbstream.kafka.clients.watcher import Watcher
from nbstream.kafka.messages.hooks import Hooks, Retry
from nbstream.kafka.metrics import Metrics
from nbstream.kafka.monitor import Health, log
from nbstream.kafka.settings import Settings

T = TypeVar("T")
_GRACE_SECONDS = 20.0  # For the broker to answer, after a request to stop.
_STALL_SECONDS = 10.0  # A wait for the broker that is longer than this is a problem.
_HANG_SECONDS = 60.0  # So is a turn of the main loop that is longer than this.


class Interrupted(BaseException):
    """Asked to stop in the middle of a batch, which must therefore not be committed."""


class Runtime:
    """One role's settings, connections, health and metrics. Setting `stop` ends the role."""

    def __init__(self, role: str, settings: Settings, hooks: Hooks, stop: threading.Event) -> None:
        self.role, self.settings, self.hooks, self.stop = role, settings, hooks, stop
        self.client, self.health = Client(settings), Health(settings)
        self.metrics = Metrics(role in ("learn", "run"), self.health)
        read = {"follow": [], "predict": [settings.events]}.get(
            role, [settings.events, settings.labels]
        )
        self.inputs = list(filter(None, read))  # The topics of events and labels that it reads.
        self.watcher = Watcher(self.client, [*self.inputs, settings.models_topic])
        self._failures = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keep `watcher.latest` fresh in the background, and notice a main loop that hangs."""
        ended, topics = threading.Event(), ", ".join(self.watcher.topics)

        def ask_broker() -> None:
            while not ended.wait(1):
                try:
                    self.watcher.refresh()
                    self.health.resolve("broker")
                except self.client.errors as error:
                    self.health.report("broker", error)

        def check_progress() -> None:
            while not ended.wait(1):
                now = time.monotonic()
                if now - self.watcher.latest.asked > _STALL_SECONDS:
                    self.health.report(
                        "watchdog", f"the broker says nothing of the topics {topics}"
                    )
                elif self.role != "follow" and now - self.health.last_heartbeat > _HANG_SECONDS:
                    self.health.report(
                        "watchdog", f"stuck, perhaps in a hook, while reading {topics}"
                    )
                else:
                    self.health.resolve("watchdog")

        with closing(self.watcher):
            self.watcher.refresh()
            for work in ask_broker, check_progress:
                threading.Thread(target=work, daemon=True).start()
            try:
                yield
            finally:
                ended.set()

    def wait_for(self, is_done: Callable[[float], bool], what: str) -> None:
        """For as long as it takes, unless asked to stop. `is_done` may block for the time given."""
        began = unstopped = time.monotonic()
        try:
            while not is_done(0.5):
                self.health.heartbeat()
                if time.monotonic() - began > _STALL_SECONDS:
                    self.health.report("wait", f"still waiting for the broker to {what}")
                if not self.stop.is_set():
                    unstopped = time.monotonic()
                elif time.monotonic() - unstopped > _GRACE_SECONDS:
                    raise KafkaError(
                        f"the broker did not {what}; the last records will be read again"
                    )
        finally:
            self.health.resolve("wait")

    def pause_for(self, error: Exception, topic: str, call: Callable[[Any], T], given: Any) -> T:
        """`call(given)` raised `error`, which will pass. Call again until it raises no `Retry`."""
        seconds = 0.1
        try:
            while True:
                self.health.report("paused", f"reading {topic} is paused: {error}")
                self.health.heartbeat()
                if self.stop.wait(seconds):
                    raise Interrupted
                try:
                    return call(given)
                except Retry as again:
                    error, seconds = again, min(2 * seconds, 5)
        finally:
            self.health.resolve("paused")

    def retry(self, work: Callable[[], None], source: str = "work") -> None:
        """Do it until asked to stop. All that matters is in Kafka, so starting again is safe.

        After a failure the process is unhealthy until `work` calls `made_progress`.
        """
        while not self.stop.is_set():
            try:
                work()
            except Interrupted:
                log.warning("stopped in the middle of a batch, which will be read again")
            except self.client.errors as error:
                if self.stop.is_set():
                    raise KafkaError(self.settings.without_secrets(error)) from None
                self.health.report(source, f"starting again: {error}")
                self.health.heartbeat()
                self._failures += 1
                self.stop.wait(min(self._failures, 5))

    def made_progress(self, source: str = "work") -> None:
        """Whatever last made `retry` start again is over."""
        self._failures = 0
        self.health.resolve(source)

    def report_lost(self, count: int, what: str) -> None:
        """Log and count messages that are gone for good."""
        log.error("%d %s", count, what)
        self.metrics.lost.inc(count)

    def report_recreated(self, topic: str) -> None:
        """Log and count a topic that has been deleted and made again."""
        log.error("the topic %s has been made again, and will be read from its start", topic)
        self.metrics.recreated.inc()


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
