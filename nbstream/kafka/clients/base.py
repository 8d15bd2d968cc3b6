"""What nbstream needs of a Kafka client. Property names are librdkafka's on both sides."""

import importlib
import time
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any, NamedTuple, Protocol

from nbstream.errors import InputError, KafkaError
from nbstream.kafka.settings import Settings

Partition = tuple[str, int]
TIMEOUT = 5.0  # Seconds for a question to the broker.
MOST_POLLED = 5000


class Messages(NamedTuple):
    """Consecutive messages of one partition. Times are in milliseconds."""

    partition: Partition
    offsets: list[int]
    times: list[int]
    values: list[Any]
    keys: list[Any]

    def part(self, span: slice) -> "Messages":
        return Messages(self.partition, *(each[span] for each in self[1:]))

    def not_after_now(self) -> "Messages":
        """One message from a clock that is ahead must not make all the others expire."""
        now = int(time.time() * 1000)
        if max(self.times) <= now:
            return self
        return self._replace(times=[min(stamp, now) for stamp in self.times])

    def where(self, wanted: list[bool]) -> "Messages":
        return Messages(self.partition, *(list(compress(each, wanted)) for each in self[1:]))


class Consumer(Protocol):
    def assign(self, offsets: Mapping[Partition, int]) -> None: ...

    def subscribe(self, topic: str) -> None: ...

    def assignment(self) -> list[Partition]: ...

    def poll(self, seconds: float) -> list[Messages]:
        """Returns as soon as there is a message."""

    def set_paused(self, partitions: list[Partition], paused: bool) -> None: ...

    def commit(self) -> None:
        """Commit all that has been polled."""

    def partitions(self, topic: str) -> list[Partition]: ...

    def bounds(self, partition: Partition) -> tuple[int, int]:
        """Ask the broker for the first offset and the one after the last."""

    def known_end(self, partition: Partition) -> int:
        """The end as of the latest fetch, or a negative number."""

    def close(self) -> None: ...


class Producer(Protocol):
    failures: list[Any]

    def send(
        self, topic: str, pairs: Iterable[tuple[bytes | None, bytes]], partition: int | None = None
    ) -> None:
        """Queue (key, value) pairs."""

    def flush(self, seconds: float) -> bool:
        """Whether all have been delivered, or added to `failures`, in that time."""

    def init_transactions(self) -> None: ...

    def begin(self) -> None: ...

    def commit(self) -> None: ...

    def close(self) -> None: ...


class Admin(Protocol):
    def topics(self) -> set[str]: ...

    def create(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        """A topic that is already there is no error."""

    def cleanup_policy(self, topic: str) -> str: ...

    def close(self) -> None: ...


class Client:
    """Makes connections. A user's properties may change anything but the guarantees."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        module = {"kafka-python": "kafka_python", "confluent": "confluent"}[settings.client]
        try:
            self._adapter: Any = importlib.import_module(f"nbstream.kafka.clients.{module}")
        except ModuleNotFoundError as error:
            raise InputError(
                f"{error.name} is not installed; it comes with the extra [confluent]"
            ) from None
        self.errors: tuple[type[Exception], ...] = (*self._adapter.ERRORS, KafkaError)

    def _properties(self, defaults: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
        shared = {"bootstrap.servers": self.settings.bootstrap, "reconnect.backoff.max.ms": 1000}
        return shared | defaults | self.settings.properties | fixed

    def consumer(self, group: str | None = None, start: str = "earliest") -> Consumer:
        defaults = {
            "session.timeout.ms": 10_000,
            "heartbeat.interval.ms": 500,
            "fetch.wait.max.ms": 100,
        }
        fixed = {
            "group.id": group,
            "auto.offset.reset": start,
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
        }
        return self._adapter.Consumer(self._properties(defaults, fixed))

    def producer(self, transactional_id: str | None = None) -> Producer:
        fixed: dict[str, Any] = {"enable.idempotence": True}
        if transactional_id:
            fixed["transactional.id"] = transactional_id
        else:
            fixed["delivery.timeout.ms"] = 2**31 - 1  # A broker that is down is waited for.
        defaults = {"linger.ms": 2, "batch.size": 1 << 18}
        return self._adapter.Producer(self._properties(defaults, fixed))

    def admin(self) -> Admin:
        return self._adapter.Admin(self._properties({}, {}))
