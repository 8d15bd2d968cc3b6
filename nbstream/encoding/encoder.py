"""All that is needed to turn cells into ids: the vocabulary, and what kind each column is."""

import contextlib
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.jit import called, inlined, kernel, signed
from nbstream.arrays import Array, record, resized, with_room
from nbstream.encoding import bins as binning
from nbstream.encoding.vocabulary import ABSENT, BIN, COLUMN, TEXT, Index, Vocabulary, add, find
from nbstream.inputs.cells import LISTED_TOKEN, SPARE_BYTES
from nbstream.inputs.hashing import column_key, hash_bytes, mix
from nbstream.inputs.names import MAX_NAME_BYTES, pack_name
from nbstream.inputs.roles import Roles
from nbstream.text.ngrams import MOST_NGRAMS
from nbstream.text.tokens import TOKEN_BYTES

# A column's role: see `policy`. One of text or of plain categories is UNDECIDED.
UNDECIDED, NUMBERS, CODES, TIMES, TAGS, NGRAMS, IGNORED = range(7)
_ROLE_NAMES = "category", "number", "code", "time", "tags", "chars", "ignored"
# `marked` columns were named by the user. A pair's `parts` are the keys of its two columns, and
# `source` is the key of the column that a part of a time, or n-grams, come from. `next_trial` is
# the record after which its n-grams are next tried.
_COLUMN = record(
    entry="u4",
    phrases="i4",
    marked="?",
    role="u1",
    **binning.OF_A_COLUMN,
    parts=("u8", 2),
    source="u8",
    next_trial="i8",
)
_PAIR = record(own="i8", first="i8", second="i8")
# The items of one column in the current record, if `stamp` is the current pass.
_SPAN = record(stamp="i8", start="i4", end="i4")
# The encoder's `scratch` starts with room for a value, and then has room for a packed name.
VALUE_SPACE, NAME_START = TOKEN_BYTES, TOKEN_BYTES + 8


class Columns(NamedTuple):
    used: Array
    cap: Array
    table: Array
    bins: Array  # column × bin: its entry
    missing: Array  # The keys of the values that stand for a gap, in any column.

    @classmethod
    def empty(cls) -> Self:
        bins = np.zeros((0, binning.BINS), np.uint32)
        used, cap = np.zeros(1, np.int64), np.zeros(1, np.int64)
        return cls(used, cap, np.zeros(0, _COLUMN), bins, np.zeros(0, np.uint64))

    def live(self) -> Array:
        return self.table[: self.used[0]]

    def subset(self, keep: Array | slice) -> Self:
        table = self.table[keep]
        return self._replace(
            used=np.array([len(table)], np.int64), table=table, bins=self.bins[keep]
        )

    def extended(self, more: int) -> Self:
        length = self.used[0] + more
        arrays = resized(self.table, length), resized(self.bins, length)
        return type(self)(self.used + more, self.cap, *arrays, self.missing)

    def with_room(self) -> Self:
        length = self.used[0] + 1
        return self._replace(table=with_room(self.table, length), bins=with_room(self.bins, length))


class Encoder(NamedTuple):
    vocabulary: Vocabulary
    columns: Columns
    index: Index  # type: ignore[assignment]
    token: Array  # Scratch: the bytes of one token.
    scratch: Array
    queue: Array  # Scratch: tokens or n-grams that are waiting to be looked up.
    # A token is one item however often it comes: `visits[id] - passes[0]` is how often.
    visits: Array
    passes: Array
    # Of the last record: the same whatever its keys' order and wherever the bins have moved.
    fingerprint: Array
    pairs: Array  # Rows of the column table.
    spans: Array  # column
    ngram_columns: Array  # Rows of the column table.

    @classmethod
    def of(cls, vocabulary: Vocabulary, columns: Columns) -> Self:
        scratch = np.zeros(NAME_START + MAX_NAME_BYTES + SPARE_BYTES, np.uint8)
        text = np.zeros(TOKEN_BYTES, np.uint8), scratch, np.zeros(MOST_NGRAMS, LISTED_TOKEN)
        visits = np.zeros(len(vocabulary.entries), np.int64)
        counters = np.zeros(1, np.int64), np.zeros(1, np.uint64)
        pairing = np.zeros(0, _PAIR), np.zeros(len(columns.table), _SPAN), np.zeros(0, np.int64)
        encoder = cls(vocabulary, columns, Index.of(vocabulary), *text, visits, *counters, *pairing)
        return encoder.with_pairs_listed()

    @classmethod
    def fresh(cls, roles: Roles, max_values: int) -> Self:
        encoder = cls.of(Vocabulary.empty(), Columns.empty())
        encoder.vocabulary.used["cap"] = max_values
        # Few enough that the columns and all their bins leave room for other values.
        encoder.columns.cap[0] = max_values // (binning.BINS + 4)
        return encoder.declaring(roles)

    def declaring(self, roles: Roles) -> Self:
        """With the columns that these roles name. No eviction removes them."""
        encoder = self._replace(columns=self.columns._replace(missing=_marker_keys(roles.missing)))
        for names, role in (
            (roles.text, UNDECIDED),
            (roles.categorical | roles.chars - roles.text, CODES),
            (roles.numeric, NUMBERS),
            (roles.time, TIMES),
            (roles.ignore, IGNORED),
        ):
            for name in sorted(names, key=pack_name):
                encoder, row = encoder.with_column(pack_name(name))
                column = encoder.columns.table[row]
                encoder.columns.cap[0] += not column["marked"]
                column["marked"], column["role"] = True, TAGS if column["role"] == TAGS else role
                if name in roles.text:
                    encoder.vocabulary.entries["standing"][column["entry"]] = TEXT
        for name in sorted(roles.chars, key=pack_name):
            encoder = encoder.with_ngrams(name, marked=True)
        return encoder

    def with_ngrams(self, name: Hashable, marked: bool) -> Self:
        """With the column `name.chars`, whose tokens are the character n-grams of `name`."""
        encoder, source = self.with_column(pack_name(name))
        shown = f"{name}"[: MAX_NAME_BYTES // 4 - 8] + ".chars"
        encoder, row = encoder.with_column(pack_name(shown))
        column = encoder.columns.table[row]
        column["role"], column["source"] = NGRAMS, encoder.column_keys()[source]
        encoder.columns.cap[0] += marked and not column["marked"]
        column["marked"] |= marked
        encoder.vocabulary.entries["standing"][column["entry"]] = TEXT
        return encoder.with_pairs_listed()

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

    def column_roles(self) -> dict[Hashable, str]:
        """The role of each column that records have, in a word."""
        table = self.columns.live()
        table = table[~table["parts"].any(1) & (table["source"] == 0)]
        roles = np.array(_ROLE_NAMES)[np.where(table["bins"] > 0, NUMBERS, table["role"])]
        has_tokens = self.vocabulary.entries["standing"][table["entry"]] == TEXT
        roles[has_tokens] = np.where(table["role"][has_tokens] == TAGS, "tags", "text")
        return dict(zip(self.feature_names(table["entry"]), roles.tolist(), strict=True))

    def text_keys(self) -> Array:
        """Of the columns that the user marked as text, which no eviction removes."""
        table = self.columns.live()
        marked = self.vocabulary.entries[
            table["entry"][table["marked"] & (table["role"] == UNDECIDED)]
        ]
        return marked["key"][marked["standing"] == TEXT]

    def with_pairs_listed(self) -> Self:
        table, keys = self.columns.live(), self.column_keys()
        own = np.flatnonzero(table["parts"][:, 0])
        rows = dict(zip(keys.tolist(), range(len(keys)), strict=True)) if len(own) else {}
        listed = [(row, *map(rows.get, table["parts"][row].tolist())) for row in own.tolist()]
        pairs = np.array([pair for pair in listed if None not in pair], _PAIR)
        # In the order of their keys, which no order of a record's keys can change.
        ngrams = np.flatnonzero(table["role"] == NGRAMS)
        return self._replace(pairs=pairs, ngram_columns=ngrams[keys[ngrams].argsort()])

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
    """A column's row, added if new. `name` is its bytes, and padded `identity` gives its key."""
    key = column_key(identity, 0, len(identity) - SPARE_BYTES)
    entry = find(encoder.vocabulary, encoder.index, key)
    if entry == ABSENT:
        entry = add_column(encoder.vocabulary, encoder.index, encoder.columns, key, name)
    return encoder.vocabulary.entries[entry]["column"]


@kernel
def _marker_key(data: Array) -> Any:
    """The key of a value declared missing, from its padded bytes."""
    return hash_bytes(0, data, 0, len(data) - SPARE_BYTES)


def _marker_keys(markers: Iterable[str]) -> Array:
    """Each as a string and, if it is one, as a number."""
    keys = []
    for marker in filter(None, markers):
        keys.append(_marker_key(np.frombuffer(marker.encode() + bytes(SPARE_BYTES), np.uint8)))
        with contextlib.suppress(ValueError):
            keys.append(int(np.float64(marker).view(np.uint64)))
    return np.unique(np.array(keys, np.uint64))


@kernel
def _fix_bins(encoder: Encoder, row: int, edges: Array) -> None:
    """Give the column at `row` a bin below each of its inner `edges`, and one above them all."""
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
