"""confluent-kafka behind the interface in `base`."""

import itertools
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import confluent_kafka as ck
from confluent_kafka import admin

from nbstream.kafka.clients.base import MOST_POLLED, TIMEOUT, Messages, Partition

ERRORS = (ck.KafkaException,)
_TRANSACTION_TIMEOUT = 60.0
_QUIET = {"log_level": 3, "logger": logging.getLogger("nbstream.librdkafka")}


class Consumer:
    def __init__(self, properties: dict[str, Any]) -> None:
        own = {
            # Sticky, so that a learner that joins does not unseat the one that is working.
            "partition.assignment.strategy": "cooperative-sticky",
            "queued.max.messages.kbytes": 8192,
            "fetch.queue.backoff.ms": 5,
        }
        # It wants a group's name even when it joins none.
        group = {"group.id": properties["group.id"] or "nbstream-unused"}
        self._consumer: Any = ck.Consumer(_QUIET | own | properties | group)
        self.close = self._consumer.close

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.assign([ck.TopicPartition(*own, offset) for own, offset in offsets.items()])

    def subscribe(self, topic: str) -> None:
        self._consumer.subscribe([topic])

    def assignment(self) -> list[Partition]:
        return [(own.topic, own.partition) for own in self._consumer.assignment()]

    def poll(self, seconds: float) -> list[Messages]:
        # `consume` would wait out its time for a full batch.
        first = self._consumer.poll(seconds)
        messages = [first, *self._consumer.consume(MOST_POLLED, 0)] if first is not None else []
        if any(map(ck.Message.error, messages)):
            for error in filter(None, map(ck.Message.error, messages)):
                if error.fatal() or "AUTHORIZATION" in error.name():
                    raise ck.KafkaException(error)
            messages = [message for message in messages if not message.error()]
        fetched = []
        for topic, of_topic in itertools.groupby(messages, ck.Message.topic):
            for number, group in itertools.groupby(of_topic, ck.Message.partition):
                run = list(group)
                offsets: Any = list(map(ck.Message.offset, run))
                times = [time for _, time in map(ck.Message.timestamp, run)]
                values, keys = list(map(ck.Message.value, run)), list(map(ck.Message.key, run))
                fetched.append(Messages((str(topic), number or 0), offsets, times, values, keys))
        return fetched

    def set_paused(self, partitions: list[Partition], paused: bool) -> None:
        change = self._consumer.pause if paused else self._consumer.resume
        change([ck.TopicPartition(*partition) for partition in partitions])

    def commit(self) -> None:
        self._consumer.commit(asynchronous=True)

    def partitions(self, topic: str) -> list[Partition]:
        found = self._consumer.list_topics(topic, TIMEOUT).topics[topic].partitions
        return [(topic, number) for number in sorted(found)]

    def bounds(self, partition: Partition) -> tuple[int, int]:
        return self._consumer.get_watermark_offsets(ck.TopicPartition(*partition), TIMEOUT)

    def known_end(self, partition: Partition) -> int:
        return self._consumer.get_watermark_offsets(ck.TopicPartition(*partition), cached=True)[1]


class Producer:
    def __init__(self, properties: dict[str, Any]) -> None:
        self.failures: list[Any] = []
        failures = self.failures
        own = {
            "partitioner": "murmur2_random",  # As Java's and kafka-python's clients do.
            "delivery.report.only.error": True,
            "on_delivery": lambda error, message: failures.append(error) if error else None,
        }
        self._producer: Any = ck.Producer(_QUIET | own | properties)
        self.begin = self._producer.begin_transaction

    def send(
        self, topic: str, pairs: Iterable[tuple[bytes | None, bytes]], partition: int | None = None
    ) -> None:
        produce, place = self._producer.produce, -1 if partition is None else partition
        for key, value in pairs:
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
        self._admin: Any = admin.AdminClient(_QUIET | {"log_level": 2} | properties)

    def topics(self) -> set[str]:
        return set(self._admin.list_topics(timeout=TIMEOUT).topics)

    def create(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        try:
            self._admin.create_topics([admin.NewTopic(topic, partitions, config=config)])[
                topic
            ].result()
        except ck.KafkaException as error:
            if error.args[0].code() != ck.KafkaError.TOPIC_ALREADY_EXISTS:
                raise

    def cleanup_policy(self, topic: str) -> str:
        (answer,) = self._admin.describe_configs([admin.ConfigResource("topic", topic)]).values()
        return answer.result()["cleanup.policy"].value

    def close(self) -> None:
        del self._admin
