"""What nbstream needs of a Kafka client. Property names are librdkafka's for both libraries."""

import importlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import msgspec

from nbstream.errors import InputError, KafkaError
from nbstream.kafka.settings import Settings

Partition = tuple[str, int]
Offsets = dict[Partition, int]
Headers = list[tuple[str, bytes | None]]
Outgoing = tuple[bytes | None, bytes | None, Headers | None]  # Key, value and headers.
TIMEOUT = 10.0  # Seconds for a request to the broker.
MOST_POLLED = 5000
EARLIEST, LATEST = -2, -1  # The protocol's stand-ins for a timestamp.

# The guarantees rest on these: the values that each may have, and what to do instead.
_RESERVED: dict[str, tuple[tuple[str, ...], str]] = {
    "group.id": ((), "the groups are named after the setting `name`"),
    "transactional.id": ((), "it is named after the setting `name`"),
    "enable.auto.commit": (("false",), "offsets are committed only after their predictions"),
    "enable.idempotence": (("true",), "leave it out, or a retry could reorder a checkpoint"),
    "isolation.level": (("read_committed",), "leave it out, or aborted messages would be learnt"),
    "acks": (("all", "-1"), "use acks=all, which idempotence needs"),
    "request.required.acks": (("all", "-1"), "use acks=all, which idempotence needs"),
}


class Message(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One message of a topic. `timestamp` is in milliseconds, and `headers` are (name, bytes)."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers | None = None

    def header(self, name: str) -> bytes | None:
        """The value of the last header of that name, if there is one."""
        return dict(self.headers or ()).get(name)


class Consumer(Protocol):
    """Reads partitions that it is assigned, or its share of a topic that it subscribes to."""

    @property
    def has_joined(self) -> bool:
        """Whether its group has given it an assignment, even an empty one."""

    def assign(self, offsets: Mapping[Partition, int]) -> None: ...

    def subscribe(self, topic: str) -> None: ...

    def assignment(self) -> list[Partition]: ...

    def poll(self, seconds: float) -> list[list[Message]]:
        """Runs of consecutive messages, each from one partition, as soon as there are any."""

    def position(self, partition: Partition) -> int:
        """The next offset to be polled, past any transaction markers. Negative if unknown."""

    def set_paused(self, partitions: list[Partition], paused: bool) -> None: ...

    def commit(self, offsets: Offsets) -> None: ...

    def committed(self, partitions: list[Partition]) -> Offsets:
        """The group's offsets, for those of the partitions that have one."""

    def close(self) -> None: ...


class Producer(Protocol):
    """Sends in the background. `failures` gains a (topic, error) for each message given up."""

    failures: list[tuple[str, Any]]

    def send(self, topic: str, messages: Iterable[Outgoing], partition: int | None = None) -> None:
        """Queue the messages."""

    def flush(self, seconds: float) -> bool:
        """Whether all have been delivered, or added to `failures`, in that time."""

    def init_transactions(self) -> None: ...

    def begin(self) -> None: ...

    def commit(self) -> None: ...

    def close(self) -> None: ...


class Admin(Protocol):
    """Asks about topics, and creates them."""

    def topics(self) -> set[str]: ...

    def broker_count(self) -> int: ...

    def describe(self, topic: str) -> tuple[str, int]:
        """Its id, which changes if it is made again, and how many partitions it has."""

    def offsets(self, partitions: list[Partition], time: int, committed: bool = False) -> Offsets:
        """The first offset at or after a time, EARLIEST or LATEST; negative if there is none."""

    def create(self, topic: str, partitions: int, replicas: int, config: dict[str, str]) -> None:
        """A topic that is already there is no error. With -1 replicas, the broker decides."""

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
        self._given = dict(settings.properties)
        self._given.pop("auto.offset.reset", None)  # `Settings.start_at` honours it.
        for name, (allowed, advice) in _RESERVED.items():
            if name in self._given and str(self._given.pop(name)).lower() not in allowed:
                raise InputError(f"the property {name!r} cannot be set so: {advice}")

    @contextmanager
    def naming(self, resource: str) -> Iterator[None]:
        """Say what was being used when the client failed, since its own errors often do not."""
        try:
            yield
        except self._adapter.ERRORS as error:
            raise KafkaError(self.settings.without_secrets(f"{resource}: {error}")) from None

    def _properties(self, defaults: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
        shared = {
            "bootstrap.servers": self.settings.bootstrap,
            "client.id": self.settings.name,
            "reconnect.backoff.max.ms": 1000,
            "topic.metadata.refresh.interval.ms": 10_000,
        }
        merged = shared | defaults | self._given | fixed
        return {name: value for name, value in merged.items() if value is not None}

    def consumer(self, group: str | None = None) -> Consumer:
        """With no group, reading an offset that is gone is an error and never a silent jump."""
        defaults = {
            "session.timeout.ms": 10_000,
            "heartbeat.interval.ms": 500,
            "fetch.wait.max.ms": 100,
        }
        fixed = {
            "group.id": group,
            "auto.offset.reset": "earliest" if group else "error",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
        }
        return self._adapter.Consumer(self._properties(defaults, fixed), self.settings.name)

    def producer(self, transactional_id: str | None = None) -> Producer:
        """Without transactions, it waits for ever by default for a broker that is down."""
        defaults = {"linger.ms": 2, "batch.size": 1 << 18, "delivery.timeout.ms": 2**31 - 1}
        fixed = {"enable.idempotence": True, "transactional.id": transactional_id}
        if transactional_id:
            fixed |= dict.fromkeys(["delivery.timeout.ms", "message.timeout.ms"])
        for name, alias in (
            ("linger.ms", "queue.buffering.max.ms"),
            ("delivery.timeout.ms", "message.timeout.ms"),
        ):
            if alias in self._given:
                del defaults[name]
        return self._adapter.Producer(self._properties(defaults, fixed))

    def admin(self) -> Admin:
        """A connection for questions about topics."""
        return self._adapter.Admin(self._properties({}, {}))
