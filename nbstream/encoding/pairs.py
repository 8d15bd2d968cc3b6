"""Pairs of columns. A pair is a column of its own, whose values are the two columns' together."""

from collections.abc import Hashable

import numpy as np

from nbstream._native.jit import called, inlined, signed
from nbstream.arrays import Array
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.vocabulary import ABSENT, DROPPED, PAIRED, add, find
from nbstream.inputs.hashing import mix
from nbstream.inputs.names import MAX_NAME_BYTES, pack_name
from nbstream.status import NO_ROOM, TOO_WIDE

_MOST_TOKENS = 64  # Of a text in a pair; two long ones would make millions of values.


def with_pair(encoder: Encoder, first: Hashable, second: Hashable, named: bool) -> Encoder:
    keys = []
    for name in first, second:
        encoder, row = encoder.with_column(pack_name(name))
        keys.append(encoder.column_keys()[row])
    # Eight bytes that are no name's: the pair's key is the same either way round, and no column's.
    identity = b"\xc1" + np.sort(keys).astype("<u8").tobytes()
    shown = f"{first}×{second}"[: MAX_NAME_BYTES // 4 - 2]
    encoder, row = encoder.with_column(pack_name(shown), identity)
    column = encoder.columns.table[row]
    column["parts"], column["marked"] = np.sort(keys), named
    return encoder.with_pairs_listed()


@inlined
def _span(encoder: Encoder, row: int, stamp: int) -> tuple[int, int]:
    span = encoder.spans[row]
    if span["stamp"] != stamp:
        return 0, 0
    return signed(span["start"]), min(signed(span["end"]), signed(span["start"]) + _MOST_TOKENS)


@inlined
def _name_by_parts(encoder: Encoder, left: int, right: int) -> None:
    """The name of a pair's value is the keys of its two parts, from which it can be described."""
    for at in range(16):
        key = encoder.vocabulary.entries[left if at < 8 else right]["key"]
        encoder.token[at] = key >> np.uint64(at % 8 * 8) & np.uint64(255)


@called
def add_pairs(encoder: Encoder, items: Array, done: int, count: int, learn: bool) -> int:
    """Add the pairs among `items[:count]`, but for those within the first `done`.

    Returns the new count, or why not.
    """
    vocabulary, entries = encoder.vocabulary, encoder.vocabulary.entries
    encoder.passes[0] += 1
    stamp = encoder.passes[0]
    for at in range(count):
        span = encoder.spans[items[at]["column"]]
        if span["stamp"] != stamp:
            span["stamp"], span["start"] = stamp, at
        span["end"] = at + 1
    for pair in encoder.pairs:
        owner = signed(encoder.columns.table[pair["own"]]["entry"])
        first, first_end = _span(encoder, pair["first"], stamp)
        second, second_end = _span(encoder, pair["second"], stamp)
        if max(first_end, second_end) <= done:
            continue
        for left in range(first, first_end):
            seed = mix(entries[owner]["key"], entries[items[left]["entry"]]["key"])
            for right in range(second, second_end):
                key = mix(seed, entries[items[right]["entry"]]["key"])
                found = find(vocabulary, encoder.index, key)
                if found == ABSENT:
                    if not learn:
                        continue
                    _name_by_parts(encoder, items[left]["entry"], items[right]["entry"])
                    found = add(vocabulary, encoder.index, key, PAIRED, owner, encoder.token[:16])
                    if found == ABSENT:
                        return -NO_ROOM
                if count == len(items):
                    return -TOO_WIDE
                item = items[np.uint64(count)]
                item["entry"], item["kind"], item["column"] = found, PAIRED, pair["own"]
                item["active"] = entries[owner]["standing"] != DROPPED
                count += 1
    return count
