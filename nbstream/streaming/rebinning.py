"""Moving a shard's counts onto another model's bins, as far as its own sample shows the way."""

from typing import NamedTuple

import numpy as np

from nbstream.arrays import Array
from nbstream.encoding.bins import BINS
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.vocabulary import BIN, PAIRED
from nbstream.inputs.hashing import mix
from nbstream.streaming.state import Learnt

_NEGLIGIBLE = 0.01  # Records. Rounding leaves less than this of a count that was taken out.


class Flow(NamedTuple):
    """Where the counts of one column's bins go. Bins are in order of place."""

    old_keys: Array
    new_keys: Array
    shares: Array  # old bin × new bin × class


class PairValues(NamedTuple):
    """Values of pairs, with their counts in records. The same value may come more than once."""

    owners: Array  # The key of each one's pair.
    parts: Array  # value × 2: the keys of the two entries that make it
    counts: Array

    def keys(self) -> Array:
        """As `add_pairs` gives them."""
        return mix(mix(self.owners, self.parts[:, 0]), self.parts[:, 1])


def _places(column: np.void, numbers: Array) -> Array:
    return column["edges"].searchsorted(numbers).clip(max=column["bins"] - 1)


def move_bins(
    shard: Learnt, rows: Array, target: Encoder, counts: Array, sampled: Array
) -> dict[int, Flow]:
    """Add the counts of a shard's bins to `counts`, whose entries are those of `target`.

    `rows` are the target's rows of the shard's columns, and `sampled` is the shard's sample's
    entries, in which the bins get their new ids. The sample's rows move exactly. Other records of
    a class move as its rows in the same old bin. Returns the flows, by their columns' keys.
    """
    entries, sample, classes = shard.vocabulary.entries, shard.sample, counts.shape[1]
    items = np.flatnonzero((entries["kind"] == BIN)[sample.entries])
    held_by = np.repeat(np.arange(len(sample.rows)), sample.rows["numbers"])
    owners = entries["column"][sample.entries[items]].astype(np.min_scalar_type(len(rows)))
    order = owners.argsort(kind="stable")
    ends = np.append(0, np.bincount(owners, minlength=len(rows)).cumsum())
    all_labels, flows = sample.rows["label"].astype(np.int64), {}
    for own in np.flatnonzero(shard.columns.table["bins"]):
        before, after = shard.columns.table[own], target.columns.table[rows[own]]
        old_ids = shard.columns.bins[own, : before["bins"]]
        new_ids = target.columns.bins[rows[own], : after["bins"]]
        at = order[ends[own] : ends[own + 1]]
        numbers, labels = sample.numbers[at], all_labels[held_by[at]]
        old, new = _places(before, numbers), _places(after, numbers)
        sampled[items[at]] = new_ids[new]

        shape = BINS, BINS, classes
        cells, size = (old * BINS + new) * classes + labels, BINS * BINS * classes
        used = np.s_[: len(old_ids), : len(new_ids)]
        seen = np.bincount(cells, minlength=size).reshape(shape)[used]
        exact = np.stack(
            [np.bincount(cells, amounts, size) for amounts in sample.counted[held_by[at]].T], -1
        ).reshape(*shape, -1)[used]
        pooled = seen.sum(2)
        unseen = np.flatnonzero(~pooled.any(1))
        pooled[unseen, _places(after, before["edges"][unseen])] = 1
        # One more row, spread as all classes are, serves a class that has few in this bin.
        shares = seen + (pooled / pooled.sum(1, keepdims=True))[..., None]
        shares /= shares.sum(1, keepdims=True)
        rest = (shard.tables.counts[old_ids] - exact.sum(1)).clip(0)
        counts[new_ids] += exact.sum(0) + np.einsum("onc,oct->nct", shares, rest)
        new_keys = target.vocabulary.entries["key"][new_ids]
        flows[int(entries["key"][before["entry"]])] = Flow(
            entries["key"][old_ids], new_keys, shares.astype(np.float32)
        )
    return flows


def _moved(values: PairValues, side: int, flow: Flow) -> PairValues:
    """Each value whose part on this side is a bin becomes one for each bin that it flows to."""
    binned, old = np.nonzero(values.parts[:, side, None] == flow.old_keys)
    at, new = np.nonzero(flow.shares.sum(2)[old])
    others = np.delete(np.arange(len(values.parts)), binned)
    owners, parts, counts = (own[np.concatenate([binned[at], others])] for own in values)
    parts[: len(at), side] = flow.new_keys[new]
    counts[: len(at)] *= flow.shares[old[at], new, :, None]
    return PairValues(owners, parts, counts)


def pair_values(shard: Learnt, row: int, flows: dict[int, Flow]) -> PairValues:
    """The values of the pair in this row of the shard's columns, once its bins have moved."""
    entries, column = shard.vocabulary.entries, shard.columns.table[row]
    ids = np.flatnonzero((entries["column"] == row) & (entries["kind"] == PAIRED))
    names = shard.vocabulary.names[entries["name_start"][ids, None] + np.arange(16)]
    owners = np.full(len(ids), entries["key"][column["entry"]])
    values = PairValues(owners, names.view("<u8"), shard.tables.counts[ids])
    for side, key in enumerate(column["parts"].tolist()):
        values = _moved(values, side, flows[key]) if key in flows else values
    matters = values.counts.max((1, 2), initial=0) > _NEGLIGIBLE
    return PairValues(*(own[matters] for own in values))
