"""The types with which a program reads and writes its own messages."""

import importlib
import os
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import msgspec

from nbstream.errors import InputError
from nbstream.kafka.clients.base import Message
from nbstream.models.classifier import Classifier

CAUSES = "malformed", "too_large", "bad_label", "refused", "no_event", "hook", "unsendable"
_NO_MESSAGE = Message("", 0, 0, 0, None, None)


class Retry(Exception):
    """A hook raises this when something that it needs is down for now.

    Reading pauses, and the hook is called again with the same message until it succeeds.
    """


class BadMessage(InputError):
    """Why a message is a dead letter. `cause` is one of CAUSES."""

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


class Event(msgspec.Struct, gc=False):
    """Something to predict, with its label if that is known already.

    `context` is not learnt from: it is for the other hooks. With a `weight` of 2 the event
    counts twice when it is learnt. nbstream sets `message` to the `Message` that it came in.
    """

    id: str | int
    features: dict[Any, Any]
    label: Any = None
    context: Any = None
    weight: float = 1.0
    message: Message = _NO_MESSAGE


class Hooks(NamedTuple):
    """Functions that replace the usual reading, answering and learning. Each is optional.

    `event(payload)` gives the `Event` in a message's bytes. It is called again when the label
    comes, and must agree with itself. `label(payload)` gives `(id, label)`. Either may take the
    `Message` as a second argument, and may return None to skip it.

    `respond(model, event, prediction)` gives a dict or bytes to send in place of the usual
    prediction, or None to send nothing. `learn(model, events, labels)` is called in place of
    `model.learn_many`.

    A message for which a hook raises is a dead letter, unless the hook raises `Retry`.

    >>> Hooks(event=lambda payload, message: Event(message.key.decode(), {"text": payload})).label
    """

    event: Callable[..., Event | None] | None = None
    label: Callable[..., tuple[str | int, Any] | None] | None = None
    respond: Callable[[Classifier, Event, dict[str, Any]], dict[str, Any] | bytes | None] | None = (
        None
    )
    learn: Callable[[Classifier, list[Event], list[Hashable]], None] | None = None


def load_hooks(where: str) -> Hooks:
    """The `Hooks` named as `module:name`. The module may be in the current folder."""
    module, _, name = where.partition(":")
    if not module or not name:
        raise InputError(f"--hooks must look like module:name, not {where!r}")
    sys.path.append(os.getcwd())
    try:
        hooks = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"cannot load the hooks {where}: {error}") from None
    if not isinstance(hooks, Hooks):
        raise InputError(f"{where} must be a kafka.Hooks, not a {type(hooks).__name__}")
    return hooks
