"""What a Python value means to a model: a number, some text, or nothing."""

import datetime
import decimal
import enum
import math
import numbers
import sys
import uuid
from collections.abc import Hashable
from typing import Any

import msgspec
import numpy as np

from nbstream.errors import InputError
from nbstream.inputs.cells import LARGEST_VALUE

MAX_NAME_BYTES = 1024
INT_TAG = 0xD3  # Of all the ways that MessagePack can write an int, the one that fits most.


def is_missing(value: object) -> bool:
    if value is None:
        return True
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    pandas = sys.modules.get("pandas")  # If it was never imported, this is none of its values.
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def spell(number: Any) -> str:
    """A number as a category. 7, 7.0 and "7" agree, as a gap makes floats of a pandas column."""
    if isinstance(number, numbers.Integral) or (math.isfinite(number) and number == int(number)):
        return str(int(number))
    return repr(float(number))


def check_size(column: Hashable, size: int) -> None:
    if size > LARGEST_VALUE:
        raise InputError(f"feature {column!r} is over {LARGEST_VALUE >> 20} MB long")


def plain(column: Hashable, value: object, spelled: bool) -> float | bytes | None:
    """A value as a number, as UTF-8, or as None if it is missing."""
    if is_missing(value):
        return None
    if isinstance(value, enum.Enum):
        return plain(column, value.value, spelled)
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    if isinstance(value, str | bytes | bytearray):
        content = value.encode(errors="replace") if isinstance(value, str) else bytes(value)
        check_size(column, len(content))
        return content
    if isinstance(value, np.datetime64 | np.timedelta64):
        import pandas as pd

        return plain(column, pd.array([value])[0], spelled)
    if isinstance(value, numbers.Real | decimal.Decimal):
        if value != value:
            return None
        if spelled:
            return spell(value).encode()
        try:
            return float(value)
        except OverflowError:
            return -math.inf if value < 0 else math.inf
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z").encode()
    if isinstance(value, datetime.timedelta):
        return msgspec.to_builtins(datetime.timedelta(seconds=value.total_seconds())).encode()
    if isinstance(value, uuid.UUID):
        return str(value).encode()
    raise InputError(
        f"feature {column!r} is a {type(value).__name__}; "
        "give a string, a number, a bool or None, or spread it over several features"
    )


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


def tupled(value: Any) -> Any:
    """MessagePack gives tuples back as lists."""
    return tuple(map(tupled, value)) if isinstance(value, list) else value


def unpack_name(packed: bytes) -> Hashable:
    return tupled(msgspec.msgpack.decode(packed))
