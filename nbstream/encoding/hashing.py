"""Keys that are the same in every process. Model files store them, so they must not change."""

from typing import Any

import numpy as np

from nbstream.arrays import Array
from nbstream.jit import inlined
from nbstream.simd import load_word


@inlined
def mix(key: Any, other: Any) -> Any:
    """Two 64-bit words stirred into one, with SplitMix64's finaliser."""
    word = np.uint64(key) + (np.uint64(other) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def _stir(key: Any, word: Any) -> Any:
    key = (key ^ word) * np.uint64(0x9FB21C651E98DF25)
    return key ^ (key >> np.uint64(29))


@inlined
def hash_bytes(seed: Any, data: Array, start: int, size: int) -> Any:
    """Eight bytes at a time, so that a short string takes no branch that depends on its length."""
    key, end = _stir(np.uint64(seed), np.uint64(size)), start + size
    while end - start > 8:
        key = _stir(key, load_word(data, start))
        start += 8
    if start + 8 <= len(data) and size:
        spare = np.uint64(64 - 8 * (end - start))
        return _stir(key, load_word(data, start) << spare >> spare)
    word = np.uint64(0)
    for at in range(start, end):
        word |= np.uint64(data[at]) << np.uint64(8 * (at - start))
    return _stir(key, word)


@inlined
def column_key(data: Array, start: int, size: int) -> Any:
    """The key of a column, from its name in MessagePack. It seeds the keys of its values."""
    return hash_bytes(np.uint64(0xCBF29CE484222325), data, start, size)


@inlined
def uniform(key: Any) -> float:
    """A well-mixed key as a number strictly between 0 and 1."""
    return (float(key >> np.uint64(12)) + 0.5) / 2.0**52
