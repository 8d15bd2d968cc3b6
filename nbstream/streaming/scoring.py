"""From counts to probabilities.

An entry's evidence for class c in one table is log((n_c + a) / (n · π_c + a)): its count with
that class against the count that chance would give, π_c being the class's share of the table and
a the smoothing. This is Naive Bayes's log-likelihood ratio, and an entry never seen says nothing.
Only differences between classes matter, so it is worked out relative to the first class.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.jit import brief_kernel, called, inlined, unrolled
from nbstream._native.memory import prefetch
from nbstream._native.simd import double, lane, load, load_several, single, store, summed
from nbstream.arrays import Array, record, zeros
from nbstream.counting.maths import quick_log, softmax
from nbstream.counting.tables import LASTING, RECENT, TABLES, Tables, class_shares
from nbstream.counting.workspace import Workspace
from nbstream.encoding.bins import standardise
from nbstream.encoding.encoder import Columns
from nbstream.encoding.vocabulary import BIN, CATEGORY
from nbstream.streaming.weights import (
    LATE,
    OFFSETS,
    PRIOR,
    PROMPT,
    RECENT_PRIOR,
    SHARED,
    SLOPES,
    Weights,
    evidence_at,
)

# An item with something to say. `scale` is 0 if inactive, and 1/√tokens within a text.
_WITNESS = record(entry="u4", column="u4", z="f4", scale="f4")
_GIVEN = record(items="i8", speaking="i8")
_UNKNOWN = 99.0  # The z of an entry that has never been counted.
_SMOOTHING = 1.5  # In records, spread evenly over the classes.
_MANY = 64  # Items: their counts are unlikely to be in the cache.
_PADDING = 32  # The vectorised loop over the evidence works in whole strides of this.


class Sheet(NamedTuple):
    """The working for the record last scored."""

    used: Array  # How many witnesses, and how many columns have an active one.
    witnesses: Array
    known: Array  # Those of them that have been counted before.
    evidence: Array  # witness × class but the first × table, flat
    class_shares: Array  # class × table
    sums: Array  # (evidence, evidence times offsets) × class × table
    inputs: Array  # class × SHARED: what each shared weight multiplies
    baseline: Array  # class: the score before any evidence
    shared: Array  # SHARED: the weights that gave that
    # While candidates are scored, what they share: its items come first on the workspace.
    given: Array
    given_inputs: Array  # class × SHARED
    proba: Array  # class
    errors: Array  # class
    gradient: Array  # 3 × SHARED
    pulls: Array  # speaking column × table
    speakers: Array  # speaking column: one of its witnesses
    # The record's counts as they once were, and its items renumbered to match.
    earlier: Tables
    stand_ins: Array

    @classmethod
    def on(cls, workspace: Workspace) -> Self:
        width, classes = len(workspace.items), len(workspace.proba)
        return cls(
            np.zeros(2, np.int64),
            np.zeros(width, _WITNESS),
            np.zeros(width, _WITNESS),
            zeros([width * classes * TABLES + _PADDING], np.float32),
            np.zeros((classes, TABLES), np.float32),
            np.zeros((2, classes, TABLES)),
            np.zeros((classes, SHARED)),
            np.zeros(classes),
            np.zeros(SHARED),
            np.zeros(1, _GIVEN),
            np.zeros((classes, SHARED)),
            np.zeros(classes),
            np.zeros(classes, np.float32),
            np.zeros((3, SHARED)),
            np.zeros((width, TABLES), np.float32),
            np.zeros(width, np.uint32),
            Tables(
                np.zeros((width + 1, classes, TABLES), np.float32),
                np.zeros((classes, TABLES)),
                np.ones(TABLES),
            ),
            workspace.items.copy(),
        )


@unrolled
def _call_witnesses(
    sheet: Sheet,
    tables: Tables,
    columns: Columns,
    items: Array,
    inactive_too: bool,
    classes: int,
    span: int,
) -> bool:
    """List the items to be heard, and put their likelihood ratios on the sheet.

    Returns whether any of them is a number.
    """
    smoothing, in_records = single(_SMOOTHING / max(classes, 1)), single(1) / load(tables.unit, 0)
    first_share = load(sheet.class_shares, 0) if classes else smoothing
    used = speaking = 0
    has_texts = has_numbers = False
    for at in range(len(items) if len(items) > _MANY else 0):
        prefetch(tables.counts, items[at]["entry"] * classes * TABLES * items[at]["active"])
    for at in range(len(items) if classes else 0):
        item = items[at]
        entry, column, active = item["entry"], item["column"], item["active"]
        if not (active or inactive_too):
            continue
        start = entry * classes * TABLES
        total = first = load(tables.counts, start)
        for label in range(1, classes):
            total = total + load(tables.counts, start + label * TABLES)
        records = total * in_records
        first_found = first * in_records + smoothing
        first_expected = records * first_share + smoothing
        for group in range(1, classes, span):
            label = min(group, classes - span)  # The last group may overlap the one before it.
            counts = load_several(tables.counts, start + label * TABLES, span)
            found = counts * in_records + smoothing
            expected = load_several(sheet.class_shares, label * TABLES, span) * records + smoothing
            ratio = found * first_expected / (expected * first_found)
            store(sheet.evidence, evidence_at(used, label, classes), ratio)
        # One never counted keeps its place, or each store would wait for the counts before it.
        witness, used = sheet.witnesses[np.uint64(used)], used + 1
        witness["entry"], witness["column"] = entry, column
        witness["scale"], witness["z"] = active, 0.0
        if item["kind"] > CATEGORY:
            if item["kind"] == BIN:
                witness["z"] = standardise(columns.table[column], item["number"])
                has_numbers = True
            else:
                has_texts = True
        if lane(total, LASTING) > 0:
            speaking += active
        else:
            witness["scale"], witness["z"] = 0.0, _UNKNOWN
    sheet.used[0] = used
    sheet.used[1] = _damp_texts(sheet.witnesses[:used]) if has_texts else speaking
    return has_numbers


@inlined
def _damp_texts(witnesses: Array) -> int:
    """A text's words are far from independent. Returns how many columns have an active one."""
    speaking = end = 0
    while end < len(witnesses):
        start, column, tokens = end, witnesses[np.uint64(end)]["column"], 0
        while end < len(witnesses) and witnesses[np.uint64(end)]["column"] == column:
            end, tokens = end + 1, tokens + (witnesses[np.uint64(end)]["scale"] > 0)
        speaking += tokens > 0
        if tokens > 1:
            for witness in witnesses[start:end]:
                witness["scale"] *= np.float32(1 / math.sqrt(tokens))
    return speaking


@inlined
def _offsets(weights: Weights, witness: np.void) -> Any:
    return load(weights.offsets, witness["column"] * 2 * TABLES)


@inlined
def _slope(weights: Weights, witness: np.void, label: int) -> Any:
    slopes = weights.slopes[witness["column"]]
    return (slopes[label, 0] - slopes[0, 0]) * witness["z"]


@unrolled
def gather(
    sheet: Sheet,
    tables: Tables,
    weights: Weights,
    columns: Columns,
    items: Array,
    inactive_too: bool,
    classes: int,
    span: int,
) -> None:
    """Work out the sheet's `inputs`, `span` classes at a time.

    Inactive items never move them, but can be apportioned.
    """
    class_shares(tables, sheet.class_shares, classes)
    has_numbers = _call_witnesses(sheet, tables, columns, items, inactive_too, classes, span)
    used, evidence, inputs = sheet.used[0], sheet.evidence, sheet.inputs
    for at in range((used * (classes - 1) * TABLES + _PADDING - 1) // _PADDING * _PADDING):
        evidence[at] = quick_log(abs(evidence[at]) + np.float32(1e-37))
    for group in range(1, classes, span):
        label = min(group, classes - span)
        # float32 terms add exactly in float64, so the order of a record's keys does not matter.
        by_tables = offsets = double(load_several(sheet.class_shares, 0, span)) * 0
        for at in range(used):
            witness, start = sheet.witnesses[at], evidence_at(at, label, classes)
            by_table = load_several(evidence, start, span) * witness["scale"]
            by_tables = by_tables + by_table
            offsets = offsets + by_table * _offsets(weights, witness)
        store(sheet.sums, label * TABLES, by_tables)
        store(sheet.sums, (classes + label) * TABLES, offsets)
    for label in range(classes):
        own, given = inputs[label], sheet.given_inputs[label]
        store(own, 0, load(sheet.sums, label * TABLES) + load(given, 0))
        own[OFFSETS] = summed(load(sheet.sums, (classes + label) * TABLES)) + given[OFFSETS]
        own[PRIOR] = prior = quick_log(sheet.class_shares[label, LASTING])
        own[RECENT_PRIOR] = quick_log(sheet.class_shares[label, RECENT]) - prior
        slopes = given[SLOPES]
        for at in range(used if has_numbers and label else 0):
            witness = sheet.witnesses[at]
            slopes += _slope(weights, witness, label) * witness["scale"] if witness["z"] else 0.0
        own[SLOPES] = slopes


@called
def gather_for_any(
    sheet: Sheet,
    tables: Tables,
    weights: Weights,
    columns: Columns,
    items: Array,
    inactive_too: bool,
) -> None:
    """`gather`, compiled once for any number of classes."""
    classes = len(sheet.proba)
    if classes > 4:
        gather(sheet, tables, weights, columns, items, inactive_too, classes, 4)
    else:
        gather(sheet, tables, weights, columns, items, inactive_too, classes, 1)


@inlined
def _weighed(shared: Array, by_table: Any, offset: float, slope: float) -> float:
    return summed(load(shared, 0) * by_table) + shared[OFFSETS] * offset + shared[SLOPES] * slope


@unrolled
def decide(sheet: Sheet, weights: Weights, lateness: float, proba: Array, classes: int) -> None:
    """Turn the sheet's `inputs` into probabilities. `lateness` is the late weights' say, 0 to 1."""
    shared = sheet.shared
    for at in range(0, SHARED, TABLES):
        prompt = load(weights.shared, PROMPT * SHARED + at)
        late = load(weights.shared, LATE * SHARED + at)
        store(shared, at, prompt + (late - prompt) * lateness)
    for label in range(classes):
        inputs = sheet.inputs[label]
        if sheet.used[1] or sheet.given[0]["speaking"]:
            trusted = shared[PRIOR] * inputs[PRIOR] + shared[RECENT_PRIOR] * inputs[RECENT_PRIOR]
            # A bias follows the last few labels closely, so it is of no use without them.
            baseline = trusted + weights.biases[label, 1, 0] * (1 - lateness)
        else:
            # Those weights were fitted beside evidence, and mean nothing without it.
            baseline = inputs[PRIOR] + weights.biases[label, 0, 0]
        added = _weighed(shared, load(inputs, 0), inputs[OFFSETS], inputs[SLOPES])
        sheet.baseline[label], proba[label] = baseline, baseline + added
    softmax(proba[:classes])


@inlined
def apportion(sheet: Sheet, weights: Weights, shares: Array) -> int:
    """List the `known`, with their shares of each class's score before any `scale`."""
    classes, shared, known = len(sheet.proba), sheet.shared, 0
    for at in range(sheet.used[0]):
        witness = sheet.witnesses[at]
        if witness["z"] != _UNKNOWN:
            sheet.known[known], shares[known, 0] = witness, 0.0
            for label in range(1, classes):
                by_table = load(sheet.evidence, evidence_at(at, label, classes))
                offset = summed(by_table * _offsets(weights, witness))
                slope = _slope(weights, witness, label)
                shares[known, label] = _weighed(shared, by_table, offset, slope)
            known += 1
    return known


@brief_kernel
def _shares(sheet: Sheet, weights: Weights) -> Array:
    shares = np.zeros((sheet.used[0], len(sheet.proba)))
    return shares[: apportion(sheet, weights, shares)]


def scaled_shares(sheet: Sheet, weights: Weights) -> tuple[Array, Array]:
    """The entries that had a say, and what each added to each class's score."""
    shares = _shares(sheet, weights)
    known = sheet.known[: len(shares)]
    return known["entry"], shares * known["scale"][:, None]
