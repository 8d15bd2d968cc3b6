"""The first contact with the broker, and the topics that a role needs."""

import time
from collections.abc import Iterable
from contextlib import closing, suppress

from nbstream.errors import InputError, KafkaError
from nbstream.kafka.clients.base import LATEST, TIMEOUT, Admin, Client

_COMPACTED = {"cleanup.policy": "compact"}
# Small segments, as only closed ones are compacted and a checkpoint is written every few seconds.
_TUNING = {
    "segment.bytes": str(1 << 26),
    "min.cleanable.dirty.ratio": "0.1",
    "max.message.bytes": "1048588",
}


def ensure_topics(client: Client, names: Iterable[str]) -> None:
    """Create those that are missing. Raises KafkaError if they cannot be had, or would not do."""
    settings = client.settings
    everything = [settings.events, settings.labels, settings.predictions]
    everything = [*filter(None, everything), settings.models_topic, settings.dead_letter_topic]
    if len(set(everything)) < len(everything):
        raise InputError(f"each topic must have its own name, but they are {', '.join(everything)}")
    unreachable: tuple[type[Exception], ...] = (*client.errors, OSError)
    try:
        admin = client.admin()
        existing = admin.topics()
    except unreachable as error:
        raise KafkaError(
            f"cannot reach Kafka at {settings.bootstrap}; check the address, and the TLS and SASL "
            f"properties ({settings.without_secrets(error)})"
        ) from None
    with closing(admin):
        missing = [name for name in names if name and name not in existing]
        for name in missing:
            _create(client, admin, name)
        for name in missing:
            _wait_for_leaders(client, admin, name)
        policy = ""
        if settings.models_topic in existing.intersection(names):
            with suppress(*client.errors):  # Not every user may read a topic's settings.
                policy = admin.cleanup_policy(settings.models_topic)
    if "delete" in policy:
        raise KafkaError(
            f"the topic {settings.models_topic!r} would delete checkpoints; "
            "set cleanup.policy=compact"
        )


def _create(client: Client, admin: Admin, name: str) -> None:
    settings, is_models = client.settings, name == client.settings.models_topic
    try:
        replicas = settings.replication_factor or (3 if admin.broker_count() >= 3 else -1)
        if not is_models:
            return admin.create(name, settings.partitions, replicas, {})
        try:
            admin.create(name, 1, replicas, _COMPACTED | _TUNING)
        except client.errors:  # Managed services refuse some of the tuning.
            admin.create(name, 1, replicas, _COMPACTED)
    except client.errors as error:
        advice = ", with one partition and cleanup.policy=compact" * is_models
        raise KafkaError(
            f"the topic {name!r} is missing, or this user has no ACL for it; "
            f"create it{advice} ({error})"
        ) from None


def _wait_for_leaders(client: Client, admin: Admin, name: str) -> None:
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        with suppress(*client.errors):
            admin.offsets([(name, number) for number in range(admin.describe(name)[1])], LATEST)
            return
        time.sleep(0.02)
