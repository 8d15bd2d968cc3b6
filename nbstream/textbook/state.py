"""What a textbook model has learnt, and the sums that scoring derives from it."""

from typing import NamedTuple, Self

import numpy as np

from nbstream._native.jit import inlined, kernel
from nbstream.arrays import Array, record, resized, with_room
from nbstream.counting import validation
from nbstream.counting.eviction import survivors
from nbstream.counting.tables import LASTING, Tables
from nbstream.counting.workspace import FIRST_WIDTH, Workspace
from nbstream.encoding.encoder import Columns, Encoder
from nbstream.encoding.renumbering import Renumbering, union
from nbstream.encoding.vocabulary import BIN, CATEGORY, COLUMN, Vocabulary
from nbstream.textbook.gaussian import MEAN, SQUARES, absorb

_SETTINGS = record(now="i8", alpha="f8")
# `count` values of the column have been seen. `bools` has a bit for each of true and false.
_LEVELS = record(count="i8", bools="i8")
TRUE, FALSE = 1, 2


class Learnt(NamedTuple):
    """What a model file stores."""

    clock: Array
    vocabulary: Vocabulary
    columns: Columns
    tables: Tables
    moments: Array  # column × class × (MEAN, SQUARES)
    shrinkage: Array  # entry: the share of a feature's evidence that is thrown away

    @classmethod
    def empty(cls) -> Self:
        tables = Tables(np.zeros((0, 0, 1)), np.zeros((0, 1)), np.ones(1))
        parts = Vocabulary.empty(), Columns.empty(), tables, np.zeros((0, 0, 2)), np.zeros(0)
        return cls(np.zeros(1, _SETTINGS), *parts)

    def check(self, classes: int) -> None:
        """Raise ValueError unless the arrays fit one another."""
        validation.check_counts(self.vocabulary, self.columns, self.tables)

    def evicted(self) -> Self:
        kept = survivors(self.vocabulary, self.columns, self.tables)
        tables = self.tables._replace(counts=self.tables.counts[kept.entries])
        parts = tables, self.moments[kept.columns], self.shrinkage[kept.entries]
        vocabulary, columns = kept.apply(self.vocabulary, self.columns)
        return type(self)(self.clock, vocabulary, columns, *parts)

    def merged(self, other: Self, other_classes: Array) -> Self:
        """`other_classes` gives the place here of each of the other's classes."""
        vocabulary, columns, into = union(self.vocabulary, self.columns, *other[1:3])
        tables = Tables(
            resized(self.tables.counts, len(vocabulary.entries)),
            self.tables.totals.copy(),
            self.tables.unit,
        )
        tables.totals[other_classes] += other.tables.totals
        clock = self.clock.copy()
        clock["now"] += other.clock["now"]
        moments = resized(self.moments, len(columns.table))
        merged = type(self)(
            clock, vocabulary, columns, tables, moments, np.zeros(len(tables.counts))
        )
        _add_counts(merged, other, into, other_classes)
        return merged


@kernel
def _add_counts(merged: Learnt, other: Learnt, into: Renumbering, classes: Array) -> None:
    """Add `other`'s counts and moments. `into` and `classes` give their places in `merged`."""
    for entry in range(len(other.vocabulary.entries)):
        row = other.vocabulary.entries[entry]["column"]
        for label in range(len(classes)):
            count = merged.tables.counts[into.entries[entry], classes[label]]
            weight = other.tables.counts[entry, label, LASTING]
            if other.vocabulary.entries[entry]["kind"] == BIN and weight > 0:
                ours, theirs = (
                    merged.moments[into.columns[row], classes[label]],
                    other.moments[row, label],
                )
                absorb(ours, count[LASTING], weight, theirs[MEAN], theirs[SQUARES])
            count[LASTING] += weight


class Sums(NamedTuple):
    present: Array  # column × class: the counts of all its values
    levels: Array  # column
    flags: Array  # How many columns have only ever been true.
    absence: Array  # class: the log-likelihood that no flag is set, or NaN if out of date


class State(NamedTuple):
    clock: Array
    encoder: Encoder
    tables: Tables
    moments: Array
    shrinkage: Array
    sums: Sums
    workspace: Workspace
    spare: Array  # 2 × class

    @classmethod
    def of(cls, learnt: Learnt) -> Self:
        width, classes, _ = learnt.moments.shape
        counters = np.zeros(1, np.int64), np.full(classes, np.nan)
        sums = Sums(np.zeros((width, classes)), np.zeros(width, _LEVELS), *counters)
        _add_up(sums, learnt.vocabulary, learnt.tables.counts)
        encoder = Encoder.of(learnt.vocabulary, learnt.columns)
        working = Workspace.sized(FIRST_WIDTH, classes), np.zeros((2, classes))
        return cls(learnt.clock, encoder, *learnt[3:], sums, *working)

    def learnt(self) -> Learnt:
        """Views of the arrays, without their spare room."""
        vocabulary, columns = self.encoder.trimmed()
        entries = len(vocabulary.entries)
        tables = self.tables._replace(counts=self.tables.counts[:entries])
        parts = tables, self.moments[: len(columns.table)], self.shrinkage[:entries]
        return Learnt(self.clock, vocabulary, columns, *parts)

    def holding(self, learnt: Learnt) -> Self:
        """With these in place of what it has learnt."""
        return self.of(learnt)

    def wider(self) -> Self:
        return self._replace(
            workspace=Workspace.sized(2 * len(self.workspace.items), len(self.workspace.proba))
        )

    def with_encoder(self, encoder: Encoder) -> Self:
        """Call `with_room` next, since it may have grown."""
        return self._replace(encoder=encoder)

    def with_room(self) -> Self:
        encoder = self.encoder.with_room(len(self.workspace.items))
        entries, width = len(encoder.vocabulary.entries), len(encoder.columns.table)
        present, levels = with_room(self.sums.present, width), with_room(self.sums.levels, width)
        return self._replace(
            encoder=encoder,
            tables=self.tables.with_room(entries),
            moments=with_room(self.moments, width),
            shrinkage=with_room(self.shrinkage, entries, entries),
            sums=self.sums._replace(present=present, levels=levels),
        )

    def with_class(self) -> Self:
        classes = len(self.workspace.proba) + 1
        present = resized(self.sums.present, classes, axis=1)
        return self._replace(
            tables=self.tables.with_class(),
            moments=resized(self.moments, classes, axis=1),
            sums=self.sums._replace(present=present, absence=np.full(classes, np.nan)),
            workspace=Workspace.sized(len(self.workspace.items), classes),
            spare=np.zeros((2, classes)),
        )


@inlined
def total_of(counts: Array) -> float:
    total = 0.0
    for label in range(len(counts)):
        total += counts[label, LASTING]
    return total


@inlined
def truth_of(vocabulary: Vocabulary, entry: int) -> int:
    """TRUE or FALSE for the two categories that bools become, and otherwise 0."""
    found = vocabulary.entries[entry]
    word = b"true" if found["name_size"] == 4 else b"false"
    if found["kind"] != CATEGORY or found["name_size"] != len(word):
        return 0
    for at in range(len(word)):
        if vocabulary.names[found["name_start"] + at] != word[at]:
            return 0
    return TRUE if len(word) == 4 else FALSE


@inlined
def is_flag(levels: np.void) -> bool:
    """Only ever true, as in a record that lists just the pixels that are on."""
    return levels["count"] == 1 and levels["bools"] == TRUE


@inlined
def note_level(sums: Sums, vocabulary: Vocabulary, entry: int, change: int) -> None:
    """An entry has been counted for the first time (1), or no longer is (-1)."""
    levels = sums.levels[vocabulary.entries[entry]["column"]]
    was_flag = is_flag(levels)
    levels["count"] += change
    levels["bools"] += change * truth_of(vocabulary, entry)
    if is_flag(levels) != was_flag:
        sums.flags[0] += -1 if was_flag else 1
        for label in range(len(sums.absence)):
            sums.absence[label] = np.nan


@kernel
def _add_up(sums: Sums, vocabulary: Vocabulary, counts: Array) -> None:
    """Fill `sums` from `counts`, which is entry × class × table."""
    for entry in range(len(counts)):
        if vocabulary.entries[entry]["kind"] != COLUMN and total_of(counts[entry]) > 0:
            note_level(sums, vocabulary, entry, 1)
            row = vocabulary.entries[entry]["column"]
            for label in range(counts.shape[1]):
                sums.present[row, label] += counts[entry, label, LASTING]
