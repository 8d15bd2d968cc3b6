"""From a message to the event or the label in it."""

import inspect
import uuid
from collections.abc import Callable, Hashable
from typing import Any

import msgspec

from nbstream.errors import InputError
from nbstream.kafka.clients.base import Message
from nbstream.kafka.messages.fields import Field, holder_of, time_in
from nbstream.kafka.messages.hooks import BadMessage, Event, Hooks, Retry
from nbstream.kafka.messages.labels import LabelCheck
from nbstream.kafka.messages.registry import Registry
from nbstream.kafka.settings import Settings
from nbstream.models.labels import check_weight

_LONGEST_ID = 1024
_DELETIONS = "d", "t", "m"  # Debezium's delete, truncate and message events hold no row.
_decode_json = msgspec.json.Decoder().decode


class Label(msgspec.Struct, gc=False):
    """What a message of the labels topic says."""

    id: str | int
    label: Hashable
    message: Message


def as_bad_message(error: Exception, cause: str) -> BadMessage:
    """The error itself if it has a cause already."""
    if isinstance(error, BadMessage):
        return error
    if isinstance(error, msgspec.DecodeError):
        return BadMessage("malformed", f"not valid JSON: {error}")
    is_plain = isinstance(error, InputError)
    return BadMessage(cause, str(error) if is_plain else f"{type(error).__name__}: {error}")


def _on_messages(hook: Callable[..., Any] | None) -> Callable[[Message], Any] | None:
    """A hook is given the message too if it needs two arguments."""
    if hook is None:
        return None
    try:
        inspect.signature(hook).bind(b"")
        count = 1
    except (TypeError, ValueError) as error:  # ValueError is for a built-in with no signature.
        count = 2 if isinstance(error, TypeError) else 1

    def call(message: Message) -> Any:
        try:
            return hook(*(message.value, message)[:count])
        except Retry:
            raise
        except Exception as error:
            raise as_bad_message(error, "hook") from error

    return call


class Decoder:
    """`event` and `label` give None for a message to skip, and raise what is wrong with one."""

    def __init__(self, settings: Settings, hooks: Hooks) -> None:
        self._settings, self._most_bytes = settings, settings.max_message_bytes
        self._event_hook, self._label_hook = _on_messages(hooks.event), _on_messages(hooks.label)
        self.check_label = LabelCheck(settings)
        self._parse = _decode_json if settings.format == "json" else Registry(settings).parse
        self._ids = self._fields(settings.id_field)
        self._label_ids = self._fields(settings.label_id_field or settings.id_field)
        self._features = Field(settings.features_field, self._parse)
        self._label = Field(settings.label_field, self._parse)
        self._weight = settings.weight_field and Field(settings.weight_field, self._parse)
        self._times = {
            topic: Field(path, self._parse)
            for topic, path in [
                (settings.events, settings.time_field),
                (settings.labels, settings.label_time_field or settings.time_field),
            ]
            if path
        }
        paths = [
            field.path for field in (*self._ids, *self._label_ids, self._features, self._label)
        ]
        # Where Debezium's `op` is, if the settings reach into a change event.
        self._operations = {
            f"{path[:at]}op" for path in paths if (at := f".{path}.".find(".after.")) >= 0
        }
        self._is_flat = len(self._ids) == 1 and not (
            any("." in path or "@" in path for path in paths)
            or self._weight
            or self._times
            or settings.ignore
        )

    def _fields(self, paths: str) -> list[Field]:
        return [Field(path.strip(), self._parse) for path in paths.split(",")]

    def _read(self, message: Message, hook: Callable[[Message], Any] | None) -> Any:
        """What the hook gives, or else the message's body."""
        if (payload := message.value) is None:
            return None
        if not payload:
            raise InputError("the payload is empty")
        if len(payload) > self._most_bytes:
            reason = f"{len(payload):,} bytes is over max_message_bytes ({self._most_bytes:,})"
            raise BadMessage("too_large", reason)
        if hook:
            return hook(message)
        if type(body := self._parse(payload)) is not dict:
            raise InputError("the payload must be one JSON object")
        for path in self._operations:
            envelope, key = holder_of(body, path)
            if envelope.get(key) in _DELETIONS and envelope.get("after") is None:
                return None
        # Debezium's flattened form marks a deletion so.
        return None if body.pop("__deleted", None) in ("true", True) else body

    def _id(self, fields: list[Field], body: dict[str, Any], message: Message) -> str | int:
        if len(fields) == 1:
            return _checked_id(fields[0].read(body, message, remove=True), fields[0].path)
        # The parts stay among the features, where a user or an item is worth having.
        parts = (str(_checked_id(field.read(body, message), field.path)) for field in fields)
        joined = "|".join(part.replace("\\", "\\\\").replace("|", "\\|") for part in parts)
        return _checked_id(joined, "")

    def event(self, message: Message) -> Event | None:
        """Its label, if it has one, has yet to be checked."""
        if (body := self._read(message, self._event_hook)) is None:
            return None
        own = self._settings
        if self._event_hook:
            id_, weight = _checked_id(body.id, "id"), check_weight(body.weight)
            event = Event(id_, body.features, body.label, body.context, weight, message)
        elif self._is_flat:  # The usual case, and much quicker.
            id_, label = body.pop(own.id_field, None), body.pop(own.label_field, None)
            if type(id_) is not str or not 0 < len(id_) <= _LONGEST_ID // 4:
                id_ = _checked_id(id_, own.id_field)
            event = Event(id_, body.get(own.features_field, body), label, None, 1.0, message)
        else:
            event = self._nested_event(body, message)
        if type(event.features) is not dict:
            raise InputError(f"{own.features_field!r} must be an object of features")
        return event

    def _nested_event(self, body: dict[str, Any], message: Message) -> Event:
        self._time(body, message)
        id_, label = self._id(self._ids, body, message), self._label.read(body, message, True)
        weight = self._weight.read(body, message, remove=True) if self._weight else None
        weight = 1.0 if weight is None else check_weight(float(weight))
        features = self._features.read(body, message)
        if self._features.path not in body and "." not in self._features.path:
            features = body
        for path in self._settings.ignore:
            for holder, key in holder_of(features, path), holder_of(body, path):
                holder.pop(key, None)
        return Event(id_, features, label, None, weight, message)

    def label(self, message: Message) -> Label | None:
        """The label is one that the settings allow."""
        if (body := self._read(message, self._label_hook)) is None:
            return None
        if self._label_hook:
            id_, label = _checked_id(body[0], "id"), body[1]
        else:
            self._time(body, message)
            id_, label = self._id(self._label_ids, body, message), self._label.read(body, message)
        if (label := self.check_label(label)) is None:
            raise InputError(f"no {self._label.path!r} field; set label_field to its name")
        return Label(id_, label, message)

    def _time(self, body: dict[str, Any], message: Message) -> int:
        field = self._times.get(message.topic)
        if field is None or (value := field.read(body, message)) is None:
            return message.timestamp
        return time_in(value)

    def has_time_field(self, topic: str) -> bool:
        """Whether `time` can differ from a message's timestamp."""
        return topic in self._times

    def time(self, message: Message) -> int | None:
        """When it happened, in milliseconds, or None if it is to be skipped or is unreadable."""
        try:
            body = self._read(message, None)
            return None if body is None else self._time(body, message)
        except Retry:
            raise
        except Exception:  # It will be a dead letter when its turn comes.
            return None


def _checked_id(id_: Any, path: str) -> str | int:
    if id_ is None or id_ == "":
        raise InputError(f"no {path!r} field; set id_field to its name")
    if isinstance(id_, uuid.UUID):
        return str(id_)
    if type(id_) not in (str, int) or len(str(id_).encode()) > _LONGEST_ID:
        raise InputError(f"the id must be a short string or a whole number, not {id_!r:.60}")
    return id_
