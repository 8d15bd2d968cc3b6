"""The first contact with the broker, and the topics that a role needs."""

from collections.abc import Iterable
from contextlib import closing, suppress

from nbstream.errors import InputError, KafkaError
from nbstream.kafka.clients.base import Client

# Small segments, as only closed ones are compacted and a checkpoint is written every few seconds.
_MODELS_CONFIG = {
    "cleanup.policy": "compact",
    "segment.bytes": str(1 << 26),
    "min.cleanable.dirty.ratio": "0.1",
    "max.message.bytes": "1048588",
}


def ensure_topics(client: Client, names: Iterable[str]) -> None:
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
        for name in filter(None, names):
            is_models, policy = name == settings.models_topic, ""
            if name not in existing:
                try:
                    admin.create(
                        name, *((1, _MODELS_CONFIG) if is_models else (settings.partitions, {}))
                    )
                except client.errors as error:
                    advice = ", with one partition and cleanup.policy=compact" * is_models
                    raise KafkaError(
                        f"the topic {name!r} is missing; create it{advice} ({error})"
                    ) from None
            elif is_models:
                with suppress(*client.errors):  # Not every user may read a topic's settings.
                    policy = admin.cleanup_policy(name)
            if "delete" in policy:
                raise KafkaError(
                    f"the topic {name!r} would delete checkpoints; set cleanup.policy=compact"
                )
