"""From events to the messages that answer them."""

import re
from collections.abc import Callable
from itertools import repeat
from typing import Any

import msgspec

from nbstream.errors import InputError
from nbstream.io.json_keys import json_key
from nbstream.kafka.clients.base import Headers, Outgoing
from nbstream.kafka.messages.hooks import BadMessage, Event, Retry
from nbstream.kafka.messages.outbox import LARGEST_MESSAGE, Outbox
from nbstream.kafka.messages.registry import Registry
from nbstream.kafka.runtime import Runtime
from nbstream.models.classifier import Classifier
from nbstream.models.engines.base import Answers

# W3C Trace Context, alone or in CloudEvents, and Zipkin's, Jaeger's, Datadog's, AWS's and Sentry's.
_TRACING = re.compile(
    r"(ce_)?trace(parent|state)|baggage|b3|x-b3-.*|uber-trace-id|x-datadog-.*|x-amzn-trace-id"
    r"|sentry-trace",
    re.IGNORECASE,
)


class _Prediction(msgspec.Struct, gc=False):
    id: str | int
    prediction: Any
    probabilities: dict[str, float]
    model_version: int
    model_name: str


def accepted_by(model: Classifier, events: list[Event], outbox: Outbox) -> tuple[list[Event], Any]:
    """The events that the model could learn, and their features ready for its batch methods.

    A model refuses a whole batch for one bad record, so then each is tried alone. Those that
    it refuses are dead letters.
    """
    try:
        return events, model.prepare_many([event.features for event in events])
    except InputError:
        tried = outbox.convert_each(
            events, lambda event: model.prepare_many([event.features]), "refused"
        )
        events = [event for event, result in zip(events, tried, strict=True) if result is not None]
        return events, model.prepare_many([event.features for event in events])


def _tracing(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if value and _TRACING.fullmatch(name)]


class Responder:
    """Sends a prediction for each event, with the event's key and its tracing headers."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._settings = runtime, runtime.settings
        self._registry = (
            None if self._settings.predictions_format == "json" else Registry(self._settings)
        )
        self._encode: Callable[[Any], bytes] | None = None

    def _encoder(self) -> Callable[[Any], bytes]:
        if not (registry := self._registry):
            return msgspec.json.Encoder().encode
        try:
            return registry.prediction_writer()
        except Retry as error:
            return self._runtime.pause_for(
                error, self._settings.events, Registry.prediction_writer, registry
            )

    def send(
        self, outbox: Outbox, model: Classifier, version: int, events: list[Event], answers: Answers
    ) -> None:
        """`answers` are the model's for these events, and `version` is the model's."""
        encode = self._encode = self._encode or self._encoder()
        names, name = list(map(json_key, answers.classes)), self._settings.name
        # A schema gives each field one type, so there ids and classes are text.
        labels = [*(names if self._registry else answers.classes), None]  # -1 is for no class yet.
        predictions: list[Any] = list(
            map(
                _Prediction,
                [str(event.id) for event in events]
                if self._registry
                else [event.id for event in events],
                map(labels.__getitem__, answers.choices.tolist()),
                map(dict, map(zip, repeat(names), answers.proba.tolist())),
                repeat(version),
                repeat(name),
            )
        )
        if self._registry or self._runtime.hooks.respond:
            predictions = list(map(msgspec.structs.asdict, predictions))
        if respond := self._runtime.hooks.respond:
            usual = dict(zip(map(id, events), predictions, strict=True))

            def response(event: Event) -> bytes | None:
                given = respond(model, event, usual[id(event)])
                return given if given is None or isinstance(given, bytes) else encode(given)

            values = outbox.convert_each(events, response, "hook")
        else:
            values = list(map(encode, predictions))
        messages: list[Outgoing] = []
        for event, value in zip(events, values, strict=True):
            if value is None:
                continue
            key, headers = event.message.key or str(event.id).encode(), event.message.headers
            size = len(key) + len(value)
            if headers:
                headers = _tracing(headers)
                size += sum(len(each) + len(content or b"") for each, content in headers)
            if size <= LARGEST_MESSAGE:
                messages.append((key, value, headers))
            else:
                reason = f"the answer would be {size:,} bytes long"
                outbox.dead_letter(event.message, BadMessage("unsendable", reason))
        outbox.send(self._settings.predictions, messages)
