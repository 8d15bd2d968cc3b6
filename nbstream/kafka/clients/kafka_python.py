"""kafka-python behind the interface in `base`."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import kafka
from kafka import errors
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from nbstream.errors import InputError
from nbstream.kafka.clients.base import MOST_POLLED, TIMEOUT, Messages, Partition

ERRORS = (errors.KafkaError,)
_TIMEOUT_MS = int(TIMEOUT * 1000)
_KINDS = kafka.KafkaConsumer, kafka.KafkaProducer, kafka.KafkaAdminClient
_RENAMED = {
    "fetch.wait.max.ms": "fetch_max_wait_ms",
    "message.max.bytes": "max_request_size",
    "sasl.mechanisms": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
    "ssl.ca.location": "ssl_cafile",
    "ssl.certificate.location": "ssl_certfile",
    "ssl.key.location": "ssl_keyfile",
    "ssl.key.password": "ssl_password",
    "ssl.crl.location": "ssl_crlfile",
}


def _connect(kind: Any, properties: dict[str, Any], **own: Any) -> Any:
    options: dict[str, Any] = {"bootstrap_timeout_ms": _TIMEOUT_MS, **own}
    for given, value in properties.items():
        name = _RENAMED.get(given, given.replace(".", "_"))
        if not any(name in each.DEFAULT_CONFIG for each in _KINDS):
            raise InputError(f"kafka-python has no property {given!r}")
        default = kind.DEFAULT_CONFIG.get(name)
        if isinstance(value, str) and isinstance(default, bool):
            value = value.lower() == "true"
        elif isinstance(value, str) and isinstance(default, int | float):
            if not value.lstrip("-").isdecimal():
                raise InputError(f"the property {given!r} must be a whole number")
            value = int(value)
        elif name in ("security_protocol", "sasl_mechanism"):
            value = value.upper()
        if name in kind.DEFAULT_CONFIG:
            options[name] = value
    return kind(**options)


class Consumer:
    def __init__(self, properties: dict[str, Any]) -> None:
        # Sticky, so that a learner that joins does not unseat the one that is working.
        own: dict[str, Any] = {
            "partition_assignment_strategy": [StickyPartitionAssignor],
            "metrics_enabled": False,
        }
        own["retry_backoff_ms"] = 10  # `poll` sleeps this long whenever no fetch is under way.
        self._consumer = _connect(kafka.KafkaConsumer, properties, **own)

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.assign([kafka.TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(kafka.TopicPartition(*partition), offset)

    def subscribe(self, topic: str) -> None:
        self._consumer.subscribe([topic])
        self.partitions(topic)  # Or the first join knows of none, and is wasted.

    def assignment(self) -> list[Partition]:
        return list(self._consumer.assignment())

    def poll(self, seconds: float) -> list[Messages]:
        polled = self._consumer.poll(int(seconds * 1000), MOST_POLLED)
        return [
            Messages(
                tuple(partition),
                [message.offset for message in messages],
                [message.timestamp for message in messages],
                [message.value for message in messages],
                [message.key for message in messages],
            )
            for partition, messages in polled.items()
        ]

    def set_paused(self, partitions: list[Partition], paused: bool) -> None:
        change = self._consumer.pause if paused else self._consumer.resume
        change(*(kafka.TopicPartition(*partition) for partition in partitions))

    def commit(self) -> None:
        self._consumer.commit(timeout_ms=_TIMEOUT_MS)

    def partitions(self, topic: str) -> list[Partition]:
        return [(topic, number) for number in sorted(self._consumer.partitions_for_topic(topic))]

    def bounds(self, partition: Partition) -> tuple[int, int]:
        own = kafka.TopicPartition(*partition)
        first = self._consumer.beginning_offsets([own], _TIMEOUT_MS)[own]
        return first, self._consumer.end_offsets([own], _TIMEOUT_MS)[own]

    def known_end(self, partition: Partition) -> int:
        end = self._consumer.highwater(kafka.TopicPartition(*partition))
        return -1 if end is None else end

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=_TIMEOUT_MS)


class Producer:
    def __init__(self, properties: dict[str, Any]) -> None:
        self._producer = _connect(kafka.KafkaProducer, properties, metrics_enabled=False)
        self.failures: list[Any] = []
        self.init_transactions = self._producer.init_transactions
        self.begin, self.commit = (
            self._producer.begin_transaction,
            self._producer.commit_transaction,
        )

    def send(
        self, topic: str, pairs: Iterable[tuple[bytes | None, bytes]], partition: int | None = None
    ) -> None:
        send, on_failure = self._producer.send, self.failures.append
        for key, value in pairs:
            send(topic, value, key, partition=partition).add_errback(on_failure)

    def flush(self, seconds: float) -> bool:
        try:
            self._producer.flush(seconds)
        except errors.KafkaTimeoutError:
            return False
        return True

    def close(self) -> None:
        try:
            self._producer.close(timeout=1)
        except errors.KafkaTimeoutError:
            self._producer._sender.force_close()  # `close` gives up before it gets that far.


class Admin:
    def __init__(self, properties: dict[str, Any]) -> None:
        self._admin = _connect(kafka.KafkaAdminClient, properties)
        self.close = self._admin.close

    def topics(self) -> set[str]:
        return set(self._admin.list_topics())

    def create(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        wanted = {topic: {"num_partitions": partitions, "configs": config}}
        with suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics(wanted, wait_for_metadata=True)

    def cleanup_policy(self, topic: str) -> str:
        found = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        return found["topic"][topic].get("cleanup.policy", {}).get("value", "")
