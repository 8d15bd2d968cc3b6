"""Cutting numeric columns into bins, from the sample, in which every class has its share."""

import math

import numpy as np

from nbstream._native.jit import inlined, kernel
from nbstream.arrays import Array
from nbstream.counting.tables import RECENT, TABLES
from nbstream.encoding.bins import BINS, locate
from nbstream.encoding.encoder import Encoder, add_bin
from nbstream.encoding.vocabulary import BIN
from nbstream.streaming.sample import Sample, span_of
from nbstream.streaming.state import State

_ROWS_CHECKED, _ENOUGH_TO_SPLIT = 1000, 8
_ROWS_SCREENED = 200  # Between selections, these say whether a whole check is called for.
# A column is cut anew if one bin outweighs two neighbours by this much. A clear margin keeps steady
# data from shuffling its bins for ever. It is narrower when a new class has just come in a run.
_MARGIN, _STRICT_MARGIN = 4.0, 1.5
_MOVED = 0.2  # Smaller changes of mean and spread are mostly noise, and would unsettle the slopes.
_WILDEST_Z = 30.0  # One wild value must not flatten every other z.


@kernel
def _check(
    sample: Sample, places: Array, weights: Array, entries: Array, table: Array, margin: float
) -> Array:
    """Bring each column's mean and spread up to date, and return a mask of those to cut anew."""
    mass, sums = np.zeros((len(table), BINS)), np.zeros((len(table), 3))
    seen, is_mixed = np.zeros((len(table), BINS)), np.zeros((len(table), BINS), np.bool_)
    for at in range(len(places)):
        row, weight = sample.rows[places[at]], weights[at]
        source = row["first_number"]
        for entry in sample.entries[span_of(row)] if row["numbers"] else sample.entries[:0]:
            if entries[entry]["kind"] == BIN:
                own, number, source = entries[entry]["column"], sample.numbers[source], source + 1
                column = table[own]
                place = locate(column, number)
                is_mixed[own, place] |= (mass[own, place] > 0) & (seen[own, place] != number)
                seen[own, place] = number
                mass[own, place] += weight
                if not column["inverse_sd"] and not sums[own, 0]:
                    column["mean"] = number  # Squares about 0 could lose a small spread.
                gap = number - column["mean"]
                if abs(gap) * column["inverse_sd"] > _WILDEST_Z:
                    gap = math.copysign(_WILDEST_Z / column["inverse_sd"], gap)
                sums[own, 0] += weight
                sums[own, 1] += weight * gap
                sums[own, 2] += weight * gap * gap

    is_uneven = np.zeros(len(table), np.bool_)
    for own in range(len(table)):
        column, total = table[own], sums[own, 0]
        if total < _ENOUGH_TO_SPLIT - 1e-6:
            continue
        shift = sums[own, 1] / total
        variance = sums[own, 2] / total - shift * shift
        sd = math.sqrt(variance) if variance > 1e-9 * shift * shift else 0.0
        if abs(shift * column["inverse_sd"]) + abs(sd * column["inverse_sd"] - 1) > _MOVED:
            column["mean"], column["inverse_sd"] = column["mean"] + shift, 1 / sd if sd else 0.0
        heaviest, lightest_two = 0.0, math.inf
        for place in range(BINS):
            heaviest = max(heaviest, mass[own, place] * is_mixed[own, place])
            if place:
                lightest_two = min(lightest_two, mass[own, place - 1] + mass[own, place])
        if column["edges"][BINS - 2] == math.inf:
            is_uneven[own] = heaviest >= max(_ENOUGH_TO_SPLIT - 1e-6, total / (2 * BINS))
        else:
            is_uneven[own] = heaviest > margin * lightest_two + 2 * _ENOUGH_TO_SPLIT
    return is_uneven


@inlined
def _split(numbers: Array, weights: Array, part: Array, rest: Array) -> None:
    """Divide a part at its mean, or make its mass 0 if it has only one value.

    A part is its start, its end, its mass and its upper edge.
    """
    start, end, total, low, high = int(part[0]), int(part[1]), 0.0, math.inf, -math.inf
    for at in range(start, end):
        total, low, high = (
            total + weights[at] * numbers[at],
            min(low, numbers[at]),
            max(high, numbers[at]),
        )
    if low == high:
        part[2] = 0.0
        return
    edge, middle, mass = total / part[2], start, 0.0
    edge = edge if low <= edge < high else low
    for at in range(start, end):
        number, weight = numbers[at], weights[at]
        numbers[at], weights[at] = numbers[middle], weights[middle]
        numbers[middle], weights[middle] = number, weight
        middle, mass = middle + (number <= edge), mass + weight * (number <= edge)
    rest[0], rest[1], rest[2], rest[3] = middle, end, part[2] - mass, part[3]
    part[1], part[2], part[3] = middle, mass, edge


@inlined
def _cut(numbers: Array, weights: Array, parts: Array, edges: Array) -> int:
    """Split the heaviest part again and again. Sets `edges`, and returns the number of bins."""
    total, count = 0.0, 1
    for weight in weights:
        total += weight
    parts[0, 0], parts[0, 1], parts[0, 2], parts[0, 3] = 0, len(numbers), total, math.inf
    while count < BINS:
        heaviest = 0
        for at in range(count):
            heaviest = at if parts[at, 2] > parts[heaviest, 2] else heaviest
        if parts[heaviest, 2] < max(_ENOUGH_TO_SPLIT - 1e-6, total / (4 * BINS)):
            break
        parts[count, 1] = 0
        _split(numbers, weights, parts[heaviest], parts[count])
        count += parts[count, 1] > 0
    for at in range(BINS):
        edges[at] = math.inf
    for at in range(count):
        rank = 0
        for other in range(count):
            rank += parts[other, 3] < parts[at, 3]
        edges[rank] = parts[at, 3]
    return count


@kernel
def _by_column(sample: Sample, entries: Array, wanted: Array) -> tuple[Array, Array, Array]:
    """The wanted columns' numbers, grouped by column.

    Returns where each column's begin, the numbers, and each one's row and entry in the sample.
    """
    starts = np.zeros(len(wanted) + 2, np.int64)
    for entry in sample.entries[: sample.used[0]["entries"]]:
        own = entries[entry]["column"]
        starts[own + 2] += (entries[entry]["kind"] == BIN) & wanted[own]
    for own in range(len(wanted)):
        starts[own + 2] += starts[own + 1]
    numbers, places = np.empty(starts[-1]), np.empty((starts[-1], 2), np.uint32)
    for place in range(sample.used[0]["rows"]):
        row = sample.rows[place]
        source = row["first_number"]
        for at in range(row["start"], row["start"] + row["size"]):
            entry = entries[sample.entries[at]]
            if entry["kind"] == BIN:
                if wanted[entry["column"]]:
                    to = starts[entry["column"] + 1]
                    numbers[to], places[to, 0], places[to, 1] = sample.numbers[source], place, at
                    starts[entry["column"] + 1] += 1
                source += 1
    return starts, numbers, places


@kernel
def _recut(
    encoder: Encoder,
    counts: Array,
    sample: Sample,
    weights: Array,
    starts: Array,
    numbers: Array,
    places: Array,
) -> None:
    """Give each column that has numbers here new edges, and move its counts to the new bins.

    The sample's rows move exactly. Other records of a class move as its rows in the same old bin.
    """
    columns, classes = encoder.columns, counts.shape[1]
    most = 0
    for own in range(len(starts) - 2):
        most = max(most, starts[own + 1] - starts[own])
    values, masses, parts = np.empty(most), np.empty(most), np.empty((BINS, 4))
    before, old_edges = np.empty((BINS, classes, TABLES)), np.empty(BINS)
    flow, pooled = np.empty((BINS, classes, BINS)), np.empty((BINS, BINS))
    old = np.empty(most, np.int64)
    for own in range(len(starts) - 2):
        first, size, used = starts[own], starts[own + 1] - starts[own], 0
        if not size:
            continue
        column, bins = columns.table[own], columns.bins[own]
        for at in range(size):
            old[at] = locate(column, numbers[first + at])
            values[used], masses[used] = numbers[first + at], weights[places[first + at, 0]]
            used += masses[used] > 0
        before.fill(0)
        for place in range(column["bins"]):
            old_edges[place] = column["edges"][place]
            for label in range(classes):
                for table in range(TABLES):
                    before[place, label, table] = counts[bins[place], label, table]
                    counts[bins[place], label, table] = 0
        wanted, had = _cut(values[:used], masses[:used], parts, column["edges"]), column["bins"]
        while column["bins"] < wanted:
            bins[column["bins"]] = add_bin(encoder, column)
            column["bins"] += 1

        flow.fill(0)
        pooled.fill(0)
        for at in range(size):
            row, new = places[first + at, 0], locate(column, numbers[first + at])
            label, sample.entries[places[first + at, 1]] = sample.rows[row]["label"], bins[new]
            flow[old[at], label, new] += 1
            pooled[old[at], new] += 1
            for table in range(RECENT):
                before[old[at], label, table] -= sample.counted[row, table]
                counts[bins[new], label, table] += sample.counted[row, table]
        for place in range(had):
            if not pooled[place].sum():
                pooled[place, locate(column, old_edges[place])] = 1
            whole = pooled[place].sum()
            for label in range(classes):
                rows = flow[place, label].sum() + 1
                for new in range(wanted):
                    share = (flow[place, label, new] + pooled[place, new] / whole) / rows
                    for table in range(TABLES if share else 0):
                        counts[bins[new], label, table] += (
                            max(before[place, label, table], 0) * share
                        )


def uneven_columns(state: State, is_strict: bool) -> Array:
    """A mask of the columns whose bins no longer fit. This also updates means and spreads."""
    sample, table = state.sample, state.encoder.columns.live()
    if not sample.used["numbers"][0]:
        return np.zeros(len(table), bool)
    margin, entries = _STRICT_MARGIN if is_strict else _MARGIN, state.encoder.vocabulary.entries
    clock = state.clock[0]
    if not is_strict and state.age() > sample.window and clock["now"] < clock["next_selection"]:
        uneven = _check(sample, *_rows(state, _ROWS_SCREENED), entries, table.copy(), margin)
        if not uneven.any():
            return uneven
    return _check(sample, *_rows(state, _ROWS_CHECKED), entries, table, margin)


def _rows(state: State, rows: int) -> tuple[Array, Array]:
    shares = state.sample_shares()
    places = state.sample.latest(rows, shares, state.epoch())
    return places, state.sample.fair_weights(places, shares)


def recut(state: State, wanted: Array) -> None:
    """Cut these columns anew. The vocabulary must have room for all their bins."""
    sample, weights = state.sample, np.zeros(len(state.sample.live()))
    places, weights[places] = _rows(state, max(sample.window, _ROWS_CHECKED))
    by_column = _by_column(sample, state.encoder.vocabulary.entries, wanted)
    _recut(state.encoder, state.tables.counts, sample, weights, *by_column)
