"""The model of clicks: what it is taught, and what it expects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

import nbstream
from nbstream_feed.history import POPULARITY, History
from nbstream_feed.messages import Attributes, Impression
from nbstream_feed.position_bias import PositionBias

Floats = NDArray[np.float64]


def new_model() -> nbstream.StreamingNB:
    """Without pairs, it could not learn that users differ in what they like."""
    return nbstream.StreamingNB(
        categorical=["user_id", "item_id", "decade"],
        text=["genres", "title"],
        pairs=[("user_id", "genres"), ("user_id", "decade"), ("user_id", POPULARITY)],
        selection=None,  # Ids and tags say little one at a time, and much together.
        window=256,  # The weights are fitted to these records, and older ones mislead in a feed.
    )


def _p_like(answers: Any, log_odds: Sequence[float], share: float) -> Floats:
    """The mean of the model's log-odds and the history's, which beats either alone.

    `share` is how much of what the model has learnt the history has learnt too.
    """
    liked = answers.proba[:, answers.classes.index(1)] if 1 in answers.classes else 0.0
    own = logit(np.where(answers.proba.any(1), liked, 0.5).clip(1e-9, 1 - 1e-9))
    return expit(own + share / 2 * (log_odds - own))


def _share(model: Any) -> float:
    return min(1.0, (History(model.metadata).impressions + 1) / (model.records + 1))


class Scores(NamedTuple):
    """For each item, its chance of a click if it is looked at, and how often it has been."""

    p_like: Floats
    exposure: Floats


def score(model: Any, user: Attributes, items: Sequence[Attributes]) -> Scores:
    for at, item in enumerate(items):
        if item.get("item_id") in (None, ""):
            raise nbstream.InputError(f"items[{at}] has no item_id")
    log_odds, features = History(model.metadata).estimate(user, items)
    answers = model.answer_candidates(user, list(map(dict.__or__, items, features)))
    return Scores(_p_like(answers, log_odds, _share(model)), answers.familiarity)


def learn(model: Any, impressions: Sequence[Impression], clicks: Sequence[int]) -> None:
    if impressions:
        records, weights, _ = _teach_history(model, impressions, clicks)
        model.learn_many(records, clicks, weights)


def predict_and_learn(
    model: Any, impressions: Sequence[Impression], clicks: Sequence[int]
) -> Floats:
    """`learn`, giving the P(like) of each impression from just before it was learnt."""
    share = _share(model)
    records, weights, log_odds = _teach_history(model, impressions, clicks)
    return _p_like(model.answer_many(records, clicks, weights), log_odds, share)


def _teach_history(
    model: Any, impressions: Sequence[Impression], clicks: Sequence[int]
) -> tuple[list[Attributes], list[float], list[float]]:
    """Returns each impression's record and weight for the model, and the log-odds foreseen.

    An item that was passed over counts only as far as it was looked at.
    """
    history, bias = History(model.metadata), PositionBias(model.metadata)
    records, weights, foreseen = [], [], []
    for shown, click, examination in zip(
        impressions, clicks, bias.examination_of(impressions), strict=True
    ):
        (log_odds,), (features,) = history.estimate(shown.user, [shown.item])
        records.append(shown.user | shown.item | features)
        weights.append(history.learn(shown.user, shown.item, click, examination))
        foreseen.append(log_odds)
    bias.count(impressions, clicks)
    return records, weights, foreseen
