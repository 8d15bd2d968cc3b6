"""What events and labels look like on a topic, and the hooks that change that."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import msgspec

from nbstream.errors import InputError
from nbstream.io.labels import Labels
from nbstream.kafka.settings import Settings
from nbstream.models.classifier import Classifier

_LONGEST_ID = 1024
_decode_json = msgspec.json.Decoder().decode


class Event(msgspec.Struct, gc=False):
    """`context` is not learnt from. It is for the `respond` hook."""

    id: str | int
    features: dict[Any, Any]
    label: Any = None
    context: Any = None


class Hooks(NamedTuple):
    """A message for which a hook raises goes to the dead-letter topic."""

    # A message's bytes as an event. After a restart it is called again, and must agree.
    event: Callable[[bytes], Event] | None = None
    # A message's bytes as (id, label).
    label: Callable[[bytes], tuple[str | int, Any]] | None = None
    # Given the model, the event and the usual prediction: the JSON object to send in its place.
    respond: Callable[[Classifier, Event, dict[str, Any]], dict[str, Any]] | None = None


def reason_for(error: Exception) -> str:
    if isinstance(error, msgspec.DecodeError):
        return f"not valid JSON: {error}"
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


class Decoder:
    """`event` and `label` raise whatever is wrong with a message."""

    def __init__(self, settings: Settings, hooks: Hooks) -> None:
        self._id, self._features = settings.id_field, settings.features_field
        self._label, self._most_bytes = settings.label_field, settings.max_message_bytes
        self._event_hook, self._label_hook = hooks.event, hooks.label
        self.know_classes([])

    def know_classes(self, classes: list[Hashable]) -> None:
        self._labels, self._classes = Labels(classes, untyped=False), dict[Any, Hashable]()

    def class_of(self, label: Any) -> Hashable:
        """1 and "1" are one class, as in files. None if the label is empty."""
        try:
            return self._classes[label]
        except (KeyError, TypeError):
            place = self._labels.place(label)
        if place >= 0 and len(self._classes) < 10_000:
            self._classes[label] = self._labels.classes[place]
        return self._labels.classes[place] if place >= 0 else None

    def _checked(self, payload: bytes | None) -> bytes:
        if not payload:
            raise InputError("the payload is null or empty")
        if len(payload) > self._most_bytes:
            raise InputError(
                f"{len(payload):,} bytes is over max_message_bytes ({self._most_bytes:,})"
            )
        return payload

    def _check_id(self, id_: Any) -> None:
        if id_ is None or id_ == "":
            raise InputError(f"no {self._id!r} field; set id_field to its name")
        if type(id_) not in (str, int) or len(str(id_).encode()) > _LONGEST_ID:
            raise InputError(f"the id must be a short string or a whole number, not {id_!r:.60}")

    def _object(self, payload: bytes) -> dict[str, Any]:
        message = _decode_json(payload)
        if type(message) is not dict:
            raise InputError("the payload must be one JSON object")
        return message

    def event(self, payload: bytes | None) -> Event:
        if self._event_hook:
            event = self._event_hook(self._checked(payload))
        else:
            message = self._object(self._checked(payload))
            id_, label = message.pop(self._id, None), message.pop(self._label, None)
            event = Event(id_, message.get(self._features, message), label)
        if type(event.features) is not dict:
            raise InputError(f"{self._features!r} must be an object of features")
        if (
            self._event_hook
            or type(event.id) is not str
            or not 0 < len(event.id) <= _LONGEST_ID // 4
        ):
            self._check_id(event.id)
        return event

    def label(self, payload: bytes | None) -> tuple[str, Hashable]:
        if self._label_hook:
            id_, label = self._label_hook(self._checked(payload))
        else:
            message = self._object(self._checked(payload))
            id_, label = message.get(self._id), message.get(self._label)  # type: ignore[assignment]
        self._check_id(id_)
        if (label := self.class_of(label)) is None:
            raise InputError(f"no {self._label!r} field; set label_field to its name")
        return str(id_), label
