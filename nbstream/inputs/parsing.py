"""Numbers and times in strings of bytes. Each step reads `data[at:end]`, and nothing beyond it."""

import math

import numpy as np

from nbstream._native.jit import called, inlined, lean_kernel, signed
from nbstream.arrays import Array

_PLUS, _MINUS, _POINT, _SLASH, _COLON, _SPACE, _ZERO, _E, _T = b"+-./: 0eT"
_AFTER_MINUTES = np.isin(np.arange(256), list(b"0123456789:.,+- ZzUTCGM"))
_POWERS = 10.0 ** np.arange(23)  # All that a float holds exactly.
_DAYS = np.array([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_EARLIEST, _LATEST = 1000, 2999
NO_TIME = (-1, 0, 0, 0)


@inlined
def trimmed(data: Array, at: int, end: int) -> tuple[int, int]:
    """The span without the spaces round it, be they no-break ones."""
    while at < end:
        if data[at] <= _SPACE and (data[at] == _SPACE or 9 <= data[at] <= 13):
            at += 1
        elif data[end - 1] <= _SPACE and (data[end - 1] == _SPACE or 9 <= data[end - 1] <= 13):
            end -= 1
        elif end - at > 1 and data[at] == 0xC2 and data[at + 1] == 0xA0:
            at += 2
        elif end - at > 1 and data[end - 2] == 0xC2 and data[end - 1] == 0xA0:
            end -= 2
        else:
            break
    return at, end


@inlined
def is_word(data: Array, at: int, end: int, word: bytes) -> bool:
    """Whether the span is this word of small ASCII letters, in either case."""
    matched = 0
    while end - at == len(word) > matched and data[at + matched] | 32 == word[matched]:
        matched += 1
    return matched == len(word)


@called
def has_combining_marks(data: Array, at: int, end: int) -> bool:
    """`is_decomposed`, for UTF-8. With no early exit, the compiler takes many bytes at once."""
    found = False
    for place in range(np.uint64(at), np.uint64(max(at, end - 2))):
        lead, second, third = data[place], data[place + np.uint64(1)], data[place + np.uint64(2)]
        found |= (lead == 0xCC) | (lead == 0xCD) & (second < 0xB0)
        found |= (lead == 0xE1) & (second >= 0x85) & (second <= 0x87)
        found |= (lead == 0xE3) & (second == 0x82) & (third >= 0x99) & (third <= 0x9A)
    return found or (end - at > 1 and 0xCC <= data[end - 2] <= 0xCD)


@lean_kernel
def any_combining_marks(data: Array, at: int, end: int) -> bool:
    """`has_combining_marks`, for Python."""
    return has_combining_marks(data, at, end)


@called
def read_digits(data: Array, at: int, end: int) -> tuple[int, int]:
    """(the whole number that the span starts with, where its digits end). It stops at 10⁹."""
    whole = 0
    while at < end and 0 <= signed(data[at]) - _ZERO <= 9:
        whole, at = min(10 * whole + signed(data[at]) - _ZERO, 10**9), at + 1
    return whole, at


@called
def read_number(data: Array, at: int, end: int) -> float:
    """A decimal numeral such as -1.5e3, or NaN if it is none. Exact for up to 15 digits."""
    sign = -1.0 if at < end and data[at] == _MINUS else 1.0
    at += at < end and (sign < 0 or data[at] == _PLUS)
    if is_word(data, at, end, b"inf") or is_word(data, at, end, b"infinity"):
        return sign * math.inf
    whole = digits = points = power = 0
    while at < end and (0 <= signed(data[at]) - _ZERO <= 9 or data[at] == _POINT):
        if data[at] == _POINT:
            points += 1
        elif whole < 10**17:
            whole, power = 10 * whole + signed(data[at]) - _ZERO, power - points
        else:
            power += 1 - points
        at, digits = at + 1, digits + (data[at] != _POINT)
    if at + 1 < end and data[at] | 32 == _E:
        first = at + 1 + (data[at + 1] == _MINUS) + (data[at + 1] == _PLUS)
        exponent, after = read_digits(data, first, end)
        power += -exponent if data[at + 1] == _MINUS else exponent
        at = after if after > first else at
    if at < end or not digits or points > 1:
        return math.nan
    scale = _POWERS[abs(power)] if abs(power) < len(_POWERS) else math.pow(10.0, abs(power))
    return sign * (whole * scale if power > 0 and whole else whole / scale)


@called
def write_number(data: Array, at: int, number: float) -> int:
    """Write it as `format_number` would, and return its end. Nothing is written past 18 digits."""
    places, size = 0, abs(number)
    while size * _POWERS[places] < 1e18 and places < 18:
        if np.rint(size * _POWERS[places]) / _POWERS[places] == size:
            break
        places += 1
    else:
        return at
    whole = rest = signed(np.rint(size * _POWERS[places]))
    digits = 0
    while rest or digits <= places:
        digits, rest = digits + 1, rest // 10
    data[at] = _MINUS
    at += number < 0
    end = at + digits + (places > 0)
    for place in range(end - 1, at - 1, -1):
        if places and place == end - 1 - places:
            data[place] = _POINT
        else:
            data[place], whole = _ZERO + whole % 10, whole // 10
    return end


@inlined
def _read_hour(data: Array, at: int, end: int) -> int:
    """Of 13:05 or 130500, and whatever seconds and zone follow. -1 if it is no time of day."""
    hour, after = read_digits(data, at, end)
    if after - at in (4, 6):
        hour //= 100 if after - at == 4 else 10_000
    elif not 0 < after - at <= 2 or (after < end and data[after] != _COLON):
        return -1
    for place in range(after, end):
        if not _AFTER_MINUTES[data[place]]:
            return -1
    return hour if hour < 24 else -1


@called
def read_iso_time(data: Array, at: int, end: int) -> tuple[int, int, int, int]:
    """(hour, day, month, year) as written, whatever the zone, or NO_TIME.

    A date alone is at midnight, and 13:05:00 alone is on day 0. Slashes may stand for hyphens.
    """
    year, after = read_digits(data, at, end)
    if after - at == 2 and end - at >= 8 and data[after] == data[after + 3] == _COLON:
        return _read_hour(data, at, end), 0, 0, 0
    if after - at == 8 and after < end and data[after] == _T:
        year, month, day = year // 10_000, year // 100 % 100, year % 100
    elif after - at == 4 and after < end and (data[after] == _MINUS) | (data[after] == _SLASH):
        mark = data[after]
        month, after = read_digits(data, after + 1, end)
        if after == end or data[after] != mark:
            return NO_TIME
        day, after = read_digits(data, after + 1, end)
    else:
        return NO_TIME
    if not (_EARLIEST <= year <= _LATEST and 1 <= month <= 12 and 1 <= day <= _DAYS[month]):
        return NO_TIME
    if after == end:
        return 0, day, month, year
    has_clock = data[after] == _SPACE or data[after] & ~32 == _T
    return _read_hour(data, after + 1, end) if has_clock else -1, day, month, year


@inlined
def weekday_of(day: int, month: int, year: int) -> int:
    """Monday is 0. By Zeller's congruence, in which a year begins in March."""
    year, month = (year - 1, month + 12) if month < 3 else (year, month)
    return (day + 13 * (month + 1) // 5 + year + year // 4 - year // 100 + year // 400 + 5) % 7
