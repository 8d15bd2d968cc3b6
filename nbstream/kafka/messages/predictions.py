"""From fetched messages to predictions, with bad ones set aside and their neighbours unharmed."""

from collections.abc import Callable, Hashable
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import msgspec

from nbstream.errors import InputError
from nbstream.kafka.clients.base import Messages
from nbstream.kafka.messages.decoding import Event, reason_for
from nbstream.kafka.messages.outbox import LARGEST_MESSAGE, Outbox
from nbstream.kafka.runtime import Runtime
from nbstream.models.classifier import Classifier
from nbstream.models.engine import Answers

T = TypeVar("T")
_encode = msgspec.json.Encoder().encode


class EventBatch(NamedTuple):
    """Messages, and the event in each."""

    source: Messages
    events: list[Event]

    def where(self, wanted: list[bool]) -> "EventBatch":
        return EventBatch(self.source.where(wanted), list(compress(self.events, wanted)))


def convert_each(
    source: Messages, inputs: list[Any], convert: Callable[[Any], T], outbox: Outbox | None
) -> tuple[Messages, list[T]]:
    """Convert one input for each message. Those that fail are left out, as dead letters."""
    results: list[T] = []
    failed: set[int] = set()
    remaining = iter(inputs)
    while True:
        try:
            results.extend(map(convert, remaining))
            break
        except Exception as error:  # A user's hook may raise anything.
            at = len(results) + len(failed)
            failed.add(at)
            if outbox:
                outbox.dead_letter(
                    source.partition, source.offsets[at], source.values[at], reason_for(error)
                )
    if failed:
        source = source.where([at not in failed for at in range(len(inputs))])
    return source, results


def without_refused(
    model: Classifier, batch: EventBatch, attempt: Callable[[EventBatch], Answers], outbox: Outbox
) -> tuple[EventBatch, Answers]:
    """A model refuses a whole batch for one bad record, so then each is tried alone first."""
    try:
        return batch, attempt(batch)
    except InputError:

        def accepted(event: Event) -> Event:
            model.prepare_many([event.features])
            return event

        batch = EventBatch(*convert_each(*batch, accepted, outbox))
        return batch, attempt(batch)


def predict_batch(
    model: Classifier, batch: EventBatch, outbox: Outbox
) -> tuple[EventBatch, Answers]:
    def attempt(batch: EventBatch) -> Answers:
        return model.answer_many([event.features for event in batch.events])

    return without_refused(model, batch, attempt, outbox)


def publish(
    runtime: Runtime,
    outbox: Outbox,
    model: Classifier,
    version: int,
    batch: EventBatch,
    answers: Answers,
) -> None:
    source, events = batch
    names = [_json_key(label) for label in answers.classes]
    labels = [*answers.classes, None]  # A choice of -1 comes before any class is known.
    rows = zip(events, answers.choices.tolist(), answers.proba.tolist(), strict=True)
    predictions = [
        {
            "id": event.id,
            "prediction": labels[choice],
            "probabilities": dict(zip(names, proba, strict=False)),
            "model_version": version,
        }
        for event, choice, proba in rows
    ]
    if respond := runtime.hooks.respond:

        def response(at: int) -> tuple[bytes, bytes]:
            value = _encode(respond(model, events[at], predictions[at]))
            if len(value) > LARGEST_MESSAGE:
                raise InputError(f"the answer would be {len(value):,} bytes long")
            return str(events[at].id).encode(), value

        pairs = convert_each(source, list(range(len(events))), response, outbox)[1]
        keys, values = [key for key, _ in pairs], [value for _, value in pairs]
    else:
        keys, values = [str(event.id).encode() for event in events], list(map(_encode, predictions))
    outbox.send(runtime.settings.predictions, keys, values)


def _json_key(label: Hashable) -> str:
    return label if isinstance(label, str) else _encode(label).decode()
