"""Which labels a deployment accepts. Checking one never makes it a class."""

from collections.abc import Hashable
from typing import Any

import msgspec

from nbstream.errors import InputError
from nbstream.io.json_keys import json_key
from nbstream.io.labels import Labels
from nbstream.kafka.messages.hooks import BadMessage
from nbstream.kafka.settings import Settings

# A prediction names every class, and with 1,000 of this size it still fits in a message.
LONGEST_LABEL = 512
_MOST_REMEMBERED = 10_000


def _text(label: Any) -> str:
    """Classes that were set as text, as they are in the environment, match 1, 1.0 and true."""
    return json_key(int(label) if type(label) is float and label.is_integer() else label)


class LabelCheck:
    """Called with a label, it gives it as a plain value, or None if it is empty.

    Raises BadMessage if the label is too long, of no usable type, or not among `classes`.
    """

    def __init__(self, settings: Settings) -> None:
        self._allowed = [_text(label) for label in settings.classes]
        self._checked: dict[Any, Hashable] = {None: None}
        try:
            self(settings.default_label)
        except BadMessage as error:
            raise InputError(f"bad default_label: {error}") from None

    def __call__(self, label: Any) -> Hashable:
        try:
            return self._checked[label]
        except (KeyError, TypeError):
            plain = self._check(label)
        if len(self._checked) < _MOST_REMEMBERED:
            self._checked[label] = plain
        return plain

    def _check(self, label: Any) -> Hashable:
        alone = Labels([], untyped=False)
        try:
            if alone.place(label) < 0:
                return None
        except InputError as error:
            raise BadMessage("bad_label", str(error)) from None
        (plain,) = alone.classes
        if len(msgspec.json.encode(plain)) > LONGEST_LABEL + 2:
            raise BadMessage(
                "bad_label", f"the label {plain!r:.40}… is over {LONGEST_LABEL} bytes long"
            )
        if self._allowed and _text(plain) not in self._allowed:
            raise BadMessage("bad_label", f"the label {plain!r} is not in classes, {self._allowed}")
        return plain
