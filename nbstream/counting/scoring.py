"""From counts to probabilities.

An entry's evidence for class c in one table is log((n_c + a) / (n · π_c + a)): its count with
that class against the count that chance would give, π_c being the class's share of the table and
a the smoothing. This is Naive Bayes's log-likelihood ratio, and an entry never seen says nothing.
Only differences between classes matter, so it is worked out relative to the first class.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream.arrays import Array, record
from nbstream.counting.desk import Desk
from nbstream.counting.tables import LASTING, RECENT, TABLES, Tables, class_shares
from nbstream.counting.weights import OFFSETS, PRIOR, RECENT_PRIOR, SHARED, SLOPES, Weights
from nbstream.encoding.bins import standardise
from nbstream.encoding.encoder import Columns
from nbstream.encoding.vocabulary import BIN, TOKEN
from nbstream.jit import brief_kernel, inlined
from nbstream.simd import double, lane, load, single, store

# An item with something to say. `scale` is 0 if inactive, and 1/√tokens within a text.
_WITNESS = record(entry="u4", column="u4", z="f4", scale="f4")
_GIVEN = record(items="i8", speaking="i8")
_SMOOTHING = 1.5  # In records, spread evenly over the classes.
_PADDING = 32  # The vectorised loop over the evidence works in whole strides of this.


class Sheet(NamedTuple):
    """The working for the record last scored."""

    used: Array  # How many witnesses, and how many columns have an active one.
    witnesses: Array
    evidence: Array  # witness × class but the first × table, flat
    class_shares: Array  # class × table
    inputs: Array  # class × SHARED: what each shared weight multiplies
    baseline: Array  # class: the score before any evidence
    added: Array  # class: what the evidence adds to that
    # While candidates are scored, what they share: its items come first on the desk.
    given: Array
    given_added: Array  # class
    top: Array  # The likeliest class.
    proba: Array  # class
    errors: Array  # class
    gradient: Array  # 3 × SHARED
    pulls: Array  # speaking column × table
    speakers: Array  # speaking column: one of its witnesses

    @classmethod
    def on(cls, desk: Desk) -> Self:
        width, classes = len(desk.items), len(desk.proba)
        return cls(
            np.zeros(2, np.int64),
            np.zeros(width, _WITNESS),
            np.zeros(width * classes * TABLES + _PADDING, np.float32),
            np.zeros((classes, TABLES), np.float32),
            np.zeros((classes, SHARED)),
            np.zeros(classes),
            np.zeros(classes),
            np.zeros(1, _GIVEN),
            np.zeros(classes),
            np.zeros(1, np.int64),
            desk.proba,
            np.zeros(classes, np.float32),
            np.zeros((3, SHARED)),
            np.zeros((width, TABLES), np.float32),
            np.zeros(width, np.uint32),
        )


@inlined
def _log(x: Any) -> Any:
    """The natural log in float32. Unlike libm's, a loop over this one is vectorised."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23))
    mantissa = np.int32(bits - np.int32(exponent << np.int32(23))).view(np.float32)
    s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    t = s * s
    series = np.float32(2) + t * (
        np.float32(2 / 3) + t * (np.float32(2 / 5) + t * np.float32(2 / 7))
    )
    return np.float32(exponent) * np.float32(math.log(2)) + s * series


@inlined
def softmax(scores: Array) -> None:
    top = -math.inf
    for label in range(len(scores)):
        top = max(top, scores[label])
    total = 0.0
    for label in range(len(scores)):
        scores[label] = math.exp(scores[label] - top)
        total += scores[label]
    for label in range(len(scores)):
        scores[label] /= total


@inlined
def _call_witnesses(
    sheet: Sheet, tables: Tables, columns: Columns, items: Array, inactive_too: bool, classes: int
) -> int:
    """List the items that have been counted, and put their likelihood ratios on the sheet."""
    smoothing, in_records = single(_SMOOTHING / max(classes, 1)), single(1) / load(tables.unit, 0)
    used = first_token = tokens = speaking = 0
    for at in range(len(items)):
        item = items[at]
        if item["active"] or inactive_too:
            total, start = single(0), item["entry"] * classes * TABLES
            for label in range(classes):
                total = total + load(tables.counts, start + label * TABLES)
            records, first_found, first_expected = total * in_records, smoothing, smoothing
            for label in range(classes):
                found = load(tables.counts, start + label * TABLES) * in_records + smoothing
                expected = records * load(sheet.class_shares, label * TABLES) + smoothing
                if label:
                    ratio = found * first_expected / (expected * first_found)
                    store(sheet.evidence, (used * (classes - 1) + label - 1) * TABLES, ratio)
                else:
                    first_found, first_expected = found, expected
            witness = sheet.witnesses[np.uint64(used)]
            witness["entry"], witness["column"] = item["entry"], item["column"]
            witness["scale"], witness["z"] = item["active"], 0.0
            if item["kind"] == BIN:
                witness["z"] = standardise(columns.table[item["column"]], item["number"])
            is_known = lane(total, LASTING) > 0
            tokens += is_known & item["active"]
            used += is_known
        if item["kind"] >= TOKEN:
            if at + 1 < len(items) and items[at + 1]["column"] == item["column"]:
                continue
            # The words of a text are far from independent; undamped, a long one would be certain.
            for token in range(first_token, used):
                sheet.witnesses[token]["scale"] *= np.float32(1 / math.sqrt(max(tokens, 1)))
        first_token, tokens, speaking = used, 0, speaking + (tokens > 0)
    sheet.used[0], sheet.used[1] = used, speaking
    return used


@inlined
def _parts(sheet: Sheet, weights: Weights, at: int, label: int, classes: int) -> Any:
    """One witness's evidence for a class: by table, that times its offsets, and its slope's."""
    witness = sheet.witnesses[np.uint64(at)]
    by_table = load(sheet.evidence, (at * (classes - 1) + label - 1) * TABLES)
    offset = by_table * load(weights.offsets, witness["column"] * 2 * TABLES)
    if witness["z"] == 0:
        return by_table, offset, np.float32(0)
    slopes = weights.slopes[witness["column"]]
    return by_table, offset, (slopes[label, 0] - slopes[0, 0]) * witness["z"]


@inlined
def _weighed(weights: Weights, by_table: Any, offset: Any, slope: float) -> float:
    shared = weights.shared
    return (
        _sum(load(shared, 0) * by_table) + shared[OFFSETS] * _sum(offset) + shared[SLOPES] * slope
    )


@inlined
def _sum(quad: Any) -> Any:
    return (lane(quad, 0) + lane(quad, 1)) + (lane(quad, 2) + lane(quad, 3))


@inlined
def score(
    sheet: Sheet,
    tables: Tables,
    weights: Weights,
    columns: Columns,
    items: Array,
    inactive_too: bool,
    classes: int,
) -> None:
    """Fill in the sheet. Inactive items never move `proba`, but can be on it for `apportion`."""
    class_shares(tables, sheet.class_shares, classes)
    used = _call_witnesses(sheet, tables, columns, items, inactive_too, classes)
    for label in range(classes):
        prior = _log(sheet.class_shares[label, LASTING])
        shift = _log(sheet.class_shares[label, RECENT]) - prior
        sheet.inputs[label, PRIOR], sheet.inputs[label, RECENT_PRIOR] = prior, shift
        if sheet.used[1] or sheet.given[0]["speaking"]:
            trusted = weights.shared[PRIOR] * prior + weights.shared[RECENT_PRIOR] * shift
            sheet.baseline[label] = trusted + weights.biases[label, 1, 0]
        else:
            # Those weights were fitted beside evidence, and mean nothing without it.
            sheet.baseline[label] = prior + weights.biases[label, 0, 0]
    evidence = sheet.evidence
    for at in range((used * (classes - 1) * TABLES + _PADDING - 1) // _PADDING * _PADDING):
        evidence[at] = _log(abs(evidence[at]) + np.float32(1e-37))

    top = 0
    for label in range(classes):
        # float32 terms add exactly in float64, so the order of a record's keys does not matter.
        by_tables, offsets, slopes = double(0), double(0), 0.0
        for at in range(used if label else 0):
            by_table, offset, slope = _parts(sheet, weights, at, label, classes)
            scale = sheet.witnesses[at]["scale"]
            by_tables, offsets = by_tables + by_table * scale, offsets + offset * scale
            slopes += slope * scale
        store(sheet.inputs, label * SHARED, by_tables)
        sheet.inputs[label, OFFSETS], sheet.inputs[label, SLOPES] = _sum(offsets), slopes
        sheet.added[label] = _weighed(weights, by_tables, offsets, slopes)
        sheet.proba[label] = sheet.baseline[label] + sheet.given_added[label] + sheet.added[label]
        top = label if sheet.proba[label] > sheet.proba[top] else top
    sheet.top[0] = top
    softmax(sheet.proba[:classes])


@inlined
def apportion(sheet: Sheet, weights: Weights, shares: Array) -> None:
    """Each witness's share of each class's score, before its `scale`."""
    classes = len(sheet.proba)
    for at in range(sheet.used[0]):
        shares[at, 0] = 0.0
        for label in range(1, classes):
            by_table, offset, slope = _parts(sheet, weights, at, label, classes)
            shares[at, label] = _weighed(weights, by_table, offset, slope)


@brief_kernel
def scaled_shares(sheet: Sheet, weights: Weights) -> Array:
    """What each witness added to each class's score."""
    shares = np.zeros((sheet.used[0], len(sheet.proba)))
    apportion(sheet, weights, shares)
    for at in range(len(shares)):
        for label in range(len(sheet.proba)):
            shares[at, label] *= sheet.witnesses[at]["scale"]
    return shares
