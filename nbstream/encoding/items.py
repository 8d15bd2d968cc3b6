"""A row of cells to items: the vocabulary entries that a record holds."""

from typing import Any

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
def _encode_familiar(encoder: Encoder, row: Row, source: int, items: Array, count: int) -> Any:
    """Go on until a cell needs interpreting: (that cell, how many items there now are)."""
    vocabulary, entries = encoder.vocabulary, encoder.vocabulary.entries
    fingerprint, markers = encoder.fingerprint[0], encoder.columns.missing
    while source < len(row.cells):
        cell, item = row.cells[np.uint64(source)], items[np.uint64(count)]
        key = cell["key"]
        if is_string(cell):
            found = find(vocabulary, encoder.index, key)
            if found == ABSENT:
                break
            # A known category leads to its column, which saves looking that up too.
            owner, kind = entries[entries[np.uint64(found)]["feature"]], CATEGORY
            if owner["standing"] == TEXT:
                break
        elif is_number(cell):
            found = find(vocabulary, encoder.index, row.names[np.uint64(source)]["key"])
            if found == ABSENT or (len(markers) and is_marker(markers, key)):
                break
            owner, kind = entries[np.uint64(found)], BIN
            if owner["standing"] == TEXT or not encoder.columns.table[owner["column"]]["bins"]:
                break
            found = bin_of(encoder, owner["column"], item, number_in(cell))
            key = stir(owner["key"], key)
        elif is_empty(cell):
            source += 1
            continue
        else:
            break
        fill_item(item, kind, found, owner, source)
        source, count, fingerprint = source + 1, count + 1, fingerprint + key
    encoder.fingerprint[0] = fingerprint
    return source, count


@inlined
def encode(encoder: Encoder, row: Row, items: Array, learn: bool, with_shapes: bool) -> int:
    """Fill `items` with a record's entries, column by column; returns how many, or why not.

    Only `learn` adds entries. Otherwise a value never seen is left out. `with_shapes` gives a
    text a token for each length of number in it.
    """
    source = count = signed(0)
    encoder.fingerprint[0] = 0
    while True:
        if count + len(row.cells) - source > len(items):
            return -TOO_WIDE
        source, count = _encode_familiar(encoder, row, source, items, count)
        if source == len(row.cells):
            break
        count = interpret(encoder, row, source, items, count, learn, with_shapes)
        if count < 0:
            return count
        source += 1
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
