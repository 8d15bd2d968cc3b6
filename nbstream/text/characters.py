"""What each Unicode character is to the tokeniser, and how it is spelled in a token."""

import functools
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from nbstream._native.jit import inlined, signed
from nbstream.arrays import Array

# UNSPACED scripts put no gaps between words (or, in Korean, glue endings on).
GAP, INVISIBLE, LETTER, DIGIT, SYMBOL, UNSPACED = range(6)

_TABLE_END, _TWINS_END = 0x20000, 0x800
_UNSPACED = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x30FF),  # kana
    (0x3400, 0x9FFF),  # Han
    (0xAC00, 0xD7AF),  # Hangul
)
# Marks and fillers that draw nothing, beyond the format characters of category Cf.
_BLANK = {0x034F, 0x115F, 0x1160, *range(0x180B, 0x180E), *range(0xFE00, 0xFE10)}
_LOOKALIKES = dict(
    zip("авекмнорстухіјѕԁһԛԝαβεικνορτυχ", "abekmhopctyxijsdhqwabeikvoptux", strict=True)
)


def _kind(character: str) -> int:
    category, point = unicodedata.category(character), ord(character)
    if category == "Cf" or point in _BLANK:
        return INVISIBLE
    if category == "Nd":
        return DIGIT
    if category[0] in "LMN":
        return UNSPACED if any(low <= point <= high for low, high in _UNSPACED) else LETTER
    # Emoji newer than this Python's Unicode are unassigned to it.
    is_emoji = 0x1F300 <= point <= 0x1FAFF and category == "Cn"
    return SYMBOL if category in ("Sc", "So") or character == "!" or is_emoji else GAP


@functools.cache
def _build() -> Array:
    """A word for each code point, then the Latin twins, then the bytes of the spellings."""
    table, spellings = np.zeros(_TABLE_END, np.uint32), bytearray()
    for point in range(_TABLE_END):
        character = chr(point)
        folded = unicodedata.normalize("NFKC", character).casefold()
        kind = _kind(folded if len(folded) == 1 else character)
        if kind == LETTER:
            # Decomposed, so that é is the same whether it was typed as one character or two.
            folded = unicodedata.normalize("NFD", folded)
        elif len(folded) > 1:
            folded = character
        spelling = folded.encode() if kind > INVISIBLE and folded != character else b""
        table[point] = kind | len(spelling) << 3 | len(spellings) << 9
        spellings += spelling
    latin = np.zeros(_TWINS_END, np.uint8)
    latin[[ord(letter) for letter in _LOOKALIKES]] = [ord(twin) for twin in _LOOKALIKES.values()]
    return np.concatenate([table, latin, np.frombuffer(spellings, np.uint8)])


def _lookup(at: Any) -> int:
    return int(_build()[at])


@overload(_lookup, strict=False, jit_options={"_nrt": False, "forceinline": True})  # type: ignore[untyped-decorator]
def _frozen_lookup(at: Any) -> Callable[..., Any]:
    # Built while compiling and cached with the machine code, so a warm start pays nothing.
    frozen = _build()
    return lambda at: signed(frozen[np.uint64(at)])


@inlined
def describe(point: int) -> tuple[int, int, int]:
    """(kind, start, size) of a code point's spelling; size 0 means that it spells itself."""
    if point >= _TABLE_END:
        return (UNSPACED if point < 0x40000 else INVISIBLE), 0, 0
    entry = _lookup(point)
    return entry & 7, entry >> 9, entry >> 3 & 63


@inlined
def spelling_byte(at: int) -> int:
    return _lookup(_TABLE_END + _TWINS_END + at)


@inlined
def latin_twin(point: int) -> int:
    """The ASCII letter that a Greek or Cyrillic one passes for, or 0."""
    return _lookup(_TABLE_END + point) if point < _TWINS_END else 0
