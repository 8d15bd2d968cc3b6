"""What the sample says of how the model will do on records that it has not seen."""

import math
from typing import NamedTuple

import numpy as np

from nbstream._native.jit import Handle
from nbstream.streaming import timing
from nbstream.streaming.replay import left_out
from nbstream.streaming.state import State

_EXCEEDING = 2  # The fewest records above a threshold that can show its rate.


class Estimate(NamedTuple):
    """How a saved model does on its latest records, each left out of its own evidence."""

    error: float
    log_loss: float
    records: int


def estimate(state: State, model: Handle) -> Estimate | None:
    """Each class counts by its share of all that was learnt. None with fewer than two classes."""
    sample, shares = state.sample, state.class_shares()
    places = sample.latest(sample.window, state.sample_shares())
    labels = sample.rows["label"][places]
    if len(np.unique(labels)) < 2:
        return None
    proba, weights = left_out(model, sample, places).proba, sample.fair_weights(places, shares)
    losses = -np.log(proba[np.arange(len(places)), labels].clip(1e-6))
    error = (proba.argmax(1) != labels) @ weights / len(places)
    return Estimate(float(error), float(losses @ weights / len(places)), len(places))


def threshold(state: State, model: Handle, label: int, rate: float) -> float:
    """The probability of a class that only this share of the other classes' records exceed."""
    sample, needed = state.sample, math.ceil(_EXCEEDING / max(rate, 1e-9))
    rows = sample.live()
    places = np.flatnonzero((rows["label"] != label) & (rows["weight"] > 0))
    # Older prompt answers came from a worse model, so take no more than show the rate.
    scores = sample.proba[places[-needed:], label].astype(float)
    # A row from before there was such a class has a negative probability for it.
    if state.log.status["last_label"][0] != timing.PROMPT or (scores < 0).any():
        scores = left_out(model, sample, places[-max(needed, sample.window) :]).proba[:, label]
    allowed = min(int(rate * (len(scores) + 1)), len(scores))
    return float(np.partition(scores, -allowed)[-allowed]) if allowed else 1.0
