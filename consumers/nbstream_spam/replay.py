"""Test-then-train on a labelled corpus."""

import gzip
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nbstream import InputError
from nbstream_spam import verdicts
from nbstream_spam.features import Features, features
from nbstream_spam.verdicts import Label


class Outcome(NamedTuple):
    """Each message's probability of spam, and counts by true label."""

    scores: list[float]
    messages: Counter[str]
    called_spam: Counter[str]


def _read(file: Path, authserv_id: str) -> Iterator[tuple[Features, str]]:
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
                raw, label = row["raw"].encode(errors="replace"), Label(row["label"]).value
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                expected = '{"raw": text, "label": "spam" or "ham"}'
                raise InputError(f"{file}, line {number}: expected {expected}: {error!r:.99}") from None
            yield features(raw, authserv_id), label


def replay(file: Path, budget: float, authserv_id: str) -> Outcome:
    """Judge each message of `file` with a model that has learnt only those before it."""
    model, outcome = verdicts.new_model(), Outcome([], Counter(), Counter())
    for x, label in _read(file, authserv_id):
        spam = verdicts.p_spam(model, model.predict_proba_one(x))
        outcome.scores.append(spam)
        outcome.messages[label] += 1
        threshold = verdicts.threshold(model, budget, model.records // verdicts.REFRESH)
        outcome.called_spam[label] += spam > threshold
        model.learn_one(x, label)
    return outcome
