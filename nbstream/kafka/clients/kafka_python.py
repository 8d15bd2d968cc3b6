"""kafka-python behind the interface in `base`."""

import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import kafka
from kafka import errors
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from nbstream.errors import InputError
from nbstream.kafka.clients.base import MOST_POLLED, TIMEOUT, Message, Offsets, Outgoing, Partition

ERRORS = (errors.KafkaError,)
_TIMEOUT_MS = int(TIMEOUT * 1000)
_KINDS = kafka.KafkaConsumer, kafka.KafkaProducer, kafka.KafkaAdminClient
_RENAMED = {
    "compression.codec": "compression_type",
    "fetch.message.max.bytes": "max_partition_fetch_bytes",
    "fetch.wait.max.ms": "fetch_max_wait_ms",
    "max.in.flight": "max_in_flight_requests_per_connection",
    "message.max.bytes": "max_request_size",
    "message.send.max.retries": "retries",
    "message.timeout.ms": "delivery_timeout_ms",
    "metadata.broker.list": "bootstrap_servers",
    "queue.buffering.max.ms": "linger_ms",
    "receive.message.max.bytes": "receive_message_max_bytes",
    "sasl.mechanisms": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
    "socket.timeout.ms": "request_timeout_ms",
    "ssl.ca.location": "ssl_cafile",
    "ssl.ca.pem": "ssl_context",
    "ssl.certificate.location": "ssl_certfile",
    "ssl.endpoint.identification.algorithm": "ssl_check_hostname",
    "ssl.key.location": "ssl_keyfile",
    "ssl.key.password": "ssl_password",
    "ssl.crl.location": "ssl_crlfile",
    "topic.metadata.refresh.interval.ms": "metadata_max_age_ms",
}
# It either lacks these, or takes a Python object where librdkafka takes text.
_UNSUPPORTED = {
    "ssl.certificate.pem": "ssl.certificate.location or ",
    "ssl.key.pem": "ssl.key.location or ",
    "partition.assignment.strategy": "",
    "partitioner": "",
    "ssl.cipher.suites": "",
}


def _value(given: str, name: str, value: Any, default: Any) -> Any:
    """A property's value, which may have come as text, as kafka-python wants it."""
    if not isinstance(value, str):
        return value
    if isinstance(default, bool):
        return value.lower() in ("true", "https")
    if isinstance(default, int | float) or name.endswith("_bytes"):
        if not value.lstrip("-").isdecimal():
            raise InputError(f"the property {given!r} must be a whole number")
        return int(value)
    if name in ("security_protocol", "sasl_mechanism"):
        return value.upper()
    return None if (name, value) == ("compression_type", "none") else value


def _ssl_context(options: dict[str, Any]) -> ssl.SSLContext:
    """It takes a CA's certificate only from a file or in a finished context."""
    try:
        context = ssl.create_default_context(cadata=options["ssl_context"])
    except ssl.SSLError:
        raise InputError("the property 'ssl.ca.pem' is not a certificate in PEM") from None
    context.check_hostname = options.get("ssl_check_hostname", True)
    if "ssl_certfile" in options:
        context.load_cert_chain(*map(options.get, ("ssl_certfile", "ssl_keyfile", "ssl_password")))  # type: ignore[arg-type]
    return context


def _connect(kind: Any, properties: dict[str, Any], **own: Any) -> Any:
    options: dict[str, Any] = {"bootstrap_timeout_ms": _TIMEOUT_MS // 2, **own}
    for given, value in properties.items():
        name = _RENAMED.get(given, given.replace(".", "_"))
        if given in _UNSUPPORTED or not any(name in each.DEFAULT_CONFIG for each in _KINDS):
            instead = f"{_UNSUPPORTED.get(given, '')}client=confluent"
            raise InputError(f"kafka-python has no property {given!r}; use {instead}")
        if name in kind.DEFAULT_CONFIG:
            options[name] = _value(given, name, value, kind.DEFAULT_CONFIG[name])
    if "ssl_context" in options:
        options["ssl_context"] = _ssl_context(options)
    return kind(**options)


class _Listener(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    has_joined = False

    def on_partitions_revoked(self, revoked: Any) -> None:
        pass

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.has_joined = True


class Consumer:
    def __init__(self, properties: dict[str, Any], name: str) -> None:
        if properties["auto.offset.reset"] == "error":
            properties = properties | {"auto.offset.reset": "none"}
        self._listener = _Listener()
        self._consumer = _connect(
            kafka.KafkaConsumer,
            properties,
            # Sticky, so that a learner that joins does not unseat the one that is working.
            partition_assignment_strategy=[StickyPartitionAssignor],
            metrics_enabled=False,
            allow_auto_create_topics=False,
            retry_backoff_ms=10,  # `poll` sleeps this long whenever no fetch is under way.
        )

    @property
    def has_joined(self) -> bool:
        return self._listener.has_joined

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.assign([kafka.TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(kafka.TopicPartition(*partition), offset)

    def subscribe(self, topic: str) -> None:
        self._consumer.subscribe([topic], listener=self._listener)
        self._consumer.partitions_for_topic(
            topic
        )  # Or the first join knows of none, and is wasted.

    def assignment(self) -> list[Partition]:
        return list(self._consumer.assignment())

    def poll(self, seconds: float) -> list[list[Message]]:
        return [
            [
                Message(topic, number, m.offset, m.timestamp, m.key, m.value, m.headers or None)
                for m in run
            ]
            for (topic, number), run in self._consumer.poll(
                int(seconds * 1000), MOST_POLLED
            ).items()
        ]

    def position(self, partition: Partition) -> int:
        position = self._consumer.position(kafka.TopicPartition(*partition), 0)
        return -1 if position is None else position

    def set_paused(self, partitions: list[Partition], paused: bool) -> None:
        change = self._consumer.pause if paused else self._consumer.resume
        change(*(kafka.TopicPartition(*partition) for partition in partitions))

    def commit(self, offsets: Offsets) -> None:
        marks = {
            kafka.TopicPartition(*partition): kafka.OffsetAndMetadata(offset, "", -1)
            for partition, offset in offsets.items()
        }
        self._consumer.commit(marks, _TIMEOUT_MS)

    def committed(self, partitions: list[Partition]) -> Offsets:
        ask = partial(self._consumer.committed, timeout_ms=_TIMEOUT_MS)
        found = {own: ask(kafka.TopicPartition(*own)) for own in partitions}
        return {own: offset for own, offset in found.items() if offset is not None}

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=_TIMEOUT_MS // 2)


class Producer:
    def __init__(self, properties: dict[str, Any]) -> None:
        self._producer = _connect(kafka.KafkaProducer, properties, metrics_enabled=False)
        self.failures: list[tuple[str, Any]] = []
        self.init_transactions = self._producer.init_transactions
        self.begin = self._producer.begin_transaction
        self.commit = self._producer.commit_transaction

    def send(self, topic: str, messages: Iterable[Outgoing], partition: int | None = None) -> None:
        def on_failure(error: Exception) -> None:
            self.failures.append((topic, error))

        send = self._producer.send
        for key, value, headers in messages:
            send(topic, value, key, headers, partition).add_errback(on_failure)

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
        self._admin = _connect(kafka.KafkaAdminClient, properties, request_timeout_ms=_TIMEOUT_MS)
        self.close = self._admin.close

    def topics(self) -> set[str]:
        return set(self._admin.list_topics())

    def broker_count(self) -> int:
        return len(self._admin.describe_cluster()["brokers"])

    def describe(self, topic: str) -> tuple[str, int]:
        (found,) = self._admin.describe_topics([topic])
        if found["error_code"]:
            raise errors.for_code(found["error_code"])(topic)
        return str(found.get("topic_id") or "").replace("-", ""), len(found["partitions"])

    def offsets(self, partitions: list[Partition], time: int, committed: bool = False) -> Offsets:
        wanted = {kafka.TopicPartition(*partition): time for partition in partitions}
        found = self._admin.list_partition_offsets(wanted, int(committed))
        return {tuple(partition): answer.offset for partition, answer in found.items()}

    def create(self, topic: str, partitions: int, replicas: int, config: dict[str, str]) -> None:
        wanted = {"num_partitions": partitions, "replication_factor": replicas, "configs": config}
        with suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: wanted})

    def cleanup_policy(self, topic: str) -> str:
        found = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        return found["topic"][topic].get("cleanup.policy", {}).get("value", "")
