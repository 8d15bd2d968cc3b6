"""Joining what several streaming models have learnt from different records: their shards.

It takes two steps, since bins are cut from the joined sample before any count can be moved:
`outline` joins all but the counts, and `with_counts` adds those. docs/scaling.md has the method.
"""

from collections.abc import Sequence

import numpy as np

from nbstream.arrays import Array, spans, zeros
from nbstream.counting.tables import LASTING, RECENT, TABLES, Tables
from nbstream.encoding.bins import BINS
from nbstream.encoding.encoder import Columns, is_crowded
from nbstream.encoding.renumbering import Kept, finder, union
from nbstream.encoding.vocabulary import BIN, DROPPED, ENTRY, PAIRED, TEXT, UNJUDGED, Vocabulary
from nbstream.streaming.cusum import Cusum
from nbstream.streaming.rebinning import PairValues, move_bins, pair_values
from nbstream.streaming.recounting import with_pairs_recounted
from nbstream.streaming.sample import Sample
from nbstream.streaming.state import Learnt, State
from nbstream.streaming.weights import Linear, Weights

_MOST_WINDOWS = 2  # About as much as one learner's sample holds before it is thinned.


class _Ids:
    """Finds entries by their keys. One that is absent has the id -1."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.of = finder(vocabulary.live()["key"])
        self._rows = np.append(vocabulary.live()["column"].astype(np.int64), -1)

    def rows_of(self, shard: Learnt) -> Array:
        """The row of each of a shard's columns, or -1."""
        return self._rows[self.of(_column_keys(shard))]


def _column_keys(shard: Learnt) -> Array:
    return shard.vocabulary.entries["key"][shard.columns.table["entry"]]


def _mass(shard: Learnt) -> float:
    return float(shard.tables.totals[:, LASTING].sum())


def _spread(array: Array, axis: int, places: Array, classes: int, fill: float = 0) -> Array:
    """With the classes along this axis at their new places."""
    wider = np.full((*array.shape[:axis], classes, *array.shape[axis + 1 :]), fill, array.dtype)
    wider[(slice(None),) * axis + (places,)] = array
    return wider


def as_shard(learnt: Learnt, places: Array, classes: int) -> Learnt:
    """Counted in records, with its classes at these places, and with no pairs in its sample.

    The sample's rows are taken out of the pairs' counts too, since they will be counted again.
    This uses `learnt` up.
    """
    if learnt.columns.table["parts"].any():
        state = State.of(learnt)
        unpaired = state.encoder._replace(pairs=state.encoder.pairs[:0])
        learnt = with_pairs_recounted(state._replace(encoder=unpaired)).learnt()
    (counts, totals, unit), sample, weights = learnt.tables, learnt.sample, learnt.weights
    counts *= (1 / unit).astype(np.float32)
    sample.rows["label"] = places[sample.rows["label"]]
    return learnt._replace(
        tables=Tables(
            _spread(counts, 1, places, classes),
            _spread(totals / unit, 0, places, classes),
            np.ones(TABLES),
        ),
        weights=weights._replace(
            slopes=_spread(weights.slopes, 3, places, classes),
            biases=_spread(weights.biases, 0, places, classes),
        ),
        sample=sample._replace(
            counted=(sample.counted / unit).astype(np.float32),
            proba=_spread(sample.proba, 1, places, classes, -1),
        ),
        card=learnt.card._replace(seen=_spread(learnt.card.seen, 0, places, classes)),
    )


def _union(shards: Sequence[Learnt]) -> tuple[Vocabulary, Columns]:
    """By halves, so that no entry is sorted once for each shard."""
    if len(shards) == 1:
        return shards[0].vocabulary, shards[0].columns
    theirs, their_columns = _union(shards[len(shards) // 2 :])
    vocabulary, columns, into = union(*_union(shards[: len(shards) // 2]), theirs, their_columns)
    vocabulary.entries["standing"][into.entries[theirs.entries["standing"] == TEXT]] = TEXT
    return vocabulary, columns


def _vocabulary(ours: Learnt, shards: Sequence[Learnt]) -> tuple[Vocabulary, Columns]:
    """Every entry but the pairs' values. A column has the bins of the first shard with any."""
    vocabulary, columns = _union([*shards, ours])
    vocabulary.used["cap"] = ours.vocabulary.used["cap"]
    columns = columns._replace(cap=ours.columns.cap)
    ids, entries, table = _Ids(vocabulary), vocabulary.entries, columns.table

    # Of the pairs that the shards found, those stay that have been in use for the most records.
    use = np.zeros(len(table))
    for shard in shards:
        own = shard.columns.table["entry"]
        is_active = shard.vocabulary.entries["standing"][own] != DROPPED
        counted = shard.tables.counts[own, :, LASTING].sum(1) + len(shard.sample.rows)
        use[ids.rows_of(shard)] += counted * is_active
    found = np.flatnonzero(table["parts"].any(1) & ~table["marked"])
    stays = np.ones(len(table), bool)
    stays[found[np.argsort(-use[found], kind="stable")[ours.clock["max_pairs"][0] :]]] = False

    is_kept = stays[entries["column"]] & ~np.isin(entries["kind"], [BIN, PAIRED])
    is_kept[columns.bins[np.arange(BINS) < table["bins"][:, None]]] = True
    return Kept(is_kept, stays).apply(vocabulary, columns)


def _weights(shards: Sequence[Learnt], ids: _Ids, columns: int) -> Weights:
    """An average, in which a shard has as much say as it has had classes to tell apart."""
    says = np.array(
        [
            _mass(shard) - np.square(shard.tables.totals[:, LASTING]).sum() / (_mass(shard) or 1)
            for shard in shards
        ]
    ).clip(1e-6)
    own = [shard.weights for shard in shards]
    offsets, slopes = (np.zeros((columns, *array.shape[1:])) for array in own[0][1:3])
    total = np.full((columns, 1, 1, 1), 1e-30)
    for shard, say in zip(shards, says, strict=True):
        rows = ids.rows_of(shard)
        offsets[rows[rows >= 0]] += say * shard.weights.offsets[rows >= 0]
        slopes[rows[rows >= 0]] += say * shard.weights.slopes[rows >= 0]
        total[rows[rows >= 0]] += say
    linear = Linear(
        np.average([each.linear.weights for each in own], 0, says),
        np.average([each.linear.covariance for each in own], 0, says),
        *own[0].linear[2:],
    )
    rest = offsets / total, slopes / total, np.average([each.biases for each in own], 0, says)
    return Weights(linear, *(array.astype(np.float32) for array in rest))


def _ages(shard: Learnt) -> Array:
    """For each row of the sample, the share of its class's records that came after it."""
    labels, weights = shard.sample.rows["label"][::-1], shard.sample.rows["weight"][::-1]
    order, totals = labels.argsort(kind="stable"), shard.tables.totals[:, LASTING]
    sampled = np.bincount(labels, weights, len(totals))
    ages = np.empty(len(labels))
    ages[order] = weights[order].cumsum() - (sampled.cumsum() - sampled)[labels[order]]
    return ((ages - weights / 2) / np.maximum(totals, sampled).clip(1e-300)[labels])[::-1]


def _sample(shards: Sequence[Learnt], entries: Sequence[Array], window: int, now: int) -> Sample:
    """All their rows, with these entries, as if the shards had been dealt into one stream.

    So the latest rows hold each shard, and each class, in proportion to its counts.
    """
    samples = [shard.sample for shard in shards]
    order = np.argsort(-np.concatenate([_ages(shard) for shard in shards]), kind="stable")
    rows = np.concatenate([own.rows for own in samples], dtype=samples[0].rows.dtype)
    held = []
    for start, size, values in (
        ("start", "size", np.concatenate(entries).astype(np.uint32)),
        ("first_number", "numbers", np.concatenate([own.numbers for own in samples])),
    ):
        sizes = rows[size].astype(np.int64)
        held.append(values[spans((sizes.cumsum() - sizes)[order], sizes[order])])
        rows[start][order] = sizes[order].cumsum() - sizes[order]
    rows = rows[order]
    rows["time"] = np.arange(now - len(rows), now).clip(0)
    used = Sample.empty(window).used
    used["rows"], used["entries"], used["numbers"] = len(rows), *map(len, held)
    used["thin_at"] = len(rows) + window
    counted = np.concatenate([own.counted for own in samples])[order]
    proba = np.concatenate([own.proba for own in samples])[order]
    class_weights = np.bincount(rows["label"], rows["weight"], proba.shape[1]).astype(float)
    return Sample(used, rows, held[0], held[1], counted, proba, class_weights)


def _sampled_ids(shard: Learnt, ids: _Ids, columns: Columns) -> Array:
    """The new ids of its sample's entries. Each bin is for now its column's first."""
    entries = shard.vocabulary.entries
    first_bins = columns.bins[ids.rows_of(shard), 0][entries["column"]]
    return np.where(entries["kind"] == BIN, first_bins, ids.of(entries["key"]))[
        shard.sample.entries
    ]


def _scales(shards: Sequence[Learnt]) -> Array:
    """shard × table. Lasting counts add up, and recent ones are averaged, to stay quick to fade."""
    masses = np.array([_mass(shard) for shard in shards]).clip(1e-300)
    return np.where(np.arange(TABLES) < RECENT, 1, masses[:, None] / masses.sum())


def outline(ours: Learnt, shards: Sequence[Learnt], selects: bool) -> State:
    """The shards as one model with no counts yet. `ours` gives its options and its history."""
    shards = sorted(shards, key=_mass, reverse=True)
    vocabulary, columns = _vocabulary(ours, shards)
    ids, standing = _Ids(vocabulary), vocabulary.entries["standing"]
    if not selects:
        standing[standing != TEXT] = UNJUDGED
    vocabulary.entries["dropped_in"] = np.where(standing == DROPPED, 2**32 - 1, 0)

    clock, now = np.zeros_like(ours.clock), sum(int(shard.clock["now"][0]) for shard in shards)
    clock["now"], clock["seed"] = now, ours.clock["seed"]
    clock["max_pairs"] = ours.clock["max_pairs"]
    card = ours.card._replace(seen=np.sum([shard.card.seen for shard in shards], 0))
    card.totals["majority"] = card.seen.argmax()
    totals = np.einsum("sct,st->ct", [shard.tables.totals for shard in shards], _scales(shards))
    counts = zeros((len(standing), *totals.shape), np.float32)
    sampled = [_sampled_ids(shard, ids, columns) for shard in shards]
    return State.of(
        Learnt(
            clock,
            vocabulary,
            columns,
            Tables(counts, np.ascontiguousarray(totals), np.ones(TABLES)),
            _weights(shards, ids, len(columns.table)),
            _sample(shards, sampled, ours.sample.window, now),
            Cusum.fresh(),
            card,
        )
    )


def _with_pair_values(learnt: Learnt, ids: _Ids, found: Sequence[PairValues]) -> Learnt:
    values = PairValues(*map(np.concatenate, zip(*found, strict=True)))
    keys, first, places = np.unique(values.keys(), return_index=True, return_inverse=True)
    old, names = learnt.vocabulary.entries, learnt.vocabulary.names
    new = np.zeros(len(keys), ENTRY)
    new["key"], new["kind"], new["feature"] = keys, PAIRED, ids.of(values.owners[first])
    new["column"], new["name_size"] = old["column"][new["feature"]], 16
    new["name_start"] = len(names) + 16 * np.arange(len(keys))
    vocabulary = learnt.vocabulary.holding(
        np.concatenate([old, new], dtype=ENTRY),
        np.concatenate([names, values.parts[first].view(np.uint8).ravel()]),
    )
    tables = learnt.tables.with_room(len(vocabulary.entries))
    np.add.at(tables.counts, len(old) + places, values.counts)
    return learnt._replace(vocabulary=vocabulary, tables=tables)


def with_counts(state: State, shards: Sequence[Learnt]) -> State:
    """The `outline` of these shards, with their counts on the bins that it has by now."""
    learnt, sampled, values = state.learnt(), [], []
    ids, counts = _Ids(learnt.vocabulary), learnt.tables.counts
    counts[learnt.vocabulary.entries["kind"] == BIN] = 0  # Cutting bins counts the sample.
    for shard, scales in zip(shards, _scales(shards), strict=True):
        entries, rows = shard.vocabulary.entries, ids.rows_of(shard)
        shard.tables.counts[:] *= scales.astype(np.float32)
        new_ids = ids.of(entries["key"])
        is_plain = (new_ids >= 0) & (entries["kind"] != BIN)
        counts[new_ids[is_plain]] += shard.tables.counts[is_plain]
        sampled.append(new_ids[shard.sample.entries])
        flows = move_bins(shard, rows, state.encoder, counts, sampled[-1])
        pairs = np.flatnonzero(shard.columns.table["parts"].any(1) & (rows >= 0))
        values += [pair_values(shard, row, flows) for row in pairs.tolist()]
    sample = _sample(shards, sampled, learnt.sample.window, int(learnt.clock["now"][0]))
    learnt = learnt._replace(sample=sample)
    state = State.of(_with_pair_values(learnt, ids, values) if values else learnt)
    if len(state.encoder.pairs):
        # Past its cap, a vocabulary would grow by only a record's width at a time.
        used = state.encoder.vocabulary.used
        cap, used["cap"] = used["cap"].copy(), 2**32
        state = with_pairs_recounted(state)
        state.encoder.vocabulary.used["cap"] = cap
    return state.holding(state.learnt().evicted()) if is_crowded(state.encoder) else state


def thin_in_proportion(state: State, shards: Sequence[Learnt]) -> None:
    """Keep the joined sample as far back as each shard has its share, and a window at least."""
    sample, window = state.sample, state.sample.window
    sampled = np.array([own.sample.rows["weight"].sum() / (_mass(own) or 1) for own in shards])
    sampled = sampled.clip(1e-300, 1)
    fair = np.dot([len(shard.sample.rows) for shard in shards], sampled.min() / sampled)
    # Thinning keeps more than a window, by the rows that are held out.
    sample.used["window"] = np.clip(round(fair * 7 / 8), window, _MOST_WINDOWS * window)
    sample.thin(state.sample_shares())
    sample.used["window"], sample.used["thin_at"] = window, sample.used["rows"] + window
