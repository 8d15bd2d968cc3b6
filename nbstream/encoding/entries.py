"""Adding a record's items once its cells are understood: categories, numbers and tokens.

Each step adds to `items[:count]` and returns the new count, or a status negated. `owner` is the
entry of the column. Only `learn` adds to the vocabulary; otherwise what is unknown is left out.
"""

from typing import Any

import numpy as np

from nbstream._native.jit import called, inlined, signed
from nbstream._native.memory import prefetch
from nbstream.arrays import Array
from nbstream.encoding import bins as binning
from nbstream.encoding.encoder import VALUE_SPACE, Encoder, add_bin, begin_pass
from nbstream.encoding.vocabulary import ABSENT, BIN, CATEGORY, DROPPED, TOKEN, add, find, home_of
from nbstream.inputs.cells import Row, is_listed
from nbstream.inputs.hashing import hash_bytes, stir
from nbstream.status import NO_ROOM, TOO_WIDE
from nbstream.text.listing import list_tokens, write_token

_TOKENS_AT_ONCE = 128


@inlined
def is_marker(markers: Array, key: Any) -> bool:
    """Whether a value with this key was declared to stand for a gap."""
    found = False
    for marker in markers:
        found |= marker == key
    return found


@inlined
def fill_item(item: np.void, kind: int, entry: int, owner: np.void, source: int) -> None:
    """For a category or a bin. Here `owner` is the column's record in the vocabulary."""
    item["kind"], item["entry"], item["column"], item["source"] = (
        kind,
        entry,
        owner["column"],
        source,
    )
    item["active"] = owner["standing"] != DROPPED


@inlined
def bin_of(encoder: Encoder, row: int, item: np.void, number: float) -> int:
    """The entry of a number's bin in the column of this row. The item gets the number."""
    item["number"] = number = min(binning.LARGEST, max(-binning.LARGEST, number))
    place = binning.locate(encoder.columns.table[row], number)
    return signed(encoder.columns.bins[row, np.uint64(place)])


@called
def add_category(
    encoder: Encoder,
    owner: int,
    data: Array,
    at: int,
    size: int,
    source: int,
    items: Array,
    count: int,
    learn: bool,
) -> int:
    """The category `data[at:at + size]`, which came from the record's cell `source`."""
    vocabulary = encoder.vocabulary
    key = hash_bytes(vocabulary.entries[owner]["key"], data, at, size)
    found = find(vocabulary, encoder.index, key)
    if found == ABSENT and learn:
        name = data[at : at + min(size, VALUE_SPACE)]
        found = add(vocabulary, encoder.index, key, CATEGORY, owner, name)
    if found == ABSENT:
        return -NO_ROOM if learn else count
    if count == len(items):
        return -TOO_WIDE
    fill_item(items[count], CATEGORY, found, vocabulary.entries[owner], source)
    encoder.fingerprint[0] += key
    return count + 1


@inlined
def add_number(
    encoder: Encoder, owner: int, number: float, source: int, items: Array, count: int, learn: bool
) -> int:
    own = encoder.vocabulary.entries[owner]
    row, bits = own["column"], np.float64(number).view(np.uint64)
    column = encoder.columns.table[row]
    if not column["bins"]:
        first = add_bin(encoder, column) if learn else ABSENT
        if first == ABSENT:
            return -NO_ROOM if learn else count
        binning.begin(column, encoder.columns.bins[row], first)
    fill_item(items[count], BIN, bin_of(encoder, row, items[count], number), own, source)
    encoder.fingerprint[0] += stir(own["key"], bits)
    return count + 1


@inlined
def _visit(encoder: Encoder, entry: int, repeats: int, items: Array, count: int) -> int:
    """A token is one item, however often it comes. With no `repeats`, it also counts only once."""
    if count == len(items):
        return -TOO_WIDE
    this_pass, before = encoder.passes[0], encoder.visits[np.uint64(entry)]
    encoder.visits[np.uint64(entry)] = max(max(before, this_pass) + repeats, this_pass + 1)
    items[np.uint64(count)]["entry"] = entry
    return count + (before < this_pass)


@inlined
def add_token(
    encoder: Encoder,
    owner: int,
    key: Any,
    name: Array,
    repeats: int,
    items: Array,
    count: int,
    learn: bool,
) -> int:
    """A tag or an n-gram, between `begin_pass` and `finish_tokens`."""
    found = find(encoder.vocabulary, encoder.index, key)
    if found == ABSENT and learn:
        found = add(encoder.vocabulary, encoder.index, key, TOKEN, owner, name[:VALUE_SPACE])
    if found == ABSENT:
        return -NO_ROOM if learn else count
    return _visit(encoder, found, repeats, items, count)


@inlined
def finish_tokens(encoder: Encoder, items: Array, first: int, count: int) -> int:
    """Complete the items of one column's tokens, from `first`. A negative `count` is passed on."""
    fingerprint, this_pass = encoder.fingerprint[0], encoder.passes[0]
    for item in items[first : max(first, count)]:
        entry = encoder.vocabulary.entries[item["entry"]]
        item["kind"], item["number"] = TOKEN, encoder.visits[item["entry"]] - this_pass
        item["column"], item["active"] = entry["column"], entry["standing"] != DROPPED
        fingerprint += entry["key"]
    encoder.fingerprint[0] = fingerprint
    return count


@inlined
def _look_up(
    encoder: Encoder,
    data: Array,
    end: int,
    tokens: Array,
    owner: int,
    items: Array,
    count: int,
    learn: bool,
    with_shapes: bool,
) -> int:
    """Some listed `tokens` of the text that ends at `data[end]`."""
    vocabulary, index = encoder.vocabulary, encoder.index
    for token in tokens:  # So that they wait for memory together, and not in turn.
        prefetch(index.places, home_of(index, token["key"]))
    for token in tokens:
        likely = index.places[home_of(index, token["key"])] - 1
        prefetch(vocabulary.entries, likely)
        prefetch(encoder.visits, likely)
    for token in tokens:
        if count < 0 or (not with_shapes and token["start"] < 0):
            break
        found = find(vocabulary, index, token["key"])
        if found == ABSENT:
            if not learn:
                continue
            name = encoder.token[: write_token(token, data, end, encoder.token)]
            found = add(vocabulary, index, token["key"], TOKEN, owner, name)
            if found == ABSENT:
                return -NO_ROOM
        count = _visit(encoder, found, token["repeats"], items, count)
    return count


@called
def add_text(
    encoder: Encoder,
    row: Row,
    cell: np.void,
    data: Array,
    at: int,
    end: int,
    owner: int,
    items: Array,
    first: int,
    learn: bool,
    with_shapes: bool,
) -> int:
    """The tokens of `data[at:end]`, which is the text of `cell`, unless it lists them already."""
    begin_pass(encoder)
    queue, count, shapes, last = encoder.queue[:_TOKENS_AT_ONCE], first, signed(0), end
    if is_listed(cell):
        at = signed(cell["key"]) >> 32
        last = at + (signed(cell["key"]) & 0xFFFFFFFF)
    while count >= 0 and (at < last or shapes):
        if is_listed(cell):
            tokens = row.tokens[at : min(at + len(queue), last)]
            at += len(tokens)
        else:
            key = encoder.vocabulary.entries[owner]["key"]
            at, listed, shapes = list_tokens(data, at, end, key, shapes, encoder.token, queue)
            tokens = queue[:listed]
        count = _look_up(encoder, data, end, tokens, owner, items, count, learn, with_shapes)
    return finish_tokens(encoder, items, first, count)
