"""From a model's probability to spam, ham or unsure."""

from __future__ import annotations  # So that `--help` does not load the model's code.

import functools
import itertools
import math
from enum import StrEnum
from typing import Any, NamedTuple

import nbstream
from nbstream_spam.features import DOT, TEXT, Features

BUDGET = 0.005
SURELY_HAM = 0.2
REQUIRED = 5.0  # The score at which mail is spam, which spamd's clients take for granted.
REFRESH = 20  # A stream's threshold is found again after this many records.


class Label(StrEnum):
    spam = "spam"
    ham = "ham"


class Judgement(NamedTuple):
    """`spam` is the shared model's probability, and `rule` names whatever overruled the model."""

    verdict: str
    spam: float
    threshold: float
    tokens: list[str]
    rule: str = ""

    @property
    def score(self) -> float:
        """Each point above or below `REQUIRED` is ten times the odds at the threshold."""
        if self.rule == "GTUBE":
            return 1000.0
        score = round(REQUIRED + _log_odds(self.spam) - _log_odds(self.threshold), 1)
        return max(score, REQUIRED) if self.verdict == "spam" else min(score, REQUIRED - 0.1)

    def shown(self) -> dict[str, Any]:
        """What `classify` prints."""
        rule = {"rule": self.rule} if self.rule else {}
        return {"verdict": self.verdict, "spam": self.spam, "tokens": self.tokens, **rule}


def _log_odds(p: float) -> float:
    return math.log10(max(p, 1e-9) / max(1 - p, 1e-9))


def new_model() -> nbstream.StreamingNB:
    """A model that reads every column of the features as text, and drops no token.

    Weak tokens matter together, so selecting among them costs time and gains nothing.
    """
    return nbstream.StreamingNB(text=TEXT, selection=None)


@functools.lru_cache(1)
def threshold(model: nbstream.StreamingNB, budget: float, version: int) -> float:
    """The probability above which mail is spam. It is kept until `version` changes."""
    return max(0.5, model.threshold("spam", budget))


def p_spam(model: nbstream.StreamingNB, proba: dict[Any, float]) -> float:
    """Until it has seen both kinds the model is certain, so Laplace's rule stands in."""
    if len(proba) < 2:
        return (model.records * ("spam" in proba) + 1) / (model.records + 2)
    return proba["spam"]


def p_spam_for_anyone(model: nbstream.StreamingNB, x: Features) -> float:
    """The probability that does not lean on the latest labels."""
    answers = model.answer_many([x])
    return p_spam(model, dict(zip(answers.classes, answers.proba[0].tolist(), strict=True)))


def verdict(spam: float, threshold: float) -> str:
    """One of spam, ham and unsure."""
    return "spam" if spam > threshold else "ham" if spam < SURELY_HAM else "unsure"


def judge(model: nbstream.StreamingNB, x: Features, spam: float, threshold: float) -> Judgement:
    """The verdict, with the tokens that pushed hardest that way."""
    leaning = "spam" if spam > 0.5 else "ham"
    tokens = (name for name, share in model.explain_one(x).items() if share.get(leaning, 0) > 0)
    shown = [str(name).replace(DOT, ".") for name in itertools.islice(tokens, 5)]
    return Judgement(verdict(spam, threshold), spam, threshold, shown)
