"""The textbook's class scores: the log prior plus each feature's log-likelihood."""

import math

import numpy as np

from nbstream._native.jit import brief_kernel, called, inlined
from nbstream.arrays import Array
from nbstream.counting.maths import softmax
from nbstream.counting.tables import LASTING
from nbstream.encoding.vocabulary import BIN, TOKEN
from nbstream.textbook.gaussian import add_log_densities
from nbstream.textbook.state import FALSE, TRUE, State, is_flag, total_of, truth_of

# Finite, so that with alpha=0 a record that rules out every class still has an answer.
_LOG_ZERO = -1e5


@inlined
def log_or_floor(likelihood: float) -> float:
    return math.log(likelihood) if likelihood > 0 else _LOG_ZERO


@inlined
def smoothed(count: float, total: float, levels: int, alpha: float) -> float:
    """Laplace's estimate of P(value | class)."""
    return (count + alpha) / (total + alpha * levels)


@inlined
def _log_unset(state: State, row: int, label: int) -> float:
    total = state.tables.totals[label, LASTING]
    unset = total - state.sums.present[row, label]
    return log_or_floor(smoothed(unset, total, 2, state.clock[0]["alpha"]))


@called
def _start(state: State, scores: Array) -> None:
    """The scores of an empty record, in which every flag is unset."""
    sums, columns, totals = state.sums, state.encoder.columns, state.tables.totals
    whole = total_of(totals)
    for label in range(len(scores)):
        if math.isnan(sums.absence[label]):
            sums.absence[label] = 0.0
            for row in range(columns.used[0] if sums.flags[0] else 0):
                if is_flag(sums.levels[row]):
                    trust = 1 - state.shrinkage[columns.table[row]["entry"]]
                    sums.absence[label] += trust * _log_unset(state, row, label)
        if totals[label, LASTING] > 0:
            scores[label] = math.log(totals[label, LASTING] / whole) + sums.absence[label]
        else:
            scores[label] = -1e300


@inlined
def _add_item(state: State, item: np.void, scores: Array, products: Array) -> bool:
    """Returns whether it was any evidence. Likelihoods gather in `products`: logs are slow."""
    entry, row, vocabulary = item["entry"], item["column"], state.encoder.vocabulary
    counts, levels, alpha = (
        state.tables.counts[entry],
        state.sums.levels[row],
        state.clock[0]["alpha"],
    )
    lacks_a_bool = levels["bools"] == TRUE or levels["bools"] == FALSE
    trust = 1 - state.shrinkage[vocabulary.entries[entry]["feature"]]
    seen = total_of(counts)
    if trust == 0 or (seen == 0 and not (lacks_a_bool and truth_of(vocabulary, entry))):
        return False
    if is_flag(levels):
        for label in range(len(scores) if seen else 0):
            total = state.tables.totals[label, LASTING]
            is_set = log_or_floor(smoothed(counts[label, LASTING], total, 2, alpha))
            scores[label] += trust * (is_set - _log_unset(state, row, label))
        return True
    if item["kind"] == BIN and state.encoder.columns.table[row]["bins"] == 1:
        moments = state.moments[row]
        add_log_densities(moments, counts[:, LASTING], item["number"], scores, state.spare[1])
    power = trust * item["number"] if item["kind"] == TOKEN else trust
    present, choices = state.sums.present[row], levels["count"] + lacks_a_bool
    for label in range(len(scores)):
        if present[label] > 0:
            likelihood = smoothed(counts[label, LASTING], present[label], choices, alpha)
        else:
            pooled = total_of(state.sums.present[row, :, None])
            likelihood = smoothed(seen, pooled, choices, alpha)
        if power == 1 and likelihood > 1e-30 and products[label] > 1e-250:
            products[label] *= likelihood
        else:
            scores[label] += power * log_or_floor(likelihood) + math.log(products[label])
            products[label] = 1.0
    return True


@called
def _add_items(state: State, items: Array, scores: Array) -> bool:
    products, is_evidence = state.spare[0], False
    for label in range(len(scores)):
        products[label] = 1.0
    for at in range(len(items)):
        is_evidence |= _add_item(state, items[at], scores, products)
    for label in range(len(scores)):
        scores[label] += math.log(products[label])
    return is_evidence


@inlined
def score(state: State, items: Array) -> None:
    _start(state, state.workspace.proba)
    _add_items(state, items, state.workspace.proba)
    softmax(state.workspace.proba)


@brief_kernel
def shares(state: State) -> tuple[Array, Array, Array]:
    """For the record last scored: the baseline, each item's share, and which were evidence."""
    width, classes = state.workspace.width[0], len(state.workspace.proba)
    baseline, added, is_evidence = (
        np.zeros(classes),
        np.zeros((width, classes)),
        np.zeros(width, np.bool_),
    )
    _start(state, baseline)
    for at in range(width):
        is_evidence[at] = _add_items(state, state.workspace.items[at : at + 1], added[at])
    return baseline, added, is_evidence
