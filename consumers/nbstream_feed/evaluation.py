"""What click rate a model would have had, from the logs of another (inverse propensity scoring)."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincinv

from nbstream import InputError
from nbstream_feed.messages import Click, Impression, Request, id_text
from nbstream_feed.ranking import rank


class Estimate(NamedTuple):
    """Clicks for each impression. `low` to `high` is a 95% interval."""

    click_rate: float
    low: float
    high: float
    logged_click_rate: float
    impressions: int
    matched: int  # Those that showed what the model would have put in that position.


def _interval(amounts: Sequence[float], largest: float, tail: float) -> tuple[float, float]:
    """For the sum of weighted rare events (Fay and Feuer, 1997).

    A normal interval is too narrow when a few large weights matter, or happen not to have come.
    This one allows for one more of the `largest`.
    """
    total, variance = float(np.sum(amounts)), float(np.square(amounts).sum())

    def quantile(mean: float, variance: float, share: float) -> float:
        return float(gammaincinv(mean**2 / variance, share) * variance / mean) if mean else 0.0

    return quantile(total, variance, tail), quantile(
        total + largest, variance + largest**2, 1 - tail
    )


def evaluate(
    model: Any,
    requests: Iterable[Request],
    impressions: Iterable[Impression],
    clicks: Iterable[Click],
) -> Estimate:
    """The click rate of `model`, with no exploration, in the positions that the logs filled."""
    # A message that was delivered twice counts once.
    shown = {id_text(each.id): each for each in impressions}
    clicked = shown.keys() & {id_text(click.id) for click in clicks}
    pages: dict[str, list[tuple[int, str, float, bool]]] = defaultdict(list)
    for id_, each in shown.items():
        if each.request is None or each.position is None or each.propensity is None:
            raise InputError(f"impression {id_!r} needs a request, a position and a propensity")
        item = id_text(each.item.get("item_id"))
        pages[id_text(each.request)].append(
            (each.position, item, 1 / each.propensity, id_ in clicked)
        )
    if not shown:
        raise InputError("there are no impressions")
    largest = max(weight for page in pages.values() for _, _, weight, _ in page)

    weights, rewards, matched = [], [], 0  # For each page, as its impressions are not independent.
    for request in requests:
        if page := pages.pop(id_text(request.id), None):
            order = dict(enumerate(map(id_text, rank(model, request, explore=0)["items"]), 1))
            agreed = [(weight, click) for at, item, weight, click in page if order.get(at) == item]
            weights.append(sum(weight for weight, _ in agreed))
            rewards.append(sum(weight * click for weight, click in agreed))
            matched += len(agreed)
    if pages:
        raise InputError(
            f"{len(pages):,} requests are not in the log, such as {next(iter(pages))!r}"
        )

    # If every choice had a chance, the weights are expected to sum to the number of impressions.
    least, most = _interval(weights, largest, 1e-4)
    if not least <= len(shown) <= most:
        raise InputError(
            f"the matching impressions stand for {sum(weights) / len(shown):.0%} of the log, not "
            "100%: it was written with no exploration, or its positions or propensities are wrong"
        )
    rates = np.array([sum(rewards), *_interval(rewards, largest, 0.025), len(clicked)]) / len(shown)
    click_rate, low, high, logged = rates.clip(0, 1).tolist()
    return Estimate(click_rate, low, high, logged, len(shown), matched)
