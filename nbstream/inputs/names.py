"""The names of columns and classes, as a model file keeps them."""

import functools
from collections.abc import Hashable
from typing import Any

import msgspec
import numpy as np

from nbstream.errors import InputError

MAX_NAME_BYTES = 1024
INT_TAG = 0xD3  # Of all the ways that MessagePack can write an int, the one that fits most.


def storable(value: object, role: str) -> Any:
    """A label or a column's name as a built-in value that a model file gives back unchanged."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) is tuple:
        return tuple(storable(part, role) for part in value)
    if type(value) not in (str, int, float, bool, bytes):
        raise InputError(f"{role} must be a string, a number or a bool, not {value!r:.80}")
    try:
        msgspec.msgpack.encode(value)
    except (OverflowError, UnicodeError) as error:
        raise InputError(f"{role} cannot be {value!r:.80}: {error}") from None
    return value


def pack_name(column: object) -> bytes:
    """A column's name in MessagePack, which keeps 1 and "1" apart."""
    column = storable(column, "a feature's name")
    if type(column) is int and -(2**63) <= column < 2**63:
        return bytes([INT_TAG]) + column.to_bytes(8, signed=True)
    packed = msgspec.msgpack.encode(column)
    if len(packed) > MAX_NAME_BYTES:
        raise InputError(f"a feature's name is over {MAX_NAME_BYTES} bytes long: {column!r:.60}…")
    return packed


packed_string = functools.lru_cache(4096)(pack_name)  # For a str alone, since 1 == True.


def tupled(value: Any) -> Any:
    """MessagePack gives tuples back as lists."""
    return tuple(map(tupled, value)) if isinstance(value, list) else value


def unpack_name(packed: bytes) -> Hashable:
    """Undo `pack_name`."""
    return tupled(msgspec.msgpack.decode(packed))
