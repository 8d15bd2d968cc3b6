"""Cells to ids: what kind each column is, and which vocabulary entries a record holds."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream.arrays import Array, record, with_room
from nbstream.encoding import bins as binning
from nbstream.encoding.hashing import column_key, hash_bytes, mix
from nbstream.encoding.tokens import TOKEN_BYTES, is_phrase, next_token, spell_shape
from nbstream.encoding.vocabulary import (
    ABSENT,
    BIN,
    CATEGORY,
    COLUMN,
    DROPPED,
    TOKEN,
    UNJUDGED,
    Index,
    Vocabulary,
    add,
    find,
)
from nbstream.jit import called, inlined, kernel

# What the user said that a column is.
UNMARKED, MARKED_CATEGORICAL, MARKED_TEXT = range(3)
# Why a record could not be encoded yet. Encoding it again after growing is harmless.
NO_ROOM, TOO_WIDE = -1, -2

# An unmarked column turns into text once new phrases lead repeated values by this many.
_PHRASES_FOR_TEXT = 24

_COLUMN = record(
    mean="f8", variance="f8", numbers="i8", entry="u4", bins="i4", phrases="i4", mark="u1", text="?"
)
# One entry that the current record holds. `source` is its cell, and `place` its bin.
ITEM = record(number="f8", entry="u4", column="u4", source="u4", place="i2", kind="u1", active="?")


class Columns(NamedTuple):
    used: Array
    table: Array
    bins: Array

    @classmethod
    def empty(cls) -> Self:
        bins = np.zeros((0, binning.BINS), binning.BIN)
        return cls(np.zeros(1, np.int64), np.zeros(0, _COLUMN), bins)

    def live(self) -> Array:
        return self.table[: self.used[0]]

    def subset(self, keep: Array | slice) -> Self:
        table = self.table[keep]
        return type(self)(np.array([len(table)], np.int64), table, self.bins[keep])

    def with_room(self) -> Self:
        length = self.used[0] + 1
        return self._replace(table=with_room(self.table, length), bins=with_room(self.bins, length))


class Encoder(NamedTuple):
    vocabulary: Vocabulary
    columns: Columns
    index: Index  # type: ignore[assignment]
    token: Array
    # A token counts once in a record: `visits[id]` is the last pass to have met it.
    visits: Array
    passes: Array

    @classmethod
    def of(cls, vocabulary: Vocabulary, columns: Columns) -> Self:
        token = np.zeros(TOKEN_BYTES, np.uint8)
        visits = np.zeros(len(vocabulary.entries), np.int64)
        return cls(vocabulary, columns, Index.of(vocabulary), token, visits, np.zeros(1, np.int64))

    def with_room(self, more: int) -> Self:
        vocabulary, columns = self.vocabulary.with_room(more), self.columns.with_room()
        if vocabulary.entries is self.vocabulary.entries:
            return self._replace(vocabulary=vocabulary, columns=columns)
        return self.of(vocabulary, columns)

    def feature_names(self, features: Array) -> list[Any]:
        return self.vocabulary.feature_names(features, self.columns.table["entry"])

    def features(self) -> Array:
        """The ids of all that can be ranked: tokens, and the other columns that have a value."""
        entries = self.vocabulary.live()
        is_feature = np.zeros(len(entries), bool)
        is_feature[entries["feature"][entries["kind"] != COLUMN]] = True
        columns = self.columns.live()
        is_feature[columns["entry"][columns["text"]]] = False
        return np.flatnonzero(is_feature)


@called
def _add_column(
    vocabulary: Vocabulary, index: Index, columns: Columns, key: Any, name: Array
) -> int:
    row = columns.used[0]
    entry = add(vocabulary, index, key, COLUMN, row, name) if row < len(columns.table) else ABSENT
    if entry != ABSENT:
        columns.table[row]["entry"] = entry
        columns.used[0] += 1
    return entry


@kernel
def mark_column(encoder: Encoder, name: Array, mark: int) -> None:
    """Add a column that the user has named. There must be room for it."""
    key = column_key(name, 0, len(name))
    _add_column(encoder.vocabulary, encoder.index, encoder.columns, key, name)
    column = encoder.columns.table[encoder.columns.used[0] - 1]
    column["mark"], column["text"] = mark, mark == MARKED_TEXT


@inlined
def add_bin(encoder: Encoder, column: np.void) -> int:
    owner = np.int64(column["entry"])
    key = mix(encoder.vocabulary.entries[owner]["key"], column["bins"])
    return add(encoder.vocabulary, encoder.index, key, BIN, owner, encoder.token[:0])


@inlined
def _encode_text(
    encoder: Encoder, data: Array, cell: np.void, owner: int, items: Array, count: int, learn: bool
) -> int:
    vocabulary, token = encoder.vocabulary, encoder.token
    seed = mix(cell["column"], binning.BINS)  # Apart from the column's categories and bins.
    encoder.passes[0] += 1
    this_pass = encoder.passes[0]
    at, end, digits = cell["start"], cell["start"] + cell["size"], 0
    while True:
        if digits:
            size, digits = spell_shape(token, digits), 0
        else:
            at, size, digits = next_token(data, at, end, token)
            if size == 0:
                return count
        key = hash_bytes(seed, token, 0, size)
        found = find(vocabulary, encoder.index, key)
        if found == ABSENT:
            if not learn:
                continue
            found = add(vocabulary, encoder.index, key, TOKEN, owner, token[:size])
            if found == ABSENT:
                return NO_ROOM
        entry = np.uint32(found)
        if encoder.visits[entry] != this_pass:
            encoder.visits[entry] = this_pass
            if count == len(items):
                return TOO_WIDE
            item = items[np.uint64(count)]
            item["entry"], item["kind"] = entry, TOKEN
            item["column"] = vocabulary.entries[entry]["column"]
            item["active"] = vocabulary.entries[entry]["standing"] != DROPPED
            count += 1


@inlined
def encode(
    encoder: Encoder, data: Array, cells: Array, items: Array, learn: bool, everything: bool
) -> int:
    """Fill `items` with a record's entries, column by column; returns how many, or why not.

    Only `learn` adds entries. Without `everything`, dropped columns are passed over.
    """
    vocabulary, index, columns = encoder.vocabulary, encoder.index, encoder.columns
    count = 0
    for source in range(len(cells)):
        cell = cells[source]
        is_number = not math.isnan(cell["number"])
        if cell["size"] == 0 and not is_number:
            continue
        owner = find(vocabulary, index, cell["column"])
        if owner == ABSENT:
            if not learn:
                continue
            name = data[cell["name_start"] : cell["name_start"] + cell["name_size"]]
            owner = _add_column(vocabulary, index, columns, cell["column"], name)
            if owner == ABSENT:
                return NO_ROOM
        row = vocabulary.entries[np.uint64(owner)]["column"]
        active = vocabulary.entries[np.uint64(owner)]["standing"] != DROPPED
        column = columns.table[row]
        if column["text"]:
            count = _encode_text(encoder, data, cell, owner, items, count, learn)
            if count < 0:
                return count
            continue
        if not (active or everything):
            continue
        if count == len(items):
            return TOO_WIDE
        item = items[np.uint64(count)]
        if is_number:
            if column["bins"] == 0:
                if not learn:
                    continue
                found = add_bin(encoder, column)
                if found == ABSENT:
                    return NO_ROOM
                first = columns.bins[row, 0]
                first["entry"], first["edge"], column["bins"] = found, math.inf, 1
                binning.restart(first)
            number = min(binning.LARGEST, max(-binning.LARGEST, cell["number"]))
            place = binning.locate(columns.bins[row], column["bins"], number)
            item["entry"], item["kind"] = columns.bins[row, np.uint64(place)]["entry"], BIN
            item["number"], item["place"] = number, place
        else:
            key = hash_bytes(cell["column"], data, cell["start"], cell["size"])
            found = find(vocabulary, index, key)
            if found == ABSENT:
                if not learn:
                    continue
                name = data[cell["start"] : cell["start"] + min(cell["size"], TOKEN_BYTES)]
                found = add(vocabulary, index, key, CATEGORY, owner, name)
                if found == ABSENT:
                    return NO_ROOM
            item["entry"], item["kind"] = found, CATEGORY
        item["column"], item["source"], item["active"] = row, source, active
        count += 1
    return count


@inlined
def watch_for_text(
    encoder: Encoder, column: np.void, data: Array, cell: np.void, is_new: bool
) -> None:
    """Notice free text in an unmarked column, which would be one useless category a row."""
    if not is_new:
        if column["phrases"]:
            column["phrases"] -= 1
    elif column["mark"] == UNMARKED and is_phrase(data, cell["start"], cell["size"]):
        column["phrases"] += 1
        if column["phrases"] >= _PHRASES_FOR_TEXT:
            column["text"] = True
            encoder.vocabulary.entries[column["entry"]]["standing"] = UNJUDGED
