"""Python's many types of value as the three that a cell holds: a number, a string or nothing.

Every way in comes through here, or through a quicker route that is tested to agree with it. What
the cell then means to a model is settled in `nbstream.encoding.policy`.
"""

import datetime
import decimal
import enum
import math
import numbers
import re
import sys
import unicodedata
import uuid
from collections.abc import Hashable, Iterable
from typing import Any

import msgspec
import numpy as np

from nbstream.errors import InputError
from nbstream.inputs.cells import LARGEST_VALUE, LIST_START, NEXT_TAG
from nbstream.inputs.dates import read_time
from nbstream.inputs.nested import check_length, flattened, is_list
from nbstream.inputs.roles import Roles

# Some systems save é as e and an accent, and Korean and Japanese likewise. See `is_decomposed`.
_COMBINING = re.compile("[\u0300-\u036f\u1140-\u11ff\u3099\u309a]")
_TIMES = datetime.date, datetime.time


def is_missing(value: object) -> bool:
    """Whether it is None, NaN, a masked element, or pandas' NA or NaT."""
    if value is None or value is np.ma.masked:
        return True
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    pandas = sys.modules.get("pandas")  # If it was never imported, this is none of its values.
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def format_number(number: Any) -> str:
    """A number as a category. 7, 7.0 and "7" agree, as a gap makes floats of a pandas column."""
    if isinstance(number, numbers.Integral) or (math.isfinite(number) and number == int(number)):
        return str(int(number))
    return repr(float(number))


def is_decomposed(text: str) -> bool:
    return not text.isascii() and bool(_COMBINING.search(text))


def check_size(column: Hashable, size: int) -> None:
    if size > LARGEST_VALUE:
        raise InputError(f"feature {column!r} is over {LARGEST_VALUE >> 20} MB long")


def as_text(column: Hashable, value: object) -> str:
    """Any single value as the string that it is as a category. Empty if it is missing."""
    if type(value) is str or (isinstance(value, str) and not isinstance(value, enum.Enum)):
        return value
    if is_missing(value):
        return ""
    if isinstance(value, _TIMES):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, enum.Enum):
        return as_text(column, value.value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.datetime64 | np.timedelta64):
        import pandas as pd

        return as_text(column, pd.array([value])[0])
    if isinstance(value, numbers.Real | decimal.Decimal):
        return "" if value != value else format_number(value)
    if isinstance(value, datetime.timedelta):
        return msgspec.to_builtins(datetime.timedelta(seconds=value.total_seconds()))
    pandas = sys.modules.get("pandas")
    if isinstance(value, uuid.UUID) or (
        pandas and isinstance(value, pandas.Interval | pandas.Period)
    ):
        return str(value)
    raise InputError(
        f"feature {column!r} is a {type(value).__name__}; "
        "give a string, a number, a bool, a time, a list, a dict or None"
    )


def _utf8(text: str, roles: Roles) -> bytes:
    if roles.composes and is_decomposed(text):
        text = unicodedata.normalize("NFC", text)
    return text.encode(errors="replace")


def _list_cell(column: Hashable, items: Iterable[Any], roles: Roles) -> bytes:
    tags = [_utf8(as_text(column, item), roles) for item in items]
    check_length(column, len(tags))
    return LIST_START + NEXT_TAG.join(tags)


def _time_cell(column: Hashable, value: Any, roles: Roles) -> bytes | None:
    text = as_text(column, value).strip()
    if text and text not in roles.missing and text.lower() != "nan":
        return as_text(column, read_time(column, text, roles.time[column])).encode()
    return None


def cell_value(column: Hashable, value: Any, roles: Roles) -> float | bytes | None:
    """A value with no dict in it as a number, as a string of bytes, or as None if it is missing."""
    content: bytes | None
    if column in roles.time:
        return _time_cell(column, value, roles)
    if type(value) is str:
        content = _utf8(value, roles)
    elif type(value) is int and abs(value) < 2**63 and column not in roles.strings:
        return float(value)
    elif type(value) is datetime.datetime:
        content = as_text(column, value).encode()
    elif is_list(value):
        is_flat = type(value) is list and list not in map(type, value)
        items = value if is_flat else flattened({column: value}).get(column, ())
        content = _list_cell(column, items, roles)
    elif isinstance(value, enum.Enum):
        return cell_value(column, value.value, roles)
    elif isinstance(value, bytes | bytearray):
        content = bytes(value)
    elif _is_number(value) and column not in roles.strings:
        try:
            return None if value != value else float(value)
        except OverflowError:
            return -math.inf if value < 0 else math.inf
    else:
        content = _utf8(as_text(column, value), roles) or None
    check_size(column, len(content or b""))
    return content


def _is_number(value: object) -> bool:
    return isinstance(value, float | int | numbers.Real | decimal.Decimal) and not isinstance(
        value, bool | np.timedelta64
    )
