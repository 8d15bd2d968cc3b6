"""From scores to an order, which explores and says by what chance each item got its place."""

import random
from typing import Any

import numpy as np

from nbstream_feed.messages import Request
from nbstream_feed.model import Floats, Scores, score

_PRIOR_VARIANCE = 0.5  # Of an item's log-odds, given only its attributes.
_OPTIMISM = 1.0  # Standard deviations.


def _upper_bounds(scores: Scores) -> Floats:
    """Log-odds that each item may yet prove to have, so that one little seen gets its turn."""
    p = scores.p_like.clip(1e-12, 1 - 1e-12)
    precision = 1 / _PRIOR_VARIANCE + scores.exposure * p * (1 - p)
    return np.log(p / (1 - p)) + _OPTIMISM / np.sqrt(precision)


def rank(model: Any, request: Request, explore: float, seed: int = 0) -> dict[str, Any]:
    """The request's items, best first but for exploration, with their scores and propensities.

    With the chance `explore` they are shuffled, so any item can be in any position. With an
    `explore` of 0 they are simply in order of score.
    """
    scores, count = score(model, request.user, request.items), len(request.items)
    usual = order = np.argsort(
        -(_upper_bounds(scores) if explore else scores.p_like), kind="stable"
    )
    luck = random.Random(f"{seed}/{request.id}")
    if luck.random() < explore:
        order = np.array(luck.sample(range(count), count), int)
    by_luck = explore / max(1, count)
    by_merit = 1 - by_luck * (count - 1)
    return {
        "id": request.id,
        "items": [request.items[at]["item_id"] for at in order.tolist()],
        "scores": scores.p_like[order].tolist(),
        "propensities": np.where(order == usual, by_merit, by_luck).tolist(),
        "chance_first": np.where(order == usual[:1], by_merit, by_luck).tolist(),
    }
