"""Checking the options that models are made with."""

import numbers
from collections.abc import Collection, Hashable, Iterable
from typing import Any

from nbstream.errors import InputError
from nbstream.inputs.cells import Marks
from nbstream.inputs.values import storable

Names = Iterable[Hashable] | str | None


def names(given: Names, option: str) -> list[Hashable] | None:
    if given is None:
        return None
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return [storable(name, f"a name in {option}") for name in listed]


def marks(text: Names, categorical: Names) -> Marks:
    found = Marks(tuple(names(text, "text") or ()), tuple(names(categorical, "categorical") or ()))
    for name in set(found.text) & set(found.categorical):
        raise InputError(f"{name!r} cannot be both text and categorical")
    return found


def pairs(given: Iterable[Iterable[Hashable]] | None) -> list[tuple[Hashable, ...]] | None:
    if given is None:
        return None
    listed = [tuple(names(pair, "pairs") or ()) for pair in given]
    for pair in listed:
        if len(set(pair)) != 2 or len(pair) != 2:
            raise InputError(f'pairs must be like [("user", "genre")], but one is {pair!r}')
    return listed


def whole(value: Any, option: str, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{option} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def amount(value: Any, option: str, most: float = 1e100) -> float:
    if not isinstance(value, float | numbers.Real) or not 0 <= float(value) <= most:
        raise InputError(f"{option} must be a number from 0 to {most:g}, not {value!r}")
    return float(value)


def one_of(value: Any, option: str, allowed: Collection[str | None]) -> Any:
    if not isinstance(value, Hashable) or value not in allowed:
        raise InputError(f"{option} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value
