"""Cells to ids: what kind each column is, and which vocabulary entries a record holds."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream.arrays import Array, record, resized, with_room
from nbstream.encoding import bins as binning
from nbstream.encoding.cells import Marks
from nbstream.encoding.hashing import column_key, hash_bytes, mix
from nbstream.encoding.tokens import TOKEN_BYTES, is_phrase, next_token, spell_shape
from nbstream.encoding.values import pack_name
from nbstream.encoding.vocabulary import (
    ABSENT,
    BIN,
    CATEGORY,
    COLUMN,
    DROPPED,
    TEXT,
    TOKEN,
    Index,
    Vocabulary,
    add,
    find,
)
from nbstream.jit import called, inlined, kernel, signed

# Why a record could not be encoded yet. Encoding it again after growing is harmless.
NO_ROOM, TOO_WIDE = -2, -3

# An unmarked column turns into text once new phrases lead repeated values by this many.
_PHRASES_FOR_TEXT = 24

# A pair's `parts` are the keys of its two columns. `marked` ones were named by the user.
_COLUMN = record(
    mean="f8",
    variance="f8",
    numbers="i8",
    parts=("u8", 2),
    entry="u4",
    bins="i4",
    phrases="i4",
    marked="?",
)
_PAIR = record(own="i8", first="i8", second="i8")
# The items of one column in the current record, if `stamp` is the current pass.
_SPAN = record(stamp="i8", start="i4", end="i4")
# One entry that the current record holds. `source` is its cell, and `place` its bin.
# A token's `number` is how often it came.
ITEM = record(number="f8", entry="u4", column="u4", source="u4", place="i2", kind="u1", active="?")


class Columns(NamedTuple):
    used: Array
    cap: Array
    table: Array
    bins: Array

    @classmethod
    def empty(cls) -> Self:
        bins = np.zeros((0, binning.BINS), binning.BIN)
        return cls(np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros(0, _COLUMN), bins)

    def live(self) -> Array:
        return self.table[: self.used[0]]

    def subset(self, keep: Array | slice) -> Self:
        table = self.table[keep]
        return type(self)(np.array([len(table)], np.int64), self.cap, table, self.bins[keep])

    def extended(self, more: int) -> Self:
        length = self.used[0] + more
        arrays = resized(self.table, length), resized(self.bins, length)
        return type(self)(self.used + more, self.cap, *arrays)

    def with_room(self) -> Self:
        length = self.used[0] + 1
        return self._replace(table=with_room(self.table, length), bins=with_room(self.bins, length))


class Encoder(NamedTuple):
    vocabulary: Vocabulary
    columns: Columns
    index: Index  # type: ignore[assignment]
    token: Array
    # A token is one item however often it comes: `visits[id] - passes[0]` is that item's place.
    visits: Array
    passes: Array
    # Of the last record: the same whatever its keys' order and wherever the bins have moved.
    fingerprint: Array
    pairs: Array  # Rows of the column table.
    spans: Array  # column

    @classmethod
    def of(cls, vocabulary: Vocabulary, columns: Columns) -> Self:
        token = np.zeros(TOKEN_BYTES, np.uint8)
        visits = np.zeros(len(vocabulary.entries), np.int64)
        counters = np.zeros(1, np.int64), np.zeros(1, np.uint64)
        pairing = np.zeros(0, _PAIR), np.zeros(len(columns.table), _SPAN)
        encoder = cls(vocabulary, columns, Index.of(vocabulary), token, visits, *counters, *pairing)
        return encoder.with_pairs_listed()

    @classmethod
    def fresh(cls, marks: Marks, max_values: int) -> Self:
        encoder = cls.of(Vocabulary.empty(), Columns.empty())
        encoder.vocabulary.used["cap"] = max_values
        # Few enough that the columns and all their bins leave room for other values.
        encoder.columns.cap[0] = max_values // (binning.BINS + 4) + len(marks.spelled())
        for names, is_text in (marks.text, True), (marks.categorical, False):
            for name in sorted(set(map(pack_name, names))):
                encoder, row = encoder.with_column(name)
                column = encoder.columns.table[row]
                column["marked"] = True
                if is_text:
                    encoder.vocabulary.entries["standing"][column["entry"]] = TEXT
        return encoder

    def with_column(self, name: bytes, identity: bytes | None = None) -> tuple[Self, int]:
        """With this column, if it is new, and its row. Its key is from `identity` or its name."""
        encoder = self.with_room(binning.BINS)
        arrays = (np.frombuffer(each, np.uint8) for each in (name, identity or name))
        return encoder, _ensure_column(encoder, *arrays)

    def with_fixed_bins(self, edges: Mapping[Hashable, Array]) -> Self:
        """With columns whose numbers are cut at these inner edges."""
        encoder = self
        for name, inner in edges.items():
            encoder, row = encoder.with_column(pack_name(name))
            _fix_bins(encoder, row, np.append(inner, math.inf))
        return encoder

    def column_keys(self) -> Array:
        return self.vocabulary.entries["key"][self.columns.live()["entry"]]

    def with_pairs_listed(self) -> Self:
        table, keys = self.columns.live(), self.column_keys()
        own = np.flatnonzero(table["parts"][:, 0])
        rows = dict(zip(keys.tolist(), range(len(keys)), strict=True)) if len(own) else {}
        listed = [(row, *map(rows.get, table["parts"][row].tolist())) for row in own.tolist()]
        return self._replace(pairs=np.array([pair for pair in listed if None not in pair], _PAIR))

    def trimmed(self) -> tuple[Vocabulary, Columns]:
        """Views without the spare room."""
        return self.vocabulary.trimmed(), self.columns.subset(slice(self.columns.used[0]))

    def with_room(self, width: int) -> Self:
        """With space for a column and this many values."""
        vocabulary, columns = self.vocabulary.with_room(width + 1), self.columns.with_room()
        if vocabulary.entries is self.vocabulary.entries:
            spans = with_room(self.spans, len(columns.table))
            return self._replace(vocabulary=vocabulary, columns=columns, spans=spans)
        return self.of(vocabulary, columns)

    def feature_names(self, features: Array) -> list[Any]:
        return self.vocabulary.feature_names(features, self.columns.table["entry"])

    def features(self) -> Array:
        """The ids of all that can be ranked: tokens, and the other columns that have a value."""
        entries = self.vocabulary.live()
        is_feature = np.zeros(len(entries), bool)
        is_feature[entries["feature"][entries["kind"] != COLUMN]] = True
        return np.flatnonzero(is_feature & (entries["standing"] != TEXT))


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
def _ensure_column(encoder: Encoder, name: Array, identity: Array) -> int:
    key = column_key(identity, 0, len(identity))
    entry = find(encoder.vocabulary, encoder.index, key)
    if entry == ABSENT:
        entry = _add_column(encoder.vocabulary, encoder.index, encoder.columns, key, name)
    return encoder.vocabulary.entries[entry]["column"]


@kernel
def _fix_bins(encoder: Encoder, row: int, edges: Array) -> None:
    column, bins = encoder.columns.table[row], encoder.columns.bins[row]
    for place in range(len(edges)):
        bins[place]["entry"], bins[place]["edge"] = add_bin(encoder, column), edges[place]
        column["bins"] += 1


@inlined
def is_crowded(encoder: Encoder) -> bool:
    used, columns = encoder.vocabulary.used[0], encoder.columns
    return used["entries"] > used["cap"] or columns.used[0] > columns.cap[0]


@inlined
def add_bin(encoder: Encoder, column: np.void) -> int:
    owner = signed(column["entry"])
    key = mix(encoder.vocabulary.entries[owner]["key"], column["bins"])
    return add(encoder.vocabulary, encoder.index, key, BIN, owner, encoder.token[:0])


@called
def _encode_text(
    encoder: Encoder,
    data: Array,
    cell: np.void,
    owner: int,
    items: Array,
    count: int,
    learn: bool,
    shapes: bool,
) -> int:
    vocabulary, token = encoder.vocabulary, encoder.token
    seed = mix(cell["column"], binning.BINS)  # Apart from the column's categories and bins.
    encoder.passes[0] += 1 << 26  # More than any record has items.
    this_pass = encoder.passes[0]
    at, end, digits = cell["start"], cell["start"] + cell["size"], 0
    while True:
        if digits and shapes:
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
        if encoder.visits[entry] >= this_pass:
            items[np.uint64(encoder.visits[entry] - this_pass)]["number"] += 1
        else:
            encoder.visits[entry] = this_pass + count
            encoder.fingerprint[0] += key
            if count == len(items):
                return TOO_WIDE
            item = items[np.uint64(count)]
            item["entry"], item["kind"], item["number"] = entry, TOKEN, 1.0
            item["column"] = vocabulary.entries[entry]["column"]
            item["active"] = vocabulary.entries[entry]["standing"] != DROPPED
            count += 1


@inlined
def _encode_number(encoder: Encoder, row: Any, number: float, item: np.void, learn: bool) -> int:
    """The id of the number's bin, or ABSENT."""
    column, bins = encoder.columns.table[row], encoder.columns.bins[row]
    if column["bins"] == 0:
        found = add_bin(encoder, column) if learn else ABSENT
        if found == ABSENT:
            return ABSENT
        bins[0]["entry"], bins[0]["edge"], column["bins"] = found, math.inf, 1
        binning.restart(bins[0])
    item["number"] = min(binning.LARGEST, max(-binning.LARGEST, number))
    item["place"] = place = binning.locate(bins, column["bins"], item["number"])
    return signed(bins[np.uint64(place)]["entry"])


@inlined
def encode(
    encoder: Encoder, data: Array, cells: Array, items: Array, learn: bool, shapes: bool
) -> int:
    """Fill `items` with a record's entries, column by column; returns how many, or why not.

    Only `learn` adds entries. Otherwise a value never seen is left out. With `shapes`, a token
    with digits is followed by one that stands for their number.
    """
    vocabulary, index, entries = encoder.vocabulary, encoder.index, encoder.vocabulary.entries
    count, fingerprint = 0, np.uint64(0)
    encoder.fingerprint[0] = 0
    for source in range(len(cells)):
        cell = cells[source]
        is_number = not math.isnan(cell["number"])
        if cell["size"] == 0 and not is_number:
            continue
        # A known category leads to its column, which saves looking that up too.
        key = cell["key"]
        found = ABSENT if is_number else find(vocabulary, index, key)
        if found != ABSENT:
            owner = signed(entries[np.uint64(found)]["feature"])
        else:
            owner = find(vocabulary, index, cell["column"])
            if owner == ABSENT:
                if not learn:
                    continue
                name = data[cell["name_start"] : cell["name_start"] + cell["name_size"]]
                owner = _add_column(vocabulary, index, encoder.columns, cell["column"], name)
                if owner == ABSENT:
                    return NO_ROOM
        row, standing = entries[np.uint64(owner)]["column"], entries[np.uint64(owner)]["standing"]
        if standing == TEXT:
            count = _encode_text(encoder, data, cell, owner, items, count, learn, shapes)
            if count < 0:
                return count
            continue
        if count == len(items):
            return TOO_WIDE
        item = items[np.uint64(count)]
        if found == ABSENT:
            if is_number:
                found = _encode_number(encoder, row, cell["number"], item, learn)
                key = mix(cell["column"], np.float64(cell["number"]).view(np.uint64))
            elif learn:
                name = data[cell["start"] : cell["start"] + min(cell["size"], TOKEN_BYTES)]
                found = add(vocabulary, index, key, CATEGORY, owner, name)
            if found == ABSENT:
                if learn:
                    return NO_ROOM
                continue
        item["entry"], item["kind"] = found, BIN if is_number else CATEGORY
        item["column"], item["source"], item["active"] = row, source, standing != DROPPED
        fingerprint += key
        count += 1
    encoder.fingerprint[0] += fingerprint
    return count


@inlined
def watch_for_text(
    encoder: Encoder, column: np.void, data: Array, cell: np.void, is_new: bool
) -> None:
    """Notice free text in an unmarked column, which would be one useless category a row."""
    if not is_new:
        if column["phrases"]:
            column["phrases"] -= 1
    elif not column["marked"] and is_phrase(data, cell["start"], cell["size"]):
        column["phrases"] += 1
        if column["phrases"] >= _PHRASES_FOR_TEXT:
            encoder.vocabulary.entries[column["entry"]]["standing"] = TEXT
