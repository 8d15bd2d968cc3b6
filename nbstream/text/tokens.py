"""The tokeniser: one pass over UTF-8, a token at a time."""

import numpy as np

from nbstream._native.jit import called, inlined, signed
from nbstream._native.memory import STRIP, bit_count, bytes_between, copy_lowered, lowest_bit
from nbstream.arrays import Array
from nbstream.text.characters import (
    DIGIT,
    INVISIBLE,
    LETTER,
    SEPARATOR,
    SYMBOL,
    UNSPACED,
    describe,
    folded_byte,
    homoglyph,
)

TOKEN_BYTES = 64  # Longer words are cut here.
LONGEST_SHAPE = 12


@inlined
def _decode(data: Array, at: int, end: int) -> tuple[int, int]:
    """(code point, bytes used). A byte that is not UTF-8 reads as a space."""
    lead = signed(data[np.uint64(at)])
    if lead < 0x80:
        return lead, 1
    width = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if lead < 0xC2 or lead > 0xF4 or at + width > end:
        return 32, 1
    point = lead & (0x7F >> width)
    for byte in range(at + 1, at + width):
        if data[byte] & 0xC0 != 0x80:
            return 32, 1
        point = point << 6 | data[byte] & 0x3F
    return point, width


@inlined
def _append(token: Array, size: int, data: Array, at: int, width: int, point: int) -> int:
    _, start, length = describe(point)
    if size + (length or width) > TOKEN_BYTES:
        return size
    for byte in range(length or width):
        token[size + byte] = folded_byte(start + byte) if length else data[at + byte]
    return size + (length or width)


@called
def _fold_homoglyphs(token: Array, size: int) -> int:
    """Rewrite a Latin word whose only foreign letters are look-alikes of Latin ones."""
    at, has_latin = 0, False
    while at < size:
        point, width = _decode(token, at, size)
        has_latin |= 97 <= point <= 122
        if point >= 0x370 and not homoglyph(point):
            return size
        at += width
    if not has_latin:
        return size
    at = written = 0
    while at < size:
        point, width = _decode(token, at, size)
        latin = homoglyph(point)
        for byte in range(1 if latin else width):
            token[written] = latin if latin else token[at + byte]
            written += 1
        at += width
    return written


@called
def _append_neighbour(token: Array, size: int, data: Array, at: int, end: int) -> int:
    """Scripts without gaps get overlapping pairs of characters in place of words."""
    while at < end:
        point, width = _decode(data, at, end)
        kind = describe(point)[0]
        if kind != INVISIBLE:
            return _append(token, size, data, at, width, point) if kind == UNSPACED else size
        at += width
    return size


@called
def _next_in_any_script(data: Array, at: int, end: int, token: Array) -> tuple[int, int, int]:
    size = digits = 0
    foreign = False
    while at < end:
        point, width = _decode(data, at, end)
        kind = describe(point)[0]
        if kind == LETTER or kind == DIGIT:  # noqa: SIM109 (a tuple would be built each time)
            size = _append(token, size, data, at, width, point)
            digits += kind == DIGIT
            foreign |= width > 1
        elif kind != INVISIBLE and size:
            at += width if kind == SEPARATOR else 0
            break
        elif (kind == SYMBOL) | (kind == UNSPACED):
            size = _append(token, 0, data, at, width, point)
            if kind == UNSPACED:
                size = _append_neighbour(token, size, data, at + width, end)
            return at + width, size, 0
        at += width
    return at, _fold_homoglyphs(token, size) if foreign else size, digits


@inlined
def next_token(data: Array, at: int, end: int, token: Array) -> tuple[int, int, int]:
    """Write the next token into `token`. `data` must go on for two strips after `end`.

    Returns where to go on from, the token's size (0 at the end) and how many digits it has.
    """
    while at < end:
        # A plain ASCII word is found with no branch that depends on its length.
        inside = (1 << min(end - at, STRIP)) - 1
        digits = bytes_between(data, at, 48, 57)
        plain = (
            digits | bytes_between(data, at, 65, 90) | bytes_between(data, at, 97, 122)
        ) & inside
        wide = bytes_between(data, at, 128, 255) & inside
        signs = (bytes_between(data, at, 33, 33) | bytes_between(data, at, 36, 36)) & inside
        start = lowest_bit(plain | wide | signs | inside + 1)
        stop = lowest_bit(plain + (1 << start) & ~plain)
        if start < stop < STRIP and not wide >> stop & 1:
            copy_lowered(token, 0, data, at + start)
            return at + stop, stop - start, bit_count(digits & (1 << stop) - 1)
        if not start:
            return _next_in_any_script(data, at, end, token)
        at += start
    return at, 0, 0


@inlined
def write_shape(token: Array, shape: int) -> int:
    """Write the token that all numbers of one length share: a phone number is rarely repeated."""
    for at in range(shape):
        token[at] = 35  # '#'
    return shape


@called
def is_phrase(data: Array, start: int, size: int) -> bool:
    """Whether a string reads as free text: three words, or a run of an unspaced script."""
    at, end = start, start + size
    words, counted, may_be = 0.0, False, False
    for place in range(np.uint64(at), np.uint64(max(at, end))):  # Quick, for a column of ids.
        may_be |= (data[place] <= 32) | (data[place] > 127)
    while may_be and at < end and words < 3:
        point, width = _decode(data, at, end)
        kind = describe(point)[0]
        if kind == UNSPACED:
            words += 0.5
        elif kind == LETTER and not counted:
            words, counted = words + 1, True
        elif point <= 32:
            counted = False
        at += width
    return words >= 3
