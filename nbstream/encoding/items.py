"""A row of cells to items: the vocabulary entries that a record holds."""

from typing import Any

import numpy as np

from nbstream._native.jit import called, inlined, signed
from nbstream._native.memory import prefetch
from nbstream.arrays import Array, record
from nbstream.encoding import bins as binning
from nbstream.encoding.encoder import Encoder, add_bin, add_column, begin_pass
from nbstream.encoding.vocabulary import (
    ABSENT,
    BIN,
    CATEGORY,
    DROPPED,
    TEXT,
    TOKEN,
    add,
    find,
    home_of,
)
from nbstream.inputs.cells import LISTED, MISSING, NUMBER, Row, number_in
from nbstream.inputs.hashing import stir
from nbstream.status import NO_ROOM, TOO_WIDE
from nbstream.text.listing import list_tokens, spell
from nbstream.text.tokens import TOKEN_BYTES, is_phrase

# An unmarked column turns into text once new phrases lead repeated values by this many.
_PHRASES_FOR_TEXT = 24

# `source` is the item's cell. A token's `number` is how often it came.
ITEM = record(number="f8", entry="u4", column="u4", source="u4", kind="u1", active="?")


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
    """Add an item for each token that is new to this text. Returns their count, or why not."""
    vocabulary, index, visits = encoder.vocabulary, encoder.index, encoder.visits
    for token in tokens:  # So that they wait for memory together, and not in turn.
        prefetch(index.places, home_of(index, token["key"]))
    for token in tokens:
        likely = index.places[home_of(index, token["key"])] - 1
        prefetch(vocabulary.entries, likely)
        prefetch(visits, likely)
    this_pass = encoder.passes[0]
    for token in tokens:
        if not with_shapes and token["start"] < 0:
            break
        found = find(vocabulary, index, token["key"])
        if found == ABSENT:
            if not learn:
                continue
            name = encoder.token[: spell(token, data, end, encoder.token)]
            found = add(vocabulary, index, token["key"], TOKEN, owner, name)
            if found == ABSENT:
                return -NO_ROOM
        if count == len(items):
            return -TOO_WIDE
        before = visits[np.uint64(found)]
        visits[np.uint64(found)] = max(before, this_pass) + token["repeats"]
        items[np.uint64(count)]["entry"] = found
        count += before < this_pass
    return count


@called
def _encode_text(
    encoder: Encoder,
    row: Row,
    cell: np.void,
    owner: int,
    items: Array,
    first: int,
    learn: bool,
    with_shapes: bool,
) -> int:
    entries, visits, queue = encoder.vocabulary.entries, encoder.visits, encoder.queue
    this_pass, count, shapes = begin_pass(encoder), first, 0
    is_listed, start = cell["size"] < 0, signed(cell["start"])
    end = start + (LISTED - cell["size"] if is_listed else cell["size"])
    at = signed(cell["key"]) >> 32 if is_listed else start
    last = at + (signed(cell["key"]) & 0xFFFFFFFF) if is_listed else end
    while at < last or shapes:
        if is_listed:
            tokens = row.tokens[at : min(at + len(queue), last)]
            at += len(tokens)
        else:
            at, listed, shapes = list_tokens(
                row.data, at, end, entries[owner]["key"], shapes, encoder.token, queue
            )
            tokens = queue[:listed]
        count = _look_up(encoder, row.data, end, tokens, owner, items, count, learn, with_shapes)
        if count < 0:
            return count
    fingerprint = encoder.fingerprint[0]
    for item in items[first:count]:
        entry = entries[item["entry"]]
        item["kind"], item["number"] = TOKEN, visits[item["entry"]] - this_pass
        item["column"], item["active"] = entry["column"], entry["standing"] != DROPPED
        fingerprint += entry["key"]
    encoder.fingerprint[0] = fingerprint
    return count


@inlined
def _encode_familiar(encoder: Encoder, row: Row, source: int, items: Array, count: int) -> Any:
    """Go on until a cell is text or new: (that cell, how many items there now are)."""
    vocabulary, entries = encoder.vocabulary, encoder.vocabulary.entries
    fingerprint = encoder.fingerprint[0]
    while source < len(row.cells):
        cell, item = row.cells[np.uint64(source)], items[np.uint64(count)]
        key = cell["key"]
        if cell["size"] > 0:
            found = find(vocabulary, encoder.index, key)
            if found == ABSENT:
                break
            # A known category leads to its column, which saves looking that up too.
            owner = entries[entries[np.uint64(found)]["feature"]]
            if owner["standing"] == TEXT:
                break
            item["kind"] = CATEGORY
        elif cell["size"] == NUMBER:
            found = find(vocabulary, encoder.index, row.names[np.uint64(source)]["key"])
            if found == ABSENT:
                break
            owner = entries[np.uint64(found)]
            column = encoder.columns.table[owner["column"]]
            if owner["standing"] == TEXT or not column["bins"]:
                break
            item["number"] = number = min(binning.LARGEST, max(-binning.LARGEST, number_in(cell)))
            place = binning.locate(column, number)
            found = signed(encoder.columns.bins[owner["column"], np.uint64(place)])
            item["kind"], key = BIN, stir(owner["key"], key)
        elif cell["size"] == MISSING:
            source += 1
            continue
        else:
            break
        item["entry"], item["column"], item["source"] = found, owner["column"], source
        item["active"] = owner["standing"] != DROPPED
        source, count, fingerprint = source + 1, count + 1, fingerprint + key
    encoder.fingerprint[0] = fingerprint
    return source, count


@inlined
def _add_value(encoder: Encoder, data: Array, cell: np.void, owner: int) -> int:
    """A new category, or a column's first bin. Returns its id, or ABSENT."""
    if cell["size"] != NUMBER:
        name = data[cell["start"] : cell["start"] + min(cell["size"], TOKEN_BYTES)]
        return add(encoder.vocabulary, encoder.index, cell["key"], CATEGORY, owner, name)
    row = encoder.vocabulary.entries[owner]["column"]
    found = add_bin(encoder, encoder.columns.table[row])
    if found != ABSENT:
        binning.begin(encoder.columns.table[row], encoder.columns.bins[row], found)
    return found


@inlined
def encode(encoder: Encoder, row: Row, items: Array, learn: bool, with_shapes: bool) -> int:
    """Fill `items` with a record's entries, column by column; returns how many, or why not.

    Only `learn` adds entries. Otherwise a value never seen is left out.
    """
    vocabulary, index = encoder.vocabulary, encoder.index
    source = count = 0
    encoder.fingerprint[0] = 0
    while True:
        if count + len(row.cells) - source > len(items):
            return -TOO_WIDE
        source, count = _encode_familiar(encoder, row, source, items, count)
        if source == len(row.cells):
            return count
        name, cell = row.names[source], row.cells[source]
        owner = find(vocabulary, index, name["key"])
        if owner == ABSENT and learn:
            spelling = row.data[name["start"] : name["start"] + name["size"]]
            owner = add_column(vocabulary, index, encoder.columns, name["key"], spelling)
            if owner == ABSENT:
                return -NO_ROOM
        if owner != ABSENT and vocabulary.entries[owner]["standing"] == TEXT:
            if cell["size"] != NUMBER:
                count = _encode_text(encoder, row, cell, owner, items, count, learn, with_shapes)
                if count < 0:
                    return count
        elif learn:
            if _add_value(encoder, row.data, cell, owner) == ABSENT:
                return -NO_ROOM
            continue
        source += 1


@inlined
def watch_for_text(
    encoder: Encoder, column: np.void, data: Array, cell: np.void, is_new: bool
) -> None:
    """Notice free text in an unmarked column, which would be one useless category a row."""
    if not is_new:
        if column["phrases"]:
            column["phrases"] -= 1
    elif not column["marked"] and is_phrase(data, signed(cell["start"]), signed(cell["size"])):
        column["phrases"] += 1
        if column["phrases"] >= _PHRASES_FOR_TEXT:
            encoder.vocabulary.entries[column["entry"]]["standing"] = TEXT
