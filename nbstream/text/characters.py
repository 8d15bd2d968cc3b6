"""What each Unicode character is to the tokeniser, and how it is folded in a token."""

import functools
import unicodedata

import numpy as np

from nbstream._native.constants import frozen_table
from nbstream._native.jit import inlined
from nbstream.arrays import Array

# UNSPACED scripts put no gaps between words (or, in Korean, glue endings on).
SEPARATOR, INVISIBLE, LETTER, DIGIT, SYMBOL, UNSPACED = range(6)

_TABLE_END, _HOMOGLYPHS_END = 0x20000, 0x800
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
    return SYMBOL if category in ("Sc", "So") or character == "!" or is_emoji else SEPARATOR


@functools.cache
def _build() -> Array:
    """A word for each code point, then the Latin homoglyphs, then the folded forms' bytes."""
    table, forms = np.zeros(_TABLE_END, np.uint32), bytearray()
    for point in range(_TABLE_END):
        character = chr(point)
        folded = unicodedata.normalize("NFKC", character).casefold()
        kind = _kind(folded if len(folded) == 1 else character)
        if kind == LETTER:
            # Decomposed, so that é is the same whether it was typed as one character or two.
            folded = unicodedata.normalize("NFD", folded)
        elif len(folded) > 1:
            folded = character
        form = (
            folded.encode() if kind not in (SEPARATOR, INVISIBLE) and folded != character else b""
        )
        table[point] = kind | len(form) << 3 | len(forms) << 9
        forms += form
    latin = np.zeros(_HOMOGLYPHS_END, np.uint8)
    latin[[ord(letter) for letter in _LOOKALIKES]] = [
        ord(letter) for letter in _LOOKALIKES.values()
    ]
    return np.concatenate([table, latin, np.frombuffer(forms, np.uint8)])


_lookup = frozen_table(_build)


@inlined
def describe(point: int) -> tuple[int, int, int]:
    """(kind, start, size) of a code point's folded form; size 0 means that it is unchanged."""
    if point >= _TABLE_END:
        return (UNSPACED if point < 0x40000 else INVISIBLE), 0, 0
    entry = _lookup(point)
    return entry & 7, entry >> 9, entry >> 3 & 63


@inlined
def folded_byte(at: int) -> int:
    return _lookup(_TABLE_END + _HOMOGLYPHS_END + at)


@inlined
def homoglyph(point: int) -> int:
    """The ASCII letter that a Greek or Cyrillic one passes for, or 0."""
    return _lookup(_TABLE_END + point) if point < _HOMOGLYPHS_END else 0
