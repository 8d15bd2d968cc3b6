"""New ids for entries and columns, when some are evicted or two vocabularies are joined."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nbstream.arrays import Array
from nbstream.encoding.bins import BINS
from nbstream.encoding.encoder import Columns
from nbstream.encoding.vocabulary import Vocabulary


class Renumbering(NamedTuple):
    """The new id of each entry and the new row of each column."""

    entries: Array
    columns: Array

    def update(self, entries: Array, columns: Columns) -> None:
        """Make these refer to one another by their new ids."""
        entries["feature"] = self.entries[entries["feature"]]
        entries["column"] = self.columns[entries["column"]]
        columns.table["entry"] = self.entries[columns.table["entry"]]
        in_use = np.arange(BINS) < columns.table["bins"][:, None]
        columns.bins[:] = np.where(in_use, self.entries[columns.bins], 0)


class Kept(NamedTuple):
    """Masks of the entries and the columns that stay."""

    entries: Array
    columns: Array

    def renumbering(self) -> Renumbering:
        return Renumbering(*(np.where(mask, mask.cumsum() - 1, -1) for mask in self))

    def apply(self, vocabulary: Vocabulary, columns: Columns) -> tuple[Vocabulary, Columns]:
        vocabulary, columns = vocabulary.subset(self.entries), columns.subset(self.columns)
        self.renumbering().update(vocabulary.entries, columns)
        return vocabulary, columns


def finder(keys: Array) -> Callable[[Array], Array]:
    """A function that gives each key's place among these, or -1."""
    import pandas as pd

    return pd.Index(np.ascontiguousarray(keys)).get_indexer


def _places(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """Which of their keys are new, and where each goes once those follow ours."""
    places = finder(ours)(theirs)
    is_new = places < 0
    places[is_new] = len(ours) + np.arange(is_new.sum())
    return is_new, places


def union(
    ours: Vocabulary, our_columns: Columns, theirs: Vocabulary, their_columns: Columns
) -> tuple[Vocabulary, Columns, Renumbering]:
    """Our entries keep their ids. Also returns the new ids of theirs."""
    our_keys, their_keys = ours.entries["key"], theirs.entries["key"]
    is_new, ids = _places(our_keys, their_keys)
    is_new_column, rows = _places(
        our_keys[our_columns.table["entry"]], their_keys[their_columns.table["entry"]]
    )
    into = Renumbering(ids, rows)
    added, renumbered = theirs.subset(is_new), their_columns.subset(np.arange(len(rows)))
    into.update(added.entries, renumbered)
    added.entries["name_start"] += len(ours.names)
    entries = np.concatenate([ours.entries, added.entries], dtype=ours.entries.dtype)
    vocabulary = ours.holding(entries, np.concatenate([ours.names, added.names]))

    columns = our_columns.subset(np.arange(len(our_columns.table))).extended(is_new_column.sum())
    # That also covers a column of ours in which only they have seen numbers.
    theirs_stands = columns.table["bins"][rows] == 0
    roles = np.maximum(columns.table["role"][rows], renumbered.table["role"])
    columns.table[rows[theirs_stands]] = renumbered.table[theirs_stands]
    columns.table["role"][rows] = roles
    columns.bins[rows[theirs_stands]] = renumbered.bins[theirs_stands]
    return vocabulary, columns, into
