"""Why a record got its answer and not the runner-up."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from nbstream.inputs.records import Record
from nbstream.models.classifier import Classifier


class Reasons(NamedTuple):
    """`score` is the log-odds of the answer against the runner-up, and the rest sum to it."""

    against: Hashable
    score: float
    strongest: list[tuple[Hashable, str, float]]  # A feature, its value in words, and its share.
    other_shares: float
    baseline: float


def reasons_for(
    model: Classifier, x: Record, proba: Mapping[Hashable, float], answer: Hashable, most: int
) -> Reasons:
    """The `most` strongest reasons for `answer`. `proba` is what the model gave for `x`."""
    against = max((y for y in proba if y != answer), key=proba.__getitem__, default=answer)
    explanation = model.explain_one(x)
    shares = {name: own[answer] - own[against] for name, own in explanation.items()}
    baseline = explanation.baseline[answer] - explanation.baseline[against]
    score = baseline + sum(shares.values())
    names = sorted(shares, key=lambda name: -abs(shares[name]))[:most]
    strongest = [(name, explanation.words[name], shares.pop(name)) for name in names]
    return Reasons(against, score, strongest, float(sum(shares.values())), baseline)
