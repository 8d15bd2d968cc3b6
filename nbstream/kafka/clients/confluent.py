"""confluent-kafka behind the interface in `base`."""

import itertools
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import confluent_kafka as ck
from confluent_kafka import admin

from nbstream.errors import InputError
from nbstream.kafka.clients.base import (
    EARLIEST,
    LATEST,
    MOST_POLLED,
    TIMEOUT,
    Message,
    Offsets,
    Outgoing,
    Partition,
)

ERRORS = (ck.KafkaException,)
_TRANSACTION_TIMEOUT = 60.0
_QUIET = {"log_level": 3, "logger": logging.getLogger("nbstream.librdkafka")}
_SELF_HEALING = ck.KafkaError._MAX_POLL_EXCEEDED, ck.KafkaError._TRANSPORT


def _connect(kind: Any, properties: dict[str, Any]) -> Any:
    try:
        return kind(_QUIET | properties)
    except ck.KafkaException as error:
        raise InputError(f"bad client properties: {error.args[0].str()}") from None


def _listed(offsets: Mapping[Partition, int]) -> list[Any]:
    return [ck.TopicPartition(*partition, offset) for partition, offset in offsets.items()]


def _headers(message: Any) -> Any:
    try:
        return message.headers()
    except (UnicodeError, SystemError):  # A header's name that is not text.
        return None


class Consumer:
    def __init__(self, properties: dict[str, Any], name: str) -> None:
        own = {
            # Sticky, so that a learner that joins does not unseat the one that is working.
            "partition.assignment.strategy": "cooperative-sticky",
            "queued.max.messages.kbytes": 8192,
            "fetch.queue.backoff.ms": 5,
            "group.id": f"{name}-readers",  # It wants a group's name even when it joins none.
        }
        self._consumer = _connect(ck.Consumer, own | properties)
        self.close, self.has_joined = self._consumer.close, False

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.assign(_listed(offsets))

    def subscribe(self, topic: str) -> None:
        self._consumer.subscribe([topic], on_assign=lambda *_: setattr(self, "has_joined", True))

    def assignment(self) -> list[Partition]:
        return [(own.topic, own.partition) for own in self._consumer.assignment()]

    def poll(self, seconds: float) -> list[list[Message]]:
        # `consume` would wait out its time for a full batch.
        first = self._consumer.poll(seconds)
        polled = [first, *self._consumer.consume(MOST_POLLED, 0)] if first is not None else []
        if any(map(ck.Message.error, polled)):
            for error in filter(None, map(ck.Message.error, polled)):
                if error.code() not in _SELF_HEALING:
                    raise ck.KafkaException(error)
            polled = [message for message in polled if not message.error()]
        runs: Any = (
            (topic, number, run)
            for topic, of_topic in itertools.groupby(polled, ck.Message.topic)
            for number, run in itertools.groupby(of_topic, ck.Message.partition)
        )
        return [
            [
                Message(
                    topic, number, m.offset(), m.timestamp()[1], m.key(), m.value(), _headers(m)
                )
                for m in run
            ]
            for topic, number, run in runs
        ]

    def position(self, partition: Partition) -> int:
        return self._consumer.position([ck.TopicPartition(*partition)])[0].offset

    def set_paused(self, partitions: list[Partition], paused: bool) -> None:
        change = self._consumer.pause if paused else self._consumer.resume
        change([ck.TopicPartition(*partition) for partition in partitions])

    def commit(self, offsets: Offsets) -> None:
        self._consumer.commit(offsets=_listed(offsets), asynchronous=False)

    def committed(self, partitions: list[Partition]) -> Offsets:
        found = self._consumer.committed([ck.TopicPartition(*own) for own in partitions], TIMEOUT)
        return {(own.topic, own.partition): own.offset for own in found if own.offset >= 0}


class Producer:
    def __init__(self, properties: dict[str, Any]) -> None:
        self.failures: list[tuple[str, Any]] = []
        note = self.failures.append
        own = {
            "partitioner": "murmur2_random",  # As Java's and kafka-python's clients do.
            "delivery.report.only.error": True,
            "on_delivery": lambda error, message: error and note((message.topic(), error)),
        }
        self._producer = _connect(ck.Producer, own | properties)
        self.begin = self._producer.begin_transaction

    def send(self, topic: str, messages: Iterable[Outgoing], partition: int | None = None) -> None:
        produce, place = self._producer.produce, -1 if partition is None else partition
        for key, value, headers in messages:
            if headers:
                produce(topic, value, key, place, headers=headers)
            else:
                produce(topic, value, key, place)

    def flush(self, seconds: float) -> bool:
        return not self._producer.flush(seconds)

    def init_transactions(self) -> None:
        self._producer.init_transactions(_TRANSACTION_TIMEOUT)

    def commit(self) -> None:
        self._producer.commit_transaction(_TRANSACTION_TIMEOUT)

    def close(self) -> None:
        with suppress(ck.KafkaException):
            self._producer.purge(blocking=False)


class Admin:
    def __init__(self, properties: dict[str, Any]) -> None:
        self._admin = _connect(admin.AdminClient, {"log_level": 2} | properties)

    def topics(self) -> set[str]:
        return set(self._admin.list_topics(timeout=TIMEOUT / 2).topics)

    def broker_count(self) -> int:
        return len(self._admin.list_topics(timeout=TIMEOUT).brokers)

    def describe(self, topic: str) -> tuple[str, int]:
        asked = self._admin.describe_topics(ck.TopicCollection([topic]), request_timeout=TIMEOUT)
        found = asked[topic].result()
        halves = (
            found.topic_id.get_most_significant_bits(),
            found.topic_id.get_least_significant_bits(),
        )
        return "".join(f"{half % 2**64:016x}" for half in halves), len(found.partitions)

    def offsets(self, partitions: list[Partition], time: int, committed: bool = False) -> Offsets:
        ends = {EARLIEST: admin.OffsetSpec.earliest(), LATEST: admin.OffsetSpec.latest()}
        spec = ends.get(time) or admin.OffsetSpec.for_timestamp(time)
        level = ck.IsolationLevel["READ_COMMITTED" if committed else "READ_UNCOMMITTED"]
        wanted = {ck.TopicPartition(*partition): spec for partition in partitions}
        asked = self._admin.list_offsets(wanted, isolation_level=level, request_timeout=TIMEOUT)
        return {(own.topic, own.partition): answer.result().offset for own, answer in asked.items()}

    def create(self, topic: str, partitions: int, replicas: int, config: dict[str, str]) -> None:
        wanted = admin.NewTopic(topic, partitions, replicas, config=config)
        try:
            self._admin.create_topics([wanted])[topic].result()
        except ck.KafkaException as error:
            if error.args[0].code() != ck.KafkaError.TOPIC_ALREADY_EXISTS:
                raise

    def cleanup_policy(self, topic: str) -> str:
        (answer,) = self._admin.describe_configs([admin.ConfigResource("topic", topic)]).values()
        return answer.result()["cleanup.policy"].value

    def close(self) -> None:
        del self._admin
