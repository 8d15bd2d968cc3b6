"""From counts to probabilities.

An entry's evidence for class c in one table is log(1 + n_c / (π_c · m)): n_c is its count, π_c
the class's share of the table and m the smoothing. Only differences between classes matter, so
this is Naive Bayes's log-likelihood ratio, and an entry never seen says nothing.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream.arrays import Array, record
from nbstream.counting.tables import LASTING, RECENT, TABLES, Tables, class_shares, is_known
from nbstream.counting.weights import PRIOR, RECENT_PRIOR, SHARED, Weights
from nbstream.encoding.bins import standardise
from nbstream.encoding.encoder import Columns
from nbstream.encoding.vocabulary import BIN, TOKEN
from nbstream.jit import inlined

# An item with something to say. `scale` is 0 if inactive, and 1/√tokens within a text.
_WITNESS = record(entry="u4", column="u4", z="f4", scale="f4")
_PADDING = 32  # The vectorised loop over the evidence works in whole strides of this.


class Sheet(NamedTuple):
    """The working for the record last scored."""

    used: Array
    witnesses: Array
    evidence: Array  # witness × class × table, flat
    shares: Array  # witness × class: weighted, not yet scaled
    class_shares: Array  # class × table
    factors: Array  # class × table
    priors: Array  # class × (PRIOR, RECENT_PRIOR)
    baseline: Array  # class: the score with no evidence
    proba: Array  # class
    gradient: Array  # 2 × SHARED

    @classmethod
    def sized(cls, width: int, classes: int) -> Self:
        return cls(
            np.zeros(1, np.int64),
            np.zeros(width, _WITNESS),
            np.zeros(width * classes * TABLES + _PADDING, np.float32),
            np.zeros((width, classes), np.float32),
            np.zeros((classes, TABLES)),
            np.zeros((classes, TABLES), np.float32),
            np.zeros((classes, 2)),
            np.zeros(classes),
            np.zeros(classes),
            np.zeros((2, SHARED)),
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
    sheet: Sheet, tables: Tables, columns: Columns, items: Array, inactive_too: bool
) -> int:
    used = first_token = tokens = 0
    for at in range(len(items)):
        item = items[at]
        if (item["active"] or inactive_too) and is_known(tables, item["entry"]):
            witness = sheet.witnesses[np.uint64(used)]
            witness["entry"], witness["column"] = item["entry"], item["column"]
            witness["scale"], witness["z"] = item["active"], 0.0
            if item["kind"] == BIN:
                witness["z"] = standardise(columns.table[item["column"]], item["number"])
            tokens += item["active"]
            used += 1
        if item["kind"] != TOKEN:
            first_token, tokens = used, 0
        elif at + 1 == len(items) or items[at + 1]["column"] != item["column"]:
            # The words of a text are far from independent; undamped, a long one would be certain.
            for token in range(first_token, used):
                sheet.witnesses[token]["scale"] *= np.float32(1 / math.sqrt(max(tokens, 1)))
            first_token, tokens = used, 0
    return used


@inlined
def score(
    sheet: Sheet,
    tables: Tables,
    weights: Weights,
    columns: Columns,
    items: Array,
    inactive_too: bool,
) -> None:
    """Fill in the sheet. Inactive items never move `proba`, but can have their shares worked out."""
    classes = len(tables.totals)
    class_shares(tables, sheet.class_shares, sheet.factors)
    for label in range(classes):
        prior = _log(np.float32(sheet.class_shares[label, LASTING]))
        shift = _log(np.float32(sheet.class_shares[label, RECENT])) - prior
        sheet.priors[label, 0], sheet.priors[label, 1] = prior, shift
        sheet.baseline[label] = (
            weights.biases[label, 0]
            + weights.shared[PRIOR] * prior
            + weights.shared[RECENT_PRIOR] * shift
        )
    used = sheet.used[0] = _call_witnesses(sheet, tables, columns, items, inactive_too)

    evidence = sheet.evidence
    for label in range(classes):
        factors = sheet.factors[label]
        f0, f1, f2, f3 = factors[0], factors[1], factors[2], factors[3]
        for at in range(used):
            counts = tables.counts[sheet.witnesses[at]["entry"], label]
            c0, c1, c2, c3 = counts[0], counts[1], counts[2], counts[3]
            out = evidence[np.uint64((at * classes + label) * TABLES) :]
            out[0], out[1], out[2], out[3] = c0 * f0, c1 * f1, c2 * f2, c3 * f3
    for at in range((used * classes * TABLES + _PADDING - 1) // _PADDING * _PADDING):
        evidence[at] = _log(np.float32(1) + abs(evidence[at]))

    shared = weights.shared
    s0, s1 = np.float32(shared[0]), np.float32(shared[1])
    s2, s3 = np.float32(shared[2]), np.float32(shared[3])
    for label in range(classes):
        # float32 terms add exactly in float64, so the order of a record's keys does not matter.
        total = 0.0
        for at in range(used):
            witness = sheet.witnesses[at]
            own = weights.offsets[witness["column"]]
            e = evidence[np.uint64((at * classes + label) * TABLES) :]
            share = (s0 + own[0]) * e[0] + (s1 + own[1]) * e[1]
            share += (s2 + own[2]) * e[2] + (s3 + own[3]) * e[3]
            share += weights.slopes[witness["column"], label, 0] * witness["z"]
            sheet.shares[at, label] = share
            total += share * witness["scale"]
        sheet.proba[label] = sheet.baseline[label] + total
    softmax(sheet.proba)
