"""Every column, category, bin and token that a model knows, each with a small integer id."""

import secrets
import unicodedata
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.jit import inlined, kernel, lean_kernel, signed
from nbstream._native.memory import move
from nbstream.arrays import Array, record, spans, with_room
from nbstream.inputs.names import MAX_NAME_BYTES, unpack_name

# The kinds of entry. A TOKEN is a word, a tag or an n-gram, and a PAIRED one is a pair's value.
COLUMN, CATEGORY, BIN, TOKEN, PAIRED = range(5)
# A feature is active unless DROPPED. UNJUDGED ones are new, or too rare for χ² to speak of.
# A TEXT column, of words, tags or n-grams, is no feature itself; its tokens are.
UNJUDGED, CHOSEN, DROPPED, TEXT = range(4)
ABSENT = -1


@inlined
def comes_in_many(kind: int) -> bool:
    """Whether a column may give a record many entries of this kind."""
    return (kind == TOKEN) | (kind == PAIRED)


# `feature` is the id of the entry that is ranked: a token's own, or else its column's.
# `column` is a row of the column table. `dropped_in` has a bit for each period of the stream.
ENTRY = record(
    key="u8",
    name_start="i8",
    feature="u4",
    column="u4",
    dropped_in="u4",
    name_size="u2",
    kind="u1",
    standing="u1",
)
_USED = record(entries="i8", name_bytes="i8", cap="i8")


class Vocabulary(NamedTuple):
    used: Array
    entries: Array
    names: Array

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(1, _USED), np.zeros(0, ENTRY), np.zeros(0, np.uint8))

    def live(self) -> Array:
        return self.entries[: self.used["entries"][0]]

    def trimmed(self) -> Self:
        return self._replace(entries=self.live(), names=self.names[: self.used["name_bytes"][0]])

    def with_room(self, more: int) -> Self:
        entries, name_bytes, cap = self.used[0].item()
        return self._replace(
            entries=with_room(self.entries, entries + more, cap + 2 * more),
            names=with_room(self.names, name_bytes + MAX_NAME_BYTES),
        )

    def holding(self, entries: Array, names: Array) -> Self:
        used = np.array([(len(entries), len(names), self.used["cap"][0])], _USED)
        return type(self)(used, entries, names)

    def subset(self, keep: Array) -> Self:
        """Some of the entries. Their `feature` and `column` still need renumbering."""
        entries = self.entries[keep]
        sizes = entries["name_size"].astype(np.int64)
        names = self.names[spans(entries["name_start"], sizes)]
        entries["name_start"] = sizes.cumsum() - sizes
        return self.holding(entries, names)

    def name_of(self, entry: int) -> bytes:
        start, size = self.entries[["name_start", "name_size"]][entry].item()
        return self.names[start : start + size].tobytes()

    def names_of(self, ids: Any) -> list[bytes]:
        starts, sizes = self.entries["name_start"][ids], self.entries["name_size"][ids]
        names, ends = self.names.data, (starts + sizes).tolist()
        return [bytes(names[a:b]) for a, b in zip(starts.tolist(), ends, strict=True)]

    def feature_names(self, features: Array, column_entries: Array) -> list[Hashable]:
        """A column goes by its own name, and a token by `column:token`."""
        if not len(features):
            return []
        entries = self.entries[features]
        places = entries["column"].tolist()
        columns = list(set(places))
        column_names = dict(
            zip(columns, map(unpack_name, self.names_of(column_entries[columns])), strict=True)
        )
        return [
            f"{column_names[place]}:{unicodedata.normalize('NFC', name.decode(errors='replace'))}"
            if kind == TOKEN
            else column_names[place]
            for name, kind, place in zip(
                self.names_of(features), entries["kind"].tolist(), places, strict=True
            )
        ]


class Index(NamedTuple):
    """An open-addressed table from key to id + 1. It is rebuilt, never saved."""

    places: Array
    salt: Any

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> Self:
        # A small one is kept emptier: a collision costs it more than the cache does.
        size = 2 * len(vocabulary.entries) + min(8 * len(vocabulary.entries) + 1024, 1 << 16)
        places = np.zeros(1 << size.bit_length(), np.uint32)
        # Secret, so that nobody can write mail whose tokens all collide. It affects no result.
        index = cls(places, np.uint64(secrets.randbits(64) | 1))
        _fill_index(index, vocabulary.live())
        return index


@inlined
def home_of(index: Index, key: Any) -> Any:
    """The first place to look."""
    return (key * index.salt >> np.uint64(32)) & np.uint64(len(index.places) - 1)


@inlined
def _probe(index: Index, entries: Array, key: Any) -> tuple[Any, Any]:
    """The place that holds `key` and what it holds, or the free place where it belongs and 0."""
    place, mask = home_of(index, key), np.uint64(len(index.places) - 1)
    while True:
        held = index.places[place]
        if held == 0 or entries[np.uint32(held - 1)]["key"] == key:
            return place, held
        place = (place + np.uint64(1)) & mask


@lean_kernel
def _fill_index(index: Index, entries: Array) -> None:
    """Put the key of each of `entries` in an empty index."""
    for entry in range(len(entries)):
        index.places[_probe(index, entries, entries[entry]["key"])[0]] = entry + 1


@inlined
def find(vocabulary: Vocabulary, index: Index, key: Any) -> int:
    """The id of `key`, or ABSENT."""
    return signed(_probe(index, vocabulary.entries, key)[1]) - 1


@kernel
def id_of(vocabulary: Vocabulary, index: Index, key: Any) -> int:
    """`find`, for Python."""
    return find(vocabulary, index, key)


@inlined
def add(vocabulary: Vocabulary, index: Index, key: Any, kind: int, owner: int, name: Array) -> int:
    """Give an id to a new key, or return ABSENT if the arrays must grow first.

    `owner` is the id of the column's entry, or for a column its row in the column table.
    """
    used = vocabulary.used[0]
    new, start = used["entries"], used["name_bytes"]
    if new == len(vocabulary.entries) or start + len(name) > len(vocabulary.names):
        return ABSENT
    entry = vocabulary.entries[new]
    entry["key"], entry["kind"], entry["standing"] = key, kind, UNJUDGED
    entry["column"] = owner if kind == COLUMN else vocabulary.entries[owner]["column"]
    entry["feature"] = new if kind == COLUMN or kind == TOKEN else owner  # noqa: SIM109
    entry["name_start"], entry["name_size"] = start, len(name)
    move(vocabulary.names, start, name, 0, len(name))
    index.places[_probe(index, vocabulary.entries, key)[0]] = new + 1
    used["entries"] += 1
    used["name_bytes"] += len(name)
    return new
