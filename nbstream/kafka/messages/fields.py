"""Settings that reach into a message: `after.id`, `@key`, `@key.id` and `@header.NAME`."""

import datetime
import math
from collections.abc import Callable
from typing import Any

from nbstream.errors import InputError
from nbstream.kafka.clients.base import Message
from nbstream.kafka.settings import milliseconds


def holder_of(record: Any, path: str) -> tuple[dict[str, Any], str]:
    """The dict in which a dotted path ends, and its key there. The dict is empty if none is.

    A key that has dots of its own is found too.
    """
    while type(record) is dict and path not in record:
        outer, dot, path = path.partition(".")
        record = record.get(outer) if dot else None
    return record if type(record) is dict else {}, path


class Field:
    """Where one value is. `parse` decodes a key that holds a record."""

    def __init__(self, path: str, parse: Callable[[bytes], Any]) -> None:
        self.path, self._parse = path, parse
        self._place, _, self._rest = path.partition(".") if path[:1] == "@" else ("", "", path)
        if self._place not in ("", "@key", "@header") or path.rstrip(".") == "@header":
            self._place, self._rest = "", path  # A field such as @timestamp.

    def read(self, body: dict[str, Any], message: Message, remove: bool = False) -> Any:
        """The value, or None. With `remove` it leaves the body, so that it is not a feature."""
        if self._place == "@header":
            value = message.header(self._rest)
            return value and value.decode()
        if self._place == "@key":
            if not self._rest or not message.key:
                return message.key and message.key.decode()
            body = self._parse(message.key)
        holder, key = holder_of(body, self._rest)
        return holder.pop(key, None) if remove else holder.get(key)


def time_in(value: Any) -> int:
    """A datetime, ISO 8601 text or a Unix time in any usual unit, as milliseconds."""
    try:
        if isinstance(value, str):
            is_number = value.replace(".", "", 1).isdecimal() and len(value) != len("20260301")
            value = float(value) if is_number else datetime.datetime.fromisoformat(value)
        if isinstance(value, datetime.datetime):
            return milliseconds(value)
        if type(value) in (int, float) and 0 <= value < math.inf:
            # Each unit covers the years from 1973 to 5138, and no two overlap.
            for factor in 1e3, 1, 1e-3, 1e-6:
                if value * factor < 1e14:
                    return int(value * factor)
    except (ValueError, OverflowError):
        pass
    raise InputError(f"the time must be in ISO 8601 or a Unix time, not {value!r:.60}")
