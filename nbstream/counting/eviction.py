"""Making room when the vocabulary passes its cap."""

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.state import Learnt
from nbstream.encoding.bins import BINS
from nbstream.encoding.vocabulary import BIN, CATEGORY, CHOSEN, COLUMN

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


def _survivors(learnt: Learnt) -> tuple[Array, Array]:
    """Masks of the entries and the columns to keep: selected ones, then frequent ones."""
    entries, columns = learnt.vocabulary.entries, learnt.columns.table
    budget = int(_KEPT_SHARE * learnt.clock["max_entries"][0])
    owner, kind = entries["column"], entries["kind"]
    chosen = entries["standing"] == CHOSEN
    worth = learnt.tables.frequencies(len(entries))

    column_chosen = chosen[columns["entry"]]
    column_worth = np.bincount(owner, worth, len(columns)).astype(np.float32).astype(float)
    column_worth[column_chosen] *= _PROTECTED
    column_worth[columns["marked"]] = np.inf
    column_budget = int(_KEPT_SHARE * learnt.clock["max_columns"][0])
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
    return kept, kept_columns


def column_cap(max_entries: int) -> int:
    """Few enough that the columns and all their bins leave room for other values."""
    return max_entries // (BINS + 4)


def evict(learnt: Learnt) -> Learnt:
    kept, kept_columns = _survivors(learnt)
    new_ids = np.where(kept, kept.cumsum() - 1, -1)
    ids = np.flatnonzero(kept)

    vocabulary = learnt.vocabulary.subset(ids)
    entries = vocabulary.entries
    entries["feature"] = new_ids[entries["feature"]]
    entries["column"] = (kept_columns.cumsum() - 1)[entries["column"]]
    columns = learnt.columns.subset(kept_columns)
    columns.table["entry"] = new_ids[columns.table["entry"]]
    in_use = np.arange(BINS) < columns.table["bins"][:, None]
    columns.bins["entry"] = np.where(in_use, new_ids[columns.bins["entry"]], 0)
    learnt = learnt._replace(
        vocabulary=vocabulary,
        columns=columns,
        tables=learnt.tables._replace(counts=learnt.tables.counts[ids]),
        weights=learnt.weights.subset(kept_columns),
    )
    learnt.window.renumber(new_ids)
    learnt.reservoir.renumber(new_ids)
    return learnt
