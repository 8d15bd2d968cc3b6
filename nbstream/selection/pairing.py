"""The search for pairs of columns that explain the model's recent mistakes.

If two columns only add up, the errors in each cell of their joint table sum to about zero.
"""

import math
from collections.abc import Callable

import numpy as np

from nbstream._native.jit import Handle, inlined, kernel
from nbstream._native.simd import LANES, load, single, store, summed
from nbstream.arrays import Array
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.vocabulary import DROPPED, TEXT, comes_in_many
from nbstream.selection.window import Survey
from nbstream.streaming.replay import left_out
from nbstream.streaming.sample import Sample, span_of
from nbstream.streaming.state import State

_MOST_COLUMNS, _LEVELS = 48, 32
_BUDGET = 1 << 21  # Pairs times rows times classes, in one search.
_FEWEST_ROWS, _MOST_AT_ONCE = 100, 8
# As shares of the log-loss. A pair that is only just significant must promise the larger one.
_LEAST_GAIN, _LARGE_GAIN = 0.015, 0.04


@kernel
def _levels(sample: Sample, places: Array, vocabulary: Array, slots: Array, count: int) -> Array:
    """column × row. 0 is absence, and the last level stands for all that came later."""
    codes = np.zeros((count, len(places)), np.uint8)
    level_of, used = np.zeros(len(vocabulary), np.uint8), np.zeros(count, np.uint8)
    for at in range(len(places)):
        row = sample.rows[places[at]]
        for entry in sample.entries[span_of(row)]:
            slot = slots[vocabulary[entry]["column"]]
            if slot >= 0 and not comes_in_many(vocabulary[entry]["kind"]):
                if not level_of[entry]:
                    level_of[entry] = used[slot] = min(used[slot] + 1, _LEVELS - 1)
                codes[slot, at] = level_of[entry]
    return codes


@inlined
def _cell_residuals(
    first: Array, second: Array, stride: int, cells: int, errors: Array, sums: Array
) -> tuple[float, float]:
    """How far the cells' errors are from cancelling, and how far by chance. Leaves `sums` zero."""
    found, expected, plain, squares = single(0), single(0), sums[0], sums[1]
    for own in errors:
        for row in range(len(own)):
            at, error = np.uint64(first[row] * stride + second[row]), own[row]
            plain[at] += error
            squares[at] += error * error
        for cell in range(0, cells, LANES):
            total, spread = load(plain, cell), load(squares, cell)
            scale = single(1) / (spread + 0.5)
            found, expected = found + total * total * scale, expected + spread * scale
            store(plain, cell, 0)
            store(squares, cell, 0)
    return float(summed(found)), float(summed(expected))


@kernel
def _interactions(codes: Array, sizes: Array, errors: Array) -> tuple[Array, Array]:
    """For each pair, its z and its gain in log-likelihood, beyond what either gives alone."""
    # The spare cells keep the two rows from sharing addresses' low bits, which stalls loads.
    count, sums = len(codes), np.zeros((2, _LEVELS * _LEVELS + 200), np.float32)
    z, gain, alone = np.zeros((count, count)), np.zeros((count, count)), np.zeros(count)
    share = 1.0 if len(errors) == 1 else 1 - 1 / len(errors)  # A row's errors sum to zero.
    for a in range(count):
        found, expected = _cell_residuals(codes[a], codes[a], 0, sizes[a], errors, sums)
        alone[a] = max(0.0, found - expected)
        for b in range(a):
            found, expected = _cell_residuals(
                codes[a], codes[b], sizes[b], sizes[a] * sizes[b], errors, sums
            )
            found = max(0.0, found - alone[a] - alone[b])
            z[a, b] = math.sqrt(2 * share * found) - math.sqrt(2 * share * expected)
            gain[a, b] = share * (found - expected) / 2
    return z, gain


def _columns_to_try(state: State, surveyed: Callable[[], Survey]) -> Array:
    """Half are the best active ones, and the rest take turns."""
    encoder, clock = state.encoder, state.clock[0]
    table, keys = encoder.columns.live(), encoder.column_keys()
    is_text = encoder.vocabulary.entries["standing"][table["entry"]] == TEXT
    rows = np.flatnonzero(~is_text & ~table["parts"].any(1))
    turn = np.random.default_rng([clock["seed"], clock["now"]]).integers(2**62) * 2 + 1
    rows = rows[(keys[rows] * np.uint64(turn)).argsort()]
    if len(rows) <= _MOST_COLUMNS:
        return rows
    scores, z = surveyed().scores, np.full(len(encoder.vocabulary.entries), -np.inf)
    z[scores.features] = scores.z
    best = rows[np.argsort(-z[table["entry"][rows]], kind="stable")[: _MOST_COLUMNS // 2]]
    return np.concatenate([best, rows[~np.isin(rows, best)][: _MOST_COLUMNS // 2]])


def found_pairs(encoder: Encoder) -> Array:
    """A mask of the columns that are pairs which the user did not name."""
    table = encoder.columns.live()
    return table["parts"].any(1) & ~table["marked"]


def spent_pairs(state: State, surveyed: Callable[[], Survey]) -> Array:
    """Those of `found_pairs` that are now dropped, or no better than noise."""
    is_found = found_pairs(state.encoder)
    if not is_found.any():
        return is_found
    scores, is_spent = surveyed().scores, state.encoder.vocabulary.live()["standing"] == DROPPED
    is_spent[scores.features[(scores.z < 2) & (scores.variety >= _FEWEST_ROWS // 2)]] = True
    return is_found & is_spent[state.encoder.columns.live()["entry"]]


def promising_pairs(
    state: State, model: Handle, room: int, surveyed: Callable[[], Survey]
) -> list[tuple[int, int]]:
    """Rows of the column table, best pair first."""
    encoder, sample, classes = state.encoder, state.sample, len(state.tables.totals)
    if classes < 2 or state.age() < _FEWEST_ROWS:
        return []
    columns = _columns_to_try(state, surveyed)
    work = len(columns) ** 2 // 2 * (1 if classes == 2 else classes)
    shares, most = state.class_shares(), min(_BUDGET // max(1, work) + 1, sample.window)
    places = sample.latest(most, shares, state.epoch())
    if len(columns) < 2 or len(places) < _FEWEST_ROWS:
        return []
    slots = np.full(len(encoder.columns.live()), -1)
    slots[columns] = np.arange(len(columns))
    codes = _levels(sample, places, encoder.vocabulary.live(), slots, len(columns))
    rows, proba = sample.rows[places], left_out(model, sample, places).proba
    weights = sample.fair_weights(places, shares)
    is_label = rows["label"][:, None] == np.arange(classes)
    errors = (is_label - proba) * weights[:, None]
    errors = errors.T[: 1 if classes == 2 else classes].astype(np.float32, order="C")
    z, gain = _interactions(codes, codes.max(1) + np.int64(1), errors)
    loss = -np.log(proba[is_label].clip(0.01)) @ weights
    null_z = math.sqrt(2 * math.log(len(columns) ** 2 / 2))  # About the best among useless pairs.
    a, b = np.nonzero(
        (z > null_z) & (gain > np.where(z > null_z + 1, _LEAST_GAIN, _LARGE_GAIN) * loss)
    )
    order = np.argsort(-gain[a, b], kind="stable")
    found = zip(columns[a[order]].tolist(), columns[b[order]].tolist(), strict=True)
    taken = {frozenset(pair) for pair in encoder.pairs[["first", "second"]].tolist()}
    return [pair for pair in found if frozenset(pair) not in taken][: min(room, _MOST_AT_ONCE)]
