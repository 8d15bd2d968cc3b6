"""A row of cells to items: the vocabulary entries that a record holds."""

import numpy as np

from nbstream._native.jit import inlined, signed
from nbstream.arrays import Array, record
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.entries import bin_of, fill_item, is_marker
from nbstream.encoding.policy import add_ngrams, interpret
from nbstream.encoding.vocabulary import ABSENT, BIN, CATEGORY, TEXT, find
from nbstream.inputs.cells import Row, is_empty, is_number, is_string, number_in
from nbstream.inputs.hashing import stir
from nbstream.status import TOO_WIDE
from nbstream.text.tokens import is_phrase

# An unmarked column turns into text once new phrases lead repeated values by this many.
_PHRASES_FOR_TEXT = 24

# `source` is the item's cell. A token's `number` is how often it came.
ITEM = record(number="f8", entry="u4", column="u4", source="u4", kind="u1", active="?")


@inlined
def _known_categories(encoder: Encoder, cells: Array, source: int, items: Array) -> int:
    """An item for each of `cells`, until one is no known category. Returns how many."""
    entries, fingerprint, done = encoder.vocabulary.entries, encoder.fingerprint[0], 0
    for at in range(len(cells)):
        key = cells[at]["key"]
        found = find(encoder.vocabulary, encoder.index, key) if is_string(cells[at]) else ABSENT
        if found == ABSENT:
            break
        # A known category leads to its column, which saves looking that up too.
        owner = entries[entries[np.uint64(found)]["feature"]]
        if owner["standing"] == TEXT:
            break
        fill_item(items[at], CATEGORY, found, owner, source + at)
        fingerprint, done = fingerprint + key, at + 1
    encoder.fingerprint[0] = fingerprint
    return done


@inlined
def _known_numbers(encoder: Encoder, names: Array, cells: Array, source: int, items: Array) -> int:
    """The same, until one is no number in a column that has bins."""
    fingerprint, markers, done = encoder.fingerprint[0], encoder.columns.missing, 0
    for at in range(len(cells)):
        cell = cells[at]
        if not is_number(cell) or (len(markers) and is_marker(markers, cell["key"])):
            break
        found = find(encoder.vocabulary, encoder.index, names[at]["key"])
        if found == ABSENT:
            break
        owner = encoder.vocabulary.entries[np.uint64(found)]
        if owner["standing"] == TEXT or not encoder.columns.table[owner["column"]]["bins"]:
            break
        found = bin_of(encoder, owner["column"], items[at], number_in(cell))
        fill_item(items[at], BIN, found, owner, source + at)
        fingerprint, done = fingerprint + stir(owner["key"], cell["key"]), at + 1
    encoder.fingerprint[0] = fingerprint
    return done


@inlined
def encode(encoder: Encoder, row: Row, items: Array, learn: bool, with_shapes: bool) -> int:
    """Fill `items` with a record's entries, column by column; returns how many, or why not.

    Only `learn` adds entries. Otherwise a value never seen is left out. `with_shapes` gives a
    text a token for each length of number in it.
    """
    source = count = signed(0)
    encoder.fingerprint[0] = 0
    while source < len(row.cells):
        cells, spare = row.cells[source:], items[count:]
        if len(cells) > len(spare):
            return -TOO_WIDE
        if is_number(cells[0]):
            done = _known_numbers(encoder, row.names[source:], cells, source, spare)
        else:
            done = _known_categories(encoder, cells, source, spare)
        if not done and not is_empty(cells[0]):
            count = interpret(encoder, row, source, items, count, learn, with_shapes)
            if count < 0:
                return count
        source, count = source + max(done, 1), count + done
    return add_ngrams(encoder, row, items, count, learn) if len(encoder.ngram_columns) else count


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
