"""All that is needed to turn cells into ids: the vocabulary, and what kind each column is."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.jit import called, inlined, kernel, signed
from nbstream.arrays import Array, record, resized, with_room
from nbstream.encoding import bins as binning
from nbstream.encoding.vocabulary import ABSENT, BIN, COLUMN, TEXT, Index, Vocabulary, add, find
from nbstream.inputs.cells import LISTED_TOKEN, SPARE_BYTES, Marks
from nbstream.inputs.hashing import column_key, mix
from nbstream.inputs.values import pack_name
from nbstream.text.tokens import TOKEN_BYTES

# A pair's `parts` are the keys of its two columns. `marked` ones were named by the user.
_COLUMN = record(entry="u4", phrases="i4", marked="?", **binning.OF_A_COLUMN, parts=("u8", 2))
_PAIR = record(own="i8", first="i8", second="i8")
# The items of one column in the current record, if `stamp` is the current pass.
_SPAN = record(stamp="i8", start="i4", end="i4")
_QUEUE_LENGTH = 128


class Columns(NamedTuple):
    used: Array
    cap: Array
    table: Array
    bins: Array  # column × bin: its entry

    @classmethod
    def empty(cls) -> Self:
        bins = np.zeros((0, binning.BINS), np.uint32)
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
    queue: Array
    # A token is one item however often it comes: `visits[id] - passes[0]` is how often.
    visits: Array
    passes: Array
    # Of the last record: the same whatever its keys' order and wherever the bins have moved.
    fingerprint: Array
    pairs: Array  # Rows of the column table.
    spans: Array  # column

    @classmethod
    def of(cls, vocabulary: Vocabulary, columns: Columns) -> Self:
        text = np.zeros(TOKEN_BYTES, np.uint8), np.zeros(_QUEUE_LENGTH, LISTED_TOKEN)
        visits = np.zeros(len(vocabulary.entries), np.int64)
        counters = np.zeros(1, np.int64), np.zeros(1, np.uint64)
        pairing = np.zeros(0, _PAIR), np.zeros(len(columns.table), _SPAN)
        encoder = cls(vocabulary, columns, Index.of(vocabulary), *text, visits, *counters, *pairing)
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
        padded = (identity or name) + bytes(SPARE_BYTES)
        arrays = (np.frombuffer(each, np.uint8) for each in (name, padded))
        return encoder, _ensure_column(encoder, *arrays)

    def with_fixed_bins(self, edges: Mapping[Hashable, Array]) -> Self:
        """With columns whose numbers are cut at these inner edges."""
        encoder = self
        for name, inner in edges.items():
            encoder, row = encoder.with_column(pack_name(name))
            _fix_bins(encoder, row, np.array(inner, float))
        return encoder

    def column_keys(self) -> Array:
        return self.vocabulary.entries["key"][self.columns.live()["entry"]]

    def text_keys(self) -> Array:
        """Of the columns that the user marked as text, which no eviction removes."""
        table = self.columns.live()
        marked = self.vocabulary.entries[table["entry"][table["marked"]]]
        return marked["key"][marked["standing"] == TEXT]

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
def add_column(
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
    key = column_key(identity, 0, len(identity) - SPARE_BYTES)
    entry = find(encoder.vocabulary, encoder.index, key)
    if entry == ABSENT:
        entry = add_column(encoder.vocabulary, encoder.index, encoder.columns, key, name)
    return encoder.vocabulary.entries[entry]["column"]


@kernel
def _fix_bins(encoder: Encoder, row: int, edges: Array) -> None:
    column, bins = encoder.columns.table[row], encoder.columns.bins[row]
    binning.begin(column, bins, add_bin(encoder, column))
    for place in range(len(edges)):
        column["edges"][place], bins[place + 1] = edges[place], add_bin(encoder, column)
        column["bins"] += 1


@inlined
def begin_pass(encoder: Encoder) -> int:
    """A number above all `visits` so far, with room above it for any record's tokens."""
    encoder.passes[0] += 1 << 26
    return encoder.passes[0]


@inlined
def is_crowded(encoder: Encoder) -> bool:
    used, columns = encoder.vocabulary.used[0], encoder.columns
    return used["entries"] > used["cap"] or columns.used[0] > columns.cap[0]


@inlined
def add_bin(encoder: Encoder, column: np.void) -> int:
    owner = signed(column["entry"])
    key = mix(encoder.vocabulary.entries[owner]["key"], column["bins"])
    return add(encoder.vocabulary, encoder.index, key, BIN, owner, encoder.token[:0])
