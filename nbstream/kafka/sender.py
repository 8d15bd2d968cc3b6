"""Replaying records into the topics."""

import itertools
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import msgspec

from nbstream.errors import InputError
from nbstream.kafka.clients.topics import ensure_topics
from nbstream.kafka.messages.hooks import Hooks
from nbstream.kafka.messages.outbox import LARGEST_MESSAGE, Outbox
from nbstream.kafka.runtime import Runtime
from nbstream.kafka.settings import Settings


def send(
    records: Iterable[tuple[dict[str, Any], Any]],
    settings: Settings | None = None,
    delay: int | None = None,
    rate: float | None = None,
    stop: threading.Event | None = None,
) -> int:
    """Send (features, label) pairs as events, at most `rate` a second. Returns how many.

    A label of None is not sent. With a `delay`, labels go to their own topic that many events
    later. A record with no id among its features gets a new one.
    """
    settings = settings or Settings.load()
    runtime = Runtime("send", settings, Hooks(), stop or threading.Event())
    if delay is not None and not settings.labels:
        raise InputError("late labels need a labels topic")
    fields = settings.id_field, settings.features_field, settings.label_field
    if (
        "," in settings.id_field
        or settings.label_id_field
        or any(f.startswith(("@key", "@header.")) for f in fields)
    ):
        raise InputError("send writes plain JSON: one id field, and no field in a key or a header")
    ensure_topics(runtime.client, [settings.events, *([] if delay is None else [settings.labels])])
    prefix, began, sent = secrets.token_hex(4), time.monotonic(), 0
    late: deque[dict[str, Any]] = deque()
    remaining, step = iter(records), min(1000, int((rate or 1e9) / 200) + 1)

    def put(topic: str, messages: list[dict[str, Any]]) -> None:
        values = list(map(msgspec.json.encode, messages))
        if max(map(len, values), default=0) > LARGEST_MESSAGE:
            raise InputError(f"a record near number {sent:,} is over {LARGEST_MESSAGE:,} bytes")
        keys = [str(each[settings.id_field]).encode() for each in messages]
        outbox.send(topic, [(key, value, None) for key, value in zip(keys, values, strict=True)])

    def put_labels(count: int) -> None:
        due = [late.popleft() for _ in range(count)]
        put(settings.labels, [each for each in due if settings.label_field in each])

    with closing(Outbox(runtime)) as outbox:
        try:
            while not runtime.stop.is_set() and (pairs := list(itertools.islice(remaining, step))):
                events = []
                for number, (x, y) in enumerate(pairs, sent):
                    features = dict(x)
                    id_ = features.pop(settings.id_field, None)
                    named = {settings.id_field: f"{prefix}-{number}" if id_ in (None, "") else id_}
                    labelled = named if y is None else named | {settings.label_field: y}
                    events.append(
                        (labelled if delay is None else named) | {settings.features_field: features}
                    )
                    late.extend([] if delay is None else [labelled])
                put(settings.events, events)
                sent += len(events)
                put_labels(len(late) - (delay or 0))
                if rate:
                    runtime.stop.wait(began + sent / rate - time.monotonic())
        finally:
            put_labels(len(late))
            outbox.flush()
    return sent
