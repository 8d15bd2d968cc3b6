"""Keys that are the same in every process. Model files store them, so they must not change."""

from typing import Any

import numpy as np

from nbstream._native.jit import inlined
from nbstream._native.memory import load_word
from nbstream.arrays import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def mix(key: Any, other: Any) -> Any:
    """Two 64-bit words stirred into one, with SplitMix64's finaliser."""
    word = np.uint64(key) + (np.uint64(other) + np.uint64(1)) * _GOLDEN
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def stir(key: Any, word: Any) -> Any:
    key = (key ^ word) * np.uint64(0x9FB21C651E98DF25)
    return key ^ (key >> np.uint64(29))


@inlined
def hash_bytes(seed: Any, data: Array, start: int, size: int) -> Any:
    """Eight bytes at a time, so `data` must go on for that many after the string."""
    key, end = np.uint64(seed) + np.uint64(size) * _GOLDEN, start + size
    while end - start > 8:
        key = stir(key, load_word(data, start))
        start += 8
    spare = np.uint64(8 * (start - end) & 63)
    return stir(key, load_word(data, start) << spare >> spare) if size else key


@inlined
def hash_word(seed: Any, word: Any, size: int) -> Any:
    """`hash_bytes`, for 1 to 8 bytes that are the low ones of `word`, with zeros above them."""
    return stir(np.uint64(seed) + np.uint64(size) * _GOLDEN, word)


@inlined
def column_key(data: Array, start: int, size: int) -> Any:
    """The key of a column, from its name in MessagePack. It seeds the keys of its values."""
    tag = np.uint64(data[np.uint64(start)]) << np.uint64(32)
    return hash_bytes(np.uint64(0xCBF29CE484222325) ^ tag, data, start + 1, size - 1)


@inlined
def uniform(key: Any) -> float:
    """A well-mixed key as a number strictly between 0 and 1."""
    return (float(key >> np.uint64(12)) + 0.5) / 2.0**52
