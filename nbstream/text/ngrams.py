"""Character n-grams, for short strings that are new as a whole but familiar in their parts."""

from typing import Any

from nbstream._native.jit import called
from nbstream.arrays import Array
from nbstream.inputs.hashing import hash_bytes

SHORTEST, LONGEST = 2, 4  # Characters, of which the marks of the start and end count as one each.
_MOST_BYTES = 96  # Of a longer string, only the start is read.
MOST_NGRAMS = (_MOST_BYTES + 2) * (LONGEST - SHORTEST + 1)
BUFFER_BYTES = _MOST_BYTES + 16
_START, _END = b"^$"


@called
def list_ngrams(data: Array, at: int, end: int, seed: Any, buffer: Array, ngrams: Array) -> int:
    """List those of `data[at:end]`, with ASCII in small letters, and return how many there are.

    `buffer` gets the string between its marks. Each of `ngrams` gets its `key`, its `start` in
    the buffer, and in `repeats` its size in bytes.
    """
    size = min(end - at, _MOST_BYTES)
    while 0 < size < end - at and data[at + size] & 0xC0 == 0x80:  # Not within a character.
        size -= 1
    for place in range(size):
        byte = data[at + place]
        buffer[place + 1] = byte + 32 * (65 <= byte <= 90)
    buffer[0], buffer[size + 1] = _START, _END
    count, size = 0, size + 1 + (size == end - at)
    for start in range(size):
        stop, length = start, 0
        while stop < size and length < LONGEST and buffer[start] & 0xC0 != 0x80:
            stop, length = stop + 1, length + 1
            while stop < size and buffer[stop] & 0xC0 == 0x80:
                stop += 1
            if length >= SHORTEST:
                ngram = ngrams[count]
                ngram["key"] = hash_bytes(seed, buffer, start, stop - start)
                ngram["start"], ngram["repeats"], count = start, stop - start, count + 1
    return count
