"""The keys of a text's tokens. These depend on no model, so another thread can list them early."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nbstream._native.jit import called, inlined, lean_kernel, signed
from nbstream._native.memory import lowest_bit
from nbstream.arrays import Array, pooled
from nbstream.inputs.cells import LISTED, LISTED_TOKEN, Chunk, is_string, row_of
from nbstream.inputs.hashing import hash_bytes, mix
from nbstream.text.tokens import LONGEST_SHAPE, TOKEN_BYTES, next_token, write_shape

_TOKEN_SALT = 1 << 32  # Keeps their keys apart from those of a column's categories and bins.


@inlined
def token_seed(column_key: Any) -> Any:
    """What the keys of a column's tokens, tags or n-grams are hashed with."""
    return mix(column_key, _TOKEN_SALT)


@inlined
def _put(token: np.void, key: Any, start: int, repeats: int) -> None:
    token["key"], token["start"], token["repeats"] = key, start, repeats


@called
def list_tokens(
    data: Array, at: int, end: int, column_key: Any, shapes: int, buffer: Array, tokens: Array
) -> tuple[int, int, int]:
    """Fill `tokens`, as far as they go: (where to go on from, how many, the shapes still due).

    The text is `data[at:end]`, and `buffer` is scratch space for one token's bytes.
    A text ends with a shape for each length of number in it, and `shapes` has a bit for each.
    """
    seed, count = token_seed(column_key), 0
    while count < len(tokens) and at < end:
        token, start = tokens[np.uint64(count)], at
        at, size, digits = next_token(data, at, end, buffer)
        if size:
            _put(token, hash_bytes(seed, buffer, 0, size), start, 1)
            count, shapes = count + 1, shapes | 1 << min(digits, LONGEST_SHAPE) & -2
    while count < len(tokens) and shapes:
        shape = lowest_bit(shapes)
        _put(tokens[count], hash_bytes(seed, buffer, 0, write_shape(buffer, shape)), -shape, 1)
        count, shapes = count + 1, shapes & shapes - 1
    return at, count, shapes


@called
def write_token(token: np.void, data: Array, end: int, buffer: Array) -> int:
    """A listed token's bytes again, for the few that turn out to be new. Returns their number."""
    start = signed(token["start"])
    if start < 0:
        return write_shape(buffer, -start)
    return next_token(data, start, end, buffer)[1]


@inlined
def _fold_repeats(tokens: Array, places: Array) -> int:
    """Most of them, which is enough to spare the encoder. Returns how many tokens are left."""
    count = np.uint64(0)
    for token in tokens:
        key, slot = token["key"], token["key"] & np.uint64(len(places) - 1)
        _put(tokens[count], key, token["start"], 0)
        place = min(np.uint64(places[slot]), count)
        place = place if tokens[place]["key"] == key else count
        tokens[place]["repeats"] += 1
        places[slot], count = place, count + np.uint64(place == count)
    return signed(count)


@lean_kernel
def _list_early(chunk: Chunk, columns: Array, buffer: Array, places: Array) -> None:
    """List the tokens of the columns whose keys are in `columns`, into the chunk's `tokens`.

    Once those are full, the other texts are left for the encoder to list. `buffer` and `places`
    are scratch: one token's bytes, and a hash table from a token's key to its place.
    """
    filled = 0
    for row in range(len(chunk.bounds) - 1):
        _, names, cells, _ = row_of(chunk, row)
        for at in range(len(cells)):
            cell, key = cells[at], names[at]["key"]
            is_text = False
            for column in columns:
                is_text |= column == key
            if is_text and is_string(cell):
                start, spare = signed(cell["start"]), chunk.tokens[filled:]
                _, count, _ = list_tokens(
                    chunk.data, start, start + cell["size"], key, signed(0), buffer, spare
                )
                if count == len(spare):
                    return
                count = _fold_repeats(spare[:count], places)
                cell["key"], cell["size"] = filled << 32 | count, LISTED - cell["size"]
                filled += count


def listed_early(chunks: Iterator[Chunk], columns: Array) -> Iterator[Chunk]:
    """The same chunks, with the tokens of the columns that have these keys."""
    buffer, places = np.zeros(TOKEN_BYTES, np.uint8), np.zeros(4096, np.uint32)
    for chunk in chunks:
        chunk = chunk._replace(tokens=pooled(len(chunk.data) // 3, LISTED_TOKEN))
        _list_early(chunk, columns, buffer, places)
        yield chunk
