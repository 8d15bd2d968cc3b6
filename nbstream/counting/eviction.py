"""Making room when the vocabulary passes its cap."""

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.tables import Tables
from nbstream.encoding.encoder import Columns
from nbstream.encoding.renumbering import Kept
from nbstream.encoding.vocabulary import BIN, CATEGORY, CHOSEN, COLUMN, Vocabulary

_KEPT_SHARE = 0.6  # The rest is headroom, so that evictions are rare.
_PROTECTED = 1e20  # Times a frequency, this outranks any frequency.


def _best(worth: Array, keys: Array, count: int) -> Array:
    """A mask of the `count` worthiest. Ties go by key, as ids depend on the order of keys."""
    if count >= len(worth):
        return np.ones(len(worth), bool)
    line = np.partition(worth, -count)[-count]
    keep = worth > line
    tied = np.flatnonzero(worth == line)
    keep[tied[keys[tied].argsort()[: count - keep.sum()]]] = True
    return keep


def survivors(vocabulary: Vocabulary, all_columns: Columns, tables: Tables) -> Kept:
    """Selected entries and columns, then frequent ones."""
    entries, columns = vocabulary.entries, all_columns.table
    budget = int(_KEPT_SHARE * vocabulary.used["cap"][0])
    owner, kind = entries["column"], entries["kind"]
    chosen = entries["standing"] == CHOSEN
    worth = tables.frequencies(len(entries))

    column_chosen = chosen[columns["entry"]]
    column_worth = np.bincount(owner, worth, len(columns)).astype(np.float32).astype(float)
    column_worth[column_chosen] *= _PROTECTED
    column_worth[columns["marked"]] = np.inf
    is_paired = np.isin(entries["key"][columns["entry"]], columns["parts"][columns["marked"]])
    column_worth[is_paired] = np.inf
    column_budget = int(_KEPT_SHARE * all_columns.cap[0])
    column_budget = max(column_budget, np.isinf(column_worth).sum())
    kept_columns = _best(column_worth, entries["key"][columns["entry"]], column_budget)

    # A selected column keeps its categories, unless it is the one that brings endless ids.
    fair_share = budget / (2 * max(1, column_chosen.sum()))
    modest = column_chosen & (np.bincount(owner, minlength=len(columns)) <= fair_share)
    worth[chosen | (modest[owner] & (kind == CATEGORY))] *= _PROTECTED
    alive = kept_columns[owner]
    kept = alive & ((kind == COLUMN) | (kind == BIN))
    rivals = np.flatnonzero(alive & ~kept)
    room = max(1, budget - kept.sum())
    kept[rivals] = _best(worth[rivals], entries["key"][rivals], room)
    return Kept(kept, kept_columns)
