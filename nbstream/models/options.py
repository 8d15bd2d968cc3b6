"""Checking the options that models are made with."""

import itertools
import numbers
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

from nbstream.errors import InputError
from nbstream.inputs.names import storable
from nbstream.inputs.roles import Roles
from nbstream.inputs.values import as_text

Names = Iterable[Hashable] | str | None
Times = Mapping[Any, str | None] | Names


def names(given: Names, option: str) -> list[Hashable] | None:
    """One name or several, as a list."""
    if given is None:
        return None
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return [storable(name, f"a name in {option}") for name in listed]


def formats(given: Times) -> dict[Hashable, str | None] | None:
    """The option `time`, as a format or None for each column."""
    if not isinstance(given, Mapping):
        return None if given is None else dict.fromkeys(names(given, "time") or ())
    for name, format in given.items():
        if format is not None and (not isinstance(format, str) or "%" not in format):
            raise InputError(f"the time format of {name!r} must be like '%d/%m/%Y', not {format!r}")
    return dict(zip(names(given, "time") or (), given.values(), strict=True))


def column_options(time: Times = None, missing: Any = None, **given: Names) -> dict[str, Any]:
    """The options that give columns their roles, checked, as a model keeps them."""
    markers = names(missing, "missing")
    return {option: names(own, option) for option, own in given.items()} | {
        "time": formats(time),
        "missing": markers and [as_text("missing", own).strip() for own in markers],
    }


def roles(given: Mapping[str, Any], **more: bool) -> Roles:
    """From `column_options`. A column has one role, but `chars` goes with text or a category."""
    sets = {option: frozenset(own or ()) for option, own in given.items()}
    for first, second in itertools.combinations(sorted(sets.keys() - {"missing"}), 2):
        if {first, second} not in ({"chars", "text"}, {"chars", "categorical"}):
            for name in sets[first] & sets[second]:
                raise InputError(f"{name!r} cannot be in both {second} and {first}")
    fields: dict[str, Any] = {**sets, "time": given.get("time") or {}, **more}
    return Roles(**fields)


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


def one_of(value: Any, option: str, allowed: Collection[Hashable]) -> Any:
    if not isinstance(value, Hashable) or value not in allowed:
        raise InputError(f"{option} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value
