"""Nested records as flat ones: `{"user": {"age": 7}}` has the feature `user.age`."""

from collections.abc import Container, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from nbstream.errors import InputError

DEEPEST, LONGEST_LIST = 16, 10_000
LISTS = list, tuple, set, frozenset, np.ndarray
SCALARS = frozenset([str, int, float, bool, type(None)])


def is_list(value: object) -> bool:
    return isinstance(value, LISTS) and getattr(value, "ndim", 1) > 0


def flattened(x: Mapping[Any, Any], ignored: Container[Hashable] = ()) -> dict[Any, Any]:
    """The record with no dict in it and no list in a list, and without its `ignored` names.

    A list of dicts gives a list for each of their keys.
    """
    flat: dict[Any, Any] = {}
    for name, value in x.items():
        if type(value) in SCALARS and name not in flat and name not in ignored:
            flat[name] = value
        else:
            _add(flat, name, value, ignored, 0, False)
    return flat


def _add(
    flat: dict[Any, Any],
    name: Hashable,
    value: Any,
    ignored: Container[Hashable],
    depth: int,
    in_list: bool,
) -> None:
    if name in ignored:
        return
    if depth > DEEPEST:
        raise InputError(f"feature {name!r:.80} is nested over {DEEPEST} deep")
    is_plain_list = type(value) is list and value and SCALARS.issuperset(map(type, value))
    if is_plain_list and depth < DEEPEST and name not in flat:  # This spares a call for each item.
        check_length(name, len(value))
        flat[name] = value.copy()
        return
    if type(value) not in SCALARS:
        if type(value) is dict or isinstance(value, Mapping):
            is_simple = not (in_list or ignored or depth == DEEPEST)  # This spares most calls.
            for key, part in value.items():
                inner = f"{name}.{key}"
                if is_simple and type(part) in SCALARS and inner not in flat:
                    flat[inner] = part
                else:
                    _add(flat, inner, part, ignored, depth + 1, in_list)
            return
        if is_list(value):
            # A set's own order differs from one process to the next.
            for part in sorted(value, key=str) if isinstance(value, set | frozenset) else value:
                _add(flat, name, part, ignored, depth + 1, True)
            return
    held = flat.get(name)
    if held is None:
        flat[name] = [value] if in_list else value
    elif in_list and type(held) is list:
        held.append(value)
        check_length(name, len(held))
    elif value is not None:
        raise InputError(f"two features are named {name!r}, one of them through nesting")


def check_length(name: Hashable, length: int) -> None:
    if length > LONGEST_LIST:
        raise InputError(f"feature {name!r} is a list of over {LONGEST_LIST:,} items")


def ancestors(name: Hashable) -> list[str]:
    """The names that it may be a part of: `a` and `a.b` for `a.b.c`."""
    parts = name.split(".") if isinstance(name, str) else []
    return [".".join(parts[:end]) for end in range(1, len(parts))]


def with_ancestors(names: Iterable[Hashable]) -> list[Hashable]:
    """These names, and all that a record must be searched under to find them."""
    return list(dict.fromkeys(each for name in names for each in (name, *ancestors(name))))


def is_within(name: Hashable, names: Container[Hashable]) -> bool:
    """Whether it is one of `names`, or a part of one."""
    return name in names or any(ancestor in names for ancestor in ancestors(name))
