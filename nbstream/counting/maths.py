"""Arithmetic that several kernels share."""

import math
from typing import Any

import numpy as np

from nbstream._native.jit import inlined
from nbstream.arrays import Array

_ROUNDER, _LARGEST_EXPONENT = 1.5 * 2**52, 700.0
_TAYLOR = tuple((1 / math.factorial(n), 1 / math.factorial(n + 1)) for n in range(10, -1, -2))


@inlined
def quick_log(x: Any) -> Any:
    """The natural log in float32. Unlike libm's, a loop over this one is vectorised."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23))
    mantissa = np.int32(bits - np.int32(exponent << np.int32(23))).view(np.float32)
    s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    t = s * s
    series = np.float32(2) + t * (
        np.float32(2 / 3) + t * (np.float32(2 / 5) + t * np.float32(2 / 7))
    )
    return np.float32(exponent) * np.float32(math.log(2)) + s * series


@inlined
def quick_exp(x: float) -> float:
    """exp(x) up to 700, to 12 digits. Unlike libm's, a loop over this one is vectorised."""
    x, is_zero = max(x, -_LARGEST_EXPONENT), x < -_LARGEST_EXPONENT
    shifted = x * (1 / math.log(2)) + _ROUNDER  # Its low bits are now the nearest power of two.
    rest = x - (shifted - _ROUNDER) * math.log(2)
    square, even, odd = rest * rest, 0.0, 0.0
    for pair in _TAYLOR:  # Two short chains of steps finish sooner than one long one.
        even, odd = even * square + pair[0], odd * square + pair[1]
    series = even + odd * rest
    power = np.int64(np.float64(shifted).view(np.int64) + 1023 << 52).view(np.float64)
    return 0.0 if is_zero else series * power


@inlined
def tapered(most: float, least: float, youth: int, age: int) -> float:
    """`most` until the age `youth`, and then falling as 1 / age to `least`."""
    return max(least, most * youth / max(age, youth))


@inlined
def likeliest(proba: Array, classes: int) -> int:
    top = 0
    for label in range(1, classes):
        top = label if proba[label] > proba[top] else top
    return top


@inlined
def softmax(scores: Array) -> None:
    if len(scores) == 2:
        lead = scores[0] - scores[1]  # A branch on its sign would often be guessed wrong.
        odds = quick_exp(min(lead, _LARGEST_EXPONENT))
        scores[0], scores[1] = odds / (1 + odds), (lead <= _LARGEST_EXPONENT) / (1 + odds)
        return
    top = -math.inf
    for label in range(len(scores)):
        top = max(top, scores[label])
    total = 0.0
    for label in range(len(scores)):
        scores[label] = quick_exp(scores[label] - top)
    for label in range(len(scores)):
        total += scores[label]
    for label in range(len(scores)):
        scores[label] *= 1 / total
