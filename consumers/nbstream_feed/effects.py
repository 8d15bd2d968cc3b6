"""The arithmetic of `History`: an online Bayesian logistic model, and a nearest-neighbour term.

A click's log-odds are a sum of effects: the item's, and everyone's and this user's for any item and
for each of its tags. Each is a Gaussian, updated by one Newton step an impression. The affinity is
added to that: how much more than expected the user liked items that the same people liked.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

MOST_ITEMS = 50_000  # An item's row is its number, wrapped at this.
TAGS = 63  # Tags are hashed to the bits of a mask. The effect after theirs is for any item.
_BUCKETS, _NO_HASH = 128, 0xFFFF
# `audience` is a one-permutation MinHash of the users who liked it, of which `filled` are not 0.
ITEM = np.dtype(
    [
        ("audience", "<u2", _BUCKETS),
        *((name, "<f8") for name in ("filled", "likes", "mean", "variance")),
    ]
)
# One impression of a user: the item's number, the label less its estimate, and how far it counts.
SEEN = np.dtype([("number", "<u4"), ("residual", "<f4"), ("weight", "<f4")])

# Each row is a mean and a variance. The overall rate is least known, and tags are common knowledge.
NEW_SHARED = np.array([[0, 0.1]] * TAGS + [[0, 4]], "<f4").tobytes()
NEW_OWN = np.array([[0, 0.3]] * TAGS + [[0, 1]], "<f4").tobytes()
ITEM_VARIANCE = 0.4
# What each impression adds to the variances, so that no effect is ever settled for good.
_OWN_DRIFT, _ITEM_DRIFT, _SHARED_DRIFT = 3e-3, 1e-4, 1e-6
# Imagined users and similarity that agree with nothing, so that little evidence says little.
_AUDIENCE_PRIOR, _SIMILARITY_PRIOR = 2.0, 0.3
_LOG_ODDS_PER_PROBABILITY = 4.0  # The logistic curve's, at its middle.


def _kernel(function: F) -> F:
    return cast(F, numba.njit(cache=True, fastmath=True)(function))


@_kernel
def _inputs(tags: int, inputs: Array) -> Array:
    """Fill in what each effect is multiplied by. An item's tags together have length 1."""
    for at in range(TAGS):
        inputs[at] = tags >> at & 1
    scale = 1 / math.sqrt(max(1.0, inputs[:TAGS].sum()))
    for at in range(TAGS):
        inputs[at] *= scale
    inputs[TAGS] = 1
    return inputs


@_kernel
def _sum_of_effects(shared: Array, own: Array, inputs: Array) -> float:
    total = 0.0
    for at in range(len(inputs)):
        total += (shared[at, 0] + own[at, 0]) * inputs[at]
    return total


@_kernel
def _affinity(words: Array, items: Array, row: int, seen: Array, oldest: int) -> float:
    """The mean of the centred residuals in `seen`, weighted by cosine similarity cubed."""
    total, total_weight, own = 0.0, 1.0, np.empty(_BUCKETS, np.uint16)
    for entry in seen:
        total, total_weight = total + entry.weight * entry.residual, total_weight + entry.weight
    for bucket in range(_BUCKETS):
        own[bucket] = words[row, bucket] or _NO_HASH  # Two empty buckets do not match.
    similar, similar_weight = 0.0, _SIMILARITY_PRIOR
    for entry in seen:
        other, shared = np.uint64(entry.number % MOST_ITEMS), np.uint16(0)
        if entry.number >= oldest and items[other].likes:
            for bucket in range(_BUCKETS):
                shared = np.uint16(shared + (words[other, bucket] == own[bucket]))
            sizes = (items[row].filled + _AUDIENCE_PRIOR) * (items[other].filled + _AUDIENCE_PRIOR)
            weight = entry.weight * (shared / math.sqrt(sizes)) ** 3
            similar += weight * (entry.residual - total / total_weight)
            similar_weight += weight
    return similar / similar_weight


@_kernel
def estimate(
    words: Array,
    items: Array,
    shared: Array,
    own: Array,
    seen: Array,
    oldest: int,
    candidates: Array,
) -> Array:
    """A row for each candidate: its log-odds, its affinity, and the whole log₃ of its likes + 1.

    `words` is `items` as rows of 16-bit words, which can be compared with vector instructions.
    `shared` and `own` are everyone's effects and the user's, and `seen` is the user's. Items
    numbered below `oldest` are forgotten. A candidate is a number, or -1 if new, and its tags.
    """
    found, inputs = np.zeros((len(candidates), 3)), np.empty(TAGS + 1)
    for at in range(len(candidates)):
        found[at, 0] = _sum_of_effects(shared, own, _inputs(candidates[at, 1], inputs))
        if candidates[at, 0] >= 0:
            row = candidates[at, 0] % MOST_ITEMS
            if items[row].likes:
                found[at, 1] = _affinity(words, items, row, seen, oldest)
            found[at, 0] += items[row].mean + _LOG_ODDS_PER_PROBABILITY * found[at, 1]
            found[at, 2] = math.floor(math.log(items[row].likes + 1.5) / math.log(3))
    return found


@_kernel
def update(
    items: Array,
    row: int,
    shared: Array,
    own: Array,
    tags: int,
    user_hash: int,
    label: int,
    examination: float,
) -> tuple[float, float]:
    """Learn an impression of `items[row]`. Returns its residual, and the chance it was seen."""
    item, inputs = items[row], _inputs(tags, np.empty(TAGS + 1))
    log_odds = item.mean + _sum_of_effects(shared, own, inputs)
    p = 1 / (1 + math.exp(-min(max(log_odds, -20.0), 20.0)))
    # With no click, either it was seen and not liked, or it was not seen.
    weight = 1.0 if label else examination * (1 - p) / (1 - examination * p)
    curvature, variance = examination * p * (1 - p), item.variance
    for at in range(len(inputs)):
        variance += (shared[at, 1] + own[at, 1]) * inputs[at] ** 2
    step = weight * (label - p) / (1 + curvature * variance)
    shrink = curvature / (1 + curvature * variance)
    item.mean += item.variance * step
    item.variance += examination * _ITEM_DRIFT - item.variance**2 * shrink
    for effects, drift in (shared, _SHARED_DRIFT), (own, _OWN_DRIFT):
        for at in range(len(inputs)):
            spread = effects[at, 1] * inputs[at]
            effects[at, 0] += spread * step
            effects[at, 1] += examination * drift * inputs[at] ** 2 - spread**2 * shrink
    if label:
        bucket = user_hash % _BUCKETS
        item.likes, item.filled = item.likes + 1, item.filled + (item.audience[bucket] == 0)
        item.audience[bucket] = max(item.audience[bucket], 1 + (user_hash >> 8) % (_NO_HASH - 1))
    return label - p, weight
