"""From counts to probabilities. docs/method.md gives the formulas, and tests/twin.py plain code.

An entry's evidence for class c in one table is log((n_c + a) / (n · π_c + a)): its count with
that class against the count that chance would give, π_c being the class's share of the table and
a the smoothing. This is Naive Bayes's log-likelihood ratio, and an entry never seen says nothing.
Only differences between classes matter, so it is worked out relative to the first class.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.calls import outlined
from nbstream._native.jit import borrow, inlined, signed, unrolled
from nbstream._native.memory import prefetch
from nbstream._native.simd import (
    LANES,
    double,
    lane,
    load,
    load_several,
    packed,
    single,
    store,
    summed,
)
from nbstream.arrays import Array, record, zeros
from nbstream.counting.maths import quick_log, softmax
from nbstream.counting.tables import LASTING, RECENT, TABLES, class_shares
from nbstream.counting.workspace import Workspace
from nbstream.encoding.bins import standardise
from nbstream.encoding.vocabulary import BIN, CATEGORY, PAIRED
from nbstream.streaming import constants as c
from nbstream.streaming.weights import (
    HEADS,
    INPUTS,
    OFFSETS,
    POPULATION_HEAD,
    PRIOR,
    PROMPT_BLEND,
    RECENT_HEAD,
    RECENT_PRIOR,
    SLOPES,
    TABLES_USED,
    Weights,
    evidence_at,
    offsets_at,
    slopes_at,
)

# A blend's inputs for one class. The first four split each head's score in two.
POPULATION_EVIDENCE, POPULATION_BASELINE, RECENT_EVIDENCE, RECENT_BASELINE = range(4)
FIRST_TABLE, BLENDED_TABLES, BLENDED_RECENT_PRIOR = 4, 3, 7
# The blends that are one head alone.
POPULATION_ONLY, RECENT_ONLY = np.eye(INPUTS // 2).repeat(2, axis=1)[:2].copy()

# One item's part in the score. `scale` is 0 if it is inactive or has never been counted, and
# 1/√tokens within a text. `z` is a number's distance from its column's mean, and otherwise 0.
_TERM = record(entry="u4", column="u4", z="f4", scale="f4", is_known="?")
MANY_ITEMS = 64  # With more items than this, their counts are unlikely to be in the cache.
_PADDING = 32  # The vectorised loop over the evidence works in whole strides of this.


class Scratch(NamedTuple):
    """The intermediate results for the record last scored."""

    used: Array  # How many terms, and how many columns have an active one.
    terms: Array
    evidence: Array  # term × class but the first × table, flat
    class_shares: Array  # (of the tables, of the pair in hand) × class × table
    sums: Array  # (evidence by table, two lanes of it times each head's offsets) × class × 4
    slope_sums: Array  # head × class, and some to spare
    inputs: Array  # (each head, a blend) × class × INPUTS
    proba: Array  # (each head, the prompt blend) × class
    blend: Array  # INPUTS: the weights that gave the last answer
    errors: Array  # class
    work: Array  # 3 × INPUTS, for a Newton step
    gradients: Array  # active column × table
    last_terms: Array  # active column: the place of its last term
    saved: Array  # any × table: counts as they were before a row was left out,
    saved_from: Array  # and where in the tables each belongs.

    @classmethod
    def on(cls, workspace: Workspace) -> Self:
        width, classes = len(workspace.items), len(workspace.proba)
        return cls(
            np.zeros(2, np.int64),
            np.zeros(width, _TERM),
            zeros([width * classes * TABLES + _PADDING], np.float32),
            np.zeros((2, classes, TABLES), np.float32),
            np.zeros((2, classes, TABLES)),
            np.zeros((HEADS, classes + LANES)),
            np.zeros((HEADS + 1, classes, INPUTS)),
            np.zeros((HEADS + 1, classes)),
            np.zeros(INPUTS),
            np.zeros(classes, np.float32),
            np.zeros((3, INPUTS)),
            np.zeros((width, TABLES), np.float32),
            np.zeros(width, np.uint32),
            np.zeros((2 * width, TABLES), np.float32),
            np.zeros(2 * width, np.int64),
        )


@unrolled
def _list_terms(model: Any, items: Array, inactive_too: bool, classes: int, span: int) -> bool:
    """List the terms, with their likelihood ratios. Returns whether any of them is a number."""
    state = borrow(model)
    scratch, tables, columns = state.scratch, state.tables, state.encoder.columns
    smoothing = single(c.SMOOTHING / classes)
    in_records = single(1) / load(tables.unit, 0)
    terms = active_columns = 0
    has_texts = has_numbers = False
    for at in range(len(items) if len(items) > MANY_ITEMS else 0):
        prefetch(tables.counts, items[at]["entry"] * classes * TABLES * items[at]["active"])
    for at in range(len(items)):
        item = items[at]
        entry, column, active = item["entry"], item["column"], item["active"]
        if not (active or inactive_too):
            continue
        # One never counted keeps its place, or each store would wait for the counts before it.
        term, shares = scratch.terms[np.uint64(terms)], 0
        term["entry"], term["column"], term["scale"], term["z"] = entry, column, active, 0.0
        if item["kind"] == BIN:
            term["z"], has_numbers = standardise(columns.table[column], item["number"]), True
        elif item["kind"] != CATEGORY:
            has_texts = True
            if item["kind"] == PAIRED:  # A pair may be younger than the tables, so has its own.
                own = tables.counts[columns.table[column]["entry"]]
                class_shares(own, tables.unit, scratch.class_shares[1], classes)
                shares = classes * TABLES

        start = entry * classes * TABLES
        total = first = load(tables.counts, start)
        for label in range(1, classes):
            total = total + load(tables.counts, start + label * TABLES)
        records = total * in_records
        first_found = first * in_records + smoothing
        first_expected = records * load(scratch.class_shares, shares) + smoothing
        for group in range(1, classes, span):
            label = min(group, classes - span)  # The last group may overlap the one before it.
            counts = load_several(tables.counts, start + label * TABLES, span)
            found = counts * in_records + smoothing
            share = load_several(scratch.class_shares, shares + label * TABLES, span)
            ratio = found * first_expected / ((share * records + smoothing) * first_found)
            store(scratch.evidence, evidence_at(terms, label, classes), ratio)
        term["is_known"], terms = lane(total, LASTING) > 0, terms + 1
        if term["is_known"]:
            active_columns += active
        else:
            term["scale"] = 0.0
    scratch.used[0] = terms
    scratch.used[1] = _damp_texts(scratch.terms[:terms]) if has_texts else active_columns
    return has_numbers


@inlined
def _damp_texts(terms: Array) -> int:
    """A text's words are far from independent. Returns how many columns have an active term."""
    active_columns = end = 0
    while end < len(terms):
        start, column, tokens = end, terms[np.uint64(end)]["column"], 0
        while end < len(terms) and terms[np.uint64(end)]["column"] == column:
            end, tokens = end + 1, tokens + (terms[np.uint64(end)]["scale"] > 0)
        active_columns += tokens > 0
        if tokens > 1:
            for term in terms[start:end]:
                term["scale"] *= np.float32(1 / math.sqrt(tokens))
    return active_columns


@unrolled
def _sum_slopes(scratch: Scratch, weights: Weights, terms: int, classes: int) -> None:
    """Add up what the numbers say of each class, four classes at a time."""
    for label in range(0, classes, LANES):  # Lanes past the last class are never used.
        population = recent = double(0)
        for at in range(terms):
            term = scratch.terms[at]
            z, column = term["z"] * term["scale"], term["column"]
            population_at = slopes_at(column, POPULATION_HEAD, classes) + label
            recent_at = slopes_at(column, RECENT_HEAD, classes) + label
            population = population + load(weights.slopes, population_at) * z
            recent = recent + load(weights.slopes, recent_at) * z
        store(scratch.slope_sums[POPULATION_HEAD], label, population)
        store(scratch.slope_sums[RECENT_HEAD], label, recent)


@unrolled
def _gather(model: Any, items: Array, inactive_too: bool, classes: int, span: int) -> None:
    """Work out each head's inputs, `span` classes at a time."""
    state = borrow(model)
    scratch, weights = state.scratch, state.weights
    class_shares(state.tables.totals, state.tables.unit, scratch.class_shares[0], classes)
    has_numbers = _list_terms(model, items, inactive_too, classes, span)
    terms, evidence = scratch.used[0], scratch.evidence
    for at in range((terms * (classes - 1) * TABLES + _PADDING - 1) // _PADDING * _PADDING):
        evidence[at] = quick_log(evidence[at])
    for group in range(1, classes, span):
        label = min(group, classes - span)
        # float32 terms add exactly in float64, so the order of a record's keys does not matter.
        plain = offsets = double(load_several(scratch.class_shares, 0, span)) * 0
        for at in range(terms):
            term, start = scratch.terms[at], evidence_at(at, label, classes)
            own = load_several(evidence, start, span) * term["scale"]
            plain = plain + own
            own_at = offsets_at(term["column"], POPULATION_HEAD)
            population, recent = (
                load(weights.offsets, own_at),
                load(weights.offsets, own_at + 2 * TABLES),
            )
            offsets = offsets + packed(own * population, own * recent)
        store(scratch.sums, label * TABLES, plain)
        store(scratch.sums, (classes + label) * TABLES, offsets)
    _sum_slopes(scratch, weights, terms if has_numbers and classes > 1 else 0, classes)
    for label in range(classes):
        prior = quick_log(scratch.class_shares[0, label, LASTING])
        for head in range(HEADS):
            own = scratch.inputs[head, label]
            store(own, 0, load(scratch.sums, label * TABLES) * load(TABLES_USED, head * TABLES))
            own[OFFSETS] = scratch.sums[1, label, 2 * head] + scratch.sums[1, label, 2 * head + 1]
            own[SLOPES] = scratch.slope_sums[head, label] - scratch.slope_sums[head, 0]
            own[PRIOR] = prior
        recent_prior = quick_log(scratch.class_shares[0, label, RECENT]) - prior
        scratch.inputs[RECENT_HEAD, label, RECENT_PRIOR] = recent_prior


@outlined
def gather(model: Any, first: int, end: int, inactive_too: bool) -> None:
    """Work out each head's inputs from the workspace's items, from `first` up to `end`.

    An inactive item never moves them. With `inactive_too` it gets a term, for `shares_of`.
    """
    state = borrow(model)
    items, classes = state.workspace.items[first:end], len(state.tables.totals)
    # The same steps, but with constants the compiler unrolls or vectorises the loops over classes.
    if classes == 2:
        _gather(model, items, inactive_too, 2, 1)
    elif classes > 4:
        _gather(model, items, inactive_too, classes, 4)
    elif classes:
        _gather(model, items, inactive_too, classes, 1)


@inlined
def _weighed(weights: Array, by_table: Any, offset: float, slope: float) -> float:
    return summed(load(weights, 0) * by_table) + weights[OFFSETS] * offset + weights[SLOPES] * slope


@inlined
def _score_head(scratch: Scratch, weights: Weights, head: int, classes: int) -> None:
    """Turn a head's inputs into its two inputs to a blend, whose sum is its score."""
    own = weights.linear.weights[head]
    for label in range(classes):
        inputs, blended = scratch.inputs[head, label], scratch.inputs[PROMPT_BLEND, label]
        if scratch.used[1]:
            priors = own[PRIOR] * inputs[PRIOR] + own[RECENT_PRIOR] * inputs[RECENT_PRIOR]
            baseline = priors + weights.biases[label, head, 1, 0]
        else:  # Those weights were fitted beside evidence, and mean nothing without it.
            baseline = inputs[PRIOR] + weights.biases[label, head, 0, 0]
        evidence = _weighed(own, load(inputs, 0), inputs[OFFSETS], inputs[SLOPES])
        blended[2 * head], blended[2 * head + 1] = evidence, baseline


@inlined
def score(scratch: Scratch, weights: Weights) -> None:
    """Turn the heads' inputs into a blend's."""
    classes = scratch.inputs.shape[1]
    for head in range(HEADS):
        _score_head(scratch, weights, head, classes)
    for label in range(classes):
        inputs, blended = scratch.inputs[RECENT_HEAD, label], scratch.inputs[PROMPT_BLEND, label]
        for table in range(BLENDED_TABLES):
            blended[FIRST_TABLE + table] = inputs[table]
        blended[BLENDED_RECENT_PRIOR] = inputs[RECENT_PRIOR]


@inlined
def score_population(scratch: Scratch, weights: Weights) -> None:
    _score_head(scratch, weights, signed(POPULATION_HEAD), scratch.inputs.shape[1])
    set_proba(scratch, signed(POPULATION_HEAD))


@inlined
def set_proba(scratch: Scratch, head: int) -> None:
    """Work out the probabilities of a head that has been scored."""
    proba, blended = scratch.proba[head], scratch.inputs[PROMPT_BLEND]
    for label in range(len(proba)):
        proba[label] = blended[label, 2 * head] + blended[label, 2 * head + 1]
    softmax(proba)


@inlined
def blend(weights: Array, inputs: Array, proba: Array) -> None:
    """Set `proba` from a blend's weights and its inputs (class × INPUTS)."""
    for label in range(len(proba)):
        first, rest = load(inputs, label * INPUTS), load(inputs, label * INPUTS + TABLES)
        proba[label] = summed(load(weights, 0) * first + load(weights, TABLES) * rest)
    softmax(proba)


@inlined
def shares_of(scratch: Scratch, weights: Weights, blended: Array, at: int, shares: Array) -> None:
    """Set what the term at `at` adds to each class's score under a blend, before its `scale`."""
    classes, term, shares[0] = len(shares), scratch.terms[at], 0.0
    for label in range(1, classes):
        by_table = load(scratch.evidence, evidence_at(at, label, classes))
        slopes, total = weights.slopes[term["column"]], 0.0
        for head in range(HEADS if blended[RECENT_EVIDENCE] else 1):
            offset = summed(by_table * load(weights.offsets, offsets_at(term["column"], head)))
            slope = (slopes[head, 0, label] - slopes[head, 0, 0]) * term["z"] if term["z"] else 0.0
            own = _weighed(weights.linear.weights[head], by_table, offset, slope)
            total += blended[2 * head] * own
        for table in range(BLENDED_TABLES):
            total += blended[FIRST_TABLE + table] * lane(by_table, table)
        shares[label] = total
